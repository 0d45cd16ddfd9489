package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/store/embedded"
)

// database is a ClickHouse that no server owns. Servers reach it through a relay.
type database struct {
	*clickhouse.Options
	t *testing.T
}

func newDatabase(t *testing.T) database {
	testenv.Slow(t, "start ClickHouse")
	library, err := embedded.Library(t.Context(), "", os.Stderr)
	require.NoError(t, err)
	e, err := embedded.Start(t.Context(), embedded.Options{Dir: t.TempDir(), Library: library})
	require.NoError(t, err)
	t.Cleanup(e.Stop)
	return database{e.Options(), t}
}

func (db database) relay() *testenv.Relay { return testenv.NewRelay(db.t, db.DialContext, nil) }

// start runs a server that has its DSN from the environment, and its password from a file.
func (db database) start(via *testenv.Relay, flags ...string) *harness.Server {
	s := harness.NewServer(db.t, flags...)
	db.restart(s, via)
	return s
}

func (db database) restart(s *harness.Server, via *testenv.Relay) {
	s.Process = harness.StartWith(db.t, func(cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, fmt.Sprintf("TOOLVIGIL_CLICKHOUSE=clickhouse://%s@%s", db.Auth.Username, via.Addr),
			"TOOLVIGIL_CLICKHOUSE_PASSWORD_FILE="+harness.File(db.t, "password", db.Auth.Password+"\n"), sharedKey)
	}, s.Args()...)
}

const sharedKey = "TOOLVIGIL_FINGERPRINT_KEY=one key for all the processes of a test"

func (db database) serve(via *testenv.Relay, flags ...string) *harness.Server {
	s := db.start(via, flags...)
	awaitStatus(s, "/readyz", http.StatusOK)
	return s
}

func awaitStatus(s *harness.Server, path string, want int) {
	s.Await(fmt.Sprint(want, " from ", path), func() bool {
		status, _, _ := harness.Do(http.MethodGet, s.URL()+path, nil, nil)
		return status == want
	})
}

func metricsOf(t require.TestingT, s *harness.Server) string {
	status, body, err := harness.Do(http.MethodGet, s.URL()+"/metrics", nil, nil)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, status)
	return string(body)
}

func TestRolesStartBeforeClickHouseAndWorkApart(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	relay := db.relay()
	relay.SetDown(true)
	collector, detector := db.serve(relay, "--role", "collector"), db.start(relay, "--role", "detector")
	collector.Send(canaryCall("support", "decoy").seq())
	assert.Contains(t, metricsOf(t, collector), `toolvigil_up{part="store"} 0`)
	awaitStatus(detector, "/healthz", http.StatusOK)
	awaitStatus(detector, "/readyz", http.StatusServiceUnavailable)
	assert.Contains(t, metricsOf(t, detector), "toolvigil_detector_active 0")
	// A process that does everything has nobody to wait for it, and says so at once.
	assertRefused(t, db.start(relay).Wait(), "cannot use ClickHouse at "+relay.Addr)

	relay.SetDown(false)
	awaitStatus(detector, "/readyz", http.StatusOK)
	harness.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, []string{"canary"}, detectorsOf(detector.Alerts(c))) })
	assert.Contains(t, metricsOf(t, detector), "toolvigil_detector_active 1")
	for _, want := range []string{"toolvigil_detector_active 0", `toolvigil_up{part="store"} 1`, "otelcol_exporter_queue_size"} {
		assert.Contains(t, metricsOf(t, collector), want)
	}
	awaitStatus(collector, "/api/v1/alerts", http.StatusNotFound)
	for _, addr := range []string{detector.GRPC, detector.HTTP} {
		free, err := net.Listen("tcp", addr)
		require.NoError(t, err, "a detector takes no OTLP")
		require.NoError(t, free.Close())
	}
	assert.Zero(t, collector.Stop().Code)
	assert.Zero(t, detector.Stop().Code)
}

func TestWhatNeedsAServerIsRefusedWithoutOne(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{{"--role", "collector"}, {"--role", "detector"},
		{"--clickhouse-cluster", "main"}, {"--clickhouse-replicated"}} {
		assertRefused(t, harness.Run(t, harness.NewServer(t, flags...).Args()...), "set --clickhouse")
	}
}
