// Package api serves the endpoints that package apiclient declares, with the
// probes and the metrics beside them.
package api

import (
	"cmp"
	"fmt"
	"net/http"

	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/internal/alerting/monitor"
	"github.com/toolvigil/toolvigil/internal/alerting/notify"
	"github.com/toolvigil/toolvigil/internal/content/fingerprint"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/store"
)

// Options configure the API. Store and Monitor are required.
type Options struct {
	Store   *store.Store
	Monitor *monitor.Monitor
	// Notifier is nil where nothing is ever sent, as after a replay.
	Notifier *notify.Notifier
	// Ready reports why spans cannot be taken in, or nil. The func is optional.
	Ready func() error
	// Leading reports why this may no longer be the active detector, or nil. The func is optional.
	Leading func() error
	// TraceURL links to a span in a trace viewer, with {trace_id} and {span_id} to replace.
	TraceURL string
	// Key is the deployment's fingerprint key, for looking up indicators. It may be nil.
	Key    *fingerprint.Key
	Access Access
	Logger *zap.Logger
}

type server struct {
	Options
	// slots bounds the queries that run at once, so that dashboards cannot starve detection.
	slots  chan struct{}
	guards blocking.Registry
}

// routes lists every endpoint. Adding one takes its declaration in apiclient, and a line here.
func (s *server) routes() []route {
	return []route{
		handle(apiclient.Summary, s.summary),
		handle(apiclient.Status, s.statusWithLosses),
		handle(apiclient.Alerts, s.alerts),
		handle(apiclient.Incidents, s.incidents),
		handle(apiclient.Incident, s.incident),
		handle(apiclient.ActOnIncident, s.act),
		handle(apiclient.AcceptAlert, s.accept),
		handle(apiclient.Exceptions, s.exceptions),
		handle(apiclient.WithdrawException, s.withdraw),
		handle(apiclient.ExpectChange, s.expect),
		handle(apiclient.TestAlert, s.testAlert),
		handle(apiclient.Blocks, s.blocks),
		handle(apiclient.Block, s.block),
		handle(apiclient.PreviewBlock, s.previewBlock),
		handle(apiclient.PlaceBlock, s.placeBlock),
		handle(apiclient.SyncGuard, s.syncGuard),
		handle(apiclient.LiftBlocks, s.liftBlocks),
		handle(apiclient.Health, s.health),
		handle(apiclient.TimeSeries, s.series),
		handle(apiclient.Tools, s.tools),
		handle(apiclient.Definitions, s.definitions),
		handle(apiclient.Timeline, s.timeline),
		handle(apiclient.Task, s.task),
		handle(apiclient.BlastRadius, s.blastRadius),
		handle(apiclient.WhatLeft, s.whatLeft),
		handle(apiclient.Lookup, s.lookup),
		handle(apiclient.Tune, s.tune),
	}
}

// New returns the handler for everything on the API's port.
func New(opts Options) http.Handler {
	const concurrentQueries = 4
	opts.Logger = cmp.Or(opts.Logger, zap.NewNop())
	s := &server{Options: opts, slots: make(chan struct{}, concurrentQueries)}

	mux := http.NewServeMux()
	for _, r := range s.routes() {
		mux.Handle(r.Method+" "+r.Path, s.Access.require(r.Access, s.serve(r)))
	}
	s.mountDownloads(mux)
	mux.HandleFunc("/api/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, http.StatusNotFound, fmt.Sprintf("there is no %s %s: see /api/v1/openapi.json", r.Method, r.URL.EscapedPath()))
	})
	mux.HandleFunc("GET /healthz", healthz)
	mux.HandleFunc("GET /readyz", s.readyz)
	s.mountConsole(mux)
	mux.HandleFunc("GET /api/v1/openapi.json", serveOpenAPI)
	mux.Handle("GET /metrics", s.Access.require(apiclient.Read, s.metrics()))
	return s.Access.shield(mux)
}
