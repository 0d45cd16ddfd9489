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
	// noiseTime is how long a server may take to speak the protocol once it has printed something else.
	noiseTime = 10 * time.Second
	// maxNoise is the lines in a row that a server may print that are not protocol.
	maxNoise = 10_000
	// loggedNoise is how many of those lines are copied to the log.
	loggedNoise = 100
)

// upstream is the proxy's side of one server.
type upstream struct {
	Server
	proxy  *Proxy
	conn   transport.Conn
	queue  chan *message
	output subprocess.Tail
	// disconnected is closed when err is set.
	disconnected chan struct{}
	// identify settles the server's name at its first call, and checks its artifact.
	identify func(claimed string) (string, error)
	// fetching keeps calls that find the list stale from each fetching it.
	fetching sync.Mutex

	mu      sync.Mutex // guards the fields below
	name    string
	pending map[string]*waiter
	err     error
	// greeted is closed when the latest greeting has been dealt with.
	greeted  chan struct{}
	greeting rawjson.Object
	// stateless is set if the proxy itself greeted the server, and with no handshake.
	stateless bool
	// held are the client's notifications that came while holding was set.
	held    []*message
	holding bool
	// watches holds the proxy's own subscriptions, by request id.
	watches map[string]*watch
	// changes counts the server's notices of a new list. The guard has seen the
	// list as of listed, and the client is paging through that of paging.
	changes, listed, paging int
	// sign is when the server last showed progress. It is not hung while it has questions open.
	sign      time.Time
	questions int
	spoke     bool
	noise     int
	// strays counts the replies that matched no request.
	strays int
}

type waiter struct {
	request *message
	done    chan outcome
}

type outcome struct {
	response *message
	err      error
	turn
}

func newUpstream(p *Proxy, server Server) *upstream {
	u := &upstream{
		output: subprocess.Tail{Limit: tailBytes},
		Server: server, proxy: p, name: server.Name, listed: -1, watches: map[string]*watch{},
		queue: make(chan *message, maxQueued), pending: map[string]*waiter{}, greeted: make(chan struct{}), disconnected: make(chan struct{}),
	}
	close(u.greeted)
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

// explain names the server in an error. What it printed is quoted only to an
// observer's client, since a model may be given the error.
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

// tell sends a message for which nobody waits.
func (u *upstream) tell(m *message) {
	select {
	case u.queue <- m:
	default:
		u.Disconnect(errors.New("it has stopped reading its input"))
	}
}

// answer sends the client's answer to a question of the server's.
func (u *upstream) answer(m *message) {
	u.mu.Lock()
	u.questions, u.sign = max(0, u.questions-1), time.Now()
	u.mu.Unlock()
	u.tell(m)
}

// post sends a request. Await must follow.
func (u *upstream) post(m *message) *waiter {
	if u.bridges(m) {
		m = u.proxy.envelop(m)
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
		u.tell(m)
	}
	return w
}

// take returns the waiter for an id, to whom the caller then owes an outcome.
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

// await yields the turn, and returns holding the server's.
func (u *upstream) await(ctx context.Context, t *turn, w *waiter) (*message, error) {
	t.yield()
	id, limit := w.request.id, u.timeoutFor(w.request.method)
	timer := time.NewTimer(limit)
	defer timer.Stop()
	if limit == 0 {
		timer.Stop()
	}
	for stopped := ctx.Done(); ; {
		select {
		case o := <-w.done:
			*t = o.turn
			return o.response, o.err
		case <-stopped:
			if stopped = nil; u.take(id) != nil {
				return nil, cancelled{context.Cause(ctx)}
			}
		case <-timer.C:
			u.mu.Lock()
			left := limit - time.Since(u.sign)
			if u.questions > 0 {
				left = limit
			}
			u.mu.Unlock()
			if left > 0 {
				timer.Reset(left)
				continue
			}
			if w.request.method != methodInitialize {
				u.tell(cancellation(id, "timeout"))
			}
			u.Fail(id, timeout(limit))
		}
	}
}

// cancelled is the error of a request that ended early, for the given cause.
type cancelled struct{ error }

func (c cancelled) Unwrap() []error { return []error{c.error, context.Canceled} }
