package monitor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/alerting/incident"
	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// blockMemory is how long an ended block is kept, to match late spans and to count against
	// containment.max_per_day.
	blockMemory = 24 * time.Hour
	// maxBlocks bounds what every guard fetches each second.
	maxBlocks = 500
)

// Blocks returns the blocks in force. It never waits for the store.
func (m *Monitor) Blocks() []record.Block {
	now := m.Now()
	return slices.DeleteFunc(append([]record.Block{}, m.knownBlocks()...), func(b record.Block) bool { return b.Ended(now) })
}

// knownBlocks returns the blocks in force and those recently ended. The slice must not be modified.
func (m *Monitor) knownBlocks() []record.Block { return *m.blocks.Load() }

// Block places a block, and returns once it is stored. If the same block is already in force with no expiry, or the
// very same request was just made, it returns that one.
func (m *Monitor) Block(ctx context.Context, b record.Block) (record.Block, error) {
	m.blocking.Lock()
	defer m.blocking.Unlock()
	standing := m.Blocks()
	b.ID, b.At = strings.ToLower(rand.Text()[:12]), m.Now()
	same := func(old record.Block) bool {
		repeat := old.By == b.By && old.Reason == b.Reason && b.At.Sub(old.At) <= incident.RepeatWindow &&
			incident.SameLength(old.At, old.Until, b.At, b.Until)
		return old.Target == b.Target && (old.Until == nil || repeat)
	}
	if i := slices.IndexFunc(standing, same); i >= 0 {
		return standing[i], nil
	}
	if len(standing) >= maxBlocks {
		return b, fmt.Errorf("%w: %d blocks stand already, so lift some", incident.ErrRefused, maxBlocks)
	}
	return b, m.changeBlocks(ctx, []record.Block{b}, record.Action{Kind: record.ActBlock, At: b.At, By: b.By, Note: b.Reason, Until: b.Until})
}

// Unblock lifts the standing block with the id, or else the blocks that match the target.
func (m *Monitor) Unblock(ctx context.Context, id string, target record.Target, action record.Action) ([]record.Block, error) {
	m.blocking.Lock()
	defer m.blocking.Unlock()
	action.Kind, action.At = record.ActUnblock, m.Now()
	lifted := slices.DeleteFunc(m.Blocks(), func(b record.Block) bool { return b.ID != id && !blocking.Names(target, b.Target) })
	if len(lifted) == 0 {
		return nil, fmt.Errorf("a standing block like that was %w: `toolvigil blocks` lists them", ErrNotFound)
	}
	for i := range lifted {
		lifted[i].LiftedAt, lifted[i].LiftedBy = &action.At, action.By
	}
	return lifted, m.changeBlocks(ctx, lifted, action)
}

// changeBlocks must be called with blocking held. Unlike other actions it works before the detectors have reloaded
// their history, so that an attack can be blocked during start-up.
func (m *Monitor) changeBlocks(ctx context.Context, changed []record.Block, action record.Action) error {
	if m.readOnly {
		return errRecording
	}
	m.acting.Lock()
	defer m.acting.Unlock()
	for i := range changed {
		if err := m.load(ctx, incident.NamedBy(&changed[i])); err != nil {
			return err
		}
	}
	if err := m.store.WriteBlocks(ctx, changed); err != nil {
		return err
	}
	kept := slices.DeleteFunc(slices.Clone(m.knownBlocks()), func(old record.Block) bool {
		return old.Ended(action.At.Add(-blockMemory)) || slices.ContainsFunc(changed, func(b record.Block) bool { return b.ID == old.ID })
	})
	m.blocks.Store(new(slices.Concat(changed, kept)))

	m.mu.Lock()
	m.engine.SetBlocks(m.knownBlocks())
	for _, b := range changed {
		noted := action
		noted.Note = strings.TrimSuffix(b.String()+": "+action.Note, ": ")
		m.note(m.incidents.NoteBlock(&b, noted))
	}
	m.mu.Unlock()
	_ = m.save(ctx, false) // The block is stored, and the next tick saves the notes if this cannot.
	return nil
}

// containAutomatically places the blocks that the policy asks for.
func (m *Monitor) containAutomatically(ctx context.Context, incidents []record.Incident) error {
	rules := m.Policy().Containment
	lasts, perDay := rules.Limits()
	for _, inc := range incidents {
		for _, a := range inc.Alerts {
			if a.Severity != record.Critical || a.ResolvedAt != nil || inc.ResolvedAt != nil || inc.Suspect.Name == "" ||
				a.Agent.Name == "" || !rules.Lists(a.Detector) {
				continue
			}
			target, now, used, tried := incident.Target(&inc), m.Now(), 0, false
			target.Agent = a.Agent.Name
			for _, b := range m.knownBlocks() {
				if b.Automatic && now.Sub(b.At) < blockMemory {
					// A target is blocked once a day at most: a person may have lifted the block, and forged spans must not
					// keep it in place.
					used, tried = used+1, tried || b.Target == target
				}
			}
			if tried || used >= perDay {
				continue
			}
			_, err := m.Block(ctx, record.Block{
				Target: target, Reason: a.Detector + " in incident " + inc.ID, By: "automatic containment", Automatic: true, Until: new(now.Add(lasts)),
			})
			if err != nil && !errors.Is(err, incident.ErrRefused) {
				return fmt.Errorf("placing an automatic block: %w", err)
			}
		}
	}
	return nil
}
