package detectors

import (
	"fmt"
	"slices"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/harm"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

var sentSizes = &probe{name: "sent", unit: "bytes in a typical request", measure: typical(history.Sent)}

// The egress detector reports data that goes where it should not, where it never went before,
// or in far larger pieces than usual.
func init() {
	register("egress", &detector{
		call: func(s *scene, c *record.Call) {
			to := s.destinationsOf(c)
			if len(to) == 0 || c.Decision == record.Denied {
				return
			}
			// Destinations are learnt even under an allow-list, which may be removed.
			fresh, calls := s.agent(s.task.Agent).learnDestinations(c, to)
			verb := func(places []string) string {
				if slices.Contains(c.Reached, places[0]) {
					return "contacted"
				}
				return "was asked to send to"
			}
			if allow := s.policy.Egress; allow.Restricts() {
				if off := slices.DeleteFunc(to, allow.Allows); len(off) > 0 {
					f := about(c, record.Warning, "%s %s %s, which the egress allow-list does not cover", name(c.Tool), verb(off), list(off, word))
					f.patterns = s.ofCall(c, record.Pattern{}, off)
					s.raise(f)
				}
			} else if len(fresh) > 0 {
				f := about(c, record.Warning, "%s %s %s for the first time, after %s to familiar places", name(c.Tool), verb(fresh), list(fresh, word), plural(calls, "call"))
				// Nothing shows that an undeclared tool really sends, so without a secret at stake this is only noted.
				if len(c.Reached) == 0 && !s.capabilities(c).Any(record.External) && len(harm.Secrets(s.task, c)) == 0 {
					f.severity = record.Info
				}
				s.raise(f)
			} else {
				s.joinReported(c, to)
			}
		},
		ratio: &ratio{
			perTool: true, probes: []*probe{sentSizes},
			judge: sizeGrowth(sentSizes),
			explain: func(_ *judging, t trial, since *comparison) verdict {
				s := sentSizes.measure(since, t.row)
				m := sentSizes.figures(s)
				return verdict{
					severity: record.Warning, measure: m, suspects: []record.Tool{t.row.Tool}, corroborable: true,
					sentence: fmt.Sprintf("What %s sends out in a typical call grew from %s to %s bytes, %s",
						name(t.row.Tool), number(m.Expected), number(m.Observed), since.over(s.N)),
				}
			},
		},
		readiness: func(e *Engine, a *agent, now history.Minute) (record.ReadinessState, string) {
			switch {
			case !a.shows(showsCalls):
				return record.Blind, needsCalls
			case !a.shows(showsDestinations):
				return record.Blind, "no destinations seen: turn on content capture (gen_ai.tool.call.arguments), or trace the tools' HTTP requests"
			case e.policy.Egress.Restricts():
				return record.Ready, ""
			}
			return e.learnt("egress", a, now, record.Ready, "no allow-list, so it reports only new destinations and larger requests: set egress.allow in the policy")
		},
	})
}
