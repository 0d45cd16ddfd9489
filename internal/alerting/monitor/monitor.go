// Package monitor is the detection role. It derives tasks from stored spans, feeds them to the detectors, groups their
// alerts into incidents, and stores all of that before anybody is told. Only one Monitor may use a store at a time,
// which package lease enforces.
package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/detectors"
	"github.com/toolvigil/toolvigil/internal/alerting/incident"
	"github.com/toolvigil/toolvigil/internal/base/textfile"
	"github.com/toolvigil/toolvigil/internal/model/harm"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
	"github.com/toolvigil/toolvigil/internal/tasks/derive"
)

const (
	// Ticks come when a batch is stored, but are at least minPause and at most maxPause apart.
	// A tick that finds anything costs ClickHouse an insert, however little that is.
	minPause = 500 * time.Millisecond
	maxPause = time.Second
	// checkpointEvery is the interval between checkpoints, and so the usual maximum lag of the per-minute rollups.
	checkpointEvery = 10 * time.Second
	// stalledAfter is how long without a good tick makes the monitor unhealthy.
	stalledAfter = time.Minute
	// tickTimeout keeps a store that hangs from hanging detection for good.
	tickTimeout = 10 * time.Minute
)

// Options configure a Monitor. The zero value is usable.
type Options struct {
	// Policy is the path of toolvigil.yaml. Edits take effect as they are made.
	Policy string
	// Idle is how long a task with no root span must go without a span to count as ended.
	Idle time.Duration
	// TraceMemory is how many bytes of recent traces the deriver holds.
	TraceMemory int
	// Announce is given every change once it is stored. It must not block.
	Announce func([]record.Alert, []record.Incident)
	// API is the server's URL as people reach it, for the commands in incidents.
	API    string
	Logger *zap.Logger
	Now    func() time.Time
}

// Monitor is safe for concurrent use, with one caller of Run or Tick.
type Monitor struct {
	store   *store.Store
	opts    Options
	policy  *textfile.Reloader[*policy.Policy]
	deriver *derive.Deriver
	// frozen is set for a replay or a data folder: its clock stands at the end of
	// the data, and it takes no actions.
	frozen              record.Period
	readOnly            bool
	began, checkpointed time.Time

	// waiting holds the stored changes that the detectors have yet to see. It belongs to the caller of Tick.
	waiting []derive.Change

	// acting keeps forget from evicting an incident that an action has loaded. Lock it before the saving mutex.
	acting sync.Mutex
	// saving keeps saves in order. Lock it before mu.
	saving sync.Mutex
	// evidence is what the next checkpoint copies to the long-lived table.
	evidence []record.Evidence

	// blocking keeps changes to the blocks in order. Lock it before the acting mutex.
	blocking sync.Mutex
	// blocks holds the blocks in force, and those that ended within blockMemory.
	blocks atomic.Pointer[[]record.Block]

	mu        sync.Mutex // guards the fields below
	engine    *detectors.Engine
	applied   *policy.Policy
	incidents *incident.Tracker
	ledger    *harm.Ledger
	crowds    []derive.Crowd
	// seen is the task version up to which the detectors have judged every change.
	seen uint64
	// unsaved holds changes not yet stored; dirty is set if any state changed since the last save.
	unsaved incident.Changes
	dirty   bool
	warm    bool
	// sampled is set until the incidents of release 0.1.0 have had their calls counted.
	sampled  bool
	lastTick time.Time
	lastErr  error
}

func newMonitor(s *store.Store, opts Options) (*Monitor, error) {
	opts.Idle, opts.Logger = cmp.Or(opts.Idle, assemble.DefaultIdle), cmp.Or(opts.Logger, zap.NewNop())
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.Announce == nil {
		opts.Announce = func([]record.Alert, []record.Incident) {}
	}
	file, err := textfile.NewReloader(opts.Policy, policy.Load, func(err error) {
		if err != nil {
			opts.Logger.Error("The detectors keep the old policy", zap.Error(err))
		}
	})
	m := &Monitor{store: s, opts: opts, policy: file, applied: file.Get(), incidents: incident.NewTracker(opts.API),
		ledger: harm.NewLedger(nil)}
	m.blocks.Store(new([]record.Block))
	return m, err
}

// New resumes from the store, and announces what is firing or has just ended.
// The first Tick recalls the detectors' history, which may take a while.
func New(ctx context.Context, s *store.Store, opts Options) (*Monitor, error) {
	m, err := newMonitor(s, opts)
	if err != nil {
		return nil, err
	}
	if m.deriver, err = derive.New(ctx, s, m.opts.Idle); err != nil {
		return nil, err
	}
	m.deriver.SetMemory(cmp.Or(opts.TraceMemory, derive.DefaultMemory))
	return m, m.resume(ctx)
}

// Now returns the monitor's time.
func (m *Monitor) Now() time.Time { return m.opts.Now().UTC().Truncate(time.Microsecond) }

// Recording reports whether this is a replay or a data folder, on which nobody can act.
func (m *Monitor) Recording() bool { return m.readOnly }

// Policy returns the policy in force.
func (m *Monitor) Policy() *policy.Policy { return m.policy.Get() }

// Run ticks until the context ends.
func (m *Monitor) Run(ctx context.Context) {
	for ctx.Err() == nil {
		bounded, cancel := context.WithTimeout(ctx, tickTimeout)
		caughtUp, err := m.Tick(bounded)
		cancel()
		if err == nil && !caughtUp {
			continue
		}
		pause, idle := time.After(minPause), time.After(maxPause)
		select {
		case <-ctx.Done():
		case <-idle:
		case <-m.store.Stored():
			<-pause
		}
	}
}

// Tick derives what has arrived, judges it and stores the result. It reports
// whether it has caught up with the collectors.
func (m *Monitor) Tick(ctx context.Context) (caughtUp bool, err error) {
	caughtUp, err = m.tick(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case errors.Is(err, context.Canceled):
	case err != nil && m.lastErr == nil:
		m.opts.Logger.Error("Detection is paused; it will catch up", zap.Error(err))
	case err == nil && m.lastErr != nil:
		m.opts.Logger.Warn("Detection has resumed")
	}
	if m.lastErr = err; err == nil {
		m.lastTick = m.Now()
	}
	return caughtUp, err
}

func (m *Monitor) tick(ctx context.Context) (caughtUp bool, err error) {
	if err := m.warmUp(ctx); err != nil {
		return false, err
	}
	// After an error nothing is judged, or spans that could not be read would look like an agent going silent.
	if err := m.feed(ctx, nil); err != nil {
		return false, err
	}
	var unfed error
	caughtUp, err = m.deriver.Step(ctx, m.Now(), func(changes []derive.Change) { unfed = m.feed(ctx, changes) })
	if err = cmp.Or(err, unfed); err != nil {
		return false, err
	}
	m.mu.Lock()
	m.noteCrowds()
	m.evaluate(m.Now())
	m.seen = m.store.NextVersion()
	changed := m.unsaved.Incidents
	m.mu.Unlock()
	if err := m.containAutomatically(ctx, changed); err != nil {
		return false, err
	}

	due := m.Now().Sub(m.checkpointed).Abs() >= checkpointEvery
	if err := m.save(ctx, due); err != nil || !due {
		return caughtUp, err
	}
	m.checkpointed = m.Now()
	m.forget()
	return caughtUp, m.Checkpoint(ctx)
}

// Checkpoint updates the per-minute rollups, and copies alerts' evidence to the long-lived table.
func (m *Monitor) Checkpoint(ctx context.Context) error {
	if err := m.deriver.Checkpoint(ctx, time.Now()); err != nil {
		return err
	}
	m.saving.Lock()
	defer m.saving.Unlock()
	if err := m.store.KeepEvidence(ctx, m.evidence); err != nil {
		return fmt.Errorf("keeping evidence: %w", err)
	}
	m.evidence = nil
	return nil
}

// Health returns nil while detection is running and keeping up.
func (m *Monitor) Health() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch age := m.Now().Sub(m.lastTick); {
	case m.readOnly:
		return nil
	case m.lastErr != nil:
		return fmt.Errorf("detection is paused: %w", m.lastErr)
	case m.lastTick.IsZero():
		return errors.New("detection is starting")
	case age > stalledAfter:
		return fmt.Errorf("detection has been busy with one round for %s", age.Round(time.Second))
	}
	return nil
}

// LastTick returns when detection last finished a round.
func (m *Monitor) LastTick() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lastTick
}

// Firing returns the alerts that are firing.
func (m *Monitor) Firing() []record.Alert {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.incidents.Firing()
}
