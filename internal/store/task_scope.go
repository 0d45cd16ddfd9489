package store

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Scope selects the tasks that a question is about: those in the period, and of
// the agent if one is named, that meet any of the other fields that are set.
// Tasks that were kept as evidence count after the raw retention too.
type Scope struct {
	Period record.Period
	Agent  string
	// Tool is NAME or SERVER/NAME. It selects the tasks that called it.
	Tool string
	// Digests select the tasks that were shown one of these definitions, or called a tool under it.
	Digests []string
	// Traces select the tasks with a span in one of them.
	Traces []record.TraceID
	// TaskID selects the tasks of that name.
	TaskID string
	// FirstSeen selects the tasks that were first seen at one of these times.
	FirstSeen []time.Time
}

// notableCapabilities are the capabilities that make a call notable after a hit.
const notableCapabilities = record.External | record.Write | record.Destructive

// A scoped is a Scope prepared for the templates in the sql folder. The exported fields shape the statement, and
// say only which values are present.
type scoped struct {
	Where                                  string
	Rare                                   bool
	Agent, Tool, Digests, Toolsets, Traces bool
	// Folded is true if some calls are read from pre-aggregated slices. Unfolded, if set, is the time that no slice covers.
	Folded   bool
	Unfolded intervals
	// OwnOnly leaves out the calls that followed a tool's hits.
	OwnOnly bool

	period record.Period
	values args
	sets   []clickhouse.QueryOption
}

// ToolRows returns the tools' rollup for the minutes that begin in the period.
func (q *scoped) ToolRows() string {
	return toolRollup.over(intervals{{q.period.From, q.period.To.Add(1)}}, nil)
}

// ToolsetRows returns the toolsets' rollup up to the end of the period.
func (q *scoped) ToolsetRows() string {
	return toolsetRollup.over(intervals{{beginningOfTime, q.period.To.Add(1)}}, nil)
}

// hexedArray formats strings as an array parameter, hex-encoded so that nothing needs escaping.
func hexedArray(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = "'" + hex.EncodeToString([]byte(text)) + "'"
	}
	return "[" + strings.Join(quoted, ",") + "]"
}

// bareNames returns each name that a tool given as NAME or SERVER/NAME may have.
func bareNames(tool string) []string {
	names := []string{tool}
	for i := range len(tool) {
		if tool[i] == '/' {
			names = append(names, tool[i+1:])
		}
	}
	return names
}

func (s *Store) scoped(ctx context.Context, scope Scope) (*scoped, error) {
	q := &scoped{
		Agent: scope.Agent != "", Tool: scope.Tool != "", Digests: len(scope.Digests) > 0, Traces: len(scope.Traces) > 0,
		period: scope.Period,
		values: args{
			"from": scope.Period.From, "to": scope.Period.To, "agent": scope.Agent, "task": scope.TaskID,
			"tool": scope.Tool, "names": hexedArray(bareNames(scope.Tool)), "digests": hexedArray(scope.Digests),
			"private": uint8(record.Private), "acts": uint8(notableCapabilities), "secret": record.SecretClass,
		},
	}
	var conditions []string
	if q.Tool {
		has := "hasAny(calls.tool, " + statement("names", nil) + ")"
		if names := bareNames(scope.Tool); len(names) <= 2 { // This form compares no texts.
			q.values["bare"] = names[len(names)-1]
			has = "has(calls.tool, {tool:String}) OR has(calls.tool, {bare:String})"
		}
		conditions = append(conditions, has)
	}
	if q.Digests {
		conditions = append(conditions, "hasAny(calls.digest, "+statement("digests", nil)+")")
		var toolsets []string
		var id string
		err := s.query(with(ctx, q.values), "SELECT DISTINCT toolset FROM ("+statement("toolset_entries", scoped{Digests: true})+")",
			func() error { toolsets = append(toolsets, id); return nil }, &id)
		if err != nil {
			return nil, fmt.Errorf("finding the toolsets with a definition: %w", err)
		}
		if q.Toolsets = len(toolsets) > 0; q.Toolsets {
			conditions = append(conditions, "arrayExists(t -> t IN toolsets, sightings.toolset)")
			q.sets = append(q.sets, set("toolsets", "String", toolsets))
		}
	}
	if q.Traces {
		conditions = append(conditions, "arrayExists(t -> t IN wanted, traces)")
		q.sets = append(q.sets, traceSet(scope.Traces))
	}
	if scope.TaskID != "" {
		conditions = append(conditions, "task_id = {task:String}")
	}
	// A tool or a definition may be in millions of tasks, whose keys would cost more than they save.
	q.Rare = len(conditions) > 0 && !q.Tool && !q.Digests
	if len(scope.FirstSeen) > 0 {
		conditions = append(conditions, "first_seen IN firsts")
		q.sets = append(q.sets, set("firsts", "DateTime64(6, 'UTC')", scope.FirstSeen))
	}
	if q.Where = strings.Join(conditions, " OR "); q.Where == "" {
		q.Where = "1"
	}
	return q, nil
}

func (q *scoped) bind(ctx context.Context, more args) context.Context {
	values := maps.Clone(q.values)
	maps.Copy(values, more)
	settings := clickhouse.WithSettings(clickhouse.Settings{
		// The versions of a row share its first_seen, and so its partition.
		"do_not_merge_across_partitions_select_final": 1,
		// A row is a whole task, so blocks of the usual size are too large for the processor's cache.
		"max_block_size": 4096,
	})
	return with(ctx, values, append(slices.Clone(q.sets), settings)...)
}

// scan runs a file of the sql folder over a scope. It returns a copy of row for
// each result, whose columns dests tie to row's fields.
func scan[R any](ctx context.Context, s *Store, file string, scope Scope, more args, row *R, dests ...any) ([]R, error) {
	q, err := s.scoped(ctx, scope)
	if err != nil {
		return nil, err
	}
	return scanScoped(ctx, s, file, q, more, row, dests...)
}

func scanScoped[R any](ctx context.Context, s *Store, file string, q *scoped, more args, row *R, dests ...any) ([]R, error) {
	var rows []R
	err := s.query(q.bind(ctx, more), statement(file, q), func() error {
		rows = append(rows, *row)
		*row = *new(R) // The driver leaves a destination alone on NULL, and reuses slices.
		return nil
	}, dests...)
	if err != nil {
		return nil, fmt.Errorf("querying %s: %w", strings.TrimSuffix(file, ".sql"), err)
	}
	return rows, nil
}

// idInto scans a FixedString into a trace or span id.
type idInto []byte

func (id idInto) Scan(value any) error {
	text, ok := value.(string)
	if !ok {
		return fmt.Errorf("an id cannot be read from %T", value)
	}
	copy(id, text)
	return nil
}

// countInto scans a Nullable(Int64).
type countInto struct{ *record.Count }

func (c countInto) Scan(value any) error {
	if n, ok := value.(int64); ok {
		*c.Count = record.Known(n)
	}
	return nil
}

// KnownTasks returns the latest tasks in the scope, in order of FirstSeen.
func (s *Store) KnownTasks(ctx context.Context, scope Scope, limit int) ([]*TaskRow, error) {
	q, err := s.scoped(ctx, scope)
	if err != nil {
		return nil, err
	}
	known := *tasksTable
	known.name = "(" + statement("known_tasks.sql", q) + ")"
	var rows []*TaskRow
	var toolsets []**record.Toolset
	err = known.each(q.bind(ctx, args{"limit": limit}), s, "ORDER BY first_seen DESC, trace_id, span_id LIMIT {limit:UInt32}",
		func(row *TaskRow) error {
			rows = append(rows, row)
			for i := range row.Sightings {
				toolsets = append(toolsets, &row.Sightings[i].Toolset)
			}
			return nil
		})
	if err != nil {
		// The table's name, which begins the message, is the whole statement here.
		return nil, fmt.Errorf("reading tasks: %w", cmp.Or(errors.Unwrap(err), err))
	}
	slices.Reverse(rows)
	return rows, s.Hydrate(ctx, toolsets)
}

// OldestTask returns how far back the live tasks reach, or nil if there are none.
func (s *Store) OldestTask(ctx context.Context) (oldest *time.Time, err error) {
	// Unlike minOrNull, count and min are answered without reading a row.
	var n uint64
	var first time.Time
	if err = s.conn.QueryRow(ctx, "SELECT count(), min(first_seen) FROM derived_tasks").Scan(&n, &first); n > 0 {
		oldest = &first
	}
	return oldest, err
}
