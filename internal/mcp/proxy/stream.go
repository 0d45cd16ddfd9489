package proxy

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"
)

// stream is the place that has been reached in a stream of server-sent events.
type stream struct {
	lastID string
	retry  time.Duration
}

// read gives each event to handle, whole, however it was split on the way.
func (s *stream) read(r io.Reader, handle func(event string, data []byte)) error {
	const shortestRetry = 50 * time.Millisecond
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxMessageBytes)
	event, id, data := "", s.lastID, []byte(nil)
	for len(data) <= maxMessageBytes && lines.Scan() {
		if len(lines.Bytes()) == 0 {
			if data = bytes.TrimSpace(data); len(data) > 0 {
				handle(event, data)
			}
			event, s.lastID, data = "", id, nil
			continue
		}
		field, value, _ := bytes.Cut(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")), []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			data = append(append(data, value...), '\n')
		case "event":
			event = string(value)
		case "id":
			id = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				s.retry = max(shortestRetry, time.Duration(ms)*time.Millisecond)
			}
		}
	}
	if len(data) > maxMessageBytes || errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errTooLong
	}
	// Some servers leave out the last blank line.
	if parse(data) != nil {
		handle(event, data)
	}
	return lines.Err()
}
