// Package embedded runs a real ClickHouse with nothing installed. It loads chDB,
// ClickHouse's embeddable build, in a child process that serves the native
// protocol on loopback, and restarts that process if it fails.
package embedded

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"go.uber.org/zap"
)

const (
	// Reader is the name of the read-only user.
	Reader = "reader"
	// DefaultMemoryBytes caps the engine's memory. ClickHouse's own default is 90% of the machine.
	DefaultMemoryBytes = 4 << 30

	user          = "toolvigil"
	probeInterval = 2 * time.Second
	restartDelay  = time.Second
)

// Options configure an Engine. Dir and Library are required.
type Options struct {
	// Dir holds the engine's data. It is created private to the user.
	Dir string
	// Library is a path as returned by the function Library.
	Library     string
	MemoryBytes int64
	// Fsync makes every insert survive a power cut.
	Fsync bool
	// ReaderPort, if set, opens ClickHouse's HTTP interface on that loopback
	// port, where the user Reader can log in with ReaderPassword.
	ReaderPort     int
	ReaderPassword string
	// ReaderDatabase is the one database that Reader may read.
	ReaderDatabase string
	Logger         *zap.Logger
}

// Engine is a supervised ClickHouse.
type Engine struct {
	opts     Options
	password string
	current  atomic.Pointer[process]
	cancel   context.CancelFunc
	done     chan struct{}
}

// Start returns once the engine accepts connections. The context bounds only that wait.
func Start(ctx context.Context, opts Options) (*Engine, error) {
	opts.MemoryBytes = cmp.Or(opts.MemoryBytes, DefaultMemoryBytes)
	opts.Logger = cmp.Or(opts.Logger, zap.NewNop())
	var err error
	if opts.Dir, err = filepath.Abs(opts.Dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(opts.Dir, 0o700); err != nil {
		return nil, err
	}
	e := &Engine{opts: opts, password: rand.Text(), done: make(chan struct{})}
	p, err := e.launch(ctx)
	if err != nil {
		return nil, fmt.Errorf("the embedded ClickHouse did not start: %w", err)
	}
	e.current.Store(p)
	ctx, e.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go e.supervise(ctx)
	return e, nil
}

// Options returns client options that follow the engine across restarts.
func (e *Engine) Options() *clickhouse.Options {
	return &clickhouse.Options{
		Addr: []string{"embedded"},
		Auth: clickhouse.Auth{Username: user, Password: e.password},
		DialContext: func(ctx context.Context, _ string) (net.Conn, error) {
			p := e.current.Load()
			select {
			case <-p.exited: // Another process may have taken its port.
				return nil, errors.New("the embedded ClickHouse is not running")
			default:
				return new(net.Dialer).DialContext(ctx, "tcp", p.addr)
			}
		},
	}
}

// Stop shuts the engine down and waits for its process to end. It may be called twice.
func (e *Engine) Stop() {
	e.cancel()
	<-e.done
}

func (e *Engine) supervise(ctx context.Context) {
	defer close(e.done)
	for {
		p := e.current.Load()
		cause := watch(ctx, p)
		p.stop()
		for cause != nil && ctx.Err() == nil {
			e.opts.Logger.Error("The embedded ClickHouse failed and is being restarted; spans wait in the queue", zap.Error(cause))
			if p, cause = e.launch(ctx); cause == nil {
				e.current.Store(p)
				break
			}
			select {
			case <-ctx.Done():
			case <-time.After(restartDelay):
			}
		}
		if ctx.Err() != nil {
			e.current.Load().stop()
			return
		}
	}
}

// watch waits until the process fails, or returns nil when the context ends.
// A lost listener is a failure too.
func watch(ctx context.Context, p *process) error {
	const tolerance = 3
	probe := time.NewTicker(probeInterval)
	defer probe.Stop()
	for missed := 0; missed < tolerance; {
		select {
		case <-ctx.Done():
			return nil
		case <-p.exited:
			return p.failure()
		case <-probe.C:
			if missed++; p.listening() {
				missed = 0
			}
		}
	}
	return errors.New("it stopped listening")
}
