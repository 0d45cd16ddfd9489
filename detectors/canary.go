package detectors

import (
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The canary detector pages when an agent calls a tool that no real task needs. A call that
// was denied counts too: the model still chose it.
func init() {
	register("canary", &detector{
		call: func(s *scene, c *record.Call) {
			if c.Canary || s.policy.IsCanary(c.Tool) {
				s.raise(about(c, record.Critical, "The canary %s was called, and no real task needs it", name(c.Tool)))
			}
		},
		readiness: func(e *Engine, a *agent, _ history.Minute) (record.ReadinessState, string) {
			switch {
			case a.shows(showsCanary):
				return record.Ready, ""
			case len(e.policy.Canaries) == 0:
				return record.Blind, "no canary is known: list one under canaries in the policy, or set toolvigil.tool.canary on its calls"
			case a.shows(showsCalls) && !a.shows(showsToolNames):
				return record.Blind, needsNames
			case !a.shows(showsCalls):
				return record.Blind, needsCalls
			}
			return record.Ready, ""
		},
	})
}
