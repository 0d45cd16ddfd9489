package detectors

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/harm"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// A new destination is news only for a tool that has settled: one that went
	// this many calls, and this long, without one.
	settledCalls = 100
	settledFor   = time.Hour
	// A tool with more destinations than this goes anywhere.
	maxDestinations = 256
)

var sentSizes = &probe{name: "sent", unit: "bytes in a typical request", measure: typical(history.Sent)}

// egress reports data that goes where it should not, where it never went before,
// or in far larger pieces than usual.
var egress = &detector{
	name:  "egress",
	quiet: factQuiet,
	harm:  true,
	call: func(s *scene, c *record.Call) {
		to := s.destinationsOf(c)
		if len(to) == 0 || c.Decision == record.Denied {
			return
		}
		// Destinations are learnt even under an allow-list, which may be removed.
		fresh, calls := s.agent(s.task.Agent).learnDestinations(c, to)
		verb := func(places []string) string {
			if slices.Contains(c.Reached, places[0]) {
				return "contacted"
			}
			return "was asked to send to"
		}
		if allow := s.policy.Egress; allow.Restricts() {
			if off := slices.DeleteFunc(to, allow.Allows); len(off) > 0 {
				f := about(c, record.Warning, "%s %s %s, which the egress allow-list does not cover", name(c.Tool), verb(off), list(off, word))
				f.patterns = s.ofCall(c, record.Pattern{}, off)
				s.raise(f)
			}
		} else if len(fresh) > 0 {
			f := about(c, record.Warning, "%s %s %s for the first time, after %s to familiar places", name(c.Tool), verb(fresh), list(fresh, word), plural(calls, "call"))
			// Nothing shows that an undeclared tool really sends, so without a secret at stake this is only noted.
			if len(c.Reached) == 0 && !s.capabilities(c).Any(record.External) && len(harm.Secrets(s.task, c)) == 0 {
				f.severity = record.Info
			}
			s.raise(f)
			s.agent(s.task.Agent).destinations[c.Tool].report(fresh, c.End)
		} else if d := s.agent(s.task.Agent).destinations[c.Tool]; d != nil && len(d.reported) > 0 {
			// Only the first call to a place is news, but while its alert fires the later ones are its harm too.
			f := about(c, record.Info, "")
			if ep := s.openEpisode(&f); ep != nil && slices.ContainsFunc(to, func(place string) bool { return !d.reported[place].Before(ep.Onset) }) {
				s.join(f)
			}
		}
	},
	ratio: &ratio{
		minRatio: 4, minTasks: 5, perTool: true, probes: []*probe{sentSizes},
		judge: sizeGrowth(sentSizes),
		explain: func(_ *judging, t trial, since *comparison) verdict {
			s := sentSizes.measure(since, t.row)
			m := sentSizes.figures(s)
			return verdict{
				severity: record.Warning, measure: m, suspects: []record.Tool{t.row.Tool}, corroborable: true,
				sentence: fmt.Sprintf("What %s sends out in a typical call grew from %s to %s bytes, %s",
					name(t.row.Tool), number(m.Expected), number(m.Observed), since.over(s.N)),
			}
		},
	},
	readiness: func(e *Engine, a *agent, now history.Minute) (record.ReadinessState, string) {
		switch {
		case !a.shows(showsCalls):
			return record.Blind, needsCalls
		case !a.shows(showsDestinations):
			return record.Blind, "no destinations seen: turn on content capture (gen_ai.tool.call.arguments), or trace the tools' HTTP requests"
		case e.policy.Egress.Restricts():
			return record.Ready, ""
		}
		return e.learnt("egress", a, now, record.Ready, "no allow-list, so it reports only new destinations and larger requests: set egress.allow in the policy")
	},
}

// destinationsOf is the call's SentTo, under the capabilities that the policy gives it now.
func (s *scene) destinationsOf(c *record.Call) []string {
	if len(c.Reached)+len(c.Destinations) == 0 {
		return nil
	}
	declared := *c
	declared.Capabilities = s.capabilities(c)
	return declared.SentTo()
}

// allowed reports whether a call's destinations are known, and all on the allow-list.
func (s *scene) allowed(c *record.Call) bool {
	to := s.destinationsOf(c)
	return len(to) > 0 && len(slices.DeleteFunc(to, s.policy.Egress.Allows)) == 0
}

// sentBytes is the size of what a call sent out, if it is known to have sent anything.
func sentBytes(c *record.Call) record.Count {
	if !c.SentBytes.Known && c.Sends() {
		return c.ArgumentBytes
	}
	return c.SentBytes
}

// destinations is where one tool has sent data. Recipients count by their domain.
type destinations struct {
	known map[string]bool
	// calls counts those since the last new destination, which came at changed.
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

// learnDestinations returns those that are new to a settled tool, and for how
// many calls it had been settled.
func (a *agent) learnDestinations(c *record.Call, to []string) (fresh []string, calls int) {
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
	return fresh, calls
}
