package store

import (
	"context"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// WriteBlocks stores the latest state of each block.
func (s *Store) WriteBlocks(ctx context.Context, blocks []record.Block) error {
	return writeEpisodes(ctx, s, "fleet_blocks (id, version, placed_at, ends_at, body)", blocks,
		func(b *record.Block) (string, time.Time, *time.Time) { return b.ID, b.At, b.End() })
}

// Blocks returns the blocks that were in force at some time in the filter's period, the last placed first. Of the
// filter's other fields, only ID, Active, Offset and Limit apply.
func (s *Store) Blocks(ctx context.Context, f record.Filter, now time.Time) ([]record.Block, error) {
	if f.Active {
		f.From = record.Later(f.From, now)
	}
	return episodes[record.Block](ctx, s, f, "blocks.sql")
}

// Traffic stands for a group of calls that agree in everything that a block can match on.
type Traffic struct {
	Agent        record.Agent
	Tool         record.Tool
	Digest       string
	Destinations []string
	// Guarded is true if a guard reported its decision.
	Guarded bool
	Calls   uint64
	Last    time.Time
}

// Traffic sums up the calls since a time that were not denied, the commonest
// first. It tells them apart only by destinations that end in the given text, if any.
func (s *Store) Traffic(ctx context.Context, since time.Time, destinationSuffix string) ([]Traffic, error) {
	var all []Traffic
	var t Traffic
	err := s.query(with(ctx, args{"from": since, "to": endOfTime, "suffix": destinationSuffix}), statement("traffic.sql", overlapping),
		func() error {
			all, t = append(all, t), Traffic{}
			return nil
		}, &t.Agent.Name, &t.Agent.Environment, &t.Tool.Server, &t.Tool.Name, &t.Digest, &t.Destinations, &t.Guarded, &t.Calls, &t.Last)
	return all, err
}
