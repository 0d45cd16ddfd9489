package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

func awaitActive(t *testing.T, s *harness.Server, gauge string) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, strings.Split(metricsOf(c, s), "\n"), "toolvigil_detector_active "+gauge)
	})
	awaitStatus(s, "/readyz", http.StatusOK)
}

func TestAStandbyTakesOverWithNoSecondPage(t *testing.T) {
	t.Parallel()
	db, pager := newDatabase(t), harness.NewReceiver(t)
	relay := db.relay()
	a := &alarm{t: t, hook: harness.NewReceiver(t), peer: harness.NewReceiver(t), manager: testenv.StartAlertmanagerWith(t,
		"route: {receiver: pager, group_by: [incident], group_wait: 0s, group_interval: 1s}\n"+
			"receivers: [{name: pager, webhook_configs: [{url: '"+pager.URL+"'}]}]\n")}
	// Only the first has this receiver, so what reaches it is the first one's doing.
	witness := harness.NewReceiver(t)
	flags := []string{"--role", "detector", "--webhook", a.hook.URL, "--alertmanager", a.manager.URL, "--alertmanager", a.peer.URL}
	collector, first := db.serve(relay, "--role", "collector"), db.serve(relay, append([]string{"--webhook", witness.URL}, flags...)...)
	second := db.serve(relay, flags...)
	trip := func(ask *harness.Server) {
		a.Server = collector
		a.trip()
		a.Server = ask
		a.awaitAll()
		harness.Eventually(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, len(pager.Requests()), len(a.tripped)) })
	}

	awaitActive(t, first, "1")
	awaitActive(t, second, "0")
	witness.SetDown(true)
	trip(second) // The standby answers for the active one.
	first.Await("a page that is owed", func() bool { return witness.Refused() > 0 })
	// Between sending a page and noting that down, a stall does cost a repeat.
	conn, err := clickhouse.Open(db.Options)
	require.NoError(t, err)
	defer conn.Close()
	first.Await("the page to be noted", func() bool {
		var noted uint64
		require.NoError(t, conn.QueryRow(t.Context(), "SELECT count() FROM toolvigil.state WHERE JSONLength(body, 'told') > 0").Scan(&noted))
		return noted > 0
	})

	first.Signal(syscall.SIGSTOP)
	defer first.Signal(syscall.SIGCONT)
	stalled := time.Now()
	awaitActive(t, second, "1")
	t.Logf("the takeover from a stalled detector took %s", time.Since(stalled))
	trip(second)

	// The first wakes up believing that it is active, with a page to send.
	witness.SetDown(false)
	first.Signal(syscall.SIGCONT)
	awaitActive(t, first, "0")
	trip(first)
	assert.Empty(t, witness.Requests())

	stopped := time.Now()
	require.Zero(t, second.Stop().Code)
	awaitActive(t, first, "1")
	t.Logf("the handover at a clean stop took %s", time.Since(stopped))
	trip(first)

	assert.Len(t, pagesIn(eventsAt(t, a.hook)), len(a.tripped))
	assert.Len(t, pager.Requests(), len(a.tripped))
	assert.EqualValues(t, len(a.tripped), first.Summary(t).Invocations.N)
}
