package detectors

import (
	"fmt"

	"github.com/toolvigil/toolvigil/detectors/internal/engine"
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/stats"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// signalMetrics lists the signals whose loss blinds other detectors. A metric's unit names its signal.
var signalMetrics = []*engine.Metric{
	{Name: "calls", Unit: "tool calls", Measure: engine.PerTask(history.Called, false), Falls: true},
	{Name: "tokens", Unit: "token counts", Measure: engine.PerTask(history.Cost, false), Falls: true},
	{Name: "results", Unit: "scanned tool results", Measure: engine.PerTask(history.Hits, false), Falls: true},
	{Name: "outcomes", Unit: "outcomes", Measure: engine.PerTask(history.Success, false), Falls: true},
}

// The telemetry_gap detector reports a busy agent that went silent, or whose spans lost a
// signal. Scaling to zero looks the same, so it never pages.
func init() {
	register("telemetry_gap", &engine.Detector{
		Silence: true,
		Ratio: &engine.Ratio{
			NoProbation: true, Metrics: signalMetrics,
			Judge: func(j *engine.Evaluation, all *history.Row) engine.Result {
				const bar, leastShare = 20, 0.25
				// A running task's spans arrive at different times, so the shortest window is left out.
				settled := *j
				settled.Windows = j.Windows[min(1, len(j.Windows)):]
				for _, p := range signalMetrics {
					t := settled.Test(p, all, j.MinRatio, bar, func(s stats.Shift) bool { return j.EnoughTasks(s) && s.Expected >= leastShare })
					if t.Strength > 0 {
						return t
					}
				}
				return engine.Result{}
			},
			Explain: func(_ *engine.Evaluation, t engine.Result, since *engine.Comparison) engine.Verdict {
				s := t.Metric.Measure(since, t.Row)
				return engine.Verdict{
					Severity: record.Warning,
					Measure:  record.Measure{Unit: "share of tasks with " + t.Metric.Unit, Observed: s.Observed, Expected: s.Expected},
					Sentence: fmt.Sprintf("The share of tasks that show %s fell from %s to %s, %s",
						t.Metric.Unit, wording.Percent(s.Expected), wording.Percent(s.Observed), since.SampleSize(s.N)),
				}
			},
		},
		Readiness: func(e *engine.Engine, a *engine.AgentState, now history.Minute) (record.ReadinessState, string) {
			return e.WithBaseline("telemetry_gap", a, now, record.Ready, "")
		},
	})
}
