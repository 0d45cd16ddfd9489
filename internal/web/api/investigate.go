package api

import (
	"context"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/query/investigate"
	"github.com/toolvigil/toolvigil/internal/query/tune"
)

func (s *server) investigator() *investigate.Investigator {
	return &investigate.Investigator{Store: s.Store, Policy: s.Monitor.Policy(), Now: s.Monitor.Now(), TraceURL: s.TraceURL, Key: s.Key}
}

// pagedWithin calls answer for one page of request q. parts returns the response's list and the field for the next cursor.
func pagedWithin[Q, R, T any](ctx context.Context, q Q, r apiclient.Range, page apiclient.Page,
	answer func(context.Context, Q, investigate.Window) (R, error), parts func(*R) (*[]T, *string),
) (response R, err error) {
	if err := checkRange(r); err != nil {
		return response, err
	}
	list, next := parts(&response)
	items, cursor, err := paged(page, func(offset, limit int) ([]T, error) {
		response, err = answer(ctx, q, investigate.Window{Offset: offset, Limit: limit})
		return *list, err
	})
	*list, *next = items, cursor
	return response, err
}

func (s *server) timeline(ctx context.Context, q apiclient.TimelineRequest) (apiclient.TimelineResponse, error) {
	return pagedWithin(ctx, q, q.Range, q.Page, s.investigator().Timeline,
		func(r *apiclient.TimelineResponse) (*[]apiclient.Event, *string) { return &r.Events, &r.Next })
}

func (s *server) task(ctx context.Context, q apiclient.TaskRequest) (apiclient.TaskResponse, error) {
	if err := checkRange(q.Range); err != nil {
		return apiclient.TaskResponse{}, err
	}
	return s.investigator().Task(ctx, q)
}

func (s *server) blastRadius(ctx context.Context, q apiclient.BlastRadiusRequest) (apiclient.BlastRadiusResponse, error) {
	return pagedWithin(ctx, q, q.Range, q.Page, s.investigator().BlastRadius,
		func(r *apiclient.BlastRadiusResponse) (*[]apiclient.ExposedTask, *string) { return &r.Tasks, &r.Next })
}

func (s *server) whatLeft(ctx context.Context, q apiclient.WhatLeftRequest) (apiclient.WhatLeftResponse, error) {
	return pagedWithin(ctx, q, q.Range, q.Page, s.investigator().WhatLeft,
		func(r *apiclient.WhatLeftResponse) (*[]apiclient.Flow, *string) { return &r.Flows, &r.Next })
}

func (s *server) lookup(ctx context.Context, q apiclient.LookupRequest) (apiclient.LookupResponse, error) {
	return pagedWithin(ctx, q, q.Range, q.Page, s.investigator().Lookup,
		func(r *apiclient.LookupResponse) (*[]apiclient.Match, *string) { return &r.Matches, &r.Next })
}

func (s *server) tune(ctx context.Context, r apiclient.TuneRequest) (apiclient.TuneResponse, error) {
	if err := checkRange(r.Range); err != nil {
		return apiclient.TuneResponse{}, err
	}
	return tune.Draft(ctx, s.investigator(), r)
}
