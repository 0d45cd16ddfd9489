package notify

import (
	"cmp"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A change is how an incident differs from what a receiver was last told. The
// webhook's event types are made of these names.
type change string

const (
	unchanged    change = ""
	opened       change = "opened"    // it has reached the minimum severity
	escalated    change = "escalated" // its severity rose
	reopened     change = "reopened"  // it asks for attention again
	woken        change = "snooze_ended"
	missed       change = "missed" // it opened, rose or reopened, and ended, before the receiver could be told
	acknowledged change = "acknowledged"
	snoozed      change = "snoozed"
	updated      change = "updated"
	resolved     change = "resolved"
	merged       change = "merged"
)

// announcements are the changes that ask for somebody's attention.
var announcements = []change{opened, escalated, reopened, woken, missed}

// An incidentLedger says what one direct receiver was told.
type incidentLedger struct {
	// Since is when the receiver was first configured, or the end of the last
	// incident that the ledger forgot. What ended before then is not news.
	Since time.Time        `json:"since"`
	Told  map[string]*told `json:"told"`
	// Unsent holds the incidents whose end is still owed, because a restart
	// brings back only a day of them.
	Unsent map[string]*record.Incident `json:"unsent"`
	// Pages holds the alerts that are open at PagerDuty, by deduplication key.
	Pages map[string]*page `json:"pages,omitempty"`
}

// told is one incident's entry in an incidentLedger.
type told struct {
	// Severity is the highest announced. It is empty if the incident ended unannounced.
	Severity record.Severity       `json:"severity,omitempty"`
	Status   record.IncidentStatus `json:"status"`
	// Gist changes with everything that is worth an update.
	Gist string `json:"gist,omitempty"`
	// Reopenings is the incident's count of them. A higher one is owed a page.
	Reopenings int `json:"reopenings,omitempty"`
	// Messages counts those that were accepted.
	Messages   int       `json:"messages,omitempty"`
	Ended      time.Time `json:"ended,omitzero"`
	MergedInto string    `json:"merged_into,omitempty"`
	// Page is the key under which PagerDuty knows the incident.
	Page string `json:"page,omitempty"`
}

// An item is one piece of news.
type item struct {
	*record.Incident
	change change
}

// A desk works out the news for a direct receiver. The services differ in which
// news they take, and in how they put it.
type desk struct {
	edits
	min   record.Severity
	links links
	book  incidentLedger
	// incidents holds those that may yet be news.
	incidents map[string]*record.Incident
}

func newDesk(minimum record.Severity, to links) desk {
	return desk{
		min: minimum, links: to, incidents: map[string]*record.Incident{},
		book: incidentLedger{Told: map[string]*told{}, Unsent: map[string]*record.Incident{}, Pages: map[string]*page{}},
	}
}

func (d *desk) ledger() any { return &d.book }

func (d *desk) resume(now time.Time) {
	if d.book.Since.IsZero() {
		d.book.Since = now
		d.touch()
	}
	for id, in := range d.book.Unsent {
		d.incidents[id] = in
	}
}

func (d *desk) absorb(u update) {
	for id, in := range u.incidents {
		// Event time can lag: an incident that was seen open is news whenever it ended.
		_, waiting := d.incidents[id]
		if in.Status != record.Resolved || waiting || d.book.Told[id] != nil || endOf(in).After(d.book.Since) {
			d.incidents[id] = in
		}
	}
}

func endOf(in *record.Incident) time.Time { return *cmp.Or(in.ResolvedAt, &in.UpdatedAt) }

// news returns the changes of the wanted kinds that are not held, the most urgent
// first. Other changes go straight into the ledger.
func (d *desk) news(now time.Time, held holds, wanted func(change) bool) ([]item, agenda) {
	var (
		items []item
		a     agenda
	)
	for id, in := range d.incidents {
		it := item{in, d.compare(in)}
		over := in.Status == record.Resolved
		if it.change == unchanged || !wanted(it.change) || (over && now.Sub(endOf(in)) > patience) {
			d.enter(it, false)
			continue
		}
		if over && d.book.Unsent[id] != in {
			d.book.Unsent[id] = in
			d.touch()
		}
		a.pending++
		if !held.has(id) {
			items = append(items, it)
		}
	}
	d.prune(now)
	slices.SortFunc(items, func(a, b item) int {
		return cmp.Or(cmp.Compare(a.lane(), b.lane()), a.OpenedAt.Compare(b.OpenedAt), cmp.Compare(a.ID, b.ID))
	})
	return items, a
}

func (d *desk) compare(in *record.Incident) change {
	was, over := d.book.Told[in.ID], in.Status == record.Resolved
	if was == nil {
		switch {
		case in.Severity.Rank() < d.min.Rank() || in.Status == record.Snoozed || in.Resolution == record.Merged:
			return unchanged
		case over:
			return missed
		}
		return opened
	}
	// A reopening is announced whatever has followed it. More alerts alone are no
	// reopening: a block's denials go on joining an incident that is over.
	again, rose := in.Reopenings > was.Reopenings, in.Severity.Rank() > was.Severity.Rank()
	if was.Status == record.Resolved {
		switch {
		case in.Severity.Rank() < d.min.Rank() || in.Resolution == record.Merged:
			return unchanged
		case !over:
			return reopened
		case again || d.book.Unsent[in.ID] != nil:
			return missed
		}
		return unchanged
	}
	switch {
	case over && in.Resolution == record.Merged:
		return merged
	case over && (rose || again):
		return missed
	case over:
		return resolved
	case rose && (again || in.Status != record.Snoozed):
		return escalated
	case again || in.Status == record.Open && was.Status != record.Open:
		if was.Status == record.Snoozed && in.Reopenings <= was.Reopenings+1 && snoozeRanOut(in) {
			return woken
		}
		return reopened
	case in.Status == record.Snoozed && was.Status == record.Snoozed:
		return unchanged
	case in.Status == record.Snoozed:
		return snoozed
	case in.Status != was.Status:
		return acknowledged
	case gist(in) != was.Gist:
		return updated
	}
	return unchanged
}

// snoozeRanOut reports whether the last snooze before an incident reopened had reached its end.
func snoozeRanOut(in *record.Incident) bool {
	at := *cmp.Or(in.ReopenedAt, &in.UpdatedAt)
	for _, a := range slices.Backward(in.Actions) {
		if a.Kind == record.ActSnooze && a.Until != nil && !a.At.After(at) {
			return !a.Until.After(at)
		}
	}
	return false
}

// quieted reports whether an acknowledgement or a snooze is in force.
func quieted(in *record.Incident) bool {
	return in != nil && (in.Status == record.Acknowledged || in.Status == record.Snoozed)
}

// gist leaves out the figures that move with every call.
func gist(in *record.Incident) string {
	im := in.Impact
	return digest(in.Title, in.Stage, in.Suspect, in.Team, in.AgentCount, in.AlertCount, in.Firing > 0, len(in.Actions),
		im.Delivered > 0, im.Denied > 0, im.Failed > 0, im.Bypassed > 0, im.Uninspected > 0, destinations(im), im.Secrets)
}

// enter puts an item in the ledger, as sent or as not worth sending.
func (d *desk) enter(it item, sent bool) {
	delete(d.incidents, it.ID)
	if d.book.Unsent[it.ID] != nil {
		delete(d.book.Unsent, it.ID)
		d.touch()
	}
	if it.change == unchanged {
		return
	}
	entry := d.book.Told[it.ID]
	if entry == nil {
		entry = &told{}
		d.book.Told[it.ID] = entry
	}
	entry.Status, entry.Reopenings, entry.MergedInto = it.Status, it.Reopenings, it.MergedInto
	entry.Gist, entry.Ended = gist(it.Incident), time.Time{}
	if it.Status == record.Resolved {
		entry.Gist, entry.Ended = "", endOf(it.Incident)
	}
	if sent {
		entry.Messages++
	}
	if sent && slices.Contains(announcements, it.change) {
		entry.Severity = it.Severity
		if quieted(it.Incident) { // The acknowledgement or snooze is the next piece of news.
			entry.Status, d.incidents[it.ID] = record.Open, it.Incident
		}
	}
	d.touch()
}

// message returns a request that, once accepted, puts the items in the ledger.
func (d *desk) message(items []item, body any) *message {
	m := &message{body: encode(body), accepted: func(time.Time) {
		for _, it := range items {
			d.enter(it, true)
		}
	}}
	for _, it := range items {
		m.subjects = append(m.subjects, it.ID)
	}
	return m
}

// messages counts those that the receiver has accepted about an incident.
func (d *desk) messages(id string) int {
	if entry := d.book.Told[id]; entry != nil {
		return entry.Messages
	}
	return 0
}

func (d *desk) prune(now time.Time) {
	for id, entry := range d.book.Told {
		if entry.Status == record.Resolved && now.Sub(entry.Ended) > remembered && d.incidents[id] == nil {
			delete(d.book.Told, id)
			d.book.Since = record.Later(d.book.Since, entry.Ended)
			d.touch()
		}
	}
}

// testIncident is what direct receivers get as the test alert.
func testIncident(now time.Time) *record.Incident {
	return &record.Incident{
		ID: testID(now), Title: testTitle, Severity: record.Critical, Status: record.Open,
		Onset: now, OpenedAt: now, UpdatedAt: now,
	}
}
