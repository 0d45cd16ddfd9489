package console_test

import (
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/alerting/monitor"
	"github.com/toolvigil/toolvigil/internal/alerting/notify"
	"github.com/toolvigil/toolvigil/internal/app/replay"
	"github.com/toolvigil/toolvigil/internal/content/fingerprint"
	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/web/api"
)

func TestMain(m *testing.M) { storetest.Main(m) }

const traceViewer = "https://traces.example/trace/"

// A site is the real pipeline, store, detectors and API, on a clock that the test moves.
type site struct {
	api.Options
	pipeline *replay.Pipeline
	clock    atomic.Pointer[time.Time]
}

func newSite(t *testing.T, policy string, now time.Time) *site {
	const secret = "a fingerprint key for the console's tests"
	s := &site{Options: api.Options{Store: storetest.New(t), TraceURL: traceViewer + "{trace_id}?span={span_id}"}}
	s.clock.Store(&now)
	path := filepath.Join(t.TempDir(), "toolvigil.yaml")
	require.NoError(t, os.WriteFile(path, []byte(policy), 0o600))
	var err error
	s.Key, err = fingerprint.New(secret)
	require.NoError(t, err)
	s.Notifier, err = notify.New(t.Context(), notify.Config{}, notify.Options{})
	require.NoError(t, err)
	s.Monitor, err = monitor.New(t.Context(), s.Store, monitor.Options{Policy: path, Now: func() time.Time { return *s.clock.Load() }})
	require.NoError(t, err)
	s.pipeline, err = replay.New(t.Context(), s.Store, replay.Options{Policy: path, Key: secret})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.pipeline.Close()) })
	return s
}

// receive takes spans in, and judges them at the given time.
func (s *site) receive(t *testing.T, at time.Time, traces iter.Seq[ptrace.Traces]) {
	for batch := range traces {
		require.NoError(t, s.pipeline.Traces(t.Context(), batch))
	}
	require.NoError(t, s.pipeline.Flush(t.Context()))
	s.clock.Store(&at)
	for caughtUp := false; !caughtUp; {
		var err error
		caughtUp, err = s.Monitor.Tick(t.Context())
		require.NoError(t, err)
	}
}

func (s *site) handler() http.Handler { return api.New(s.Options) }

// incident returns the gravest incident as it is stored now.
func (s *site) incident(t *testing.T) record.Incident {
	found, err := apiclient.Incidents.Call(t.Context(), apiclient.Local(s.handler()), apiclient.ListRequest{Severity: record.Critical})
	require.NoError(t, err)
	require.NotEmpty(t, found.Incidents)
	return found.Incidents[0]
}

// fetch GETs a path, or POSTs a form to it, with pairs of header names and values.
func fetch(handler http.Handler, path string, form url.Values, headers ...string) *httptest.ResponseRecorder {
	method, body := http.MethodGet, io.Reader(nil)
	if form != nil {
		method, body = http.MethodPost, strings.NewReader(form.Encode())
	}
	request := httptest.NewRequest(method, "http://localhost"+path, body)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, request)
	return recorder
}
