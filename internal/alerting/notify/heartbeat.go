package notify

import "time"

// healthPoll is how soon a withheld heartbeat is considered again.
const healthPoll = time.Second

// heartbeat plans for a dead-man's switch: a service that raises the alarm when
// it stops hearing from Toolvigil.
type heartbeat struct {
	interval time.Duration
	healthy  func() bool
	due      time.Time
}

func (*heartbeat) ledger() any             { return nil }
func (*heartbeat) resume(time.Time)        {}
func (*heartbeat) absorb(update)           {}
func (*heartbeat) edited() bool            { return false }
func (*heartbeat) test(time.Time) *message { return nil }

func (h *heartbeat) plan(now time.Time, held holds) agenda {
	const subject = "heartbeat"
	switch {
	case now.Before(h.due):
		return agenda{wake: h.due}
	case held.has(subject):
		return agenda{}
	case h.healthy != nil && !h.healthy():
		return agenda{wake: now.Add(healthPoll)}
	}
	return agenda{next: &message{subjects: []string{subject}, accepted: func(time.Time) { h.due = now.Add(h.interval) }}}
}
