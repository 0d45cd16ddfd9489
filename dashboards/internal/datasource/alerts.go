package datasource

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/dashboards/internal/query"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// listRequest returns the request for alerts or incidents, with as many filters as the API supports. list.keep applies the rest.
func (r request) listRequest(at apiclient.Page) apiclient.ListRequest {
	f := r.filter()
	return apiclient.ListRequest{
		Range: r.period(), Page: at, Active: !f.states.admits(query.Resolved),
		Agent: f.agents.only(), Tool: f.tools.only(), Detector: f.detectors.only(), Severity: record.Severity(f.severities.only()),
	}
}

// until returns the end of an incident's annotation. An unresolved one runs to the edge of the chart.
func (r request) until(resolved *time.Time) time.Time {
	return *cmp.Or(resolved, &r.grafana.TimeRange.To)
}

var incidents = list[record.Incident]{
	fetch: func(ctx context.Context, r request, at apiclient.Page) (page[record.Incident], error) {
		answer, err := apiclient.Incidents.Call(ctx, r.api, r.listRequest(at))
		return page[record.Incident]{rows: answer.Incidents, next: answer.Next}, err
	},
	keep: func(f filter, i record.Incident) bool {
		return f.incidents.admits(i.ID) && f.severities.admits(string(i.Severity)) && f.states.admits(string(i.Status)) &&
			(f.agents == nil && f.environments == nil || slices.ContainsFunc(i.Agents, f.agent)) &&
			(f.tool(i.Suspect) || slices.ContainsFunc(i.Alerts, func(a record.Alert) bool { return f.tool(a.Tool) }))
	},
	columns: []column[record.Incident]{
		{name: "opened", time: func(i record.Incident) *time.Time { return &i.OpenedAt }},
		{name: "incident", text: func(i record.Incident) string { return i.ID }},
		{name: "severity", text: func(i record.Incident) string { return string(i.Severity) }},
		{name: "status", text: func(i record.Incident) string { return string(i.Status) }},
		{name: "stage", text: func(i record.Incident) string { return string(i.Stage) }},
		{name: "agents", text: func(i record.Incident) string { return agentNames(i.Agents) }},
		{name: "tool", text: func(i record.Incident) string { return escapeTool(i.Suspect) }},
		{name: "title", text: func(i record.Incident) string { return i.Title }},
		{name: "team", text: func(i record.Incident) string { return i.Team }},
		{name: "alerts", number: func(i record.Incident) *float64 { return number(i.AlertCount) }},
	},
	annotation: func(r request, i record.Incident) annotation {
		return annotation{i.OpenedAt, r.until(i.ResolvedAt), i.Title, []string{string(i.Severity), i.ID}}
	},
	caption: func(i record.Incident) string { return i.ID + ": " + i.Title },
}

func alertStatus(a record.Alert) string {
	if a.ResolvedAt == nil {
		return query.Firing
	}
	return query.Resolved
}

var alerts = list[record.Alert]{
	fetch: func(ctx context.Context, r request, at apiclient.Page) (page[record.Alert], error) {
		answer, err := apiclient.Alerts.Call(ctx, r.api,
			apiclient.AlertsRequest{ListRequest: r.listRequest(at), Incident: r.filter().incidents.only()})
		return page[record.Alert]{rows: answer.Alerts, next: answer.Next}, err
	},
	keep: func(f filter, a record.Alert) bool {
		return f.agent(a.Agent) && f.tool(a.Tool) && f.detectors.admits(a.Detector) && f.incidents.admits(a.Incident) &&
			f.severities.admits(string(a.Severity)) && f.states.admits(alertStatus(a))
	},
	columns: []column[record.Alert]{
		{name: "fired", time: func(a record.Alert) *time.Time { return &a.FiredAt }},
		{name: "severity", text: func(a record.Alert) string { return string(a.Severity) }},
		{name: "status", text: alertStatus},
		{name: "detector", text: func(a record.Alert) string { return a.Detector }},
		{name: "agent", text: func(a record.Alert) string { return query.Escape(a.Agent.Name) }},
		{name: "environment", text: func(a record.Alert) string { return query.EscapeEnvironment(a.Environment) }},
		{name: "tool", text: func(a record.Alert) string { return escapeTool(a.Tool) }},
		{name: "summary", text: func(a record.Alert) string { return a.Summary }},
		{name: "incident", text: func(a record.Alert) string { return a.Incident }},
	},
	annotation: func(_ request, a record.Alert) annotation {
		return annotation{a.FiredAt, a.FiredAt, a.Summary, []string{string(a.Severity), a.Detector}}
	},
}

var timeline = list[apiclient.Event]{
	fetch: func(ctx context.Context, r request, at apiclient.Page) (page[apiclient.Event], error) {
		ask := apiclient.TimelineRequest{Range: r.period(), Page: at, Incident: r.filter().incidents.only(), Task: r.Task}
		if names := query.Names(r.Tools); names != nil {
			if len(r.Tools) > 1 {
				return page[apiclient.Event]{}, invalid(errors.New("a timeline follows one tool, and several are selected"))
			}
			ask.Tool = names[len(names)-1]
		}
		if ask.Incident+ask.Task+ask.Tool == "" {
			return page[apiclient.Event]{notes: []string{"Choose an incident, a task or a tool."}}, nil
		}
		answer, err := apiclient.Timeline.Call(ctx, r.api, ask)
		return page[apiclient.Event]{answer.Events, answer.Next, answer.Notes}, err
	},
	keep: func(f filter, e apiclient.Event) bool { return f.severities.admits(string(e.Severity)) },
	columns: []column[apiclient.Event]{
		{name: "time", time: func(e apiclient.Event) *time.Time { return &e.At }},
		{name: "severity", text: func(e apiclient.Event) string { return string(e.Severity) }},
		{name: "event", text: func(e apiclient.Event) string { return string(e.Kind) }},
		{name: "agent", text: func(e apiclient.Event) string { return query.Escape(e.Agent.Name) }},
		{name: "tool", text: func(e apiclient.Event) string { return escapeTool(e.Tool) }},
		{name: "summary", text: func(e apiclient.Event) string { return e.Summary }},
		{name: "times", number: func(e apiclient.Event) *float64 {
			if e.Repeats == nil {
				return number(1)
			}
			return number(e.Repeats.Count)
		}},
		{name: "trace", text: func(e apiclient.Event) string {
			if e.Span == nil {
				return ""
			}
			return e.Span.Trace.String()
		}},
	},
	annotation: func(_ request, e apiclient.Event) annotation {
		return annotation{e.At, e.At, e.Summary, []string{string(e.Severity), string(e.Kind)}}
	},
}
