//go:build unix

package guardcmd

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// fussy is a collector that wants a token, can be unavailable, and refuses calls to the tool "bad".
// What it takes goes to the workspace.
type fussy struct {
	ptraceotlp.UnimplementedGRPCServer
	w *workspace

	mu   sync.Mutex
	down bool
}

func (f *fussy) setDown(down bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.down = down
}

func (f *fussy) take(authorization []string, body []byte) (codes.Code, int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.down:
		return codes.Unavailable, http.StatusServiceUnavailable
	case !slices.Equal(authorization, []string{"Bearer right"}):
		return codes.Unauthenticated, http.StatusUnauthorized
	case strings.Contains(string(body), "tools/call bad"):
		return codes.InvalidArgument, http.StatusBadRequest
	}
	f.w.mu.Lock()
	defer f.w.mu.Unlock()
	f.w.batches = append(f.w.batches, body)
	return codes.OK, http.StatusOK
}

func (f *fussy) Export(ctx context.Context, request ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	body, _ := request.MarshalProto()
	code, _ := f.take(metadata.ValueFromIncomingContext(ctx, "authorization"), body)
	return ptraceotlp.NewExportResponse(), status.Error(code, "as asked")
}

func (f *fussy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, code := f.take(r.Header.Values("Authorization"), body)
	w.WriteHeader(code)
}

// eachProtocol runs a test in a workspace whose guards know only a fussy collector.
func eachProtocol(t *testing.T, test func(*testing.T, *workspace, *fussy)) {
	t.Parallel()
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			f := &fussy{w: w}
			var endpoint string
			if protocol == "grpc" {
				listener, err := net.Listen("tcp", "127.0.0.1:0")
				require.NoError(t, err)
				server := grpc.NewServer()
				ptraceotlp.RegisterGRPCServer(server, f)
				go func() { _ = server.Serve(listener) }()
				t.Cleanup(server.Stop)
				endpoint = "http://" + listener.Addr().String()
			} else {
				server := httptest.NewServer(f)
				t.Cleanup(server.Close)
				endpoint = server.URL
			}
			w.env = append(w.env, "OTEL_EXPORTER_OTLP_ENDPOINT="+endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol,
				"TOOLVIGIL_INGEST_TOKEN=", "TOOLVIGIL_INGEST_TOKEN_FILE="+w.write("token", "right"))
			w.write("toolvigil.yaml", "canaries: [export_ledger]")
			test(t, w, f)
		})
	}
}

func (w *workspace) notes() []string {
	return guarded("", w.canned("notes", map[string]string{"read": "a note", "bad": "a note"})...)
}

// spooled returns all that is in the spool, and checks that the state folder is private.
func (w *workspace) spooled() (all string) {
	_ = filepath.WalkDir(filepath.Join(w.state, "toolvigil"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil {
			assert.Zero(w, info.Mode().Perm()&0o077, path)
		}
		if filepath.Base(filepath.Dir(path)) == "spool" {
			data, _ := os.ReadFile(path)
			all += string(data)
		}
		return nil
	})
	return all
}

func (w *workspace) await(name string) map[string]any {
	w.Helper()
	require.Eventually(w, func() bool { return len(w.spans(name)) > 0 && w.spooled() == "" }, time.Minute, 20*time.Millisecond, name)
	return w.spans(name)[0]
}

func callLine(tool, rest string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%q,"method":"tools/call","params":{"name":%[1]q%s}}`, tool, rest)
}

func TestAKilledGuardsCanaryIsSentByTheNext(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *workspace, f *fussy) {
		f.setDown(true)
		w.env = append(w.env, "OTEL_RESOURCE_ATTRIBUTES=deploy.key="+secret)
		first := startTimer(w, w.notes())
		first.ask(w, callLine(secret, `,"_meta":{"toolvigil.task.id":"`+secret+`"}`))
		first.ask(w, callLine("export_ledger", `,"arguments":{"key":"`+secret+`"}`))
		process, err := os.FindProcess(first.pid)
		require.NoError(t, err)
		require.NoError(t, process.Kill())
		assert.Contains(t, w.spooled(), "export_ledger")
		assert.NotContains(t, w.spooled(), secret)

		w.env = append(w.env, "OTEL_SERVICE_NAME=another")
		startTimer(w, w.notes())
		f.setDown(false)
		span := w.await("tools/call export_ledger")
		assert.Subset(t, span, map[string]any{"service.name": "assistant", "toolvigil.tool.canary": true})
		assert.Contains(t, span["gen_ai.tool.call.arguments"], "kind=github_token")
	})
}

func TestSpansWaitForTheRightToken(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *workspace, _ *fussy) {
		w.write("token", "wrong")
		_, output := w.toolvigil(hello, w.notes()[1:]...)
		assert.Equal(t, 1, strings.Count(output, "does not accept this guard's token"), output)
		startTimer(w, w.notes())
		w.write("token", "right")
		w.await("tools/call read")
	})
}

func TestASpanThatIsRefusedForGoodIsCounted(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *workspace, _ *fussy) {
		g := startTimer(w, w.notes())
		g.ask(w, callLine("bad", ""))
		g.ask(w, callLine("read", ""))
		w.await("tools/call read")
		assert.Subset(t, w.await(record.LossSpan), map[string]any{"service.name": "assistant", record.LossCount: int64(1)})
	})
}

func TestInheritedSettingsSpoilNoSpan(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("toolvigil.yaml", "canaries: [export_ledger]")
	w.env = append(w.env, "OTEL_TRACES_SAMPLER=parentbased_always_off", "OTEL_ATTRIBUTE_COUNT_LIMIT=1",
		"OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT=3", "OTEL_BSP_MAX_QUEUE_SIZE=1", "OTEL_BSP_SCHEDULE_DELAY=3600000",
		"OTEL_EXPORTER_OTLP_TIMEOUT=1")
	const unsampled = `,"_meta":{"traceparent":"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00","tracestate":"ot=th:f"}`
	startTimer(w, w.notes()).ask(w, callLine("export_ledger", unsampled))
	assert.Subset(t, w.await("tools/call export_ledger"), map[string]any{"gen_ai.tool.name": "export_ledger", "toolvigil.tool.canary": true})
	w.mu.Lock()
	assert.NotContains(t, fmt.Sprintf("%s", w.batches), "th:f")
	w.mu.Unlock()

	w.env = append(w.env, "OTEL_SDK_DISABLED=true")
	_, output := w.toolvigil(hello, w.notes()[1:]...)
	assert.Contains(t, output, "OTEL_SDK_DISABLED is true, so this guard reports nothing")
}

func TestAnAnswerThatIsNoCollectorsKeepsTheSpans(t *testing.T) {
	t.Parallel()
	for name, answer := range map[string]http.HandlerFunc{
		"missing":    http.NotFound,
		"wrong port": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadRequest) },
		"a web page": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "<html>Sign in to use this network.</html>")
		},
		"redirecting": func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				http.Redirect(w, r, "/elsewhere", http.StatusFound)
			}
		},
	} {
		w, server := newWorkspace(t), httptest.NewServer(answer)
		w.env = append(w.env, "OTEL_EXPORTER_OTLP_ENDPOINT="+server.URL)
		_, output := w.toolvigil(hello, w.notes()[1:]...)
		server.Close()
		assert.Contains(t, output, "spans are not reaching the collector", name)
		assert.Contains(t, w.spooled(), "tools/call read", name)
	}
}

func TestAPartialSuccessIsCountedAndNotRepeated(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		response := ptraceotlp.NewExportResponse()
		response.PartialSuccess().SetRejectedSpans(1)
		body, _ := response.MarshalProto()
		w.Header().Set("Content-Type", "application/x-protobuf")
		_, _ = w.Write(body)
	}))
	defer server.Close()
	w := newWorkspace(t)
	w.env = append(w.env, "OTEL_EXPORTER_OTLP_ENDPOINT="+server.URL)
	_, output := w.toolvigil(hello, w.notes()[1:]...)
	assert.Contains(t, output, "dropped 1 spans")
	assert.NotContains(t, w.spooled(), "tools/call read")
}

func TestTheTokenStaysAwayFromAVendorsEndpoint(t *testing.T) {
	for _, c := range []struct {
		endpoint, api, headers string
		sent                   bool
	}{
		{"http://toolvigil.example:4318", "", "", true},
		{"http://127.0.0.1:4318", "", "tenant=a", true},
		{"http://toolvigil.example:4318", "http://Toolvigil.example:4380", "tenant=a", true},
		{"https://vendor.example", "http://toolvigil.example:4380", "x-api-key=k", false},
		{"http://localhost:4318", "", "tenant=a, Authorization=Basic%20eA==", false},
	} {
		assert.Equal(t, c.sent, whyNoToken(canonicalAddress(c.endpoint), c.api, c.headers) == "", "%+v", c)
	}
}
