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

// maxDetailBytes keeps long arguments or a long description from swamping the timeline.
const maxDetailBytes = 600

func timeline(t apiclient.TimelineResponse) *report {
	r := &report{title: t.Title, notes: t.Notes, truncated: t.Next != ""}
	r.sheet = header(`at kind also severity summary agent environment server tool task trace_id span_id url count until
		digest outcome destinations argument_classes excerpt arguments cause cause_trace_id cause_span_id changes`)
	if t.Incident != nil {
		r.fields = incidentFields(t.Incident)
	}
	if len(t.Events) == 0 {
		r.fields = append(r.fields, field{"Events", "none"})
	}
	for i := range t.Events {
		e := &t.Events[i]
		r.entries = append(r.entries,
			entry{at: e.At, severity: string(e.Severity), kind: string(e.Kind), summary: e.Summary, details: details(e), span: e.Span})
		r.sheet = append(r.sheet, eventCells(e))
	}
	return r
}

func incidentFields(inc *record.Incident) []field {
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
	return nonEmpty(
		field{"Severity", string(inc.Severity)},
		field{"Status", words(cmp.Or(string(inc.Resolution), string(inc.Status)))},
		field{"Stage", words(string(inc.Stage))},
		field{"Suspect", inc.Suspect.String()},
		field{"Agents", counted(record.Names{Names: each(inc.Agents, record.AgentLabel), Count: inc.AgentCount})},
		field{"Team", inc.Team},
		field{"Began", readableTime(inc.Onset)},
		field{"Reopened", inc.ReopenReason},
		field{"Harmful calls", calls},
		field{"Past a block", bypassed},
		field{"Delivered to", counted(i.DeliveredTo)},
		field{"Denied to", counted(i.DeniedTo)},
		field{"Failed to", counted(i.FailedTo)},
		field{"Other destinations", list(i.OtherDestinations())},
		field{"Users", counted(i.Users)},
		field{"Rotate", list(i.Secrets)},
		field{"Not seen", unseen},
		field{"Incomplete", partial},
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
func details(e *apiclient.Event) []field {
	var all []field
	if n := e.Repeats; n != nil {
		times := number(n.Count) + " times"
		if n.Tasks > 1 {
			times += " in " + number(n.Tasks) + " tasks"
		}
		all = append(all, field{"in all", times + ", until " + readableTime(n.Until)})
	}
	if d := e.Definition; d != nil {
		all = append(all, changeFields(d)...)
	}
	if c := e.Call; c != nil {
		all = append(all, field{"excerpt", c.Excerpt}, field{"arguments", c.Arguments})
		if c.Cause != nil && c.Cause.Relation == apiclient.Obeyed {
			all = append(all, field{"obeyed", strings.TrimSpace(spanIDs(&c.Cause.Span) + " " + readableTime(c.Cause.At))})
		}
	}
	for i := range all {
		if len(all[i].value) > maxDetailBytes {
			all[i].value = safetext.Bound(all[i].value, maxDetailBytes)
		}
	}
	return nonEmpty(all...)
}

func changeFields(d *apiclient.DefinitionChange) (all []field) {
	for _, change := range d.Changes {
		all = append(all, field{"change", change.Summary})
		// A flagged passage is in the diff of its text already.
		if change.Kind == string(catalogue.KindFlagged) && slices.ContainsFunc(d.Changes, func(other apiclient.Difference) bool {
			return other.Kind == string(catalogue.KindProse) && other.Path == change.Path
		}) {
			continue
		}
		for _, line := range change.Detail {
			all = append(all, field{"text", line})
		}
	}
	if len(all) > 0 {
		return all
	}
	for _, f := range d.Findings {
		all = append(all, field{"finding", f.Rule + " at " + f.Path + ": " + f.Excerpt})
	}
	return all
}

func eventCells(e *apiclient.Event) []string {
	repeats, c, changes := cmp.Or(e.Repeats, &apiclient.Repeats{Count: 1}), cmp.Or(e.Call, &apiclient.Call{}), ""
	digest, cause := c.Digest, []string{"", "", ""}
	if d := e.Definition; d != nil {
		digest, changes = d.Digest, strings.Join(each(changeFields(d), func(f field) string { return f.value }), " | ")
	}
	if c.Cause != nil {
		cause = append([]string{string(c.Cause.Relation)}, spanCells(&c.Cause.Span)[:2]...)
	}
	also := each(e.Also, func(k apiclient.EventKind) string { return string(k) })
	return slices.Concat(
		[]string{csvTime(e.At), string(e.Kind), list(also), string(e.Severity), e.Summary, e.Agent.Name, e.Environment, e.Server, e.Tool.Name,
			e.Task},
		spanCells(e.Span),
		[]string{digits(repeats.Count), csvTime(repeats.Until), digest, string(c.Outcome),
			list(slices.Concat(c.Destinations, c.Reached)), list(c.ArgumentClasses), c.Excerpt, c.Arguments},
		cause, []string{changes})
}
