package notify

import "time"

// healthPoll is how soon a withheld heartbeat is considered again.
const healthPoll = time.Second

// heartbeat is the planner for a dead-man's switch: a service that raises the alarm when Toolvigil stops calling it.
type heartbeat struct {
	stateless
	interval time.Duration
	healthy  func() bool
	due      time.Time
}

func (*heartbeat) applyUpdate(update) {}

func (h *heartbeat) plan(now time.Time, backedOff backoffs) sendPlan {
	const subject = "heartbeat"
	switch {
	case now.Before(h.due):
		return sendPlan{wake: h.due}
	case backedOff.has(subject):
		return sendPlan{}
	case h.healthy != nil && !h.healthy():
		return sendPlan{wake: now.Add(healthPoll)}
	}
	return sendPlan{next: &message{subjects: []string{subject}, accepted: func(time.Time) { h.due = now.Add(h.interval) }}}
}
