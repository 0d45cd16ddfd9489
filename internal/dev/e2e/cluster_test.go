package e2e

import (
	"io/fs"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/schemas"
)

// scatter deals the spans out at random, so that most traces are in every hand.
func scatter(requests []ptrace.Traces, hands int, dice *rand.Rand) [][]ptrace.Traces {
	dealt := make([][]ptrace.Traces, hands)
	for _, request := range requests {
		seed := dice.Uint64()
		for hand := range dealt {
			part, deal := ptrace.NewTraces(), rand.New(rand.NewPCG(seed, 0))
			request.CopyTo(part)
			for _, resource := range part.ResourceSpans().All() {
				for _, scope := range resource.ScopeSpans().All() {
					scope.Spans().RemoveIf(func(ptrace.Span) bool { return deal.IntN(hands) != hand })
				}
			}
			dealt[hand] = append(dealt[hand], part)
		}
	}
	return dealt
}

// figures returns the rows of every view that depends on the spans alone. Which
// alerts fire, and when, depends on the order of arrival too.
func figures(t require.TestingT, test *testing.T, conn clickhouse.Conn) map[string][]string {
	files, err := fs.ReadDir(schemas.ClickHouse, "clickhouse/views")
	require.NoError(t, err)
	views := map[string][]string{}
	for _, file := range files {
		view := strings.TrimSuffix(file.Name(), ".sql")
		if !slices.Contains([]string{"alerts", "incidents", "evidence_calls", "blocks", "set_aside", "health", "readiness"}, view) {
			var rows []string
			require.NoError(t, conn.QueryRow(test.Context(), "SELECT arraySort(groupArray(formatRow('TSV', *))) FROM "+view).Scan(&rows), view)
			views[view] = rows
		}
	}
	return views
}

func TestTwoShardsAndTwoCollectorsGiveTheFiguresOfOneNode(t *testing.T) {
	t.Parallel()
	cluster, policy := storetest.NewCluster(t), fleetPolicy(t)
	serve := func(dsn string, flags ...string) *harness.Server {
		s := harness.NewServer(t, append(flags, "--clickhouse", dsn, "--policy", policy)...)
		s.Env = append(s.Env, sharedKey)
		s.Start()
		return s
	}
	single := serve(cluster.DSN("single", 0))
	detector := serve(cluster.DSN("fleet", 1, 0), "--role", "detector", "--clickhouse-cluster", "sharded")
	left := serve(cluster.DSN("fleet", 0, 1), "--role", "collector", "--clickhouse-cluster", "sharded")
	right := serve(cluster.DSN("fleet", 1, 0), "--role", "collector", "--clickhouse-cluster", "sharded")

	now := time.Now()
	requests := slices.Collect(simulate.Fleet{Story: simulate.StoryEnding(now)}.Traces(now.Add(-2*time.Hour), now))
	single.Send(slices.Values(requests))

	// A third of the spans goes to each collector. The last third, roots among it,
	// comes once the rest has been judged, and with it the rest again by the other way.
	hands := scatter(requests, 3, rand.New(rand.NewPCG(1, 2)))
	left.Send(slices.Values(hands[0]))
	right.Send(slices.Values(hands[1]))
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, workIn(slices.Values(slices.Concat(hands[:2]...))).Invocations, detector.Summary(c).Invocations.N)
	})
	// Meanwhile one shard is out of reach for a while.
	cluster.Servers[1].SetDown(true)
	left.Send(slices.Values(slices.Concat(hands[1], hands[2])))
	right.Send(slices.Values(slices.Concat(hands[2], hands[0])))
	awaitStatus(detector, "/readyz", http.StatusServiceUnavailable)
	cluster.Servers[1].SetDown(false)

	want := workIn(slices.Values(requests))
	awaitWork(t, single, want)
	awaitWork(t, detector, want)
	// These connections have none of Toolvigil's settings, as Grafana's have not.
	one, err := clickhouse.Open(cluster.Options(t, "single", 0))
	require.NoError(t, err)
	defer one.Close()
	many, err := clickhouse.Open(cluster.Options(t, "fleet", 0))
	require.NoError(t, err)
	defer many.Close()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		got := figures(c, t, many)
		for view, rows := range figures(c, t, one) {
			require.NotEmpty(c, rows, view)
			require.Equal(c, rows, got[view], view)
		}
	}, harness.Patience, 2*time.Second)
	assert.Equal(t, single.Summary(t), detector.Summary(t))
	assert.Subset(t, detectorsOf(detector.Alerts(t)), []string{"canary", "hijack", "toxic_flow", "poisoned_definition"})

	var shards, split uint64
	require.NoError(t, many.QueryRow(t.Context(),
		"SELECT uniqExactArray(homes), countIf(length(homes) > 1) "+
			"FROM (SELECT groupUniqArray(_shard_num) AS homes FROM raw_spans GROUP BY trace_id)").Scan(&shards, &split))
	assert.EqualValues(t, 2, shards)
	assert.Zero(t, split, "traces on both shards")
}
