package detectors

import (
	"fmt"
	"math"

	"github.com/toolvigil/toolvigil/detectors/internal/engine"
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/stats"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// hitShare is the share of the tasks using a tool in which one of its returns had a hit.
var hitShare = &engine.Metric{Name: "hits", Unit: "share of the tool's tasks with a hit", Measure: engine.MeanOf(history.Hits),
	OnlyHits: true}

// The sanitiser_signal detector reports a tool whose returns trip the sanitiser more often than they used to. Most
// injections fail, so its alert is only a warning.
func init() {
	register("sanitiser_signal", &engine.Detector{
		Ratio: &engine.Ratio{
			PerTool: true, NoProbation: true, Metrics: []*engine.Metric{hitShare},
			Judge: func(j *engine.Evaluation, row *history.Row) engine.Result {
				hits := func(s stats.Shift) bool { return s.N*s.Observed >= j.MinTasks-0.01 }
				return j.Test(hitShare, row, j.MinRatio, hitsBar(j.Base.Sums, row), hits)
			},
			Explain: func(_ *engine.Evaluation, t engine.Result, since *engine.Comparison) engine.Verdict {
				s := hitShare.Measure(since, t.Row)
				return engine.Verdict{
					Severity: record.Warning,
					Sentence: fmt.Sprintf("Returns of %s had sanitiser hits in %s of the tasks that used it, up from %s, %s",
						wording.ToolName(t.Row.Tool), wording.Percent(s.Observed), wording.Percent(s.Expected), since.SampleSize(s.N)),
					Measure: hitShare.Figures(s),
				}
			},
		},
		Readiness: func(e *engine.Engine, a *engine.AgentState, now history.Minute) (record.ReadinessState, string) {
			state, detail := engine.NeedsTools(a)
			if state == record.Ready && !a.Shows(engine.ShowsHits) {
				return record.Blind, engine.NeedsResults + "toolvigil.sanitiser.hits"
			}
			return e.WithBaseline("sanitiser_signal", a, now, state, detail)
		},
	})
}

// hitsBar returns the evidence that sanitiser_signal needs to fire. Most tools never have a hit, so it is lower for a
// tool with none in its baseline.
func hitsBar(base *history.Sums, row *history.Row) float64 {
	const usual, clean, cleanAndYoung = 12, 8.5, 5
	for _, cell := range row.Cells {
		if base.Of(cell.Series[history.Hits]).Sum > 0 {
			return usual
		}
	}
	return min(clean, max(cleanAndYoung, 1+math.Log(1+engine.TasksShowing(base, row, history.Hits))))
}
