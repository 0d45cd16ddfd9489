package notify

import (
	"maps"
	"slices"
	"time"
)

// A mutedEnd is a resolution that is sent again once its silence is gone.
// Alertmanager drops one that is silenced, which would leave a page open for good.
type mutedEnd struct {
	postable
	// Until is when any silence will have lapsed. It is zero while one is being renewed.
	Until time.Time `json:"until,omitzero"`
}

// keepMuted notes those of the resolutions that may have met a silence.
func (p *alertmanager) keepMuted(ends []postable) {
	for _, end := range ends {
		if id := end.Labels["incident"]; everQuieted(p.incidents[id]) {
			kept := append(p.book.Muted[id], mutedEnd{postable: end})
			p.book.Muted[id] = kept[max(len(kept)-maxBatch, 0):]
			p.touch()
		}
	}
}

// reviewMuted makes a muted resolution due at each resend, from when its silence is
// no longer wanted until that must have lapsed, even if it could not be expired.
func (p *alertmanager) reviewMuted(now time.Time) {
	for id, ends := range p.book.Muted {
		in, before := p.incidents[id], len(ends)
		ends = slices.DeleteFunc(ends, func(end mutedEnd) bool {
			// One whose label set has come back would resolve an alert that is firing.
			return p.mayFire(end.Labels) || !end.Until.IsZero() && end.Until.Before(now) && !p.mutedDue[id]
		})
		delete(p.mutedDue, id)
		for i := range ends {
			end := &ends[i]
			if end.Until.IsZero() && (!quieted(in) || end.Labels[reopeningsLabel] != reopeningsOf(in)) {
				end.Until = now.Add(silenceLife)
				p.touch()
			}
			if !end.Until.IsZero() {
				p.mutedDue[id] = true
			}
		}
		if p.book.Muted[id] = ends; len(ends) == 0 {
			delete(p.book.Muted, id)
		}
		if len(ends) != before {
			p.touch()
		}
	}
}

func (p *alertmanager) mutedEnds(incident string) (due []postable) {
	for _, end := range p.book.Muted[incident] {
		if !end.Until.IsZero() && !p.mayFire(end.Labels) {
			end.Annotations = maps.Clone(end.Annotations)
			due = append(due, end.postable)
			describe(end.Annotations, p.incidents[incident])
		}
	}
	return due
}

func (p *alertmanager) mayFire(set labels) bool {
	entry := p.book.Alerts[set["alert_id"]]
	return entry != nil && slices.ContainsFunc(entry.Sets, func(other labels) bool { return maps.Equal(set, other) })
}
