package notify

import (
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// More than stormSize messages for people in stormWindow make a storm. It
	// lasts until a stormWindow passes without one.
	stormSize, stormWindow = 5, 5 * time.Minute
	// summaryInterval is the least time between two summaries of one storm.
	summaryInterval = time.Minute
	// maxSummarised is how many incidents a summary names.
	maxSummarised = 10
)

// A priority is a class of changes, the most urgent first. Storms are detected for each class on its own, so that a flood of
// warnings never delays a page, and a flood of new incidents never delays a reopening.
type priority int

const (
	pages priority = iota
	reopenings
	tickets
	followUps
	priorities
)

func (it item) priority() priority {
	switch {
	case !slices.Contains(announcements, it.change):
		return followUps
	case it.Severity != record.Critical:
		return tickets
	case it.Reopenings > 0:
		return reopenings
	}
	return pages
}

// A stormLimiter counts a receiver's recent messages of each priority, to replace a flood of them with periodic summaries.
type stormLimiter [priorities]struct {
	// singles are the times of the recent messages about one incident.
	singles    []time.Time
	summarised time.Time
}

// pick chooses the items for the next message from a list sorted by priority: one item, or in a storm all those of one priority.
// It returns none if they must wait for the next summary.
func (g *stormLimiter) pick(items []item, now time.Time, a *sendPlan) (chosen []item, storm bool) {
	for len(items) > 0 {
		l := items[0].priority()
		n := slices.IndexFunc(items, func(it item) bool { return it.priority() != l })
		if n < 0 {
			n = len(items)
		}
		past := &g[l]
		past.singles = slices.DeleteFunc(past.singles, func(at time.Time) bool { return now.Sub(at) >= stormWindow })
		switch since := now.Sub(past.summarised); {
		case since >= stormWindow && len(past.singles)+n <= stormSize:
			return items[:1], false
		case since >= summaryInterval:
			return items[:n], true
		}
		a.wakeBy(past.summarised.Add(summaryInterval))
		items = items[n:]
	}
	return nil, false
}

// count makes the limiter count a message once it is accepted.
func (g *stormLimiter) count(m *message, l priority, storm bool) *message {
	return m.then(func(now time.Time) {
		if storm {
			g[l].summarised = now
		} else {
			g[l].singles = append(g[l].singles, now)
		}
	})
}

// then adds to what happens once a message is accepted.
func (m *message) then(f func(now time.Time)) *message {
	first := m.accepted
	m.accepted = func(now time.Time) {
		first(now)
		f(now)
	}
	return m
}

// total adds up the impact of several incidents. Where one names only some of its
// agents or destinations, their overlap is unknown, so the sum is marked as a lower bound.
func total(items []item) *record.Incident {
	sum := &record.Incident{Impact: record.Impact{Complete: true}}
	var (
		im                             = &sum.Impact
		agents                         union[record.Agent]
		all, delivered, denied, failed union[string]
	)
	for _, it := range items {
		its := it.Impact
		if it.Status != record.Resolved {
			sum.Firing += it.Firing
		}
		sum.AlertCount += it.AlertCount
		im.Delivered += its.Delivered
		im.Denied += its.Denied
		im.Failed += its.Failed
		im.Bypassed += its.Bypassed
		im.Uninspected += its.Uninspected
		im.Secrets = append(im.Secrets, its.Secrets...)
		im.Complete = im.Complete && its.Complete
		agents.add(it.Agents, it.AgentCount)
		all.add(its.Destinations, its.DestinationCount)
		delivered.add(its.DeliveredTo.Names, its.DeliveredTo.Count)
		denied.add(its.DeniedTo.Names, its.DeniedTo.Count)
		failed.add(its.FailedTo.Names, its.FailedTo.Count)
	}
	slices.Sort(im.Secrets)
	im.Secrets = slices.Compact(im.Secrets)
	im.Complete = im.Complete && !agents.partial && !all.partial && !delivered.partial && !denied.partial && !failed.partial
	sum.Agents, sum.AgentCount = agents.names, agents.count
	im.Destinations, im.DestinationCount = all.names, all.count
	im.DeliveredTo = record.Names{Names: delivered.names, Count: delivered.count}
	im.DeniedTo = record.Names{Names: denied.names, Count: denied.count}
	im.FailedTo = record.Names{Names: failed.names, Count: failed.count}
	return sum
}

// A union gathers the distinct names of several lists.
type union[T comparable] struct {
	names []T
	seen  map[T]bool
	// count is a lower bound if partial is set.
	count   int
	partial bool
}

// add includes a list of names, which may be only the first few of count.
func (u *union[T]) add(names []T, count int) {
	if u.seen == nil {
		u.seen = map[T]bool{}
	}
	for _, name := range names {
		if !u.seen[name] {
			u.names, u.seen[name] = append(u.names, name), true
		}
	}
	u.count, u.partial = max(u.count, count, len(u.names)), u.partial || count > len(names)
}
