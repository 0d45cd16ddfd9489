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

// Linger is how long after its last alert an incident still draws in others on
// weak evidence, and how long a recovered one can reopen.
const Linger = time.Hour

// Book holds the incidents that can still change. It is not safe for concurrent use.
type Book struct {
	// API is the server's URL, for the command that contains an incident.
	API string

	cases map[string]*dossier
	// survivors gives the incident that each merged one goes on as.
	survivors map[string]string
	// holder finds the dossier of a firing alert.
	holder  map[string]*dossier
	changes Changes
	touched map[*dossier]bool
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

// NewBook returns an empty book.
func NewBook(api string) *Book {
	return &Book{API: api, cases: map[string]*dossier{}, survivors: map[string]string{}, holder: map[string]*dossier{}, touched: map[*dossier]bool{}}
}

// find returns an incident, or the one that it was merged into, or nil if that is not in the book.
func (b *Book) find(id string) *dossier { return b.cases[cmp.Or(b.survivors[id], id)] }

// Observe files the alerts that fired, changed or resolved, counts the calls, and
// lets time pass. The incidents that hold revised calls must be in the book. The
// alerts come back with their Incident set.
func (b *Book) Observe(now time.Time, alerts []record.Alert, calls []*harm.Change) Changes {
	b.observe(now, alerts, calls)
	return b.collect(now)
}

func (b *Book) observe(now time.Time, alerts []record.Alert, calls []*harm.Change) {
	var strangers []record.Alert
	filed := map[string]record.Alert{}
	for _, a := range alerts {
		if detector.Named(a.Detector).BlamesRelated && len(a.Related) == 0 {
			a.Related = a.Instigators
		}
		if d := b.holder[a.ID]; d != nil {
			filed[a.ID] = b.file(a, d, d.contains(d.firing[a.ID]))
		} else {
			strangers = append(strangers, a)
		}
	}
	// Of alerts that come together, the best connected goes first, so that the
	// others join it instead of opening incidents that merge a moment later.
	connections := map[string]int{}
	for _, a := range strangers {
		connections[a.ID] = len(linksOf(a))
	}
	slices.SortStableFunc(strangers, func(x, y record.Alert) int { return connections[y.ID] - connections[x.ID] })
	for _, a := range strangers {
		if d := b.blockHolder(now, a); d != nil {
			filed[a.ID] = b.file(a, d, true)
		} else {
			filed[a.ID] = b.file(a, b.place(now, a), false)
		}
	}
	for _, change := range calls {
		b.count(now, change, filed)
	}
	for _, d := range b.cases {
		if d.Status == record.Snoozed && !now.Before(*d.SnoozedUntil) {
			d.causes, b.touched[d] = append(d.causes, "the snooze ran out"), true
		}
	}
}

func (b *Book) collect(now time.Time) Changes {
	for _, d := range slices.SortedFunc(maps.Keys(b.touched), byAge) {
		d.review(now, b.API)
		b.changes.Incidents = append(b.changes.Incidents, d.snapshot())
	}
	clear(b.touched)
	changes := Changes{}.Then(b.changes)
	b.changes = Changes{}
	return changes
}

func byAge(a, b *dossier) int { return cmp.Or(a.OpenedAt.Compare(b.OpenedAt), cmp.Compare(a.ID, b.ID)) }

// byStanding puts first the incident that people know best.
func byStanding(a, b *dossier) int { return cmp.Or(b.Severity.Rank()-a.Severity.Rank(), byAge(a, b)) }

// place returns the incident that a new alert belongs to. If it is strongly
// related to several, they are one story, and merge.
func (b *Book) place(now time.Time, a record.Alert) *dossier {
	links := linksOf(a)
	var strong, weak []*dossier
	for _, d := range b.cases {
		if related, strongly := d.draws(now, links); strongly {
			strong = append(strong, d)
		} else if related {
			weak = append(weak, d)
		}
	}
	switch {
	case len(strong) > 0:
		return b.mergeAll(now, strong)
	case len(weak) > 0:
		return slices.MinFunc(weak, byStanding)
	}
	sum := sha256.Sum256([]byte(a.ID))
	d := newDossier(record.Incident{ID: fmt.Sprintf("%x", sum[:6]), Status: record.Open, OpenedAt: now, Onset: now, Impact: record.Impact{Complete: true}})
	b.cases[d.ID] = d
	return d
}

// mergeAll merges incidents into the one that people know best, and returns that.
func (b *Book) mergeAll(now time.Time, all []*dossier) *dossier {
	slices.SortFunc(all, byStanding)
	for _, other := range all[1:] {
		b.merge(now, other, all[0])
	}
	return all[0]
}

func (b *Book) merge(now time.Time, from, into *dossier) {
	into.absorb(from)
	for _, id := range from.IDs() {
		b.survivors[id] = into.ID
	}
	for _, a := range slices.Concat(from.Alerts, slices.Collect(maps.Values(from.firing))) {
		if a.Incident = into.ID; a.ResolvedAt == nil {
			b.holder[a.ID] = into
		}
		into.keep(a)
		b.changes.Alerts = append(b.changes.Alerts, a)
	}
	clear(from.firing)
	from.close(now, record.Merged)
	from.MergedInto, b.touched[into] = into.ID, true
	// Nobody has heard of an incident that opened in this very round.
	if b.touched[from] = true; from.UpdatedAt.IsZero() {
		delete(b.touched, from)
		delete(b.cases, from.ID)
	}
}

// file puts an alert in an incident, and returns it as filed. It is contained if it only shows the incident's own block at work.
func (b *Book) file(a record.Alert, d *dossier, contained bool) record.Alert {
	if b.holder[a.ID] == nil {
		d.AlertCount++
	}
	if a.Incident, b.holder[a.ID] = d.ID, d; a.ResolvedAt != nil {
		delete(b.holder, a.ID)
	}
	if contained {
		a.Severity, a.PagedAt, a.Lessons = record.Info, nil, nil
	}
	if a.Block != "" {
		d.Blocks = union(d.Blocks, []string{a.Block})
	}
	d.keep(a)
	b.changes.Alerts, b.touched[d] = append(b.changes.Alerts, a), true
	return a
}

// Get returns an incident, if the book still holds it.
func (b *Book) Get(id string) (record.Incident, bool) {
	if d := b.cases[id]; d != nil {
		return d.snapshot(), true
	}
	return record.Incident{}, false
}

// Firing returns every alert that fires, each with its Incident, in order of firing.
func (b *Book) Firing() []record.Alert {
	alerts := make([]record.Alert, 0, len(b.holder))
	for id, d := range b.holder {
		alerts = append(alerts, d.firing[id])
	}
	slices.SortFunc(alerts, byFiring)
	return alerts
}

func byFiring(a, b record.Alert) int {
	return cmp.Or(a.FiredAt.Compare(b.FiredAt), cmp.Compare(a.ID, b.ID))
}
