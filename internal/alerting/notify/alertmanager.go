package notify

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	alertsPath = "/api/v2/alerts"
	// An alert stays valid through sixty missed resends.
	validity, resendInterval = time.Hour, time.Minute
	// linger is how long an alert that ended unheard is shown as firing.
	// Alertmanager routes nothing that arrives already resolved.
	linger = 2 * time.Minute
	// clockSkew backdates a resolution. If it lay in the future by Alertmanager's
	// clock, the longer validity sent before would win.
	clockSkew = 10 * time.Second

	// maxBatch keeps a request under the megabyte at which proxies tend to refuse it.
	maxBatch = 200
	maxLabel = 256
	// incidentAlert names the alert that stands in for an incident which none of
	// its own alerts would page for.
	incidentAlert = "incident"
	// reopeningsLabel changes at each reopening, so that no earlier silence matches
	// and the alerts form a new group. It is left out until the first.
	reopeningsLabel = "reopenings"
	// supersededNote marks the end of a label set that is not the end of the trouble.
	supersededNote = "superseded"
)

type labels map[string]string

// A postable is an alert in the form of Alertmanager's API v2.
type postable struct {
	Labels       labels    `json:"labels"`
	Annotations  labels    `json:"annotations"`
	StartsAt     time.Time `json:"startsAt"`
	EndsAt       time.Time `json:"endsAt"`
	GeneratorURL string    `json:"generatorURL,omitempty"`
}

// A peerLedger says what one peer may hold.
type peerLedger struct {
	// Since is when the peer was first configured, or the end of the last alert
	// that the ledger forgot. What ended before then is not news.
	Since  time.Time           `json:"since"`
	Alerts map[string]*posting `json:"alerts"`
	// Muted holds, by incident, the resolutions that a silence may have swallowed.
	Muted map[string][]mutedEnd `json:"muted,omitempty"`
}

// A posting is one alert's entry in a peerLedger.
type posting struct {
	// Sets are the label sets that may be firing at the peer. They are entered
	// before they are sent, since a request that fails may yet have arrived.
	Sets []labels `json:"sets,omitempty"`
	// Heard is the severity at which the peer last accepted the alert as firing.
	Heard record.Severity `json:"heard,omitempty"`
	// Incident is the one under which it was heard, and Reopened is when that had last reopened.
	Incident string    `json:"incident,omitempty"`
	Reopened time.Time `json:"reopened,omitzero"`
	// Unsent is an alert that ended unheard, because a restart brings back only a day of them.
	Unsent *record.Alert `json:"unsent,omitempty"`
	// Lingers is when an alert that was delivered late is to be resolved.
	Lingers time.Time `json:"lingers,omitzero"`
	// Ended is when the alert resolved, once the peer is owed no more.
	Ended time.Time `json:"ended,omitzero"`
}

// alertmanager plans for one peer.
type alertmanager struct {
	edits
	links   links
	cluster *cluster
	check   *silenceCheck
	book    peerLedger

	// alerts holds those that are firing, or whose end the peer has yet to hear.
	alerts    map[string]*record.Alert
	incidents map[string]*record.Incident
	// due holds the ids of the alerts to send.
	due      map[string]bool
	resendAt time.Time
	// mutedDue holds the incidents whose muted resolutions are to be sent.
	mutedDue map[string]bool
}

func newAlertmanager(to links, c *cluster, check *silenceCheck) *alertmanager {
	return &alertmanager{
		links: to, cluster: c, check: check, book: peerLedger{Alerts: map[string]*posting{}, Muted: map[string][]mutedEnd{}},
		alerts: map[string]*record.Alert{}, incidents: map[string]*record.Incident{}, due: map[string]bool{}, mutedDue: map[string]bool{},
	}
}

func (p *alertmanager) ledger() any { return &p.book }

func (p *alertmanager) resume(now time.Time) {
	if p.book.Since.IsZero() {
		p.book.Since = now
		p.touch()
	}
	for id, entry := range p.book.Alerts {
		p.cluster.hear(id, entry, time.Time{}, now)
		if entry.Unsent != nil {
			p.alerts[id], p.due[id] = entry.Unsent, true
		}
	}
	p.resendAt = now.Add(resendInterval)
}

func (p *alertmanager) absorb(u update) {
	for id, a := range u.alerts {
		p.alerts[id], p.due[id] = a, true
	}
	if len(u.incidents) == 0 {
		return
	}
	paging := map[string]bool{}
	for id, a := range p.alerts {
		if in := u.incidents[a.Incident]; in != nil {
			p.due[id] = true // Its annotations describe the incident.
			paging[in.ID] = paging[in.ID] || (a.Detector != incidentAlert && pagesFor(a, in))
		}
	}
	for id, in := range u.incidents {
		p.incidents[id] = in
		p.standIn(in, paging[id] || slices.ContainsFunc(in.Alerts, func(a record.Alert) bool { return pagesFor(&a, in) }))
	}
}

// pagesFor reports whether an alert has been as grave as its incident, at some time since that last reopened.
func pagesFor(a *record.Alert, in *record.Incident) bool {
	since := reopenedAt(in)
	return a.PagedAt != nil && !a.PagedAt.Before(since) || a.Severity.Rank() >= in.Severity.Rank() && !endedBefore(a, since)
}

func endedBefore(a *record.Alert, t time.Time) bool {
	return a.ResolvedAt != nil && a.ResolvedAt.Before(t)
}

// reopenedAt is zero for an incident that has never reopened, or is not known.
func reopenedAt(in *record.Incident) time.Time {
	if in == nil || in.ReopenedAt == nil {
		return time.Time{}
	}
	return *in.ReopenedAt
}

func standInID(incident string) string { return incidentAlert + "-" + incident }

// standIn keeps the extra alert of an incident that only corroboration has made
// critical, or that reopened after its gravest alerts had ended. Without it, such
// an incident would page nobody.
func (p *alertmanager) standIn(in *record.Incident, hasPaged bool) {
	a := &record.Alert{
		ID: standInID(in.ID), Detector: incidentAlert, Severity: in.Severity, Team: in.Team, Incident: in.ID,
		FiredAt: *cmp.Or(in.PagedAt, &in.OpenedAt), Summary: in.Title + ": " + count(in.AlertCount, "alert") + " corroborate each other.",
	}
	if in.Reopenings > 0 {
		a.Summary = in.Title + ". " + in.ReopenReason
	}
	// Agents and the suspect change as the story grows, so they make poor labels.
	if len(in.Agents) > 0 && !slices.ContainsFunc(in.Agents, func(b record.Agent) bool { return b.Environment != in.Agents[0].Environment }) {
		a.Environment = in.Agents[0].Environment
	}
	switch {
	case in.Severity != record.Critical && in.Reopenings == 0 || hasPaged || in.Resolution == record.Merged:
		a.Severity = record.Info // Any label set that was sent is resolved.
	case in.Status == record.Resolved:
		a.ResolvedAt = cmp.Or(in.ResolvedAt, &in.UpdatedAt)
	}
	p.alerts[a.ID], p.due[a.ID] = a, true
}

func (p *alertmanager) plan(now time.Time, held holds) agenda {
	if !now.Before(p.resendAt) {
		p.resendAt = now.Add(resendInterval)
		p.prune(now)
		for id := range p.alerts {
			p.due[id] = true
		}
		p.reviewMuted(now)
	}
	ids := slices.SortedFunc(maps.Keys(p.due), func(a, b string) int {
		return cmp.Or(cmp.Compare(p.alerts[b].Severity.Rank(), p.alerts[a].Severity.Rank()), cmp.Compare(a, b))
	})

	var (
		batch    []postable
		subjects []string
		firing   = map[string]labels{}
		ends     []postable
		repeated []string
		next     = agenda{wake: p.resendAt}
	)
	for _, id := range ids {
		a := p.alerts[id]
		current := p.wanted(a, now)
		if current != nil && a.ResolvedAt != nil && p.entry(id).Unsent == nil {
			p.entry(id).Unsent = a
			p.touch()
		}
		switch {
		case current == nil && (p.book.Alerts[id] == nil || len(p.book.Alerts[id].Sets) == 0):
			p.settle(a, nil, now)
		case held.has(id) || len(batch) >= maxBatch:
		case p.needsSilence(a, current) && !p.check.recent(now):
			next.wakeBy(now.Add(checkPoll))
		default:
			live, ended := p.postables(a, current, now)
			batch, ends = slices.Concat(batch, live, ended), append(ends, ended...)
			subjects, firing[id] = append(subjects, id), current
		}
	}
	for id := range p.mutedDue {
		if !held.has(id) && len(batch) < maxBatch {
			batch, repeated = append(batch, p.mutedEnds(id)...), append(repeated, id)
		}
	}
	next.pending = len(p.due)
	if len(batch) > 0 {
		next.next = &message{subjects: append(subjects, repeated...), body: encode(batch), failed: p.check.expire, accepted: func(now time.Time) {
			for id, current := range firing {
				p.settle(p.alerts[id], current, now)
			}
			for _, id := range repeated {
				delete(p.mutedDue, id)
			}
			p.keepMuted(ends)
		}}
	}
	return next
}

func (p *alertmanager) entry(id string) *posting {
	if p.book.Alerts[id] == nil {
		p.book.Alerts[id] = &posting{}
	}
	return p.book.Alerts[id]
}

// needsSilence reports whether an alert would only be repeated, for an incident
// that should be silenced. A peer that has lost its data would page for it, so the
// silences are checked first.
func (p *alertmanager) needsSilence(a *record.Alert, current labels) bool {
	in, entry := p.incidents[a.Incident], p.book.Alerts[a.ID]
	return quieted(in) && entry != nil && entry.Heard == a.Severity && entry.Reopened.Equal(reopenedAt(in)) &&
		len(entry.Sets) == 1 && maps.Equal(entry.Sets[0], current)
}

// wanted returns the label set that should be firing at the peer, or nil for none.
func (p *alertmanager) wanted(a *record.Alert, now time.Time) labels {
	if a.Severity.Rank() < record.Warning.Rank() {
		return nil
	}
	in := p.incidents[a.Incident]
	if a.ResolvedAt != nil {
		entry := p.book.Alerts[a.ID]
		lingering := entry != nil && now.Before(entry.Lingers)
		news := (entry == nil && a.ResolvedAt.After(p.book.Since)) || (entry != nil && entry.Ended.IsZero())
		// An alert that outlasted a reopening must have been heard since.
		since := reopenedAt(in)
		if endedBefore(a, since) {
			since = time.Time{}
		}
		if unheard := news && !p.cluster.hasHeard(a, since); !unheard && !lingering {
			return nil
		}
	}
	return labelsOf(a, in)
}

// postables returns the current label set, if any, and the resolution of each earlier one.
func (p *alertmanager) postables(a *record.Alert, current labels, now time.Time) (live, ended []postable) {
	entry, notes, link := p.entry(a.ID), p.annotations(a), p.links.incident(a.Incident)
	if current != nil {
		live = []postable{{current, notes, record.Earlier(a.FiredAt, now), now.Add(validity), link}}
		if !slices.ContainsFunc(entry.Sets, func(set labels) bool { return maps.Equal(set, current) }) {
			entry.Sets, entry.Ended = append(entry.Sets, current), time.Time{}
			p.touch()
		}
	}
	if current != nil || a.Detector == incidentAlert && a.ResolvedAt == nil {
		// Alertmanager calls any end "resolved", so the words must keep it from reading as an all-clear.
		notes = maps.Clone(notes)
		notes[supersededNote], notes["summary"] = "true", "Not an all-clear: a newer notification replaces this one. "+notes["summary"]
	}
	end := record.Earlier(*cmp.Or(a.ResolvedAt, &now), now.Add(-clockSkew))
	for _, set := range entry.Sets {
		if !maps.Equal(set, current) {
			ended = append(ended, postable{set, notes, record.Earlier(a.FiredAt, end), end, link})
		}
	}
	return live, ended
}

// settle notes that the peer now holds the given label set of an alert and no other.
func (p *alertmanager) settle(a *record.Alert, current labels, now time.Time) {
	delete(p.due, a.ID)
	entry := p.book.Alerts[a.ID]
	if current == nil {
		delete(p.alerts, a.ID)
		if entry != nil && entry.Ended.IsZero() {
			*entry = posting{Heard: entry.Heard, Incident: entry.Incident, Reopened: entry.Reopened, Ended: *cmp.Or(a.ResolvedAt, &now)}
			p.touch()
		}
		return
	}
	if a.ResolvedAt == nil {
		entry.Lingers, entry.Unsent = time.Time{}, nil
	} else if entry.Lingers.IsZero() {
		entry.Lingers = now.Add(linger)
	}
	reopened := reopenedAt(p.incidents[a.Incident])
	if entry.Heard != a.Severity || len(entry.Sets) > 1 || entry.Incident != a.Incident || !entry.Reopened.Equal(reopened) {
		entry.Sets, entry.Heard, entry.Incident, entry.Reopened = []labels{current}, a.Severity, a.Incident, reopened
		p.touch()
	}
	p.cluster.hear(a.ID, entry, now, now)
}

// prune forgets what ended long ago, and the incidents that no alert needs.
func (p *alertmanager) prune(now time.Time) {
	needed := map[string]bool{}
	for _, a := range p.alerts {
		if a.ResolvedAt != nil && now.Sub(*a.ResolvedAt) > patience {
			p.settle(a, nil, now)
		}
		needed[a.Incident] = true
	}
	maps.DeleteFunc(p.incidents, func(id string, in *record.Incident) bool {
		return in.Status == record.Resolved && !needed[id] && p.book.Muted[id] == nil
	})
	for id, entry := range p.book.Alerts {
		if !entry.Ended.IsZero() && now.Sub(entry.Ended) > remembered {
			delete(p.book.Alerts, id)
			p.book.Since = record.Later(p.book.Since, entry.Ended)
			p.touch()
		}
	}
	p.cluster.forget(now.Add(-patience - remembered))
}

// reopeningsOf returns the value of reopeningsLabel.
func reopeningsOf(in *record.Incident) string {
	if in == nil || in.Reopenings == 0 {
		return ""
	}
	return strconv.Itoa(in.Reopenings)
}

func labelsOf(a *record.Alert, in *record.Incident) labels {
	set := labels{
		"alertname": a.Detector, "detector": a.Detector, "severity": string(a.Severity),
		"agent": a.Agent.Name, "environment": a.Environment, "server": a.Server, "tool": a.Tool.Name, "task": a.Task,
		"team": a.Team, "incident": a.Incident, reopeningsLabel: reopeningsOf(in), "alert_id": a.ID, "source": "toolvigil",
	}
	if a.Detector == incidentAlert {
		delete(set, "detector")
	}
	for name, value := range set {
		set[name] = safetext.Bound(safetext.Visible(value), maxLabel)
	}
	return set.compact()
}

func (p *alertmanager) annotations(a *record.Alert) labels {
	notes := labels{"summary": show(a.Summary, maxSummary), "incident_url": p.links.incident(a.Incident)}
	if a.Detector != incidentAlert {
		notes["runbook_url"] = p.links.runbook(a.Detector)
	}
	if a.ResolvedAt != nil {
		notes["ended_at"] = clock(*a.ResolvedAt)
	}
	return describe(notes, p.incidents[a.Incident])
}

// describe adds to annotations what is known of their incident.
func describe(notes labels, in *record.Incident) labels {
	if in != nil {
		f := factsOf(in)
		notes["incident_title"], notes["impact"] = show(in.Title, maxTitle), f.String()
		notes["reopened"], notes["containment"] = f.Reason, f.Command
	}
	return notes.compact()
}

func (l labels) compact() labels {
	maps.DeleteFunc(l, func(_, value string) bool { return value == "" })
	return l
}

// test is critical so that it takes the route of a page. It expires by itself.
func (p *alertmanager) test(now time.Time) *message {
	id := testID(now)
	return &message{body: encode([]postable{{
		Labels:      labels{"alertname": "test", "severity": string(record.Critical), "incident": id, "alert_id": id, "source": "toolvigil"},
		Annotations: labels{"summary": testSummary, "incident_title": testTitle},
		StartsAt:    now, EndsAt: now.Add(linger), GeneratorURL: string(p.links),
	}})}
}

// testID is the same at every peer, so that a cluster routes the test once.
func testID(now time.Time) string { return "test-" + now.UTC().Format("20060102T150405") }
