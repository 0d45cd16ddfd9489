package textfile

import (
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// number follows a file that holds one number.
type number struct {
	*Reloader[int]
	t       *testing.T
	path    string
	reports []error
}

func loadNumber(path string) (int, error) {
	text, err := os.ReadFile(path)
	if err != nil || len(text) == 0 { // As with a policy, nothing is a valid value.
		return 0, err
	}
	return strconv.Atoi(string(text))
}

func follow(t *testing.T, text string) *number {
	n := &number{t: t, path: filepath.Join(t.TempDir(), "number")}
	n.write(text)
	var err error
	n.Reloader, err = NewReloader(n.path, loadNumber, func(err error) { n.reports = append(n.reports, err) })
	require.NoError(t, err)
	return n
}

// write stamps the file with the test's clock, which the file system does not follow.
func (n *number) write(text string) {
	require.NoError(n.t, os.WriteFile(n.path, []byte(text), 0o600))
	require.NoError(n.t, os.Chtimes(n.path, time.Now(), time.Now()))
}

func TestAnEditShowsAfterTheInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := follow(t, "1")
		time.Sleep(interval / 2)
		n.write("2")
		require.Equal(t, 1, n.Get())
		time.Sleep(interval / 2)
		var readers sync.WaitGroup
		values := make([]int, 3)
		for i := range values {
			readers.Go(func() { values[i] = n.Get() })
		}
		readers.Wait()
		require.Equal(t, []int{2, 2, 2}, values)
		time.Sleep(time.Hour)
		require.Equal(t, 2, n.Get())
		require.Equal(t, []error{nil}, n.reports)
	})
}

func TestABrokenEditKeepsTheOldValueAndIsReportedOnce(t *testing.T) {
	for name, breakFile := range map[string]func(*number){
		"garbled": func(n *number) { n.write("one") },
		"emptied": func(n *number) { n.write("") },
		"deleted": func(n *number) { require.NoError(n.t, os.Remove(n.path)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := follow(t, "1")
				breakFile(n)
				for range 3 {
					time.Sleep(interval)
					value, err := n.Latest()
					require.Equal(t, 1, value)
					require.Error(t, err)
				}
				require.Len(t, n.reports, 1)

				n.write("3")
				time.Sleep(interval)
				value, err := n.Latest()
				require.NoError(t, err)
				require.Equal(t, 3, value)
			})
		})
	}
}

func TestASaveThatIsUnderWayIsNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := follow(t, "100")
		time.Sleep(interval)
		for _, text := range []string{"", "2", "20", "200"} {
			n.write(text)
			time.Sleep(settle / 2)
			require.Equal(t, 100, n.Get())
		}
		time.Sleep(settle / 2)
		require.Equal(t, 200, n.Get())
		require.Equal(t, []error{nil}, n.reports)
	})
}

func TestASaveThatBeginsDuringTheReadIsNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := follow(t, "1")
		n.write("22")
		n.load = func(path string) (int, error) {
			n.write("")
			return loadNumber(path)
		}
		time.Sleep(interval)
		require.Equal(t, 1, n.Get())
		require.Empty(t, n.reports)
	})
}

// Kubernetes swaps a mounted file for another, whose size and time may be the same.
func TestAReplacedFileIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := follow(t, "1")
		require.NoError(t, os.Rename(follow(t, "2").path, n.path))
		time.Sleep(interval)
		require.Equal(t, 2, n.Get())
	})
}

func TestOpenFailsOnABrokenFile(t *testing.T) {
	_, err := NewReloader(filepath.Join(t.TempDir(), "gone"), loadNumber, nil)
	require.ErrorIs(t, err, os.ErrNotExist)
}

func TestWithoutAPathNothingIsReloaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loads := 0
		f, err := NewReloader("", func(string) (int, error) { loads++; return loads, nil }, nil)
		require.NoError(t, err)
		time.Sleep(time.Hour)
		require.Equal(t, 1, f.Get())
	})
}
