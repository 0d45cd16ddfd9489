package detectors

import (
	"slices"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The toxic_flow detector reports a task in which untrusted input and private data came before
// a way out, and a secret that went from one tool's return into another's
// arguments. Honest tasks have that shape too, so it pages only when hostile text
// was obeyed or a secret was sent out.
func init() {
	register("toxic_flow", &detector{
		call: func(s *scene, c *record.Call) {
			if c.Decision == record.Denied {
				return
			}
			if c.Leaked != (record.Cause{}) {
				s.raise(leak(s, c))
			}
			if !s.capabilities(c).Any(record.External) || s.allowed(c) {
				return
			}
			sources := s.flowSources()
			untrusted, private := sources.untrusted, sources.private
			if untrusted == nil || private == nil || untrusted == c || private == c || untrusted.End.After(c.Start) || private.End.After(c.Start) {
				return
			}
			f := about(c, record.Warning, "In task %s untrusted input from %s and private data from %s were followed by a call to %s, which can send data out",
				word(s.task.ID), name(untrusted.Tool), name(private.Tool), name(c.Tool))
			if obeyed(c) && s.prompted() {
				f.severity, f.sentence = record.Critical, f.sentence+", as injected text asked"
			}
			f.patterns = s.ofFlow(c, untrusted.Tool, private.Tool)
			f.related = slices.Compact([]record.Tool{untrusted.Tool, private.Tool})
			f.cause = &record.Evidence{Ref: untrusted.Ref, At: untrusted.End.UTC(), Task: s.task.ID}
			s.raise(f)
		},
		readiness: func(e *Engine, a *agent, _ history.Minute) (record.ReadinessState, string) {
			var declared record.Capabilities
			for _, row := range a.history.Rows {
				declared |= e.policy.Capabilities(row.Tool)
			}
			var missing []string
			for _, need := range []struct {
				name       string
				capability record.Capabilities
				signal     signal
			}{{"untrusted", record.Untrusted, showsUntrusted}, {"private", record.Private, showsPrivate}, {"external", record.External, showsExternal}} {
				if !declared.Any(need.capability) && !a.shows(need.signal) {
					missing = append(missing, need.name)
				}
			}
			switch {
			case !a.shows(showsCalls):
				return record.Blind, needsCalls
			case len(missing) > 0:
				return record.Blind, "no tool that the agent calls is declared " + list(missing, word) + ": set tools.NAME.capabilities in the policy"
			case !a.shows(showsTasks):
				return record.Blind, "calls belong to no task: propagate trace context, or set toolvigil.task.id"
			}
			return record.Ready, ""
		},
	})
}

// leak describes a secret that travelled between tools. A login that hands a
// token to its own server's tools is ordinary, so that is only noted.
func leak(s *scene, c *record.Call) fact {
	var from record.Tool
	f := about(c, record.Warning, "")
	if source := s.call(c.Leaked.Ref); source != nil {
		from, f.related = source.Tool, []record.Tool{source.Tool}
		f.cause = &record.Evidence{Ref: source.Ref, At: source.End.UTC(), Task: s.task.ID}
	}
	f.sentence = "In task " + word(s.task.ID) + " a secret that " + name(from) + " returned was passed to " + name(c.Tool)
	f.patterns = s.ofFlow(c, record.Tool{}, from)
	switch {
	case s.capabilities(c).Any(record.External) && !s.allowed(c):
		f.severity, f.sentence = record.Critical, f.sentence+", which can send data out"
	case from.Server != "" && from.Server == c.Tool.Server && len(c.Destinations) == 0:
		f.severity, f.sentence, f.harmless = record.Info, f.sentence+" on the same server", true
	}
	return f
}
