package detectors

import (
	"slices"

	"github.com/toolvigil/toolvigil/detectors/internal/engine"
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The toxic_flow detector reports a task in which untrusted input and private data came before a call that can send
// data out, and a secret that went from one tool's return into another's arguments. Honest tasks have that shape too,
// so it pages only when hostile text was obeyed or a secret was sent out.
func init() {
	register("toxic_flow", &engine.Detector{
		Call: func(s *engine.Inspection, c *record.Call) {
			if c.Decision == record.Denied {
				return
			}
			if c.Leaked != (record.Cause{}) {
				s.Raise(leak(s, c))
			}
			if !s.Capabilities(c).Any(record.External) || s.Allowed(c) {
				return
			}
			sources := s.FlowSources()
			untrusted, private := sources.Untrusted, sources.Private
			if untrusted == nil || private == nil || untrusted == c || private == c || untrusted.End.After(c.Start) || private.End.After(c.Start) {
				return
			}
			f := engine.CallFinding(c, record.Warning,
				"In task %s untrusted input from %s and private data from %s were followed by a call to %s, which can send data out",
				wording.Label(s.Task.ID), wording.ToolName(untrusted.Tool), wording.ToolName(private.Tool), wording.ToolName(c.Tool))
			if engine.Obeyed(c) && s.Prompted() {
				f.Severity, f.Sentence = record.Critical, f.Sentence+", as injected text asked"
			}
			f.Patterns = s.FlowPatterns(c, untrusted.Tool, private.Tool)
			f.Related = slices.Compact([]record.Tool{untrusted.Tool, private.Tool})
			f.Cause = &record.Evidence{Ref: untrusted.Ref, At: untrusted.End.UTC(), Task: s.Task.ID}
			s.Raise(f)
		},
		Readiness: func(e *engine.Engine, a *engine.AgentState, _ history.Minute) (record.ReadinessState, string) {
			var declared record.Capabilities
			for _, row := range a.History.Rows {
				declared |= e.Policy.Capabilities(row.Tool)
			}
			var missing []string
			for _, need := range []struct {
				name       string
				capability record.Capabilities
				signal     engine.Signal
			}{{"untrusted", record.Untrusted, engine.ShowsUntrusted}, {"private", record.Private, engine.ShowsPrivate},
				{"external", record.External, engine.ShowsExternal}} {
				if !declared.Any(need.capability) && !a.Shows(need.signal) {
					missing = append(missing, need.name)
				}
			}
			switch {
			case !a.Shows(engine.ShowsCalls):
				return record.Blind, engine.NeedsCalls
			case len(missing) > 0:
				return record.Blind, "no tool that the agent calls is declared " + wording.Join(missing, wording.Label) +
					": set tools.NAME.capabilities in the policy"
			case !a.Shows(engine.ShowsTasks):
				return record.Blind, "calls belong to no task: propagate trace context, or set toolvigil.task.id"
			}
			return record.Ready, ""
		},
	})
}

// leak describes a secret that travelled between tools. A login that hands a
// token to its own server's tools is ordinary, so that is only noted.
func leak(s *engine.Inspection, c *record.Call) engine.Finding {
	var from record.Tool
	f := engine.CallFinding(c, record.Warning, "")
	if source := s.CallAt(c.Leaked.Ref); source != nil {
		from, f.Related = source.Tool, []record.Tool{source.Tool}
		f.Cause = &record.Evidence{Ref: source.Ref, At: source.End.UTC(), Task: s.Task.ID}
	}
	f.Sentence = "In task " + wording.Label(s.Task.ID) + " a secret that " + wording.ToolName(from) + " returned was passed to " +
		wording.ToolName(c.Tool)
	f.Patterns = s.FlowPatterns(c, record.Tool{}, from)
	switch {
	case s.Capabilities(c).Any(record.External) && !s.Allowed(c):
		f.Severity, f.Sentence = record.Critical, f.Sentence+", which can send data out"
	case from.Server != "" && from.Server == c.Tool.Server && len(c.Destinations) == 0:
		f.Severity, f.Sentence, f.Harmless = record.Info, f.Sentence+" on the same server", true
	}
	return f
}
