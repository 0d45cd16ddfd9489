package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/toolvigil/toolvigil/internal/mcp/transport"
)

// errFinished marks the clean exit of a server that had no request left to answer.
var errFinished = errors.New("it has finished")

// connect starts the server or prepares to reach it. A failure is reported as a disconnection.
func (u *upstream) connect() {
	var err error
	if len(u.Command) == 0 {
		options := transport.HTTPOptions{Headers: u.Headers, MaxBytes: maxMessageBytes, SendTimeout: u.timeoutFor(methodList), Listen: true}
		u.conn, err = transport.NewHTTP(u.URL, u, options)
	} else if u.conn, err = transport.Start(u.Cmd(io.MultiWriter(&u.output, u.proxy.Stderr)), u, maxMessageBytes); err != nil {
		err = fmt.Errorf("cannot start it: %w", err)
	}
	if err != nil {
		u.Disconnect(err)
		return
	}
	go func() {
		for {
			select {
			case m := <-u.queue:
				u.conn.Send(m.raw)
			case <-u.proxy.ctx.Done():
				return
			}
		}
	}()
	// The proxy may go on serving other servers, and must not keep a failed one running.
	go func() {
		select {
		case <-u.disconnected:
			u.close()
		case <-u.proxy.ctx.Done():
		}
	}()
}

func (u *upstream) close() {
	if u.conn != nil {
		u.conn.Close()
	}
}

// Waiting reports whether a request is still unanswered.
func (u *upstream) Waiting(id []byte) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.pending[transport.IDKey(id)] != nil
}

// Fail ends one request, if it is still unanswered.
func (u *upstream) Fail(id []byte, err error) {
	switch status, ok := errors.AsType[*transport.StatusError](err); {
	case !ok:
	case status.SessionEnded:
		// Only the client can make a new handshake, which it does when it starts the guard again.
		u.Disconnect(errors.New("it has ended the session: connect again"))
	case status.RPCError != nil:
		u.Receive(status.RPCError.With("id", id).JSON())
	case status.Code == http.StatusUnauthorized, status.Code == http.StatusForbidden:
		err = fmt.Errorf("it answered HTTP %d: give its credentials with --header", status.Code)
	}
	if w := u.take(id); w != nil {
		w.done <- outcome{err: u.explain(err)}
	}
}

// Disconnect fails every request to the server, both those that are open and those that come later.
func (u *upstream) Disconnect(err error) {
	exit, _ := errors.AsType[transport.ExitError](err)
	u.mu.Lock()
	if exit.State != nil && exit.State.Success() && u.sentJSONRPC && len(u.pending) == 0 {
		err = errFinished
	}
	u.mu.Unlock()
	err = u.explain(err)
	u.mu.Lock()
	pending, first := u.pending, u.err == nil
	u.pending, u.err = map[string]*waiter{}, cmp.Or(u.err, err)
	u.mu.Unlock()
	for _, w := range pending {
		w.done <- outcome{err: err}
	}
	if first {
		close(u.disconnected)
		u.proxy.serverLost(err)
	}
}

// failure returns the reason why the server was disconnected, or nil.
func (u *upstream) failure() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.err
}
