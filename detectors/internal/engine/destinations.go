package engine

import (
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// A new destination raises an alert only for a tool that has settled: one with no new destination for settledCalls
	// calls and for settledFor.
	settledCalls = 100
	settledFor   = time.Hour
	// No more destinations than this are remembered for a tool. One that has more keeps finding new ones, and so
	// never settles.
	maxDestinations = 256
)

// DestinationsOf is the call's SentTo, under the capabilities that the policy gives it now.
func (s *Inspection) DestinationsOf(c *record.Call) []string {
	if len(c.Reached)+len(c.Destinations) == 0 {
		return nil
	}
	declared := *c
	declared.Capabilities = s.Capabilities(c)
	return declared.SentTo()
}

// Allowed reports whether a call's destinations are known, and all on the allow-list.
func (s *Inspection) Allowed(c *record.Call) bool {
	to := s.DestinationsOf(c)
	return len(to) > 0 && len(slices.DeleteFunc(to, s.Policy.Egress.Allows)) == 0
}

// destinations is where one tool has sent data. Recipients count by their domain.
type destinations struct {
	known map[string]bool
	// calls counts the calls since the last new destination, and changed is when that destination appeared.
	calls         int
	changed, last time.Time
	// reported holds the destinations that raised an alert, with the time of that call.
	reported map[string]time.Time
}

func (d *destinations) report(places []string, at time.Time) {
	if d.reported == nil || len(d.reported) > maxDestinations {
		d.reported = map[string]time.Time{}
	}
	for _, place := range places {
		d.reported[place] = at
	}
}

// LearnDestinations records a call's destinations. If the tool had settled (see settledCalls), it returns the new
// ones, and the number of calls since the previous new one.
func (a *AgentState) LearnDestinations(c *record.Call, to []string) (fresh []string, calls int) {
	d := a.destinations[c.Tool]
	if d == nil {
		if len(a.destinations) >= history.MaxTools {
			return nil, 0
		}
		if a.destinations == nil {
			a.destinations = map[record.Tool]*destinations{}
		}
		d = &destinations{known: map[string]bool{}}
		a.destinations[c.Tool] = d
	}
	for _, destination := range to {
		if domain := destination[strings.LastIndexByte(destination, '@')+1:]; !d.known[domain] {
			if fresh = append(fresh, destination); len(d.known) < maxDestinations {
				d.known[domain] = true
			}
		}
	}
	// A running task is seen many times, and its calls must count once.
	if len(fresh) == 0 && c.End.After(d.last) {
		d.calls++
	}
	d.last, calls = record.Later(d.last, c.End), d.calls
	if len(fresh) == 0 {
		return nil, 0
	}
	settled := calls >= settledCalls && c.End.Sub(d.changed) >= settledFor
	d.calls, d.changed = 0, record.Later(d.changed, c.End)
	if !settled {
		return nil, 0
	}
	d.report(fresh, c.End)
	return fresh, calls
}

// JoinReported adds a call to its tool's open alert, if it goes to a destination that
// the alert reported as new. Only the first call there raises the alert, but the later ones do harm too.
func (s *Inspection) JoinReported(c *record.Call, to []string) {
	d := s.Agent(s.Task.Agent).destinations[c.Tool]
	if d == nil || len(d.reported) == 0 {
		return
	}
	f := CallFinding(c, record.Info, "")
	if ep := s.findAlert(&f); ep != nil && slices.ContainsFunc(to, func(place string) bool { return !d.reported[place].Before(ep.Onset) }) {
		s.addToOpenAlert(f)
	}
}
