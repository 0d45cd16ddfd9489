// Package lease lets the detectors that share a ClickHouse agree on which of
// them is active.
//
// ClickHouse has no compare-and-swap, so a claim is a write followed by a read:
// of two that overlap, at least one sees the other and withdraws. No two clocks
// are ever compared. The holder trusts its lease for a while from the start of
// its last renewal, and the others wait longer than that from when they saw it.
package lease

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/internal/store"
)

const (
	// beatEvery is how often each process rewrites its row.
	beatEvery = 5 * time.Second
	// validity is how long a renewal lets the holder act, and expiry how long the others wait for the next renewal.
	// Writes in flight have the time between the two to finish.
	validity, expiry = 20 * time.Second, 30 * time.Second
	// spareVersions is how many row versions each renewal reserves, in case the clock is behind the stored versions.
	spareVersions = 1_000_000
)

// The states of a process.
const (
	standby  = "standby"
	claiming = "claiming"
	active   = "active"
	stopped  = "stopped"
)

// Options describe this process. The zero value is usable.
type Options struct {
	// Home identifies something that only one process can hold at a time, such as a locked folder. An earlier
	// process with the same Home must be dead, so its lease is taken at once.
	Home string
	// URL is where the others reach this process's API.
	URL    string
	Logger *zap.Logger
	Now    func() time.Time
}

// Lease is one process's side of the leader election. Apart from Holder, its methods must be called from one goroutine.
type Lease struct {
	store *store.Store
	table *store.Leases
	opts  Options

	// own is this process's row, and wrote when it was last written.
	own   store.LeaseRow
	wrote time.Time
	// others holds the other processes' rows, and is nil until look first succeeds. looked is when that read last began.
	others map[string]sighting
	looked time.Time
	tenure *Tenure
	holder atomic.Pointer[string]
	// failing is set while rounds fail.
	failing bool
}

// A sighting is another process's row, and when it was seen to change.
type sighting struct {
	store.LeaseRow
	changed time.Time
}

// New does not connect yet.
func New(s *store.Store, opts Options) (*Lease, error) {
	opts.Logger = cmp.Or(opts.Logger, zap.NewNop())
	if opts.Now == nil {
		opts.Now = time.Now
	}
	table, err := s.OpenLeases()
	return &Lease{store: s, table: table, opts: opts, own: store.LeaseRow{Process: rand.Text(), Home: opts.Home, URL: opts.URL}}, err
}

// Holder returns the API of the other process that was last seen to be active.
func (l *Lease) Holder() (*url.URL, error) {
	if l.store.Prepared() != nil {
		return nil, errors.New("detection is waiting for ClickHouse")
	}
	holder := l.holder.Load()
	if holder == nil {
		return nil, errors.New("no detector is active yet: try again in a moment")
	}
	return url.Parse(*holder)
}

// round renews the lease if this process holds it, and claims it if nobody does.
func (l *Lease) round(ctx context.Context) (err error) {
	defer func() { l.failing = err != nil }()
	if l.tenure != nil && l.tenure.valid() {
		return l.renew(ctx)
	}
	err = l.look(ctx)
	if t := l.tenure; t != nil {
		// One failure may be no more than a connection that went stale during a stall.
		t.isolated.Store(err != nil && l.failing && !l.hasCompany())
	}
	switch {
	case err != nil:
		return err
	case !l.contested():
		return l.claim(ctx)
	case l.own.State != standby || l.due():
		return l.write(ctx, standby)
	}
	return nil
}

func (l *Lease) due() bool { return !within(beatEvery, l.wrote, l.opts.Now()) }

func (l *Lease) renew(ctx context.Context) error {
	if !l.due() {
		return nil
	}
	if err := l.write(ctx, active); err != nil {
		return err
	}
	// A renewal that lands late leaves a gap, in which another may have claimed.
	if l.tenure.valid() {
		l.tenure.extend(l.wrote, l.own.Ceiling)
	}
	return l.look(ctx)
}

func (l *Lease) claim(ctx context.Context) error {
	term := l.own.Term
	if err := l.write(ctx, claiming); err != nil {
		return err
	}
	claimed := l.wrote
	if err := l.look(ctx); err != nil {
		return err
	}
	if l.own.Term != term || l.contested() {
		return l.write(ctx, standby)
	}
	for _, other := range l.others {
		l.store.RaiseVersion(other.Ceiling)
	}
	l.own.Term++
	if err := l.write(ctx, active); err != nil {
		return err
	}
	if !within(validity, claimed, l.opts.Now()) {
		return l.write(ctx, standby) // The others may consider the claim expired.
	}
	// A lapsed tenure resumes if no other process has held the lease since, because its state in memory is still valid.
	if l.tenure == nil {
		l.tenure = newTenure(l.store, l.opts.Now)
	}
	l.tenure.term = l.own.Term
	l.tenure.extend(l.wrote, l.own.Ceiling)
	return nil
}

// write replaces this process's row.
func (l *Lease) write(ctx context.Context, state string) error {
	l.own.Beat++
	if l.own.State = state; state == active {
		l.own.Ceiling = max(l.store.LastVersion()+spareVersions, uint64(time.Now().Add(validity).UnixMicro()))
	}
	began := l.opts.Now()
	l.wrote = time.Time{}
	if err := l.table.Write(ctx, l.own); err != nil {
		return err
	}
	l.wrote = began
	return nil
}

// look reads the others' rows, and ends this process's tenure if a later one has begun.
func (l *Lease) look(ctx context.Context) error {
	began := l.opts.Now()
	rows, err := l.table.Read(ctx)
	if err != nil {
		return err
	}
	others, now := make(map[string]sighting, len(rows)), l.opts.Now()
	for _, row := range rows {
		seen, known := l.others[row.Process]
		switch {
		case row.Process == l.own.Process:
			continue
		case l.others == nil && row.Home == l.own.Home && row.Home != "":
			seen = sighting{LeaseRow: row}
		case !known || row.Beat > seen.Beat:
			seen = sighting{row, now}
		}
		others[row.Process], l.own.Term = seen, max(l.own.Term, row.Term)
	}
	l.others, l.looked = others, began

	var holder *string
	for _, other := range others {
		if other.State == active && l.contests(other) {
			holder = &other.URL
		}
	}
	l.holder.Store(holder)
	if l.tenure != nil && l.tenure.term < l.own.Term {
		l.resign()
	}
	return nil
}

// alive reports whether another process was running, as of the last read of the lease table.
func (l *Lease) alive(other sighting) bool {
	return other.State != stopped && l.looked.Sub(other.changed) < expiry
}

// contests reports whether another process holds the lease or is claiming it. A
// claim counts in any term, since this process's own may be from a write that never landed.
func (l *Lease) contests(other sighting) bool {
	return l.alive(other) && (other.State == claiming || other.State != standby && other.Term == l.own.Term)
}

func (l *Lease) contested() bool { return l.anyOther(l.contests) }

func (l *Lease) hasCompany() bool { return l.anyOther(l.alive) }

func (l *Lease) anyOther(matches func(sighting) bool) bool {
	for _, other := range l.others {
		if matches(other) {
			return true
		}
	}
	return false
}

// resign ends the tenure, if there is one. The row says so with the next write.
func (l *Lease) resign() {
	if l.tenure != nil {
		l.tenure.ended.Store(true)
		l.tenure, l.own.Ceiling = nil, l.store.LastVersion()
	}
}

// within reports whether less than limit has passed. It asks the wall clock too,
// because the monotonic one stands still while a machine is suspended.
func within(limit time.Duration, since, now time.Time) bool {
	return now.Sub(since) < limit && now.Round(0).Sub(since.Round(0)) < limit
}
