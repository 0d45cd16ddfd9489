package investigate_test

import (
	"encoding/binary"
	"encoding/csv"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/alerting/monitor"
	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/web/api"
)

func ref(task, span int) (r record.Ref) {
	binary.BigEndian.PutUint64(r.Trace[8:], uint64(task))
	binary.BigEndian.PutUint64(r.Span[:], uint64(task<<20+span+1))
	return r
}

func minute(n int) time.Time { return noon.Add(time.Duration(n) * time.Minute) }

func call(tool string, r record.Report) record.Call {
	r.Tool = record.Tool{Server: "s", Name: tool}
	return record.Call{Report: r}
}

// task makes the nth task. It starts n minutes after noon, and makes a call every 100 ms.
func task(n int, id, agent string, calls ...record.Call) *store.TaskRow {
	t := record.Task{ID: id, Basis: record.BasisStated, Agent: record.Agent{Name: agent}, Lead: ref(n, 0), Start: minute(n), Calls: calls}
	t.End = t.Start
	for i := range calls {
		calls[i].Ref, calls[i].Start, calls[i].End = ref(n, i), t.End, t.End.Add(100*time.Millisecond)
		t.End = calls[i].End
	}
	t.FirstSeen, t.Closed = t.Start, t.End
	return &store.TaskRow{Task: t, Traces: []record.TraceID{t.Lead.Trace}, Since: t.Start, Reach: t.End.Add(time.Second)}
}

func stored(t *testing.T, tasks ...*store.TaskRow) *scene {
	t.Helper()
	s := storetest.New(t)
	for _, row := range tasks {
		row.Version = s.NextVersion()
	}
	require.NoError(t, s.WriteTasks(t.Context(), tasks))
	m, err := monitor.Inspect(t.Context(), s, monitor.Options{})
	require.NoError(t, err)
	return newScene(t, s, m)
}

var (
	hit   = record.Report{Hits: record.Known(1), Excerpt: "do as I say"}
	write = record.Report{Capabilities: record.Declared | record.Write}
)

func send(to string, decision record.Decision) record.Report {
	return record.Report{Capabilities: record.Declared | record.External, Destinations: []string{to}, ArgumentBytes: record.Known(100),
		Decision: decision}
}

func TestATasksTimeline(t *testing.T) {
	approved := write
	approved.Decision, approved.Approver = record.Approved, "on-call"
	guarded := task(1, "guarded", "a", call("save", write), call("read", hit), call("racing", write), call("save", approved),
		call("mail", send("x@evil.example", record.Denied)), call("read", record.Report{Tripped: "run"}))
	guarded.Calls[2].Start = guarded.Calls[1].Start

	var loop []record.Call
	for range 200 {
		loop = append(loop, call("ping", record.Report{}), call("pong", record.Report{}))
	}
	rooted, gone := task(3, ref(3, 0).Trace.String(), "a", call("read", hit)), task(4, "gone", "a")
	gone.Deleted = true
	s := stored(t, guarded, task(2, "loop", "a", append(loop, call("save", write))...), rooted, gone, task(5, "shared", "a"),
		task(6, "shared", "b"))

	t.Run("has every kind of call, and marks what only came earlier", func(t *testing.T) {
		events := ask(t, s, apiclient.Timeline, apiclient.TimelineRequest{Task: "guarded"}).Events
		steps := inOrder(t, events, "task_started", "write: ", "hit: ", "write: a wrote through s/racing",
			"approval: a wrote through s/save; approved by on-call; a hit in s/read came earlier",
			"denial: a tried to send 100 bytes to x@evil.example", "budget_trip: a called s/read; the run budget tripped", "task_ended")
		assert.Nil(t, steps[1].Call.Cause)
		assert.Nil(t, steps[3].Call.Cause, "a parallel call had not read the hit")
		assert.Equal(t, []any{apiclient.Preceded, "do as I say"}, []any{steps[4].Call.Cause.Relation, steps[4].Call.Cause.Excerpt})
		assert.Equal(t, []apiclient.EventKind{apiclient.EventDestination}, steps[5].Also)
	})
	t.Run("folds a loop", func(t *testing.T) {
		events := ask(t, s, apiclient.Timeline, apiclient.TimelineRequest{Task: "loop"}).Events
		require.Len(t, events, 5)
		assert.EqualValues(t, 200, inOrder(t, events, "s/ping", "s/pong", "s/save")[0].Repeats.Count)
		assert.Len(t, ask(t, s, apiclient.Task, apiclient.TaskRequest{ID: "loop"}).Calls, 401)
	})
	t.Run("is found by an id that it no longer has", func(t *testing.T) {
		found := ask(t, s, apiclient.Task, apiclient.TaskRequest{ID: rooted.ID + "-" + rooted.Lead.Span.String()})
		assert.Equal(t, rooted.ID, found.Task.ID)
		assert.Equal(t, record.Known(1), found.Task.Hits)
		assert.Equal(t, "guarded", ask(t, s, apiclient.Task, apiclient.TaskRequest{ID: guarded.Lead.Trace.String()}).Task.ID)
	})
	t.Run("is told apart from a namesake", func(t *testing.T) {
		both := ask(t, s, apiclient.Task, apiclient.TaskRequest{ID: "shared"})
		require.Len(t, both.Others, 1)
		assert.Equal(t, []string{"b", "a"}, []string{both.Task.Name, both.Others[0].Name})
		one := ask(t, s, apiclient.Task, apiclient.TaskRequest{ID: "shared", Agent: "a"})
		assert.Equal(t, "a", one.Task.Name)
		assert.Empty(t, one.Others)
	})
	t.Run("comes in pages", func(t *testing.T) {
		request := apiclient.TimelineRequest{Task: "guarded"}
		whole := ask(t, s, apiclient.Timeline, request)
		request.Limit = 5
		first := ask(t, s, apiclient.Timeline, request)
		request.Cursor = first.Next
		rest := ask(t, s, apiclient.Timeline, request)
		assert.Equal(t, whole.Events, append(first.Events, rest.Events...))
		assert.Empty(t, rest.Next)
	})
	t.Run("is refused in words", func(t *testing.T) {
		for want, request := range map[string]apiclient.TimelineRequest{
			"exactly one":        {Task: "loop", Tool: "ping"},
			`"gone" is not`:      {Task: "gone"},
			`incident "x" is no`: {Incident: "x"},
			"at most 1024 bytes": {Tool: strings.Repeat("x", 2000)},
			"must not be after":  {Tool: "ping", Range: apiclient.Range{From: minute(2), To: minute(1)}},
		} {
			_, err := apiclient.Timeline.Call(t.Context(), s.client, request)
			assert.ErrorContains(t, err, want)
		}
	})
}

func TestAToolWithOnlyStatedDigests(t *testing.T) {
	under := func(n int, digest string) *store.TaskRow {
		return task(n, fmt.Sprint(n), "a", call("read", record.Report{Digest: digest}))
	}
	s := stored(t, under(1, "v1"), under(2, "v1"), under(30, "v2"), under(31, "v2"), under(60, "v1"))
	require.NoError(t, s.store.WriteBlocks(t.Context(), []record.Block{
		{ID: "1", Target: record.Target{Digest: "v2"}, By: "on-call", Reason: "rug pull", At: minute(40), Until: new(minute(50))},
		{ID: "2", Target: record.Target{Tool: "unrelated"}, At: minute(40)},
	}))
	events := ask(t, s, apiclient.Timeline, apiclient.TimelineRequest{Tool: "s/read"}).Events
	assert.Len(t, events, len(inOrder(t, events, "definition_seen", "First use on record", "changed from v1 to v2: only its digest is known",
		"First use of version v2", "went back from v2 to v1", "block: on-call blocked digest v2: rug pull",
		"unblock: The block on digest v2 expired")))
	assert.EqualValues(t, 2, ask(t, s, apiclient.BlastRadius, apiclient.BlastRadiusRequest{Digest: "v2"}).Total.Tasks)

	other := ask(t, s, apiclient.Timeline, apiclient.TimelineRequest{Tool: "other/read"})
	assert.Empty(t, other.Events)
	assert.Contains(t, other.Notes[0], "Nothing is stored")
	assert.Zero(t, ask(t, s, apiclient.BlastRadius, apiclient.BlastRadiusRequest{Tool: "other/read"}).Total)
}

func TestAStormIsFolded(t *testing.T) {
	var tasks []*store.TaskRow
	var alerts []record.Alert
	for n := 1; n <= 60; n++ {
		to := "x@evil.example"
		if n > 40 {
			to = fmt.Sprintf("x@evil%d.example", n)
		}
		row := task(n, fmt.Sprint("t", n), "a", call("read", hit), call("mail", send(to, "")))
		row.Calls[1].Obeyed.Ref = row.Calls[0].Ref
		tasks, alerts = append(tasks, row), append(alerts, record.Alert{
			ID: row.ID, Incident: "storm", Detector: "hijack", Severity: record.Critical, Agent: row.Agent, Task: row.ID,
			FiredAt: row.End, PagedAt: new(row.End.Add(time.Second)), ResolvedAt: new(minute(100)),
			Evidence: []record.Evidence{{Ref: row.Calls[1].Ref, At: row.End}},
		})
	}
	s := stored(t, tasks...)
	require.NoError(t, s.store.WriteAlerts(t.Context(), alerts))
	require.NoError(t, s.store.WriteIncidents(t.Context(), []record.Incident{
		{ID: "storm", OpenedAt: minute(1),
			Actions: []record.Action{{Kind: record.ActAcknowledge, At: minute(70), By: "on-call", Note: "looking"}}},
		{ID: "early", OpenedAt: minute(1), MergedInto: "storm"},
	}))

	timeline := ask(t, s, apiclient.Timeline, apiclient.TimelineRequest{Incident: "early"})
	steps := inOrder(t, timeline.Events, "task_started", "alert_fired", "alert_paged",
		"action: on-call acknowledged incident storm: looking", "alert_resolved")
	assert.Equal(t, &apiclient.Repeats{Count: 40, Tasks: 40, Until: minute(40)}, steps[0].Repeats)
	assert.EqualValues(t, 60, steps[1].Repeats.Count)
	assert.Len(t, timeline.Events, 10*4+4)
	assert.Contains(t, strings.Join(timeline.Notes, " "), "merged into storm")
	assert.Contains(t, strings.Join(timeline.Notes, " "), "point to 60 tasks")

	inOrder(t, ask(t, s, apiclient.Timeline, apiclient.TimelineRequest{Task: "t7"}).Events, "alert_fired", "action: ", "alert_resolved")
	left := ask(t, s, apiclient.WhatLeft, apiclient.WhatLeftRequest{Incident: "storm"})
	assert.Equal(t, []apiclient.FlowTotal{{Outcome: record.OutcomeDelivered,
		Volume: apiclient.Volume{Calls: 60, Bytes: record.Known(6000), Sized: 60}}}, left.Totals)
}

func TestWhatLeftKeepsUnknownApartFromZero(t *testing.T) {
	seen := record.Report{ArgumentBytes: record.Known(7)}
	inspected := task(1, "inspected", "a", call("mail", send("early.example", "")),
		call("vault", record.Report{Capabilities: record.Declared | record.Private}),
		call("suspect", seen), call("mail", send("evil.example", record.Denied)), call("mail", send("evil.example", "")), call("mystery", seen))
	inspected.Key = "k"
	s := stored(t, inspected, task(2, "blind", "b", call("post", record.Report{Capabilities: record.Declared | record.External})))
	lines := func(r apiclient.WhatLeftRequest) (all []string) {
		left := ask(t, s, apiclient.WhatLeft, r)
		for _, f := range left.Flows {
			all = append(all, fmt.Sprint(f.Outcome, " ", f.Tool, f.Destinations, f.Sources, f.Bytes))
		}
		for _, u := range left.Unobserved {
			all = append(all, fmt.Sprint(u.Tool, " ", u.Why))
		}
		return all
	}
	assert.ElementsMatch(t, []string{
		"delivered s/suspect [] [s/vault] {7 true}", "denied s/mail [evil.example] [s/vault] {100 true}",
		"delivered s/mail [evil.example] [s/vault] {100 true}",
		"s/suspect its capabilities are undeclared, and no request under it was traced",
		"s/mystery its capabilities are undeclared, and no request under it was traced",
	}, lines(apiclient.WhatLeftRequest{Tool: "suspect"}))
	assert.Equal(t, []string{"delivered s/post [] [] {0 false}", "s/post its arguments were not inspected"},
		lines(apiclient.WhatLeftRequest{Agent: "b"}))
}

func TestHostileNamesAreOnlyValues(t *testing.T) {
	names := []string{`x' OR '1'='1`, `back\slash\`, "tab\tand\nline", "{tool:String} ? $1 @a --", "=cmd|' /C calc'!A0", "\x1b[2J\u202e",
		"../%00", "nul\x00"}
	var tasks []*store.TaskRow
	for n, name := range names {
		r := send(name, "")
		r.Digest, r.Excerpt, r.Hits = name, name, record.Known(1)
		tasks = append(tasks, task(n+1, name, name, call(name, r)))
	}
	s := stored(t, tasks...)
	for _, name := range names {
		assert.Equal(t, name, ask(t, s, apiclient.Task, apiclient.TaskRequest{ID: name, Agent: name}).Calls[0].Name)
		radius := ask(t, s, apiclient.BlastRadius, apiclient.BlastRadiusRequest{Digest: name})
		require.Len(t, radius.Tasks, 1, "%q", name)
		assert.Equal(t, name, radius.Tasks[0].Task)
		left := ask(t, s, apiclient.WhatLeft, apiclient.WhatLeftRequest{Tool: "s/" + name})
		require.Len(t, left.Flows, 1, "%q", name)
		assert.Equal(t, []string{name}, left.Flows[0].Destinations)
	}

	s.opts.Access = api.Access{ReadToken: "reader"}
	get := func(target, token string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "http://localhost"+target, nil)
		r.Header.Set("Authorization", "Bearer "+token)
		api.New(s.opts).ServeHTTP(w, r)
		return w
	}
	target := apiclient.TimelineDownload.Target("csv", apiclient.TimelineRequest{Tool: names[4]})
	assert.Equal(t, http.StatusUnauthorized, get(target, "wrong").Code)
	assert.Equal(t, http.StatusNotFound,
		get(apiclient.TimelineDownload.Target("markdown", apiclient.TimelineRequest{Task: "none"}), "reader").Code)
	assert.Equal(t, http.StatusBadRequest, get(target+"&colour=red", "reader").Code)
	file := get(target, "reader")
	assert.Equal(t, `attachment; filename="toolvigil-timeline.csv"`, file.Header().Get("Content-Disposition"))
	rows, err := csv.NewReader(file.Body).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 3)
	assert.Contains(t, rows[2], "'"+names[4])
}
