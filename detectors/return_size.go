package detectors

import (
	"fmt"

	"github.com/toolvigil/toolvigil/detectors/internal/engine"
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The return_size detector reports a return above the ceiling that the policy sets for its
// tool, and a tool whose returns have grown severalfold.
func init() {
	register("return_size", &engine.Detector{
		Call: func(s *engine.Inspection, c *record.Call) {
			tokens := c.ReturnTokens.N
			if !c.ReturnTokens.Known {
				tokens = c.ReturnBytes.N / record.BytesPerToken
			}
			for _, settings := range s.Policy.ToolSettings(c.Tool) {
				if settings.ReturnCeiling == nil {
					continue
				}
				if ceiling := int64(*settings.ReturnCeiling); tokens > ceiling {
					s.Raise(engine.CallFinding(c, record.Warning, "%s returned about %s tokens, above its ceiling of %s",
						wording.ToolName(c.Tool), wording.Number(float64(tokens)), wording.Number(float64(ceiling))))
				}
				return
			}
		},
		Ratio: &engine.Ratio{
			PerTool: true, Metrics: []*engine.Metric{engine.ReturnSizes},
			Judge: engine.SizeGrowth(engine.ReturnSizes),
			Explain: func(_ *engine.Evaluation, t engine.Result, since *engine.Comparison) engine.Verdict {
				s := engine.ReturnSizes.Measure(since, t.Row)
				m := engine.ReturnSizes.Figures(s)
				return engine.Verdict{
					Severity: record.Warning, Measure: m,
					Sentence: fmt.Sprintf("A typical return of %s grew from %s to %s bytes, %s",
						wording.ToolName(t.Row.Tool), wording.Number(m.Expected), wording.Number(m.Observed), since.SampleSize(s.N)),
				}
			},
		},
		Readiness: func(e *engine.Engine, a *engine.AgentState, now history.Minute) (record.ReadinessState, string) {
			state, detail := engine.NeedsTools(a)
			if state == record.Ready && !a.Shows(engine.ShowsSizes) {
				return record.Blind, engine.NeedsResults + "toolvigil.return.bytes"
			}
			return e.WithBaseline("return_size", a, now, state, detail)
		},
	})
}
