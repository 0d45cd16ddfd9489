package otlpfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// maxDepth is far deeper than real attribute values go, and keeps the
// recursive decoders within their stack.
const maxDepth = 1000

// A scanner walks the outer levels of a stream of JSON, and cuts out inner
// values whole. Unlike json.Decoder it knows the line, and it does not parse
// what pdata is about to parse again.
type scanner struct {
	r    *bufio.Reader
	line int
	// lastLine is the line of the last byte that was not white space.
	lastLine int
}

func (s *scanner) fault(format string, args ...any) error {
	return &lineError{s.line, fmt.Errorf(format, args...)}
}

func (s *scanner) readFault(err error) error { return &lineError{s.lastLine, damaged(err)} }

func (s *scanner) discard(n int) { _, _ = s.r.Discard(n) } // The bytes have been peeked at.

// skip passes over any of the given bytes, and returns the next without taking it.
func (s *scanner) skip(these string) (byte, error) {
	for {
		next, err := s.r.Peek(1)
		if err != nil {
			return 0, err
		}
		if strings.IndexByte(these, next[0]) < 0 {
			return next[0], nil
		}
		if next[0] == '\n' {
			s.line++
		}
		s.discard(1)
	}
}

// skipComment passes over the rest of a line that is a comment or a Markdown fence.
func (s *scanner) skipComment() bool {
	next, _ := s.r.Peek(3)
	if !bytes.HasPrefix(next, []byte("#")) && !bytes.HasPrefix(next, []byte("//")) && string(next) != "```" {
		return false
	}
	for {
		// Any other error shows again on the next read.
		if _, err := s.r.ReadSlice('\n'); !errors.Is(err, bufio.ErrBufferFull) {
			s.line++
			return true
		}
	}
}

const space = " \t\r\n"

// peek returns the first byte of the next token.
func (s *scanner) peek() (byte, error) {
	c, err := s.skip(space)
	if err != nil {
		return 0, s.readFault(err)
	}
	return c, nil
}

// take takes the next token if it is c.
func (s *scanner) take(c byte) (bool, error) {
	next, err := s.peek()
	if err != nil || next != c {
		return false, err
	}
	s.discard(1)
	s.lastLine = s.line
	return true, nil
}

func (s *scanner) expect(c byte, want string) error {
	ok, err := s.take(c)
	if err == nil && !ok {
		return s.unexpected(want)
	}
	return err
}

func (s *scanner) unexpected(want string) error {
	rest, _ := s.r.Peek(200)
	rest, _, _ = bytes.Cut(rest, []byte("\n"))
	if bytes.HasPrefix(rest, []byte(`{"resource`)) && s.line > s.lastLine {
		return &lineError{s.lastLine, errors.New("the line ends in the middle of a request; remove it, or record it again")}
	}
	return s.fault("invalid JSON: expected %s, found %s", want, excerpt(bytes.TrimSpace(rest)))
}

// each calls read for each item between the brackets. Null is taken as empty.
func (s *scanner) each(opening, closing byte, want string, read func() error) error {
	if _, err := s.peek(); err != nil {
		return err
	}
	if next, _ := s.r.Peek(4); string(next) == "null" {
		s.discard(len(next))
		return nil
	}
	if err := s.expect(opening, want); err != nil {
		return err
	}
	for {
		if done, err := s.take(closing); done || err != nil {
			return err
		}
		if err := read(); err != nil {
			return err
		}
		if done, err := s.take(closing); done || err != nil {
			return err
		}
		if err := s.expect(',', fmt.Sprintf("a comma or %c", closing)); err != nil {
			return err
		}
	}
}

func (s *scanner) array(name string, read func() error) error {
	return s.each('[', ']', "a list for "+name, read)
}

// object calls read with each key, which must take the key's value.
func (s *scanner) object(name string, read func(key string) error) error {
	return s.each('{', '}', "an object for "+name, func() error {
		if c, err := s.peek(); err != nil {
			return err
		} else if c != '"' {
			return s.unexpected("a key in double quotes")
		}
		raw, err := s.value(true)
		if err != nil {
			return err
		}
		var key string
		if err := json.Unmarshal(raw, &key); err != nil {
			return s.fault("invalid JSON: %w", err)
		}
		if err := s.expect(':', "a colon"); err != nil {
			return err
		}
		return read(key)
	})
}

// value takes one value, and returns it if asked to keep it. It matches
// brackets and quotes, and leaves the rest of the syntax to whoever decodes it.
func (s *scanner) value(keep bool) ([]byte, error) {
	if c, err := s.peek(); err != nil {
		return nil, err
	} else if !strings.ContainsRune(`{["-0123456789tfn`, rune(c)) {
		return nil, s.unexpected("a value")
	}
	s.lastLine = s.line
	var raw []byte
	var c cutter
	for !c.done {
		if _, err := s.r.Peek(1); err != nil {
			return nil, s.readFault(err)
		}
		chunk, _ := s.r.Peek(s.r.Buffered())
		n, err := c.advance(chunk)
		if err != nil {
			return nil, &lineError{s.line + c.lines, err}
		}
		if keep {
			if raw = append(raw, chunk[:n]...); len(raw) > maxRecordBytes {
				return nil, s.fault("the value that starts here is not closed within %d MiB", maxRecordBytes>>20)
			}
		}
		s.discard(n)
	}
	s.line += c.lines
	s.lastLine = s.line
	return raw, nil
}

// A cutter finds the end of one JSON value, across chunks.
type cutter struct {
	depth, lines            int
	inString, escaped, done bool
}

// advance returns how many bytes of chunk belong to the value.
func (c *cutter) advance(chunk []byte) (int, error) {
	for i, b := range chunk {
		if c.inString {
			switch {
			case b == '\n':
				return 0, errors.New("the line ends inside a string; remove it, or record it again")
			case c.escaped:
				c.escaped = false
			case b == '\\':
				c.escaped = true
			case b == '"':
				if c.inString, c.done = false, c.depth == 0; c.done {
					return i + 1, nil
				}
			}
			continue
		}
		if c.depth == 0 && strings.IndexByte(",]}"+space, b) >= 0 {
			c.done = true // A number or a word has ended.
			return i, nil
		}
		switch b {
		case '"':
			c.inString = true
		case '\n':
			c.lines++
		case '{', '[':
			if c.depth++; c.depth > maxDepth {
				return 0, fmt.Errorf("values are nested more than %d deep", maxDepth)
			}
		case '}', ']':
			if c.depth--; c.depth == 0 {
				c.done = true
				return i + 1, nil
			}
		}
	}
	return len(chunk), nil
}
