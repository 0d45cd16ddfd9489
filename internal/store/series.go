package store

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Selection picks agents and tools by name. An empty list picks all, and a tool
// is NAME or SERVER/NAME.
type Selection struct{ Agents, Environments, Tools []string }

// condition returns SQL for the selection, and the sets that it refers to.
func (s Selection) condition() (string, []clickhouse.QueryOption) {
	conditions := []string{"true"}
	var sets []clickhouse.QueryOption
	for _, part := range []struct {
		set, sql string
		names    []string
	}{
		{"chosen_agents", "agent IN chosen_agents", s.Agents},
		{"chosen_environments", "environment IN chosen_environments", s.Environments},
		{"chosen_tools", "(tool IN chosen_tools OR concat(server, '/', tool) IN chosen_tools)", s.Tools},
	} {
		if len(part.names) > 0 {
			conditions, sets = append(conditions, part.sql), append(sets, set(part.set, "String", part.names))
		}
	}
	return strings.Join(conditions, " AND "), sets
}

// Pooling says how the samples of a metric are combined over a longer time or a larger group.
type Pooling int

// The ways to pool.
const (
	// Summed figures add their parts. A sample's Whole counts the rows that knew the figure.
	Summed Pooling = iota
	// Divided figures are the sum of their parts over the sum of their wholes.
	Divided
	// Largest figures take their largest part.
	Largest
)

// A Figure tells sql/series.sql how to compute one metric, from a numerator (the part) and a denominator (the whole).
type Figure struct {
	Pooling Pooling
	table   *rollup
	// These are SQL expressions. active counts the rows that should have reported the figure, and defaults to whole.
	part, whole, active string
}

// tally returns a Figure for a plain count, where no rows means zero and not unknown.
func tally(table *rollup, count string) Figure {
	return Figure{table: table, part: count, whole: count}
}

func tokens(part, known string) Figure {
	return Figure{table: agentRollup, part: "sum(" + part + ")", whole: "sum(" + known + ")", active: "sum(model_calls + uncounted)"}
}

// Figures holds the figure behind each metric of the API. The figure for "share" counts the tasks that used a
// tool, for the caller to divide.
var Figures = map[string]Figure{
	"tasks":         tally(agentRollup, "sum(tasks)"),
	"success_rate":  {Pooling: Divided, table: agentRollup, part: "sum(succeeded)", whole: "sum(succeeded + failed)"},
	"tokens":        tokens("input_tokens + output_tokens", "input_known + output_known"),
	"input_tokens":  tokens("input_tokens", "input_known"),
	"output_tokens": tokens("output_tokens", "output_known"),
	"token_cost":    {Pooling: Divided, table: agentRollup, part: "sum(cost)", whole: "sum(costed)"},

	"invocations":       tally(toolRollup, "sum(invocations)"),
	"share":             tally(toolRollup, "sum(tasks)"),
	"hit_rate":          {Pooling: Divided, table: toolRollup, part: "sum(hits)", whole: "sum(hits_known)"},
	"return_bytes_mean": {Pooling: Divided, table: toolRollup, part: "sum(return_bytes)", whole: "sum(return_bytes_known)"},
	"return_bytes_max":  {Pooling: Largest, table: toolRollup, part: "max(max_return_bytes)", whole: "sum(return_bytes_known)"},
	"tool_errors":       {table: toolRollup, part: "sum(errors)", whole: "sum(errors_known)", active: "sum(invocations)"},
	"canary_calls":      tally(toolRollup, "sum(canaries)"),
	"budget_trips":      tally(toolRollup, "sum(budget_trips)"),
	"denials":           tally(toolRollup, "sum(denials)"),

	"egress_calls": tally(egressRollup, "sum(calls)"),
	"egress_bytes": {table: egressRollup, part: "sum(bytes)", whole: "sum(bytes_known)", active: "sum(calls)"},
}

// Tally reports whether the figure is zero, not unknown, where nothing reports it.
func (f Figure) Tally() bool { return f.part == f.whole }

// ranks orders groups by their figure over the period.
var ranks = map[Pooling]string{
	Summed:  "sumIf(part, step >= 0)",
	Divided: "sumIf(part, step >= 0 AND whole > 0) / greatest(sumIf(whole, step >= 0), 1)",
	Largest: "maxIf(part, step >= 0)",
}

// SeriesQuery asks for a figure in the minutes of [From, To).
type SeriesQuery struct {
	Figure
	Selection
	ByAgent, ByTool, ByDestination bool

	From, To time.Time
	// Origin is the start of step 0, and is not after From.
	Origin time.Time
	Step   time.Duration
	// Lookback is how much time before From to pool into each group's Before.
	Lookback time.Duration
	// Lapsed also returns the groups that were seen only during Lookback.
	Lapsed bool
	Limit  int
}

// rows returns the rollup subquery. It reads hourly rows unless a step of the series would end within an hour.
func (q SeriesQuery) rows() string {
	before, period := interval{q.From.Add(-q.Lookback), q.From}, interval{q.From, q.To}
	if hourly := q.Step%time.Hour == 0 && q.Origin.Truncate(time.Hour).Equal(q.Origin); hourly || !q.Origin.Add(q.Step).Before(q.To) {
		return q.table.over(intervals{before, period}, nil)
	}
	return q.table.over(intervals{before}, intervals{period})
}

// Sample holds what a figure is made of, for some stretch of time.
type Sample struct {
	Part, Whole float64
	// Active is true if something happened that ought to have reported the figure.
	Active bool
}

// Group holds the samples of one series. What the query did not group by is empty.
type Group struct {
	Agent       record.Agent
	Tool        record.Tool
	Destination string
	Before      Sample
	Steps       map[int]Sample
}

// Series returns the groups with the highest figure, and how many there are in all.
func (s *Store) Series(ctx context.Context, q SeriesQuery) (groups []Group, total int, err error) {
	selected, sets := q.condition()
	sql := statement("series.sql", map[string]any{
		"Agent": q.ByAgent, "Tool": q.ByTool, "Destination": q.ByDestination, "Selected": selected, "Rank": ranks[q.Pooling],
		"Table": q.rows(), "Part": q.part, "Whole": q.whole, "Active": cmp.Or(q.active, q.whole),
	})
	values := args{
		"from": q.From, "origin": q.Origin.Unix(), "step": int64(q.Step.Seconds()), "all": q.Lapsed, "limit": q.Limit,
	}
	var (
		g             Group
		n             uint64
		steps         []int32
		parts, wholes []float64
		active        []bool
	)
	err = s.query(with(ctx, values, sets...), sql, func() error {
		g.Steps = make(map[int]Sample, len(steps))
		for i, step := range steps {
			g.Steps[int(step)] = Sample{parts[i], wholes[i], active[i]}
		}
		g.Before = g.Steps[-1]
		delete(g.Steps, -1)
		groups = append(groups, g)
		return nil
	}, &g.Agent.Name, &g.Agent.Environment, &g.Tool.Server, &g.Tool.Name, &g.Destination, &n, &steps, &parts, &wholes, &active)
	if err != nil {
		return nil, 0, fmt.Errorf("reading series: %w", err)
	}
	return groups, int(n), nil
}
