package store_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/assert"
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

var sharded = store.Options{Cluster: store.Cluster{Name: "sharded"}}

func prepare(t *testing.T, client *clickhouse.Options, opts store.Options) (*store.Store, error) {
	s, err := store.New(client, opts)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s, s.Prepare(t.Context())
}

func TestOnACluster(t *testing.T) {
	c := storetest.NewCluster(t)
	// Two processes migrate at once, each through another server.
	var stores [2]*store.Store
	var both sync.WaitGroup
	for i := range stores {
		client := c.Options(t, "fleet", i, 1-i)
		both.Go(func() {
			var err error
			stores[i], err = prepare(t, client, sharded)
			assert.NoError(t, err)
		})
	}
	both.Wait()
	require.False(t, t.Failed())
	s := stores[0]
	var servers [2]clickhouse.Conn
	for i := range servers {
		var err error
		servers[i], err = clickhouse.Open(c.Options(t, "fleet_local", i))
		require.NoError(t, err)
		defer servers[i].Close()
	}
	count := func(t *testing.T, conn clickhouse.Conn, from string) (n uint64) {
		require.NoError(t, conn.QueryRow(t.Context(), "SELECT count() FROM "+from).Scan(&n))
		return n
	}

	// The server to compare with takes the defaults of the oldest supported release.
	client := c.Options(t, "single", 0)
	client.Settings = clickhouse.Settings{"compatibility": store.OldestRelease()}
	single, err := prepare(t, client, store.Options{})
	require.NoError(t, err)

	t.Run("every question has the answer of one server", func(t *testing.T) {
		store.SliceAt(t, 500)
		one, many := replayAttack(t, single), replayAttack(t, s)
		for _, table := range []string{"raw_spans", "derived_tasks", "derived_tool_minutes"} {
			assert.NotZero(t, min(count(t, servers[0], table), count(t, servers[1], table)), "both shards hold some of %s", table)
		}
		assert.NotZero(t, count(t, s.Conn(), "derived_call_groups"), "timelines read folded calls too")
		compareAnswers(t, one, many)
	})

	t.Run("a crowd is read by the page, and its rows are found", func(t *testing.T) {
		read := func(s *store.Store, traces []record.TraceID) (spans []record.Ref, leads map[record.Ref]bool) {
			leads = map[record.Ref]bool{}
			for after := new(record.Span); after != nil; {
				page, err := s.SpansAfter(t.Context(), traces, store.Always, after, 25)
				if after = nil; err != nil {
					require.ErrorIs(t, err, store.ErrOverBudget)
					after = page.Spans[len(page.Spans)-1]
				}
				for _, span := range page.Spans {
					spans = append(spans, span.Ref)
				}
				holders, err := s.Holders(t.Context(), page.Spans)
				require.NoError(t, err)
				rows, err := s.Held(t.Context(), slices.Collect(maps.Values(holders)))
				require.NoError(t, err)
				for _, row := range rows {
					leads[row.Lead] = true
				}
			}
			return spans, leads
		}
		var traces []record.TraceID
		want := map[record.Ref]bool{}
		require.NoError(t, single.EachTask(t.Context(), store.Always, func(row *store.TaskRow) error {
			if len(want) < 12 {
				traces, want[row.Lead] = append(traces, row.Traces...), true
			}
			return nil
		}))
		one, _ := read(single, traces)
		many, leads := read(s, traces)
		assert.Greater(t, len(one), 25)
		assert.Equal(t, one, many)
		assert.Equal(t, want, leads)
	})

	t.Run("health and readiness are as last reported", func(t *testing.T) {
		assert.EqualValues(t, 1, count(t, s.Conn(), "health WHERE failing"))
		require.NoError(t, s.SaveState(t.Context(), "health", []apiclient.Check{{Name: "store"}}))
		require.NoError(t, s.SaveState(t.Context(), "readiness", []monitor.AgentReadiness{{Agent: record.Agent{Name: "support"}}}))
		assert.EqualValues(t, 1, count(t, stores[1].Conn(), "health WHERE name = 'store' AND NOT failing"))
		assert.EqualValues(t, 1, count(t, stores[1].Conn(), "readiness WHERE agent = 'support'"))
	})

	t.Run("a shard that is down fails writes and reads", func(t *testing.T) {
		require.NoError(t, s.Ping(t.Context()))
		c.Servers[1].SetDown(true)
		defer c.Servers[1].SetDown(false)
		assert.Error(t, s.Ping(t.Context()))
		var spans []*record.Span
		for i := range 32 {
			spans = append(spans, call(i, noon))
		}
		err := s.WriteSpans(t.Context(), spans)
		assert.True(t, store.Unreachable(err), "%v", err)
		_, err = s.Summary(t.Context(), store.Always.From, store.Always.To, time.Now())
		assert.True(t, store.Unreachable(err), "%v", err)
	})

	t.Run("new columns and retention reach every server", func(t *testing.T) {
		for _, conn := range servers {
			require.NoError(t, conn.Exec(t.Context(), "ALTER TABLE fleet_blocks ADD COLUMN added UInt8"))
		}
		_, err := prepare(t, c.Options(t, "fleet", 0, 1), store.Options{Cluster: sharded.Cluster, Retention: store.Retention{Fingerprints: 9}})
		require.NoError(t, err)
		for _, conn := range servers {
			assert.EqualValues(t, 1, count(t, conn, "system.columns WHERE database = 'fleet' AND name = 'added'"))
			assert.EqualValues(t, 1, count(t, conn, "system.tables WHERE database = 'fleet_local' AND engine_full LIKE '%toIntervalDay(9)%'"))
		}
	})

	t.Run("a layout that would misplace rows is refused", func(t *testing.T) {
		for want, tried := range map[string]struct {
			client  *clickhouse.Options
			cluster store.Cluster
		}{
			`no cluster "absent"`:                     {c.Options(t, "fleet", 0, 1), store.Cluster{Name: "absent"}},
			"2 servers and the DSN lists 1":           {c.Options(t, "fleet", 0), sharded.Cluster},
			"pass --clickhouse-replicated":            {c.Options(t, "fleet", 0, 1), store.Cluster{Name: "mirrored"}},
			"must set internal_replication":           {c.Options(t, "fleet", 0), store.Cluster{Name: "mirrored", Replicated: true}},
			"shards of weight [1 1], not one server":  {c.Options(t, "fleet", 0), store.Cluster{}},
			"not the replicated cluster sharded":      {c.Options(t, "fleet", 0), store.Cluster{Name: "sharded", Replicated: true}},
			"made for one server, not the cluster sh": {c.Options(t, "single", 0, 1), sharded.Cluster},
		} {
			_, err := prepare(t, tried.client, store.Options{Cluster: tried.cluster})
			assert.ErrorContains(t, err, want)
			assert.False(t, store.Unreachable(err), "nobody should wait for this to pass: %v", err)
		}
	})
}

// replayAttack returns the API of a store that holds the simulated attack.
func replayAttack(t *testing.T, s *store.Store) *apiclient.Client {
	const secret = "a fingerprint key for tests"
	policy := filepath.Join(t.TempDir(), "toolvigil.yaml")
	require.NoError(t, os.WriteFile(policy, []byte(simulate.Policy), 0o600))
	pipeline, err := replay.New(t.Context(), s, replay.Options{Policy: policy, Key: secret})
	require.NoError(t, err)
	for traces := range (simulate.Fleet{Story: simulate.StoryEnding(noon)}).Traces(noon.Add(-2*time.Hour), noon) {
		require.NoError(t, pipeline.Traces(t.Context(), traces))
	}
	require.NoError(t, pipeline.Flush(t.Context()))
	require.NoError(t, pipeline.Close())
	m, _, err := monitor.Replay(t.Context(), s, monitor.Options{Policy: policy})
	require.NoError(t, err)
	key, err := fingerprint.New(secret)
	require.NoError(t, err)
	return apiclient.Local(api.New(api.Options{Store: s, Monitor: m, Key: key}))
}

// same asks two stores one question, and returns the answer that they must share.
func same[Q, R any](t *testing.T, one, many *apiclient.Client, e apiclient.Endpoint[Q, R], request Q) R {
	t.Helper()
	var answer R
	var texts []string
	for _, client := range []*apiclient.Client{one, many} {
		var err error
		answer, err = e.Call(t.Context(), client, request)
		assert.NoError(t, err, "%s %+v", e.Path, request)
		text, err := json.Marshal(answer)
		require.NoError(t, err)
		texts = append(texts, string(text))
	}
	assert.JSONEq(t, texts[0], texts[1], "%s %+v", e.Path, request)
	return answer
}

func compareAnswers(t *testing.T, one, many *apiclient.Client) {
	incidents := same(t, one, many, apiclient.Incidents, apiclient.ListRequest{}).Incidents
	require.NotEmpty(t, incidents)
	incident, month := incidents[0].ID, apiclient.Range{From: noon.AddDate(0, 0, -30), To: noon.Add(time.Hour)}
	same(t, one, many, apiclient.Alerts, apiclient.AlertsRequest{})
	same(t, one, many, apiclient.Summary, month)
	same(t, one, many, apiclient.Status, struct{}{})
	same(t, one, many, apiclient.Tools, apiclient.ToolsRequest{Range: month})
	same(t, one, many, apiclient.Tune, apiclient.TuneRequest{})
	for _, metric := range apiclient.Metrics {
		same(t, one, many, apiclient.TimeSeries, apiclient.SeriesRequest{Metric: metric.Name, GroupBy: []string{apiclient.ByAgent}})
	}
	for _, metric := range []apiclient.Metric{apiclient.MetricTasks, apiclient.MetricShare, apiclient.MetricEgressCalls} {
		same(t, one, many, apiclient.TimeSeries, apiclient.SeriesRequest{Metric: metric, Range: month})
	}
	same(t, one, many, apiclient.Definitions, apiclient.DefinitionsRequest{Unapproved: true})
	changed := same(t, one, many, apiclient.Definitions, apiclient.DefinitionsRequest{Changed: true}).Definitions
	require.NotEmpty(t, changed)
	same(t, one, many, apiclient.BlastRadius, apiclient.BlastRadiusRequest{Digest: changed[0].Digest})
	exposed := same(t, one, many, apiclient.BlastRadius, apiclient.BlastRadiusRequest{Incident: incident}).Tasks
	require.NotEmpty(t, exposed)
	same(t, one, many, apiclient.Task, apiclient.TaskRequest{ID: exposed[0].Task})
	for _, request := range []apiclient.TimelineRequest{{Incident: incident}, {Tool: simulate.Suspect, Range: month},
		{Task: exposed[0].Task}} {
		assert.NotEmpty(t, same(t, one, many, apiclient.Timeline, request).Events)
	}
	assert.NotEmpty(t, same(t, one, many, apiclient.WhatLeft, apiclient.WhatLeftRequest{Incident: incident}).Flows)
	assert.NotEmpty(t, same(t, one, many, apiclient.Lookup, apiclient.LookupRequest{Value: simulate.Drop, Agent: simulate.Victim}).Matches)
	same(t, one, many, apiclient.PreviewBlock, record.Target{Tool: simulate.Suspect})
}
