package detectors

import (
	"fmt"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/stats"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// vanishing lists the signals whose loss blinds other detectors. A probe's unit names its signal.
var vanishing = []*probe{
	{name: "calls", unit: "tool calls", measure: perTask(history.Called, false), falls: true},
	{name: "tokens", unit: "token counts", measure: perTask(history.Cost, false), falls: true},
	{name: "results", unit: "scanned tool results", measure: perTask(history.Hits, false), falls: true},
	{name: "outcomes", unit: "outcomes", measure: perTask(history.Success, false), falls: true},
}

// The telemetry_gap detector reports a busy agent that went silent, or whose spans lost a
// signal. Scaling to zero looks the same, so it never pages.
func init() {
	register("telemetry_gap", &detector{
		silence: true,
		ratio: &ratio{
			noProbation: true, probes: vanishing,
			judge: func(j *judging, all *history.Row) trial {
				const bar, leastShare = 20, 0.25
				// A running task's parts arrive apart, so the shortest window is left out.
				settled := *j
				settled.windows = j.windows[min(1, len(j.windows)):]
				for _, p := range vanishing {
					t := settled.try(p, all, j.minRatio, bar, func(s stats.Shift) bool { return j.enoughTasks(s) && s.Expected >= leastShare })
					if t.strength > 0 {
						return t
					}
				}
				return trial{}
			},
			explain: func(_ *judging, t trial, since *comparison) verdict {
				s := t.probe.measure(since, t.row)
				return verdict{
					severity: record.Warning,
					measure:  record.Measure{Unit: "share of tasks with " + t.probe.unit, Observed: s.Observed, Expected: s.Expected},
					sentence: fmt.Sprintf("The share of tasks that show %s fell from %s to %s, %s",
						t.probe.unit, percent(s.Expected), percent(s.Observed), since.over(s.N)),
				}
			},
		},
		readiness: func(e *Engine, a *agent, now history.Minute) (record.ReadinessState, string) {
			return e.learnt("telemetry_gap", a, now, record.Ready, "")
		},
	})
}
