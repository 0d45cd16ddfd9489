package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A CallGroup stands for similar calls, which a timeline shows as one entry.
type CallGroup struct {
	// Ref is the group's first call.
	record.Ref
	// TaskSeen is the FirstSeen of that call's task.
	TaskSeen     time.Time
	First, Last  time.Time
	Calls, Tasks uint64
}

// scanGroups is like scan, for statements built on tool_groups.sql, which can read pre-aggregated slices.
func scanGroups[R any](ctx context.Context, s *Store, file string, ownOnly bool, scope Scope, limit int, row *R, dests ...any) ([]R,
	error) {
	q, err := s.scoped(ctx, scope)
	if err == nil {
		err = s.useSlices(ctx, q)
	}
	if err != nil {
		return nil, err
	}
	q.OwnOnly = ownOnly
	return scanScoped(ctx, s, file, q, args{"limit": limit}, row, dests...)
}

// CallGroups groups the calls of the scope's tool, and the notable calls that followed its hits. The gravest come
// first, and among those the latest.
func (s *Store) CallGroups(ctx context.Context, scope Scope, limit int) ([]CallGroup, error) {
	var g CallGroup
	return scanGroups(ctx, s, "call_groups.sql", false, scope, limit, &g,
		&g.First, idInto(g.Trace[:]), idInto(g.Span[:]), &g.TaskSeen, &g.Last, &g.Calls, &g.Tasks)
}

// A FirstCall is an agent's first call of a tool under one digest, which may be empty.
type FirstCall struct {
	Agent  record.Agent
	Tool   record.Tool
	Digest string
	record.Ref
	// TaskSeen is the FirstSeen of the call's task.
	TaskSeen, At, Last time.Time
}

// FirstCalls returns the first calls of the scope's tool within its period, the latest first.
func (s *Store) FirstCalls(ctx context.Context, scope Scope, limit int) ([]FirstCall, error) {
	var c FirstCall
	return scanGroups(ctx, s, "first_calls.sql", true, scope, limit, &c,
		&c.Agent.Name, &c.Agent.Environment, &c.Tool.Server, &c.Tool.Name, &c.Digest, &c.At, idInto(c.Trace[:]), idInto(c.Span[:]),
		&c.TaskSeen, &c.Last)
}

// A ShownVersion is a version of a definition that one agent was shown. It has no Text.
type ShownVersion struct {
	record.Definition
	Agent record.Agent
	// First and Last are whole minutes. Toolset is the one that showed it first.
	First, Last time.Time
	Toolset     string
}

type definitionInto struct{ *record.Definition }

func (d definitionInto) Scan(value any) error {
	text, _ := value.(string)
	return json.Unmarshal([]byte(text), d.Definition)
}

// ShownVersions returns the versions of the scope's tool, and those with its
// digests, from as far back as there is history. The newest come first.
func (s *Store) ShownVersions(ctx context.Context, scope Scope, limit int) ([]ShownVersion, error) {
	var v ShownVersion
	return scan(ctx, s, "shown_versions.sql", scope, args{"limit": limit}, &v,
		&v.Agent.Name, &v.Agent.Environment, &v.First, &v.Last, &v.Toolset, definitionInto{&v.Definition})
}

// FirstSighting finds the span that showed a version first. Its time is zero if that task has expired.
func (s *Store) FirstSighting(ctx context.Context, v ShownVersion) (record.Evidence, error) {
	var e record.Evidence
	scope := Scope{Agent: v.Agent.Name, Period: record.Period{From: v.First, To: v.First.Add(time.Minute)}}
	found, err := scan(ctx, s, "first_sighting.sql", scope, args{"toolset": v.Toolset, "environment": v.Agent.Environment}, &e,
		&e.At, idInto(e.Trace[:]), idInto(e.Span[:]), &e.Task)
	if len(found) == 0 {
		return record.Evidence{}, err
	}
	return found[0], nil
}

// A ToolSpell is the period in which an agent used a tool: the first and the last minute with a call.
type ToolSpell struct {
	Agent       record.Agent
	Tool        record.Tool
	First, Last time.Time
}

// ToolSpells returns when each agent used the scope's tool, or every tool if the scope names none. It reads the rollup
// by minute, which is kept longer than tasks are.
func (s *Store) ToolSpells(ctx context.Context, scope Scope, limit int) ([]ToolSpell, error) {
	var t ToolSpell
	return scan(ctx, s, "tool_spells.sql", scope, args{"limit": limit}, &t,
		&t.Agent.Name, &t.Agent.Environment, &t.Tool.Server, &t.Tool.Name, &t.First, &t.Last)
}
