package api

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/base/version"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

const (
	// metricsWindow is the period that the figures about agents cover.
	metricsWindow = 15 * time.Minute
	// maxAlertSeries bounds the series for firing alerts. Further alerts are counted without agent and environment labels.
	maxAlertSeries = 500
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("toolvigil_"+name, help, labels, nil)
}

var (
	buildInfo       = describe("build_info", "Always 1.", "version")
	partUp          = describe("up", "1 while the part is well: pipeline, store or detection.", "part")
	active          = describe("detector_active", "1 in the one process that is detecting, and 0 in a standby or a collector.")
	lastRound       = describe("detection_last_round_timestamp_seconds", "When detection last finished a round.")
	setAside        = describe("spans_set_aside", "Spans that could not be used, within the raw retention.", "why")
	oversizedTraces = describe("crowds", "Traces and shared ids that have too many spans to assemble into tasks.")
	firing          = describe("alerts_firing", "Alerts that are firing.", "detector", "severity", "agent", "environment")
	readiness       = describe("detector_agents", "Agents for which the detector is ready, learning, blind or off.", "detector", "state")

	pending   = describe("notifications_pending", "Changes that the receiver has not been told of.", "receiver")
	delivered = describe("notifications_delivered_total", "Requests that the receiver took.", "receiver")
	failed    = describe("notifications_failed_total", "Requests that failed.", "receiver")

	omitted = describe("series_omitted", "Series left out of a metric to keep it bounded.", "metric")
)

// agentMetrics lists the metrics about agents. Each is limited to its apiclient.MaxSeries highest series.
var agentMetrics = []struct {
	name, help string
	metric     apiclient.Metric
	byTool     bool
}{
	{"agent_tasks", "Tasks that ended", apiclient.MetricTasks, false},
	{"agent_tokens_per_successful_task", "Weighted tokens for each successful task", apiclient.MetricTokenCost, false},
	{"tool_share_ratio", "Share of the agent's tasks that used the tool", apiclient.MetricShare, true},
	{"tool_sanitiser_hit_ratio", "Share of the tool's scanned results that had a hit", apiclient.MetricHitRate, true},
}

// metrics serves the process's and the collector's metrics with Toolvigil's own.
func (s *server) metrics() http.Handler {
	own := prometheus.NewRegistry()
	own.MustRegister(metricsCollector{s})
	return promhttp.HandlerFor(prometheus.Gatherers{prometheus.DefaultGatherer, own},
		promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 4})
}

type metricsCollector struct{ *server }

// Describe is empty because which metrics there are depends on the store's health.
func (metricsCollector) Describe(chan<- *prometheus.Desc) {}

type emitter chan<- prometheus.Metric

func (e emitter) emit(kind prometheus.ValueType, desc *prometheus.Desc, value float64, labels ...string) {
	for i := range labels {
		labels[i] = safetext.Visible(labels[i])
	}
	e <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
}

func (e emitter) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	e.emit(prometheus.GaugeValue, desc, value, labels...)
}

func (s metricsCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*probeTimeout)
	defer cancel()
	e := emitter(out)
	e.gauge(buildInfo, 1, version.String())
	for _, part := range s.parts(ctx) {
		e.gauge(partUp, map[bool]float64{false: 1}[unhealthy(part)], part.Name)
	}
	if s.Monitor == nil {
		e.gauge(active, 0)
		return
	}
	e.gauge(active, map[bool]float64{true: 1}[s.leading() == nil])
	if t := s.Monitor.LastTick(); !t.IsZero() {
		e.gauge(lastRound, float64(t.UnixMilli())/1000)
	}
	for _, r := range s.receivers() {
		e.gauge(pending, float64(r.Pending), r.Receiver)
		e.emit(prometheus.CounterValue, delivered, float64(r.Delivered), r.Receiver)
		e.emit(prometheus.CounterValue, failed, float64(r.Failures), r.Receiver)
	}
	e.gauge(oversizedTraces, float64(s.Monitor.Crowds()))
	s.collectAlerts(e)
	// Metrics that need the store are absent, not zero, while it is down.
	counts, _ := s.Store.SetAsideCounts(ctx)
	for why, n := range counts {
		e.gauge(setAside, float64(n), why)
	}
	s.collectAgentMetrics(ctx, e)
}

func (s metricsCollector) collectAlerts(e emitter) {
	alerts := map[[4]string]float64{}
	for _, a := range s.Monitor.Firing() {
		labels := [4]string{a.Detector, string(a.Severity), a.Agent.Name, a.Environment}
		if alerts[labels] == 0 && len(alerts) >= maxAlertSeries {
			labels[2], labels[3] = "", ""
		}
		alerts[labels]++
	}
	for labels, n := range alerts {
		e.gauge(firing, n, labels[:]...)
	}
	agents := map[[2]string]float64{}
	for _, r := range s.Monitor.Readiness() {
		agents[[2]string{r.Detector, string(r.State)}]++
	}
	for labels, n := range agents {
		e.gauge(readiness, n, labels[:]...)
	}
}

func (s metricsCollector) collectAgentMetrics(ctx context.Context, e emitter) {
	to := s.Monitor.Now().Truncate(time.Minute)
	for _, w := range agentMetrics {
		request := apiclient.SeriesRequest{
			Metric: w.metric, Range: apiclient.Range{From: to.Add(-metricsWindow), To: to},
			GroupBy: []string{apiclient.ByAgent}, MaxSeries: apiclient.MaxSeries,
		}
		names := []string{"agent", "environment"}
		if w.byTool {
			request.GroupBy, names = append(request.GroupBy, apiclient.ByTool), append(names, "server", "tool")
		}
		response, err := s.series(ctx, request)
		if err != nil {
			return
		}
		desc := describe(w.name, w.help+", in the last 15 whole minutes.", names...)
		for _, series := range response.Series {
			labels := make([]string, len(names))
			for i, name := range names {
				labels[i] = series.Labels[name]
			}
			if series.Overall != nil {
				e.gauge(desc, *series.Overall, labels...)
			}
		}
		e.gauge(omitted, float64(response.Omitted), "toolvigil_"+w.name)
	}
}
