package detectors

import (
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The policy_denial detector reports a near miss: a control stopped the call, but the model
// that chose it may still be compromised.
func init() {
	register("policy_denial", &detector{
		call: func(s *scene, c *record.Call) {
			if c.Decision != record.Denied {
				return
			}
			f := about(c, record.Warning, "The agent tried to call %s and was denied", name(c.Tool))
			if c.Reason != "" {
				f.sentence += ": " + quote(c.Reason)
			}
			s.raise(f)
		},
		readiness: func(_ *Engine, a *agent, _ history.Minute) (record.ReadinessState, string) {
			if !a.shows(showsDecisions) {
				return record.Blind, "no decisions reported: set toolvigil.policy.decision on tool calls"
			}
			return record.Ready, ""
		},
	})
}
