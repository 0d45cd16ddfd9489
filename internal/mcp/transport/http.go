package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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
	maxRedirects  = 5
)

// HTTPOptions configure a connection over HTTP.
type HTTPOptions struct {
	// Headers go with every request. They may hold credentials, so a redirect to another origin is never followed.
	Headers map[string]string
	// MaxBytes bounds one message from the server.
	MaxBytes int
	// SendTimeout bounds the posting of a notification or a response. Requests and streams have no time limit here,
	// because a quiet stream is not a broken one.
	SendTimeout time.Duration
	// Listen opens the stream on which a server sends messages that belong to no request.
	Listen bool
}

// A StatusError describes an HTTP response that did not carry a request's result.
type StatusError struct {
	Code int
	// RPCError is the response's body, if that is a JSON-RPC error. Its id is often missing or null.
	RPCError rawjson.Object
	// SessionEnded is set if the server has forgotten the session, so that only a new handshake can help.
	SessionEnded bool
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("it answered HTTP %d, with no JSON-RPC response", e.Code)
}

// httpConn is the connection to a server that speaks Streamable HTTP, or the legacy HTTP with SSE of revision 2024-11-05.
type httpConn struct {
	HTTPOptions
	handler Handler
	url     *url.URL
	client  *http.Client
	ctx     context.Context
	stop    context.CancelFunc
	// handshake is closed once the latest initialize has been answered. Only Send uses it.
	handshake chan struct{}

	mu               sync.Mutex // guards the fields below
	session, version string
	// legacyURL is where messages are posted if the server has the legacy transport.
	legacyURL string
	// aborts holds the function that cancels each open stateless request, by IDKey.
	aborts map[string]context.CancelFunc
	// schemas holds the input schemas that want arguments repeated in headers, by tool name.
	schemas map[string][]byte
}

// NewHTTP returns a connection to the server at an address. Nothing is sent before the first message.
func NewHTTP(address string, h Handler, o HTTPOptions) (Conn, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the URL must start with http:// or https:// and name a host")
	}
	c := &httpConn{HTTPOptions: o, handler: h, url: u, aborts: map[string]context.CancelFunc{}, schemas: map[string][]byte{}}
	c.client = &http.Client{
		Transport: http.DefaultTransport.(*http.Transport).Clone(),
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if len(via) > maxRedirects || !c.sameOrigin(next.URL) {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	return c, nil
}

func (c *httpConn) sameOrigin(other *url.URL) bool {
	return other.Scheme == c.url.Scheme && other.Host == c.url.Host
}

func (c *httpConn) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *httpConn) isLegacy() (legacy bool) {
	c.locked(func() { legacy = c.legacyURL != "" })
	return legacy
}

// outgoing is a message for the server, with the members that decide how it is posted.
type outgoing struct {
	raw, id []byte
	method  string
	params  rawjson.Object
	// version is the protocol version in _meta, which only a request of a stateless revision has.
	version []byte
}

func (m *outgoing) isInitialize() bool { return m.method == "initialize" }

func (c *httpConn) Send(message []byte) {
	object := rawjson.Parse(message)
	m := &outgoing{raw: message, id: object.Get("id"), method: object.String("method"), params: object.Object("params")}
	m.version = m.params.Object("_meta").Get("io.modelcontextprotocol/protocolVersion")
	// What follows the handshake needs the session and version that its answer names. A response does not wait,
	// because the server may want it before it answers the handshake.
	if c.handshake != nil && m.method != "" {
		<-c.handshake
		c.handshake = nil
	}
	if m.method != "" && m.id != nil {
		c.startRequest(m)
		return
	}
	var abort context.CancelFunc
	if c.locked(func() { abort = c.aborts[IDKey(m.params.Get("requestId"))] }); m.method == "notifications/cancelled" && abort != nil {
		abort() // In a stateless revision, closing the stream is the cancellation.
		return
	}
	ctx, cancel := context.WithTimeout(c.ctx, c.SendTimeout)
	defer cancel()
	response, err := c.do(ctx, http.MethodPost, m, "")
	if err != nil {
		return // The next request will fail too, and its sender is told.
	}
	response.Body.Close()
	if m.method == "notifications/initialized" && c.Listen && !c.isLegacy() {
		go c.listen()
	}
}

// startRequest posts a request in the background, so that a slow one holds up no other.
func (c *httpConn) startRequest(m *outgoing) {
	ctx, cancel := context.WithCancel(c.ctx)
	answered := func() {}
	if m.isInitialize() {
		handshake := make(chan struct{})
		c.handshake, answered = handshake, sync.OnceFunc(func() { close(handshake) })
	} else if m.version != nil {
		c.locked(func() { c.aborts[IDKey(m.id)] = cancel })
	}
	go func() {
		defer cancel()
		err := c.post(ctx, m, func(data []byte) {
			if c.learn(m, data) {
				answered()
			}
			c.handler.Receive(data)
		})
		c.locked(func() { delete(c.aborts, IDKey(m.id)) })
		if answered(); err != nil {
			c.handler.Fail(m.id, err)
		}
	}()
}

// do makes one HTTP request. The message is nil unless the method is POST.
func (c *httpConn) do(ctx context.Context, method string, m *outgoing, lastEvent string) (*http.Response, error) {
	header, address := http.Header{"Accept": {eventStream}}, c.url.String()
	set := func(name, value string) {
		if value != "" {
			header.Set(name, value)
		}
	}
	var body io.Reader
	c.locked(func() {
		if m == nil || !m.isInitialize() {
			set(headerSession, c.session)
			set(headerVersion, c.version)
		}
		if m != nil {
			address, body = cmp.Or(c.legacyURL, address), bytes.NewReader(m.raw)
			set("Accept", "application/json, "+eventStream)
			set("Content-Type", "application/json")
			setStatelessHeaders(header, m, c.schemas[m.params.String("name")])
		}
	})
	set("Last-Event-ID", lastEvent)
	for name, value := range c.Headers {
		set(name, value)
	}
	request, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := c.client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("cannot reach it: %w", failed.Err) // The outer error repeats the URL, which may hold a key.
	}
	return response, err
}

// post sends a request and delivers what comes back. It cannot tell whether that included the response, so it returns
// the error that applies if it did not.
func (c *httpConn) post(ctx context.Context, m *outgoing, deliver func([]byte)) error {
	response, err := c.do(ctx, http.MethodPost, m, "")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if m.isInitialize() {
		c.locked(func() { c.session = response.Header.Get(headerSession) })
	}
	status := response.StatusCode
	switch {
	case isStream(response):
		return c.readResponseStream(ctx, m, response.Body, deliver)
	case c.isLegacy() && status < http.StatusMultipleChoices:
		return nil // The response comes on the legacy transport's one stream.
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(c.MaxBytes)+1))
	if err != nil {
		return fmt.Errorf("its answer broke off: %w", err)
	} else if len(body) > c.MaxBytes {
		return SizeError(c.MaxBytes)
	}
	failure := &StatusError{Code: status, RPCError: rpcError(body)}
	failure.SessionEnded = status == http.StatusNotFound && response.Request.Header.Get(headerSession) != ""
	// A server with the legacy transport refuses a POST at this address. A JSON-RPC error about the request shows that it is not one.
	mayBeLegacy := status == http.StatusNotFound || status == http.StatusMethodNotAllowed ||
		status >= http.StatusBadRequest && status < http.StatusNotFound && failure.RPCError == nil
	if status < http.StatusMultipleChoices && failure.RPCError == nil && len(body) > 0 {
		deliver(body)
	} else if mayBeLegacy && m.isInitialize() && !c.isLegacy() && c.openLegacyStream() {
		return c.post(ctx, m, deliver)
	}
	return failure
}

// rpcError returns the members of a JSON-RPC error response, and nil for anything else.
func rpcError(body []byte) rawjson.Object {
	object := rawjson.Parse(body)
	hasError := object.Get("error") != nil && rawjson.Kind(object.Get("error")) != 'n'
	if !hasError || object.Get("jsonrpc") == nil && object.Get("id") == nil || !rawjson.Valid(body) {
		return nil
	}
	return object
}

func (c *httpConn) Close() {
	var session string
	c.locked(func() { session = c.session })
	c.stop()
	if session != "" {
		ctx, cancel := context.WithTimeout(context.Background(), subprocess.Grace)
		defer cancel()
		if response, err := c.do(ctx, http.MethodDelete, nil, ""); err == nil {
			response.Body.Close()
		}
	}
	c.client.CloseIdleConnections()
}
