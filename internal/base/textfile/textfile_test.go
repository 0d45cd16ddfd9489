package textfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func readSaved(t *testing.T, saved string) (string, error) {
	path := filepath.Join(t.TempDir(), "saved.txt")
	require.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
	text, err := Read(path)
	return string(text), err
}

func TestUTF16NeedsAByteOrderMark(t *testing.T) {
	const text = "name: café 😀\n"
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		marked, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		got, err := readSaved(t, marked)
		require.NoError(t, err)
		require.Equal(t, text, got)

		_, err = readSaved(t, marked[2:])
		require.ErrorIs(t, err, ErrEncoding)
		require.ErrorContains(t, err, "saved.txt")
	}
}

func TestOtherBytesPassUnchanged(t *testing.T) {
	for _, text := range []string{"", "a", "caf\xe9", "a\x00bc", "\x00\x00\x00\x00{}"} {
		for _, mark := range []string{"", "\ufeff"} {
			got, err := readSaved(t, mark+text)
			require.NoError(t, err)
			require.Equal(t, text, got)
		}
	}
}
