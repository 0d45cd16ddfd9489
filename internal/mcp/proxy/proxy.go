// Package proxy puts a guard between an MCP client, which speaks on standard streams, and its servers. It relays each message as its
// sender wrote it, and edits only what the guard changes, so that methods and fields it does not know still work. It handles both the
// revisions that start with the initialize handshake and the stateless one (2026-07-28), in which each request carries the client's
// version and capabilities in _meta.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/internal/mcp/discover"
	"github.com/toolvigil/toolvigil/internal/mcp/transport"
)

const (
	// DefaultTimeout is how long a request may wait with no sign of progress. Initialisation and lists get the shorter
	// discover.DefaultTimeout.
	DefaultTimeout = 10 * time.Minute
	// drainTime is how long requests may take to finish once the client's input has ended.
	drainTime = 5 * time.Second
	// lingerTime is how long a failed proxy waits for the client's first request, to answer it with the error.
	lingerTime = time.Second
	// maxTracked bounds each table that a client or a server can fill.
	maxTracked = 4096
)

// Server is one server behind the proxy.
type Server struct {
	discover.Target
	// Rename chooses the name of a server whose Target has none, given the one
	// that it claims, if any.
	Rename func(claimed string) string
	// Artifact returns the digest of the server's program, given its name. It may be nil.
	Artifact func(name string) string
	// Pinned returns the names of the tools that the lock has for the server, given its name. It may be nil.
	Pinned func(name string) []string
}

// Options configure a Proxy.
type Options struct {
	Guard   *guard.Guard
	Servers []Server
	// Qualify presents the servers as one, with tools and prompts named
	// SERVER__NAME. Without it there is exactly one server.
	Qualify bool
	// Obeys is set if the guard applies the blocks that operators place on a Toolvigil server. It may then hide a tool at any time, even
	// in observe mode.
	Obeys bool
	// TaskType is the task type of requests whose _meta names none.
	TaskType string
	// Timeout replaces all the default time limits on a server.
	Timeout time.Duration
	// User is reported as the approver of calls.
	User string
	// Stderr gets the servers' logs, and must be safe for concurrent use.
	Stderr io.Writer
}

// A Proxy serves one client.
type Proxy struct {
	Options
	run       *guard.Run
	upstreams []*upstream
	ctx       context.Context
	stop      context.CancelCauseFunc
	// tasks maps the id of an MCP task to the call that started it, and owners maps a resource's URI to its server.
	tasks  *lru.Cache[string, task]
	owners *lru.Cache[string, *upstream]
	// clientRequests holds the unanswered requests that the proxy sent to the client under an id of its own.
	clientRequests *lru.Cache[string, clientRequest]
	// subscribed holds, by URI, the function that ends the proxy's subscription to a resource of a stateless server.
	subscribed *lru.Cache[string, context.CancelFunc]
	// With Qualify, the servers are initialised and subscribed to once, however often the client initialises.
	initOnce, subscribeOnce sync.Once
	initializing            sync.WaitGroup

	writing sync.Mutex // guards out
	out     io.Writer

	mu        sync.Mutex // guards the fields below
	exchanges map[*exchange]bool
	// parked holds the calls that wait for the client to retry them with more input, by retryKey.
	parked map[string][]*exchange
	// initParams holds the params of the client's initialize. It is nil for a stateless client.
	initParams rawjson.Object
	// logLevel is the level from the client's logging/setLevel, if any.
	logLevel []byte
	// firstRequest is closed when the client first sends a request, and requestEnded gets a signal as each request ends.
	firstRequest, requestEnded chan struct{}
}

// New returns a proxy that writes to its client on out.
func New(out io.Writer, o Options) *Proxy {
	p := &Proxy{
		Options: o, out: out, exchanges: map[*exchange]bool{}, parked: map[string][]*exchange{},
		firstRequest: make(chan struct{}), requestEnded: make(chan struct{}, 1),
	}
	// The lru constructors fail only for a size below one.
	p.tasks, _ = lru.New[string, task](maxTracked)
	p.owners, _ = lru.New[string, *upstream](maxTracked)
	p.clientRequests, _ = lru.New[string, clientRequest](maxTracked)
	p.subscribed, _ = lru.NewWithEvict(maxTracked, func(_ string, cancel context.CancelFunc) { cancel() })
	p.run = o.Guard.NewRun(&guard.RunOptions{Approve: approve, LongLived: true})
	for _, server := range o.Servers {
		p.upstreams = append(p.upstreams, newUpstream(p, server))
	}
	return p
}

var errLeft = errors.New("the client has left")

// Serve relays until the client's input ends, the context ends, or no server is
// left. Every process that it started has ended by the time that it returns. If
// strict mode refuses to start, the error is a guard.Denial.
func (p *Proxy) Serve(ctx context.Context, in io.Reader) error {
	p.ctx, p.stop = context.WithCancelCause(ctx)
	defer p.stop(nil)
	if err := p.start(); err != nil {
		p.stop(err)
	}
	go p.Guard.Watch(p.ctx, p.toolsChanged)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := transport.ReadLines(in, maxMessageBytes, p.fromClient); err != nil {
			p.stop(fmt.Errorf("cannot read from the client: %w", err))
		}
	}()
	select {
	case <-ended:
		p.drain()
		p.stop(errLeft)
	case <-p.ctx.Done():
		select {
		case <-p.firstRequest:
		case <-ended:
		case <-ctx.Done():
		case <-time.After(lingerTime):
		}
	}
	p.drain()
	var closing sync.WaitGroup
	for _, u := range p.upstreams {
		closing.Go(u.close)
	}
	closing.Wait()
	if err := context.Cause(p.ctx); ctx.Err() == nil && !errors.Is(err, errLeft) && !errors.Is(err, errFinished) {
		return err
	}
	return nil
}

func (p *Proxy) start() error {
	for _, u := range p.upstreams {
		if u.Name != "" {
			if _, err := u.identify(""); err != nil {
				return err
			}
		}
	}
	if p.Guard.Mode() == guard.Strict {
		if err := p.preflight(); err != nil {
			return err
		}
	}
	for _, u := range p.upstreams {
		u.connect()
	}
	return nil
}

// drain waits, for up to drainTime, until the open requests have ended. It does not wait for subscriptions while the proxy runs,
// because they never end by themselves.
func (p *Proxy) drain() {
	limit := time.After(drainTime)
	for {
		p.mu.Lock()
		busy := false
		for x := range p.exchanges {
			busy = busy || p.ctx.Err() != nil || x.request != nil && x.request.method != methodListen
		}
		p.mu.Unlock()
		if !busy {
			return
		}
		select {
		case <-p.requestEnded:
		case <-limit:
			return
		}
	}
}

func (p *Proxy) enforces() bool { return p.Guard.Mode() != guard.Observe }

// log writes a line to Stderr. It masks secrets, because the names and errors in it come from clients and servers.
func (p *Proxy) log(format string, args ...any) {
	fmt.Fprintln(p.Stderr, "toolvigil guard:", safetext.Visible(sensitive.Mask(fmt.Sprintf(format, args...))))
}

func (p *Proxy) write(raw []byte) {
	if raw == nil {
		return
	}
	p.writing.Lock()
	defer p.writing.Unlock()
	if err := transport.WriteLine(p.out, raw); err != nil {
		p.stop(errLeft)
	}
}

func (p *Proxy) clientInitParams() rawjson.Object {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.initParams
}

// serverLost is called once for each server that can no longer be reached. It stops the proxy if that was the last one.
func (p *Proxy) serverLost(err error) {
	for _, u := range p.upstreams {
		if u.failure() == nil {
			if p.ctx.Err() == nil {
				p.log("%v", err)
				p.toolsChanged()
			}
			return
		}
	}
	p.stop(err)
}
