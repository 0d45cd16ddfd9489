package console

import (
	"net/http"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

const (
	versionsPerPage = 20
	toolIncidents   = 5
)

type toolPage struct {
	Name string
	// Entries has more than one where a bare name is on several servers.
	Entries   []apiclient.ToolEntry
	Charts    []chart
	Incidents result[apiclient.IncidentsResponse]
	History   result[apiclient.DefinitionsResponse]
}

func tool(v *pageRequest) error {
	span, err := v.period()
	if err != nil {
		return err
	}
	name := v.param("name")
	selection := apiclient.Selection{Tools: []string{name}}
	found := callAPI(v, apiclient.Tools, apiclient.ToolsRequest{Range: span, Selection: selection})
	if found.Err != nil {
		return found.Err
	}
	page := toolPage{Name: name, Entries: found.Is.Tools}
	if len(page.Entries) == 0 {
		ever := callAPI(v, apiclient.Tools, apiclient.ToolsRequest{Range: apiclient.Range{From: time.Unix(0, 0)}, Selection: selection})
		if ever.Err == nil && len(ever.Is.Tools) == 0 {
			return &apiclient.Error{Status: http.StatusNotFound, Message: "no agent has called or been offered a tool named " + name}
		}
	} else {
		for _, metric := range []apiclient.Metric{apiclient.MetricShare, apiclient.MetricHitRate, apiclient.MetricReturnBytesMean} {
			request := apiclient.SeriesRequest{Metric: metric, Range: span, Selection: selection}
			// The share is of the tasks of the tool's own agents.
			for _, agent := range page.Entries[0].Agents {
				request.Agents = append(request.Agents, agent.Name)
			}
			page.Charts = append(page.Charts, v.chart(request, time.Time{}))
		}
	}
	page.Incidents = callAPI(v, apiclient.Incidents, apiclient.ListRequest{Tool: name, Page: apiclient.Page{Limit: toolIncidents}})
	page.History = callAPI(v, apiclient.Definitions, apiclient.DefinitionsRequest{
		Selection: selection, Page: apiclient.Page{Limit: versionsPerPage, Cursor: v.param("cursor")}})
	return v.render("tool", name, page)
}
