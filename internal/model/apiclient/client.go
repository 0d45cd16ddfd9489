package apiclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"time"
)

const (
	// DefaultAddr is where a server listens unless told otherwise.
	DefaultAddr = "127.0.0.1:4380"

	requestTimeout   = 2 * time.Minute
	maxResponseBytes = 256 << 20
)

// Client calls one server.
type Client struct {
	base, token string
	http        *http.Client
}

// New returns a client for the server at a URL, or at a bare HOST:PORT. The
// token and the HTTP client may be empty.
func New(server, token string, client *http.Client) (*Client, error) {
	if !strings.Contains(server, "://") {
		server = "http://" + server
	}
	if u, err := url.Parse(server); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("the API's address must be like http://%s", DefaultAddr)
	}
	if client == nil {
		client = &http.Client{Timeout: requestTimeout}
	}
	return &Client{base: strings.TrimSuffix(server, "/"), token: token, http: client}, nil
}

// Base returns the server's URL, with a scheme and no final slash.
func (c *Client) Base() string { return c.base }

// Local returns a client that calls a handler in this process, without a network.
func Local(handler http.Handler) *Client {
	return &Client{base: "http://localhost", http: &http.Client{Transport: handlerTransport{handler}}}
}

type handlerTransport struct{ handler http.Handler }

func (d handlerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	d.handler.ServeHTTP(recorder, request.Clone(request.Context()))
	return recorder.Result(), nil
}

// Call sends a request. If the server refuses it, the error is an *Error.
func (e Endpoint[Q, R]) Call(ctx context.Context, c *Client, request Q) (response R, err error) {
	var body []byte
	if e.Method != http.MethodGet {
		if body, err = json.Marshal(request); err != nil {
			return response, err
		}
	}
	return response, c.do(ctx, e.Method, e.Target(request), body, &response)
}

func (c *Client) do(ctx context.Context, method, target string, body []byte, result any) error {
	request, err := http.NewRequestWithContext(ctx, method, c.base+target, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("no answer from Toolvigil at %s: %w", request.URL.Host, wrapper.Err)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxResponseBytes))
	if response.StatusCode != http.StatusOK {
		refusal := &Error{Status: response.StatusCode}
		if decoder.Decode(refusal) != nil || refusal.Message == "" {
			refusal.Message = fmt.Sprintf("%s answered %s, and may not be Toolvigil's API", request.URL.Host, response.Status)
		}
		return refusal
	}
	if err := decoder.Decode(result); err != nil {
		return fmt.Errorf("%s did not answer like Toolvigil's API: %w", request.URL.Host, err)
	}
	return nil
}
