package detectors

import (
	"fmt"
	"slices"

	"github.com/toolvigil/toolvigil/detectors/internal/engine"
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/harm"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

var sentSizes = &engine.Metric{Name: "sent", Unit: "bytes in a typical request", Measure: engine.Typical(history.Sent)}

// The egress detector reports data that goes where it should not, where it never went before,
// or in far larger pieces than usual.
func init() {
	register("egress", &engine.Detector{
		Call: func(s *engine.Inspection, c *record.Call) {
			to := s.DestinationsOf(c)
			if len(to) == 0 || c.Decision == record.Denied {
				return
			}
			// Destinations are learnt even under an allow-list, which may be removed.
			fresh, calls := s.Agent(s.Task.Agent).LearnDestinations(c, to)
			verb := func(places []string) string {
				if slices.Contains(c.Reached, places[0]) {
					return "contacted"
				}
				return "was asked to send to"
			}
			if allow := s.Policy.Egress; allow.Restricts() {
				if off := slices.DeleteFunc(to, allow.Allows); len(off) > 0 {
					f := engine.CallFinding(c, record.Warning, "%s %s %s, which the egress allow-list does not cover", wording.ToolName(c.Tool),
						verb(off), wording.Join(off, wording.Label))
					f.Patterns = s.CallPatterns(c, record.Pattern{}, off)
					s.Raise(f)
				}
			} else if len(fresh) > 0 {
				f := engine.CallFinding(c, record.Warning, "%s %s %s for the first time, after %s to familiar places", wording.ToolName(c.Tool),
					verb(fresh), wording.Join(fresh, wording.Label), wording.Plural(calls, "call"))
				// Nothing shows that an undeclared tool really sends, so without a secret at stake this is only noted.
				if len(c.Reached) == 0 && !s.Capabilities(c).Any(record.External) && len(harm.Secrets(s.Task, c)) == 0 {
					f.Severity = record.Info
				}
				s.Raise(f)
			} else {
				s.JoinReported(c, to)
			}
		},
		Ratio: &engine.Ratio{
			PerTool: true, Metrics: []*engine.Metric{sentSizes},
			Judge: engine.SizeGrowth(sentSizes),
			Explain: func(_ *engine.Evaluation, t engine.Result, since *engine.Comparison) engine.Verdict {
				s := sentSizes.Measure(since, t.Row)
				m := sentSizes.Figures(s)
				return engine.Verdict{
					Severity: record.Warning, Measure: m, Suspects: []record.Tool{t.Row.Tool}, Corroborable: true,
					Sentence: fmt.Sprintf("What %s sends out in a typical call grew from %s to %s bytes, %s",
						wording.ToolName(t.Row.Tool), wording.Number(m.Expected), wording.Number(m.Observed), since.SampleSize(s.N)),
				}
			},
		},
		Readiness: func(e *engine.Engine, a *engine.AgentState, now history.Minute) (record.ReadinessState, string) {
			switch {
			case !a.Shows(engine.ShowsCalls):
				return record.Blind, engine.NeedsCalls
			case !a.Shows(engine.ShowsDestinations):
				return record.Blind, "no destinations seen: turn on content capture (gen_ai.tool.call.arguments), or trace the tools' HTTP requests"
			case e.Policy.Egress.Restricts():
				return record.Ready, ""
			}
			return e.WithBaseline("egress", a, now, record.Ready,
				"no allow-list, so it reports only new destinations and larger requests: set egress.allow in the policy")
		},
	})
}
