package notify

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A change is how an incident differs from what a receiver last accepted. The values appear in the webhook's event types.
type change string

const (
	unchanged    change = ""
	opened       change = "opened"    // it has reached the minimum severity
	escalated    change = "escalated" // its severity rose
	reopened     change = "reopened"  // it asks for attention again
	snoozeEnded  change = "snooze_ended"
	missed       change = "missed" // it opened, rose or reopened, and ended, before the receiver could be told
	acknowledged change = "acknowledged"
	snoozed      change = "snoozed"
	updated      change = "updated"
	resolved     change = "resolved"
	merged       change = "merged"
)

// announcements are the changes that ask for somebody's attention.
var announcements = []change{opened, escalated, reopened, snoozeEnded, missed}

// incidentState is the delivery state of a Slack, PagerDuty or webhook receiver.
type incidentState struct {
	// Since is when the receiver was first configured, or when the last incident that was pruned from Sent ended. An incident that
	// ended before then is not announced.
	Since time.Time                `json:"since"`
	Sent  map[string]*sentIncident `json:"told"`
	// Unsent holds resolved incidents whose resolution is not yet delivered, as a restart reloads only the last day's.
	Unsent map[string]*record.Incident `json:"unsent"`
	// Pages holds the alerts that are open at PagerDuty, by deduplication key.
	Pages map[string]*page `json:"pages,omitempty"`
}

// A sentIncident records the state in which a receiver last saw one incident.
type sentIncident struct {
	// Severity is the highest announced. It is empty if the incident ended unannounced.
	Severity record.Severity       `json:"severity,omitempty"`
	Status   record.IncidentStatus `json:"status"`
	// Digest is the incident's contentDigest. When it differs, the incident is reported as updated.
	Digest string `json:"gist,omitempty"`
	// Reopenings is how often the incident had reopened. A higher count must be announced.
	Reopenings int `json:"reopenings,omitempty"`
	// Messages counts the messages about the incident that the receiver accepted.
	Messages   int       `json:"messages,omitempty"`
	Ended      time.Time `json:"ended,omitzero"`
	MergedInto string    `json:"merged_into,omitempty"`
	// Page is the key under which PagerDuty knows the incident.
	Page string `json:"page,omitempty"`
}

// An item is an incident with its undelivered change.
type item struct {
	*record.Incident
	change change
}

// A tracker finds the incident changes that a Slack, PagerDuty or webhook receiver has not been sent. The planners that embed it
// choose which kinds of change to send, and format them.
type tracker struct {
	dirtyFlag
	min   record.Severity
	links links
	state incidentState
	// incidents holds the updated incidents that may still need a message.
	incidents map[string]*record.Incident
}

func newTracker(minimum record.Severity, to links) tracker {
	return tracker{
		min: minimum, links: to, incidents: map[string]*record.Incident{},
		state: incidentState{Sent: map[string]*sentIncident{}, Unsent: map[string]*record.Incident{}, Pages: map[string]*page{}},
	}
}

func (t *tracker) savedState() any { return &t.state }

func (t *tracker) resume(now time.Time) {
	if t.state.Since.IsZero() {
		t.state.Since = now
		t.markDirty()
	}
	maps.Copy(t.incidents, t.state.Unsent)
}

func (t *tracker) applyUpdate(u update) {
	for id, in := range u.incidents {
		// Event time can lag the clock, so an incident that was seen open is reported even if it ended before Since.
		_, waiting := t.incidents[id]
		if in.Status != record.Resolved || waiting || t.state.Sent[id] != nil || endOf(in).After(t.state.Since) {
			t.incidents[id] = in
		}
	}
}

func endOf(in *record.Incident) time.Time { return *cmp.Or(in.ResolvedAt, &in.UpdatedAt) }

// pendingChanges returns the undelivered changes of the wanted kinds, the most urgent first, without those that are backed off.
// Changes of other kinds are recorded as handled.
func (t *tracker) pendingChanges(now time.Time, backedOff backoffs, wanted func(change) bool) ([]item, sendPlan) {
	var (
		items []item
		a     sendPlan
	)
	for id, in := range t.incidents {
		it := item{in, t.compare(in)}
		over := in.Status == record.Resolved
		if it.change == unchanged || !wanted(it.change) || (over && now.Sub(endOf(in)) > deliveryDeadline) {
			t.markHandled(it, false)
			continue
		}
		if over && t.state.Unsent[id] != in {
			t.state.Unsent[id] = in
			t.markDirty()
		}
		a.pending++
		if !backedOff.has(id) {
			items = append(items, it)
		}
	}
	t.prune(now)
	slices.SortFunc(items, func(a, b item) int {
		return cmp.Or(cmp.Compare(a.priority(), b.priority()), a.OpenedAt.Compare(b.OpenedAt), cmp.Compare(a.ID, b.ID))
	})
	return items, a
}

// compare returns how an incident has changed since the receiver last accepted a message about it.
func (t *tracker) compare(in *record.Incident) change {
	was, over := t.state.Sent[in.ID], in.Status == record.Resolved
	if was == nil {
		switch {
		case in.Severity.Rank() < t.min.Rank() || in.Status == record.Snoozed || in.Resolution == record.Merged:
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
		case in.Severity.Rank() < t.min.Rank() || in.Resolution == record.Merged:
			return unchanged
		case !over:
			return reopened
		case again || t.state.Unsent[in.ID] != nil:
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
			return snoozeEnded
		}
		return reopened
	case in.Status == record.Snoozed && was.Status == record.Snoozed:
		return unchanged
	case in.Status == record.Snoozed:
		return snoozed
	case in.Status != was.Status:
		return acknowledged
	case contentDigest(in) != was.Digest:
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

// suppressed reports whether an acknowledgement or a snooze is in force.
func suppressed(in *record.Incident) bool {
	return in != nil && (in.Status == record.Acknowledged || in.Status == record.Snoozed)
}

// contentDigest hashes the fields whose change is worth a message. It leaves out the counts that move with every call.
func contentDigest(in *record.Incident) string {
	im := in.Impact
	return digest(in.Title, in.Stage, in.Suspect, in.Team, in.AgentCount, in.AlertCount, in.Firing > 0, len(in.Actions),
		im.Delivered > 0, im.Denied > 0, im.Failed > 0, im.Bypassed > 0, im.Uninspected > 0, destinations(im), im.Secrets)
}

// markHandled records an item in the delivery state, either as sent or as not worth sending.
func (t *tracker) markHandled(it item, sent bool) {
	delete(t.incidents, it.ID)
	if t.state.Unsent[it.ID] != nil {
		delete(t.state.Unsent, it.ID)
		t.markDirty()
	}
	if it.change == unchanged {
		return
	}
	entry := t.state.Sent[it.ID]
	if entry == nil {
		entry = &sentIncident{}
		t.state.Sent[it.ID] = entry
	}
	entry.Status, entry.Reopenings, entry.MergedInto = it.Status, it.Reopenings, it.MergedInto
	entry.Digest, entry.Ended = contentDigest(it.Incident), time.Time{}
	if it.Status == record.Resolved {
		entry.Digest, entry.Ended = "", endOf(it.Incident)
	}
	if sent {
		entry.Messages++
	}
	if sent && slices.Contains(announcements, it.change) {
		entry.Severity = it.Severity
		if suppressed(it.Incident) { // The acknowledgement or snooze is sent next.
			entry.Status, t.incidents[it.ID] = record.Open, it.Incident
		}
	}
	t.markDirty()
}

// message returns a request that marks the items as sent once it is accepted.
func (t *tracker) message(items []item, body any) *message {
	m := &message{body: encode(body), accepted: func(time.Time) {
		for _, it := range items {
			t.markHandled(it, true)
		}
	}}
	for _, it := range items {
		m.subjects = append(m.subjects, it.ID)
	}
	return m
}

// messages counts the messages that the receiver has accepted about an incident.
func (t *tracker) messages(id string) int {
	if entry := t.state.Sent[id]; entry != nil {
		return entry.Messages
	}
	return 0
}

func (t *tracker) prune(now time.Time) {
	for id, entry := range t.state.Sent {
		if entry.Status == record.Resolved && now.Sub(entry.Ended) > endedRetention && t.incidents[id] == nil {
			delete(t.state.Sent, id)
			t.state.Since = record.Later(t.state.Since, entry.Ended)
			t.markDirty()
		}
	}
}

// testIncident returns the incident that a webhook gets as the test alert.
func testIncident(now time.Time) *record.Incident {
	return &record.Incident{
		ID: testID(now), Title: testTitle, Severity: record.Critical, Status: record.Open,
		Onset: now, OpenedAt: now, UpdatedAt: now,
	}
}
