package console

import (
	"strings"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const incidentsPerPage = 50

type incidentsPage struct {
	apiclient.IncidentsResponse
	Detectors []string
	Filtered  bool
}

func incidents(v *pageRequest) error {
	filter := apiclient.ListRequest{
		Active: v.param("active") != "", Severity: record.Severity(v.param("severity")), Detector: v.param("detector"),
		Agent: strings.TrimSpace(v.param("agent")), Tool: strings.TrimSpace(v.param("tool")),
	}
	page := incidentsPage{Detectors: detector.Names(), Filtered: filter != apiclient.ListRequest{}}
	filter.Page = apiclient.Page{Limit: incidentsPerPage, Cursor: v.param("cursor")}
	found := callAPI(v, apiclient.Incidents, filter)
	if found.Err != nil {
		return found.Err
	}
	page.IncidentsResponse = found.Is
	return v.render("incidents", "Incidents", page)
}
