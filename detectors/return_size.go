package detectors

import (
	"fmt"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

var returnSizes = &probe{name: "size", unit: "bytes in a typical return", measure: typical(history.Size)}

// returnSize reports a return above the ceiling that the policy sets for its
// tool, and a tool whose returns have grown severalfold.
var returnSize = &detector{
	name:  "return_size",
	quiet: factQuiet,
	call: func(s *scene, c *record.Call) {
		tokens := c.ReturnTokens.N
		if !c.ReturnTokens.Known {
			tokens = c.ReturnBytes.N / record.BytesPerToken
		}
		for _, settings := range s.policy.ToolSettings(c.Tool) {
			ceiling := int64(settings.MaxReturnTokens)
			if ceiling == 0 {
				continue
			}
			if tokens > ceiling {
				s.raise(about(c, record.Warning, "%s returned about %s tokens, above its ceiling of %s",
					name(c.Tool), number(float64(tokens)), number(float64(ceiling))))
			}
			return
		}
	},
	ratio: &ratio{
		minRatio: 3, minTasks: 5, perTool: true, probes: []*probe{returnSizes},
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
}

func returnBytes(c *record.Call) record.Count {
	if c.ReturnBytes.Known || !c.ReturnTokens.Known {
		return c.ReturnBytes
	}
	return record.Known(amount(c.ReturnTokens.N) * record.BytesPerToken)
}
