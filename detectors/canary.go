package detectors

import (
	"github.com/toolvigil/toolvigil/detectors/internal/engine"
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The canary detector pages when an agent calls a tool that no real task needs. A call that
// was denied counts too: the model still chose it.
func init() {
	register("canary", &engine.Detector{
		Call: func(s *engine.Inspection, c *record.Call) {
			if c.Canary || s.Policy.IsCanary(c.Tool) {
				s.Raise(engine.CallFinding(c, record.Critical, "The canary %s was called, and no real task needs it", wording.ToolName(c.Tool)))
			}
		},
		Readiness: func(e *engine.Engine, a *engine.AgentState, _ history.Minute) (record.ReadinessState, string) {
			switch {
			case a.Shows(engine.ShowsCanary):
				return record.Ready, ""
			case len(e.Policy.Canaries) == 0:
				return record.Blind, "no canary is known: list one under canaries in the policy, or set toolvigil.tool.canary on its calls"
			case a.Shows(engine.ShowsCalls) && !a.Shows(engine.ShowsToolNames):
				return record.Blind, engine.NeedsNames
			case !a.Shows(engine.ShowsCalls):
				return record.Blind, engine.NeedsCalls
			}
			return record.Ready, ""
		},
	})
}
