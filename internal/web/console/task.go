package console

import (
	"net/http"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

type taskPage struct {
	apiclient.TaskResponse
	Length time.Duration
	Steps  []step
	Export export
}

// A step is a tool call or a model call, positioned on the task's time axis.
type step struct {
	Call       *apiclient.Call
	Model      *apiclient.ModelCall
	Start, End time.Time
	X, Width   percentage
}

func task(v *pageRequest) error {
	request := apiclient.TaskRequest{ID: v.param("id"), Agent: v.param("agent")}
	// A time within the task tells it from others that reuse its id.
	if at := v.param("at"); at != "" {
		t, err := time.Parse(time.RFC3339Nano, at)
		if err != nil {
			return invalid("at must be an RFC 3339 time")
		}
		request.Range = apiclient.Range{From: t.Truncate(time.Second), To: t}
	}
	found := callAPI(v, apiclient.Task, request)
	// An alert's time may lie after its task.
	if statusOf(found.Err) == http.StatusNotFound && !request.To.IsZero() {
		request.Range = apiclient.Range{}
		found = callAPI(v, apiclient.Task, request)
	}
	if found.Err != nil {
		return found.Err
	}
	header := found.Is.Task
	page := taskPage{TaskResponse: found.Is, Length: header.Ended.Sub(header.Started), Export: exportOf("Export", apiclient.TimelineDownload,
		apiclient.TimelineRequest{Task: header.ID, Agent: header.Name, Range: request.Range})}
	for i, call := range page.Calls {
		page.Steps = append(page.Steps, step{Call: &page.Calls[i], Start: call.Started, End: call.Ended})
	}
	for i, call := range page.ModelCalls {
		page.Steps = append(page.Steps, step{Model: &page.ModelCalls[i], Start: call.Ended, End: call.Ended})
	}
	slices.SortStableFunc(page.Steps, func(a, b step) int { return a.End.Compare(b.End) })
	share := func(d time.Duration) percentage { return percentage(100 * float64(d) / float64(max(page.Length, 1))) }
	for i, s := range page.Steps {
		const thinnest = 1.5
		x := min(max(share(s.Start.Sub(header.Started)), 0), 100-thinnest)
		page.Steps[i].X, page.Steps[i].Width = x, min(max(share(s.End.Sub(s.Start)), thinnest), 100-x)
	}
	return v.render("task", "Task "+header.ID, page)
}
