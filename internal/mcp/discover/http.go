package discover

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/subprocess"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
)

const (
	sessionHeader = "Mcp-Session-Id"
	eventStream   = "text/event-stream"
)

// errBadRequest is how a server of another revision refuses an opening request.
var errBadRequest = errors.New("the server did not accept the request")

// endpoint is a server that speaks Streamable HTTP, or the HTTP with SSE of
// 2024-11-05, in which all answers come on one stream that the client opens.
type endpoint struct {
	client  *http.Client
	url     *url.URL
	headers map[string]string

	session, revision string
	// nextEvent and hangUp are set for HTTP with SSE.
	nextEvent func() ([]byte, error, bool)
	hangUp    func()
}

func newEndpoint(target Target) (*endpoint, error) {
	u, err := url.Parse(target.URL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the URL must start with http:// or https:// and name a host")
	}
	client := &http.Client{
		Transport: http.DefaultTransport.(*http.Transport).Clone(),
		// Headers hold credentials, and the lock names one endpoint.
		CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
			if !sameOrigin(next.URL, u) || len(earlier) > 3 {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	return &endpoint{client: client, url: u, headers: target.Headers}, nil
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && a.Host == b.Host }

func (e *endpoint) exchange(ctx context.Context, r request) (message, error) {
	e.revision = r.revision
	resp, err := e.do(ctx, http.MethodPost, r.Method, r.encode())
	if err != nil {
		return message{}, err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		err := statusError(resp)
		if r.Method == "initialize" && errors.Is(err, errBadRequest) && e.nextEvent == nil && e.openStream(ctx) {
			return e.exchange(ctx, r)
		}
		return message{}, err
	}
	if id := resp.Header.Get(sessionHeader); id != "" {
		e.session = id
	}
	if r.ID == 0 {
		return message{}, nil
	}
	strayed := false
	m, err := await(r, e.incoming(resp), func(reply []byte) { e.tell(ctx, http.MethodPost, reply) }, func([]byte) { strayed = true })
	if errors.Is(err, errNoAnswer) && strayed {
		err = errors.New("the answer is not JSON-RPC: is this the server's MCP endpoint?")
	}
	return m, err
}

func (e *endpoint) incoming(resp *http.Response) iter.Seq2[[]byte, error] {
	if e.nextEvent == nil && isEventStream(resp) {
		return catalogue.Events(resp.Body)
	}
	return func(yield func([]byte, error) bool) {
		for e.nextEvent != nil {
			if data, err, ok := e.nextEvent(); !ok || !yield(data, err) {
				return
			}
		}
		data, err := io.ReadAll(io.LimitReader(resp.Body, catalogue.MaxBytes+1))
		if len(data) > catalogue.MaxBytes {
			err = catalogue.ErrTooLarge
		}
		yield(data, err)
	}
}

func isEventStream(resp *http.Response) bool {
	return strings.HasPrefix(resp.Header.Get("Content-Type"), eventStream)
}

// openStream tries HTTP with SSE, whose first event says where to post.
func (e *endpoint) openStream(ctx context.Context) bool {
	ctx, cancel := context.WithCancel(ctx)
	resp, err := e.do(ctx, http.MethodGet, "", nil)
	if err != nil {
		cancel()
		return false
	}
	next, stop := iter.Pull2(catalogue.Events(resp.Body))
	hangUp := func() {
		cancel()
		stop()
		resp.Body.Close()
	}
	if resp.StatusCode == http.StatusOK && isEventStream(resp) {
		if data, err, ok := next(); ok && err == nil {
			if u, err := e.url.Parse(string(data)); err == nil && sameOrigin(u, e.url) {
				e.url, e.nextEvent, e.hangUp = u, next, hangUp
				return true
			}
		}
	}
	hangUp()
	return false
}

func (e *endpoint) do(ctx context.Context, verb, method string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, verb, e.url.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json, "+eventStream)
	req.Header.Set("Content-Type", "application/json")
	for name, value := range e.headers {
		req.Header.Set(name, value)
	}
	if e.session != "" {
		req.Header.Set(sessionHeader, e.session)
	}
	if e.revision != "" {
		req.Header.Set("MCP-Protocol-Version", e.revision)
	}
	if e.revision >= stateless && method != "" {
		req.Header.Set("Mcp-Method", method)
	}
	resp, err := e.client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err // The rest repeats the URL, which may hold a secret.
	}
	return resp, err
}

// tell sends what needs no answer. If it matters, its loss shows as a time-out.
func (e *endpoint) tell(ctx context.Context, verb string, body []byte) {
	if resp, err := e.do(ctx, verb, "", body); err == nil {
		resp.Body.Close()
	}
}

func statusError(resp *http.Response) error {
	status := fmt.Sprintf("HTTP %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	switch resp.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%s: give the server's credentials as a header", status)
	case http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed:
		body, _ := io.ReadAll(io.LimitReader(resp.Body, tailBytes))
		if batch, ok := decode(body); ok && len(batch) == 1 && batch[0].Error != nil {
			return fmt.Errorf("%w (%s): %w", errBadRequest, status, batch[0].Error)
		}
		return fmt.Errorf("%w (%s): is this its MCP endpoint?", errBadRequest, status)
	}
	if resp.StatusCode < http.StatusBadRequest {
		return fmt.Errorf("%s: a redirect to another origin is not followed, so give the final URL", status)
	}
	return errors.New(status)
}

func (e *endpoint) close() string {
	if e.hangUp != nil {
		e.hangUp()
	} else if e.session != "" {
		ctx, cancel := context.WithTimeout(context.Background(), subprocess.Grace)
		defer cancel()
		e.tell(ctx, http.MethodDelete, nil)
	}
	e.client.CloseIdleConnections()
	return ""
}
