package investigate

import (
	"context"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

const (
	maxAlerts        = 1000
	maxEvidenceTasks = 1000
	// lookBack is how long before an incident a change of definition may be its cause.
	lookBack = 7 * 24 * time.Hour
)

// Harmful reports whether an alert's evidence is of calls that should not have run.
func Harmful(a *record.Alert) bool {
	return !detector.Named(a.Detector).OrdinaryEvidence && a.Measure == nil
}

// An incidentDetail is an incident with all its alerts, and the period and definition digests that they cover.
type incidentDetail struct {
	record.Incident
	// alerts are in order of firing. Incident.Alerts holds only a sample of them.
	alerts []record.Alert
	// period runs from the first sign of trouble to the end, or for ever.
	period  record.Period
	digests []string
}

func (in *Investigator) loadIncident(ctx context.Context, id string, n *notes) (*incidentDetail, error) {
	const maxMerges = 16
	c := &incidentDetail{}
	for hop, next := 0, id; next != "" && hop < maxMerges; hop, next = hop+1, c.MergedInto {
		found, err := in.Store.Incidents(ctx, record.Filter{ID: next, Limit: 1})
		if err != nil {
			return nil, err
		} else if len(found) == 0 {
			return nil, notFound("incident %q is not stored: toolvigil incidents lists those that are", next)
		}
		c.Incident = found[0]
	}
	if c.ID != id {
		n.add("Incident %s was merged into %s, which is shown.", id, c.ID)
	}
	var err error
	if c.alerts, err = in.alerts(ctx, record.Filter{Incident: c.ID}, n); err != nil {
		return nil, err
	}
	// With very many alerts the store returns only the latest, so add the first ones from the incident's own sample.
	for _, a := range c.Alerts {
		if !slices.ContainsFunc(c.alerts, func(b record.Alert) bool { return a.ID == b.ID }) {
			c.alerts = append(c.alerts, a)
		}
	}
	slices.SortStableFunc(c.alerts, func(a, b record.Alert) int { return a.FiredAt.Compare(b.FiredAt) })

	c.period = record.Period{From: earliest(earliest(c.Onset, c.OpenedAt), firstSign(c.alerts)), To: store.Always.To}
	if c.ResolvedAt != nil {
		c.period.To = *c.ResolvedAt
	}
	for _, a := range c.alerts {
		// A tool that is merely missing from the lock exposes no task, so its digest counts only if it is the suspect.
		if a.Digest != "" && (!a.Unpinned || a.Tool == c.Suspect) && !slices.Contains(c.digests, a.Digest) && len(c.digests) < maxChanges {
			c.digests = append(c.digests, a.Digest)
		}
	}
	return c, nil
}

// alerts returns the latest alerts that match, in order of firing.
func (in *Investigator) alerts(ctx context.Context, f record.Filter, n *notes) ([]record.Alert, error) {
	f.Limit = maxAlerts + 1
	alerts, err := in.Store.Alerts(ctx, f)
	if len(alerts) > maxAlerts {
		alerts = alerts[:maxAlerts]
		n.add("There are more than %d alerts, and only the latest were read.", maxAlerts)
	}
	slices.Reverse(alerts)
	return alerts, err
}

// firstSign returns the earliest time that alerts point to, or zero.
func firstSign(alerts []record.Alert) (first time.Time) {
	for _, a := range alerts {
		first = earliest(first, earliest(a.Onset, a.FiredAt))
		for _, e := range a.Evidence {
			first = earliest(first, e.At)
		}
	}
	return first
}

// evidence returns the evidence of the alerts for which Harmful(alert) == harmful.
func (c *incidentDetail) evidence(harmful bool) []record.Evidence {
	var all []record.Evidence
	for i := range c.alerts {
		if Harmful(&c.alerts[i]) == harmful {
			all = append(all, c.alerts[i].Evidence...)
		}
	}
	return all
}

// harmfulTraces returns the traces of all the incident's harmful calls, and of the rest of its evidence of harm.
func (in *Investigator) harmfulTraces(ctx context.Context, c *incidentDetail) ([]record.TraceID, error) {
	traces, err := in.Store.HarmfulTraces(ctx, &c.Incident)
	cited, _ := tracesOf(c.evidence(true))
	return append(traces, cited...), err
}

// tools returns the suspect, and then the others that alerts found fault with.
func (c *incidentDetail) tools() []string {
	var tools []string
	add := func(t record.Tool) {
		if t.Name != "" && !slices.ContainsFunc(tools, func(have string) bool { return namesTool(have, t) }) {
			tools = append(tools, t.String())
		}
	}
	add(c.Suspect)
	for i := range c.alerts {
		if a := &c.alerts[i]; !Harmful(a) && !a.Unpinned && (a.Server != "" || a.Tool.Name != c.Suspect.Name) {
			add(a.Tool)
		}
	}
	return tools
}

// namesTool reports whether text, as NAME or SERVER/NAME, names a tool.
func namesTool(text string, t record.Tool) bool { return text == t.Name || text == t.String() }

func tracesOf(evidence []record.Evidence) (traces []record.TraceID, p record.Period) {
	for _, e := range evidence {
		traces, p = append(traces, e.Trace), p.Cover(record.Period{From: e.At, To: e.At})
	}
	return traces, p
}

// TasksOf returns the tasks that hold some spans, oldest first.
func (in *Investigator) TasksOf(ctx context.Context, evidence []record.Evidence) ([]*store.TaskRow, error) {
	if len(evidence) == 0 {
		return nil, nil
	}
	traces, p := tracesOf(evidence)
	// One trace can serve many tasks, so there may be more rows than spans.
	tasks, err := in.Store.KnownTasks(ctx, store.Scope{Period: p.Widen(time.Second), Traces: traces}, len(evidence)+maxEvidenceTasks)
	index, wanted := bySpan(tasks), map[*store.TaskRow]bool{}
	for _, e := range evidence {
		wanted[taskOf(e, index, tasks)] = true
	}
	return slices.DeleteFunc(tasks, func(t *store.TaskRow) bool { return !wanted[t] }), err
}

// taskOf finds a span's task. A row does not point to every span, so failing
// that it takes the task of the same trace that was running at the time.
func taskOf(e record.Evidence, index map[record.Ref]*store.TaskRow, tasks []*store.TaskRow) *store.TaskRow {
	if t := index[e.Ref]; t != nil {
		return t
	}
	for _, t := range tasks {
		if within(e.At, record.Period{From: t.Start, To: t.End}) && slices.Contains(t.Traces, e.Trace) {
			return t
		}
	}
	return nil
}
