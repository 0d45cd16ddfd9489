package engine

import (
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// ingestWatch records when spans last arrived, so that an outage of our own ingest is not reported as an agent going silent.
type ingestWatch struct {
	// since is when the server last began to take in fresh spans without a break.
	since time.Time
	// arrivals are the agents that sent spans since the last Evaluate, and newest is the
	// latest span among them.
	arrivals map[*AgentState]bool
	newest   time.Time
	// current is the last time at which a fresh span arrived.
	current time.Time
}

// A server that has not evaluated for stalledAfter was stalled, and one whose
// newest spans are that old is working through a backlog.
const stalledAfter = 5 * time.Minute

func (r *ingestWatch) received(a *AgentState, at time.Time) {
	if r.arrivals == nil || len(r.arrivals) > 2*maxAgents {
		r.arrivals = map[*AgentState]bool{}
	}
	r.arrivals[a], r.newest = true, record.Later(r.newest, at)
}

func (r *ingestWatch) tick(previous, now time.Time) {
	if r.since.IsZero() || now.Sub(previous) > stalledAfter {
		r.since = now
	}
	if len(r.arrivals) == 0 {
		return
	}
	for a := range r.arrivals {
		a.lastReceived = now
	}
	if now.Sub(r.newest) <= stalledAfter {
		r.current = now
	} else if now.Sub(r.current) > stalledAfter {
		r.since = now
	}
	clear(r.arrivals)
	r.newest = time.Time{}
}

// silence returns for how long a working server has received nothing from an agent.
func (r *ingestWatch) silence(a *AgentState, last history.Minute, now time.Time) history.Minute {
	if a.lastReceived.Sub(last.Time()) > time.Hour {
		return 0 // Its spans were old when they came, so they were a recording and not a running agent.
	}
	return history.Minute(now.Sub(record.Later(r.since, a.lastReceived)) / time.Minute)
}
