package store_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
	"github.com/toolvigil/toolvigil/internal/tasks/derive"
	"github.com/toolvigil/toolvigil/schemas"
)

var noon = time.Now().UTC().Truncate(24 * time.Hour).Add(-12 * time.Hour)

func TestEveryFieldOfASpanAndATaskComesBack(t *testing.T) {
	s, ctx := storetest.New(t), t.Context()
	var span record.Span
	storetest.Fill(&span, noon)
	require.NoError(t, s.WriteSpans(ctx, []*record.Span{&span}))
	raw, err := s.Spans(ctx, []record.TraceID{span.Trace}, store.Always, new(store.SpanBudget(1)))
	require.NoError(t, err)
	require.Len(t, raw.Spans, 1)
	assert.WithinDuration(t, time.Now(), raw.Spans[0].Received, time.Hour)
	span.Received = raw.Spans[0].Received
	assert.Equal(t, &span, raw.Spans[0])

	row := store.TaskRow{Version: s.NextVersion(), Traces: []record.TraceID{span.Trace}, Since: noon, Reach: noon}
	storetest.Fill(&row.Task, noon)
	for i := range row.Calls {
		row.Calls[i].Leaked.Digest = "" // A secret never comes from a definition.
	}
	require.NoError(t, s.WriteTasks(ctx, []*store.TaskRow{&row}))
	rows, err := s.TasksIn(ctx, row.Traces, store.Always, new(store.SpanBudget(100)))
	require.NoError(t, err)
	assert.Equal(t, []*store.TaskRow{&row}, rows)
}

func call(id int, end time.Time) *record.Span {
	return &record.Span{
		Ref:  record.Ref{Trace: record.TraceID{1, byte(id), byte(id >> 8)}, Span: record.SpanID{1}},
		Kind: record.KindTool, Service: "support", Start: end, End: end, TaskID: fmt.Sprint(id),
		Report: record.Report{Tool: record.Tool{Name: "lookup"}},
	}
}

func TestAColumnOfNamesKeepsEachHoweverManyDiffer(t *testing.T) {
	s := storetest.New(t)
	// A LowCardinality column's numbers grow from one byte to two and to four.
	for _, names := range []int{255, 256, 257, 65_537} {
		spans := make([]*record.Span, names)
		for i := range spans {
			spans[i] = call(0, noon)
			spans[i].Span = record.SpanID{1, byte(i), byte(i >> 8), byte(i >> 16)}
			spans[i].Tool.Name, spans[i].Rules = fmt.Sprintf("%X", spans[i].Span[:]), []string{"r"}
		}
		require.NoError(t, s.Conn().Exec(t.Context(), "TRUNCATE TABLE raw_spans"))
		require.NoError(t, s.WriteSpans(t.Context(), spans))
		var right uint64
		require.NoError(t, s.Conn().QueryRow(t.Context(), "SELECT countIf(tool = hex(span_id) AND rules = ['r']) FROM raw_spans").Scan(&right))
		assert.EqualValues(t, names, right)
	}
}

func TestASettingThatTheServerLacksIsPassedOver(t *testing.T) {
	defer store.AddMergeSetting("raw_spans", "from_the_future = 1")()
	var table string
	require.NoError(t, storetest.New(t).Conn().QueryRow(t.Context(), "SHOW CREATE TABLE raw_spans").Scan(&table))
	assert.Contains(t, table, "merge_selector_base = 20")
}

func load(t *testing.T, s *store.Store, spans ...*record.Span) {
	require.NoError(t, s.WriteSpans(t.Context(), spans))
	d, err := derive.New(t.Context(), s, assemble.DefaultIdle)
	require.NoError(t, err)
	require.NoError(t, d.Drain(t.Context(), time.Now()))
}

func summary(t *testing.T, s *store.Store, from, to time.Time) string {
	got, err := s.Summary(t.Context(), from, to, time.Now())
	require.NoError(t, err)
	text, err := json.Marshal(got)
	require.NoError(t, err)
	return string(text)
}

func TestABatchScatteredOverHundredsOfPartitionsIsKeptHoweverOld(t *testing.T) {
	s := storetest.New(t)
	var spans []*record.Span
	for month := range 130 {
		spans = append(spans, call(month, noon.AddDate(0, -month, 0)))
	}
	load(t, s, spans...)
	for _, table := range []string{"raw_spans", "derived_tasks", "derived_tool_minutes"} {
		require.NoError(t, s.Conn().Exec(t.Context(), "ALTER TABLE "+table+" MATERIALIZE TTL SETTINGS mutations_sync = 1"))
	}
	assert.Contains(t, summary(t, s, store.Always.From, store.Always.To), `"invocations":130`)
}

func TestSummaryTellsUnknownFromZeroAndHonoursItsBounds(t *testing.T) {
	s := storetest.New(t)
	const nothing = `{"tasks":0,"succeeded":0,"failed":0,"invocations":0,"tool_errors":0,"model_calls":0,"input_tokens":0,"output_tokens":0}`
	assert.JSONEq(t, nothing, summary(t, s, store.Always.From, store.Always.To))

	second := noon.Add(1500 * time.Millisecond)
	load(t, s, call(1, noon), call(2, second))
	assert.JSONEq(t, `{"tasks":1,"succeeded":null,"failed":null,"invocations":1,"tool_errors":null,"model_calls":null,`+
		`"input_tokens":null,"output_tokens":null}`,
		summary(t, s, noon, second))
	assert.Contains(t, summary(t, s, noon, second.Add(time.Microsecond)), `"invocations":2`)
	assert.JSONEq(t, nothing, summary(t, s, noon.Add(time.Microsecond), second))
}

func TestReplicasMayMigrateAtOnce(t *testing.T) {
	opts := storetest.Options(t)
	var replicas sync.WaitGroup
	for i := range 3 {
		replicas.Go(func() {
			if s, err := store.Open(t.Context(), opts, store.Retention{}); assert.NoError(t, err) {
				assert.NoError(t, s.WriteSpans(t.Context(), []*record.Span{call(i, noon)}))
				assert.NoError(t, s.Close())
			}
		})
	}
	replicas.Wait()
}

func TestAnUpgradeRunsOnlyTheMissingMigrationsAndKeepsTheRows(t *testing.T) {
	opts, ctx := storetest.Options(t), t.Context()
	old, err := store.Open(ctx, opts, store.Retention{})
	require.NoError(t, err)
	defer old.Close()
	load(t, old, call(1, noon))
	// The database as a release with two migrations left it.
	for _, sql := range []string{"DROP TABLE derived_incidents", "DROP TABLE evidence_tasks", "TRUNCATE TABLE state",
		"TRUNCATE TABLE migrations", "INSERT INTO migrations (number) SELECT 2"} {
		require.NoError(t, old.Conn().Exec(ctx, sql))
	}

	s, err := store.Open(ctx, opts, store.Retention{})
	require.NoError(t, err)
	defer s.Close()
	require.NoError(t, s.WriteIncidents(ctx, []record.Incident{{ID: "i", OpenedAt: noon}}))
	load(t, s, call(2, noon))
	assert.Contains(t, summary(t, s, store.Always.From, store.Always.To), `"invocations":2`)

	require.NoError(t, s.Conn().Exec(ctx, "INSERT INTO migrations (number) SELECT 999"))
	_, err = store.Open(ctx, opts, store.Retention{})
	assert.ErrorContains(t, err, "schema version 999")
}

func TestRetentionIsAppliedAndRemembered(t *testing.T) {
	opts, ctx := storetest.Options(t), t.Context()
	first, err := store.Open(ctx, opts, store.Retention{Raw: 3})
	require.NoError(t, err)
	defer first.Close()
	insertAged := func(s *store.Store, days int) (kept uint64) {
		require.NoError(t, s.Conn().Exec(ctx, "TRUNCATE TABLE raw_spans"))
		require.NoError(t, s.Conn().Exec(ctx, "INSERT INTO raw_spans (ended, received) SELECT now() - toIntervalDay(?) AS t, t", days))
		require.NoError(t, s.Conn().Exec(ctx, "OPTIMIZE TABLE raw_spans FINAL"))
		require.NoError(t, s.Conn().QueryRow(ctx, "SELECT count() FROM raw_spans").Scan(&kept))
		return kept
	}
	assert.EqualValues(t, 1, insertAged(first, 2))

	reader, err := store.Open(ctx, opts, store.Retention{})
	require.NoError(t, err)
	defer reader.Close()
	assert.Zero(t, insertAged(reader, 4), "opening with no setting keeps the three days")

	longer, err := store.Open(ctx, opts, store.Retention{Raw: 5})
	require.NoError(t, err)
	defer longer.Close()
	assert.EqualValues(t, 1, insertAged(longer, 4))
}

func TestEveryViewCanBeRead(t *testing.T) {
	s := storetest.New(t)
	load(t, s, call(1, noon))
	views, err := fs.ReadDir(schemas.ClickHouse, "clickhouse/views")
	require.NoError(t, err)
	for _, view := range views {
		assert.NoError(t, s.Conn().Exec(t.Context(), "SELECT * FROM "+strings.TrimSuffix(view.Name(), ".sql")))
	}
}

func TestHealthFailsWhenNoDetectorReports(t *testing.T) {
	s, ctx := storetest.New(t), t.Context()
	checks := func() (rows []string) {
		require.NoError(t, s.Conn().QueryRow(ctx, "SELECT groupArray(line) FROM (SELECT concat(name, ' ', toString(failing)) AS line "+
			"FROM health UNION ALL SELECT state FROM readiness)").Scan(&rows))
		return rows
	}
	assert.Equal(t, []string{"detection true"}, checks())
	require.NoError(t, s.SaveState(ctx, "health", []map[string]any{{"name": "pipeline"}, {"name": "detection"}}))
	require.NoError(t, s.SaveState(ctx, "readiness", []map[string]any{{"state": "ready"}}))
	assert.ElementsMatch(t, []string{"pipeline false", "detection false", "ready"}, checks())
	require.NoError(t, s.Conn().Exec(ctx, "INSERT INTO state SELECT name, version + 1, body, received - 121 FROM state"))
	assert.Equal(t, []string{"detection true"}, checks())
}

func TestFiltersTreatNamesAsText(t *testing.T) {
	s, ctx := storetest.New(t), t.Context()
	alerts := []record.Alert{
		{ID: "1", Severity: record.Warning, Agent: record.Agent{Name: storetest.Nasty},
			Tool: record.Tool{Server: "s", Name: storetest.Nasty}, FiredAt: noon},
		{ID: "2", Severity: record.Critical, Agent: record.Agent{Name: "a"}, FiredAt: noon.Add(time.Hour),
			ResolvedAt: new(noon.Add(2 * time.Hour))},
	}
	require.NoError(t, s.WriteAlerts(ctx, alerts))
	for want, filter := range map[string][]record.Filter{
		"21": {{}, {From: noon.Add(2 * time.Hour)}},
		"1": {{Agent: storetest.Nasty}, {Tool: storetest.Nasty}, {Tool: "s/" + storetest.Nasty}, {Active: true}, {To: noon},
			{From: noon.Add(3 * time.Hour)}, {Offset: 1}},
		"2": {{Severity: record.Critical}, {ID: "2"}},
		"":  {{Agent: "' OR 1 --"}, {Agent: `\`}},
	} {
		for _, f := range filter {
			f.Limit = 10
			found, err := s.Alerts(ctx, f)
			require.NoError(t, err)
			ids := ""
			for _, a := range found {
				ids += a.ID
			}
			assert.Equal(t, want, ids, "%+v", f)
		}
	}
}
