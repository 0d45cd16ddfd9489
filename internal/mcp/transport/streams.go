package transport

import (
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"time"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/base/sse"
)

const (
	// A stream is reopened after defaultRetry, unless the server names another time, and never sooner than minRetry.
	defaultRetry, minRetry = time.Second, 50 * time.Millisecond
	// maxResumeFailures is how often reopening a request's stream may fail before the request does.
	maxResumeFailures = 3
)

// ErrNoResponse says that a request's event stream ended before the response came.
var ErrNoResponse = errors.New("its stream ended with no answer")

func isStream(response *http.Response) bool {
	kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return response.StatusCode == http.StatusOK && kind == eventStream
}

// readEvents gives each event to handle, until the body ends.
func (c *httpConn) readEvents(s *sse.Stream, body io.Reader, handle func(sse.Event)) error {
	for event, err := range s.Events(body, c.MaxBytes) {
		if err != nil {
			return sizeError(err, c.MaxBytes)
		}
		// Some servers leave out the last blank line. A message that was really cut short comes again when the stream resumes.
		if !event.Unterminated || rawjson.Valid(event.Data) {
			handle(event)
		}
	}
	return nil
}

// readResponseStream reads a request's stream, and resumes it from its last event id for as long as the request is unanswered.
func (c *httpConn) readResponseStream(ctx context.Context, m *outgoing, body io.Reader, deliver func([]byte)) error {
	s, handle := &sse.Stream{Retry: defaultRetry}, func(event sse.Event) { deliver(event.Data) }
	err := c.readEvents(s, body, handle)
	for failures := 0; s.LastID != "" && failures < maxResumeFailures && !errors.Is(err, SizeError(c.MaxBytes)); {
		if !c.handler.Waiting(m.id) || !Sleep(ctx, max(s.Retry, minRetry)) || !c.handler.Waiting(m.id) {
			break
		}
		var opened bool
		if opened, err = c.getStream(ctx, s, handle); !opened {
			failures++
		}
	}
	return cmp.Or(err, ErrNoResponse)
}

// getStream opens or resumes a stream with GET, and reads it to its end.
func (c *httpConn) getStream(ctx context.Context, s *sse.Stream, handle func(sse.Event)) (opened bool, err error) {
	response, err := c.do(ctx, http.MethodGet, nil, s.LastID)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	if !isStream(response) {
		return false, nil
	}
	return true, c.readEvents(s, response.Body, handle)
}

// listen keeps open the stream for messages that belong to no request, unless the server has no such stream.
func (c *httpConn) listen() {
	for s := (&sse.Stream{Retry: defaultRetry}); ; {
		opened, err := c.getStream(c.ctx, s, func(event sse.Event) { c.handler.Receive(event.Data) })
		if !opened && err == nil || !Sleep(c.ctx, max(s.Retry, minRetry)) {
			return
		}
	}
}

// openLegacyStream tries the transport of revision 2024-11-05, and reports whether the server has it. There, one stream
// names the URL to post to in its first event, and then carries everything that the server sends.
func (c *httpConn) openLegacyStream() bool {
	ctx, cancel := context.WithCancel(c.ctx)
	found := make(chan bool, 2)
	go func() {
		defer cancel()
		_, err := c.getStream(ctx, &sse.Stream{}, func(event sse.Event) {
			if c.isLegacy() {
				if event.Name != "endpoint" {
					c.handler.Receive(event.Data)
				}
			} else if address, err := c.url.Parse(string(event.Data)); err != nil || event.Name != "endpoint" || !c.sameOrigin(address) {
				cancel()
			} else if ctx.Err() == nil {
				c.locked(func() { c.legacyURL = address.String() })
				found <- true
			}
		})
		if found <- false; c.isLegacy() {
			c.handler.Disconnect(cmp.Or(err, errors.New("it closed its stream")))
		}
	}()
	return <-found
}

// Sleep waits before a reconnection. It returns false if the context ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
