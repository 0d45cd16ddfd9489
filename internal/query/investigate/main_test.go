package investigate_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/alerting/monitor"
	"github.com/toolvigil/toolvigil/internal/app/replay"
	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/content/fingerprint"
	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/web/api"
)

func TestMain(m *testing.M) { storetest.Main(m) }

const (
	keySecret = "a fingerprint key for tests"
	traceURL  = "https://traces.example/trace/{trace_id}?span={span_id}"
)

var noon = time.Date(2026, 9, 22, 12, 0, 0, 0, time.UTC)

// A scene is a store behind the API, as a client meets it.
type scene struct {
	store  *store.Store
	opts   api.Options
	client *apiclient.Client
}

func newScene(t testing.TB, s *store.Store, m *monitor.Monitor) *scene {
	t.Helper()
	key, err := fingerprint.New(keySecret)
	require.NoError(t, err)
	opts := api.Options{Store: s, Monitor: m, Key: key, TraceURL: traceURL}
	return &scene{s, opts, apiclient.Local(api.New(opts))}
}

func ask[Q, R any](t testing.TB, s *scene, e apiclient.Endpoint[Q, R], request Q) R {
	t.Helper()
	response, err := e.Call(context.Background(), s.client, request)
	require.NoError(t, err)
	return response
}

// attacked replays some hours of the simulated fleet, ending in its attack.
func attacked(t *testing.T, fleet simulate.Fleet) (*scene, record.Incident) {
	t.Helper()
	s, policy := storetest.New(t), filepath.Join(t.TempDir(), "toolvigil.yaml")
	require.NoError(t, os.WriteFile(policy, []byte(simulate.Policy), 0o600))
	pipeline, err := replay.New(t.Context(), s, replay.Options{Policy: policy, Key: keySecret})
	require.NoError(t, err)
	for traces := range fleet.Traces(noon.Add(-2*time.Hour), noon) {
		require.NoError(t, pipeline.Traces(t.Context(), traces))
	}
	require.NoError(t, pipeline.Flush(t.Context()))
	require.NoError(t, pipeline.Close())
	m, raised, err := monitor.Replay(t.Context(), s, monitor.Options{Policy: policy})
	require.NoError(t, err)
	for _, inc := range raised.Incidents {
		if inc.Severity == record.Critical && inc.MergedInto == "" {
			return newScene(t, s, m), inc
		}
	}
	require.FailNow(t, "the attack raised no critical incident")
	return nil, record.Incident{}
}
