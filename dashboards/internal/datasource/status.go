package datasource

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/dashboards/internal/query"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// fromStatus makes a list out of the server's status, which has no range and no pages.
func fromStatus[T any](rows func(record.Status) []T) func(context.Context, request, apiclient.Page) (page[T], error) {
	return func(ctx context.Context, r request, _ apiclient.Page) (page[T], error) {
		status, err := apiclient.Status.Call(ctx, r.api, struct{}{})
		return page[T]{rows: rows(status)}, err
	}
}

type agent = record.AgentStatus

var agents = list[agent]{
	fetch: fromStatus(func(s record.Status) []agent { return s.Agents }),
	keep:  func(f filter, a agent) bool { return f.agent(a.Agent) },
	columns: []column[agent]{
		{name: "agent", text: func(a agent) string { return query.Escape(a.Name) }},
		{name: "environment", text: func(a agent) string { return query.EscapeEnvironment(a.Environment) }},
		{name: "last seen", time: func(a agent) *time.Time { return a.LastSeen }},
		{name: "tasks", number: func(a agent) *float64 { return number(a.Tasks) }},
		{name: "calls", number: func(a agent) *float64 { return number(a.Invocations) }},
		{name: "input tokens", number: func(a agent) *float64 { return count(a.InputTokens) }},
		{name: "output tokens", number: func(a agent) *float64 { return count(a.OutputTokens) }},
		{name: "running", number: func(a agent) *float64 { return number(a.Running) }},
		{name: "running tokens", number: func(a agent) *float64 { return count(a.RunningTokens) }},
		{name: "dialects", text: func(a agent) string { return strings.Join(a.Dialects, ", ") }},
	},
}

type agentDetector struct {
	record.Agent
	record.Readiness
}

var readiness = list[agentDetector]{
	fetch: fromStatus(func(s record.Status) (all []agentDetector) {
		for _, a := range s.Agents {
			all = append(all, each(a.Detectors, func(d record.Readiness) agentDetector { return agentDetector{a.Agent, d} })...)
		}
		return all
	}),
	keep: func(f filter, j agentDetector) bool {
		return f.agent(j.Agent) && f.detectors.admits(j.Detector) && f.states.admits(string(j.State))
	},
	columns: []column[agentDetector]{
		{name: "agent", text: func(j agentDetector) string { return query.Escape(j.Name) }},
		{name: "environment", text: func(j agentDetector) string { return query.EscapeEnvironment(j.Environment) }},
		{name: "detector", text: func(j agentDetector) string { return j.Detector }},
		{name: "state", text: func(j agentDetector) string { return string(j.State) }},
		{name: "detail", text: func(j agentDetector) string { return j.Detail }},
	},
}

type reason struct {
	why   string
	spans uint64
}

var setAside = list[reason]{
	fetch: fromStatus(func(s record.Status) []reason {
		return each(slices.Sorted(maps.Keys(s.SetAside)), func(why string) reason { return reason{why, s.SetAside[why]} })
	}),
	columns: []column[reason]{
		{name: "reason", text: func(r reason) string { return r.why }},
		{name: "spans", number: func(r reason) *float64 { return number(r.spans) }},
	},
}
