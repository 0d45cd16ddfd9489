package console

import (
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

type overviewPage struct {
	Status    record.Status
	Agents    []agentRow
	Active    result[apiclient.IncidentsResponse]
	Changes   result[apiclient.DefinitionsResponse]
	Charts    []chart
	Readiness readiness
}

type agentRow struct {
	record.AgentStatus
	Readiness readiness
}

// Tokens totals input and output.
func (a agentRow) Tokens() record.Count { return a.InputTokens.Plus(a.OutputTokens) }

// readiness counts detectors by their state.
type readiness struct{ Ready, Learning, Blind, Off int }

func (r *readiness) add(detectors []record.Readiness) {
	counts := map[record.ReadinessState]*int{record.Ready: &r.Ready, record.Learning: &r.Learning, record.Blind: &r.Blind, record.Off: &r.Off}
	for _, d := range detectors {
		if n := counts[d.State]; n != nil {
			*n++
		}
	}
}

// overviewRows bounds each of the overview's short lists.
const overviewRows = 8

func overview(v *pageRequest) error {
	if v.param("follow") != "" {
		v.w.Header().Set("Refresh", "15")
	}
	status := callAPI(v, apiclient.Status, struct{}{})
	if status.Err != nil {
		return status.Err
	}
	page := overviewPage{Status: status.Is, Active: v.activeIncidents()}
	if len(status.Is.Agents) == 0 && len(page.Active.Is.Incidents) == 0 && page.Active.Err == nil {
		return v.render("welcome", "Connect an agent", page)
	}
	for _, a := range status.Is.Agents {
		row := agentRow{AgentStatus: a}
		row.Readiness.add(a.Detectors)
		page.Readiness.add(a.Detectors)
		page.Agents = append(page.Agents, row)
	}
	span := apiclient.Range{From: status.Is.From, To: status.Is.To}
	page.Changes = callAPI(v, apiclient.Definitions,
		apiclient.DefinitionsRequest{Range: span, Changed: true, Page: apiclient.Page{Limit: overviewRows}})
	for _, metric := range []apiclient.Metric{apiclient.MetricTasks, apiclient.MetricTokenCost, apiclient.MetricHitRate} {
		page.Charts = append(page.Charts, v.chart(apiclient.SeriesRequest{Metric: metric, Range: span}, time.Time{}))
	}
	return v.render("overview", "Fleet", page)
}

// activeIncidents returns the latest critical incidents, followed by the latest warnings.
func (v *pageRequest) activeIncidents() result[apiclient.IncidentsResponse] {
	// A replay has no current time, so all its incidents are listed.
	request := apiclient.ListRequest{Active: !v.Recording, Severity: record.Warning, Page: apiclient.Page{Limit: overviewRows}}
	latest := callAPI(v, apiclient.Incidents, request)
	all := latest.Is.Incidents
	// Many warnings must not push a critical incident off the list.
	if latest.Is.Next != "" {
		request.Severity = record.Critical
		critical := callAPI(v, apiclient.Incidents, request)
		latest.Err = critical.Err
		all = append(critical.Is.Incidents, slices.DeleteFunc(all, func(i record.Incident) bool { return i.Severity == record.Critical })...)
	}
	slices.SortStableFunc(all, func(a, b record.Incident) int { return b.Severity.Rank() - a.Severity.Rank() })
	latest.Is.Incidents = all[:min(len(all), overviewRows)]
	return latest
}
