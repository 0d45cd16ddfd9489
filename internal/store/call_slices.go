package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A slice is a row of derived_slices. It covers the tasks first seen in one interval, whose calls are stored in groups
// of similar ones ("folded"), so that a timeline need not read each call.
type slice struct {
	interval
	version      uint64
	reach, since time.Time
	// calls is set only by cut, and is not stored.
	calls uint64
}

// sliceCalls is the number of calls at which a slice is closed. A timeline reads the tasks at the ends of its
// period that no whole slice covers, and smaller slices take more disk.
var sliceCalls uint64 = 50_000

const (
	// settledAfter is how long a task must have been silent before it is folded.
	settledAfter = 10 * time.Minute
	// maxGaps bounds the stretches between slices that one statement names.
	maxGaps = 200
	// foldedAtOnce is about the most calls that one statement folds.
	foldedAtOnce = 2_000_000
)

// expiring reports whether a slice's tasks may have begun to expire. It is then
// of no use, since a timeline looks up the first task of each group.
func (r slice) expiring(h Horizons) bool { return r.since.Before(h.Raw) }

// slices returns the slices that were not withdrawn, in order of time.
func (s *Store) slices(ctx context.Context) (all []slice, err error) {
	var r slice
	err = s.query(ctx, "SELECT start, end, version, reach, since FROM derived_slices FINAL WHERE end > start ORDER BY start",
		func() error { all = append(all, r); return nil }, &r.From, &r.To, &r.version, &r.reach, &r.since)
	if err != nil {
		return nil, fmt.Errorf("reading slices: %w", err)
	}
	return all, nil
}

// gapsBetween returns all the time that the slices do not cover.
func gapsBetween(all []slice) (gaps intervals) {
	from := beginningOfTime
	for _, r := range all {
		if from.Before(r.From) {
			gaps = append(gaps, interval{from, r.From})
		}
		from = r.To
	}
	return append(gaps, interval{from, endOfTime})
}

func (s *Store) writeSlices(ctx context.Context, all ...slice) error {
	rows := make([][]any, len(all))
	for i, r := range all {
		rows[i] = []any{r.From, r.To, r.version, r.reach, r.since}
	}
	return s.insertRows(ctx, "derived_slices (start, end, version, reach, since)", rows...)
}

// fold keeps the slices up to date. It withdraws each that holds one of the changed minutes or is expiring, and makes
// new ones of the tasks that have been silent for settledAfter and are in none.
func (s *Store) fold(ctx context.Context, changed []time.Time, now time.Time) error {
	all, err := s.slices(ctx)
	if err != nil {
		return err
	}
	var standing, withdrawn []slice
	for _, r := range all {
		if i, _ := slices.BinarySearchFunc(changed, r.From, time.Time.Compare); i < len(changed) && changed[i].Before(r.To) ||
			r.expiring(s.Horizons(now)) {
			r.To, r.version = r.From, s.NextVersion()
			withdrawn = append(withdrawn, r)
		} else {
			standing = append(standing, r)
		}
	}
	if err := s.writeSlices(ctx, withdrawn...); err != nil {
		return err
	}
	gaps := gapsBetween(standing)
	gaps = gaps[max(0, len(gaps)-maxGaps):]
	var minutes []taskMinute
	var m taskMinute
	err = s.query(with(ctx, args{"settled": now.Add(-settledAfter).Truncate(time.Minute), "sealed": s.Horizons(now).Raw}),
		statement("unfolded.sql", gaps),
		func() error { minutes = append(minutes, m); return nil }, &m.start, &m.calls, &m.reach, &m.since, &m.foldable)
	if err != nil {
		return err
	}
	// A statement takes longer to plan than a small slice does to fold.
	for fresh := cut(gaps, minutes); len(fresh) > 0; {
		n := 1
		for calls := fresh[0].calls; n < len(fresh) && fresh[n].From.Equal(fresh[n-1].To) && calls < foldedAtOnce; n++ {
			calls += fresh[n].calls
		}
		if err := s.foldRun(ctx, fresh[:n]); err != nil {
			return err
		}
		fresh = fresh[n:]
	}
	return nil
}

// foldRun stores consecutive slices. Their call groups are ignored until the rows of derived_slices are written,
// so a crash between the two writes is harmless.
func (s *Store) foldRun(ctx context.Context, run []slice) error {
	starts, versions := make([]int64, len(run)), make([]uint64, len(run))
	for i := range run {
		run[i].version = s.NextVersion()
		starts[i], versions[i] = run[i].From.Unix(), run[i].version
	}
	list := func(numbers any) string { return strings.ReplaceAll(fmt.Sprint(numbers), " ", ",") }
	values := args{
		"start": run[0].From, "end": run[len(run)-1].To, "starts": list(starts), "versions": list(versions),
		"acts": uint8(notableCapabilities),
	}
	for _, own := range []bool{true, false} {
		if err := s.conn.Exec(with(ctx, values), statement("fold.sql", scoped{OwnOnly: own})); err != nil {
			return err
		}
	}
	return s.writeSlices(ctx, run...)
}

// A taskMinute describes the tasks that were first seen in one minute.
type taskMinute struct {
	start, reach, since time.Time
	calls               uint64
	foldable            bool
}

// cut divides the minutes of some gaps into slices, each beginning where the last ended. A remainder of fewer than
// sliceCalls calls is left out, unless an existing slice follows it.
func cut(gaps intervals, minutes []taskMinute) (all []slice) {
	for _, gap := range gaps {
		r, leftOut := slice{interval: interval{From: gap.From}}, false
		for ; len(minutes) > 0 && minutes[0].start.Before(gap.To); minutes = minutes[1:] {
			m := minutes[0]
			if r.since.IsZero() && (leftOut || r.From.Equal(beginningOfTime)) {
				r.From = m.start
			}
			if r.since.IsZero() || m.since.Before(r.since) {
				r.since = m.since
			}
			r.To, r.reach, r.calls = m.start.Add(time.Minute), record.Later(r.reach, m.reach), r.calls+m.calls
			if m.foldable && r.calls < sliceCalls {
				continue
			} else if m.foldable {
				all = append(all, r)
			}
			r, leftOut = slice{interval: interval{From: r.To}}, !m.foldable
		}
		if !r.since.IsZero() && !leftOut && gap.To.Before(endOfTime) {
			r.To = gap.To
			all = append(all, r)
		}
	}
	return all
}

// useSlices makes a query read folded calls wherever a slice lies wholly within its period.
func (s *Store) useSlices(ctx context.Context, q *scoped) error {
	all, err := s.slices(ctx)
	horizons := s.Horizons(time.Now())
	all = slices.DeleteFunc(all, func(r slice) bool {
		// A slice that lies before the period adds nothing, and need not be searched for long tasks.
		return r.expiring(horizons) || !r.reach.Before(q.period.From) && (r.From.Before(q.period.From) || r.reach.After(q.period.To))
	})
	if q.Unfolded = gapsBetween(all); len(q.Unfolded) > maxGaps {
		first := q.Unfolded[len(q.Unfolded)-maxGaps].To
		all = slices.DeleteFunc(all, func(r slice) bool { return r.From.Before(first) })
		q.Unfolded = gapsBetween(all)
	}
	var versions []uint64
	for _, r := range all {
		if !r.From.Before(q.period.From) {
			versions = append(versions, r.version)
		}
	}
	q.Folded, q.sets = len(versions) > 0, append(q.sets, set("folded", "UInt64", versions))
	return err
}
