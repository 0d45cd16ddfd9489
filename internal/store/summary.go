package store

import (
	"context"
	"fmt"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

var summarySQL = statement("summary.sql", nil)

// Summary totals the tasks and calls that ended in [from, to). It is exact to
// the microsecond within the raw retention, and goes by whole minutes before.
func (s *Store) Summary(ctx context.Context, from, to, now time.Time) (record.Summary, error) {
	split := record.Later(from, s.Horizons(now).Raw.Truncate(time.Minute))
	var tasks, succeeded, failed, models, toolRequests, inputKnown, outputKnown, calls, errors, errorsKnown uint64
	var input, output int64
	err := s.conn.QueryRow(with(ctx, args{"older": from, "from": split, "to": to}), summarySQL).Scan(
		&tasks, &succeeded, &failed, &models, &toolRequests, &input, &inputKnown, &output, &outputKnown,
		&calls, &errors, &errorsKnown)
	if err != nil {
		return record.Summary{}, fmt.Errorf("computing the summary: %w", err)
	}

	// A zero is reported as known only if nothing suggests that the telemetry lacks the figure.
	quiet := tasks+models+calls == 0
	figure := func(n int64, known bool) record.Count {
		if known || quiet {
			return record.Known(n)
		}
		return record.Count{}
	}
	callsKnown := calls > 0 || toolRequests == 0
	return record.Summary{
		Tasks:        figure(int64(tasks), tasks > 0),
		Succeeded:    figure(int64(succeeded), succeeded+failed > 0),
		Failed:       figure(int64(failed), succeeded+failed > 0),
		Invocations:  figure(int64(calls), callsKnown),
		ToolErrors:   figure(int64(errors), errorsKnown > 0 || calls == 0 && callsKnown),
		ModelCalls:   figure(int64(models), models > 0),
		InputTokens:  figure(input, inputKnown > 0),
		OutputTokens: figure(output, outputKnown > 0),
	}, nil
}

// Volumes returns the status of the busiest agents in a period, without the states of their detectors.
func (s *Store) Volumes(ctx context.Context, period record.Period, now time.Time, limit int) ([]record.AgentStatus, error) {
	rows, err := s.conn.Query(with(ctx, args{"from": period.From, "to": period.To, "now": now, "limit": limit}),
		statement("volumes.sql", overlapping))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var agents []record.AgentStatus
	for rows.Next() {
		a := record.AgentStatus{LastSeen: new(time.Time)}
		var running, input, output *int64
		if err := rows.Scan(&a.Name, &a.Environment, &a.Dialects, a.LastSeen, &a.Tasks, &a.Running, &running,
			&a.Invocations, &a.ModelCalls, &input, &output); err != nil {
			return nil, err
		}
		a.RunningTokens, a.InputTokens, a.OutputTokens = countOf(running), countOf(input), countOf(output)
		agents = append(agents, a)
	}
	return agents, rows.Err()
}

// SetAsideCounts returns the number of spans that could not be used, by reason.
func (s *Store) SetAsideCounts(ctx context.Context) (map[string]uint64, error) {
	counts := map[string]uint64{}
	var why string
	var n uint64
	return counts, s.query(ctx, "SELECT why, sum(spans) FROM set_aside GROUP BY why",
		func() error { counts[why] = n; return nil }, &why, &n)
}
