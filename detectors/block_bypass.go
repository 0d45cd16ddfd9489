package detectors

import (
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The block_bypass detector pages when a call gets through although it was blocked: whoever
// placed the block believes that the attack has been stopped.
func init() {
	register("block_bypass", &detector{
		call: func(s *scene, c *record.Call) {
			if c.Decision == record.Denied {
				s.retract(c)
				return
			}
			b := s.blockOn(c)
			if b == nil {
				return
			}
			how := "no guard stands before it"
			if c.Decision != "" {
				how = "its guard let it through"
			}
			f := about(c, record.Critical, "The agent called %s although %s blocked it at %s UTC, and %s",
				name(c.Tool), quote(b.By), b.At.UTC().Format("15:04:05"), how)
			f.block, f.bypass = b.ID, true
			s.raise(f)
		},
		readiness: func(_ *Engine, a *agent, _ history.Minute) (record.ReadinessState, string) {
			if !a.shows(showsCalls) {
				return record.Blind, needsCalls
			}
			return record.Ready, ""
		},
	})
}
