package main

import (
	"context"
	"fmt"
	"io"
	"time"
)

const (
	// spansPerTask is a task's mean number of spans: one root, the tool calls and the model calls.
	spansPerTask = 1 + callsPerTask + 4.77
	// checkpointEvery is how often a server rolls up.
	checkpointEvery = 10 * time.Second
)

// flood writes tasks at a steady rate, on a simulated clock. It rolls up as a
// server does, and prints what that cost.
func (s *benchStore) flood(ctx context.Context, out io.Writer, spansPerSecond int) error {
	gap := time.Duration(spansPerTask * float64(time.Second) / float64(spansPerSecond)).Truncate(time.Microsecond)
	now, each := s.End, max(1, int(checkpointEvery/gap))
	var above uint64
	var total cost
	spend := func(work func() error) error {
		if err := s.settle(ctx); err != nil {
			return err
		}
		c, err := s.measure(work)
		total = cost{max(total.wall, c.wall), total.cpu + c.cpu}
		return err
	}
	for first := 0; first < s.Tasks; first += each {
		now = now.Add(checkpointEvery)
		version := uint64(now.UnixMicro())
		err := write(ctx, s.store, "tasks",
			batch{From: s.End, Gap: gap, Attack: now.Add(history), First: first, Count: min(each, s.Tasks-first), Version: version})
		if err == nil {
			err = spend(func() error {
				done, err := s.store.KeepRolledUp(ctx, above, now)
				if done {
					above = version
				}
				return err
			})
		}
		if err != nil {
			return err
		}
	}
	// An hour later, every task is old enough to be folded into a slice.
	if err := spend(func() error { return s.store.RollUp(ctx, above, now.Add(time.Hour)) }); err != nil {
		return err
	}
	spans := float64(s.Tasks) * spansPerTask
	fmt.Fprintf(out, "Rolling up %s of %d spans a second took %.2f µs of engine CPU a span, and at most %s at once\n",
		now.Sub(s.End), spansPerSecond, float64(total.cpu.Microseconds())/spans, total.wall.Round(time.Millisecond))
	return reportDisk(ctx, out, s.store.Conn(), uint64(spans))
}
