package textfile

import (
	"fmt"
	"os"
	"sync"
	"time"
)

const (
	// interval is the least time between two checks of a file.
	interval = time.Second
	// settle is how long a file must be unchanged before it is read. A file that
	// is half written may be valid all the same, as a policy often is.
	settle = 100 * time.Millisecond
)

// A Reloader holds the last good value read from a file. It starts no goroutine: Get
// checks the file, at most once a second. It is safe for concurrent use.
type Reloader[T any] struct {
	path   string
	load   func(path string) (T, error)
	report func(error)

	mu      sync.Mutex // guards the fields below
	value   T
	err     error
	stamp   os.FileInfo
	checked time.Time
}

// NewReloader loads the file once, and fails if that fails. After each later change
// it calls report: with nil, or with the error that left the old value in
// force. Emptying the file is such an error, since most saves begin that way.
// With an empty path, the value never changes.
func NewReloader[T any](path string, load func(path string) (T, error), report func(error)) (*Reloader[T], error) {
	f := &Reloader[T]{path: path, load: load, report: report, stamp: stat(path), checked: time.Now()}
	var err error
	f.value, err = load(path)
	return f, err
}

// Get returns the last value that loaded without error.
func (f *Reloader[T]) Get() T {
	value, _ := f.Latest()
	return value
}

// Latest returns the last value that loaded without error, and the error of the latest reload, if that failed.
func (f *Reloader[T]) Latest() (T, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now := time.Now(); f.path != "" && now.Sub(f.checked) >= interval && f.refresh(now) {
		f.checked = now
	}
	return f.value, f.err
}

// refresh loads the file again if it has changed. It returns false if the file
// is still being written, so that the next call checks again at once.
func (f *Reloader[T]) refresh(now time.Time) bool {
	stamp := stat(f.path)
	if same(stamp, f.stamp) {
		return true
	}
	if stamp != nil && now.Sub(stamp.ModTime()).Abs() < settle {
		return false
	}
	value, err := f.value, fmt.Errorf("%s is empty, which is taken for a save that has not finished", f.path)
	if stamp == nil || stamp.Size() > 0 {
		if value, err = f.load(f.path); !same(stamp, stat(f.path)) {
			return false
		}
	}
	if f.stamp, f.err = stamp, err; err == nil {
		f.value = value
	}
	f.report(err)
	return true
}

// stat returns nil for a file that is missing or out of reach. Loading it then gives the reason.
func stat(path string) os.FileInfo {
	info, _ := os.Stat(path)
	return info
}

func same(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
