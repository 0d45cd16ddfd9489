package otlpfile

import (
	"bufio"
	"bytes"
	"errors"
	"regexp"
	"strings"
)

// A lineReader gives the JSON decoder at most one line at a time. The decoder reads
// only when it needs more, so the line that was read last is the one that it has
// reached. Blank lines and comment lines are left out: no valid JSON is lost, since
// a JSON string cannot span lines.
type lineReader struct {
	r *bufio.Reader
	// line is the number of the last line that was passed on, and breaks counts all line breaks so far.
	line, breaks int
	midLine      bool
	// passed counts the bytes that were passed on.
	passed int64
	// beforeRequest is the number of the line before the first that matched requestStart since the field was last
	// zeroed.
	beforeRequest int
}

// padding may come before the text of a line. Files that were joined end to end have byte order
// marks and end-of-file characters there, and a log that was rotated in place has zero bytes.
const padding = " \t\r\n\x00\x1a\x1e\xef\xbb\xbf"

var (
	commentStart = regexp.MustCompile("^(#|//|```)")
	requestStart = regexp.MustCompile(`^\{"resource[^"]`)
)

func (l *lineReader) Read(p []byte) (int, error) {
	if !l.midLine {
		if err := l.startLine(); err != nil {
			return 0, err
		}
	}
	if _, err := l.r.Peek(1); err != nil {
		return 0, err
	}
	chunk, _ := l.r.Peek(min(len(p), l.r.Buffered()))
	end := bytes.IndexByte(chunk, '\n')
	if l.midLine = end < 0; !l.midLine {
		chunk, l.breaks = chunk[:end+1], l.breaks+1
	}
	l.passed += int64(len(chunk))
	return l.r.Read(p[:len(chunk)])
}

// startLine moves to the first byte of text in the next line that is not a comment.
func (l *lineReader) startLine() error {
	for {
		head, err := l.r.Peek(len(`{"resourceS`))
		switch {
		case len(head) == 0:
			return err
		case strings.IndexByte(padding, head[0]) >= 0:
			if c, _ := l.r.ReadByte(); c == '\n' {
				l.breaks++
			}
		case commentStart.Match(head):
			// Any other error shows again on the next read.
			for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
				_, err = l.r.ReadSlice('\n')
			}
			l.breaks++
		default:
			if l.beforeRequest == 0 && requestStart.Match(head) {
				l.beforeRequest = l.line
			}
			l.line = l.breaks + 1
			return nil
		}
	}
}
