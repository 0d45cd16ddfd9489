package detectors

import (
	"github.com/toolvigil/toolvigil/detectors/internal/engine"
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The policy_denial detector reports a near miss: a control stopped the call, but the model
// that chose it may still be compromised.
func init() {
	register("policy_denial", &engine.Detector{
		Call: func(s *engine.Inspection, c *record.Call) {
			if c.Decision != record.Denied {
				return
			}
			f := engine.CallFinding(c, record.Warning, "The agent tried to call %s and was denied", wording.ToolName(c.Tool))
			if c.Reason != "" {
				f.Sentence += ": " + wording.Quote(c.Reason)
			}
			s.Raise(f)
		},
		Readiness: func(_ *engine.Engine, a *engine.AgentState, _ history.Minute) (record.ReadinessState, string) {
			if !a.Shows(engine.ShowsDecisions) {
				return record.Blind, "no decisions reported: set toolvigil.policy.decision on tool calls"
			}
			return record.Ready, ""
		},
	})
}
