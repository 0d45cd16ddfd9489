package proxy

import (
	"context"
	"errors"
	"sync"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/mcp/transport"
)

// A readerLock keeps messages in order although each request has its own goroutine. The goroutine that reads from the client or a
// server hands a message over together with this lock, and reads no further until it is released. The holder releases it once it has
// passed the message on, or before it waits for anything. Releasing twice is harmless.
type readerLock struct{ held chan struct{} }

func (lock *readerLock) releaseReader() {
	if lock.held != nil {
		close(lock.held)
		lock.held = nil
	}
}

// An exchange is the handling of one request from the client. In the stateless revision, a call that needs more input is retried under
// a new id, and the same exchange handles those retries.
type exchange struct {
	*Proxy
	readerLock
	ctx    context.Context
	cancel context.CancelCauseFunc
	// retries gets a signal when a parked exchange has been given its next request.
	retries chan struct{}

	// Proxy.mu guards changes to the two fields below. The request is nil once it has been answered.
	incoming
	server *upstream
}

// incoming is a request from the client, with the function that answers it. Answering with nil sends nothing.
type incoming struct {
	request *message
	answer  func([]byte)
}

// clientRequest is a request that the proxy sent to the client under an id of its own.
type clientRequest struct {
	// from and id are the server and its own id for the request, if the proxy is relaying it.
	from     *upstream
	id       []byte
	answered func(*message)
}

var errCancelled = errors.New("the client cancelled the request")

func (p *Proxy) fromClient(raw []byte) {
	items := batch(raw)
	if items == nil {
		p.dispatch(raw, p.write)
		return
	}
	// The members of a batch are checked one by one, and answered together.
	var mu sync.Mutex
	var answers []rawjson.Value
	left := len(items)
	for _, item := range items {
		p.dispatch(item, func(answer []byte) {
			mu.Lock()
			defer mu.Unlock()
			if answer != nil {
				answers = append(answers, answer)
			}
			if left--; left == 0 && answers != nil {
				p.write(rawjson.Array(answers...))
			}
		})
	}
}

// dispatch handles one message from the client. It calls answer exactly once, with nil if no response is due.
func (p *Proxy) dispatch(raw []byte, answer func([]byte)) {
	m := parse(raw)
	switch {
	case m == nil, p.enforces() && m.ambiguous():
		answer(response([]byte("null"), "error", errorObject(rpcError{codeParse, errors.New("that is not a JSON-RPC message")}).JSON()))
		return
	case m.isRequest():
		p.begin(incoming{m, answer})
		return
	case m.method == "":
		p.relayResponse(m)
	case m.method == methodCancelled:
		p.cancelRequest(m)
	case m.method == methodCall && (p.enforces() || p.Obeys):
		p.log("dropped a call that has no id")
	default:
		for _, u := range p.upstreams {
			u.notify(m)
		}
	}
	answer(nil)
}

func (p *Proxy) relayResponse(m *message) {
	if q, ok := p.clientRequests.Get(transport.IDKey(m.id)); ok {
		p.clientRequests.Remove(transport.IDKey(m.id))
		q.answered(m)
	} else if !p.Qualify {
		p.upstreams[0].answer(m)
	}
}

func (p *Proxy) cancelRequest(m *message) {
	id := transport.IDKey(m.params.Get("requestId"))
	var server *upstream
	if !p.Qualify {
		server = p.upstreams[0]
	}
	p.mu.Lock()
	for x := range p.exchanges {
		if x.request != nil && transport.IDKey(x.request.id) == id {
			x.cancel(errCancelled)
			server = x.server
		}
	}
	p.mu.Unlock()
	if server != nil {
		server.enqueue(m)
	}
}

// begin starts an exchange for a request, and returns once the request has been sent to a server or has to wait.
func (p *Proxy) begin(in incoming) {
	if p.resume(in) {
		return
	}
	held := make(chan struct{})
	x := &exchange{Proxy: p, readerLock: readerLock{held}, incoming: in, retries: make(chan struct{}, 1)}
	x.ctx, x.cancel = context.WithCancelCause(p.ctx)
	p.mu.Lock()
	p.exchanges[x] = true
	if in.request.method == methodInitialize {
		p.initParams = in.request.params
	}
	select {
	case <-p.firstRequest:
	default:
		close(p.firstRequest)
	}
	p.mu.Unlock()
	go x.serve()
	<-held
}

func (x *exchange) serve() {
	defer x.releaseReader()
	defer x.cancel(nil)
	answer, err := []byte(nil), context.Cause(x.ctx)
	if err == nil {
		answer, err = x.handle()
	}
	if errors.Is(context.Cause(x.ctx), errCancelled) {
		answer = nil
	} else if err != nil && x.request != nil {
		answer = response(x.request.id, "error", rpcErrorFor(err).JSON())
	}
	x.reply(answer)
	x.mu.Lock()
	delete(x.exchanges, x)
	x.mu.Unlock()
	select {
	case x.requestEnded <- struct{}{}:
	default:
	}
}

// reply answers the request, if there still is one.
func (x *exchange) reply(raw []byte) {
	x.mu.Lock()
	in := x.incoming
	x.incoming = incoming{}
	x.mu.Unlock()
	if in.request != nil {
		in.answer(raw)
	}
}

// result wraps a result that the proxy made itself in a response to the current request.
func (x *exchange) result(result []byte) []byte {
	if x.request == nil {
		return nil
	}
	if x.request.stateless() {
		result = rawjson.Parse(result).With("resultType", []byte(`"complete"`)).JSON()
	}
	return response(x.request.id, "result", result)
}

// forward sends a request to a server and waits for its answer.
func (x *exchange) forward(u *upstream, m *message) (*message, error) {
	x.mu.Lock()
	x.server = u
	x.mu.Unlock()
	if err := context.Cause(x.ctx); err != nil {
		return nil, err
	}
	if u.bridges(m) {
		return x.bridge(u, m)
	}
	return u.await(x.ctx, &x.readerLock, u.post(m))
}

// ask sends a request to the client. The result is nil if it answers with an error.
func (x *exchange) ask(ctx context.Context, m *message) (rawjson.Object, error) {
	answers := make(chan *message, 1)
	x.clientRequests.Add(transport.IDKey(m.id), clientRequest{answered: func(answer *message) { answers <- answer }})
	x.write(m.raw)
	x.releaseReader()
	select {
	case answer := <-answers:
		return answer.Object.Object("result"), nil
	case <-ctx.Done():
		x.write(cancellation(m.id, "expired").raw)
		return nil, context.Cause(ctx)
	}
}
