package notify

import (
	"maps"
	"sync"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A cluster knows which alerts some peer has accepted, so that a peer that comes
// back does not page for what the others have dealt with.
type cluster struct {
	mu       sync.Mutex
	accepted map[string]acceptance
}

// An acceptance records what any peer has accepted of one alert, counting from the incident's latest reopening.
type acceptance struct {
	reopened time.Time
	maxRank  int
	// first and last are when a peer accepted the alert. first is zero if that was before this process started.
	first, last time.Time
}

func newCluster() *cluster { return &cluster{accepted: map[string]acceptance{}} }

// markAccepted records that a peer holds an alert. The incident's synthetic alert is marked as accepted too, since it
// would only repeat the page.
func (c *cluster) markAccepted(id string, entry *postedAlert, first, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range []string{id, syntheticID(entry.Incident)} {
		h, known := c.accepted[id]
		if !known || entry.Reopened.After(h.reopened) {
			h = acceptance{reopened: entry.Reopened, first: first}
		}
		if entry.Reopened.Equal(h.reopened) {
			h.maxRank = max(h.maxRank, entry.Accepted.Rank())
		}
		h.last = now
		c.accepted[id] = h
	}
}

// hasAccepted reports whether a peer has accepted an alert at its present severity, under the given reopening or a later one.
func (c *cluster) hasAccepted(a *record.Alert, reopened time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.accepted[a.ID]
	return h.maxRank >= a.Severity.Rank() && !h.reopened.Before(reopened)
}

// acceptedBy reports whether a peer had accepted an alert of an incident's latest reopening by the given time.
func (c *cluster) acceptedBy(in *record.Incident, t time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	h, known := c.accepted[syntheticID(in.ID)]
	return known && !h.reopened.Before(reopenedAt(in)) && !h.first.After(t)
}

func (c *cluster) forget(before time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.accepted, func(_ string, h acceptance) bool { return h.last.Before(before) })
}
