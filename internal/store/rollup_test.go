package store_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

// A churn is a store whose tasks come twice, come late, change and are withdrawn.
// They lie in the six hours before noon.
type churn struct {
	*testing.T
	*rand.Rand
	store    *store.Store
	tasks    []*store.TaskRow
	rolledUp uint64
}

func oneOf[T any](c *churn, choices ...T) T { return choices[c.IntN(len(choices))] }

func (c *churn) id() (ref record.Ref) {
	binary.BigEndian.PutUint64(ref.Trace[:], c.Uint64())
	binary.BigEndian.PutUint64(ref.Span[:], c.Uint64())
	return ref
}

// vary gives a task new contents. It keeps its key, and its reach never falls.
func (c *churn) vary(t *store.TaskRow) {
	t.Task = record.Task{
		Lead: t.Lead, FirstSeen: t.FirstSeen, Start: t.FirstSeen, End: t.FirstSeen, Success: oneOf(c, record.Yes, record.No, record.Unknown),
		Agent: record.Agent{Name: oneOf(c, "a", "b")}, Basis: oneOf(c, record.BasisRun, record.BasisRun, record.BasisNone),
	}
	some := func() record.Count { return oneOf(c, record.Count{}, record.Known(c.Int64N(900))) }
	t.ModelCalls = []record.ModelCall{{Ref: c.id(), End: t.FirstSeen, Input: some()}}
	for range c.IntN(7) {
		t.End = t.End.Add(time.Duration(1+c.IntN(90e6)) * time.Microsecond)
		t.Calls = append(t.Calls,
			record.Call{Ref: c.id(), Start: t.End, End: t.End, Failed: oneOf(c, record.Yes, record.No, record.Unknown), Report: record.Report{
				Tool: record.Tool{Server: oneOf(c, "web", "mail"), Name: oneOf(c, "get", "send")}, Digest: oneOf(c, "v1", "v2"),
				Hits: oneOf(c, record.Count{}, record.Known(0), record.Known(0), record.Known(2)), ReturnBytes: some(), ArgumentBytes: some(),
				Destinations: oneOf(c, nil, nil, []string{"x@one.example"}, []string{"y@one.example", "two.example"}),
				Decision:     oneOf(c, "", "", "", record.Denied),
			}})
	}
	t.Closed, t.Reach = t.End, slices.MaxFunc([]time.Time{t.Reach, t.End.Truncate(time.Second).Add(time.Second)}, time.Time.Compare)
}

// wave adds some tasks, disturbs some others, and rolls up.
func (c *churn) wave(added, disturbed int) {
	rows := map[*store.TaskRow]bool{}
	for range disturbed {
		t := oneOf(c, c.tasks...)
		if rows[t], t.Deleted = true, c.IntN(3) == 0; t.Deleted {
			t.Task = record.Task{Lead: t.Lead, FirstSeen: t.FirstSeen}
		} else {
			c.vary(t)
		}
	}
	for range added {
		t := &store.TaskRow{Since: time.Now(),
			Task: record.Task{Lead: c.id(), FirstSeen: noon.Add(-time.Duration(c.Int64N(6*3600e6)) * time.Microsecond)}}
		c.vary(t)
		rows[t], c.tasks = true, append(c.tasks, t)
	}
	version := c.store.NextVersion()
	for t := range rows {
		t.Version = version
	}
	for range 2 {
		require.NoError(c, c.store.WriteTasks(c.Context(), slices.Collect(maps.Keys(rows))))
	}
	require.NoError(c, c.store.RollUp(c.Context(), c.rolledUp, time.Now()))
	c.rolledUp = version
}

// expected sums some figures from the tasks, by metric, group and step.
func (c *churn) expected(q store.SeriesQuery) map[string]float64 {
	sums := map[string]float64{}
	add := func(metric, group string, at time.Time, n int64, counts bool) {
		step := int(at.Sub(q.Origin) / q.Step)
		if at.Before(q.From) {
			step = -1
		}
		if counts && n > 0 && !at.Before(q.From.Add(-q.Lookback)) && at.Before(q.To) {
			sums[fmt.Sprintln(metric, group, step)] += float64(n)
		}
	}
	for _, t := range c.tasks {
		if t.Deleted {
			continue
		}
		add("tasks", t.Agent.Name, t.End, 1, t.Basis != record.BasisNone)
		add("input_tokens", t.Agent.Name, t.ModelCalls[0].End, t.ModelCalls[0].Input.N, true)
		used := map[record.Tool]bool{}
		for _, call := range t.Calls {
			group := t.Agent.Name + call.Tool.String()
			add("share", group, t.End, 1, t.Basis != record.BasisNone && !used[call.Tool])
			used[call.Tool] = true
			add("invocations", group, call.End, 1, true)
			add("tool_errors", group, call.End, 1, call.Failed == record.Yes)
			add("hit_rate", group, call.End, 1, call.Hits.N > 0)
			add("return_bytes_mean", group, call.End, call.ReturnBytes.N, true)
			for _, to := range call.Destinations {
				add("egress_bytes", group+to, call.End, call.ArgumentBytes.N, call.Decision != record.Denied)
			}
		}
	}
	return sums
}

func (c *churn) charted(q store.SeriesQuery) map[string]float64 {
	sums := map[string]float64{}
	for _, metric := range []string{"tasks", "input_tokens", "share", "invocations", "tool_errors", "hit_rate", "return_bytes_mean",
		"egress_bytes"} {
		q.Figure, q.Lapsed, q.Limit = store.Figures[metric], true, 100
		q.ByAgent, q.ByTool, q.ByDestination = true, metric != "tasks" && metric != "input_tokens", metric == "egress_bytes"
		groups, _, err := c.store.Series(c.Context(), q)
		require.NoError(c, err)
		for _, g := range groups {
			g.Steps[-1] = g.Before
			for step, sample := range g.Steps {
				if sample.Part > 0 {
					sums[fmt.Sprintln(metric, g.Agent.Name+g.Tool.String()+g.Destination, step)] = sample.Part
				}
			}
		}
	}
	return sums
}

// groups folds the tasks' calls as a timeline of a tool should.
func (c *churn) groups(tool string, p record.Period) []store.CallGroup {
	groups := map[string]store.CallGroup{}
	for _, t := range c.tasks {
		hit, counted := false, map[string]bool{}
		for _, call := range t.Calls {
			own, denied := call.Tool.Name == tool || call.Tool.String() == tool, call.Decision == record.Denied
			if call.End.Before(p.From) || call.End.After(p.To) || !own && (!hit || !denied && call.Destinations == nil) {
				continue
			}
			key := fmt.Sprint(t.Agent, call.Tool, denied, call.Hits.N > 0, len(call.Destinations))
			if own {
				key, hit = key+call.Digest, hit || call.Hits.N > 0
			}
			g := groups[key]
			if g.Calls == 0 || call.End.Before(g.First) {
				g.Ref, g.First, g.TaskSeen = call.Ref, call.End, t.FirstSeen
			}
			if g.Calls++; call.End.After(g.Last) {
				g.Last = call.End
			}
			if !counted[key] {
				g.Tasks++
			}
			groups[key], counted[key] = g, true
		}
	}
	return slices.Collect(maps.Values(groups))
}

func TestRollupsEqualTheTasks(t *testing.T) {
	store.SliceAt(t, 100)
	c := &churn{T: t, Rand: rand.New(rand.NewPCG(1, 2)), store: storetest.New(t)}
	c.wave(400, 0)
	c.wave(30, 60)
	c.wave(2, 3)
	ago := func(minutes int) time.Time { return noon.Add(-time.Duration(minutes) * time.Minute) }

	for name, q := range map[string]store.SeriesQuery{
		"hours with ragged ends": {Origin: ago(300), From: ago(283), To: ago(17), Step: time.Hour, Lookback: 24 * time.Hour},
		"one step":               {Origin: ago(341), From: ago(341), To: ago(-30), Step: 371 * time.Minute},
		"steps within hours":     {Origin: ago(210), From: ago(200), To: ago(0), Step: 90 * time.Minute, Lookback: 150 * time.Minute},
	} {
		require.NotEmpty(t, c.expected(q), name)
		assert.Equal(t, c.expected(q), c.charted(q), name)
	}

	timelines := func(how string) {
		for tool, p := range map[string]record.Period{"get": store.Always, "web/get": {From: ago(283).Add(time.Second), To: ago(47)}} {
			groups, err := c.store.CallGroups(t.Context(), store.Scope{Tool: tool, Period: p}, 1000)
			require.NoError(t, err)
			require.NotEmpty(t, groups)
			assert.ElementsMatch(t, c.groups(tool, p), groups, "%s %s", tool, how)
		}
	}
	var folded, all uint64
	require.NoError(t, c.store.Conn().QueryRow(t.Context(), `SELECT sum(call_count) FROM derived_call_groups
		WHERE own AND version IN (SELECT version FROM derived_slices FINAL WHERE end > start)`).Scan(&folded))
	require.NoError(t, c.store.Conn().QueryRow(t.Context(), "SELECT count() FROM invocations").Scan(&all))
	require.Greater(t, folded, all*3/4, "slices hold most calls")
	timelines("with slices")

	require.NoError(t, c.store.RollUp(t.Context(), c.rolledUp, time.Now().AddDate(0, 0, int(store.DefaultRetention.Raw))))
	require.NoError(t, c.store.Conn().QueryRow(t.Context(), "SELECT count() FROM derived_slices FINAL WHERE end > start").Scan(&folded))
	require.Zero(t, folded, "slices are withdrawn before their tasks expire")
	timelines("without slices")
}

func TestAFloodOfChangesIsRolledUpWhenItEndsOrHasWaited(t *testing.T) {
	s, ctx, began := storetest.New(t), t.Context(), time.Now()
	write := func(after time.Duration, calls int) (version uint64) {
		version = uint64(began.Add(after).UnixMicro())
		require.NoError(t, s.Conn().Exec(ctx, `INSERT INTO derived_tasks (first_seen, reach, since, version, calls.ended)
			SELECT now64(6) AS t, t, t, ?, arrayWithConstant(?, t)`, version, calls))
		return version
	}
	rolled := func(above uint64, after time.Duration) (calls uint64) {
		_, err := s.KeepRolledUp(ctx, above, began.Add(after))
		require.NoError(t, err)
		require.NoError(t, s.Conn().QueryRow(ctx, "SELECT sum(invocations) FROM tool_hours").Scan(&calls))
		return calls
	}
	trickle := write(0, 10)
	assert.EqualValues(t, 10, rolled(0, 0), "a trickle does not wait")
	flood := write(time.Second, 60_000)
	assert.EqualValues(t, 10, rolled(trickle, time.Second), "a flood waits")
	assert.EqualValues(t, 60_010, rolled(trickle, 11*time.Second), "until it ends")
	write(time.Minute, 60_000)
	write(3*time.Minute, 1)
	assert.EqualValues(t, 120_011, rolled(flood, 3*time.Minute), "or for two minutes")
}
