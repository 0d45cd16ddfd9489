package monitor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/alerting/incident"
	"github.com/toolvigil/toolvigil/internal/model/harm"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/tasks/derive"
)

// feed hands changed tasks to the detectors. What it cannot hand over, because the
// store failed, waits for the next call.
func (m *Monitor) feed(ctx context.Context, changes []derive.Change) error {
	if m.waiting = append(m.waiting, changes...); len(m.waiting) == 0 {
		return nil
	}
	// A late span may revise harmful calls and incidents that were evicted from memory, so load them first.
	var leads []record.Ref
	m.mu.Lock()
	for _, c := range m.waiting {
		if c.Old != nil && m.ledger.MayLack(c.Old) {
			leads = append(leads, c.Old.Lead)
		}
	}
	m.mu.Unlock()
	calls, err := m.store.HarmfulCallsOf(ctx, leads)
	if err != nil {
		return fmt.Errorf("reading harmful calls: %w", err)
	}
	m.mu.Lock()
	m.ledger.Load(calls)
	calls = calls[:0]
	for _, c := range m.waiting {
		for i := 0; c.Old != nil && i < len(c.Old.Calls); i++ {
			if known := m.ledger.Get(c.Old.Calls[i].Ref); known != nil {
				calls = append(calls, known)
			}
		}
	}
	m.mu.Unlock()
	if err := m.load(ctx, incidentsOf(calls)...); err != nil {
		return err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.waiting {
		m.engine.Update(c.Old, c.New)
	}
	m.waiting, m.dirty = nil, true
	return nil
}

func incidentsOf(calls []*harm.Call) []string {
	ids := map[string]bool{}
	for _, c := range calls {
		for _, id := range c.Incidents {
			ids[id] = true
		}
	}
	return slices.Collect(maps.Keys(ids))
}

// evaluate runs the detectors and files their alerts. It must be called with mu held.
func (m *Monitor) evaluate(now time.Time) {
	if p := m.policy.Get(); p != m.applied {
		m.applied = p
		m.engine.SetPolicy(p)
	}
	m.note(m.incidents.Observe(now, m.engine.Evaluate(now), m.ledger.Drain()))
}

// catchUp files what the detectors have found since the last round, so that an operator's action applies to the
// incident's latest state. It must be called with mu held.
func (m *Monitor) catchUp(now time.Time) {
	m.note(m.incidents.Observe(now, m.engine.Publish(now), m.ledger.Drain()))
}

// note adds changes to those that the next save stores. It must be called with mu held.
func (m *Monitor) note(changes incident.Changes) {
	if !changes.Empty() {
		m.unsaved = m.unsaved.Then(changes)
	}
}

// load reads incidents from the store into the tracker, unless they are there. An id may be an incident's, or that of
// a block which the incident holds. For a merged incident it also loads the one that absorbed it.
func (m *Monitor) load(ctx context.Context, ids ...string) error {
	const mostMerges = 16
	var stored []*incident.Stored
	holders := map[string]*incident.Stored{}
	for range mostMerges {
		m.mu.Lock()
		ids = m.incidents.Lacks(ids)
		m.mu.Unlock()
		if len(ids) == 0 {
			break
		}
		found, err := m.store.IncidentsWith(ctx, ids)
		if err != nil {
			return fmt.Errorf("reading incidents: %w", err)
		}
		ids = nil
		for _, inc := range found {
			s := &incident.Stored{Incident: inc}
			if stored = append(stored, s); inc.MergedInto != "" {
				ids = append(ids, inc.MergedInto)
				continue
			}
			for _, id := range inc.IDs() {
				if holders[id] == nil {
					holders[id] = s
				}
			}
		}
	}
	if len(stored) == 0 {
		return nil
	}
	if err := m.readParts(ctx, holders); err != nil {
		return fmt.Errorf("reading incidents: %w", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.incidents.Resume(stored)
	return nil
}

// readParts gives incidents their alerts and their calls. The key is an incident's own id, or one that it absorbed.
func (m *Monitor) readParts(ctx context.Context, holders map[string]*incident.Stored) error {
	ids := slices.Collect(maps.Keys(holders))
	alerts, err := m.store.AlertsOf(ctx, ids)
	if err != nil {
		return err
	}
	for _, a := range alerts {
		holders[a.Incident].AllAlerts = append(holders[a.Incident].AllAlerts, a)
	}
	return m.store.EachEffect(ctx, ids, func(incidents []string, effect *harm.Effect, n int, last time.Time) {
		var counted []*incident.Stored
		for _, id := range incidents {
			if s := holders[id]; s != nil && !slices.Contains(counted, s) {
				s.Tally.Add(effect, n, last)
				counted = append(counted, s)
			}
		}
	})
}

// forget evicts old harmful calls and finished incidents from memory, unless there are unsaved changes.
func (m *Monitor) forget() {
	m.acting.Lock()
	defer m.acting.Unlock()
	m.saving.Lock()
	defer m.saving.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.unsaved.Empty() {
		m.ledger.Trim()
		m.incidents.Forget(m.Now(), m.knownBlocks())
	}
}
