package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/base/subprocess"
	"github.com/toolvigil/toolvigil/internal/mcp/discover"
	"github.com/toolvigil/toolvigil/internal/mcp/transport"
)

const (
	// tailBytes is how much is kept of a server's output that is not JSON-RPC.
	tailBytes = 4 << 10
	// maxQueued bounds the messages that wait for a server to read them.
	maxQueued = 4096
	// startupTime is how long a server may take to send JSON-RPC once it has printed something else.
	startupTime = 10 * time.Second
	// maxInvalidLines is how many lines in a row that are not JSON-RPC a server may print.
	maxInvalidLines = 10_000
	// maxLogged is how many lines that are not JSON-RPC, and how many unmatched responses, are copied to the log.
	maxLogged = 100
)

// An upstream is the proxy's state for one server. It is the transport.Handler of that server's connection.
type upstream struct {
	Server
	proxy  *Proxy
	conn   transport.Conn
	queue  chan *message
	output subprocess.Tail
	// disconnected is closed when err is set.
	disconnected chan struct{}
	// identify returns the server's name, given the one that it claims. The first call fixes the name and has the guard check the digest
	// of the server's program; later calls return the same result.
	identify func(claimed string) (string, error)
	// fetching is held while the tool list is refreshed, so that concurrent calls fetch it only once.
	fetching sync.Mutex

	mu      sync.Mutex // guards the fields below
	name    string
	pending map[string]*waiter
	err     error
	// initDone is closed when the latest initialize or server/discover has been handled, and initResult is its result.
	initDone   chan struct{}
	initResult rawjson.Object
	// stateless is set if the proxy initialised the server itself, with server/discover and no handshake.
	stateless bool
	// held are the client's notifications that came while holding was set.
	held    []*message
	holding bool
	// subscriptions holds the proxy's own subscriptions, by request id.
	subscriptions map[string]*subscription
	// changes counts the server's tools/list_changed notifications, and so numbers the versions of its tool list. The guard has checked
	// version listed, and the client is paging through version pagingFrom.
	changes, listed, pagingFrom int
	// lastProgress is when the server last reported progress or got an answer. openRequests counts its requests that the client has not
	// answered; no request to the server times out while there are any.
	lastProgress time.Time
	openRequests int
	// sentJSONRPC is set by the first valid message, and invalidLines counts the other lines since the last one.
	sentJSONRPC  bool
	invalidLines int
	// unmatched counts the replies that matched no request.
	unmatched int
}

// A waiter is a request that has been sent to the server. Whoever removes it from pending sends one outcome.
type waiter struct {
	request *message
	done    chan outcome
}

type outcome struct {
	response *message
	err      error
	readerLock
}

func newUpstream(p *Proxy, server Server) *upstream {
	u := &upstream{
		output: subprocess.Tail{Limit: tailBytes},
		Server: server, proxy: p, name: server.Name, listed: -1, subscriptions: map[string]*subscription{},
		queue: make(chan *message, maxQueued), pending: map[string]*waiter{}, initDone: make(chan struct{}), disconnected: make(chan struct{}),
	}
	close(u.initDone)
	var once sync.Once
	var name string
	var err error
	u.identify = func(claimed string) (string, error) {
		once.Do(func() {
			if name = u.Name; name == "" {
				name = u.Rename(claimed)
			}
			u.mu.Lock()
			u.name = name
			u.mu.Unlock()
			if u.Artifact != nil {
				err = p.Guard.Artifact(p.ctx, name, u.Artifact(name))
			}
		})
		return name, err
	}
	return u
}

// label returns the server's name for a message, even before that name is settled.
func (u *upstream) label() string {
	u.mu.Lock()
	name := u.name
	u.mu.Unlock()
	if name == "" {
		return u.Rename("")
	}
	return name
}

// explain adds the server's name to an error. It quotes the server's output only in observe mode: the error may be shown to a model,
// and an enforcing guard gives a model no unchecked text.
func (u *upstream) explain(err error) error {
	name, output := u.label(), u.Quote(u.output.String())
	switch {
	case output == "":
		return fmt.Errorf("server %s: %w", name, err)
	case u.proxy.enforces():
		return fmt.Errorf("server %s: %w; its output is in the guard's log", name, err)
	}
	return fmt.Errorf("server %s: %w; its last output was: %s", name, err, output)
}

// enqueue queues a message for the server without blocking, and disconnects a server whose queue is full.
func (u *upstream) enqueue(m *message) {
	select {
	case u.queue <- m:
	default:
		u.Disconnect(errors.New("it has stopped reading its input"))
	}
}

// answer sends the client's response to a request of the server's.
func (u *upstream) answer(m *message) {
	u.mu.Lock()
	u.openRequests, u.lastProgress = max(0, u.openRequests-1), time.Now()
	u.mu.Unlock()
	u.enqueue(m)
}

// post sends a request. The caller must then call await, or the server's reader would block at the response.
func (u *upstream) post(m *message) *waiter {
	if u.bridges(m) {
		m = u.proxy.addClientMeta(m)
	}
	w := &waiter{m, make(chan outcome, 1)}
	u.mu.Lock()
	err := u.err
	if u.pending[transport.IDKey(m.id)] != nil {
		err = errors.New("another request has the same id")
	} else if err == nil {
		u.pending[transport.IDKey(m.id)] = w
	}
	u.mu.Unlock()
	if err != nil {
		w.done <- outcome{err: err}
	} else {
		u.enqueue(m)
	}
	return w
}

// take removes and returns the waiter for an id, or nil. The caller must send it an outcome.
func (u *upstream) take(id []byte) *waiter {
	u.mu.Lock()
	defer u.mu.Unlock()
	w := u.pending[transport.IDKey(id)]
	delete(u.pending, transport.IDKey(id))
	return w
}

// timeoutFor returns how long a request may go without progress, or 0 for ever.
func (u *upstream) timeoutFor(method string) time.Duration {
	switch {
	case method == methodListen, method == methodTaskResult:
		return 0
	case method == methodInitialize, method == methodDiscover, strings.HasSuffix(method, "/list"):
		return cmp.Or(u.proxy.Timeout, discover.DefaultTimeout)
	}
	return cmp.Or(u.proxy.Timeout, DefaultTimeout)
}

type timeout time.Duration

func (t timeout) Error() string {
	return fmt.Sprintf("no answer or progress in %s (--timeout sets the limit)", time.Duration(t))
}

func (timeout) Unwrap() error { return context.DeadlineExceeded }

// await releases the given lock and waits for the response. When one comes, the lock is replaced by that of the server's reader, so
// that the response reaches the client before anything that the server sent later.
func (u *upstream) await(ctx context.Context, lock *readerLock, w *waiter) (*message, error) {
	lock.releaseReader()
	id, limit := w.request.id, u.timeoutFor(w.request.method)
	timer := time.NewTimer(limit)
	defer timer.Stop()
	if limit == 0 {
		timer.Stop()
	}
	for stopped := ctx.Done(); ; {
		select {
		case o := <-w.done:
			*lock = o.readerLock
			return o.response, o.err
		case <-stopped:
			if stopped = nil; u.take(id) != nil {
				return nil, cancelled{context.Cause(ctx)}
			}
		case <-timer.C:
			u.mu.Lock()
			left := limit - time.Since(u.lastProgress)
			if u.openRequests > 0 {
				left = limit
			}
			u.mu.Unlock()
			if left > 0 {
				timer.Reset(left)
				continue
			}
			if w.request.method != methodInitialize {
				u.enqueue(cancellation(id, "timeout"))
			}
			u.Fail(id, timeout(limit))
		}
	}
}

// cancelled is the error of a request that ended early, for the given cause.
type cancelled struct{ error }

func (c cancelled) Unwrap() []error { return []error{c.error, context.Canceled} }
