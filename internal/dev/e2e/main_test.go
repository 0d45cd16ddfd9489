package e2e

import (
	"crypto/rand"
	"encoding/json"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/schemas"
)

func TestMain(m *testing.M) { harness.Main(m) }

// batch is one request from one agent, made by hand.
type batch struct{ ptrace.Traces }

func newBatch(agent string) batch {
	traces := ptrace.NewTraces()
	resource := traces.ResourceSpans().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", agent)
	resource.ScopeSpans().AppendEmpty()
	return batch{traces}
}

// add appends a span that takes place now, in a trace of its own.
func (b batch) add(name string, attributes map[string]any) ptrace.Span {
	s := b.ResourceSpans().At(0).ScopeSpans().At(0).Spans().AppendEmpty()
	var trace pcommon.TraceID
	_, _ = rand.Read(trace[:]) // It never fails.
	s.SetTraceID(trace)
	s.SetSpanID(pcommon.SpanID(trace[:8]))
	s.SetName(name)
	s.SetStartTimestamp(pcommon.NewTimestampFromTime(time.Now()))
	s.SetEndTimestamp(pcommon.NewTimestampFromTime(time.Now()))
	if err := s.Attributes().FromRaw(attributes); err != nil {
		panic(err)
	}
	return s
}

func (b batch) addCall(tool string) ptrace.Span {
	return b.add("execute_tool "+tool, map[string]any{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool})
}

func (b batch) addChat(input, output any) ptrace.Span {
	return b.add("chat", map[string]any{"gen_ai.operation.name": "chat",
		"gen_ai.usage.input_tokens": input, "gen_ai.usage.output_tokens": output})
}

func (b batch) seq() iter.Seq[ptrace.Traces] { return slices.Values([]ptrace.Traces{b.Traces}) }

// canaryCall is a request that must raise an alert, under any policy.
func canaryCall(agent, tool string) batch {
	b := newBatch(agent)
	b.addCall(tool).Attributes().PutBool(schemas.AttrToolCanary, true)
	return b
}

func eachSpan(traces iter.Seq[ptrace.Traces]) iter.Seq2[ptrace.ResourceSpans, ptrace.Span] {
	return func(yield func(ptrace.ResourceSpans, ptrace.Span) bool) {
		for request := range traces {
			for _, resource := range request.ResourceSpans().All() {
				for _, scope := range resource.ScopeSpans().All() {
					for _, s := range scope.Spans().All() {
						if !yield(resource, s) {
							return
						}
					}
				}
			}
		}
	}
}

// work is the part of a summary that simulated spans state outright.
type work struct{ Invocations, ModelCalls, InputTokens int64 }

// workIn counts it from the spans themselves.
func workIn(traces iter.Seq[ptrace.Traces]) (w work) {
	for _, s := range eachSpan(traces) {
		if _, ok := s.Attributes().Get(schemas.AttrToolServer); ok {
			w.Invocations++
		}
		for _, key := range []string{"gen_ai.usage.input_tokens", "llm.token_count.prompt"} {
			if tokens, ok := s.Attributes().Get(key); ok {
				w.ModelCalls, w.InputTokens = w.ModelCalls+1, w.InputTokens+tokens.Int()
			}
		}
	}
	return w
}

func workOf(s record.Summary) work { return work{s.Invocations.N, s.ModelCalls.N, s.InputTokens.N} }

func awaitWork(t testing.TB, server *harness.Server, want work) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, want, workOf(server.Summary(c))) })
}

func fleetPolicy(t testing.TB) string { return harness.File(t, "toolvigil.yaml", simulate.Policy) }

// recording writes traces to a file for replay.
func recording(t testing.TB, traces iter.Seq[ptrace.Traces]) (path string, spans int) {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "spans.jsonl"))
	require.NoError(t, err)
	spans, err = simulate.Write(file, traces)
	require.NoError(t, err)
	require.NoError(t, file.Close())
	return file.Name(), spans
}

// replayed is what replay --format json prints.
type replayed struct {
	Summary record.Summary
	Alerts  []record.Alert
	cpu     time.Duration
}

func replayJSON(t testing.TB, args ...string) (report replayed) {
	t.Helper()
	result := harness.Run(t, append([]string{"replay", "--format", "json"}, args...)...)
	require.Zero(t, result.Code)
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report))
	report.cpu = result.CPU
	return report
}

func detectorsOf(alerts []record.Alert) (names []string) {
	for _, a := range alerts {
		names = append(names, a.Detector)
	}
	return names
}
