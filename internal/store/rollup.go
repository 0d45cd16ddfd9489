package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A rollup describes a pair of aggregate tables, by minute and by hour, for the templates in the sql folder.
type rollup struct {
	Name, Keys   string
	Sums, Maxima []string
	// Extents name the first and last minutes that an hour's row records, each with the condition that a minute must meet.
	Extents []extent
}

type extent struct{ Name, When string }

var (
	agentRollup = &rollup{
		Name: "agent", Keys: "environment, agent, task_type",
		Sums: []string{"tasks", "succeeded", "failed", "model_calls", "tool_requests",
			"input_tokens", "input_known", "output_tokens", "output_known", "cost", "costed", "uncounted"},
		Extents: []extent{{"minute", "tasks + model_calls + input_known + output_known > 0"}},
	}
	toolRollup = &rollup{
		Name: "tool", Keys: "environment, agent, server, tool",
		Sums: []string{"tasks", "invocations", "errors", "errors_known", "hits", "hits_known",
			"return_bytes", "return_bytes_known", "canaries", "denials", "budget_trips"},
		Maxima:  []string{"max_return_bytes"},
		Extents: []extent{{"minute", "tasks + invocations > 0"}, {"call", "invocations > 0"}},
	}
	toolsetRollup = &rollup{
		Name: "toolset", Keys: "environment, agent, toolset",
		Sums: []string{"times_seen"}, Extents: []extent{{"minute", "times_seen > 0"}},
	}
	egressRollup = &rollup{
		Name: "egress", Keys: "environment, agent, server, tool, destination",
		Sums: []string{"calls", "bytes", "bytes_known"}, Extents: []extent{{"minute", "calls > 0"}},
	}
	rollups = []*rollup{agentRollup, toolRollup, toolsetRollup, egressRollup}
)

// Activity returns the SQL that selects the tasks' contributions to the per-minute table.
func (r *rollup) Activity() string { return statement(r.Name+"_activity.sql", nil) }

// An interval is the time in [From, To).
type interval record.Period

// intervals is a set of times.
type intervals []interval

// Hold returns the SQL condition that a column lies in the set.
func (all intervals) Hold(column string) string {
	conditions := []string{"0"}
	for _, s := range all {
		if s.From.Before(s.To) {
			conditions = append(conditions, fmt.Sprintf("%s >= %s AND %[1]s < %[3]s", column, literal(s.From), literal(s.To)))
		}
	}
	return "(" + strings.Join(conditions, " OR ") + ")"
}

func literal(t time.Time) string {
	return fmt.Sprintf("toDateTime(%d, 'UTC')", record.Earlier(record.Later(t, beginningOfTime), endOfTime).Unix())
}

func roundUp(t time.Time, unit time.Duration) time.Time { return t.Add(unit - 1).Truncate(unit) }

// over returns a subquery for the minutes that begin in some intervals. In pooled, a whole hour comes as one row,
// under its first minute. In apart, every minute has its own row.
func (r *rollup) over(pooled, apart intervals) string {
	var hours, minutes intervals
	for _, s := range apart {
		minutes = append(minutes, interval{roundUp(s.From, time.Minute), roundUp(s.To, time.Minute)})
	}
	for _, s := range pooled {
		from, to := roundUp(s.From, time.Minute), roundUp(s.To, time.Minute)
		whole := interval{record.Earlier(roundUp(from, time.Hour), to), record.Later(to.Truncate(time.Hour), from)}
		if whole.From.Before(whole.To) {
			hours, minutes = append(hours, whole), append(minutes, interval{from, whole.From}, interval{whole.To, to})
		} else {
			minutes = append(minutes, interval{from, to})
		}
	}
	return "(" + statement("rollup_rows.sql", map[string]any{"Rollup": r, "Hours": hours, "Minutes": minutes}) + ")"
}

// Rolling up reads every task of a minute however few have changed. So KeepRolledUp defers it while many tasks are
// changing.
const (
	// A roll-up is deferred if at least busyCalls calls have changed, the last of them within busyWithin.
	busyCalls  = 50_000
	busyWithin = 5 * time.Second
	// maxRollUpLag is the longest that a roll-up is deferred.
	maxRollUpLag = 2 * time.Minute
)

// KeepRolledUp is RollUp for a caller that calls it often. While many tasks are changing it may put the work off, and
// then reports false.
func (s *Store) KeepRolledUp(ctx context.Context, above uint64, now time.Time) (done bool, err error) {
	var calls, oldest, newest uint64
	err = s.conn.QueryRow(with(ctx, args{"above": above}),
		"SELECT sum(length(calls.ended) + length(`model_calls.ended`)), min(version), max(version) FROM derived_tasks WHERE version > "+
			"{above:UInt64}").
		Scan(&calls, &oldest, &newest)
	if err != nil {
		return false, err
	} else if newest == 0 {
		return s.addCosts(ctx, now)
	}
	age := func(version uint64) time.Duration { return now.Sub(time.UnixMicro(int64(version))) }
	if calls >= busyCalls && age(newest).Abs() < busyWithin && age(oldest) < maxRollUpLag {
		return false, nil
	}
	return true, s.RollUp(ctx, above, now)
}

// RollUp computes afresh every minute, hour and slice touched by a task or
// tombstone with a version above the given one.
func (s *Store) RollUp(ctx context.Context, above uint64, now time.Time) error {
	if _, err := s.addCosts(ctx, now); err != nil {
		return err
	}
	var minutes []time.Time
	var minute time.Time
	err := s.query(with(ctx, args{"above": above}),
		`SELECT DISTINCT toDateTime(arrayJoin(range(toUInt32(toStartOfMinute(first_seen)), toUInt32(reach) + 1, 60)), 'UTC') AS m
		FROM derived_tasks WHERE version > {above:UInt64} ORDER BY m`,
		func() error { minutes = append(minutes, minute); return nil }, &minute)
	if err != nil {
		return err
	}
	if err := s.fold(ctx, minutes, now); err != nil {
		return fmt.Errorf("folding calls: %w", err)
	} else if len(minutes) == 0 {
		return nil
	}
	// Old minutes are rolled up apart from recent ones, so that one late task does not cause a scan of all the time between.
	recent, _ := slices.BinarySearchFunc(minutes, minutes[len(minutes)-1].Add(-time.Hour), time.Time.Compare)
	for _, part := range append(slices.Collect(slices.Chunk(minutes[:recent], minutesAtOnce)), minutes[recent:]) {
		if err := s.rollUp(ctx, rollups, part, now); err != nil {
			return err
		}
	}
	return nil
}

// minutesAtOnce is the most old minutes that one statement rolls up, which bounds ClickHouse's memory.
const minutesAtOnce = 24 * 60

// addCosts computes again the agents' minutes that were stored without their tasks'
// costs. It takes a day of them, the latest first, so that detection is not held up.
func (s *Store) addCosts(ctx context.Context, now time.Time) (done bool, err error) {
	const name = "task_costs"
	left := struct {
		Before time.Time `json:"before"`
		Done   bool      `json:"done"`
	}{Before: endOfTime}
	if _, err := s.State(ctx, name, &left); err != nil || left.Done {
		return left.Done, err
	}
	var minutes []time.Time
	var minute time.Time
	err = s.query(with(ctx, args{"before": left.Before, "sealed": s.Horizons(now).Raw, "limit": minutesAtOnce}),
		`SELECT DISTINCT minute FROM derived_agent_minutes
		WHERE minute < {before:DateTime64(6, 'UTC')} AND since >= {sealed:DateTime64(6, 'UTC')} ORDER BY minute DESC LIMIT {limit:UInt32}`,
		func() error { minutes = append(minutes, minute); return nil }, &minute)
	if slices.Reverse(minutes); err == nil && len(minutes) > 0 {
		left.Before, err = minutes[0], s.rollUp(ctx, []*rollup{agentRollup}, minutes, now)
	}
	if err != nil {
		return false, fmt.Errorf("adding costs to stored minutes: %w", err)
	}
	left.Done = len(minutes) < minutesAtOnce
	return left.Done, s.SaveState(ctx, name, left)
}

func (s *Store) rollUp(ctx context.Context, tables []*rollup, minutes []time.Time, now time.Time) error {
	values := args{
		"from": minutes[0], "to": minutes[len(minutes)-1].Add(time.Minute),
		"version": s.NextVersion(), "sealed": s.Horizons(now).Raw,
	}
	for _, r := range tables {
		for _, unit := range []string{"minutes", "hours"} {
			if err := s.conn.Exec(with(ctx, values, set("changed", "DateTime('UTC')", minutes)), statement("roll_up_"+unit+".sql", r)); err != nil {
				return fmt.Errorf("computing %s %s: %w", r.Name, unit, err)
			}
		}
	}
	return nil
}
