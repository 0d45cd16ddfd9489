package badrequest

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

// A decoded request takes about six times its size, and decoding more requests at once than there are cores is no
// faster. So only workingBytesPerCore are decoded at a time, and up to waitingBytes wait undecoded.
const (
	workingBytesPerCore = 1 << 20
	waitingBytes        = 16 << 20
)

var errBusy = errors.New("more requests are waiting than Toolvigil can hold: try again")

// admission limits how many bytes of requests are decoded and processed at once.
type admission struct {
	working *semaphore.Weighted
	size    int64
	waiting atomic.Int64
	// read holds, by request, each gRPC message between the codec and the interceptor.
	read sync.Map
}

func newAdmission() *admission {
	size := int64(runtime.GOMAXPROCS(0)) * workingBytesPerCore
	return &admission{working: semaphore.NewWeighted(size), size: size}
}

// full reports whether so much is waiting that a new request should be refused before it is read.
func (t *admission) full() bool { return t.waiting.Load() >= waitingBytes }

// enter waits until a request of this size may be decoded, and returns the function to call when it is done. It
// is called only once the request has been read, so that a slow sender holds nobody up.
func (t *admission) enter(ctx context.Context, bytes int) (leave func(), err error) {
	t.waiting.Add(int64(bytes))
	defer t.waiting.Add(-int64(bytes))
	share := min(int64(bytes), t.size)
	return func() { t.working.Release(share) }, t.working.Acquire(ctx, share)
}

// tap refuses a gRPC call while too much is waiting. The codec cannot do so, because clients do not retry its errors.
func (t *admission) tap(ctx context.Context, _ *tap.Info) (context.Context, error) {
	if t.full() {
		return nil, status.Error(codes.Unavailable, errBusy.Error())
	}
	return ctx, nil
}

// After reading a call's message, gRPC waits for the end of the stream, for as long as the sender likes. A decoded request
// must not sit in memory meanwhile, so the codec only stores the message, and an interceptor decodes it.

// A message is read, but not yet decoded into its request.
type message struct {
	request any
	decode  func() error
	bytes   int
	// free may be called more than once.
	free func()
}

var errSecondMessage = errors.New("a call may carry only one request")

func (t *admission) hold(m *message) error {
	if _, held := t.read.LoadOrStore(m.request, m); held {
		m.free()
		return errSecondMessage
	}
	return nil
}

func (t *admission) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	held, ok := t.read.LoadAndDelete(request)
	if !ok {
		return next(ctx, request)
	}
	m := held.(*message)
	leave, err := t.enter(ctx, m.bytes)
	if err != nil {
		return nil, status.FromContextError(err).Err()
	}
	defer leave()
	err = m.decode()
	m.decode = nil // It refers to the bytes, which need not wait for the pipeline.
	if m.free(); err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "the request is not OTLP: %v", err)
	}
	return next(ctx, request)
}

// As a stats.Handler, admission learns which call a message belongs to and when that call ends. It can
// then free the message of a call that failed before it reached the interceptor.

type messageKey struct{}

func (*admission) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context {
	return context.WithValue(ctx, messageKey{}, new(*message))
}

func (t *admission) HandleRPC(ctx context.Context, event stats.RPCStats) {
	own, ok := ctx.Value(messageKey{}).(**message)
	if !ok {
		return
	}
	switch event := event.(type) {
	case *stats.InPayload:
		if held, ok := t.read.Load(event.Payload); ok {
			*own = held.(*message)
		}
	case *stats.End:
		if m := *own; m != nil {
			t.read.CompareAndDelete(m.request, m)
			m.free()
		}
	}
}

func (*admission) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }

func (*admission) HandleConn(context.Context, stats.ConnStats) {}
