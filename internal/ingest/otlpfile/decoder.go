package otlpfile

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A decoder walks the outer levels of a stream of JSON and returns inner values
// whole. Its errors are lineErrors, in words that say what to do about the file.
type decoder struct {
	lineReader
	json *jsontext.Decoder
}

func newDecoder(r io.Reader) *decoder {
	d := &decoder{lineReader: lineReader{r: bufio.NewReaderSize(r, bufferBytes)}}
	d.json = jsontext.NewDecoder(d, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	return d
}

var errTooLarge = fmt.Errorf("a value is not closed within %d MiB", maxRecordBytes>>20)

// Read feeds the JSON library, which would otherwise buffer a value of any size.
func (d *decoder) Read(p []byte) (int, error) {
	if d.passed-d.json.InputOffset() > maxRecordBytes {
		return 0, errTooLarge
	}
	return d.lineReader.Read(p)
}

// unread returns some of the text that follows the last token, for an error's message.
func (d *decoder) unread() []byte {
	rest, _ := d.r.Peek(bufferBytes)
	return bytes.TrimLeft(slices.Concat(d.json.UnreadBuffer(), rest), " \t\r\n,:")
}

// explain turns an error of the JSON library into a lineError. It returns nil for nil.
func (d *decoder) explain(err error) error {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	if err == nil {
		return nil
	} else if !isSyntax {
		return &lineError{max(d.line, 1), damaged(cmp.Or(errors.Unwrap(err), err))}
	}
	buffered := d.json.UnreadBuffer()
	fromFault := buffered[min(max(syntax.ByteOffset-d.json.InputOffset(), 0), int64(len(buffered))):]
	switch {
	case d.beforeRequest > 0:
		return &lineError{d.beforeRequest, errors.New("the line ends in the middle of a request; remove it, or record it again")}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return &lineError{d.line, errTruncated}
	case len(bytes.TrimSpace(fromFault)) == 0:
		return &lineError{d.line, errors.New("the line ends inside a string or another value; remove it, or record it again")}
	}
	return &lineError{d.line, fmt.Errorf("invalid JSON: %w", syntax.Err)}
}

func (d *decoder) skip() error { return d.explain(d.json.SkipValue()) }

// value returns the next value, undecoded.
func (d *decoder) value() (rawValue, error) {
	d.json.PeekKind() // This reads up to the line on which the value starts.
	line := d.line
	raw, err := d.json.ReadValue()
	return rawValue{bytes.Clone(raw), line}, d.explain(err)
}

// each calls read for each item between the brackets, and takes null as empty.
// If the next value is of another kind, the error says that want was expected.
func (d *decoder) each(opening, closing jsontext.Kind, want string, read func() error) error {
	if kind := d.json.PeekKind(); kind == 'n' {
		return d.skip()
	} else if kind != opening {
		found, _, _ := bytes.Cut(d.unread(), []byte("\n"))
		if len(found) == 0 || found[0] == byte(opening) {
			return d.skip() // The file has ended, or the fault lies before this value.
		}
		return &lineError{d.line, fmt.Errorf("invalid JSON: expected %s, found %s", want, excerpt(bytes.TrimSpace(found)))}
	}
	_, _ = d.json.ReadToken() // PeekKind has seen the bracket.
	for d.json.PeekKind() != closing {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := d.json.ReadToken()
	return d.explain(err)
}

func (d *decoder) array(name string, read func() error) error {
	return d.each('[', ']', "a list for "+name, read)
}

// object calls read with each key of the next object. read must consume the key's value.
func (d *decoder) object(name string, read func(key string) error) error {
	return d.each('{', '}', "an object for "+name, func() error {
		key, err := d.json.ReadToken()
		if err != nil {
			return d.explain(err)
		}
		return read(key.String())
	})
}
