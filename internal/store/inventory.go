package store

import (
	"context"
	"fmt"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// InventoryQuery asks for a page of tools or definitions in the minutes of [From, To).
type InventoryQuery struct {
	Selection
	From, To      time.Time
	Offset, Limit int
}

// ToolUse is one tool's use in a period. Errors is out of Judged calls, Hits out of Scanned, and the byte figures
// are of Sized calls.
type ToolUse struct {
	Tool                               record.Tool
	Agents                             []record.Agent
	Tasks, Invocations, Errors, Judged uint64
	Hits, Scanned, ReturnBytes, Sized  uint64
	MaxReturnBytes                     int64
	Canaries, Denials, Versions        uint64
	Pin                                string
	Rules                              []string
	FirstSeen, LastSeen                time.Time
}

// Inventory returns the tools that were called or offered, the busiest first.
func (s *Store) Inventory(ctx context.Context, q InventoryQuery) ([]ToolUse, error) {
	selected, sets := q.condition()
	var tools []ToolUse
	var t ToolUse
	var agents [][]string
	rows := toolRollup.over(intervals{{beginningOfTime, q.From}, {q.From, q.To}}, nil)
	// A tool's figures take kilobytes to gather, and senders choose how many tools there are.
	spill := clickhouse.WithSettings(clickhouse.Settings{"max_block_size": 4096, "max_bytes_before_external_group_by": 64 << 20})
	err := s.query(with(ctx, args{"from": q.From, "to": q.To, "offset": q.Offset, "limit": q.Limit}, append(sets, spill)...),
		statement("tools.sql", map[string]string{"Selected": selected, "Rows": rows}),
		func() error {
			t.Agents = agentsOfPairs(agents)
			tools = append(tools, t)
			return nil
		},
		&t.Tool.Server, &t.Tool.Name, &agents, &t.Tasks, &t.Invocations, &t.Errors, &t.Judged, &t.Hits, &t.Scanned,
		&t.ReturnBytes, &t.Sized, &t.MaxReturnBytes, &t.Canaries, &t.Denials, &t.Pin, &t.Rules, &t.FirstSeen, &t.LastSeen, &t.Versions)
	if err != nil {
		return nil, fmt.Errorf("reading the tool inventory: %w", err)
	}
	return tools, nil
}

// DefinitionVersion is one version of a definition, without its text.
type DefinitionVersion struct {
	Tool                record.Tool
	Source, Digest, Pin string
	// Previous is the digest that an agent saw before this one, from the same source.
	Previous            string
	Agents              []record.Agent
	Rules               []string
	FirstSeen, LastSeen time.Time
}

// DefinitionVersions returns the versions first seen in the period, the newest first. If changed is true, it
// leaves out those with no Previous.
func (s *Store) DefinitionVersions(ctx context.Context, q InventoryQuery, changed bool) ([]DefinitionVersion, error) {
	return s.definitionVersions(ctx, "definition_versions.sql", q, changed)
}

// UnapprovedDefinitions returns the current versions that the lock does not approve. Previous is the last approved
// digest.
func (s *Store) UnapprovedDefinitions(ctx context.Context, q InventoryQuery) ([]DefinitionVersion, error) {
	return s.definitionVersions(ctx, "unapproved_definitions.sql", q, false)
}

func (s *Store) definitionVersions(ctx context.Context, query string, q InventoryQuery, changed bool) ([]DefinitionVersion, error) {
	selected, sets := q.condition()
	var versions []DefinitionVersion
	var v DefinitionVersion
	var agents [][]string
	err := s.query(with(ctx, args{"from": q.From, "to": q.To, "changed": changed, "offset": q.Offset, "limit": q.Limit}, sets...),
		statement(query, selected),
		func() error {
			v.Agents = agentsOfPairs(agents)
			versions = append(versions, v)
			return nil
		},
		&v.Tool.Server, &v.Tool.Name, &v.Source, &v.Digest, &agents, &v.FirstSeen, &v.LastSeen, &v.Pin, &v.Rules, &v.Previous)
	if err != nil {
		return nil, fmt.Errorf("reading definitions: %w", err)
	}
	return versions, nil
}

func agentsOfPairs(pairs [][]string) []record.Agent {
	agents := make([]record.Agent, len(pairs))
	for i, pair := range pairs {
		agents[i] = record.Agent{Name: pair[0], Environment: pair[1]}
	}
	return agents
}
