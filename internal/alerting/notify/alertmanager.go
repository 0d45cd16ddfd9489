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
	// A posted alert expires after validity, which allows for sixty missed resends.
	validity, resendInterval = time.Hour, time.Minute
	// lateFiringTime is how long an alert that ended before any peer accepted it is posted as firing. Alertmanager routes nothing
	// that arrives already resolved.
	lateFiringTime = 2 * time.Minute
	// clockSkew backdates a resolution. If it lay in the future by Alertmanager's
	// clock, the longer validity sent before would win.
	clockSkew = 10 * time.Second

	// maxBatch keeps a request under the megabyte at which proxies tend to refuse it.
	maxBatch = 200
	maxLabel = 256
	// incidentAlert is the name of the synthetic alert that pages for an incident when none of its own alerts would.
	incidentAlert = "incident"
	// reopeningsLabel changes at each reopening, so that no earlier silence matches and the alerts form a new group.
	// It is left out until the first reopening.
	reopeningsLabel = "reopenings"
	// supersededNote is the annotation on a label set that is resolved only because a newer one replaces it.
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

// peerState is the delivery state of one Alertmanager peer.
type peerState struct {
	// Since is when the peer was first configured, or when the last alert that was pruned from Alerts ended. An alert that ended
	// before then is not sent.
	Since  time.Time               `json:"since"`
	Alerts map[string]*postedAlert `json:"alerts"`
	// Muted holds, by incident, the resolutions that a silence may have suppressed.
	Muted map[string][]silencedResolution `json:"muted,omitempty"`
}

// A postedAlert records what has been sent to a peer about one alert.
type postedAlert struct {
	// Sets are the label sets that may be firing at the peer. They are entered
	// before they are sent, since a request that fails may yet have arrived.
	Sets []labels `json:"sets,omitempty"`
	// Accepted is the severity at which the peer last accepted the alert as firing.
	Accepted record.Severity `json:"heard,omitempty"`
	// Incident is the alert's incident when the peer accepted it, and Reopened is when that incident had last reopened.
	Incident string    `json:"incident,omitempty"`
	Reopened time.Time `json:"reopened,omitzero"`
	// Unsent keeps an alert that ended before any peer accepted it, as a restart reloads only the last day's.
	Unsent *record.Alert `json:"unsent,omitempty"`
	// ResolveAt is when an alert that was delivered late is to be resolved.
	ResolveAt time.Time `json:"lingers,omitzero"`
	// Ended is when the alert resolved. It is set once nothing more needs sending.
	Ended time.Time `json:"ended,omitzero"`
}

// alertmanager is the planner for the alerts of one Alertmanager peer.
type alertmanager struct {
	dirtyFlag
	links   links
	cluster *cluster
	check   *silenceCheck
	state   peerState

	// alerts holds the alerts that are firing, or whose resolution the peer has not accepted yet.
	alerts    map[string]*record.Alert
	incidents map[string]*record.Incident
	// due holds the ids of the alerts to send.
	due      map[string]bool
	resendAt time.Time
	// silencedDue holds the incidents whose silenced resolutions are to be sent again.
	silencedDue map[string]bool
}

func newAlertmanager(to links, c *cluster, check *silenceCheck) *alertmanager {
	return &alertmanager{
		links: to, cluster: c, check: check, state: peerState{Alerts: map[string]*postedAlert{}, Muted: map[string][]silencedResolution{}},
		alerts: map[string]*record.Alert{}, incidents: map[string]*record.Incident{}, due: map[string]bool{}, silencedDue: map[string]bool{},
	}
}

func (p *alertmanager) savedState() any { return &p.state }

func (p *alertmanager) resume(now time.Time) {
	if p.state.Since.IsZero() {
		p.state.Since = now
		p.markDirty()
	}
	for id, entry := range p.state.Alerts {
		p.cluster.markAccepted(id, entry, time.Time{}, now)
		if entry.Unsent != nil {
			p.alerts[id], p.due[id] = entry.Unsent, true
		}
	}
	p.resendAt = now.Add(resendInterval)
}

func (p *alertmanager) applyUpdate(u update) {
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
		p.updateSynthetic(in, paging[id] || slices.ContainsFunc(in.Alerts, func(a record.Alert) bool { return pagesFor(&a, in) }))
	}
}

// pagesFor reports whether an alert has had its incident's severity at some time since the incident last reopened.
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

func syntheticID(incident string) string { return incidentAlert + "-" + incident }

// updateSynthetic maintains an incident's synthetic alert. That fires if the incident is critical only because several warnings
// corroborate each other, or if it reopened after its most severe alerts had ended. Nobody would be paged otherwise.
func (p *alertmanager) updateSynthetic(in *record.Incident, hasPaged bool) {
	a := &record.Alert{
		ID: syntheticID(in.ID), Detector: incidentAlert, Severity: in.Severity, Team: in.Team, Incident: in.ID,
		FiredAt: *cmp.Or(in.PagedAt, &in.OpenedAt), Summary: in.Title + ": " + count(in.AlertCount, "alert") + " corroborate each other.",
	}
	if in.Reopenings > 0 {
		a.Summary = in.Title + ". " + in.ReopenReason
	}
	// The agents and the suspect change as the incident grows, so they make poor labels.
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

func (p *alertmanager) plan(now time.Time, backedOff backoffs) sendPlan {
	if !now.Before(p.resendAt) {
		p.resendAt = now.Add(resendInterval)
		p.prune(now)
		for id := range p.alerts {
			p.due[id] = true
		}
		p.scheduleSilenced(now)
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
		next     = sendPlan{wake: p.resendAt}
	)
	for _, id := range ids {
		a := p.alerts[id]
		current := p.wanted(a, now)
		if current != nil && a.ResolvedAt != nil && p.entry(id).Unsent == nil {
			p.entry(id).Unsent = a
			p.markDirty()
		}
		switch {
		case current == nil && (p.state.Alerts[id] == nil || len(p.state.Alerts[id].Sets) == 0):
			p.markDelivered(a, nil, now)
		case backedOff.has(id) || len(batch) >= maxBatch:
		case p.needsSilence(a, current) && !p.check.recent(now):
			next.wakeBy(now.Add(checkPoll))
		default:
			live, ended := p.postables(a, current, now)
			batch, ends = slices.Concat(batch, live, ended), append(ends, ended...)
			subjects, firing[id] = append(subjects, id), current
		}
	}
	for id := range p.silencedDue {
		if !backedOff.has(id) && len(batch) < maxBatch {
			batch, repeated = append(batch, p.dueResolutions(id)...), append(repeated, id)
		}
	}
	next.pending = len(p.due)
	if len(batch) > 0 {
		next.next = &message{subjects: append(subjects, repeated...), body: encode(batch), failed: p.check.expire, accepted: func(now time.Time) {
			for id, current := range firing {
				p.markDelivered(p.alerts[id], current, now)
			}
			for _, id := range repeated {
				delete(p.silencedDue, id)
			}
			p.keepSilenced(ends)
		}}
	}
	return next
}

func (p *alertmanager) entry(id string) *postedAlert {
	if p.state.Alerts[id] == nil {
		p.state.Alerts[id] = &postedAlert{}
	}
	return p.state.Alerts[id]
}

// needsSilence reports whether an alert would only be repeated, for an incident
// that should be silenced. A peer that has lost its data would page for it, so the
// silences are checked first.
func (p *alertmanager) needsSilence(a *record.Alert, current labels) bool {
	in, entry := p.incidents[a.Incident], p.state.Alerts[a.ID]
	return suppressed(in) && entry != nil && entry.Accepted == a.Severity && entry.Reopened.Equal(reopenedAt(in)) &&
		len(entry.Sets) == 1 && maps.Equal(entry.Sets[0], current)
}

// wanted returns the label set that should be firing at the peer, or nil for none.
func (p *alertmanager) wanted(a *record.Alert, now time.Time) labels {
	if a.Severity.Rank() < record.Warning.Rank() {
		return nil
	}
	in := p.incidents[a.Incident]
	if a.ResolvedAt != nil {
		entry := p.state.Alerts[a.ID]
		firingLate := entry != nil && now.Before(entry.ResolveAt)
		unreported := (entry == nil && a.ResolvedAt.After(p.state.Since)) || (entry != nil && entry.Ended.IsZero())
		// An alert that was still firing at a reopening counts as accepted only if a peer accepted it after that.
		since := reopenedAt(in)
		if endedBefore(a, since) {
			since = time.Time{}
		}
		if undelivered := unreported && !p.cluster.hasAccepted(a, since); !undelivered && !firingLate {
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
			p.markDirty()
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

// markDelivered notes that the peer now holds the given label set of an alert and no other.
func (p *alertmanager) markDelivered(a *record.Alert, current labels, now time.Time) {
	delete(p.due, a.ID)
	entry := p.state.Alerts[a.ID]
	if current == nil {
		delete(p.alerts, a.ID)
		if entry != nil && entry.Ended.IsZero() {
			*entry = postedAlert{Accepted: entry.Accepted, Incident: entry.Incident, Reopened: entry.Reopened, Ended: *cmp.Or(a.ResolvedAt, &now)}
			p.markDirty()
		}
		return
	}
	if a.ResolvedAt == nil {
		entry.ResolveAt, entry.Unsent = time.Time{}, nil
	} else if entry.ResolveAt.IsZero() {
		entry.ResolveAt = now.Add(lateFiringTime)
	}
	reopened := reopenedAt(p.incidents[a.Incident])
	if entry.Accepted != a.Severity || len(entry.Sets) > 1 || entry.Incident != a.Incident || !entry.Reopened.Equal(reopened) {
		entry.Sets, entry.Accepted, entry.Incident, entry.Reopened = []labels{current}, a.Severity, a.Incident, reopened
		p.markDirty()
	}
	p.cluster.markAccepted(a.ID, entry, now, now)
}

// prune forgets what ended long ago, and the incidents that no alert needs.
func (p *alertmanager) prune(now time.Time) {
	needed := map[string]bool{}
	for _, a := range p.alerts {
		if a.ResolvedAt != nil && now.Sub(*a.ResolvedAt) > deliveryDeadline {
			p.markDelivered(a, nil, now)
		}
		needed[a.Incident] = true
	}
	maps.DeleteFunc(p.incidents, func(id string, in *record.Incident) bool {
		return in.Status == record.Resolved && !needed[id] && p.state.Muted[id] == nil
	})
	for id, entry := range p.state.Alerts {
		if !entry.Ended.IsZero() && now.Sub(entry.Ended) > endedRetention {
			delete(p.state.Alerts, id)
			p.state.Since = record.Later(p.state.Since, entry.Ended)
			p.markDirty()
		}
	}
	p.cluster.forget(now.Add(-deliveryDeadline - endedRetention))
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
		f := describeIncident(in)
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
		StartsAt:    now, EndsAt: now.Add(lateFiringTime), GeneratorURL: string(p.links),
	}})}
}

// testID is the same at every peer, so that a cluster routes the test once.
func testID(now time.Time) string { return "test-" + now.UTC().Format("20060102T150405") }
