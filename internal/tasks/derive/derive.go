// Package derive keeps the stored tasks in step with the raw spans. It follows
// the log of stored batches, assembles again whatever a batch could have
// changed, and writes the difference. There must be one Deriver to a store.
//
// The store is authoritative. To save reads, the deriver remembers recent traces, and reads back only those that
// it may have seen and no longer holds.
package derive

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

const (
	// overlap is how far before the cursor each read of the batch log starts. Entries commit out of order, so it
	// must be longer than an insert may take.
	overlap = 2 * time.Minute
	// Every reconcileEvery, the read of the batch log goes back by reconcileBack instead of overlap, which catches
	// what a stalled commit or a stepping clock would hide.
	reconcileEvery = 5 * time.Minute
	reconcileBack  = time.Hour

	// These bound the log entries taken on at once, and so the tasks that wait in
	// memory for one insert.
	spansPerRound, bytesPerRound = 50_000, 8 << 20
	// tracesPerChunk bounds the traces that are assembled together.
	tracesPerChunk = 2000

	stateName = "derive"
)

// Change is a task that appeared (Old is nil), changed, or was withdrawn (New is nil).
type Change struct{ Old, New *record.Task }

// progress is what survives a restart.
type progress struct {
	// Cursor is the time of the newest log entry that was dealt with.
	Cursor time.Time `json:"cursor"`
	// RolledUp is the task version up to which the rollups are current.
	RolledUp uint64 `json:"rolled_up"`
}

// Deriver is not safe for concurrent use.
type Deriver struct {
	store *store.Store
	idle  time.Duration

	progress
	// floor is the time before which the log was dealt with by an earlier process.
	floor      time.Time
	done       map[uint64]time.Time
	reconciled time.Time
	// unsaved is true while there is progress that Checkpoint has not stored.
	unsaved bool
	// pending is not yet known to be stored. After a write that half succeeded, a fresh comparison would miss changes that
	// were never reported, so the same write is repeated.
	pending   difference
	cache     *traceCache
	throttle  throttle
	oversized oversized
	// most is maxSpans. Tests lower it.
	most int
}

// New resumes where the last Deriver's checkpoint was.
func New(ctx context.Context, s *store.Store, idle time.Duration) (*Deriver, error) {
	d := &Deriver{store: s, idle: idle, done: map[uint64]time.Time{}, unsaved: true, cache: newTraceCache(DefaultMemory), most: maxSpans}
	_, err := s.State(ctx, stateName, &d.progress)
	d.floor = d.Cursor.Add(-overlap)
	return d, err
}

// SetMemory bounds the bytes of recent traces that are held.
func (d *Deriver) SetMemory(bytes int) { d.cache.most = bytes }

// Step deals with some of the batches that have arrived, tells changed about
// each set of changes once it is stored, and reports whether none is left.
func (d *Deriver) Step(ctx context.Context, now time.Time, changed func([]Change)) (caughtUp bool, err error) {
	r := &round{
		Deriver: d, now: now, horizons: d.store.Horizons(now), changed: changed,
		loose: map[record.TraceID]record.Period{}, droppedJoins: map[record.TraceID]int{},
	}
	d.oversized.expire(now)
	if err := r.flush(ctx); err != nil {
		return false, err
	}
	batches, caughtUp, err := d.next(ctx, now)
	if err != nil {
		return false, err
	}
	if err := r.run(ctx, batches); err != nil || len(batches) == 0 {
		return err == nil, err
	}
	for _, b := range batches {
		d.done[b.ID] = b.Logged
	}
	if newest := batches[len(batches)-1].Logged; newest.After(d.Cursor) {
		d.Cursor = newest
	}
	d.unsaved = true
	return caughtUp, nil
}

// next returns the oldest batches that have not been dealt with.
func (d *Deriver) next(ctx context.Context, now time.Time) (batches []store.Batch, all bool, err error) {
	since := d.Cursor.Add(-overlap)
	reconcile := now.Sub(d.reconciled).Abs() >= reconcileEvery
	if reconcile {
		since = d.Cursor.Add(-reconcileBack)
		maps.DeleteFunc(d.done, func(_ uint64, logged time.Time) bool { return logged.Before(since) })
	}
	if since.Before(d.floor) {
		since = d.floor
	}
	if batches, err = d.store.Batches(ctx, since); err != nil {
		return nil, false, err
	}
	if len(batches) > 0 && d.Cursor.Sub(batches[0].Listed) > overlap/2 {
		// ClickHouse's clock was put back, so new entries fall before the cursor.
		d.Cursor, d.floor = batches[0].Listed.Add(-reconcileBack), time.Time{}
		return d.next(ctx, now)
	}
	batches = slices.DeleteFunc(batches, func(b store.Batch) bool { return !d.done[b.ID].IsZero() })
	// Reconciling is complete only when no batch older than overlap is left, which may take several rounds.
	if reconcile && (len(batches) == 0 || !batches[0].Logged.Before(d.Cursor.Add(-overlap))) {
		d.reconciled = now
	}
	spans, bytes := 0, 0
	for i, b := range batches {
		if spans, bytes = spans+b.Spans, bytes+b.Bytes; i > 0 && (spans > spansPerRound || bytes > bytesPerRound) {
			return batches[:i], false, nil
		}
	}
	return batches, true, nil
}

// Checkpoint brings the rollups up to date and saves the position in the log. Without it nothing is lost, but a
// restart repeats more work.
func (d *Deriver) Checkpoint(ctx context.Context, now time.Time) error {
	return d.checkpoint(ctx, now, false)
}

// checkpoint may defer the rollups while many tasks are changing, unless last is true.
func (d *Deriver) checkpoint(ctx context.Context, now time.Time, last bool) (err error) {
	if !d.unsaved || !d.pending.empty() {
		return nil
	}
	next := progress{Cursor: d.throttle.limitCursor(d.Cursor), RolledUp: d.store.NextVersion()}
	done := true
	if last {
		err = d.store.RollUp(ctx, d.RolledUp, now)
	} else if done, err = d.store.KeepRolledUp(ctx, d.RolledUp, now); !done {
		next.RolledUp = d.RolledUp
	}
	if err != nil {
		return err
	}
	if err := d.store.SaveState(ctx, stateName, next); err != nil {
		return err
	}
	d.RolledUp, d.unsaved = next.RolledUp, !done
	return nil
}

// Drain derives everything that has been stored, and checkpoints.
func (d *Deriver) Drain(ctx context.Context, now time.Time) error {
	for {
		d.throttle.endDelays()
		caughtUp, err := d.Step(ctx, now, func([]Change) {})
		if err != nil {
			return err
		}
		if caughtUp {
			return d.checkpoint(ctx, now, true)
		}
	}
}
