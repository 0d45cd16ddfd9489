package store

import (
	"context"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// TaskRow is a task with the bookkeeping that the migration explains.
type TaskRow struct {
	record.Task
	Version      uint64
	Deleted      bool
	Traces       []record.TraceID
	Since, Reach time.Time
}

type (
	call      = record.Call
	modelCall = record.ModelCall
	sighting  = record.Sighting
)

var tasksTable = table[TaskRow]{name: "derived_tasks", columns: slices.Concat(
	flat(ref("", func(t *TaskRow) *record.Ref { return &t.Lead })...),
	flat(
		instant("first_seen", func(t *TaskRow) *time.Time { return &t.FirstSeen }),
		plain("version", func(t *TaskRow) *uint64 { return &t.Version }),
		plain("deleted", func(t *TaskRow) *bool { return &t.Deleted }),
		traceIDs("traces", func(t *TaskRow) *[]record.TraceID { return &t.Traces }),
		instant("since", func(t *TaskRow) *time.Time { return &t.Since }),
		instant("reach", func(t *TaskRow) *time.Time { return &t.Reach }),
		text("task_id", func(t *TaskRow) *string { return &t.ID }),
		text("basis", func(t *TaskRow) *record.Basis { return &t.Basis }),
		text("agent", func(t *TaskRow) *string { return &t.Agent.Name }),
		text("environment", func(t *TaskRow) *string { return &t.Agent.Environment }),
		text("task_type", func(t *TaskRow) *string { return &t.Type }),
		text("conversation", func(t *TaskRow) *string { return &t.Conversation }),
		text("user", func(t *TaskRow) *string { return &t.User }),
		text("dialect", func(t *TaskRow) *string { return &t.Dialect }),
		text("service_version", func(t *TaskRow) *string { return &t.Task.Version }),
		text("model", func(t *TaskRow) *string { return &t.Model }),
		plain("weight", func(t *TaskRow) *float32 { return &t.Weight }),
		instant("started", func(t *TaskRow) *time.Time { return &t.Start }),
		instant("ended", func(t *TaskRow) *time.Time { return &t.End }),
		instant("closed", func(t *TaskRow) *time.Time { return &t.Closed }),
		flag("success", func(t *TaskRow) *record.Flag { return &t.Success }),
		instant("judged", func(t *TaskRow) *time.Time { return &t.Judged }),
		instant("prompted", func(t *TaskRow) *time.Time { return &t.Prompted }),
		text("print_key", func(t *TaskRow) *string { return &t.Key }),
	),
	flat(usageFields(func(t *TaskRow) *record.Usage { return &t.Usage })...),
	nested("calls", func(t *TaskRow) *[]call { return &t.Calls }, slices.Concat(
		ref("", func(c *call) *record.Ref { return &c.Ref }),
		period(func(c *call) *time.Time { return &c.Start }, func(c *call) *time.Time { return &c.End }),
		reportFields(func(c *call) *record.Report { return &c.Report }),
		ref("obeyed_", func(c *call) *record.Ref { return &c.Obeyed.Ref }),
		ref("leaked_", func(c *call) *record.Ref { return &c.Leaked.Ref }),
		[]field[call]{
			text("agent", func(c *call) *string { return &c.Agent.Name }),
			text("environment", func(c *call) *string { return &c.Agent.Environment }),
			flag("failed", func(c *call) *record.Flag { return &c.Failed }),
			list("reached", func(c *call) *[]string { return &c.Reached }),
			count("sent_bytes", func(c *call) *record.Count { return &c.SentBytes }),
			text("obeyed_digest", func(c *call) *string { return &c.Obeyed.Digest }),
			plain("obeyed_value", func(c *call) *uint64 { return &c.ObeyedValue }),
		})...),
	nested("model_calls", func(t *TaskRow) *[]modelCall { return &t.ModelCalls }, append(
		ref("", func(m *modelCall) *record.Ref { return &m.Ref }),
		instant("ended", func(m *modelCall) *time.Time { return &m.End }),
		flag("failed", func(m *modelCall) *record.Flag { return &m.Failed }),
		text("finish", func(m *modelCall) *record.Finish { return &m.Finish }),
		count("input_tokens", func(m *modelCall) *record.Count { return &m.Input }),
		count("output_tokens", func(m *modelCall) *record.Count { return &m.Output }),
	)...),
	nested("sightings", func(t *TaskRow) *[]sighting { return &t.Sightings }, append(
		ref("", func(s *sighting) *record.Ref { return &s.Ref }),
		instant("seen", func(s *sighting) *time.Time { return &s.At }),
		toolset(func(s *sighting) **record.Toolset { return &s.Toolset }),
	)...),
)}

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

// overlapping selects by columns that no version of a row moves out of the window.
const overlapping = "reach >= {from:DateTime64(6, 'UTC')} AND first_seen <= {to:DateTime64(6, 'UTC')}"

// TasksIn returns the tasks in the window that have a span in one of the traces.
func (s *Store) TasksIn(ctx context.Context, traces []record.TraceID, window record.Period, room *Room) ([]*TaskRow, error) {
	var rows []*TaskRow
	err := s.eachTask(with(ctx, args{"from": window.From, "to": window.To}, traceSet(traces)), "arrayExists(t -> t IN wanted, traces)",
		func(row *TaskRow) error {
			rows = append(rows, row)
			return room.Take(row.Size())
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
		clauses += " AND (" + key + ") IN (SELECT " + key + " FROM derived_tasks WHERE " + overlapping + " AND " + condition + ") AND " + condition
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

// bare is a context without the parameters and sets of the query that it came from.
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
