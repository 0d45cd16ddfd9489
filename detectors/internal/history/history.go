// Package history keeps one agent's tallies: by the minute for the last hours, and by the hour for a week. Its
// size is bounded whatever names it is given.
//
// Think of a table with a Row for each tool and a column for each Kind of task. Each Cell has a Series for each
// Facet, such as calls or sizes, and a Sums holds every series' Tally for one period. A Mark is a series outside
// the table, which counts the tasks with a label such as a version.
package history

import (
	"math"
	"slices"
)

// How long tallies are kept.
const (
	KeepMinutes = 6 * Hour
	KeepHours   = 7 * Day
)

// Always is the period that holds every minute.
var Always = Period{From: math.MinInt64 / 2, To: math.MaxInt64 / 2}

// History holds the tallies of one agent.
type History struct {
	Index
	minutes, hours buckets
	// Tallies from before these times have been dropped, and late ones are ignored.
	minuteFloor, hourFloor Minute
	// changed is the earliest minute whose tallies changed since Changed was called.
	changed Minute
}

// New returns an empty history.
func New() *History {
	return &History{minuteFloor: Always.From, hourFloor: Always.From, changed: Always.To}
}

// Add adds a tally to a series. A negated tally takes an earlier one back.
func (h *History) Add(at Minute, series Series, t Tally) {
	if series == 0 || at < h.hourFloor {
		return
	}
	h.changed = min(h.changed, at)
	h.hours.add(at.Floor(Hour), series, t)
	if at >= h.minuteFloor {
		h.minutes.add(at, series, t)
	}
}

// Changed returns the earliest minute that changed since the last call.
func (h *History) Changed() Minute {
	changed := h.changed
	h.changed = Always.To
	return changed
}

// Expire drops what is too old at the given time.
func (h *History) Expire(now Minute) {
	h.minuteFloor, h.hourFloor = (now - KeepMinutes).Floor(Hour), (now - KeepHours).Floor(Hour)
	h.minutes.dropBefore(h.minuteFloor)
	if h.hours.dropBefore(h.hourFloor) {
		h.changed = h.hourFloor
		h.sweep(h.hours)
	}
}

// Trim drops old minutes while history is loaded and the time is not known yet.
// It goes by their number, so that one task from the future cannot expire the rest.
func (h *History) Trim() {
	const keep = int(KeepMinutes + 2*Hour)
	if len(h.minutes) > 2*keep {
		h.minuteFloor = h.minutes[len(h.minutes)-keep].At.Floor(Hour)
		h.minutes.dropBefore(h.minuteFloor)
	}
}

// Minutes returns the minutes of a period that have tallies and are still kept.
func (h *History) Minutes(p Period) []*Sums { return h.minutes.within(p) }

// Hours returns the hours that start in a period and have tallies.
func (h *History) Hours(p Period) []*Sums { return h.hours.within(p) }

// First returns when the history starts, to the hour if that is long ago.
func (h *History) First() (Minute, bool) {
	switch {
	case len(h.hours) == 0:
		return 0, false
	case h.hours[0].At >= h.minuteFloor && len(h.minutes) > 0:
		return h.minutes[0].At, true
	}
	return h.hours[0].At, true
}

// Last returns the latest minute with tallies before the given one, to the hour
// if that is long ago.
func (h *History) Last(before Minute) (Minute, bool) {
	if kept := h.Minutes(Period{Always.From, before}); len(kept) > 0 {
		return kept[len(kept)-1].At, true
	}
	if old := h.Hours(Period{Always.From, min(before, h.minuteFloor)}); len(old) > 0 {
		return old[len(old)-1].At, true
	}
	return 0, false
}

// Sum adds up a period, leaving out the holes. An hour that is only partly included is omitted once its per-minute
// tallies have expired.
func (h *History) Sum(p Period, holes []Period) *Sums {
	sums := &Sums{tallies: make([]Tally, h.last+1)}
	for _, hour := range h.Hours(Period{p.From.Floor(Hour), p.To}) {
		whole := Period{hour.At, hour.At + Hour}
		if whole.From >= p.From && whole.To <= p.To && !slices.ContainsFunc(holes, whole.Overlaps) {
			sums.Include(hour)
			continue
		}
		for _, m := range h.Minutes(Period{max(whole.From, p.From), min(whole.To, p.To)}) {
			if !slices.ContainsFunc(holes, Period{m.At, m.At + 1}.Overlaps) {
				sums.Include(m)
			}
		}
	}
	return sums
}
