package testenv

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Relay is a TCP proxy in front of an embedded engine. It lets a test treat that as an external
// ClickHouse server, which has a fixed address, can speak TLS and can be down.
type Relay struct {
	Addr string

	dial    func(context.Context, string) (net.Conn, error)
	running sync.WaitGroup

	mu   sync.Mutex // guards down and open
	down bool
	open map[net.Conn]bool
}

// NewRelay starts a relay, which lasts as long as the test. secure may be nil.
func NewRelay(t testing.TB, dial func(context.Context, string) (net.Conn, error), secure *tls.Config) *Relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	r := &Relay{Addr: listener.Addr().String(), dial: dial, open: map[net.Conn]bool{}}
	r.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.serve(client, secure) })
		}
	})
	t.Cleanup(func() {
		require.NoError(t, listener.Close())
		r.SetDown(true)
		r.running.Wait()
	})
	return r
}

// SetDown cuts every connection and refuses new ones, until it is called with false.
func (r *Relay) SetDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.down = down; down {
		for client := range r.open {
			_ = client.Close() // It may have gone by itself.
		}
	}
}

// track notes that a connection has opened or closed, and reports whether the relay is up.
func (r *Relay) track(client net.Conn, open bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open[client] = true; !open {
		delete(r.open, client)
	}
	return !r.down
}

// serve relays one connection. It ignores errors: each of them ends the connection, which the client notices.
func (r *Relay) serve(client net.Conn, secure *tls.Config) {
	defer client.Close()
	defer r.track(client, false)
	if !r.track(client, true) {
		return
	}
	if secure != nil {
		inner := tls.Server(client, secure)
		if inner.Handshake() != nil {
			_, _ = io.Copy(io.Discard, client) // Closing now could reset the connection before the TLS alert is read.
			return
		}
		client = inner
	}
	server, err := r.dial(context.Background(), "")
	if err != nil {
		return
	}
	defer server.Close()
	// The engine aborts if it is reset during a login, so it is always read to its end.
	r.running.Go(func() {
		_, _ = io.Copy(server, client)
		_ = server.(interface{ CloseWrite() error }).CloseWrite()
	})
	_, _ = io.Copy(client, server)
	_ = client.Close()
	_, _ = io.Copy(io.Discard, server)
}
