package notify

import (
	"maps"
	"slices"
	"time"
)

// A silencedResolution is the resolution of an alert that was sent while a silence may have been active. Alertmanager drops
// those, which would leave a page open for good, so it is sent again once the silence is gone.
type silencedResolution struct {
	postable
	// Until is when any silence will have lapsed. It is zero while one is being renewed.
	Until time.Time `json:"until,omitzero"`
}

// keepSilenced saves the resolutions whose incident may have had a silence.
func (p *alertmanager) keepSilenced(ends []postable) {
	for _, end := range ends {
		if id := end.Labels["incident"]; everSuppressed(p.incidents[id]) {
			kept := append(p.state.Muted[id], silencedResolution{postable: end})
			p.state.Muted[id] = kept[max(len(kept)-maxBatch, 0):]
			p.markDirty()
		}
	}
}

// scheduleSilenced schedules saved resolutions for the next resend. Each is repeated from the time when its silence is no longer
// needed until that silence must have run out, because the request to expire it may have failed.
func (p *alertmanager) scheduleSilenced(now time.Time) {
	for id, ends := range p.state.Muted {
		in, before := p.incidents[id], len(ends)
		ends = slices.DeleteFunc(ends, func(end silencedResolution) bool {
			// One whose label set has come back would resolve an alert that is firing.
			return p.mayFire(end.Labels) || !end.Until.IsZero() && end.Until.Before(now) && !p.silencedDue[id]
		})
		delete(p.silencedDue, id)
		for i := range ends {
			end := &ends[i]
			if end.Until.IsZero() && (!suppressed(in) || end.Labels[reopeningsLabel] != reopeningsOf(in)) {
				end.Until = now.Add(silenceLife)
				p.markDirty()
			}
			if !end.Until.IsZero() {
				p.silencedDue[id] = true
			}
		}
		if p.state.Muted[id] = ends; len(ends) == 0 {
			delete(p.state.Muted, id)
		}
		if len(ends) != before {
			p.markDirty()
		}
	}
}

func (p *alertmanager) dueResolutions(incident string) (due []postable) {
	for _, end := range p.state.Muted[incident] {
		if !end.Until.IsZero() && !p.mayFire(end.Labels) {
			end.Annotations = maps.Clone(end.Annotations)
			due = append(due, end.postable)
			describe(end.Annotations, p.incidents[incident])
		}
	}
	return due
}

func (p *alertmanager) mayFire(set labels) bool {
	entry := p.state.Alerts[set["alert_id"]]
	return entry != nil && slices.ContainsFunc(entry.Sets, func(other labels) bool { return maps.Equal(set, other) })
}
