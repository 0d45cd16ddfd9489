package api

import (
	"context"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/query/investigate"
)

func (s *server) investigationRoutes() []route {
	return []route{
		handle(apiclient.Timeline, s.timeline),
		handle(apiclient.Task, s.task),
		handle(apiclient.BlastRadius, s.blastRadius),
		handle(apiclient.WhatLeft, s.whatLeft),
		handle(apiclient.Lookup, s.lookup),
		handle(apiclient.Tune, s.tune),
	}
}

func (s *server) investigator() *investigate.Investigator {
	return &investigate.Investigator{Store: s.Store, Policy: s.Monitor.Policy(), Now: s.Monitor.Now(), TraceURL: s.TraceURL, Key: s.Key}
}

// pagedWithin answers with one page of the list within a response. parts returns that list and the cursor.
func pagedWithin[R, T any](r apiclient.Range, page apiclient.Page, parts func(*R) (*[]T, *string), answer func(investigate.Window) (R, error)) (response R, err error) {
	if err := checkRange(r); err != nil {
		return response, err
	}
	list, next := parts(&response)
	items, cursor, err := paged(page, func(offset, limit int) ([]T, error) {
		response, err = answer(investigate.Window{Offset: offset, Limit: limit})
		return *list, err
	})
	*list, *next = items, cursor
	return response, err
}

func (s *server) timeline(ctx context.Context, q apiclient.TimelineRequest) (apiclient.TimelineResponse, error) {
	return pagedWithin(q.Range, q.Page,
		func(r *apiclient.TimelineResponse) (*[]apiclient.Event, *string) { return &r.Events, &r.Next },
		func(w investigate.Window) (apiclient.TimelineResponse, error) {
			return s.investigator().Timeline(ctx, q, w)
		})
}

func (s *server) task(ctx context.Context, q apiclient.TaskRequest) (apiclient.TaskResponse, error) {
	if err := checkRange(q.Range); err != nil {
		return apiclient.TaskResponse{}, err
	}
	return s.investigator().Task(ctx, q)
}

func (s *server) blastRadius(ctx context.Context, q apiclient.BlastRadiusRequest) (apiclient.BlastRadiusResponse, error) {
	return pagedWithin(q.Range, q.Page,
		func(r *apiclient.BlastRadiusResponse) (*[]apiclient.ExposedTask, *string) { return &r.Tasks, &r.Next },
		func(w investigate.Window) (apiclient.BlastRadiusResponse, error) {
			return s.investigator().BlastRadius(ctx, q, w)
		})
}

func (s *server) whatLeft(ctx context.Context, q apiclient.WhatLeftRequest) (apiclient.WhatLeftResponse, error) {
	return pagedWithin(q.Range, q.Page,
		func(r *apiclient.WhatLeftResponse) (*[]apiclient.Flow, *string) { return &r.Flows, &r.Next },
		func(w investigate.Window) (apiclient.WhatLeftResponse, error) {
			return s.investigator().WhatLeft(ctx, q, w)
		})
}

func (s *server) lookup(ctx context.Context, q apiclient.LookupRequest) (apiclient.LookupResponse, error) {
	return pagedWithin(q.Range, q.Page,
		func(r *apiclient.LookupResponse) (*[]apiclient.Match, *string) { return &r.Matches, &r.Next },
		func(w investigate.Window) (apiclient.LookupResponse, error) {
			return s.investigator().Lookup(ctx, q, w)
		})
}
