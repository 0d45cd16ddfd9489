package investigate

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

// unobservedReasons explains each label of an unobserved store.Outflow.
var unobservedReasons = map[string]string{
	"arguments":   "its arguments were not inspected",
	"destination": "nothing names where it sent",
	"undeclared":  "its capabilities are undeclared, and no request under it was traced",
}

// An outflowQuestion is the scope of a WhatLeft request. trouble is when the first sign of an attack appeared, or zero.
type outflowQuestion struct {
	scope   store.Scope
	title   string
	trouble time.Time
	// agents are those that the alerts name.
	agents []record.Agent
}

// WhatLeft returns the data that was sent out, or that a guard stopped.
func (in *Investigator) WhatLeft(ctx context.Context, r apiclient.WhatLeftRequest, w Window,
) (response apiclient.WhatLeftResponse, err error) {
	if n, err := countSubjects(r.Incident, r.Tool); n > 1 || err != nil {
		return response, cmp.Or(err, invalid("ask what left in an incident or after a tool, not both"))
	}
	caveats, frame := notes{}, in.outflowOfPeriod
	if r.Incident != "" {
		frame = in.outflowOfIncident
	}
	q, err := frame(ctx, r, &caveats)
	if err != nil {
		return response, err
	}
	response = apiclient.WhatLeftResponse{Title: q.title, Totals: []apiclient.FlowTotal{}, Flows: []apiclient.Flow{},
		Unobserved: []apiclient.Unobserved{}}
	var flows []store.Flow
	var outflows []store.Outflow
	err = inParallel(func() (err error) {
		flows, err = in.Store.Flows(ctx, q.scope, w.Offset, w.Limit)
		return err
	}, func() (err error) {
		outflows, err = in.Store.Outflows(ctx, q.scope, maxRows+1)
		return err
	})
	if err != nil {
		return response, err
	}
	for _, f := range flows {
		response.Flows = append(response.Flows, in.flow(f))
	}
	if len(outflows) > maxRows {
		caveats.add("More tools had unobserved calls than are listed.")
	}
	for _, o := range outflows[:min(len(outflows), maxRows)] {
		if o.Unobserved {
			response.Unobserved = append(response.Unobserved,
				apiclient.Unobserved{Agent: o.Agent, Tool: o.Tool, Calls: o.Calls, Why: unobservedReasons[o.Label]})
		} else {
			volume := apiclient.Volume{Calls: o.Calls, Bytes: o.Bytes, Sized: o.Sized}
			response.Totals = append(response.Totals, apiclient.FlowTotal{Outcome: record.Outcome(o.Label), Volume: volume})
		}
	}
	if response.LastKnownGood, err = in.lastKnownGood(ctx, q); err != nil {
		return response, err
	} else if response.LastKnownGood == nil && !q.trouble.IsZero() {
		caveats.add("Nothing is stored from before the first sign of trouble, at %s, so it may have begun earlier.", clock(q.trouble))
	}
	if response.Coverage, err = in.coverage(ctx, q.scope.Period, &caveats); err != nil {
		return response, err
	}
	err = in.noteGaps(ctx, q.scope, &caveats)
	response.Notes = caveats
	return response, err
}

func (in *Investigator) flow(f store.Flow) apiclient.Flow {
	sources := make([]record.Tool, len(f.SourceTools))
	for i, name := range f.SourceTools {
		sources[i] = record.Tool{Server: f.SourceServers[i], Name: name}
	}
	return apiclient.Flow{
		Agent: f.Agent, Tool: f.Tool, Outcome: record.Outcome(f.Outcome), Sources: sources,
		Destinations: rareDomainsFirst(append([]string{}, f.Destinations...)), Classes: append([]string{}, f.Classes...),
		Steered: f.Steered, Leaked: f.Leaked, Volume: apiclient.Volume{Calls: f.Calls, Bytes: f.Bytes, Sized: f.Sized},
		Tasks: f.Tasks, First: f.First.At, Last: f.Last, Task: f.First.Task, Span: in.link(f.First.Ref),
	}
}

func (in *Investigator) outflowOfIncident(ctx context.Context, r apiclient.WhatLeftRequest, n *notes) (q outflowQuestion, err error) {
	c, err := in.loadIncident(ctx, r.Incident, n)
	if err != nil {
		return q, err
	}
	if q.scope, err = in.incidentScope(ctx, c); err != nil {
		return q, err
	}
	q.title, q.trouble, q.agents = sentence("What left in incident %s: %s", c.ID, c.Title), q.scope.Period.From, c.Agents
	q.scope.Period, q.scope.Agent = periodOf(r.Range, q.scope.Period), r.Agent
	if q.scope.Traces, err = in.harmfulTraces(ctx, c); err != nil {
		return q, err
	}
	switch subject := subjectOf(q.scope); {
	case subject != "":
		n.add("This covers the tasks that the alerts point to, and those that %s. Much of what they sent may be ordinary work.", subject)
	case len(q.scope.Traces) > 0:
		n.add("The incident has no suspect tool, so this covers only the tasks that its alerts point to.")
	default:
		if len(c.Agents) == 1 {
			q.scope.Agent = cmp.Or(r.Agent, c.Agents[0].Name)
		}
		n.add("The incident points to no tool and no task, so this covers all that %s sent in its time.", cmp.Or(q.scope.Agent, "the fleet"))
	}
	return q, nil
}

func (in *Investigator) outflowOfPeriod(ctx context.Context, r apiclient.WhatLeftRequest, n *notes) (q outflowQuestion, err error) {
	const defaultPeriod = 24 * time.Hour
	q.scope = store.Scope{Period: periodOf(r.Range, store.Always), Agent: r.Agent, Tool: r.Tool}
	if r.Tool == "" && r.From.IsZero() {
		q.scope.Period.From = earliest(in.Now, r.To).Add(-defaultPeriod)
	}
	q.title = sentence("What left %s%s", cmp.Or(r.Agent, "the fleet"), labelled(" through or after ", r.Tool))
	alerts, err := in.alerts(ctx, record.Filter{From: q.scope.Period.From, To: q.scope.Period.To, Agent: r.Agent, Severity: record.Warning}, n)
	if r.Tool != "" {
		alerts = about(r.Tool, alerts)
	}
	for _, a := range alerts {
		q.agents = append(q.agents, a.Agent)
	}
	q.trouble = firstSign(alerts).Truncate(time.Minute)
	return q, err
}

// lastKnownGood returns the start of the last whole minute before the trouble
// in which one of its agents called a tool.
func (in *Investigator) lastKnownGood(ctx context.Context, q outflowQuestion) (*time.Time, error) {
	if q.trouble.IsZero() {
		return nil, nil
	}
	before := record.Period{From: q.trouble.Add(-lookBack), To: q.trouble.Add(-time.Minute)}
	uses, err := in.Store.ToolSpells(ctx, store.Scope{Period: before, Agent: q.scope.Agent}, maxVersionRows)
	if i := slices.IndexFunc(uses, func(s store.ToolSpell) bool { return slices.Contains(q.agents, s.Agent) }); i >= 0 {
		return &uses[i].Last, nil
	}
	return nil, err
}

// noteGaps adds a note for each telemetry_gap alert in the scope, since what was sent during a gap is unknown.
func (in *Investigator) noteGaps(ctx context.Context, scope store.Scope, n *notes) error {
	const shown = 5
	gaps, err := in.Store.Alerts(ctx,
		record.Filter{From: scope.Period.From, To: scope.Period.To, Agent: scope.Agent, Detector: "telemetry_gap", Limit: shown + 1})
	for _, gap := range gaps[:min(len(gaps), shown)] {
		n.add("Telemetry of %s had a gap from %s, and what left then is unknown.", agentName(gap.Agent), clock(earliest(gap.Onset, gap.FiredAt)))
	}
	if len(gaps) > shown {
		n.add("There were earlier gaps too: see the telemetry_gap alerts.")
	}
	return err
}
