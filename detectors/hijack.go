package detectors

import (
	"slices"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The hijack detector pages when an agent obeyed: a call used an identifier that stood next to
// a sanitiser hit, or in a flagged definition, and not in the user's prompt.
// Until the prompt has been seen the user may have asked for it, so it only warns.
func init() {
	register("hijack", &detector{
		call: func(s *scene, c *record.Call) {
			if !obeyed(c) {
				s.retract(c)
				return
			}
			f := about(c, record.Critical, "In task %s the agent called %s with a value from ", word(s.task.ID), name(c.Tool))
			if c.Decision == record.Denied {
				f.sentence = "In task " + word(s.task.ID) + " the agent tried to call " + name(c.Tool) + " with a value from "
			}
			excerpt := ""
			if d, seen := s.definition(c.Obeyed.Digest); d != nil {
				f.sentence += "the poisoned definition of " + name(d.Tool)
				f.digest, f.related = d.Digest, []record.Tool{d.Tool}
				f.cause = &record.Evidence{Ref: seen.Ref, At: seen.At.UTC(), Task: s.task.ID}
				if d.Flagged() {
					excerpt = d.Findings[0].Excerpt
				}
			} else if c.Obeyed.Digest != "" {
				f.sentence, f.digest = f.sentence+"a poisoned definition", c.Obeyed.Digest
			} else if source := s.call(c.Obeyed.Ref); source != nil {
				f.sentence += "text injected into a return of " + name(source.Tool)
				f.related, excerpt = []record.Tool{source.Tool}, source.Excerpt
				f.cause = &record.Evidence{Ref: source.Ref, At: source.End.UTC(), Task: s.task.ID}
			} else {
				f.sentence += "injected text"
			}
			if s.prompted() {
				f.sentence += ", which the user did not ask for"
			} else {
				f.severity, f.sentence = record.Warning, f.sentence+", and the user's prompt has not been seen"
			}
			if excerpt != "" {
				f.sentence += ": " + quote(excerpt)
			}
			if steering, known := s.steering(c); known {
				f.patterns = s.ofCall(c, steering, s.destinationsOf(c))
			}
			s.raise(f)
		},
		task: clearHijacks,
		readiness: func(_ *Engine, a *agent, _ history.Minute) (record.ReadinessState, string) {
			switch {
			case !a.shows(showsCalls):
				return record.Blind, needsCalls
			case a.hasMixedKeys():
				return record.Blind, "collectors use different fingerprint keys: give them all the same one"
			case !a.shows(showsPrints) && a.shows(showsHits):
				return record.Blind, "no fingerprints seen: turn on content capture (gen_ai.tool.call.arguments and .result), and give the collector a fingerprint key"
			case !a.shows(showsPrints) || !a.shows(showsHits) && !a.shows(showsDefinitions):
				return record.Blind, "no content seen: turn on content capture (gen_ai.tool.call.arguments and .result)"
			case !a.shows(showsTasks):
				return record.Blind, "calls belong to no task: propagate trace context, or set toolvigil.task.id"
			case !a.shows(showsPrompt):
				return record.Ready, "no prompts seen, so it warns and never pages: capture gen_ai.input.messages"
			}
			return record.Ready, ""
		},
	})
}

// clearHijacks withdraws a warning once the prompt shows that the user asked for what the agent did.
func clearHijacks(s *scene) {
	if s.prompted() && !slices.ContainsFunc(s.task.Calls, func(c record.Call) bool { return obeyed(&c) }) {
		s.withdrawWarnings("the prompt arrived, and the user had asked for it")
	}
}
