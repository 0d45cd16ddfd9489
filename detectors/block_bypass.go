package detectors

import (
	"github.com/toolvigil/toolvigil/detectors/internal/engine"
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The block_bypass detector pages when a call gets through although it was blocked: whoever
// placed the block believes that the attack has been stopped.
func init() {
	register("block_bypass", &engine.Detector{
		Call: func(s *engine.Inspection, c *record.Call) {
			if c.Decision == record.Denied {
				s.Retract(c)
				return
			}
			b := s.BlockOn(c)
			if b == nil {
				return
			}
			how := "no guard stands before it"
			if c.Decision != "" {
				how = "its guard let it through"
			}
			f := engine.CallFinding(c, record.Critical, "The agent called %s although %s blocked it at %s UTC, and %s",
				wording.ToolName(c.Tool), wording.Quote(b.By), b.At.UTC().Format("15:04:05"), how)
			f.Block, f.Bypass = b.ID, true
			s.Raise(f)
		},
		Readiness: func(_ *engine.Engine, a *engine.AgentState, _ history.Minute) (record.ReadinessState, string) {
			if !a.Shows(engine.ShowsCalls) {
				return record.Blind, engine.NeedsCalls
			}
			return record.Ready, ""
		},
	})
}
