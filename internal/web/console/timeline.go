package console

import "github.com/toolvigil/toolvigil/internal/model/apiclient"

const eventsPerPage = 200

type timelinePage struct {
	apiclient.TimelineResponse
	Export export
}

func timeline(v *pageRequest) error {
	span, err := v.period()
	if err != nil {
		return err
	}
	request := apiclient.TimelineRequest{Incident: v.param("incident"), Task: v.param("task"), Tool: v.param("tool"),
		Agent: v.param("agent"), Range: span}
	download := exportOf("Export", apiclient.TimelineDownload, request)
	request.Page = apiclient.Page{Limit: eventsPerPage, Cursor: v.param("cursor")}
	found := callAPI(v, apiclient.Timeline, request)
	if found.Err != nil {
		return found.Err
	}
	return v.render("timeline", "Timeline", timelinePage{found.Is, download})
}
