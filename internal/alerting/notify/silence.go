package notify

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// A silence lasts for silenceLife, and is renewed when half of that is left.
	silenceLife = 10 * time.Minute
	// listInterval is how often a peer's silences are listed, while any incident needs one.
	listInterval = 15 * time.Second
	// Each peer waits gossipTime longer than the one before it for a missing silence
	// to arrive from the others, and only then makes its own.
	gossipTime = 3 * time.Second
	// routingTime is how long Alertmanager is given to page for a reopening that has already been acknowledged.
	routingTime = 2 * time.Second
	// A check of a peer's silences is valid for checkLife. The alert planner polls every checkPoll while it waits for one.
	checkLife, checkPoll = time.Second, 100 * time.Millisecond

	// silenceAuthor tells our silences from those that people made.
	silenceAuthor = "toolvigil"
	// listSubject is the message subject of a request to list silences, under which a rejected one is backed off.
	listSubject = "silences"
)

// A silence is an Alertmanager silence, in the form of its API v2.
type silence struct {
	ID        string    `json:"id,omitempty"`
	Matchers  []matcher `json:"matchers"`
	StartsAt  time.Time `json:"startsAt"`
	EndsAt    time.Time `json:"endsAt"`
	CreatedBy string    `json:"createdBy"`
	Comment   string    `json:"comment"`
	Status    struct {
		State string `json:"state"`
	} `json:"status,omitzero"`
}

// A matcher with an empty value matches an alert that lacks the label.
type matcher struct {
	Name    string `json:"name"`
	Value   string `json:"value"`
	IsRegex bool   `json:"isRegex"`
	IsEqual bool   `json:"isEqual"`
}

// matchersOf returns matchers that select an incident's alerts until it next reopens.
func matchersOf(in *record.Incident) []matcher {
	return []matcher{
		{Name: "incident", Value: in.ID, IsEqual: true},
		{Name: reopeningsLabel, Value: reopeningsOf(in), IsEqual: true},
		{Name: "source", Value: "toolvigil", IsEqual: true},
	}
}

// everSuppressed reports whether an incident may have, or have had, a silence.
func everSuppressed(in *record.Incident) bool {
	return suppressed(in) || in != nil && slices.ContainsFunc(in.Actions, func(a record.Action) bool {
		return a.Kind == record.ActAcknowledge || a.Kind == record.ActSnooze
	})
}

// A silenceCheck lets a peer's alert planner wait until its silencer has verified the peer's silences. A peer that had lost them
// would otherwise page again for an acknowledged incident.
type silenceCheck struct {
	// start wakes the silencer.
	start func()

	mu sync.Mutex // guards asked and done
	// asked is when the check that is outstanding was asked for, or zero if none is.
	asked time.Time
	done  time.Time
}

// recent reports whether the silences were checked within checkLife. If not, it asks the silencer for a check.
func (c *silenceCheck) recent(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.done) < checkLife {
		return true
	}
	if c.asked.IsZero() {
		c.asked = now
		c.start()
	}
	return false
}

// expire invalidates the last check. It is called after a failed request, as the peer may have restarted.
func (c *silenceCheck) expire(time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.done = time.Time{}
}

func (c *silenceCheck) askedAt() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.asked
}

func (c *silenceCheck) finish(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.asked, c.done = time.Time{}, now
}

// A silencer is the planner for one peer's silences: one for each acknowledged or snoozed incident. It saves no state and works
// from the peer's own list, so a restart duplicates no silence, and one that the peer has lost is created again.
type silencer struct {
	stateless
	api     *url.URL
	wait    time.Duration
	links   links
	cluster *cluster
	check   *silenceCheck

	incidents map[string]*silenced
	// listed holds our silences that have not expired, by incident, as of listedAt.
	listed   map[string][]silence
	listedAt time.Time
	// stale is set if the list must be fetched before anything is changed.
	stale bool
}

// silenced is an incident that has, or may have, a silence.
type silenced struct {
	*record.Incident
	// cleared is set once the incident needs no silence and the peer is known to have none for it.
	cleared bool
	// missingSince is when a list first lacked the silence that it wants.
	missingSince time.Time
}

// newSilencer plans for the peer with the given API root and place in the cluster.
func newSilencer(api *url.URL, place int, to links, c *cluster, check *silenceCheck) *silencer {
	return &silencer{api: api, wait: time.Duration(place) * gossipTime, links: to, cluster: c, check: check, incidents: map[string]*silenced{}}
}

func (s *silencer) applyUpdate(u update) {
	for id, in := range u.incidents {
		was := s.incidents[id]
		switch {
		case was == nil && !everSuppressed(in):
		case was != nil && was.Status == in.Status && was.Reopenings == in.Reopenings && snoozeEnd(was.Incident).Equal(snoozeEnd(in)):
			was.Incident = in
		default:
			s.incidents[id], s.stale = &silenced{Incident: in}, true
		}
	}
}

func snoozeEnd(in *record.Incident) time.Time { return *cmp.Or(in.SnoozedUntil, &time.Time{}) }

func (s *silencer) plan(now time.Time, backedOff backoffs) sendPlan {
	var (
		a               sendPlan
		active, waiting bool
	)
	for _, id := range slices.Sorted(maps.Keys(s.incidents)) {
		in := s.incidents[id]
		if in.cleared {
			// A resolved incident is kept for silenceLife, so that further updates to it do not fetch the list again.
			if in.Status == record.Resolved && now.Sub(in.UpdatedAt) > silenceLife {
				delete(s.incidents, id)
			}
			continue
		}
		if active = true; s.stale {
			break
		}
		m, later := s.step(in, now)
		switch {
		case m != nil:
			if a.pending++; a.next == nil && !backedOff.has(id) {
				m.subjects, m.failed = []string{id}, s.failed
				a.next = m
			}
		case !later.IsZero():
			a.wakeBy(later)
			waiting = waiting || !in.missingSince.IsZero()
		}
	}
	askedAt := s.check.askedAt()
	asked := !askedAt.IsZero() && !waiting
	if active && (s.stale || a.next == nil && (now.Sub(s.listedAt) >= listInterval || asked && s.listedAt.Before(askedAt))) {
		if a.pending++; !backedOff.has(listSubject) {
			a.next = s.list()
		}
	} else if active {
		a.wakeBy(s.listedAt.Add(listInterval))
	}
	if a.next == nil && asked {
		s.check.finish(now)
	}
	return a
}

// failed has the list fetched again, since a request that fails may yet have arrived.
func (s *silencer) failed(now time.Time) {
	s.stale = true
	s.check.finish(now)
}

func (s *silencer) list() *message {
	var all []silence
	at := s.api.JoinPath("silences")
	query := at.Query()
	query.Set("filter", `source="toolvigil"`)
	at.RawQuery = query.Encode()
	return &message{subjects: []string{listSubject}, url: at, answer: &all, readOnly: true, failed: s.failed, accepted: func(now time.Time) {
		s.listed, s.listedAt, s.stale = map[string][]silence{}, now, false
		// Every peer keeps the same one of two duplicates.
		slices.SortFunc(all, func(a, b silence) int { return strings.Compare(a.ID, b.ID) })
		for _, one := range all {
			i := slices.IndexFunc(one.Matchers, func(m matcher) bool { return m.Name == "incident" })
			if i >= 0 && one.CreatedBy == silenceAuthor && one.Status.State != "expired" {
				s.listed[one.Matchers[i].Value] = append(s.listed[one.Matchers[i].Value], one)
			}
		}
	}}
}

// step returns the next request that an incident's silences need, or else the time
// at which to ask again, if there is one.
func (s *silencer) step(in *silenced, now time.Time) (*message, time.Time) {
	want, have := s.wanted(in.Incident, now), s.listed[in.ID]
	for i, one := range have {
		if want == nil || i > 0 || !slices.Equal(one.Matchers, want.Matchers) {
			return &message{method: http.MethodDelete, url: s.api.JoinPath("silence", url.PathEscape(one.ID)), accepted: func(time.Time) {
				s.listed[in.ID] = slices.Delete(have, i, i+1)
			}}, time.Time{}
		}
	}
	switch {
	case want == nil:
		in.cleared = true
		return nil, time.Time{}
	case len(have) > 0:
		in.missingSince = time.Time{}
		short := have[0].EndsAt.Sub(now) < silenceLife/2 && want.EndsAt.After(have[0].EndsAt)
		if !short && !have[0].EndsAt.After(want.EndsAt) && have[0].Comment == want.Comment {
			return nil, time.Time{}
		}
		// With another start, Alertmanager would make a new silence.
		want.ID, want.StartsAt = have[0].ID, have[0].StartsAt
	case in.Reopenings > 0 && !s.cluster.acceptedBy(in.Incident, now.Add(-routingTime)):
		return nil, now.Add(routingTime / 2)
	default:
		in.missingSince = cmp.Or(in.missingSince, now)
		if due := in.missingSince.Add(s.wait); now.Before(due) {
			return nil, due
		} else if s.wait > 0 && s.listedAt.Before(due) {
			return s.list(), time.Time{}
		}
	}
	var answer struct {
		SilenceID string `json:"silenceID"`
	}
	return &message{url: s.api.JoinPath("silences"), body: encode(want), answer: &answer, accepted: func(time.Time) {
		want.ID = answer.SilenceID
		s.listed[in.ID] = []silence{*want}
	}}, time.Time{}
}

// wanted returns the silence that an incident should have from now, or nil for none.
func (s *silencer) wanted(in *record.Incident, now time.Time) *silence {
	end := now.Add(silenceLife)
	if in.Status == record.Snoozed {
		end = record.Earlier(end, snoozeEnd(in))
	}
	if !suppressed(in) || !end.After(now) {
		return nil
	}
	return &silence{
		Matchers: matchersOf(in), CreatedBy: silenceAuthor,
		// Alertmanager moves a past start to its own present, so a clock that is behind delays nothing. It keeps milliseconds.
		StartsAt: now.Add(-silenceLife), EndsAt: end.Truncate(time.Millisecond),
		Comment: strings.TrimSpace("Somebody has " + string(in.Status) + " this incident in Toolvigil. Reopen it there to end this silence. " +
			s.links.incident(in.ID)),
	}
}
