package catalogue

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"regexp"
)

var eventStreamStart = regexp.MustCompile(`^\s*(event|data|id|retry|):`)

func isEventStream(data []byte) bool { return eventStreamStart.Match(data) }

// Events yields the data of each server-sent event, whole, as it arrives.
func Events(r io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		lines := bufio.NewScanner(r)
		lines.Buffer(nil, MaxBytes)
		var data []byte
		flush := func() bool {
			event := bytes.TrimSpace(data)
			data = nil
			return len(event) == 0 || yield(event, nil)
		}
		for len(data) <= MaxBytes && lines.Scan() {
			if part, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok {
				data = append(append(data, part...), '\n')
			} else if len(lines.Bytes()) == 0 && !flush() {
				return
			}
		}
		switch err := lines.Err(); {
		case len(data) > MaxBytes || errors.Is(err, bufio.ErrTooLong):
			yield(nil, ErrTooLarge)
		case err != nil:
			yield(nil, err)
		default:
			flush() // A saved stream often lacks its last blank line.
		}
	}
}
