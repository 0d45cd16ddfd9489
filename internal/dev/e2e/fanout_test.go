package e2e

import (
	"bytes"
	"compress/gzip"
	"io"
	"iter"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

// fanOut is a user's own collector, running the shipped file with a small queue.
type fanOut struct {
	*harness.Process
	t             *testing.T
	http, metrics string
	backend       *harness.Receiver
}

func shippedFanOut(t *testing.T) string {
	text, err := os.ReadFile(filepath.Join(testenv.Root(), "deploy", "collector-fanout.yaml"))
	require.NoError(t, err)
	return string(text)
}

func startFanOut(t *testing.T, config, toolvigil string) *fanOut {
	f := &fanOut{t: t, http: harness.FreeAddr(t), metrics: harness.FreeAddr(t), backend: harness.NewReceiver(t)}
	_, metricsPort, _ := net.SplitHostPort(f.metrics)
	f.Process = harness.StartWith(t, func(cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, "FANOUT_OTLP_GRPC="+harness.FreeAddr(t), "FANOUT_OTLP_HTTP="+f.http, "FANOUT_METRICS_PORT="+metricsPort,
			"FANOUT_BACKEND_URL="+f.backend.URL, "FANOUT_TOOLVIGIL_URL=http://"+toolvigil, "FANOUT_QUEUE_BYTES=1000000")
	}, "serve", "--config", harness.File(t, "collector.yaml", config))
	f.Await("its receiver", func() bool {
		_, _, err := harness.Do(http.MethodGet, "http://"+f.http, nil, nil)
		return err == nil
	})
	return f
}

// sendOnce never retries, and returns the number of requests that were not accepted.
func (f *fanOut) sendOnce(traces iter.Seq[ptrace.Traces]) (refused int) {
	for request := range traces {
		if postTraces(f.t, f.http, protobufType, "", marshalled(f.t, protobufType, request)) != http.StatusOK {
			refused++
		}
	}
	return refused
}

// delivered yields what the backend has been sent.
func (f *fanOut) delivered(yield func(ptrace.Traces) bool) {
	for _, r := range f.backend.Requests() {
		unpacked, err := gzip.NewReader(bytes.NewReader(r.Body))
		require.NoError(f.t, err)
		body, err := io.ReadAll(unpacked)
		require.NoError(f.t, err)
		traces, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(body)
		require.NoError(f.t, err)
		if !yield(traces) {
			return
		}
	}
}

// metric reads one of the collector's own figures for the exporter to Toolvigil.
func (f *fanOut) metric(t require.TestingT, name string) int {
	_, page, err := harness.Do(http.MethodGet, "http://"+f.metrics+"/metrics", nil, nil)
	require.NoError(t, err)
	match := regexp.MustCompile(`(?m)^` + name + `\{[^}]*exporter="otlp_http/toolvigil"[^}]*\} (\S+)`).FindSubmatch(page)
	require.NotNil(t, match, "no %s", name)
	value, err := strconv.ParseFloat(string(match[1]), 64)
	require.NoError(t, err)
	return int(value)
}

// tally counts the copies of each span, in the bytes of the span and its resource.
func tally(t testing.TB, into map[string]int, traces iter.Seq[ptrace.Traces]) map[string]int {
	for resource, s := range eachSpan(traces) {
		alone := ptrace.NewTraces()
		resource.Resource().CopyTo(alone.ResourceSpans().AppendEmpty().Resource())
		s.CopyTo(alone.ResourceSpans().At(0).ScopeSpans().AppendEmpty().Spans().AppendEmpty())
		into[string(marshalled(t, protobufType, alone))]++
	}
	return into
}

func TestFanOutShieldsTheOtherBackend(t *testing.T) {
	t.Parallel()
	server, now := harness.NewServer(t), time.Now()
	f := startFanOut(t, shippedFanOut(t), server.HTTP)
	sent := map[string]int{}
	send := func(traces iter.Seq[ptrace.Traces]) {
		t.Helper()
		require.Zero(t, f.sendOnce(traces), "an agent was told to retry")
		tally(t, sent, traces)
		f.Await("the backend to have every span", func() bool { return len(tally(t, map[string]int{}, f.delivered)) >= len(sent) })
	}

	// Toolvigil is down, and its queue has room: it catches up.
	little := simulate.Fleet{Seed: 1}.Traces(now.Add(-15*time.Minute), now)
	send(little)
	server.Start()
	awaitWork(t, server, workIn(little))

	// Toolvigil is down, and its queue overflows: it loses spans, and the metric says how many.
	server.Stop()
	send(simulate.Fleet{Seed: 2, Rate: 20}.Traces(now.Add(-15*time.Minute), now))
	harness.Eventually(t, func(c *assert.CollectT) { assert.Positive(c, f.metric(c, "otelcol_exporter_enqueue_failed_spans")) })
	assert.Positive(t, f.metric(t, "otelcol_exporter_queue_size"))
	assert.Equal(t, 1_000_000, f.metric(t, "otelcol_exporter_queue_capacity"))
	server.Start()
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, len(sent), f.metric(c, "otelcol_exporter_sent_spans")+f.metric(c, "otelcol_exporter_enqueue_failed_spans"))
	})

	f.Stop()
	assert.True(t, assert.ObjectsAreEqual(sent, tally(t, map[string]int{}, f.delivered)), "the backend did not get each span once, unchanged")
}

// The page warns against the obvious way to fan out. This is why.
func TestFanOutNeedsItsBulkhead(t *testing.T) {
	t.Parallel()
	config := strings.Replace(shippedFanOut(t), "processors: [batch/toolvigil]", "processors: []", 1)
	f, now := startFanOut(t, config, harness.FreeAddr(t)), time.Now()
	assert.Positive(t, f.sendOnce(simulate.Fleet{Rate: 20}.Traces(now.Add(-15*time.Minute), now)))
}
