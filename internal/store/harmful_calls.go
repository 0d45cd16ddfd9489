package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/harm"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	harmfulCalls = " FROM derived_harmful_calls FINAL WHERE NOT withdrawn"
	ofIncidents  = " AND arrayExists(id -> id IN wanted, incidents)"
)

// WriteHarmfulCalls stores the latest version of each call.
func (s *Store) WriteHarmfulCalls(ctx context.Context, calls []*harm.Call) error {
	rows, version := make([][]any, len(calls)), s.NextVersion()
	for i, c := range calls {
		effect, err := json.Marshal(&c.Effect)
		if err != nil {
			return err
		}
		body, err := json.Marshal(c)
		if err != nil {
			return err
		}
		rows[i] = []any{string(c.Trace[:]), string(c.Span[:]), version, c.Withdrawn, c.End, refKey(c.Task), c.Incidents, string(effect),
			string(body)}
	}
	return s.insertRows(ctx, "derived_harmful_calls (trace_id, span_id, version, withdrawn, ended, task, incidents, effect, body)", rows...)
}

// LatestHarmfulCalls returns at most harm.Held calls, the last to end first.
func (s *Store) LatestHarmfulCalls(ctx context.Context) ([]*harm.Call, error) {
	return bodies[*harm.Call](with(ctx, args{"limit": harm.Held}), s, "SELECT body"+harmfulCalls+" ORDER BY ended DESC LIMIT {limit:UInt32}")
}

// HarmfulCallsOf returns the calls in the tasks with the given lead spans.
func (s *Store) HarmfulCallsOf(ctx context.Context, leads []record.Ref) ([]*harm.Call, error) {
	if len(leads) == 0 {
		return nil, nil
	}
	keys := mapped(leads, refKey)
	return bodies[*harm.Call](with(ctx, nil, set("wanted", "FixedString(24)", keys)), s, "SELECT body"+harmfulCalls+" AND task IN wanted")
}

// LeadsAbove returns the lead spans of the tasks that were written or withdrawn with a version above the given one.
func (s *Store) LeadsAbove(ctx context.Context, version uint64) (leads []record.Ref, err error) {
	var trace, span string
	err = s.query(with(ctx, args{"above": version}), "SELECT DISTINCT trace_id, span_id FROM derived_tasks WHERE version > {above:UInt64}",
		func() error {
			leads = append(leads, record.Ref{Trace: record.TraceID([]byte(trace)), Span: record.SpanID([]byte(span))})
			return nil
		}, &trace, &span)
	return leads, err
}

// EachEffect visits the calls of some incidents, in groups that are alike: how
// many there are, when the last one ended, and which incidents count them.
func (s *Store) EachEffect(ctx context.Context, ids []string, visit func(incidents []string, e *harm.Effect, n int, last time.Time)) error {
	var (
		incidents []string
		text      string
		n         uint64
		last      time.Time
	)
	const sql = "SELECT incidents, effect, count(), max(ended)" + harmfulCalls + ofIncidents + " GROUP BY incidents, effect"
	return s.query(with(ctx, nil, set("wanted", "String", ids)), sql, func() error {
		var effect harm.Effect
		err := json.Unmarshal([]byte(text), &effect)
		if err == nil {
			visit(incidents, &effect, int(n), last.UTC())
		}
		return err
	}, &incidents, &text, &n, &last)
}

// HarmfulTraces returns the traces that hold an incident's harmful calls.
func (s *Store) HarmfulTraces(ctx context.Context, inc *record.Incident) (traces []record.TraceID, err error) {
	var trace string
	err = s.query(with(ctx, nil, set("wanted", "String", inc.IDs())), "SELECT DISTINCT trace_id"+harmfulCalls+ofIncidents, func() error {
		traces = append(traces, record.TraceID([]byte(trace)))
		return nil
	}, &trace)
	return traces, err
}
