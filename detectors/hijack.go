package detectors

import (
	"slices"

	"github.com/toolvigil/toolvigil/detectors/internal/engine"
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The hijack detector pages when an agent obeyed: a call used an identifier that stood next to
// a sanitiser hit, or in a flagged definition, and not in the user's prompt.
// Until the prompt has been seen the user may have asked for it, so it only warns.
func init() {
	register("hijack", &engine.Detector{
		Call: func(s *engine.Inspection, c *record.Call) {
			if !engine.Obeyed(c) {
				s.Retract(c)
				return
			}
			f := engine.CallFinding(c, record.Critical, "In task %s the agent called %s with a value from ", wording.Label(s.Task.ID),
				wording.ToolName(c.Tool))
			if c.Decision == record.Denied {
				f.Sentence = "In task " + wording.Label(s.Task.ID) + " the agent tried to call " + wording.ToolName(c.Tool) + " with a value from "
			}
			excerpt := ""
			if d, seen := s.Definition(c.Obeyed.Digest); d != nil {
				f.Sentence += "the poisoned definition of " + wording.ToolName(d.Tool)
				f.Digest, f.Related = d.Digest, []record.Tool{d.Tool}
				f.Cause = &record.Evidence{Ref: seen.Ref, At: seen.At.UTC(), Task: s.Task.ID}
				if d.Flagged() {
					excerpt = d.Findings[0].Excerpt
				}
			} else if c.Obeyed.Digest != "" {
				f.Sentence, f.Digest = f.Sentence+"a poisoned definition", c.Obeyed.Digest
			} else if source := s.CallAt(c.Obeyed.Ref); source != nil {
				f.Sentence += "text injected into a return of " + wording.ToolName(source.Tool)
				f.Related, excerpt = []record.Tool{source.Tool}, source.Excerpt
				f.Cause = &record.Evidence{Ref: source.Ref, At: source.End.UTC(), Task: s.Task.ID}
			} else {
				f.Sentence += "injected text"
			}
			if s.Prompted() {
				f.Sentence += ", which the user did not ask for"
			} else {
				f.Severity, f.Sentence = record.Warning, f.Sentence+", and the user's prompt has not been seen"
			}
			if excerpt != "" {
				f.Sentence += ": " + wording.Quote(excerpt)
			}
			if steering, known := s.ObeyedText(c); known {
				f.Patterns = s.CallPatterns(c, steering, s.DestinationsOf(c))
			}
			s.Raise(f)
		},
		Task: clearHijacks,
		Readiness: func(_ *engine.Engine, a *engine.AgentState, _ history.Minute) (record.ReadinessState, string) {
			switch {
			case !a.Shows(engine.ShowsCalls):
				return record.Blind, engine.NeedsCalls
			case a.HasMixedKeys():
				return record.Blind, "collectors use different fingerprint keys: give them all the same one"
			case !a.Shows(engine.ShowsPrints) && a.Shows(engine.ShowsHits):
				return record.Blind, "no fingerprints seen: turn on content capture (gen_ai.tool.call.arguments and .result), and give the " +
					"collector a fingerprint key"
			case !a.Shows(engine.ShowsPrints) || !a.Shows(engine.ShowsHits) && !a.Shows(engine.ShowsDefinitions):
				return record.Blind, "no content seen: turn on content capture (gen_ai.tool.call.arguments and .result)"
			case !a.Shows(engine.ShowsTasks):
				return record.Blind, "calls belong to no task: propagate trace context, or set toolvigil.task.id"
			case !a.Shows(engine.ShowsPrompt):
				return record.Ready, "no prompts seen, so it warns and never pages: capture gen_ai.input.messages"
			}
			return record.Ready, ""
		},
	})
}

// clearHijacks withdraws a warning once the prompt shows that the user asked for what the agent did.
func clearHijacks(s *engine.Inspection) {
	if s.Prompted() && !slices.ContainsFunc(s.Task.Calls, func(c record.Call) bool { return engine.Obeyed(&c) }) {
		s.WithdrawWarnings("the prompt arrived, and the user had asked for it")
	}
}
