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
	Timeline answer[apiclient.TimelineResponse]
	Left     answer[apiclient.WhatLeftResponse]
	Radius   answer[apiclient.BlastRadiusResponse]
	Taught   answer[apiclient.ExceptionsResponse]
	Exports  []export
	Form     responseForm
	Standing standingBlocks
	// BlockLink leads to the block that would contain the incident, unless that stands already.
	BlockLink string
}

// Unsorted returns the destinations that are listed under no outcome.
func (p incidentPage) Unsorted() []string {
	sorted := slices.Concat(p.Impact.DeliveredTo.Names, p.Impact.DeniedTo.Names, p.Impact.FailedTo.Names)
	return slices.DeleteFunc(slices.Clone(p.Impact.Destinations), func(d string) bool { return slices.Contains(sorted, d) })
}

// The page shows the start of each long list, and links to the rest.
const (
	incidentEvents = 100
	incidentFlows  = 5
	incidentCharts = 2
)

func incident(v *visit) error { return showIncident(v, nil) }

// showIncident shows the page, with the refusal of an action if there was one.
func showIncident(v *visit, refusal error) error {
	found := ask(v, apiclient.Incident, apiclient.ByID{ID: v.r.PathValue("id")})
	if found.Err != nil {
		return found.Err
	}
	inc := found.Is.Incident
	events, left, radius := apiclient.TimelineRequest{Incident: inc.ID}, apiclient.WhatLeftRequest{Incident: inc.ID}, apiclient.BlastRadiusRequest{Incident: inc.ID}
	page := incidentPage{
		Incident: inc, Charts: v.incidentCharts(&inc), Form: v.responseForm(refusal),
		Exports: []export{exportOf("Timeline", apiclient.TimelineDownload, events), exportOf("What left", apiclient.WhatLeftDownload, left)},
	}
	page.Standing = standingBlocks{found.Is.Blocks, page.Form, inc.ID}
	if target := cases.Target(&inc); !v.Recording && !slices.ContainsFunc(found.Is.Blocks, func(s apiclient.BlockStatus) bool { return s.Block.Target == target }) {
		page.BlockLink = v.blockLink(target, inc.ID)
	}
	if inc.Suspect.Name != "" {
		page.Exports = append(page.Exports, exportOf("Blast radius", apiclient.BlastRadiusDownload, radius))
		radius.Limit = 1 // The totals cover every task all the same.
		page.Radius = ask(v, apiclient.BlastRadius, radius)
	}
	page.Taught = ask(v, apiclient.Exceptions, apiclient.ExceptionsRequest{Incident: inc.ID})
	events.Limit, left.Limit = incidentEvents, incidentFlows
	page.Timeline, page.Left = ask(v, apiclient.Timeline, events), ask(v, apiclient.WhatLeft, left)
	return v.render("incident", inc.Title, page)
}

func (v *visit) incidentCharts(inc *record.Incident) []chart {
	end := v.now
	if inc.ResolvedAt != nil {
		end = slices.MinFunc([]time.Time{end, inc.ResolvedAt.Add(15 * time.Minute)}, time.Time.Compare)
	}
	// As much again, and half as much more, shows what was usual.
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
	// A fact has no ratio of its own, but it helps to see whether the suspect gained calls.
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
