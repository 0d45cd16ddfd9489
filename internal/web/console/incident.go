package console

import (
	"slices"
	"time"

	cases "github.com/toolvigil/toolvigil/internal/alerting/incident"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

type incidentPage struct {
	record.Incident
	Charts   []chart
	Timeline result[apiclient.TimelineResponse]
	Left     result[apiclient.WhatLeftResponse]
	Radius   result[apiclient.BlastRadiusResponse]
	Taught   result[apiclient.ExceptionsResponse]
	Exports  []export
	Form     actionForm
	Standing activeBlocks
	// BlockLink leads to the block that would contain the incident. It is empty if that block is already in force.
	BlockLink string
}

// The page shows the start of each long list, and links to the rest.
const (
	incidentEvents = 100
	incidentFlows  = 5
	incidentCharts = 2
)

func incident(v *pageRequest) error { return showIncident(v, nil) }

// showIncident shows the page, with the refusal of an action if there was one.
func showIncident(v *pageRequest, refusal error) error {
	found := callAPI(v, apiclient.Incident, apiclient.ByID{ID: v.r.PathValue("id")})
	if found.Err != nil {
		return found.Err
	}
	inc := found.Is.Incident
	events, left := apiclient.TimelineRequest{Incident: inc.ID}, apiclient.WhatLeftRequest{Incident: inc.ID}
	radius := apiclient.BlastRadiusRequest{Incident: inc.ID}
	page := incidentPage{
		Incident: inc, Charts: v.incidentCharts(&inc), Form: v.actionForm(refusal),
		Exports: []export{exportOf("Timeline", apiclient.TimelineDownload, events), exportOf("What left", apiclient.WhatLeftDownload, left)},
	}
	page.Standing = activeBlocks{found.Is.Blocks, page.Form, inc.ID}
	target := cases.Target(&inc)
	if !v.Recording && !slices.ContainsFunc(found.Is.Blocks, func(s apiclient.BlockStatus) bool { return s.Block.Target == target }) {
		page.BlockLink = v.blockLink(target, inc.ID)
	}
	if inc.Suspect.Name != "" {
		page.Exports = append(page.Exports, exportOf("Blast radius", apiclient.BlastRadiusDownload, radius))
		radius.Limit = 1 // The totals cover every task all the same.
		page.Radius = callAPI(v, apiclient.BlastRadius, radius)
	}
	page.Taught = callAPI(v, apiclient.Exceptions, apiclient.ExceptionsRequest{Incident: inc.ID})
	events.Limit, left.Limit = incidentEvents, incidentFlows
	page.Timeline, page.Left = callAPI(v, apiclient.Timeline, events), callAPI(v, apiclient.WhatLeft, left)
	return v.render("incident", inc.Title, page)
}

func (v *pageRequest) incidentCharts(inc *record.Incident) []chart {
	end := v.now
	if inc.ResolvedAt != nil {
		end = slices.MinFunc([]time.Time{end, inc.ResolvedAt.Add(15 * time.Minute)}, time.Time.Compare)
	}
	// The chart starts before the onset by one and a half times the incident's length, to show what was usual.
	span := apiclient.Range{From: inc.Onset.Add(-max(end.Sub(inc.Onset)*3/2, 30*time.Minute)), To: end}

	var charts []chart
	add := func(metric apiclient.Metric, agent record.Agent, tool record.Tool) {
		if len(charts) == incidentCharts {
			return
		}
		request := apiclient.SeriesRequest{Metric: metric, Range: span}
		request.Agents, request.Environments = []string{agent.Name}, []string{agent.Environment}
		subject := agent.Name
		if info, _ := metric.Info(); info.OfTools && tool.Name != "" {
			request.Tools, subject = []string{tool.String()}, tool.String()+" in "+agent.Name
		}
		c := v.chart(request, inc.Onset)
		if c.Subject = subject; len(c.Columns) > 0 || c.Err != nil {
			charts = append(charts, c)
		}
	}
	addAlerts := func(ratios bool) {
		for _, d := range detector.All {
			info, charted := apiclient.Metric(d.Chart).Info()
			i := slices.IndexFunc(inc.Alerts, func(a record.Alert) bool { return a.Detector == d.Name })
			if charted && i >= 0 && info.Expected == ratios {
				add(info.Name, inc.Alerts[i].Agent, inc.Alerts[i].Tool)
			}
		}
	}
	addAlerts(true)
	// An event detector has no metric to chart, but the suspect's share of tasks shows whether it gained calls.
	if len(charts) == 0 && len(inc.Agents) > 0 && inc.Suspect.Name != "" {
		add(apiclient.MetricShare, inc.Agents[0], inc.Suspect)
	}
	addAlerts(false)
	return charts
}

// An export links to one answer in each format.
type export struct{ Label, JSON, CSV, Markdown string }

func exportOf[Q, R any](label string, d apiclient.Download[Q, R], request Q) export {
	return export{label, d.Target("json", request), d.Target("csv", request), d.Target("markdown", request)}
}
