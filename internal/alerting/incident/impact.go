package incident

import (
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/harm"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// count applies a change in the ledger to the incidents that hold the call, or
// whose alerts claim it. The alerts are those that were filed in this round, by id.
func (t *Tracker) count(now time.Time, change *harm.Change, filed map[string]record.Alert) {
	c, contained := change.New, true
	if len(c.Incidents) > 0 {
		contained = c.Effect.Contained
	}
	if change.Old != nil {
		for _, d := range t.holdersOf(change.Old) {
			d.tally.Add(&change.Old.Effect, -1, time.Time{})
			t.touched[d] = true
		}
	}
	for _, id := range change.Alerts {
		a, ok := filed[id]
		if holder := t.holder[id]; !ok && holder != nil {
			a = holder.firing[id]
		}
		if d := t.find(a.Incident); d != nil {
			contained = contained && d.isOwnBlock(a)
			t.claim(now, c, d)
		}
	}
	if c.Effect.Contained = contained; c.Filed.IsZero() {
		c.Filed = now
	}
	if t.changes.Calls = append(t.changes.Calls, c); c.Withdrawn {
		return
	}
	for _, d := range t.holdersOf(c) {
		users, e := d.tally.Users(), &c.Effect
		if d.paused() && len(e.Secrets) > 0 && e.Outcome != record.OutcomeDenied && slices.ContainsFunc(e.Destinations, d.tally.OnlyDenied) {
			d.causes = append(d.causes, "a secret went to a destination that had only been denied")
		}
		d.tally.Add(e, 1, c.End)
		t.touched[d] = true
		// The root span comes last, and may name the user of a call that was acknowledged before.
		if change.Old != nil && change.Old.Effect.User == "" && d.tally.Users() > users && !c.Filed.After(d.Covered.At) {
			d.Covered.Next.Users++
		}
	}
}

// claim adds a call to an incident. Two live incidents in one environment that share a call are merged.
func (t *Tracker) claim(now time.Time, c *harm.Call, d *tracked) {
	holders := t.holdersOf(c)
	if slices.Contains(holders, d) {
		return
	}
	for _, other := range holders {
		if other.live(now) && d.live(now) && other.environment() == d.environment() {
			t.mergeAll(now, []*tracked{other, d})
			return
		}
	}
	c.Incidents = append(slices.Clip(c.Incidents), d.ID)
}

// holdersOf returns each incident in the tracker that counts a call, once.
func (t *Tracker) holdersOf(c *harm.Call) (holders []*tracked) {
	for _, id := range c.Incidents {
		if d := t.find(id); d != nil && !slices.Contains(holders, d) {
			holders = append(holders, d)
		}
	}
	return holders
}
