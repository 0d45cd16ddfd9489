package console

import "github.com/toolvigil/toolvigil/internal/model/apiclient"

const tasksPerPage = 100

type exposurePage struct {
	apiclient.BlastRadiusResponse
	Export export
}

func exposure(v *pageRequest) error {
	span, err := v.period()
	if err != nil {
		return err
	}
	request := apiclient.BlastRadiusRequest{Incident: v.param("incident"), Digest: v.param("digest"), Tool: v.param("tool"), Range: span}
	download := exportOf("Export", apiclient.BlastRadiusDownload, request)
	request.Page = apiclient.Page{Limit: tasksPerPage, Cursor: v.param("cursor")}
	found := callAPI(v, apiclient.BlastRadius, request)
	if found.Err != nil {
		return found.Err
	}
	return v.render("exposure", "Blast radius", exposurePage{found.Is, download})
}
