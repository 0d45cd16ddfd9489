package export

import (
	"context"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// MaxRows is the most rows that an export holds unless asked for more.
const MaxRows = 50_000

// Collect follows an answer's pages until it has limit rows, or all. page must
// point to the Page of request.
func Collect[Q any, R Answer](ctx context.Context, c *apiclient.Client, e apiclient.Endpoint[Q, R],
	request *Q, page *apiclient.Page, limit int,
) (all R, err error) {
	for first := true; ; first = false {
		page.Limit = min(limit, apiclient.MaxLimit)
		part, err := e.Call(ctx, c, *request)
		if err != nil {
			return all, err
		}
		if first {
			all = part
		}
		switch a := any(&all).(type) {
		case *apiclient.TimelineResponse:
			p := any(part).(apiclient.TimelineResponse)
			a.Events, a.Next, page.Cursor = extend(a.Events, p.Events, first), p.Next, p.Next
		case *apiclient.BlastRadiusResponse:
			p := any(part).(apiclient.BlastRadiusResponse)
			a.Tasks, a.Next, page.Cursor = extend(a.Tasks, p.Tasks, first), p.Next, p.Next
		case *apiclient.WhatLeftResponse:
			p := any(part).(apiclient.WhatLeftResponse)
			a.Flows, a.Next, page.Cursor = extend(a.Flows, p.Flows, first), p.Next, p.Next
		case *apiclient.LookupResponse:
			p := any(part).(apiclient.LookupResponse)
			a.Matches, a.Next, page.Cursor = extend(a.Matches, p.Matches, first), p.Next, p.Next
		}
		if limit -= page.Limit; page.Cursor == "" || limit <= 0 {
			return all, nil
		}
	}
}

func extend[T any](rows, more []T, first bool) []T {
	if first {
		return more
	}
	return append(rows, more...)
}
