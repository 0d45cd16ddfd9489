package assemble

import (
	"cmp"
	"slices"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Additions hold late spans that report calls which are already stored, keyed by the stored call's span.
type Additions struct {
	calls  map[record.Ref]*invocation
	models map[record.Ref]reports
}

// Concern reports whether there is anything to add to a span's call.
func (a Additions) Concern(ref record.Ref) bool { return a.calls[ref] != nil || a.models[ref] != nil }

// Amend returns the task with what the further reports know of its calls. Each
// call keeps its span and its times, and adding the same again changes nothing.
func (a Additions) Amend(t record.Task) record.Task {
	t.Calls, t.ModelCalls = slices.Clone(t.Calls), slices.Clone(t.ModelCalls)
	leading := a.calls[t.Lead]
	for i := range t.Calls {
		if call := a.calls[t.Calls[i].Ref]; call != nil {
			if call.addTo(&t.Calls[i]); call == leading {
				leading = nil
			}
		}
	}
	// The task's Lead may be an inner span of a call whose outer spans are not in this page of the trace.
	for i := 0; leading != nil && i < len(t.Calls); i++ {
		if c := &t.Calls[i]; sameTool(c.Tool.Name, leading.tool().Name) && !c.Start.After(t.FirstSeen) {
			agent, tool := c.Agent, c.Tool
			leading.addTo(c)
			c.Agent, c.Tool, leading = agent, tool, nil
		}
	}
	priced := slices.ContainsFunc(t.ModelCalls, func(m record.ModelCall) bool { return m.Input.Known || m.Output.Known })
	for i := range t.ModelCalls {
		m := &t.ModelCalls[i]
		r := a.models[m.Ref]
		m.Failed, m.Finish = max(m.Failed, r.failed()), cmp.Or(m.Finish, outermost(r, func(n *node) record.Finish { return n.Finish }))
		if usage := r.usage(); usage.Known() && !m.Input.Known && !m.Output.Known {
			if !priced { // Any total so far came from a run's span, not from model calls.
				t.Usage, priced = record.Usage{}, true
			}
			m.Input, m.Output, t.Usage = usage.Input, usage.Output, t.Usage.Plus(usage)
		}
	}
	return t
}

// addTo merges the call into a stored one. The stored call counts as one more report, since some of its spans may
// not be loaded.
func (call *invocation) addTo(stored *record.Call) {
	var seen record.Call
	call.call(stored.Agent, &seen)
	both := invocation{reports: reports{
		{Span: &record.Span{Report: seen.Report}}, {Span: &record.Span{Report: stored.Report}},
	}}
	both.merge(&stored.Report)
	stored.Agent, stored.Tool, stored.Failed = seen.Agent, seen.Tool, max(stored.Failed, seen.Failed)
	for _, host := range seen.Reached {
		if !slices.Contains(stored.Reached, host) {
			stored.Reached = append(slices.Clip(stored.Reached), host)
		}
	}
	if seen.SentBytes.N > stored.SentBytes.N || !stored.SentBytes.Known {
		stored.SentBytes = seen.SentBytes
	}
}
