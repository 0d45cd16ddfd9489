// Package datasource is the back end of the Grafana plugin. It answers queries
// from Toolvigil's HTTP API.
package datasource

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/grafana/grafana-plugin-sdk-go/backend"
	"github.com/grafana/grafana-plugin-sdk-go/backend/httpclient"
	"github.com/grafana/grafana-plugin-sdk-go/backend/instancemgmt"
	"github.com/grafana/grafana-plugin-sdk-go/data"
	"github.com/grafana/grafana-plugin-sdk-go/experimental/concurrent"

	"github.com/toolvigil/toolvigil/dashboards/internal/query"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// parallelQueries bounds the queries of one request that run at once.
const parallelQueries = 4

// source is one configured data source.
type source struct {
	uid  string
	api  *apiclient.Client
	http *http.Client
	// misconfigured is reported by each query and by the health check. Grafana
	// would show a failure to create the instance only as an internal error.
	misconfigured error
}

// New returns the instance for a data source's settings.
func New(ctx context.Context, settings backend.DataSourceInstanceSettings) (instancemgmt.Instance, error) {
	s := &source{uid: settings.UID}
	s.misconfigured = s.connect(ctx, settings)
	return s, nil
}

func (s *source) connect(ctx context.Context, settings backend.DataSourceInstanceSettings) error {
	if settings.URL == "" {
		return fmt.Errorf("the data source has no URL: set that of Toolvigil's API, such as http://%s", apiclient.DefaultAddr)
	}
	options, err := settings.HTTPClientOptions(ctx)
	if err == nil {
		s.http, err = httpclient.New(options)
	}
	if err != nil {
		return fmt.Errorf("the data source's HTTP settings cannot be used: %w", err)
	}
	s.api, err = apiclient.New(strings.TrimSpace(settings.URL), strings.TrimSpace(settings.DecryptedSecureJSONData["token"]), s.http)
	return err
}

// Dispose is called when the settings change.
func (s *source) Dispose() {
	if s.http != nil {
		s.http.CloseIdleConnections()
	}
}

// request is one query, and the range and resolution that Grafana wants.
type request struct {
	query.Query
	grafana backend.DataQuery
	*source
}

func (r request) period() apiclient.Range {
	return apiclient.Range{From: r.grafana.TimeRange.From, To: r.grafana.TimeRange.To}
}

func (r request) selection() apiclient.Selection {
	return apiclient.Selection{Agents: query.Names(r.Agents), Environments: query.Names(r.Environments), Tools: query.Names(r.Tools)}
}

var answers = map[query.Kind]func(context.Context, request) (data.Frames, error){
	query.Metric:      metric,
	query.Incidents:   incidents.answer,
	query.Alerts:      alerts.answer,
	query.Timeline:    timeline.answer,
	query.Agents:      agents.answer,
	query.Tools:       tools.answer,
	query.Definitions: definitions.answer,
	query.Readiness:   readiness.answer,
	query.Health:      health.answer,
	query.SetAside:    setAside.answer,
}

// QueryData answers each query on its own, so one that fails does not affect the others.
func (s *source) QueryData(ctx context.Context, all *backend.QueryDataRequest) (*backend.QueryDataResponse, error) {
	return concurrent.QueryData(ctx, all, func(ctx context.Context, q concurrent.Query) backend.DataResponse {
		frames, err := s.answer(ctx, q.DataQuery)
		if err != nil {
			return errorResponse(err)
		}
		return backend.DataResponse{Frames: frames}
	}, parallelQueries)
}

func (s *source) answer(ctx context.Context, q backend.DataQuery) (data.Frames, error) {
	if s.misconfigured != nil {
		return nil, invalid(s.misconfigured)
	}
	r := request{grafana: q, source: s}
	err := json.Unmarshal(q.JSON, &r.Query)
	if err != nil {
		return nil, invalid(fmt.Errorf("the query cannot be read: %w", err))
	}
	if r.Kind == "" { // An alert rule may keep queryType outside the JSON.
		r.Kind = query.Kind(q.QueryType)
	}
	if r.Query, err = r.Complete(); err != nil {
		return nil, invalid(err)
	}
	return answers[r.Kind](ctx, r)
}

func invalid(err error) error {
	return &apiclient.Error{Status: http.StatusBadRequest, Message: err.Error()}
}

// errorResponse reports an error as downstream, which is Grafana's term for a fault in the query, the settings, the network or
// the server. The plugin's own faults are panics, which the SDK reports itself.
func errorResponse(err error) backend.DataResponse {
	status := backend.StatusBadGateway
	if refusal, ok := errors.AsType[*apiclient.Error](err); ok {
		status = backend.Status(refusal.Status)
	} else if errors.Is(err, context.DeadlineExceeded) {
		status = backend.StatusTimeout
	}
	return backend.ErrDataResponseWithSource(status, backend.ErrorSourceDownstream, explain(err))
}

func explain(err error) string {
	text := safetext.Visible(err.Error())
	if refusal, ok := errors.AsType[*apiclient.Error](err); ok && refusal.Status == http.StatusUnauthorized {
		return "Toolvigil refused the token (" + text + "): set the data source's token to the server's TOOLVIGIL_READ_TOKEN"
	}
	return text
}
