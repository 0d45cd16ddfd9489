package incident

import (
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/harm"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Stored is an incident with all that is stored of its alerts and calls, and of those of the incidents that it absorbed.
type Stored struct {
	record.Incident
	AllAlerts []record.Alert
	Tally     harm.Tally
}

// Resume puts stored incidents in the tracker. One that is there already is at least as new, and stays.
func (t *Tracker) Resume(stored []*Stored) {
	for _, s := range stored {
		if t.incidents[s.ID] != nil {
			continue
		}
		d := newTracked(s.Incident)
		t.incidents[d.ID], d.tally = d, s.Tally
		if d.MergedInto != "" {
			continue
		}
		for _, id := range d.Absorbed {
			t.survivors[id] = d.ID
		}
		// Release 0.1.0 kept no list of the incidents that it absorbed, so their alerts may be in the sample alone.
		for _, a := range slices.Concat(d.Alerts, s.AllAlerts) {
			d.remember(a)
		}
		for id := range d.firing {
			t.holder[id] = d
		}
		if counted := d.tally.Impact(); counted.Calls() < d.Impact.Calls() {
			d.Impact.Complete = false // Some of its calls have expired, or were never stored.
		}
		if d.Revision == "" {
			d.coverAsStored()
		}
	}
}

// coverAsStored reconstructs Covered for an incident stored by release 0.1.0, which did not save it.
func (d *tracked) coverAsStored() {
	d.Covered.Delivered, d.Covered.Secrets = d.Impact.Delivered > 0, d.Impact.Secrets
	for _, action := range d.Actions {
		if d.paused() && (action.Kind == record.ActAcknowledge || action.Kind == record.ActSnooze) {
			d.Covered.At = action.At
		}
	}
	for _, a := range d.Alerts {
		if !d.paused() || !a.FiredAt.After(d.Covered.At) {
			d.Covered.Bypassed = d.Covered.Bypassed || a.Detector == "block_bypass"
			d.Covered.Environments = union(d.Covered.Environments, []string{a.Environment})
			if a.Severity == record.Critical {
				d.Covered.Detectors = union(d.Covered.Detectors, []string{a.Detector})
			}
		}
	}
}

// Upgrade is Observe for the first round on a store of release 0.1.0, whose calls are
// those of the firing alerts since the given time. An incident that has no others
// is counted exactly from here on. It also gives each standing block its incidents.
func (t *Tracker) Upgrade(now, since time.Time, alerts []record.Alert, calls []*harm.Change, blocks []record.Block) Changes {
	t.observe(now, alerts, calls)
	for _, d := range t.incidents {
		if d.Revision != "" || d.ResolvedAt != nil {
			continue
		}
		counted := d.tally.Impact()
		if d.AlertCount == len(d.firing) && d.Onset.After(since) && counted.Calls() >= d.Impact.Calls() {
			d.Impact.Complete = true
		}
		t.touched[d] = true
	}
	for i := range blocks {
		t.adoptBlock(&blocks[i])
	}
	return t.collect(now)
}

// Lacks returns those of the incidents that are not in the tracker.
func (t *Tracker) Lacks(ids []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return id == "" || t.find(id) != nil })
}

// Forget drops the incidents that resolved more than Linger ago, have no firing alert, and hold none of the blocks.
// Every change must be in the store by now.
func (t *Tracker) Forget(now time.Time, blocks []record.Block) {
	for id, d := range t.incidents {
		if d.ResolvedAt == nil || len(d.firing) > 0 || now.Sub(*d.ResolvedAt) <= Linger ||
			slices.ContainsFunc(blocks, func(block record.Block) bool { return d.MergedInto == "" && slices.Contains(d.Blocks, block.ID) }) {
			continue
		}
		if delete(t.incidents, id); d.MergedInto == "" {
			for _, absorbed := range d.Absorbed {
				delete(t.survivors, absorbed)
			}
		}
	}
}
