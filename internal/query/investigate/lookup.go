package investigate

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

// Lookup returns the spans whose content held a value. Only the value's fingerprint is sent to the store.
func (in *Investigator) Lookup(ctx context.Context, r apiclient.LookupRequest, w Window) (response apiclient.LookupResponse, err error) {
	value := strings.TrimSpace(r.Value)
	switch {
	case value == "":
		return response, invalid("value must be an address, a host, an id or a secret to look for")
	case in.Key == nil:
		// An empty answer would read as "it never appeared".
		return response, invalid("nothing can be looked up without the fingerprint key: set TOOLVIGIL_FINGERPRINT_KEY to the one that the " +
			"collectors use")
	}
	scope := store.Scope{Period: periodOf(r.Range, store.Always), Agent: r.Agent}
	found, err := in.Store.Appearances(ctx, scope, in.Key.ID(), in.Key.Indicator(value), w.Offset, w.Limit)
	if err != nil {
		return response, err
	}
	if response.Matches, err = in.matches(ctx, found); err != nil {
		return response, err
	}
	caveats := notes{}
	response.Coverage, err = in.fingerprintCoverage(ctx, scope, &caveats)
	if len(found) == 0 && w.Offset == 0 {
		caveats.add("No match is no proof: only a whole value matches, and only so many of a span's values are fingerprinted.")
	}
	response.Notes = caveats
	return response, err
}

func placesOf(a store.Appearance) (places []string) {
	for i, there := range []bool{a.Prompt, a.Arguments, a.Result, a.Bait} {
		if there {
			places = append(places, []string{"prompt", "arguments", "result", "hostile_text"}[i])
		}
	}
	return places
}

// matches places each span in its task.
func (in *Investigator) matches(ctx context.Context, found []store.Appearance) ([]apiclient.Match, error) {
	matches := make([]apiclient.Match, len(found))
	if len(found) == 0 {
		return matches, nil
	}
	refs, evidence := make([]record.Ref, len(found)), make([]record.Evidence, len(found))
	for i, a := range found {
		refs[i], evidence[i] = a.Ref, record.Evidence{Ref: a.Ref, At: a.At}
	}
	tasks, err := in.TasksOf(ctx, evidence)
	if err != nil {
		return nil, err
	}
	_, p := tracesOf(evidence)
	spans, err := in.Store.SpansByRef(ctx, refs, p)
	index := bySpan(tasks)
	for i, a := range found {
		m := apiclient.Match{At: a.At, Places: placesOf(a), Span: in.link(a.Ref)}
		if span := spans[a.Ref]; span != nil {
			m.Agent, m.Tool = record.Agent{Name: cmp.Or(span.Service, span.AgentName), Environment: span.Environment}, span.Tool
			if span.Kind == record.KindTool {
				m.Outcome = (&record.Call{Report: span.Report, Failed: span.Failed}).Outcome()
			}
		}
		if t := taskOf(evidence[i], index, tasks); t != nil {
			m.Agent, m.Task, m.User = t.Agent, t.ID, t.User
			// The call has what all its reporters knew, such as a guard's denial.
			if j := slices.IndexFunc(t.Calls, func(c record.Call) bool { return c.Ref == a.Ref }); j >= 0 {
				m.Tool, m.Outcome = t.Calls[j].Tool, t.Calls[j].Outcome()
			}
		}
		matches[i] = m
	}
	return matches, err
}

// fingerprintCoverage says how far back fingerprints reach, and which rows a look-up cannot search.
func (in *Investigator) fingerprintCoverage(ctx context.Context, scope store.Scope, n *notes) (apiclient.Coverage, error) {
	uses, err := in.Store.KeyUses(ctx, scope.Period)
	if err != nil {
		return apiclient.Coverage{}, err
	}
	var oldest *time.Time
	var others []string
	var unreadable uint64
	for _, use := range uses {
		if use.Key == in.Key.ID() {
			oldest = &use.Oldest
		} else if use.Spans > 0 {
			others, unreadable = append(others, use.Key), unreadable+use.Spans
		}
	}
	if oldest == nil {
		n.add("No fingerprint is stored under this key (%s), so nothing was searched.", in.Key.ID())
	} else if scope.Period.From.Before(*oldest) {
		n.add("Fingerprints reach back to %s.", clock(*oldest))
	}
	if unreadable > 0 {
		n.add("%s could not be searched, having another fingerprint key (%s) than this one (%s).", plural(unreadable, "span"),
			firstFew(others), in.Key.ID())
	}
	tasks, unsearchable, err := in.Store.UnprintedTasks(ctx, scope)
	if unsearchable > 0 {
		n.add("%s out of %d could not be searched, for want of content or of a fingerprint key.", plural(unsearchable, "task"), tasks)
	}
	return in.covering(scope.Period, oldest), err
}
