package badrequest

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// A slowPipeline says when a request has come in, and holds it until it is told to go on.
type slowPipeline struct {
	ptraceotlp.UnimplementedGRPCServer
	entered, proceed chan struct{}
}

func (p *slowPipeline) ServeHTTP(http.ResponseWriter, *http.Request) {
	p.entered <- struct{}{}
	<-p.proceed
}

func (p *slowPipeline) Export(_ context.Context, request ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	if request.Traces().SpanCount() == 0 {
		return ptraceotlp.NewExportResponse(), errors.New("the request was not decoded")
	}
	p.ServeHTTP(nil, nil)
	return ptraceotlp.NewExportResponse(), nil
}

type sender func(ptraceotlp.ExportRequest) (retryable bool, err error)

func overHTTP(t *testing.T, m *middleware, p *slowPipeline) sender {
	server := httptest.NewServer(m.refuseHeavy(p))
	t.Cleanup(server.Close)
	return func(request ptraceotlp.ExportRequest) (bool, error) {
		body, _ := request.MarshalProto()
		response, err := server.Client().Post(server.URL+"/v1/traces", "application/x-protobuf", bytes.NewReader(body))
		if err != nil {
			return false, err
		}
		return response.StatusCode == http.StatusServiceUnavailable, response.Body.Close()
	}
}

func dialGRPC(t *testing.T, m *middleware, p *slowPipeline, more ...grpc.ServerOption) *grpc.ClientConn {
	options, err := m.GetGRPCServerOptions(t.Context())
	require.NoError(t, err)
	server := grpc.NewServer(append(options, more...)...)
	ptraceotlp.RegisterGRPCServer(server, p)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func overGRPC(t *testing.T, m *middleware, p *slowPipeline) sender {
	conn := dialGRPC(t, m, p)
	return func(request ptraceotlp.ExportRequest) (bool, error) {
		_, err := ptraceotlp.NewGRPCClient(conn).Export(t.Context(), request)
		if status.Code(err) == codes.Unavailable {
			return true, nil
		}
		return false, err
	}
}

func oneSpan() ptraceotlp.ExportRequest {
	traces := ptrace.NewTraces()
	traces.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans().AppendEmpty().SetName("a")
	return ptraceotlp.NewExportRequestFromTraces(traces)
}

func TestRequestsTakeTurnsAndTooManyAreToldToRetry(t *testing.T) {
	for name, connect := range map[string]func(*testing.T, *middleware, *slowPipeline) sender{"HTTP": overHTTP, "gRPC": overGRPC} {
		t.Run(name, func(t *testing.T) {
			m := &middleware{admission: &admission{working: semaphore.NewWeighted(1), size: 1}}
			p := &slowPipeline{entered: make(chan struct{}, 2), proceed: make(chan struct{})}
			send := connect(t, m, p)
			request := oneSpan()
			var senders errgroup.Group
			for range 2 {
				senders.Go(func() error {
					refused, err := send(request)
					assert.False(t, refused)
					return err
				})
			}
			<-p.entered
			require.Eventually(t, func() bool { return m.admission.waiting.Load() > 0 }, time.Minute, time.Millisecond)
			assert.Empty(t, p.entered, "the second waits")

			m.admission.waiting.Add(waitingBytes)
			refused, err := send(request)
			require.NoError(t, err)
			assert.True(t, refused)

			close(p.proceed)
			require.NoError(t, senders.Wait())
			require.Eventually(t, func() bool { return m.admission.working.TryAcquire(1) }, time.Minute, time.Millisecond, "every turn ends")
		})
	}
}

const exportMethod = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"

// gRPC reads on after a call's message, to see the end of the stream.
func TestAGRPCSenderThatStallsOrSendsTwiceHoldsNobodyUp(t *testing.T) {
	for name, messages := range map[string]int{"stalls": 1, "sends twice": 2} {
		t.Run(name, func(t *testing.T) {
			m := &middleware{admission: &admission{working: semaphore.NewWeighted(1), size: 1}}
			p := &slowPipeline{entered: make(chan struct{}, 1), proceed: make(chan struct{})}
			close(p.proceed)
			read := make(payloads, 2)
			conn := dialGRPC(t, m, p, grpc.StatsHandler(read))
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()

			stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, exportMethod)
			require.NoError(t, err)
			for range messages {
				require.NoError(t, stream.SendMsg(wrapperspb.Bytes([]byte{0x1a, 0}))) // A resource with no spans.
			}
			if <-read; messages > 1 {
				assert.Equal(t, codes.Internal, status.Code(stream.RecvMsg(&emptypb.Empty{})))
			}
			_, err = ptraceotlp.NewGRPCClient(conn).Export(ctx, oneSpan())
			require.NoError(t, err)

			cancel()
			require.Eventually(t, func() bool {
				held := false
				m.admission.read.Range(func(_, _ any) bool { held = true; return false })
				return !held && m.admission.working.TryAcquire(1)
			}, time.Minute, time.Millisecond, "nothing outlives its call")
		})
	}
}

func TestAGRPCMessageThatIsNotOTLPIsRefusedForGood(t *testing.T) {
	m := &middleware{admission: newAdmission()}
	err := dialGRPC(t, m, &slowPipeline{}).Invoke(t.Context(), exportMethod, wrapperspb.Bytes([]byte{0xff}), &emptypb.Empty{})
	assert.Equal(t, codes.InvalidArgument, status.Code(err))
	assert.True(t, m.admission.working.TryAcquire(m.admission.size))
}

// payloads signals each message that a server has read.
type payloads chan struct{}

func (p payloads) HandleRPC(_ context.Context, event stats.RPCStats) {
	if _, ok := event.(*stats.InPayload); ok {
		p <- struct{}{}
	}
}

func (payloads) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (payloads) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (payloads) HandleConn(context.Context, stats.ConnStats)                       {}
