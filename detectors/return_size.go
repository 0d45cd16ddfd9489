package detectors

import (
	"fmt"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The return_size detector reports a return above the ceiling that the policy sets for its
// tool, and a tool whose returns have grown severalfold.
func init() {
	register("return_size", &detector{
		call: func(s *scene, c *record.Call) {
			tokens := c.ReturnTokens.N
			if !c.ReturnTokens.Known {
				tokens = c.ReturnBytes.N / record.BytesPerToken
			}
			for _, settings := range s.policy.ToolSettings(c.Tool) {
				if settings.ReturnCeiling == nil {
					continue
				}
				if ceiling := int64(*settings.ReturnCeiling); tokens > ceiling {
					s.raise(about(c, record.Warning, "%s returned about %s tokens, above its ceiling of %s",
						name(c.Tool), number(float64(tokens)), number(float64(ceiling))))
				}
				return
			}
		},
		ratio: &ratio{
			perTool: true, probes: []*probe{returnSizes},
			judge: sizeGrowth(returnSizes),
			explain: func(_ *judging, t trial, since *comparison) verdict {
				s := returnSizes.measure(since, t.row)
				m := returnSizes.figures(s)
				return verdict{
					severity: record.Warning, measure: m,
					sentence: fmt.Sprintf("A typical return of %s grew from %s to %s bytes, %s",
						name(t.row.Tool), number(m.Expected), number(m.Observed), since.over(s.N)),
				}
			},
		},
		readiness: func(e *Engine, a *agent, now history.Minute) (record.ReadinessState, string) {
			state, detail := needsTools(a)
			if state == record.Ready && !a.shows(showsSizes) {
				return record.Blind, needsResults + "toolvigil.return.bytes"
			}
			return e.learnt("return_size", a, now, state, detail)
		},
	})
}
