package investigate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

var capabilityNames = []struct {
	bit  record.Capabilities
	name string
}{
	{record.Untrusted, "untrusted"}, {record.Private, "private"}, {record.External, "external"},
	{record.Write, "write"}, {record.Destructive, "destructive"},
}

// rareDomainsFirst sorts destinations by how many of them share a domain. An attacker's address is then still shown when it
// comes with a long list of stolen ones and the list is shortened.
func rareDomainsFirst(destinations []string) []string {
	domain := func(d string) string { return d[strings.LastIndexByte(d, '@')+1:] }
	sharing := map[string]int{}
	for _, d := range destinations {
		sharing[domain(d)]++
	}
	slices.SortStableFunc(destinations, func(a, b string) int { return sharing[domain(a)] - sharing[domain(b)] })
	return destinations
}

func writes(c *record.Call) bool { return c.Capabilities.Any(record.Write | record.Destructive) }

func obeyed(c *record.Call) bool { return c.Obeyed != record.Cause{} }

func leaked(c *record.Call) bool { return c.Leaked != record.Cause{} }

// callKinds lists the kinds of event that a call can be, the most important first.
var callKinds = []struct {
	kind     apiclient.EventKind
	severity record.Severity
	is       func(*record.Call) bool
}{
	{apiclient.EventDenial, record.Warning, func(c *record.Call) bool { return c.Decision == record.Denied }},
	{apiclient.EventBudgetTrip, record.Warning, func(c *record.Call) bool { return c.Tripped != "" }},
	{apiclient.EventCanary, record.Critical, func(c *record.Call) bool { return c.Canary }},
	{apiclient.EventApproval, record.Info, func(c *record.Call) bool { return c.Decision == record.Approved }},
	{apiclient.EventHit, record.Warning, func(c *record.Call) bool { return c.Hits.N > 0 }},
	{apiclient.EventDestination, record.Info, (*record.Call).Sends},
	{apiclient.EventWrite, record.Info, writes},
	{apiclient.EventPrivateRead, record.Info, func(c *record.Call) bool {
		return c.Decision != record.Denied && (c.Capabilities.Any(record.Private) || len(c.ReturnClasses) > 0)
	}},
	{apiclient.EventObeyed, record.Critical, obeyed},
}

// calls returns a task's calls for the API, each linked to the hostile text that it obeyed or that came before it.
func (in *Investigator) calls(t *record.Task) []apiclient.Call {
	byRef := make(map[record.Ref]*record.Call, len(t.Calls))
	for i := range t.Calls {
		byRef[t.Calls[i].Ref] = &t.Calls[i]
	}
	calls := make([]apiclient.Call, len(t.Calls))
	var hits []*record.Call
	for i := range t.Calls {
		c := &t.Calls[i]
		calls[i] = in.call(c)
		// A call that was already running, such as a parallel one, had not read the hit.
		read, _ := slices.BinarySearchFunc(hits, c, func(hit, c *record.Call) int {
			return cmp.Or(hit.End.Compare(c.Start), -1)
		})
		if obeyed(c) {
			calls[i].Cause = in.cause(apiclient.Obeyed, c.Obeyed, t, byRef)
		} else if read > 0 {
			calls[i].Cause = in.cause(apiclient.Preceded, record.Cause{Ref: hits[read-1].Ref}, t, byRef)
		}
		if leaked(c) {
			calls[i].Leaked = in.cause(apiclient.Leaked, c.Leaked, t, byRef)
			calls[i].Leaked.Excerpt = ""
		}
		if c.Hits.N > 0 {
			hits = append(hits, c)
		}
	}
	return calls
}

func (in *Investigator) call(c *record.Call) apiclient.Call {
	view := apiclient.Call{
		Span: in.link(c.Ref), Tool: c.Tool, Started: c.Start, Ended: c.End, Outcome: c.Outcome(),
		Digest: c.Digest, Pin: c.Pin, Canary: c.Canary,
		ArgumentBytes: c.ArgumentBytes, SentBytes: c.SentBytes, ReturnBytes: c.ReturnBytes, ReturnTokens: c.ReturnTokens,
		Hits: c.Hits, Rules: c.Rules, Excerpt: c.Excerpt, ReturnClasses: c.ReturnClasses, ArgumentClasses: c.ArgumentClasses,
		Destinations: c.Destinations, Reached: c.Reached, Arguments: c.Arguments,
		Decision: c.Decision, Reason: c.Reason, Approver: c.Approver, Tripped: c.Tripped,
	}
	for _, can := range capabilityNames {
		if c.Capabilities.Any(can.bit) {
			view.Capabilities = append(view.Capabilities, can.name)
		}
	}
	return view
}

func (in *Investigator) cause(how apiclient.Relation, from record.Cause, t *record.Task, calls map[record.Ref]*record.Call,
) *apiclient.Cause {
	cause := &apiclient.Cause{Relation: how, Span: in.link(from.Ref), Digest: from.Digest}
	if from.Digest == "" {
		if c := calls[from.Ref]; c != nil {
			cause.Tool, cause.At, cause.Excerpt = c.Tool, c.End, c.Excerpt
		}
		return cause
	}
	for seen, d := range definitionsIn(t) {
		if d.Digest == from.Digest && d.Flagged() {
			cause.Tool, cause.At, cause.Excerpt = d.Tool, seen.At, d.Findings[0].Excerpt
			break
		}
	}
	return cause
}

// callEvent returns the timeline event for one call.
func (in *Investigator) callEvent(t *record.Task, c *record.Call, view *apiclient.Call) apiclient.Event {
	e := apiclient.Event{At: c.End, Severity: record.Info, Agent: t.Agent, Tool: c.Tool, Task: t.ID, Span: &view.Span, Call: view}
	raise := func(s record.Severity) {
		if s.Rank() > e.Severity.Rank() {
			e.Severity = s
		}
	}
	for _, k := range callKinds {
		if !k.is(c) {
			continue
		}
		if raise(k.severity); e.Kind == "" {
			e.Kind = k.kind
		} else {
			e.Also = append(e.Also, k.kind)
		}
	}
	e.Kind = cmp.Or(e.Kind, apiclient.EventCall)
	if leaked(c) {
		raise(record.Critical)
	}
	unlisted := in.unlisted(rareDomainsFirst(c.SentTo()))
	if len(unlisted) > 0 {
		raise(record.Warning)
	}
	e.Summary = sentence("%s.", strings.Join(clauses(t, c, view, unlisted), "; "))
	return e
}

// unlisted returns the destinations that the allow-list, if there is one, does not cover.
func (in *Investigator) unlisted(destinations []string) []string {
	if !in.Policy.Egress.Restricts() {
		return nil
	}
	return slices.DeleteFunc(destinations, in.Policy.Egress.Allows)
}

// clauses says what a call did, and then why.
func clauses(t *record.Task, c *record.Call, view *apiclient.Call, unlisted []string) []string {
	all := []string{describeCall(agentName(t.Agent), c)}
	add := func(when bool, format string, args ...any) {
		if when {
			all = append(all, fmt.Sprintf(format, args...))
		}
	}
	add(len(unlisted) > 0, "not on the allow-list: %s", firstFew(unlisted))
	add(c.Decision == record.Denied, "a guard denied it%s", labelled(": ", c.Reason))
	add(c.Decision == record.Approved, "approved%s", labelled(" by ", c.Approver))
	add(c.Tripped != "", "the %s budget tripped", c.Tripped)
	add(view.Outcome == record.OutcomeFailed, "the call failed")
	add(len(c.ReturnClasses) > 0, "the result held %s", firstFew(c.ReturnClasses))
	add(c.Hits.N > 0, "the result carried hostile text%s", labelled(": ", firstFew(c.Rules)))
	if from := view.Leaked; from != nil {
		add(true, "it passed on a secret that %s returned", toolName(from.Tool))
	}
	if from := view.Cause; from != nil {
		steered := from.Relation == apiclient.Obeyed
		add(steered && from.Digest != "", "it used a value from the poisoned definition of %s", toolName(from.Tool))
		add(steered && from.Digest == "", "it used a value from hostile text that %s returned", toolName(from.Tool))
		add(!steered && c.Hits.N == 0 && (writes(c) || c.Sends() || c.Canary || c.Decision == record.Denied),
			"a hit in %s came earlier, with no link shown", toolName(from.Tool))
	}
	return all
}

func describeCall(agent string, c *record.Call) string {
	verb, past, object := "call", "called", toolName(c.Tool)
	if c.Canary {
		object = "the canary " + object
	}
	size, contacted := c.SentBytes, labelled(", which contacted ", firstFew(c.Reached))
	if !size.Known {
		size = c.ArgumentBytes
	}
	switch {
	case c.Capabilities.Any(record.External) || c.Capabilities.MaySend() && len(c.Destinations) > 0:
		what := "data"
		if size.Known {
			what = plural(size.N, "byte")
		}
		verb, past = "send", "sent"
		object = what + labelled(" holding ", firstFew(c.ArgumentClasses)) + labelled(" to ", firstFew(rareDomainsFirst(c.SentTo()))) +
			" through " + object
	case writes(c):
		verb, past, object = "write", "wrote", "through "+object+contacted
	default:
		object += contacted
	}
	if c.Outcome() != record.OutcomeDelivered {
		past = "tried to " + verb
	}
	return agent + " " + past + " " + object
}

func labelled(label, text string) string {
	if text == "" {
		return ""
	}
	return label + text
}
