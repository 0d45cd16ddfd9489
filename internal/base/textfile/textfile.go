// Package textfile reads text files as people's editors and shells save them.
package textfile

import (
	"bufio"
	"bytes"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns r as UTF-8 with no byte order mark. It recognises UTF-16
// by its mark, or by the zero bytes beside a leading ASCII character. Other
// bytes pass unchanged, valid or not.
func NewReader(r io.Reader) io.Reader {
	br := bufio.NewReader(r)
	head, _ := br.Peek(4) // A short read shows again on the caller's first Read.
	utf16 := func(order unicode.Endianness) io.Reader {
		return transform.NewReader(br, unicode.UTF16(order, unicode.UseBOM).NewDecoder())
	}
	switch {
	case bytes.HasPrefix(head, []byte("\xef\xbb\xbf")):
		_, _ = br.Discard(3) // The bytes are in the buffer.
	case bytes.HasPrefix(head, []byte("\xff\xfe")), len(head) == 4 && head[0] != 0 && head[1] == 0 && head[3] == 0:
		return utf16(unicode.LittleEndian)
	case bytes.HasPrefix(head, []byte("\xfe\xff")), len(head) == 4 && head[0] == 0 && head[1] != 0 && head[2] == 0:
		return utf16(unicode.BigEndian)
	}
	return br
}

// Read returns a whole file, decoded as by NewReader.
func Read(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(NewReader(bytes.NewReader(data)))
}
