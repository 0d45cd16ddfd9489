package notify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// pagerDutySummary is the Events API's limit, in characters. The other limits
	// in this package keep an event far below its 512 kB.
	pagerDutySummary = 1024
	// stormPageLife is how long new incidents in a storm are added to one page. Somebody may have acknowledged it at
	// PagerDuty, so a storm that goes on pages again.
	stormPageLife = 15 * time.Minute
)

// A page is an alert that is open at PagerDuty. It stands for one incident, or for a storm of them.
type page struct {
	At           time.Time       `json:"at"`
	Severity     record.Severity `json:"severity"`
	Storm        bool            `json:"storm,omitempty"`
	Acknowledged bool            `json:"acknowledged,omitempty"`
}

type pagerDutyEvent struct {
	RoutingKey string            `json:"routing_key"`
	Action     string            `json:"event_action"`
	DedupKey   string            `json:"dedup_key"`
	Payload    *pagerDutyPayload `json:"payload,omitempty"`
	Client     string            `json:"client,omitempty"`
	ClientURL  string            `json:"client_url,omitempty"`
	Links      []pagerDutyLink   `json:"links,omitempty"`
}

type pagerDutyPayload struct {
	Summary   string          `json:"summary"`
	Source    string          `json:"source"`
	Severity  record.Severity `json:"severity"`
	Timestamp time.Time       `json:"timestamp,omitzero"`
	Component string          `json:"component,omitempty"`
	Group     string          `json:"group,omitempty"`
	Class     string          `json:"class,omitempty"`
	Details   map[string]any  `json:"custom_details"`
}

type pagerDutyLink struct {
	Href string `json:"href"`
	Text string `json:"text"`
}

// pagerDuty is the planner for an Events API v2 integration. A change that needs attention triggers a page. The page is
// acknowledged once none of its incidents is open, and resolved once all of them are.
type pagerDuty struct {
	tracker
	limiter    stormLimiter
	routingKey string
}

func (p *pagerDuty) plan(now time.Time, backedOff backoffs) sendPlan {
	items, a := p.pendingChanges(now, backedOff, func(c change) bool { return slices.Contains(announcements, c) })
	if items, storm := p.limiter.pick(items, now, &a); len(items) > 0 {
		a.next = p.limiter.count(p.trigger(items, storm, now), items[0].priority(), storm)
	}
	states := p.pageStates()
	for _, key := range slices.Sorted(maps.Keys(p.state.Pages)) {
		action, accepted := "resolve", func() { delete(p.state.Pages, key) }
		if open, live := states[key]; live {
			if open || p.state.Pages[key].Acknowledged {
				continue
			}
			action, accepted = "acknowledge", func() { p.state.Pages[key].Acknowledged = true }
		}
		a.pending++
		if a.next == nil && !backedOff.has(key) {
			a.next = &message{
				subjects: []string{key},
				body:     encode(pagerDutyEvent{RoutingKey: p.routingKey, Action: action, DedupKey: key}),
				accepted: func(time.Time) { accepted(); p.markDirty() },
			}
		}
	}
	return a
}

// pageStates has an entry for each page that still stands for an incident: true
// if one of its incidents is neither acknowledged nor snoozed.
func (p *pagerDuty) pageStates() map[string]bool {
	states := map[string]bool{}
	for _, entry := range p.state.Sent {
		if entry.Status != record.Resolved {
			states[entry.Page] = states[entry.Page] || entry.Status == record.Open
		} else if entry.MergedInto != "" && p.state.Sent[entry.MergedInto] == nil {
			states[entry.Page] = true // It was merged into an incident that has no page yet.
		}
	}
	return states
}

func (p *pagerDuty) trigger(items []item, storm bool, now time.Time) *message {
	first := items[0]
	var event pagerDutyEvent
	if len(items) > 1 {
		event = p.summary(items)
	} else {
		event = p.single(first)
	}
	event.DedupKey = p.key(items, storm, now)
	return p.message(items, event).then(func(now time.Time) {
		if p.state.Pages[event.DedupKey] == nil {
			p.state.Pages[event.DedupKey] = &page{At: now, Severity: first.Severity, Storm: storm}
		}
		for _, it := range items {
			p.state.Sent[it.ID].Page = event.DedupKey
		}
	})
}

// key chooses the page for a trigger. PagerDuty wakes nobody for a key that is
// already open, which suits a storm of new incidents and a merger. A reopening and
// a rise in severity must wake somebody, so they get a new key, even in a storm.
func (p *pagerDuty) key(items []item, storm bool, now time.Time) string {
	it := items[0]
	key := "toolvigil/" + it.ID
	var shared []string
	if storm {
		key = "toolvigil/storm/" + it.ID
		for other, pg := range p.state.Pages {
			if pg.Storm && now.Sub(pg.At) < stormPageLife {
				shared = append(shared, other)
			}
		}
	} else if it.change == opened {
		for _, entry := range p.state.Sent {
			if entry.MergedInto == it.ID {
				shared = append(shared, entry.Page)
			}
		}
	}
	if slices.ContainsFunc(items, func(it item) bool { return it.Reopenings > 0 || p.messages(it.ID) > 0 }) {
		shared = nil
	}
	slices.Sort(shared)
	for _, other := range shared {
		if pg := p.state.Pages[other]; pg != nil && !pg.Acknowledged && pg.Severity == it.Severity {
			return other
		}
	}
	if n := p.messages(it.ID); n > 0 {
		key += fmt.Sprintf("/%d", n+1)
	}
	return key
}

func (p *pagerDuty) single(it item) pagerDutyEvent {
	prefix := map[change]string{missed: "Already over: ", reopened: "Reopened: ", snoozeEnded: "Snooze over: "}[it.change]
	e := p.event(prefix+show(it.Title, maxTitle), it.Severity, it.Incident)
	e.Payload.Timestamp, e.Payload.Class = it.OpenedAt, string(it.Stage)
	e.Payload.Component, e.Payload.Group = show(it.Suspect.String(), 2*maxName), show(it.Team, maxName)
	e.link(p.links.incident(it.ID), "Incident")
	for _, a := range it.Alerts {
		e.link(p.links.runbook(a.Detector), "Runbook: "+a.Detector)
	}
	e.Payload.Details["incident"], e.Payload.Details["alerts"] = it.ID, alertLines(it.Incident, maxAlerts)
	return e
}

func (p *pagerDuty) summary(items []item) pagerDutyEvent {
	kind := "new"
	if items[0].priority() == reopenings {
		kind = "reopened"
	} else if slices.ContainsFunc(items, func(it item) bool { return it.Reopenings > 0 }) {
		kind = "new or reopened"
	}
	e := p.event(fmt.Sprintf("Storm: %d %s incidents, starting with %s", len(items), kind, show(items[0].Title, maxTitle)),
		items[0].Severity, total(items))
	for _, it := range items[:min(len(items), maxSummarised)] {
		e.link(p.links.incident(it.ID), "Incident "+it.ID)
	}
	e.Payload.Details["incidents"] = stormLines(items, func(it item) string { return it.ID + ": " + show(it.Title, maxTitle) })
	return e
}

func (p *pagerDuty) event(title string, severity record.Severity, in *record.Incident) pagerDutyEvent {
	f := describeIncident(in)
	details := map[string]any{}
	for name, text := range (labels{
		"outcome": f.Outcome, "rotate": f.Rotate, "reopened": f.Reason, "progress": f.Progress, "where": f.Where, "containment": f.Command,
	}).compact() {
		details[name] = text
	}
	return pagerDutyEvent{
		RoutingKey: p.routingKey, Action: "trigger", Client: "Toolvigil", ClientURL: string(p.links),
		Payload: &pagerDutyPayload{
			Summary: truncate(title+". "+f.String(), pagerDutySummary), Severity: severity, Details: details,
			Source: cmp.Or(list(agentNames(in), in.AgentCount, 1, atLeast(in.Impact)), "toolvigil"),
		},
	}
}

func (e *pagerDutyEvent) link(href, text string) {
	if l := (pagerDutyLink{href, text}); href != "" && !slices.Contains(e.Links, l) {
		e.Links = append(e.Links, l)
	}
}

// test returns a page that is left open, because one that was resolved at once would reach nobody's phone.
func (p *pagerDuty) test(now time.Time) *message {
	return &message{body: encode(pagerDutyEvent{
		RoutingKey: p.routingKey, Action: "trigger", DedupKey: "toolvigil/" + testID(now), Client: "Toolvigil", ClientURL: string(p.links),
		Payload: &pagerDutyPayload{
			Summary: testTitle, Source: "toolvigil", Severity: record.Critical, Class: "test",
			Details: map[string]any{"note": testSummary + " Resolve it in PagerDuty."},
		},
	})}
}
