package replay

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/alerting/monitor"
	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/ingest/otlpfile"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

func TestMain(m *testing.M) { storetest.Main(m) }

// A lack is a fact that the driver recorded and the telemetry does not show.
type lack struct {
	why    string
	adjust func(*record.Summary)
}

var (
	noOutcomes = lack{"no event says that a task ended or succeeded",
		func(s *record.Summary) { s.Succeeded, s.Failed = record.Count{}, record.Count{} }}
	noFailedRoot = lack{"the failed model call and the failed root are never exported, so that task's outcome is unknown",
		func(s *record.Summary) { s.ModelCalls.N--; s.Failed.N-- }}
	noFailedTool = lack{"the failed tool call is never exported",
		func(s *record.Summary) { s.Invocations.N--; s.ToolErrors.N-- }}
	noToolErrors = lack{"a tool's error reaches the logs only as the text that the model was given",
		func(s *record.Summary) { s.ToolErrors = record.Count{} }}
)

var captures = map[string][]lack{
	"vercel-ai-v5": nil, "vercel-ai-v6": nil, "vercel-ai-v7": nil,
	"openinference-openai": nil, "openinference-langchain": nil, "strands": nil, "traceloop-langchain": nil,
	"traceloop-mcp":    {noFailedRoot},
	"traceloop-openai": {noFailedRoot, noFailedTool},
	"otel-openai":      {noOutcomes, noToolErrors},
	"codex-cli":        {noOutcomes},
	"gemini-cli":       {noOutcomes},
}

func captureDir(t *testing.T, name string) string {
	if name == "gemini-cli" { // It holds that project's own tool descriptions, so it is not in ours.
		return testenv.Shared(t, "data/otlp")
	}
	return filepath.Join(testenv.Root(), "testdata", "otlp")
}

func truth(t *testing.T, name string) record.Summary {
	text, err := os.ReadFile(filepath.Join(captureDir(t, name), name+".expected.json"))
	require.NoError(t, err)
	var expected struct {
		Totals struct{ Tasks, FailedTasks, ToolCalls, ToolErrors, ModelCalls, InputTokens, OutputTokens record.Count }
	}
	require.NoError(t, json.Unmarshal(text, &expected))
	n := expected.Totals
	return record.Summary{
		Tasks: n.Tasks, Succeeded: record.Known(n.Tasks.N - n.FailedTasks.N), Failed: n.FailedTasks, Invocations: n.ToolCalls,
		ToolErrors: n.ToolErrors, ModelCalls: n.ModelCalls, InputTokens: n.InputTokens, OutputTokens: n.OutputTokens,
	}
}

func linesOf(t *testing.T, name, suffix string) (lines []string) {
	files, err := filepath.Glob(filepath.Join(captureDir(t, name), name+suffix))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		lines = append(lines, strings.Split(strings.TrimSpace(string(text)), "\n")...)
	}
	return lines
}

// replay loads harmless lines on top of what the store holds, and returns the totals.
func replay(t *testing.T, s *store.Store, lines []string) record.Summary {
	summary, alerts := judge(t, s, lines)
	assert.Empty(t, alerts)
	return summary
}

func judge(t *testing.T, s *store.Store, lines []string) (record.Summary, []record.Alert) {
	ctx := t.Context()
	p, err := New(ctx, s, Options{KeyFile: filepath.Join(t.TempDir(), "key")})
	require.NoError(t, err)
	require.NoError(t, otlpfile.Read(ctx, []string{otlpfile.Stdin}, strings.NewReader(strings.Join(lines, "\n")), otlpfile.Sink{
		Traces: func(traces ptrace.Traces) error { return p.Traces(ctx, traces) },
		Logs:   func(logs plog.Logs) error { return p.Logs(ctx, logs) },
	}))
	require.NoError(t, p.Flush(ctx))
	require.NoError(t, p.Close())
	_, raised, err := monitor.Replay(ctx, s, monitor.Options{})
	require.NoError(t, err)
	summary, err := s.Summary(ctx, store.Always.From, store.Always.To, time.Now())
	require.NoError(t, err)
	return summary, raised.Alerts
}

func TestEveryCaptureGivesItsTotalsAloneDoubledAndShuffled(t *testing.T) {
	for name, lacks := range captures {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want, lines := truth(t, name), linesOf(t, name, ".*jsonl")
			for _, l := range lacks {
				t.Log(l.why)
				l.adjust(&want)
			}
			assert.Equal(t, want, replay(t, storetest.New(t), lines), "alone")

			// Part of it is derived before the rest, and all of it again, arrives.
			s, shuffled := storetest.New(t), slices.Clone(lines)
			rand.New(rand.NewPCG(3, 4)).Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
			replay(t, s, shuffled[:len(shuffled)/2])
			assert.Equal(t, want, replay(t, s, slices.Concat(shuffled, shuffled)), "doubled and shuffled")
		})
	}
}

func TestLoneModelCallsShowNeitherTasksNorToolCalls(t *testing.T) {
	all := truth(t, "otel-openai")
	assert.Equal(t, record.Summary{ModelCalls: all.ModelCalls, InputTokens: all.InputTokens, OutputTokens: all.OutputTokens},
		replay(t, storetest.New(t), linesOf(t, "otel-openai", ".jsonl")))
}

func TestDefinitionsAreStoredOnceAndLinkedToTheirCalls(t *testing.T) {
	s, lines := storetest.New(t), linesOf(t, "vercel-ai-v7", ".jsonl")
	replay(t, s, lines)
	replay(t, s, lines)
	var tools []string
	var linked, bytes uint64
	require.NoError(t, s.Conn().QueryRow(t.Context(),
		"SELECT arraySort(groupArray(tool)) FROM definitions "+
			"WHERE first_seen <= last_seen AND source != '' AND definition LIKE '%description%'").Scan(&tools))
	assert.Equal(t, []string{"get_weather", "read_doc", "search_docs"}, tools)
	require.NoError(t, s.Conn().QueryRow(t.Context(),
		"SELECT count(), toUInt64(ifNull(max(return_bytes), 0)) FROM invocations "+
			"WHERE (tool, digest) IN (SELECT tool, digest FROM definitions)").Scan(&linked, &bytes))
	assert.EqualValues(t, 6, linked)
	assert.EqualValues(t, 4680, bytes, "the size is of the unwrapped result")
}
