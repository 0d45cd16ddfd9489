package investigate

import (
	"cmp"
	"context"
	"slices"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// maxTimelineIncidents bounds the incidents whose actions join a task's or a tool's timeline.
const maxTimelineIncidents = 20

// addAlerts adds each alert's firing, its rise to a page and its resolution.
func (tl *timelineBuilder) addAlerts(alerts []record.Alert) {
	var events []apiclient.Event
	for i := range alerts {
		a := &alerts[i]
		e := apiclient.Event{At: a.FiredAt, Kind: apiclient.EventAlertFired, Severity: a.Severity, Agent: a.Agent, Tool: a.Tool, Task: a.Task,
			Alert: a}
		if len(a.Evidence) > 0 {
			e.Span = new(tl.link(a.Evidence[0].Ref))
		}
		e.Summary = sentence("%s fired: %s", a.Detector, a.Summary)
		if a.PagedAt != nil && a.PagedAt.After(a.FiredAt) {
			paged := e
			paged.At, paged.Kind, paged.Severity = *a.PagedAt, apiclient.EventAlertPaged, record.Critical
			paged.Summary = sentence("%s became critical: %s", a.Detector, a.Summary)
			// An alert stores only its latest summary, which may describe things that had not happened when it first fired.
			e.Severity, e.Summary = record.Warning, sentence("%s fired%s, below a page.", a.Detector, subject(a))
			events = append(events, paged)
		}
		events = append(events, e)
		if a.ResolvedAt != nil {
			e.At, e.Kind, e.Severity = *a.ResolvedAt, apiclient.EventAlertResolved, record.Info
			e.Summary = sentence("%s resolved%s.", a.Detector, subject(a))
			events = append(events, e)
		}
	}
	events = slices.DeleteFunc(events, func(e apiclient.Event) bool { return !within(e.At, tl.asked) })
	slices.SortStableFunc(events, func(a, b apiclient.Event) int { return a.At.Compare(b.At) })
	tl.add(fold(events, foldInTimeline)...)
}

func subject(a *record.Alert) string {
	return labelled(" for ", a.Agent.Name) + labelled(" on ", a.String())
}

var actionWords = map[record.ActionKind]string{
	record.ActAcknowledge: "acknowledged", record.ActSnooze: "snoozed", record.ActNote: "added a note to",
	record.ActResolve: "resolved", record.ActFalseAlarm: "declared a false alarm in", record.ActAccept: "accepted as normal",
	record.ActReopen: "reopened", record.ActWithdraw: "withdrew an exception of",
}

func (tl *timelineBuilder) addActions(inc *record.Incident) {
	for i := range inc.Actions {
		a, until := &inc.Actions[i], ""
		if a.Kind == record.ActBlock || a.Kind == record.ActUnblock {
			tl.addBlockAction(a)
			continue
		}
		if a.Until != nil {
			until = " until " + clock(*a.Until)
		}
		tl.add(apiclient.Event{
			At: a.At, Kind: apiclient.EventAction, Severity: record.Info, Action: a,
			Summary: sentence("%s %s incident %s%s%s", a.By, cmp.Or(actionWords[a.Kind], string(a.Kind)), inc.ID, until,
				cmp.Or(labelled(": ", a.Note), ".")),
		})
	}
}

// addAlertsAndActions also adds what people did about the alerts' incidents.
func (tl *timelineBuilder) addAlertsAndActions(ctx context.Context, alerts []record.Alert) error {
	tl.addAlerts(alerts)
	var ids []string
	for _, a := range slices.Backward(alerts) {
		if a.Incident != "" && !slices.Contains(ids, a.Incident) {
			ids = append(ids, a.Incident)
		}
	}
	if len(ids) > maxTimelineIncidents {
		ids = ids[:maxTimelineIncidents]
		tl.notes.add("Operators' actions are shown only for the latest %d incidents.", maxTimelineIncidents)
	}
	for _, id := range ids {
		found, err := tl.Store.Incidents(ctx, record.Filter{ID: id, Limit: 1})
		if err != nil {
			return err
		}
		// The incident that took over a merged one has its actions too.
		if len(found) > 0 && !slices.Contains(ids, found[0].MergedInto) {
			tl.addActions(&found[0])
		}
	}
	return nil
}
