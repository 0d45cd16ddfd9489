package detectors

import (
	"github.com/toolvigil/toolvigil/detectors/internal/engine"
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The budget_trip detector reports that a token budget stopped a call. It only warns, since the budget worked:
// token_cost pages if the cost is extreme.
func init() {
	register("budget_trip", &engine.Detector{
		Call: func(s *engine.Inspection, c *record.Call) {
			if c.Tripped == "" {
				return
			}
			f := engine.CallFinding(c, record.Warning, "A call to %s tripped the %s budget", wording.ToolName(c.Tool), wording.Quote(c.Tripped))
			if c.RunTokens.Known {
				f.Sentence += ", with the run at " + wording.Plural(int(engine.Clamp(c.RunTokens.N)), "token")
			}
			s.Raise(f)
		},
		Readiness: func(_ *engine.Engine, a *engine.AgentState, _ history.Minute) (record.ReadinessState, string) {
			if !a.Shows(engine.ShowsBudgets) {
				return record.Blind, "no budgets reported: set toolvigil.budget.run_tokens and toolvigil.budget.tripped on tool calls"
			}
			return record.Ready, ""
		},
	})
}
