package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/toolvigil/toolvigil/internal/base/version"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// probeTimeout keeps a probe or a scrape from hanging with the store.
const probeTimeout = 3 * time.Second

func (s *server) parts(ctx context.Context) []apiclient.Part {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	part := func(name string, err error) apiclient.Part {
		if err != nil {
			return apiclient.Part{Name: name, Problem: err.Error()}
		}
		return apiclient.Part{Name: name}
	}
	var pipeline error
	if s.Ready != nil {
		pipeline = s.Ready()
	}
	parts := []apiclient.Part{part("pipeline", pipeline), part("store", s.Store.Ping(ctx))}
	if s.Monitor != nil {
		parts = append(parts, part("detection", cmp.Or(s.leading(), s.Monitor.Health())))
	}
	return parts
}

func (s *server) leading() error {
	if s.Leading == nil {
		return nil
	}
	return s.Leading()
}

func unhealthy(p apiclient.Part) bool { return p.Problem != "" }

func healthz(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") }

// readyz needs no token, so it names the part that is wrong without the details.
func (s *server) readyz(w http.ResponseWriter, r *http.Request) {
	parts := s.parts(r.Context())
	if i := slices.IndexFunc(parts, unhealthy); i >= 0 {
		http.Error(w, "not ready: "+parts[i].Name, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

func (s *server) receivers() []apiclient.Receiver {
	if s.Notifier == nil {
		return []apiclient.Receiver{}
	}
	return s.Notifier.Receivers()
}

func (s *server) health(ctx context.Context, _ struct{}) (apiclient.HealthResponse, error) {
	h := apiclient.HealthResponse{Version: version.String(), Parts: s.parts(ctx), Receivers: s.receivers()}
	h.Ready = !slices.ContainsFunc(h.Parts, unhealthy)
	if t := s.Monitor.LastTick(); !t.IsZero() {
		h.LastRound = &t
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if counts, err := s.Store.SetAsideCounts(ctx); err == nil {
		h.SetAsideSpans = record.Known(0)
		for _, n := range counts {
			h.SetAsideSpans.N += int64(n)
		}
	}

	figures := map[string]*record.Count{
		"otelcol_receiver_accepted_spans": &h.AcceptedSpans,
		"otelcol_receiver_refused_spans":  &h.RefusedSpans,
		"otelcol_exporter_sent_spans":     &h.StoredSpans,
		"otelcol_exporter_queue_size":     &h.QueueBytes,
		"otelcol_exporter_queue_capacity": &h.QueueCapacityBytes,
	}
	families, _ := prometheus.DefaultGatherer.Gather() // What could not be gathered stays unknown.
	for _, family := range families {
		if figure := figures[strings.TrimSuffix(family.GetName(), "_total")]; figure != nil {
			for _, m := range family.GetMetric() {
				*figure = figure.Plus(record.Known(int64(m.GetCounter().GetValue() + m.GetGauge().GetValue())))
			}
		}
	}
	return h, nil
}

// Report saves the health checks and the detectors' readiness to the store every 15 seconds, until the context
// ends. They feed the views health and readiness, for dashboards that can read only ClickHouse.
func Report(ctx context.Context, opts Options) {
	// The first report waits for detection to start.
	const first, every = 2 * time.Second, 15 * time.Second
	s := &server{Options: opts}
	for pause := first; ; pause = every {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		bounded, cancel := context.WithTimeout(ctx, every)
		_ = s.report(bounded) // The views show a report that is overdue, and the monitor logs the store's errors.
		cancel()
	}
}

func (s *server) report(ctx context.Context) error {
	h, err := s.health(ctx, struct{}{})
	if err != nil {
		return err
	}
	if err := s.Store.SaveState(ctx, "readiness", s.Monitor.Readiness()); err != nil {
		return err
	}
	return s.Store.SaveState(ctx, "health", h.Checks())
}
