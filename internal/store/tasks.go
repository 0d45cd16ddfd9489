package store

import (
	"context"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// TaskRow is a row of derived_tasks: a task, and what is needed to replace it safely.
type TaskRow struct {
	record.Task
	// Version rises with each write of the row. Deleted marks a tombstone, which withdraws the earlier versions.
	Version uint64
	Deleted bool
	// Traces lists every trace with a span in the task.
	Traces []record.TraceID
	// Since is when the first of its spans was received. Reach is the latest end of a span in any version of the row.
	Since, Reach time.Time
}

var tasksTable = newTable("derived_tasks",
	flat(record.Declare(func(t *TaskRow) []record.Field[TaskRow] {
		return append([]record.Field[TaskRow]{
			{At: &t.Lead.Trace, Column: "trace_id"},
			{At: &t.Lead.Span, Column: "span_id"},
			{At: &t.Version, Column: "version"},
			{At: &t.Deleted, Column: "deleted"},
			{At: &t.Traces, Column: "traces"},
			{At: &t.Since, Column: "since"},
			{At: &t.Reach, Column: "reach"},
		}, record.Borrow[TaskRow](record.TaskFields, whole, &t.Task)...)
	})),
	nested("calls", record.CallFields, func(t *TaskRow) *[]record.Call { return &t.Calls }),
	nested("model_calls", record.ModelCallFields, func(t *TaskRow) *[]record.ModelCall { return &t.ModelCalls }),
	nested("sightings", record.SightingFields, func(t *TaskRow) *[]record.Sighting { return &t.Sightings }),
)

// WriteTasks stores new versions and tombstones. Writing them again is harmless.
func (s *Store) WriteTasks(ctx context.Context, rows []*TaskRow) error {
	// ClickHouse refuses an insert that touches over 100 partitions, here months.
	const yearsPerInsert = 8
	byEra := map[int][]*TaskRow{}
	for _, row := range rows {
		era := row.FirstSeen.Year() / yearsPerInsert
		byEra[era] = append(byEra[era], row)
	}
	for _, part := range byEra {
		if err := tasksTable.insert(ctx, s, part); err != nil {
			return err
		}
	}
	return nil
}

// overlapping selects the tasks that overlap {from, to}. It uses first_seen and reach, so a row's newest version
// matches if any version does.
const overlapping = "reach >= {from:DateTime64(6, 'UTC')} AND first_seen <= {to:DateTime64(6, 'UTC')}"

// TasksIn returns the tasks in the window that have a span in one of the traces.
func (s *Store) TasksIn(ctx context.Context, traces []record.TraceID, window record.Period, budget *SpanBudget) ([]*TaskRow, error) {
	var rows []*TaskRow
	err := s.eachTask(with(ctx, args{"from": window.From, "to": window.To}, traceSet(traces)), "arrayExists(t -> t IN wanted, traces)",
		func(row *TaskRow) error {
			rows = append(rows, row)
			return budget.Take(row.Size())
		})
	return rows, err
}

// EachTask visits the tasks that overlap the window, in order of FirstSeen.
func (s *Store) EachTask(ctx context.Context, window record.Period, visit func(*TaskRow) error) error {
	return s.eachTask(with(ctx, args{"from": window.From, "to": window.To}), "", visit)
}

// EachTaskAbove visits the tasks with a version above the given one, in order of FirstSeen.
func (s *Store) EachTaskAbove(ctx context.Context, version uint64, visit func(*TaskRow) error) error {
	return s.eachTask(with(ctx, args{"from": Always.From, "to": Always.To, "above": version}), "version > {above:UInt64}", visit)
}

// eachTask visits the tasks in the window {from, to} that meet a condition.
func (s *Store) eachTask(ctx context.Context, condition string, visit func(*TaskRow) error) error {
	clauses := "FINAL WHERE NOT deleted AND " + overlapping
	if condition != "" {
		// Finding the keys first spares FINAL from merging every row in the window.
		const key = "first_seen, trace_id, span_id"
		clauses += " AND (" + key + ") IN (SELECT " + key + " FROM derived_tasks WHERE " + overlapping + " AND " + condition + ") AND " +
			condition
	}
	return tasksTable.each(ctx, s, clauses+" ORDER BY first_seen, trace_id, span_id", func(row *TaskRow) error {
		toolsets := make([]**record.Toolset, len(row.Sightings))
		for i := range row.Sightings {
			toolsets[i] = &row.Sightings[i].Toolset
		}
		if err := s.Hydrate(bare{ctx}, toolsets); err != nil {
			return err
		}
		return visit(row)
	})
}

// bare is a context that keeps its deadline but hides its values, so that a nested query does not inherit the parameters
// of the outer one.
type bare struct{ context.Context }

func (bare) Value(any) any { return nil }

// Extent returns the time from the start of the first task to the end of the
// last span in any. It is empty if there is no task.
func (s *Store) Extent(ctx context.Context) (record.Period, error) {
	var p record.Period
	var n uint64
	err := s.conn.QueryRow(ctx, "SELECT count(), min(started), max(greatest(ended, judged)) FROM derived_tasks FINAL WHERE NOT deleted").
		Scan(&n, &p.From, &p.To)
	if n == 0 {
		return record.Period{}, err
	}
	return p, err
}

// Always is a period that holds every stored time.
var Always = record.Period{From: beginningOfTime, To: endOfTime}
