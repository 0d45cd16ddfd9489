package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/base/subprocess"
)

const (
	headerSession = "Mcp-Session-Id"
	headerVersion = "Mcp-Protocol-Version"
	eventStream   = "text/event-stream"
	// reconnectTime is the pause before a stream is opened again, unless the server names one.
	reconnectTime = time.Second
)

// endpoint is a server that speaks Streamable HTTP, or the HTTP with SSE that
// came before it. No stream has a time limit: a quiet one is not a broken one.
type endpoint struct {
	server *upstream
	url    *url.URL
	client *http.Client
	ctx    context.Context
	stop   context.CancelFunc
	// handshake is closed once the latest initialize has been answered. Only send uses it.
	handshake chan struct{}

	mu               sync.Mutex // guards the fields below
	session, version string
	// postURL is set if the server has the older transport.
	postURL string
	// aborts holds the way to cancel each open stateless request.
	aborts map[string]context.CancelFunc
	// schemas holds the input schemas that ask for arguments in headers, by tool.
	schemas map[string][]byte
}

func newEndpoint(u *upstream) (*endpoint, error) {
	address, err := url.Parse(u.URL)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("its URL must start with http:// or https://, and name a host")
	}
	e := &endpoint{server: u, url: address, aborts: map[string]context.CancelFunc{}, schemas: map[string][]byte{}}
	e.client = &http.Client{Transport: http.DefaultTransport.(*http.Transport).Clone(), CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) > 5 || !e.sameOrigin(next.URL) {
			return http.ErrUseLastResponse // The operator's headers are for this origin alone.
		}
		return nil
	}}
	e.ctx, e.stop = context.WithCancel(context.Background())
	return e, nil
}

func (e *endpoint) sameOrigin(other *url.URL) bool {
	return other.Scheme == e.url.Scheme && other.Host == e.url.Host
}

func (e *endpoint) send(m *message) {
	// What follows the handshake needs the session that its answer names.
	if e.handshake != nil {
		<-e.handshake
		e.handshake = nil
	}
	if m.isRequest() {
		ctx, cancel := context.WithCancel(e.ctx)
		answered := func() {}
		if m.method == methodInitialize {
			handshake := make(chan struct{})
			e.handshake, answered = handshake, sync.OnceFunc(func() { close(handshake) })
		} else if m.stateless() {
			e.update(func() { e.aborts[key(m.id)] = cancel })
		}
		go func() {
			defer cancel()
			defer answered()
			if err := e.exchange(ctx, m, answered); err != nil {
				e.server.fail(m.id, err)
			}
			e.update(func() { delete(e.aborts, key(m.id)) })
		}()
		return
	}
	var abort context.CancelFunc
	if e.update(func() { abort = e.aborts[key(m.params.Get("requestId"))] }); m.method == methodCancelled && abort != nil {
		abort() // In the stateless revision, closing the stream is the cancellation.
		return
	}
	ctx, cancel := context.WithTimeout(e.ctx, e.server.patience(methodList))
	defer cancel()
	response, err := e.do(ctx, http.MethodPost, m, "")
	if err != nil {
		return // The next request will fail too, and there is somebody to tell of that.
	}
	response.Body.Close()
	if m.method == methodInitialized && !e.older() {
		go e.listen()
	}
}

func (e *endpoint) update(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
}

func (e *endpoint) older() (older bool) {
	e.update(func() { older = e.postURL != "" })
	return older
}

// do makes one HTTP request. The message is nil unless it is a POST.
func (e *endpoint) do(ctx context.Context, method string, m *message, lastEvent string) (*http.Response, error) {
	header, address := http.Header{"Accept": {eventStream}}, e.url.String()
	set := func(name, value string) {
		if value != "" {
			header.Set(name, value)
		}
	}
	var body io.Reader
	e.update(func() {
		if m == nil || m.method != methodInitialize {
			set(headerSession, e.session)
			set(headerVersion, e.version)
		}
		if m != nil {
			address, body = cmp.Or(e.postURL, address), bytes.NewReader(m.raw)
			set("Accept", "application/json, "+eventStream)
			set("Content-Type", "application/json")
			mirror(header, m, e.schemas[m.params.String("name")])
		}
	})
	set("Last-Event-ID", lastEvent)
	for name, value := range e.server.Headers {
		set(name, value)
	}
	request, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := e.client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("cannot reach it: %w", failed.Err) // The URL may hold a key.
	}
	return response, err
}

func isStream(response *http.Response) bool {
	kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return response.StatusCode == http.StatusOK && kind == eventStream
}

// exchange posts a request and delivers what comes back. Its error counts only
// if the request is still open.
func (e *endpoint) exchange(ctx context.Context, m *message, answered func()) error {
	response, err := e.do(ctx, http.MethodPost, m, "")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if m.method == methodInitialize {
		e.update(func() { e.session = response.Header.Get(headerSession) })
	}
	deliver := func(data []byte) {
		if e.learn(m, data) {
			answered()
		}
		e.server.receive(data)
	}
	switch {
	case isStream(response):
		return e.follow(ctx, m, response.Body, deliver)
	case e.older() && response.StatusCode < http.StatusMultipleChoices:
		return nil // The answer comes on the one stream.
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxMessageBytes+1))
	if err != nil {
		return fmt.Errorf("its answer broke off: %w", err)
	} else if len(body) > maxMessageBytes {
		return errTooLong
	}
	status, answer := response.StatusCode, parse(body)
	switch {
	case status == http.StatusNotFound && response.Request.Header.Get(headerSession) != "":
		// Only the client can make a new handshake, and it does when it starts the guard again.
		e.server.die(errors.New("it has ended the session: connect again"))
	case answer != nil && present(answer.Get("error")):
		deliver(answer.with("id", m.id).raw) // An error of the transport has no id.
	case status < http.StatusMultipleChoices && len(body) > 0:
		deliver(body)
	case m.method == methodInitialize && !e.older() && status >= http.StatusBadRequest && status <= http.StatusMethodNotAllowed && e.openOlder():
		return e.exchange(ctx, m, answered)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fmt.Errorf("it answered HTTP %d: give its credentials with --header", status)
	}
	return fmt.Errorf("it answered HTTP %d, with no JSON-RPC response", status)
}

// learn takes from a response what later headers need. It reports whether the data answers a handshake.
func (e *endpoint) learn(m *message, data []byte) bool {
	if m.method != methodInitialize && (m.method != methodList || !m.stateless()) {
		return false
	}
	result := rawjson.Parse(data).Object("result")
	e.update(func() {
		e.version = cmp.Or(result.String("protocolVersion"), e.version)
		for _, item := range rawjson.Items(result.Get("tools")) {
			tool := rawjson.Parse(item)
			delete(e.schemas, tool.String("name"))
			if schema := tool.Get("inputSchema"); bytes.Contains(schema, []byte(headerKeyword)) && len(e.schemas) < remembered {
				e.schemas[tool.String("name")] = bytes.Clone(schema)
			}
		}
	})
	return result != nil
}

// follow reads a request's stream, and resumes it for as long as the server makes progress.
func (e *endpoint) follow(ctx context.Context, m *message, body io.Reader, deliver func([]byte)) error {
	s := stream{retry: reconnectTime}
	err := s.read(body, func(_ string, data []byte) { deliver(data) })
	const mostFailures = 3
	for failures := 0; s.lastID != "" && failures < mostFailures && !errors.Is(err, errTooLong) && e.server.waiting(m.id) && pause(ctx, s.retry); {
		var opened bool
		if opened, err = e.resume(ctx, &s, deliver); !opened {
			failures++
		}
	}
	return cmp.Or(err, errors.New("its stream ended with no answer"))
}

// resume opens a stream with GET, and reads it to its end.
func (e *endpoint) resume(ctx context.Context, s *stream, deliver func([]byte)) (opened bool, err error) {
	response, err := e.do(ctx, http.MethodGet, nil, s.lastID)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	if !isStream(response) {
		return false, nil
	}
	return true, s.read(response.Body, func(_ string, data []byte) { deliver(data) })
}

// listen keeps open the stream for what the server says unasked, if it has one.
func (e *endpoint) listen() {
	for s := (stream{retry: reconnectTime}); ; {
		if opened, err := e.resume(e.ctx, &s, e.server.receive); !opened && err == nil || !pause(e.ctx, s.retry) {
			return
		}
	}
}

// openOlder tries the transport of revision 2024-11-05, in which one stream
// names the URL to post to, and carries every answer.
func (e *endpoint) openOlder() bool {
	named := make(chan bool, 2)
	go func() {
		defer func() { named <- false }()
		response, err := e.do(e.ctx, http.MethodGet, nil, "")
		if err != nil {
			return
		}
		defer response.Body.Close()
		if !isStream(response) {
			return
		}
		err = new(stream).read(response.Body, func(event string, data []byte) {
			if event != "endpoint" {
				e.server.receive(data)
			} else if address, err := e.url.Parse(string(data)); err == nil && e.sameOrigin(address) && !e.older() {
				e.update(func() { e.postURL = address.String() })
				named <- true
			}
		})
		if e.older() {
			e.server.die(cmp.Or(err, errors.New("it closed its stream")))
		}
	}()
	return <-named
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (e *endpoint) close() {
	var session string
	e.update(func() { session = e.session })
	e.stop()
	if session != "" {
		ctx, cancel := context.WithTimeout(context.Background(), subprocess.Grace)
		defer cancel()
		if response, err := e.do(ctx, http.MethodDelete, nil, ""); err == nil {
			response.Body.Close()
		}
	}
	e.client.CloseIdleConnections()
}
