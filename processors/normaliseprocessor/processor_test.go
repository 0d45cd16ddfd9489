package normaliseprocessor

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/processortest"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t testing.TB, cfg *Config, logger *zap.Logger, next consumer.Traces) processor.Traces {
	t.Helper()
	factory := NewFactory()
	settings := processortest.NewNopSettings(factory.Type())
	settings.Logger = logger
	p, err := factory.CreateTraces(t.Context(), settings, cfg, next)
	require.NoError(t, err)
	require.NoError(t, p.Start(t.Context(), componenttest.NewNopHost()))
	t.Cleanup(func() { require.NoError(t, p.Shutdown(t.Context())) })
	return p
}

// normalise changes traces in place, and returns them as text.
func normalise(t testing.TB, traces ptrace.Traces) string {
	t.Helper()
	require.NoError(t, start(t, &Config{}, zap.NewNop(), consumertest.NewNop()).ConsumeTraces(t.Context(), traces))
	for _, resource := range traces.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				sortAttributes(t, span.Attributes())
			}
		}
	}
	text, err := (&ptrace.JSONMarshaler{}).MarshalTraces(traces)
	require.NoError(t, err)
	return string(text)
}

func sortAttributes(t testing.TB, attrs pcommon.Map) {
	raw := attrs.AsRaw()
	require.Len(t, raw, attrs.Len(), "no key is there twice")
	attrs.Clear()
	for _, key := range slices.Sorted(maps.Keys(raw)) {
		require.NoError(t, attrs.PutEmpty(key).FromRaw(raw[key]))
	}
}

func oneSpan(t testing.TB, attrs map[string]any) (ptrace.Traces, ptrace.ResourceSpans, ptrace.Span) {
	traces := ptrace.NewTraces()
	rs := traces.ResourceSpans().AppendEmpty()
	span := rs.ScopeSpans().AppendEmpty().Spans().AppendEmpty()
	require.NoError(t, span.Attributes().FromRaw(attrs))
	return traces, rs, span
}

func TestNothingUnreadSurvives(t *testing.T) {
	const secret = "hunter2"
	for name, attrs := range map[string]map[string]any{
		"agent's":    {"gen_ai.operation.name": "chat", "gen_ai.output.messages": secret},
		"other":      {"url.full": "https://me:" + secret + "@a.example/" + secret, "gen_ai.tool.call.result": secret},
		"normalised": {spanattr.Kind: "tool", "extra": secret},
		"forged":     {spanattr.Kind: secret, spanattr.Prompt: secret},
	} {
		t.Run(name, func(t *testing.T) {
			traces, rs, span := oneSpan(t, attrs)
			require.NoError(t, rs.Resource().Attributes().FromRaw(map[string]any{
				"service.name": "a\xff", "deployment.environment": "prod", "process.command_line": secret,
			}))
			rs.SetSchemaUrl(secret)
			rs.ScopeSpans().At(0).Scope().Attributes().PutStr("k", secret)
			span.SetName(secret)
			span.SetKind(ptrace.SpanKindClient)
			span.Status().SetMessage(secret)
			span.TraceState().FromRaw("k=" + secret)
			span.Events().AppendEmpty().SetName(secret)
			span.Links().AppendEmpty().Attributes().PutStr("k", secret)

			require.NotContains(t, normalise(t, traces), secret)
			require.Equal(t, map[string]any{spanattr.Service: "a\uFFFD", spanattr.Environment: "prod"}, rs.Resource().Attributes().AsRaw())
		})
	}
}

func TestInvalidUTF8IsReplaced(t *testing.T) {
	traces, _, span := oneSpan(t, map[string]any{"gen_ai.tool.name": "a\xff", "gen_ai.tool.call.result": "b\xff"})
	normalise(t, traces)
	require.Equal(t, "a\uFFFD", spanattr.String(span.Attributes(), spanattr.ToolName))
	require.Equal(t, "b\uFFFD", spanattr.String(span.Attributes(), spanattr.Result))
}

func TestPolicyEditsApplyAndBrokenOnesDoNot(t *testing.T) {
	path := filepath.Join(t.TempDir(), "toolvigil.yaml")
	synctest.Test(t, func(t *testing.T) {
		edit := func(text string) {
			require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
			time.Sleep(time.Minute)
		}
		edit("")
		core, logged := observer.New(zap.WarnLevel)
		p := start(t, &Config{Policy: path}, zap.New(core), consumertest.NewNop())
		kind := func() record.Kind {
			traces, rs, span := oneSpan(t, map[string]any{"acme.tool": "lookup"})
			require.NoError(t, p.ConsumeTraces(t.Context(), traces))
			return spanattr.Decode(rs.Resource(), span).Kind
		}
		require.Equal(t, record.KindOther, kind())
		edit("attributes: {tool_name: [acme.tool]}")
		require.Equal(t, record.KindTool, kind())
		edit("attributes: {tool: [acme.tool]}")
		require.Equal(t, record.KindTool, kind())
		require.Equal(t, record.KindTool, kind())
		require.Equal(t, 1, logged.Len())
	})

	factory := NewFactory()
	_, err := factory.CreateTraces(t.Context(), processortest.NewNopSettings(factory.Type()), &Config{Policy: path}, consumertest.NewNop())
	require.ErrorContains(t, err, `toolvigil.yaml:1: unknown key "tool"`)
}

func BenchmarkNormalise(b *testing.B) {
	web := ptrace.NewTraces()
	spans := web.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	for range 100 {
		require.NoError(b, spans.AppendEmpty().Attributes().FromRaw(map[string]any{
			"http.request.method": "GET", "http.route": "/cart", "url.path": "/cart", "url.scheme": "https",
			"server.address": "shop.example", "server.port": 443, "client.address": "10.0.0.1",
			"http.response.status_code": 200, "user_agent.original": "curl", "network.protocol.version": "1.1",
		}))
	}
	for name, traces := range map[string]ptrace.Traces{
		"unrelated":     web,
		"genai":         load(b, capturePath(b, "vercel-ai-v7.jsonl")),
		"openinference": load(b, capturePath(b, "openinference-langchain.jsonl")),
	} {
		b.Run(name, func(b *testing.B) {
			p := start(b, &Config{}, zap.NewNop(), consumertest.NewNop())
			for b.Loop() {
				b.StopTimer()
				batch := ptrace.NewTraces()
				traces.CopyTo(batch)
				b.StartTimer()
				require.NoError(b, p.ConsumeTraces(b.Context(), batch))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*traces.SpanCount()), "ns/span")
		})
	}
}
