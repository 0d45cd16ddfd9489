package harness

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"
)

// Receiver is an HTTP endpoint that keeps what it is sent, and can be down.
type Receiver struct {
	URL string

	mu       sync.Mutex
	down     bool
	refused  int
	requests []Request
}

// Request is one that a Receiver accepted.
type Request struct {
	At     time.Time
	Path   string
	Header http.Header
	Body   []byte
}

// NewReceiver starts a receiver, which lasts as long as the test.
func NewReceiver(t testing.TB) *Receiver {
	r := &Receiver{}
	server := httptest.NewServer(http.HandlerFunc(r.serve))
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

func (r *Receiver) serve(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.down || err != nil {
		r.refused++
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	r.requests = append(r.requests, Request{time.Now(), request.URL.Path, request.Header, body})
}

// SetDown makes the receiver answer 503, or accept requests again.
func (r *Receiver) SetDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.down = down
}

// Refused counts the requests that came while the receiver was down.
func (r *Receiver) Refused() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.refused
}

// Requests returns the requests accepted so far, in order.
func (r *Receiver) Requests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}
