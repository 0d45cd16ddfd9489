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
	mu    sync.Mutex
	heard map[string]hearing
}

// A hearing is what the peers have accepted of one alert, since the latest reopening under which they did.
type hearing struct {
	reopened time.Time
	gravest  int
	// first is zero if it was before this process started.
	first, last time.Time
}

func newCluster() *cluster { return &cluster{heard: map[string]hearing{}} }

// hear notes that a peer holds an alert as its entry says. That counts for the
// incident's stand-in alert too, which has nothing to add to it.
func (c *cluster) hear(id string, entry *posting, first, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range []string{id, standInID(entry.Incident)} {
		h, known := c.heard[id]
		if !known || entry.Reopened.After(h.reopened) {
			h = hearing{reopened: entry.Reopened, first: first}
		}
		if entry.Reopened.Equal(h.reopened) {
			h.gravest = max(h.gravest, entry.Heard.Rank())
		}
		h.last = now
		c.heard[id] = h
	}
}

// hasHeard reports whether a peer has accepted an alert at its present severity, under the given reopening or a later one.
func (c *cluster) hasHeard(a *record.Alert, reopened time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.heard[a.ID]
	return h.gravest >= a.Severity.Rank() && !h.reopened.Before(reopened)
}

// heardBy reports whether a peer had accepted an alert of an incident's latest reopening by the given time.
func (c *cluster) heardBy(in *record.Incident, t time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	h, known := c.heard[standInID(in.ID)]
	return known && !h.reopened.Before(reopenedAt(in)) && !h.first.After(t)
}

func (c *cluster) forget(before time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.heard, func(_ string, h hearing) bool { return h.last.Before(before) })
}
