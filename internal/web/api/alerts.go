package api

import (
	"context"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

func (s *server) summary(ctx context.Context, r apiclient.Range) (response apiclient.SummaryResponse, err error) {
	if err := checkRange(r); err != nil {
		return response, err
	}
	if r.To.IsZero() {
		r.To = store.Always.To
	}
	response.Summary, err = s.Store.Summary(ctx, r.From, r.To, time.Now())
	return response, err
}

func list[T any](ctx context.Context, r apiclient.AlertsRequest, fetch func(context.Context, record.Filter) ([]T, error),
) ([]T, string, error) {
	if err := checkRange(r.Range); err != nil {
		return nil, "", err
	}
	if _, err := record.ParseSeverity(string(r.Severity)); r.Severity != "" && err != nil {
		return nil, "", invalid("%v", err)
	}
	if r.Detector != "" && !slices.Contains(detector.Names(), r.Detector) {
		return nil, "", invalid("unknown detector %q: use one of %v", r.Detector, detector.Names())
	}
	return paged(r.Page, func(offset, limit int) ([]T, error) {
		return fetch(ctx, record.Filter{
			From: r.From, To: r.To, Active: r.Active, Severity: r.Severity, Incident: r.Incident,
			Agent: r.Agent, Tool: r.Tool, Detector: r.Detector, Offset: offset, Limit: limit,
		})
	})
}

func (s *server) alerts(ctx context.Context, r apiclient.AlertsRequest) (response apiclient.AlertsResponse, err error) {
	response.Alerts, response.Next, err = list(ctx, r, s.Store.Alerts)
	return response, err
}

func (s *server) incidents(ctx context.Context, r apiclient.ListRequest) (response apiclient.IncidentsResponse, err error) {
	response.Incidents, response.Next, err = list(ctx, apiclient.AlertsRequest{ListRequest: r}, s.Store.Incidents)
	return response, err
}

func (s *server) incident(ctx context.Context, r apiclient.ByID) (response apiclient.IncidentResponse, err error) {
	if response.Incident, err = s.Monitor.Incident(ctx, r.ID); err != nil {
		return response, err
	}
	response.Blocks, err = s.blocksOn(ctx, &response.Incident)
	return response, err
}
