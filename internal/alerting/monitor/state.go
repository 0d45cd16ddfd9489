package monitor

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors"
	"github.com/toolvigil/toolvigil/internal/alerting/incident"
	"github.com/toolvigil/toolvigil/internal/model/harm"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

const stateName = "detection"

// everything is a limit that no list of alerts or incidents reaches.
const everything = math.MaxInt32

// state is written in one row, so that the detectors' state and the alerts that they raised are saved atomically.
type state struct {
	Detectors json.RawMessage `json:"detectors"`
	Seen      uint64          `json:"seen"`
	// Began is when a server first ran on the store. Earlier alerts are a replay's.
	Began time.Time `json:"began"`
	// Changes were about to be written to their own tables. They are written
	// again after a restart.
	Changes incident.Changes `json:"changes"`
	// Counted says that incidents have their calls in the store. Release 0.1.0 kept only a sample.
	Counted bool `json:"counted"`
}

// save stores the changes and then announces them. With always set it also stores a state that changed without any
// change to an alert or incident.
func (m *Monitor) save(ctx context.Context, always bool) error {
	m.saving.Lock()
	defer m.saving.Unlock()
	m.mu.Lock()
	if m.unsaved.Empty() && (!always || !m.dirty) {
		m.mu.Unlock()
		return nil
	}
	s := state{Detectors: m.engine.State(), Seen: m.seen, Began: m.began, Changes: m.unsaved, Counted: !m.sampled}
	m.unsaved, m.dirty = incident.Changes{}, false
	m.mu.Unlock()

	err := m.store.SaveState(ctx, stateName, s)
	if err == nil {
		err = m.write(ctx, s.Changes)
	}
	if err != nil {
		m.mu.Lock()
		m.unsaved, m.dirty = s.Changes.Then(m.unsaved), true
		m.mu.Unlock()
		return fmt.Errorf("saving alerts: %w", err)
	}
	if len(s.Changes.Alerts)+len(s.Changes.Incidents) > 0 {
		m.opts.Announce(s.Changes.Alerts, s.Changes.Incidents)
	}
	return nil
}

// write stores changes in their own tables. It must be called with saving held, or before the monitor is shared.
func (m *Monitor) write(ctx context.Context, changes incident.Changes) error {
	if err := m.store.WriteHarmfulCalls(ctx, changes.Calls); err != nil {
		return err
	}
	if err := m.store.WriteAlerts(ctx, changes.Alerts); err != nil {
		return err
	}
	// An alert's last change is its resolution, by when its tasks are complete.
	for _, a := range changes.Alerts {
		m.evidence = append(m.evidence, a.Evidence...)
	}
	return m.store.WriteIncidents(ctx, changes.Incidents)
}

func (m *Monitor) resume(ctx context.Context) error {
	var s state
	served, err := m.store.State(ctx, stateName, &s)
	if err != nil {
		return err
	}
	if m.seen, m.began = s.Seen, s.Began; !served {
		// Any tasks in the store were replayed into it, so they feed the baselines and raise no alerts.
		m.seen, m.began, m.dirty = m.store.NextVersion(), m.Now(), true
	}
	if m.engine, err = detectors.New(m.applied, detectors.Options{State: s.Detectors}); err != nil {
		return err
	}
	if err := m.write(ctx, s.Changes); err != nil {
		return err
	}
	if m.sampled = served && !s.Counted; m.sampled {
		if err := m.attributeExceptions(ctx); err != nil {
			return err
		}
	}
	now := m.Now()
	recent := record.Filter{From: now.Add(-24 * time.Hour), Limit: everything}
	alerts, err := m.store.Alerts(ctx, recent)
	if err != nil {
		return err
	}
	incidents, err := m.store.Incidents(ctx, recent)
	if err != nil {
		return err
	}
	firing := slices.DeleteFunc(slices.Clone(alerts), func(a record.Alert) bool { return a.ResolvedAt != nil })
	blocks, err := m.store.Blocks(ctx, record.Filter{From: now.Add(-blockMemory), Limit: everything}, now)
	if err != nil {
		return err
	}
	m.blocks.Store(&blocks)
	if err := m.load(ctx, unfinished(incidents, firing, blocks, now)...); err != nil {
		return err
	}
	if served {
		m.opts.Announce(
			slices.DeleteFunc(alerts, func(a record.Alert) bool { return a.ResolvedAt != nil && a.FiredAt.Before(m.began) }),
			slices.DeleteFunc(incidents, func(i record.Incident) bool { return i.ResolvedAt != nil && i.OpenedAt.Before(m.began) }))
		return nil
	}
	// What a replay left firing has no detector behind it, and nobody was told of it.
	for i := range firing {
		firing[i].ResolvedAt = &now
	}
	if err := m.write(ctx, m.incidents.Observe(now, firing, nil)); err != nil {
		return err
	}
	m.incidents = incident.NewTracker(m.opts.API) // No live alert may reopen a replay's incident.
	return m.save(ctx, true)
}

// unfinished returns the ids by which to load the incidents that can still change without an operator's action.
func unfinished(incidents []record.Incident, firing []record.Alert, blocks []record.Block, now time.Time) (ids []string) {
	for _, inc := range incidents {
		if inc.ResolvedAt == nil || now.Sub(*inc.ResolvedAt) <= incident.Linger {
			ids = append(ids, inc.ID)
		}
	}
	for _, a := range firing {
		ids = append(ids, a.Incident)
	}
	for i := range blocks {
		ids = append(ids, blocks[i].ID, incident.NamedBy(&blocks[i]))
	}
	return ids
}

// warmUp reloads the detectors' history from the store, once. Tasks that were stored but not yet judged when the last
// process ended can raise alerts.
func (m *Monitor) warmUp(ctx context.Context) error {
	if m.warm {
		return nil
	}
	m.mu.Lock()
	saved, seen := m.engine.State(), m.seen
	m.mu.Unlock()
	// A fresh ledger and engine, so that a failure half way leaves nothing counted twice.
	ledger, err := m.openLedger(ctx, seen)
	if err != nil {
		return fmt.Errorf("recalling history: %w", err)
	}
	engine, err := detectors.New(m.applied, detectors.Options{State: saved, Ledger: ledger, Backfill: m.sampled})
	if err != nil {
		return err
	}
	engine.SetBlocks(m.knownBlocks())
	history := record.Period{From: m.Now().Add(-detectors.History), To: store.Always.To}
	err = m.store.EachTask(ctx, history, func(row *store.TaskRow) error {
		if row.Version <= seen {
			engine.Recall(&row.Task)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("recalling history: %w", err)
	}
	// The calls that release 0.1.0 had judged are counted first, so that only later ones are taken for new harm.
	var recounted []*harm.Change
	var restated []record.Alert
	if m.sampled {
		restated, recounted = engine.Publish(m.Now()), ledger.Drain()
	}
	err = m.store.EachTaskAbove(ctx, seen, func(row *store.TaskRow) error {
		engine.Update(nil, &row.Task)
		return nil
	})
	if err != nil {
		return fmt.Errorf("recalling history: %w", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sampled {
		m.note(m.incidents.Upgrade(m.Now(), history.From, restated, recounted, m.Blocks()))
	}
	m.engine, m.ledger, m.warm, m.sampled, m.dirty = engine, ledger, true, false, true
	m.engine.SetBlocks(m.knownBlocks())
	return nil
}

// openLedger reads the latest harmful calls, and those of the tasks that changed above
// the given version. The latter are detached, since their tasks may have lost them.
func (m *Monitor) openLedger(ctx context.Context, seen uint64) (*harm.Ledger, error) {
	latest, err := m.store.LatestHarmfulCalls(ctx)
	ledger := harm.NewLedger(latest)
	if err != nil || len(latest) == 0 {
		return ledger, err
	}
	leads, err := m.store.LeadsAbove(ctx, seen)
	if err != nil {
		return nil, err
	}
	unsettled, err := m.store.HarmfulCallsOf(ctx, leads)
	if err != nil {
		return nil, err
	}
	ledger.Load(unsettled)
	for _, c := range unsettled {
		ledger.Detach(c.Task, c.Ref)
	}
	return ledger, m.load(ctx, incidentsOf(unsettled)...)
}
