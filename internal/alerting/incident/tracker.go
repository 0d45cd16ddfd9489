// Package incident groups related alerts into incidents, and keeps what people
// do about them. Like the detectors it is pure: time and data come in as arguments.
package incident

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/harm"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Linger is how long after its last alert an incident is still joined by weakly related ones, and how long a
// recovered one can reopen.
const Linger = time.Hour

// Tracker holds the incidents that can still change. It is not safe for concurrent use.
type Tracker struct {
	// API is the server's URL, for the block command in Incident.Containment.
	API string

	incidents map[string]*tracked
	// survivors maps the id of each merged incident to the incident that absorbed it.
	survivors map[string]string
	// holder finds the incident of a firing alert.
	holder  map[string]*tracked
	changes Changes
	touched map[*tracked]bool
}

// Changes are the alerts and incidents to store and announce, and the calls to store.
type Changes struct {
	Alerts    []record.Alert    `json:"alerts"`
	Incidents []record.Incident `json:"incidents"`
	Calls     []*harm.Call      `json:"calls,omitempty"`
}

// Empty reports whether nothing changed.
func (c Changes) Empty() bool { return len(c.Alerts)+len(c.Incidents)+len(c.Calls) == 0 }

// Then returns c followed by next, with only the latest state of each thing.
func (c Changes) Then(next Changes) Changes {
	return Changes{
		Alerts:    latest(slices.Concat(c.Alerts, next.Alerts), func(a *record.Alert) string { return a.ID }),
		Incidents: latest(slices.Concat(c.Incidents, next.Incidents), func(i *record.Incident) string { return i.ID }),
		Calls:     latest(slices.Concat(c.Calls, next.Calls), func(c **harm.Call) record.Ref { return (*c).Ref }),
	}
}

func latest[T any, K comparable](all []T, id func(*T) K) []T {
	place := map[K]int{}
	var out []T
	for i := range all {
		if at, seen := place[id(&all[i])]; seen {
			out[at] = all[i]
		} else {
			place[id(&all[i])], out = len(out), append(out, all[i])
		}
	}
	return out
}

// NewTracker returns an empty tracker.
func NewTracker(api string) *Tracker {
	return &Tracker{API: api, incidents: map[string]*tracked{}, survivors: map[string]string{}, holder: map[string]*tracked{},
		touched: map[*tracked]bool{}}
}

// find returns an incident, or the one that it was merged into, or nil if that is not in the tracker.
func (t *Tracker) find(id string) *tracked { return t.incidents[cmp.Or(t.survivors[id], id)] }

// Observe files the alerts that fired, changed or resolved, counts the calls, and ends expired snoozes. The incidents
// that hold revised calls must be in the tracker. The alerts come back with their Incident set.
func (t *Tracker) Observe(now time.Time, alerts []record.Alert, calls []*harm.Change) Changes {
	t.observe(now, alerts, calls)
	return t.collect(now)
}

func (t *Tracker) observe(now time.Time, alerts []record.Alert, calls []*harm.Change) {
	var strangers []record.Alert
	filed := map[string]record.Alert{}
	for _, a := range alerts {
		if detector.Named(a.Detector).BlamesRelated && len(a.Related) == 0 {
			a.Related = a.Instigators
		}
		if d := t.holder[a.ID]; d != nil {
			filed[a.ID] = t.add(a, d, d.isOwnBlock(d.firing[a.ID]))
		} else {
			strangers = append(strangers, a)
		}
	}
	// Of the new alerts, the one with the most links goes first, so that the others join its incident instead of
	// opening ones that merge a moment later.
	connections := map[string]int{}
	for _, a := range strangers {
		connections[a.ID] = len(linksOf(a))
	}
	slices.SortStableFunc(strangers, func(x, y record.Alert) int { return connections[y.ID] - connections[x.ID] })
	for _, a := range strangers {
		if d := t.blockHolder(now, a); d != nil {
			filed[a.ID] = t.add(a, d, true)
		} else {
			filed[a.ID] = t.add(a, t.assign(now, a), false)
		}
	}
	for _, change := range calls {
		t.count(now, change, filed)
	}
	for _, d := range t.incidents {
		if d.Status == record.Snoozed && !now.Before(*d.SnoozedUntil) {
			d.causes, t.touched[d] = append(d.causes, "the snooze ran out"), true
		}
	}
}

func (t *Tracker) collect(now time.Time) Changes {
	for _, d := range slices.SortedFunc(maps.Keys(t.touched), byAge) {
		d.update(now, t.API)
		t.changes.Incidents = append(t.changes.Incidents, d.snapshot())
	}
	clear(t.touched)
	changes := Changes{}.Then(t.changes)
	t.changes = Changes{}
	return changes
}

func byAge(a, b *tracked) int { return cmp.Or(a.OpenedAt.Compare(b.OpenedAt), cmp.Compare(a.ID, b.ID)) }

// byStanding orders incidents by severity, highest first, and then by age, oldest first.
func byStanding(a, b *tracked) int { return cmp.Or(b.Severity.Rank()-a.Severity.Rank(), byAge(a, b)) }

// assign returns the incident that a new alert belongs to. If it is strongly related to several, they are merged.
func (t *Tracker) assign(now time.Time, a record.Alert) *tracked {
	links := linksOf(a)
	var strong, weak []*tracked
	for _, d := range t.incidents {
		if related, strongly := d.relatedTo(now, links); strongly {
			strong = append(strong, d)
		} else if related {
			weak = append(weak, d)
		}
	}
	switch {
	case len(strong) > 0:
		return t.mergeAll(now, strong)
	case len(weak) > 0:
		return slices.MinFunc(weak, byStanding)
	}
	sum := sha256.Sum256([]byte(a.ID))
	d := newTracked(record.Incident{ID: fmt.Sprintf("%x", sum[:6]), Status: record.Open, OpenedAt: now, Onset: now,
		Impact: record.Impact{Complete: true}})
	t.incidents[d.ID] = d
	return d
}

// mergeAll merges incidents into the most severe (the oldest if several tie), and returns it.
func (t *Tracker) mergeAll(now time.Time, all []*tracked) *tracked {
	slices.SortFunc(all, byStanding)
	for _, other := range all[1:] {
		t.merge(now, other, all[0])
	}
	return all[0]
}

func (t *Tracker) merge(now time.Time, from, into *tracked) {
	into.absorb(from)
	for _, id := range from.IDs() {
		t.survivors[id] = into.ID
	}
	for _, a := range slices.Concat(from.Alerts, slices.Collect(maps.Values(from.firing))) {
		if a.Incident = into.ID; a.ResolvedAt == nil {
			t.holder[a.ID] = into
		}
		into.putAlert(a)
		t.changes.Alerts = append(t.changes.Alerts, a)
	}
	clear(from.firing)
	from.close(now, record.Merged)
	from.MergedInto, t.touched[into] = into.ID, true
	// An incident that opened in this round was never stored or announced, so drop it.
	if t.touched[from] = true; from.UpdatedAt.IsZero() {
		delete(t.touched, from)
		delete(t.incidents, from.ID)
	}
}

// add puts an alert in an incident, and returns it as filed. contained marks an alert that only records denials by the
// incident's own block, and lowers it to info.
func (t *Tracker) add(a record.Alert, d *tracked, contained bool) record.Alert {
	if t.holder[a.ID] == nil {
		d.AlertCount++
	}
	if a.Incident, t.holder[a.ID] = d.ID, d; a.ResolvedAt != nil {
		delete(t.holder, a.ID)
	}
	if contained {
		a.Severity, a.PagedAt, a.Lessons = record.Info, nil, nil
	}
	if a.Block != "" {
		d.Blocks = union(d.Blocks, []string{a.Block})
	}
	d.putAlert(a)
	t.changes.Alerts, t.touched[d] = append(t.changes.Alerts, a), true
	return a
}

// Get returns an incident, if the tracker still holds it.
func (t *Tracker) Get(id string) (record.Incident, bool) {
	if d := t.incidents[id]; d != nil {
		return d.snapshot(), true
	}
	return record.Incident{}, false
}

// Firing returns every alert that fires, each with its Incident, in order of firing.
func (t *Tracker) Firing() []record.Alert {
	alerts := make([]record.Alert, 0, len(t.holder))
	for id, d := range t.holder {
		alerts = append(alerts, d.firing[id])
	}
	slices.SortFunc(alerts, byFiring)
	return alerts
}

func byFiring(a, b record.Alert) int {
	return cmp.Or(a.FiredAt.Compare(b.FiredAt), cmp.Compare(a.ID, b.ID))
}
