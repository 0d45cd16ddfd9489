package monitor

import (
	"context"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors"
	"github.com/toolvigil/toolvigil/internal/alerting/incident"
	"github.com/toolvigil/toolvigil/internal/model/harm"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/tasks/derive"
)

// frozenMonitor derives whatever is waiting, and stops the clock once the last
// task has had time to close and be judged.
func frozenMonitor(ctx context.Context, s *store.Store, opts Options) (*Monitor, error) {
	m, err := newMonitor(s, opts)
	if err != nil {
		return nil, err
	}
	if m.deriver, err = derive.New(ctx, s, m.opts.Idle); err != nil {
		return nil, err
	}
	if err := m.deriver.Drain(ctx, time.Now()); err != nil {
		return nil, err
	}
	m.noteCrowds()
	if m.frozen, err = s.Extent(ctx); err != nil {
		return nil, err
	}
	end := m.Now()
	if !m.frozen.To.IsZero() {
		end = m.frozen.To.Add(m.opts.Idle).Truncate(time.Minute).Add(2 * time.Minute)
	}
	m.readOnly, m.opts.Now = true, func() time.Time { return end }
	return m, nil
}

// Replay runs the detectors over all stored tasks in time order, and returns what a live server would have raised. It
// announces nothing. The alerts are stored too, unless a live server has used the store.
func Replay(ctx context.Context, s *store.Store, opts Options) (*Monitor, incident.Changes, error) {
	var all incident.Changes
	m, err := frozenMonitor(ctx, s, opts)
	if err != nil {
		return nil, all, err
	}
	if m.engine, err = detectors.New(m.applied, detectors.Options{Replay: true, Ledger: m.ledger}); err != nil {
		return nil, all, err
	}
	m.engine.EndOfData(m.frozen.To)
	m.warm = true
	served, err := s.State(ctx, stateName, new(state))
	if err == nil && !served {
		err = s.ForgetAlerts(ctx)
	}
	if err != nil {
		return nil, all, err
	}

	var clock time.Time
	sweepTo := func(until time.Time) {
		for next, ok := m.engine.Next(clock); ok && next.Before(until); next, ok = m.engine.Next(clock) {
			clock = next
			changes := m.incidents.Observe(clock, m.engine.Evaluate(clock), m.ledger.Drain())
			all.Alerts, all.Incidents = append(all.Alerts, changes.Alerts...), append(all.Incidents, changes.Incidents...)
			if all.Calls = append(all.Calls, changes.Calls...); len(all.Incidents) > 1024 {
				all = incident.Changes{}.Then(all)
			}
		}
	}
	// Every task may have a harmful call, so the calls are stored in batches to bound memory.
	storeCalls := func() error {
		calls := incident.Changes{}.Then(incident.Changes{Calls: all.Calls}).Calls
		all.Calls = nil
		if m.ledger.Trim(); served {
			return nil
		}
		return s.WriteHarmfulCalls(ctx, calls)
	}
	err = s.EachTask(ctx, store.Always, func(row *store.TaskRow) error {
		if !clock.IsZero() {
			sweepTo(row.FirstSeen)
		}
		clock = row.FirstSeen.Add(-time.Nanosecond)
		m.engine.Update(nil, &row.Task)
		if len(all.Calls) >= harm.Held {
			return storeCalls()
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, all, err
	}
	if !clock.IsZero() {
		sweepTo(m.Now())
	}
	all = incident.Changes{}.Then(all)
	slices.SortStableFunc(all.Alerts, func(a, b record.Alert) int { return a.FiredAt.Compare(b.FiredAt) })

	if err := storeCalls(); err != nil || served {
		return m, all, err
	}
	if err := m.write(ctx, all); err != nil {
		return nil, all, err
	}
	return m, all, m.Checkpoint(ctx)
}

// Inspect opens a store that no server is using, to answer questions about it.
// It raises nothing.
func Inspect(ctx context.Context, s *store.Store, opts Options) (*Monitor, error) {
	m, err := frozenMonitor(ctx, s, opts)
	if err != nil {
		return nil, err
	}
	var saved state
	served, err := s.State(ctx, stateName, &saved)
	if err != nil {
		return nil, err
	}
	if m.engine, err = detectors.New(m.applied, detectors.Options{State: saved.Detectors}); err != nil {
		return nil, err
	}
	if m.seen = s.NextVersion(); served && !saved.Counted {
		err = m.attributeExceptions(ctx)
	}
	return m, err
}
