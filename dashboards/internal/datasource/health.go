package datasource

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/grafana/grafana-plugin-sdk-go/backend"

	"github.com/toolvigil/toolvigil/dashboards/internal/query"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

type check = apiclient.Check

func stateOf(c check) string {
	if c.Failing {
		return query.Failing
	}
	return query.OK
}

func (s *source) checks(ctx context.Context) ([]check, error) {
	h, err := apiclient.Health.Call(ctx, s.api, struct{}{})
	if err != nil {
		return nil, err
	}
	if len(h.Parts) == 0 {
		return nil, errors.New("the URL answers with JSON, but not like Toolvigil's API: check its host, port and path")
	}
	return h.Checks(), nil
}

var health = list[check]{
	fetch: func(ctx context.Context, r request, _ apiclient.Page) (page[check], error) {
		all, err := r.checks(ctx)
		return page[check]{rows: all}, err
	},
	keep: func(f filter, c check) bool { return f.states.admits(stateOf(c)) },
	columns: []column[check]{
		{name: "check", text: func(c check) string { return c.Name }},
		{name: "state", text: stateOf},
		{name: "detail", text: func(c check) string { return c.Detail }},
	},
}

// CheckHealth answers "Save & test".
func (s *source) CheckHealth(ctx context.Context, _ *backend.CheckHealthRequest) (*backend.CheckHealthResult, error) {
	message, err := s.describe(ctx)
	if err != nil {
		return &backend.CheckHealthResult{Status: backend.HealthStatusError, Message: explain(err)}, nil
	}
	return &backend.CheckHealthResult{Status: backend.HealthStatusOk, Message: safetext.Visible(message)}, nil
}

func (s *source) describe(ctx context.Context) (string, error) {
	if s.misconfigured != nil {
		return "", s.misconfigured
	}
	all, err := s.checks(ctx)
	if err != nil {
		return "", err
	}
	for _, c := range all {
		if c.Failing {
			return "", fmt.Errorf("the settings are right, but Toolvigil's %s check fails: %s", c.Name, c.Detail)
		}
	}
	status, err := apiclient.Status.Call(ctx, s.api, struct{}{})
	switch {
	case err != nil:
		return "", err
	case len(status.Problems) > 0:
		return "Connected, but " + strings.Join(status.Problems, "; "), nil
	case len(status.Agents) == 0:
		return "Connected. No agent has sent spans in the last day.", nil
	}
	return fmt.Sprintf("Connected. Agents seen: %d.", len(status.Agents)), nil
}
