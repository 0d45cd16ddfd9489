package faults

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
)

// A wire is the network between the servers and ClickHouse.
type wire struct {
	addr string
	dial func() (net.Conn, error)
	// tap, if set, sees each piece that a client sends, before ClickHouse does.
	tap atomic.Pointer[func(c *line, piece []byte)]
	// turnedAway counts the connections that came while it was down.
	turnedAway atomic.Int64

	mu    sync.Mutex // guards the fields below
	state wireState
	open  map[net.Conn]bool
}

type wireState int

const (
	up wireState = iota
	// refusing closes each connection, and silent takes its bytes and never answers.
	refusing
	silent
)

// A line is one connection.
type line struct {
	client net.Conn
	// answered is true if ClickHouse has spoken since the client last did.
	answered atomic.Bool
	doom     atomic.Pointer[doom]
}

// A doom is a cut that awaits an insert's rows.
type doom struct {
	// afterCommit lets the rows through and loses the answer. Otherwise half get through.
	afterCommit bool
	rowsSent    atomic.Bool
	done        func()
}

// endOfStream is the packet with which ClickHouse says that a statement succeeded.
const endOfStream = 5

func newWire(t *testing.T, dial func() (net.Conn, error)) *wire {
	listener, err := net.Listen("tcp", harness.FreeAddr(t))
	require.NoError(t, err)
	w := &wire{addr: listener.Addr().String(), dial: dial, open: map[net.Conn]bool{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go w.serve(client)
		}
	}()
	t.Cleanup(func() {
		require.NoError(t, listener.Close())
		w.set(refusing)
	})
	return w
}

// set also cuts every connection.
func (w *wire) set(state wireState) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.state = state
	for client := range w.open {
		_ = client.Close()
	}
	clear(w.open)
}

func (w *wire) serve(client net.Conn) {
	defer client.Close()
	w.mu.Lock()
	state := w.state
	w.open[client] = true
	w.mu.Unlock()
	if state != up {
		if w.turnedAway.Add(1); state == silent {
			_, _ = io.Copy(io.Discard, client)
		}
		return
	}
	server, err := w.dial()
	if err != nil {
		return
	}
	defer server.Close()
	l := &line{client: client}
	go func() {
		w.ask(l, server)
		// chDB aborts on a reset during its handshake, so its end is always closed gently.
		_ = server.(interface{ CloseWrite() error }).CloseWrite()
	}()
	l.answer(server)
}

func (w *wire) ask(l *line, server net.Conn) {
	for buffer := make([]byte, 1<<16); ; {
		n, err := l.client.Read(buffer)
		if err != nil {
			return
		}
		if d := l.doom.Load(); l.answered.Swap(false) && d != nil {
			if !d.afterCommit {
				_, _ = server.Write(buffer[:n/2])
				_ = l.client.Close()
				d.done()
				return
			}
			d.rowsSent.Store(true)
		} else if tap := w.tap.Load(); tap != nil && d == nil {
			(*tap)(l, buffer[:n])
		}
		if _, err := server.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// answer reads to the end even after a cut, as unread bytes would make a reset.
func (l *line) answer(server net.Conn) {
	for buffer := make([]byte, 1<<16); ; {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		if d := l.doom.Load(); d == nil || !d.rowsSent.Load() {
			l.answered.Store(true)
			_, _ = l.client.Write(buffer[:n])
		} else if buffer[n-1] == endOfStream {
			_ = l.client.Close()
			d.done()
		}
	}
}
