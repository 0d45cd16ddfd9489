package normaliseprocessor

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/connector/connectortest"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/collector/eventconnector"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/ingest/otlpfile"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
)

func capturePath(t testing.TB, name string) string {
	if strings.HasPrefix(name, "gemini-cli") {
		return testenv.Shared(t, "data/otlp/"+name)
	}
	return filepath.Join(testenv.Root(), "testdata", "otlp", name)
}

// load returns a file's spans, and those that the connector makes of its logs.
func load(t testing.TB, path string) ptrace.Traces {
	t.Helper()
	sink, factory := new(consumertest.TracesSink), eventconnector.NewFactory()
	events, err := factory.CreateLogsToTraces(t.Context(), connectortest.NewNopSettings(factory.Type()), factory.CreateDefaultConfig(), sink)
	require.NoError(t, err)
	require.NoError(t, otlpfile.Read(t.Context(), []string{path}, nil, otlpfile.Sink{
		Traces: func(traces ptrace.Traces) error { return sink.ConsumeTraces(t.Context(), traces) },
		Logs:   func(logs plog.Logs) error { return events.ConsumeLogs(t.Context(), logs) },
	}))
	all := ptrace.NewTraces()
	for _, traces := range sink.AllTraces() {
		traces.ResourceSpans().MoveAndAppendTo(all.ResourceSpans())
	}
	return all
}

// A seenCall is what matters of a tool call. A size of -1 is unknown.
type seenCall struct {
	Name           string
	Sent, Returned int64
	Failed         record.Flag
}

// A showing is what one capture shows.
type showing struct {
	Calls                                []seenCall
	Models, Runs, Prompts, Input, Output int64
}

func size(c record.Count) int64 {
	if !c.Known {
		return -1
	}
	return c.N
}

// truth returns what the capture's driver recorded.
func truth(t *testing.T, name string) showing {
	text, err := os.ReadFile(capturePath(t, name+".expected.json"))
	require.NoError(t, err)
	var expected struct {
		Totals struct{ Tasks, ModelCalls, InputTokens, OutputTokens int64 }
		Tasks  []struct {
			ToolCalls []struct {
				Name                       string
				ArgumentBytes, ResultBytes record.Count
				Error                      bool
				Executions                 *int
			}
		}
	}
	require.NoError(t, json.Unmarshal(text, &expected))
	totals := expected.Totals
	want := showing{Models: totals.ModelCalls, Runs: totals.Tasks, Input: totals.InputTokens, Output: totals.OutputTokens}
	for _, task := range expected.Tasks {
		for _, c := range task.ToolCalls {
			if c.Executions == nil || *c.Executions > 0 {
				want.Calls = append(want.Calls, seenCall{c.Name, size(c.ArgumentBytes), size(c.ResultBytes), record.FlagOf(c.Error)})
			}
		}
	}
	return want
}

func eachCall(change func(*seenCall)) func(*showing) {
	return func(s *showing) {
		for i := range s.Calls {
			change(&s.Calls[i])
		}
	}
}

func promptsForRuns(s *showing) { s.Prompts, s.Runs = s.Runs, 0 }
func noRuns(s *showing)         { s.Runs = 0 }
func noResults(c *seenCall)     { c.Returned = -1 }

// rejectionsAreLost is Traceloop JS, which never ends a span whose promise rejects.
func rejectionsAreLost(s *showing) { s.Models, s.Runs = s.Models-1, s.Runs-1 }

// captures lists how each file falls short of the truth, and why.
var captures = map[string][]func(*showing){
	"vercel-ai-v5.jsonl":         nil,
	"vercel-ai-v6.jsonl":         nil,
	"vercel-ai-v7.jsonl":         nil,
	"openinference-openai.jsonl": nil,
	"strands.jsonl":              nil,
	"traceloop-mcp.jsonl":        {rejectionsAreLost},
	"traceloop-openai.jsonl": {rejectionsAreLost, func(s *showing) {
		s.Calls = slices.DeleteFunc(s.Calls, func(c seenCall) bool { return c.Failed == record.Yes })
	}},
	// Only the result names the tool.
	"traceloop-langchain.jsonl": {eachCall(func(c *seenCall) {
		if c.Failed == record.Yes {
			c.Name = ""
		}
	})},
	// The root is a chain, and arguments of one field are reduced to its value.
	"openinference-langchain.jsonl": {noRuns, eachCall(func(c *seenCall) {
		field := map[string]string{"search_docs": "query", "read_doc": "id", "get_weather": "city"}[c.Name]
		c.Sent -= int64(len(fmt.Sprintf(`{%q:""}`, field)))
	})},
	// Spans show only the model, and logs only what it asked for. Results come as echoes.
	"otel-openai.jsonl": {noRuns, func(s *showing) { s.Calls = nil }},
	"otel-openai.logs.jsonl": {
		func(s *showing) { *s = showing{Calls: s.Calls} },
		eachCall(noResults), eachCall(func(c *seenCall) { c.Failed = record.Unknown }),
	},
	// The log cuts a result near 2 kB.
	"codex-cli.logs.jsonl": {promptsForRuns, eachCall(func(c *seenCall) {
		if c.Returned > 2000 {
			c.Returned = -1
		}
	})},
	// Logs have no size for an MCP result. Spans have no content, usage or failure.
	"gemini-cli.logs.jsonl": {promptsForRuns, eachCall(noResults)},
	"gemini-cli.jsonl": {
		func(s *showing) { *s = showing{Calls: s.Calls, Models: s.Models} },
		eachCall(func(c *seenCall) { *c = seenCall{c.Name, -1, -1, record.Unknown} }),
	},
}

func TestCapturesShowWhatHappened(t *testing.T) {
	for file, shortfalls := range captures {
		t.Run(file, func(t *testing.T) {
			name, _, _ := strings.Cut(file, ".")
			want := truth(t, name)
			for _, shortfall := range shortfalls {
				shortfall(&want)
			}
			traces := load(t, capturePath(t, file))
			once := normalise(t, traces)
			require.Equal(t, once, normalise(t, traces), "a second collector changes nothing")

			got := show(t, traces, `^\[task-\d\] [^\n]*$`)
			require.ElementsMatch(t, want.Calls, got.Calls)
			want.Calls, got.Calls = nil, nil
			require.Equal(t, want, got)
		})
	}
}

func TestCapturesOfOtherSettings(t *testing.T) {
	for name, textBytes := range map[string]int64{
		"vercel-ai-v6-stream": 140, "vercel-ai-v7-legacy": 140, "strands-latest": 140, "vercel-ai-v7-cut": -1,
	} {
		t.Run(name, func(t *testing.T) {
			traces := load(t, filepath.Join("testdata", name+".jsonl"))
			require.NotContains(t, normalise(t, traces), "refused", "a cut list of tools is no unreadable one")
			got := show(t, traces, `^(sys\ntask-\d|task-\d\nsys)$`)
			text := seenCall{"look", 12, textBytes, record.No}
			require.ElementsMatch(t, []seenCall{text, {"look", 12, 7, record.No}, {"look", 12, -1, record.Yes}, text}, got.Calls)
			got.Calls = nil
			require.Equal(t, showing{Models: 6, Runs: 2, Input: 500, Output: 50}, got)
		})
	}
}

// show sums up normalised spans, and holds every prompt to a pattern.
func show(t *testing.T, traces ptrace.Traces, promptPattern string) (got showing) {
	for _, rs := range traces.ResourceSpans().All() {
		for _, ss := range rs.ScopeSpans().All() {
			for _, span := range ss.Spans().All() {
				s := spanattr.Decode(rs.Resource(), span)
				require.Equal(t, s.Kind == record.KindOther, s.Dialect == "")
				if prompt := spanattr.String(span.Attributes(), spanattr.Prompt); prompt != "" {
					require.Regexp(t, promptPattern, prompt, "a prompt holds no result or reply")
				}
				switch s.Kind {
				case record.KindTool:
					got.Calls = append(got.Calls, seenCall{s.Tool.Name, size(s.ArgumentBytes), size(s.ReturnBytes), s.Failed})
				case record.KindModel:
					got.Models, got.Input, got.Output = got.Models+1, got.Input+s.Usage.Input.N, got.Output+s.Usage.Output.N
				case record.KindRun:
					got.Runs++
				case record.KindPrompt:
					got.Prompts++
				default:
				}
			}
		}
	}
	return got
}
