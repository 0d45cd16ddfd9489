package eventconnector

import (
	"errors"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/connector"
	"go.opentelemetry.io/collector/connector/connectortest"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.uber.org/goleak"

	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/ingest/otlpfile"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, next consumer.Traces) connector.Logs {
	t.Helper()
	factory := NewFactory()
	c, err := factory.CreateLogsToTraces(t.Context(), connectortest.NewNopSettings(factory.Type()), factory.CreateDefaultConfig(), next)
	require.NoError(t, err)
	require.NoError(t, c.Start(t.Context(), componenttest.NewNopHost()))
	t.Cleanup(func() { require.NoError(t, c.Shutdown(t.Context())) })
	return c
}

func load(t *testing.T, name string) plog.Logs {
	t.Helper()
	all := plog.NewLogs()
	require.NoError(t, otlpfile.Read(t.Context(), []string{filepath.Join(testenv.Root(), "testdata", "otlp", name)}, nil, otlpfile.Sink{
		Logs: func(logs plog.Logs) error {
			logs.ResourceLogs().MoveAndAppendTo(all.ResourceLogs())
			return nil
		},
	}))
	all.MarkReadOnly()
	return all
}

func convert(t *testing.T, batches ...plog.Logs) map[record.Ref]record.Span {
	t.Helper()
	sink := new(consumertest.TracesSink)
	c := start(t, sink)
	for _, logs := range batches {
		require.NoError(t, c.ConsumeLogs(t.Context(), logs))
	}
	spans := map[record.Ref]record.Span{}
	for _, traces := range sink.AllTraces() {
		for _, rs := range traces.ResourceSpans().All() {
			for _, span := range rs.ScopeSpans().At(0).Spans().All() {
				s := spanattr.Decode(rs.Resource(), span)
				spans[s.Ref] = s
			}
		}
	}
	return spans
}

func TestBatchingOrderAndRepeatsChangeNothing(t *testing.T) {
	for name, count := range map[string]int{"codex-cli.logs.jsonl": 17, "otel-openai.logs.jsonl": 23} {
		logs := load(t, name)
		var singles []plog.Logs
		for _, rl := range logs.ResourceLogs().All() {
			for _, sl := range rl.ScopeLogs().All() {
				for _, event := range sl.LogRecords().All() {
					one := plog.NewLogs()
					rl.Resource().CopyTo(one.ResourceLogs().AppendEmpty().Resource())
					event.CopyTo(one.ResourceLogs().At(0).ScopeLogs().AppendEmpty().LogRecords().AppendEmpty())
					singles = append(singles, one, one)
				}
			}
		}
		rand.New(rand.NewPCG(1, 2)).Shuffle(len(singles), func(i, j int) { singles[i], singles[j] = singles[j], singles[i] })

		want := convert(t, logs)
		require.Len(t, want, count, name)
		require.Equal(t, want, convert(t, singles...), name)
	}
}

func TestHistoryEchoesEveryCall(t *testing.T) {
	calls, echoes := map[string]bool{}, map[string]int64{}
	for _, s := range convert(t, load(t, "otel-openai.logs.jsonl")) {
		require.NotZero(t, s.Parent)
		if s.Kind == record.KindTool {
			calls[s.CallID] = true
		}
		if s.Kind == record.KindEcho {
			echoes[s.CallID] = s.ReturnBytes.N
		}
	}
	require.Len(t, calls, 6)
	for id := range calls {
		require.Positive(t, echoes[id], id)
	}
	require.EqualValues(t, 4680, echoes["call_1_1_0"])
}

func TestBackPressureReachesTheSender(t *testing.T) {
	full := errors.New("the queue is full")
	c := start(t, consumertest.NewErr(full))
	require.ErrorIs(t, c.ConsumeLogs(t.Context(), load(t, "codex-cli.logs.jsonl")), full)

	unrelated := plog.NewLogs()
	unrelated.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords().AppendEmpty().Body().SetStr("started")
	require.NoError(t, c.ConsumeLogs(t.Context(), unrelated), "nothing is sent on for a record that is no agent's")
}
