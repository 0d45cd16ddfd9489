package detectors

import (
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The budget_trip detector reports that a token budget stopped a call. The budget has done its
// job, so this is a ticket: token_cost pages if the cost gets out of hand.
func init() {
	register("budget_trip", &detector{
		call: func(s *scene, c *record.Call) {
			if c.Tripped == "" {
				return
			}
			f := about(c, record.Warning, "A call to %s tripped the %s budget", name(c.Tool), quote(c.Tripped))
			if c.RunTokens.Known {
				f.sentence += ", with the run at " + plural(int(amount(c.RunTokens.N)), "token")
			}
			s.raise(f)
		},
		readiness: func(_ *Engine, a *agent, _ history.Minute) (record.ReadinessState, string) {
			if !a.shows(showsBudgets) {
				return record.Blind, "no budgets reported: set toolvigil.budget.run_tokens and toolvigil.budget.tripped on tool calls"
			}
			return record.Ready, ""
		},
	})
}
