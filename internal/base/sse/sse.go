// Package sse reads server-sent events, from a live connection or from a saved file.
//
// The MCP SDK keeps its parser private, and go-sse's reader hides the retry field, which an MCP client must obey.
package sse

import (
	"bufio"
	"bytes"
	"io"
	"iter"
	"strconv"
	"time"
)

// An Event is one event that has data.
type Event struct {
	Name string
	Data []byte
	// Unterminated is set if the input ended before the event's closing blank line, so that Data may be cut short.
	Unterminated bool
}

// A Stream holds what a client needs in order to resume a stream on a new connection.
type Stream struct {
	// LastID is the id that was in force at the end of the last complete event.
	LastID string
	// Retry is how long the server last asked the client to wait before it reconnects.
	Retry time.Duration
}

// Events yields each event whole, however it was split in transit. An error ends the sequence; it is
// bufio.ErrTooLong if an event has more than maxBytes.
func (s *Stream) Events(r io.Reader, maxBytes int) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		lines := bufio.NewScanner(r)
		lines.Buffer(nil, maxBytes)
		event, id := Event{}, s.LastID
		flush := func() bool {
			event.Data = bytes.TrimSpace(event.Data)
			return len(event.Data) == 0 || yield(event, nil)
		}
		for len(event.Data) <= maxBytes && lines.Scan() {
			if len(lines.Bytes()) == 0 {
				if s.LastID = id; !flush() {
					return
				}
				event = Event{}
			}
			field, value, _ := bytes.Cut(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")), []byte(":"))
			value = bytes.TrimPrefix(value, []byte(" "))
			switch string(field) {
			case "data":
				event.Data = append(append(event.Data, value...), '\n')
			case "event":
				event.Name = string(value)
			case "id":
				id = string(value)
			case "retry":
				if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
					s.Retry = time.Duration(ms) * time.Millisecond
				}
			}
		}
		event.Unterminated = true
		if len(event.Data) > maxBytes {
			yield(Event{}, bufio.ErrTooLong)
		} else if flush() && lines.Err() != nil {
			yield(Event{}, lines.Err())
		}
	}
}
