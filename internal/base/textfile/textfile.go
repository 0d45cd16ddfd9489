// Package textfile reads the text files that people edit, as their editors and
// shells save them, and reads them again when they change.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrEncoding is the error for text that would otherwise be misread as UTF-8 with a zero byte after each letter.
var ErrEncoding = errors.New("the text is UTF-16 with no byte order mark, or UTF-32: save it as UTF-8")

// NewReader returns r as UTF-8 with no byte order mark. UTF-16 is converted if it
// has a mark, and otherwise the first read fails with ErrEncoding. Other bytes
// pass unchanged, valid or not.
func NewReader(r io.Reader) io.Reader {
	text := bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	head, _ := text.Peek(4) // An error shows again on the caller's first Read.
	if len(head) == 4 && bytes.Count(head, []byte{0}) == 2 && (head[0]|head[2] == 0 || head[1]|head[3] == 0) {
		return iotest.ErrReader(ErrEncoding)
	}
	return text
}

// Read returns a whole file, decoded as by NewReader. An error names the file.
func Read(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if data, err = io.ReadAll(NewReader(bytes.NewReader(data))); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}
