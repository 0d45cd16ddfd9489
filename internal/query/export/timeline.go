package export

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// maxDetailBytes keeps a page of arguments or a long description from burying the story.
const maxDetailBytes = 600

func timeline(t apiclient.TimelineResponse) *report {
	r := &report{title: t.Title, notes: t.Notes, cut: t.Next != "", sheet: header(`at kind also severity summary agent environment server tool task
		trace_id span_id url count until digest outcome destinations argument_classes excerpt arguments cause cause_trace_id cause_span_id changes`)}
	if t.Incident != nil {
		r.facts = incidentFacts(t.Incident)
	}
	if len(t.Events) == 0 {
		r.facts = append(r.facts, fact{"Events", "none"})
	}
	for i := range t.Events {
		e := &t.Events[i]
		r.entries = append(r.entries, entry{at: e.At, severity: string(e.Severity), kind: string(e.Kind), summary: e.Summary, details: details(e), span: e.Span})
		r.sheet = append(r.sheet, eventCells(e))
	}
	return r
}

func incidentFacts(inc *record.Incident) []fact {
	i := inc.Impact
	var calls, bypassed, unseen, partial string
	if i.Delivered+i.Denied+i.Failed > 0 {
		calls = fmt.Sprintf("%d went through, %d denied, %d failed", i.Delivered, i.Denied, i.Failed)
	}
	if i.Bypassed > 0 {
		bypassed = fmt.Sprintf("%d of the calls", i.Bypassed)
	}
	if i.Uninspected > 0 {
		unseen = fmt.Sprintf("the arguments of %d of the calls, which may have held any secret", i.Uninspected)
	}
	if !i.Complete {
		partial = "not every call was counted, so there may be more calls, destinations and secrets"
	}
	sorted := slices.Concat(i.DeliveredTo.Names, i.DeniedTo.Names, i.FailedTo.Names)
	unsorted := slices.DeleteFunc(slices.Clone(i.Destinations), func(d string) bool { return slices.Contains(sorted, d) })
	return stated(
		fact{"Severity", string(inc.Severity)},
		fact{"Status", words(cmp.Or(string(inc.Resolution), string(inc.Status)))},
		fact{"Stage", words(string(inc.Stage))},
		fact{"Suspect", inc.Suspect.String()},
		fact{"Agents", counted(record.Names{Names: each(inc.Agents, record.AgentLabel), Count: inc.AgentCount})},
		fact{"Team", inc.Team},
		fact{"Began", stamp(inc.Onset)},
		fact{"Reopened", inc.ReopenReason},
		fact{"Harmful calls", calls},
		fact{"Past a block", bypassed},
		fact{"Delivered to", counted(i.DeliveredTo)},
		fact{"Denied to", counted(i.DeniedTo)},
		fact{"Failed to", counted(i.FailedTo)},
		fact{"Other destinations", list(unsorted)},
		fact{"Users", counted(i.Users)},
		fact{"Rotate", list(i.Secrets)},
		fact{"Not seen", unseen},
		fact{"Incomplete", partial},
	)
}

// counted lists every name, and says how many more there are.
func counted(n record.Names) string {
	if more := n.Count - len(n.Names); more > 0 {
		return fmt.Sprintf("%s and %d more", list(n.Names), more)
	}
	return list(n.Names)
}

// details returns what a reader wants under an event's summary.
func details(e *apiclient.Event) []fact {
	var all []fact
	if n := e.Repeats; n != nil {
		times := number(n.Count) + " times"
		if n.Tasks > 1 {
			times += " in " + number(n.Tasks) + " tasks"
		}
		all = append(all, fact{"in all", times + ", until " + stamp(n.Until)})
	}
	if d := e.Definition; d != nil {
		all = append(all, changeFacts(d)...)
	}
	if c := e.Call; c != nil {
		all = append(all, fact{"excerpt", c.Excerpt}, fact{"arguments", c.Arguments})
		if c.Cause != nil && c.Cause.Relation == apiclient.Obeyed {
			all = append(all, fact{"obeyed", strings.TrimSpace(spanIDs(&c.Cause.Span) + " " + stamp(c.Cause.At))})
		}
	}
	for i := range all {
		if len(all[i].value) > maxDetailBytes {
			all[i].value = safetext.Bound(all[i].value, maxDetailBytes)
		}
	}
	return stated(all...)
}

func changeFacts(d *apiclient.DefinitionChange) (all []fact) {
	for _, change := range d.Changes {
		all = append(all, fact{"change", change.Summary})
		// A flagged passage is in the diff of its text already.
		if change.Kind == string(catalogue.KindFlagged) && slices.ContainsFunc(d.Changes, func(other apiclient.Difference) bool {
			return other.Kind == string(catalogue.KindProse) && other.Path == change.Path
		}) {
			continue
		}
		for _, line := range change.Detail {
			all = append(all, fact{"text", line})
		}
	}
	if len(all) > 0 {
		return all
	}
	for _, f := range d.Findings {
		all = append(all, fact{"finding", f.Rule + " at " + f.Path + ": " + f.Excerpt})
	}
	return all
}

func eventCells(e *apiclient.Event) []string {
	repeats, c, changes := cmp.Or(e.Repeats, &apiclient.Repeats{Count: 1}), cmp.Or(e.Call, &apiclient.Call{}), ""
	digest, cause := c.Digest, []string{"", "", ""}
	if d := e.Definition; d != nil {
		digest, changes = d.Digest, strings.Join(each(changeFacts(d), func(f fact) string { return f.value }), " | ")
	}
	if c.Cause != nil {
		cause = append([]string{string(c.Cause.Relation)}, spanCells(&c.Cause.Span)[:2]...)
	}
	also := each(e.Also, func(k apiclient.EventKind) string { return string(k) })
	return slices.Concat(
		[]string{instant(e.At), string(e.Kind), list(also), string(e.Severity), e.Summary, e.Agent.Name, e.Environment, e.Server, e.Tool.Name, e.Task},
		spanCells(e.Span),
		[]string{digits(repeats.Count), instant(repeats.Until), digest, string(c.Outcome),
			list(slices.Concat(c.Destinations, c.Reached)), list(c.ArgumentClasses), c.Excerpt, c.Arguments},
		cause, []string{changes})
}
