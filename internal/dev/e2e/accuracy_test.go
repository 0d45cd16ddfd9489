package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/dev/accuracy"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/schemas"
)

// The accuracy benchmark feeds the detectors directly. Its rates hold for the
// product only if the whole pipeline, given the same traffic, raises the same alerts.
func TestThePipelineRaisesWhatTheAccuracyBenchmarkDoes(t *testing.T) {
	t.Parallel()
	runs, err := accuracy.ReadRuns(testenv.Shared(t, "data/corpus/runs.jsonl.gz"), 0)
	require.NoError(t, err)
	profiles := accuracy.Profiles(runs)
	var tasks []record.Task
	for i, name := range []string{"new decoy takes 63.6%", "cost 2.7 times", "a clean tool hits on a third", "deploy renames a tool"} {
		s := accuracy.Scenario{
			Profile: profiles[i], Case: accuracy.CaseNamed(name), Seed: uint64(i),
			Traffic: accuracy.Traffic{PerHour: 300, History: 3 * time.Hour}, Types: []accuracy.Types{accuracy.FewTypes, accuracy.NoTypes}[i%2],
		}
		s.Case.Lasts = time.Hour
		tasks = append(tasks, accuracy.Generate(s).Tasks...)
	}
	slices.SortStableFunc(tasks, func(a, b record.Task) int { return a.FirstSeen.Compare(b.FirstSeen) })
	direct, err := accuracy.Replay(tasks)
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(direct), 3)

	var file strings.Builder
	_, err = simulate.Write(&file, func(yield func(ptrace.Traces) bool) {
		for i := range tasks {
			if !yield(asOTLP(&tasks[i])) {
				return
			}
		}
	})
	require.NoError(t, err)
	result := harness.Run(t, "replay", harness.File(t, "spans.jsonl", file.String()), "--format", "json")
	var piped struct{ Alerts []record.Alert }
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &piped), result.Stderr)

	essence := func(alerts []record.Alert) (lines []string) {
		for _, a := range alerts {
			lines = append(lines, fmt.Sprint(a.Detector, a.Severity, a.Agent, a.Tool, a.FiredAt, a.ResolvedAt, a.Summary))
		}
		return lines
	}
	assert.ElementsMatch(t, essence(direct), essence(piped.Alerts))
}

func asOTLP(task *record.Task) ptrace.Traces {
	traces := ptrace.NewTraces()
	resource := traces.ResourceSpans().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", task.Agent.Name)
	resource.Resource().Attributes().PutStr("service.version", task.Version)
	spans := resource.ScopeSpans().AppendEmpty().Spans()
	add := func(id record.SpanID, start, end time.Time, failed bool, attrs map[string]any) {
		span := spans.AppendEmpty()
		span.SetTraceID(pcommon.TraceID(task.Lead.Trace))
		if span.SetSpanID(pcommon.SpanID(id)); id != accuracy.Root {
			span.SetParentSpanID(pcommon.SpanID(accuracy.Root))
		}
		span.SetStartTimestamp(pcommon.NewTimestampFromTime(start))
		span.SetEndTimestamp(pcommon.NewTimestampFromTime(end))
		if failed {
			span.Status().SetCode(ptrace.StatusCodeError)
		}
		_ = span.Attributes().FromRaw(attrs) // The values are strings and integers.
	}
	for _, m := range task.ModelCalls {
		add(m.Span, m.End, m.End, false, map[string]any{
			"gen_ai.operation.name": "chat", "gen_ai.request.model": task.Model,
			"gen_ai.usage.input_tokens": m.Input.N, "gen_ai.usage.output_tokens": m.Output.N,
		})
	}
	for _, c := range task.Calls {
		add(c.Span, c.Start, c.End, c.Failed == record.Yes, map[string]any{
			"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": c.Tool.Name, schemas.AttrToolServer: c.Tool.Server,
			schemas.AttrReturnBytes: c.ReturnBytes.N, schemas.AttrSanitiserHits: c.Hits.N, schemas.AttrSanitiserRules: strings.Join(c.Rules, ","),
		})
	}
	add(accuracy.Root, task.Start, task.End, task.Success == record.No,
		map[string]any{"gen_ai.operation.name": "invoke_agent", schemas.AttrTaskType: task.Type})
	return traces
}
