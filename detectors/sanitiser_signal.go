package detectors

import (
	"fmt"
	"math"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/stats"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// hitShare is the share of the tasks using a tool in which one of its returns had a hit.
var hitShare = &probe{name: "hits", unit: "share of the tool's tasks with a hit", measure: meanOf(history.Hits), onlyHits: true}

// The sanitiser_signal detector reports a tool whose returns trip the sanitiser more often than
// they used to. Most injections fail, so it never pages by itself.
func init() {
	register("sanitiser_signal", &detector{
		ratio: &ratio{
			perTool: true, noProbation: true, probes: []*probe{hitShare},
			judge: func(j *judging, row *history.Row) trial {
				hits := func(s stats.Shift) bool { return s.N*s.Observed >= j.minTasks-0.01 }
				return j.try(hitShare, row, j.minRatio, hitsBar(j.base.sums, row), hits)
			},
			explain: func(_ *judging, t trial, since *comparison) verdict {
				s := hitShare.measure(since, t.row)
				return verdict{
					severity: record.Warning,
					sentence: fmt.Sprintf("Returns of %s had sanitiser hits in %s of the tasks that used it, up from %s, %s",
						name(t.row.Tool), percent(s.Observed), percent(s.Expected), since.over(s.N)),
					measure: hitShare.figures(s),
				}
			},
		},
		readiness: func(e *Engine, a *agent, now history.Minute) (record.ReadinessState, string) {
			state, detail := needsTools(a)
			if state == record.Ready && !a.shows(showsHits) {
				return record.Blind, needsResults + "toolvigil.sanitiser.hits"
			}
			return e.learnt("sanitiser_signal", a, now, state, detail)
		},
	})
}

// hitsBar is the evidence needed. Most tools never have a hit, so a clean record
// says more than its length alone, and needs less.
func hitsBar(base *history.Sums, row *history.Row) float64 {
	const usual, clean, cleanAndYoung = 12, 8.5, 5
	for _, cell := range row.Cells {
		if base.Of(cell.Series[history.Hits]).Sum > 0 {
			return usual
		}
	}
	return min(clean, max(cleanAndYoung, 1+math.Log(1+shown(base, row, history.Hits))))
}
