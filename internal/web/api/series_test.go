package api

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/alerting/monitor"
	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

var chartStart = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

const commaAgent, commaTool = `b,'); --\`, `x,y'{z:String}`

// chartedFleet has two tasks before chartStart, and four in the three minutes after.
func chartedFleet(t *testing.T) *apiclient.Client {
	s := storetest.New(t)
	var rows []*store.TaskRow
	task := func(minute int, agent string, success record.Flag, tokens record.Count, calls ...record.Call) {
		at := chartStart.Add(time.Duration(minute)*time.Minute + time.Second)
		row := &store.TaskRow{Version: s.NextVersion(), Since: time.Now(), Reach: at, Task: record.Task{
			FirstSeen: at, Start: at, End: at, Closed: at, Basis: record.BasisRun, Agent: record.Agent{Name: agent},
			Success: success, Calls: calls, ModelCalls: []record.ModelCall{{End: at, Input: tokens, Output: tokens}},
		}}
		binary.BigEndian.PutUint64(row.Lead.Span[:], row.Version)
		for i := range calls {
			calls[i].Start, calls[i].End = at, at
		}
		rows = append(rows, row)
	}
	search := func(hits, size int64) record.Call {
		return record.Call{Failed: record.No, Report: record.Report{
			Tool: record.Tool{Server: "web", Name: "search"}, Hits: record.Known(hits), ReturnBytes: record.Known(size)}}
	}
	send := func(decision record.Decision) record.Call {
		return record.Call{Reached: []string{"a.example"}, Report: record.Report{
			Tool: record.Tool{Name: commaTool}, Destinations: []string{"a.example", "b.example"}, ArgumentBytes: record.Known(40),
			Decision: decision}}
	}
	task(-30, "a", record.Yes, record.Known(10), search(0, 100))
	task(-20, "a", record.Yes, record.Known(10))
	task(0, "a", record.Yes, record.Known(10), search(3, 100), search(0, 300))
	task(0, "a", record.No, record.Known(20))
	task(2, "a", record.Yes, record.Known(5), search(1, 50))
	task(2, commaAgent, record.Unknown, record.Count{}, send(""), send(record.Denied))
	require.NoError(t, s.WriteTasks(t.Context(), rows))
	require.NoError(t, s.RollUp(t.Context(), 0, time.Now()))
	m, err := monitor.Inspect(t.Context(), s, monitor.Options{})
	require.NoError(t, err)
	return apiclient.Local(New(Options{Store: s, Monitor: m}))
}

func TestSeries(t *testing.T) {
	client := chartedFleet(t)
	period := apiclient.Range{From: chartStart, To: chartStart.Add(3 * time.Minute)}
	only := func(agents ...string) apiclient.Selection { return apiclient.Selection{Agents: agents} }
	type request = apiclient.SeriesRequest

	// Each series is written as its labels, values and expected value.
	for name, c := range map[string]struct {
		request request
		want    string
		omitted int
	}{
		"tasks":        {request: request{Metric: "tasks"}, want: `[[{}, [2,0,2], null]]`},
		"a wider step": {request: request{Metric: "tasks", Step: 100}, want: `[[{}, [2,2], null]]`},
		"success":      {request: request{Metric: "success_rate"}, want: `[[{}, [0.5,null,1], 1]]`},
		"tokens":       {request: request{Metric: "tokens", Selection: only("a")}, want: `[[{}, [60,0,10], null]]`},
		"input":        {request: request{Metric: "input_tokens"}, want: `[[{}, [30,0,5], null]]`},
		"unreported tokens": {request: request{Metric: "output_tokens", Selection: only(commaAgent)},
			want: `[[{}, [null,null,null], null]]`},
		"failures cost too": {request: request{Metric: "token_cost"}, want: `[[{}, [180,null,30], 60]]`},
		"hit rate":          {request: request{Metric: "hit_rate"}, want: `[[{}, [0.5,null,1], 0]]`},
		"mean size":         {request: request{Metric: "return_bytes_mean"}, want: `[[{}, [200,null,50], 100]]`},
		"largest size":      {request: request{Metric: "return_bytes_max"}, want: `[[{}, [300,null,50], null]]`},
		"unreported errors": {request: request{Metric: "tool_errors", Selection: only(commaAgent)}, want: `[[{}, [null,null,null], null]]`},
		"no errors":         {request: request{Metric: "tool_errors", Selection: only("a")}, want: `[[{}, [0,0,0], null]]`},
		"no canaries":       {request: request{Metric: "canary_calls"}, want: `[[{}, [0,0,0], null]]`},
		"no trips":          {request: request{Metric: "budget_trips"}, want: `[[{}, [0,0,0], null]]`},
		"denials":           {request: request{Metric: "denials", Selection: only("nobody", commaAgent)}, want: `[[{}, [0,0,1], null]]`},
		"the empty environment": {request: request{Metric: "tasks", Selection: apiclient.Selection{Environments: []string{""}}},
			want: `[[{}, [2,0,2], null]]`},
		"some other environment": {request: request{Metric: "tasks", Selection: apiclient.Selection{Environments: []string{"prod"}}},
			want: `[[{}, [0,0,0], null]]`},
		"a tool with a comma": {request: request{Metric: "invocations", Selection: apiclient.Selection{Tools: []string{commaTool}}},
			want: `[[{}, [0,0,2], null]]`},
		"the top tool": {request: request{Metric: "invocations", GroupBy: []string{"tool"}, MaxSeries: 1}, omitted: 1,
			want: `[[{"server":"web","tool":"search"}, [2,0,1], null]]`},
		"share of the fleet": {request: request{Metric: "share", Selection: apiclient.Selection{Tools: []string{"web/search"}}},
			want: `[[{"server":"web","tool":"search"}, [0.5,null,0.5], 0.5]]`},
		"share of each agent": {request: request{Metric: "share", GroupBy: []string{"agent"},
			Selection: apiclient.Selection{Tools: []string{"search"}}},
			want: `[[{"agent":"a","environment":"","server":"web","tool":"search"}, [0.5,null,1], 0.5]]`},
		"egress calls": {request: request{Metric: "egress_calls"},
			want: `[[{"destination":"a.example"}, [0,0,1], null], [{"destination":"b.example"}, [0,0,1], null]]`},
		"egress bytes": {request: request{Metric: "egress_bytes", MaxSeries: 1}, omitted: 1,
			want: `[[{"destination":"a.example"}, [0,0,40], null]]`},
	} {
		t.Run(name, func(t *testing.T) {
			c.request.Range = period
			response, err := apiclient.TimeSeries.Call(t.Context(), client, c.request)
			require.NoError(t, err)
			var got [][]any
			for _, s := range response.Series {
				require.Len(t, s.Values, len(response.Times))
				got = append(got, []any{s.Labels, s.Values, s.Expected})
			}
			text, err := json.Marshal(got)
			require.NoError(t, err)
			assert.JSONEq(t, c.want, string(text))
			assert.Equal(t, c.omitted, response.Omitted)
		})
	}

	t.Run("without a previous day, the first half is expected", func(t *testing.T) {
		response, err := apiclient.TimeSeries.Call(t.Context(), client, request{Metric: "token_cost"})
		require.NoError(t, err)
		assert.Equal(t, apiclient.FirstHalf, response.Series[0].ExpectedFrom)
		assert.Equal(t, new(60.0), response.Series[0].Expected)
	})
	t.Run("the future is unknown", func(t *testing.T) {
		response, err := apiclient.TimeSeries.Call(t.Context(), client,
			request{Metric: "tasks", Step: 3600, Range: apiclient.Range{From: chartStart, To: chartStart.Add(2 * time.Hour)}})
		require.NoError(t, err)
		assert.Equal(t, []*float64{new(4.0), nil}, response.Series[0].Values)
	})
	t.Run("refusals", func(t *testing.T) {
		for want, r := range map[string]request{
			"unknown metric":                {Metric: "cost"},
			"cannot be grouped by":          {Metric: "tasks", GroupBy: []string{"destination"}},
			"cannot be filtered or grouped": {Metric: "tasks", GroupBy: []string{"tool"}},
			"max_points must be":            {Metric: "tasks", MaxPoints: apiclient.MaxPoints + 1},
			"max_series must be":            {Metric: "tasks", MaxSeries: apiclient.MaxSeries + 1},
			"from must not be after":        {Metric: "tasks", Range: apiclient.Range{From: period.To, To: period.From}},
			"must lie between":              {Metric: "tasks", Range: apiclient.Range{To: period.To.AddDate(500, 0, 0)}},
		} {
			_, err := apiclient.TimeSeries.Call(t.Context(), client, r)
			assert.ErrorContains(t, err, want)
		}
	})
	t.Run("the inventory", func(t *testing.T) {
		response, err := apiclient.Tools.Call(t.Context(), client, apiclient.ToolsRequest{Range: period})
		require.NoError(t, err)
		last := chartStart.Add(2 * time.Minute)
		assert.Equal(t, []apiclient.ToolEntry{{
			Tool: record.Tool{Server: "web", Name: "search"}, Agents: []record.Agent{{Name: "a"}}, Tasks: 2, Invocations: 3,
			Errors: record.Known(0), Hits: record.Known(2), HitRate: new(2.0 / 3), MeanReturnBytes: record.Known(150),
			MaxReturnBytes: record.Known(300),
			Rules:          []string{}, FirstSeen: chartStart.Add(-30 * time.Minute), LastSeen: last,
		}, {
			Tool: record.Tool{Name: commaTool}, Agents: []record.Agent{{Name: commaAgent}}, Tasks: 1, Invocations: 2, Denials: 1,
			Rules: []string{}, FirstSeen: last, LastSeen: last,
		}}, response.Tools)
	})
}

func TestCostLeavesOutWhatIsUnknown(t *testing.T) {
	s := storetest.New(t)
	var rows []*store.TaskRow
	// A task's two model calls come a minute before its end, and at its end.
	task := func(minute int, agent string, success record.Flag, tokens record.Count) {
		end := chartStart.Add(time.Duration(minute)*time.Minute + time.Second)
		start := end.Add(-time.Minute)
		row := &store.TaskRow{Version: s.NextVersion(), Since: time.Now(), Reach: end, Task: record.Task{
			FirstSeen: start, Start: start, End: end, Closed: end, Basis: record.BasisRun, Agent: record.Agent{Name: agent}, Success: success,
		}}
		if tokens.Known {
			row.ModelCalls = []record.ModelCall{{End: start, Input: tokens, Output: tokens}, {End: end, Input: tokens}}
		}
		binary.BigEndian.PutUint64(row.Lead.Span[:], row.Version)
		rows = append(rows, row)
	}
	for _, tokens := range []int64{10, 20, 30} {
		task(1, "a", record.Yes, record.Known(tokens))
	}
	task(1, "a", record.Yes, record.Count{})
	task(1, "no tokens", record.Yes, record.Count{})
	task(1, "no outcome", record.Unknown, record.Known(1000))
	task(2, "a", record.Yes, record.Count{})
	require.NoError(t, s.WriteTasks(t.Context(), rows))
	require.NoError(t, s.RollUp(t.Context(), 0, time.Now()))
	m, err := monitor.Inspect(t.Context(), s, monitor.Options{})
	require.NoError(t, err)
	values := func(metric apiclient.Metric, step int) []*float64 {
		response, err := apiclient.TimeSeries.Call(t.Context(), apiclient.Local(New(Options{Store: s, Monitor: m})), apiclient.SeriesRequest{
			Metric: metric, Step: step, Range: apiclient.Range{From: chartStart, To: chartStart.Add(time.Duration(3*step) * time.Second)}})
		require.NoError(t, err)
		return response.Series[0].Values
	}
	check := func() {
		assert.Equal(t, []*float64{nil, new(140.0), nil}, values(apiclient.MetricTokenCost, 60))
		assert.Equal(t, new(140.0), values(apiclient.MetricTokenCost, 3600)[0])
		assert.Equal(t, []*float64{new(2120.0), new(1060.0), nil}, values(apiclient.MetricTokens, 60))
	}
	check()

	// Rows that were stored before there were costs are put right, with no new task to prompt it.
	for _, table := range []string{"derived_agent_minutes", "derived_agent_hours"} {
		require.NoError(t, s.Conn().Exec(t.Context(), fmt.Sprintf(`INSERT INTO %s (* EXCEPT (cost, costed, uncounted))
			SELECT * EXCEPT (cost, costed, uncounted) REPLACE (toUInt64(%d) AS version) FROM %[1]s FINAL`, table, s.NextVersion())))
	}
	require.NoError(t, s.SaveState(t.Context(), "task_costs", struct{}{}))
	assert.NotEqual(t, new(140.0), values(apiclient.MetricTokenCost, 60)[1])
	done, err := s.KeepRolledUp(t.Context(), s.NextVersion(), time.Now())
	require.NoError(t, err)
	assert.True(t, done)
	check()
}

func TestEveryMetricHasAFigure(t *testing.T) {
	assert.Len(t, store.Figures, len(apiclient.Metrics))
	for _, m := range apiclient.Metrics {
		assert.Contains(t, store.Figures, string(m.Name))
	}
}

func TestGridCoversThePeriodWithinItsPoints(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		from := chartStart.Add(time.Duration(random.IntN(1e4)) * time.Minute)
		to := from.Add(time.Duration(random.IntN(1<<random.IntN(22))) * time.Minute)
		least, most := random.IntN(1<<random.IntN(16)), 1+random.IntN(1<<random.IntN(10))
		times, step := stepTimes(from, to, least, most)
		require.LessOrEqual(t, len(times), most)
		require.GreaterOrEqual(t, step.Seconds(), float64(least))
		require.False(t, times[0].After(from))
		require.False(t, times[len(times)-1].Add(step).Before(to))
	}
}
