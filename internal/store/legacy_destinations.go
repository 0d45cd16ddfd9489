package store

import (
	"context"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// DestinationSets returns the distinct sets of destinations, each sorted, in the calls
// that an alert's agent made to its tool while it fired. Release 0.1.0 stored only a
// hash of each set that an operator accepted, and these are the candidates for it.
func (s *Store) DestinationSets(ctx context.Context, a *record.Alert) (sets [][]string, err error) {
	const sql = `SELECT DISTINCT arraySort(arrayDistinct(arrayConcat(c.destinations, c.reached)))
		FROM derived_tasks ARRAY JOIN calls AS c
		WHERE ` + overlapping + ` AND c.agent = {agent:String} AND c.tool = {tool:String} LIMIT 10000`
	values := args{"from": a.Onset, "to": *a.ResolvedAt, "agent": a.Agent.Name, "tool": a.Tool.Name}
	var set []string
	err = s.query(with(ctx, values), sql, func() error {
		sets, set = append(sets, set), nil
		return nil
	}, &set)
	return sets, err
}
