package store

import (
	"context"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Exposure counts how often a scope's tool was called or its definitions were shown: in one task, or summed for an
// agent, for a user or in all.
type Exposure struct {
	Task, User string
	Agent      record.Agent
	// Ref is the first span in which the task called the tool or was shown a definition.
	record.Ref
	Tasks, Calls, Hits, Obeyed uint64
	First, Last                time.Time
}

// ExposureTotals returns the sums, with at most limit agents and as many users.
// Tasks without a user count under the empty name.
func (s *Store) ExposureTotals(ctx context.Context, scope Scope, limit int) (all Exposure, agents, users []Exposure, err error) {
	const byAgent, byUser = 1, 2
	var r struct {
		level uint64
		Exposure
	}
	rows, err := scan(ctx, s, "exposure_totals.sql", scope, args{"limit": limit}, &r,
		&r.level, &r.Agent.Name, &r.Agent.Environment, &r.User, &r.Tasks, &r.Calls, &r.Hits, &r.Obeyed, &r.First, &r.Last)
	for _, row := range rows {
		switch {
		case row.level == byAgent:
			agents = append(agents, row.Exposure)
		case row.level == byUser:
			users = append(users, row.Exposure)
		case len(agents) > 0: // With no agents, the total's times are meaningless.
			all = row.Exposure
		}
	}
	return all, agents, users, err
}

// ExposedTasks returns a page of the tasks that called the scope's tool or were shown its definitions, in order of the
// first time that each did.
func (s *Store) ExposedTasks(ctx context.Context, scope Scope, offset, limit int) ([]Exposure, error) {
	var e Exposure
	return scan(ctx, s, "exposed_tasks.sql", scope, args{"offset": offset, "limit": limit}, &e,
		&e.Task, &e.Agent.Name, &e.Agent.Environment, &e.User, idInto(e.Trace[:]), idInto(e.Span[:]), &e.Calls, &e.Hits, &e.Obeyed,
		&e.First, &e.Last)
}

// DigestsLike returns a few of the digests that start with a text, with or without their scheme.
func (s *Store) DigestsLike(ctx context.Context, scope Scope, start string) ([]string, error) {
	var digest string
	return scan(ctx, s, "digests_like.sql", scope, args{"start": start}, &digest, &digest)
}

// A Flow is the outbound calls by which one agent sent the same kind of data to the same place.
type Flow struct {
	Agent                 record.Agent
	Tool                  record.Tool
	Outcome               string
	Destinations, Classes []string
	// SourceServers and SourceTools are parallel slices.
	SourceServers, SourceTools           []string
	Steered, Leaked, Calls, Sized, Tasks uint64
	Bytes                                record.Count
	Last                                 time.Time
	First                                record.Evidence
}

// Flows returns a page of the data that the scope's tasks sent out, the most serious first.
func (s *Store) Flows(ctx context.Context, scope Scope, offset, limit int) ([]Flow, error) {
	var f Flow
	return scan(ctx, s, "flows.sql", scope, args{"offset": offset, "limit": limit}, &f,
		&f.Agent.Name, &f.Agent.Environment, &f.Tool.Server, &f.Tool.Name, &f.Outcome, &f.Destinations, &f.Classes, &f.SourceServers,
		&f.SourceTools,
		&f.Steered, &f.Leaked, &f.Calls, countInto{&f.Bytes}, &f.Sized, &f.Tasks,
		&f.First.At, &f.Last, &f.First.Task, idInto(f.First.Trace[:]), idInto(f.First.Span[:]))
}

// An Outflow totals either the outbound calls with one outcome, or the calls of
// one agent and tool that could not be observed.
type Outflow struct {
	Unobserved bool
	// Label is the outcome, or what is missing: arguments, destination or undeclared.
	Label        string
	Agent        record.Agent
	Tool         record.Tool
	Calls, Sized uint64
	Bytes        record.Count
}

// Outflows returns the totals by outcome, and then the unobserved calls, the most first.
func (s *Store) Outflows(ctx context.Context, scope Scope, limit int) ([]Outflow, error) {
	var o Outflow
	return scan(ctx, s, "outflow.sql", scope, args{"limit": limit}, &o,
		&o.Unobserved, &o.Label, &o.Agent.Name, &o.Agent.Environment, &o.Tool.Server, &o.Tool.Name, &o.Calls, countInto{&o.Bytes}, &o.Sized)
}

// An Appearance is a span whose content held a value, and where in it.
type Appearance struct {
	record.Ref
	At                              time.Time
	Prompt, Arguments, Result, Bait bool
}

// Appearances returns a page of the spans with a fingerprint, the latest first.
// Of the scope it takes the period and the agent.
func (s *Store) Appearances(ctx context.Context, scope Scope, key string, mark uint64, offset, limit int) ([]Appearance, error) {
	var a Appearance
	return scan(ctx, s, "indicator.sql", scope, args{"key": key, "print": mark, "offset": offset, "limit": limit}, &a,
		idInto(a.Trace[:]), idInto(a.Span[:]), &a.At, &a.Prompt, &a.Arguments, &a.Result, &a.Bait)
}

// SpansByRef returns the raw rows of the given spans within a period, without their fingerprints and toolsets.
func (s *Store) SpansByRef(ctx context.Context, refs []record.Ref, p record.Period) (map[record.Ref]*record.Span, error) {
	traces, ids := make([]record.TraceID, len(refs)), make([]string, len(refs))
	for i, ref := range refs {
		traces[i], ids[i] = ref.Trace, string(ref.Span[:])
	}
	spans := map[record.Ref]*record.Span{}
	return spans, spansTable.each(with(ctx, args{"from": p.From, "to": p.To}, traceSet(traces), set("spans", "FixedString(8)", ids)), s,
		"WHERE trace_id IN wanted AND span_id IN spans AND "+statement("in_period", "ended"),
		func(span *record.Span) error { spans[span.Ref] = span; return nil })
}

// A KeyUse is what is stored under one fingerprint key.
type KeyUse struct {
	Key    string
	Oldest time.Time
	// Spans counts the spans with this key in the period given to KeyUses.
	Spans uint64
}

// KeyUses returns the keys that stored fingerprints carry, the most used first.
func (s *Store) KeyUses(ctx context.Context, p record.Period) ([]KeyUse, error) {
	var uses []KeyUse
	var u KeyUse
	err := s.query(with(ctx, args{"from": p.From, "to": p.To}),
		"SELECT print_key, min(ended), countIf("+statement("in_period",
			"ended")+") AS n FROM raw_fingerprints GROUP BY print_key ORDER BY n DESC LIMIT 100",
		func() error { uses = append(uses, u); return nil }, &u.Key, &u.Oldest, &u.Spans)
	return uses, err
}

// UnprintedTasks counts the scope's tasks, and those of them that have no fingerprints.
func (s *Store) UnprintedTasks(ctx context.Context, scope Scope) (tasks, unprinted uint64, err error) {
	q, err := s.scoped(ctx, scope)
	if err != nil {
		return 0, 0, err
	}
	err = s.conn.QueryRow(q.bind(ctx, nil),
		"SELECT count(), countIf(print_key = '') FROM ("+statement("known_tasks.sql", q)+") WHERE basis != 'none'").
		Scan(&tasks, &unprinted)
	return tasks, unprinted, err
}
