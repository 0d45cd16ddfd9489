package detectors

import (
	"fmt"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// factQuiet is the usual quiet of a fact detector. Definitions may be shown
	// only once a connection, so theirs is longer.
	factQuiet       = time.Hour
	definitionQuiet = 24 * time.Hour
	// mendedFor is how long a sound definition must have replaced a bad one. In
	// a rolling deploy the two alternate for a while.
	mendedFor = 30 * time.Minute

	// Beyond these numbers of open warnings, a detector folds further facts into
	// one alert for the agent, or for the fleet. Agents that are not established
	// get a smaller share, so made-up names cannot use up the room.
	alertsPerAgent, alertsPerFleet         = 25, 2000
	taskAlertsPerAgent, taskAlertsPerFleet = 2500, 10_000
	newcomersShare                         = 4

	maxEvidence = 5
	maxSeen     = 100_000
)

// folded is the aspect of an alert that stands for those there was no room for.
const folded = "\x00folded"

// fact is one span's proof of something.
type fact struct {
	record.Ref
	at       time.Time
	agent    record.Agent
	tool     record.Tool
	severity record.Severity
	// sentence has no full stop.
	sentence string
	digest   string
	related  []record.Tool
	// cause points to an earlier span in the story, if there is one.
	cause *record.Evidence
	// call is the one that the fact is about, if any.
	call *record.Call
	// patterns are what an operator must have accepted, all of them, for the fact to
	// raise nothing. There are none for a fact that is never normal.
	patterns []record.Pattern
	// block is the id of the block that denied the call or, if bypass is set, that it got past.
	block  string
	bypass bool
	// harmless keeps a call out of its incident's impact.
	harmless bool
	// unpinned says that the tool is only missing from the lock.
	unpinned bool
	// standing facts describe a state, so they are not counted.
	standing bool
}

// about starts a fact about a call.
func about(c *record.Call, severity record.Severity, format string, args ...any) fact {
	return fact{Ref: c.Ref, at: c.End, agent: c.Agent, tool: c.Tool, call: c, severity: severity, sentence: fmt.Sprintf(format, args...)}
}

// scene is one version of a task under inspection.
type scene struct {
	*Engine
	task *record.Task
	// detector is the one that is looking.
	detector *detector
	// recalled tasks teach, and raise nothing.
	recalled bool
	// at is how far a replay has come. Live, it is zero: all is visible.
	at time.Time

	// These are worked out when first needed.
	sources   *flowSources
	calls     map[record.Ref]*record.Call
	firstHits []*record.Call
}

// inspect looks at the whole task at once.
func (s *scene) inspect() {
	for _, seen := range s.task.Sightings {
		s.inspectSighting(seen)
	}
	for i := range s.task.Calls {
		s.inspectCall(&s.task.Calls[i])
	}
	for _, d := range s.registry {
		if d.task != nil {
			d.task(s.as(d))
		}
	}
}

func (s *scene) inspectCall(c *record.Call) {
	for _, d := range s.registry {
		if d.call != nil {
			d.call(s.as(d), c)
		}
	}
}

func (s *scene) inspectSighting(seen record.Sighting) {
	if seen.Toolset == nil || !s.agent(s.task.Agent).definitions.due(seen) {
		return
	}
	for _, d := range s.registry {
		if d.sighting != nil {
			d.sighting(s.as(d), seen)
		}
	}
}

// call returns the task's call with the given span, or nil.
func (s *scene) call(ref record.Ref) *record.Call {
	if s.calls == nil {
		s.calls = make(map[record.Ref]*record.Call, len(s.task.Calls))
		for i := range s.task.Calls {
			s.calls[s.task.Calls[i].Ref] = &s.task.Calls[i]
		}
	}
	return s.calls[ref]
}

// as says which detector is looking.
func (s *scene) as(d *detector) *scene {
	s.detector = d
	return s
}

// retitle files an alert about one task under the task's present id.
func (ep *episode) retitle(task string) {
	ep.Task = task
	for i := range ep.Evidence {
		ep.Evidence[i].Task = task
	}
}

// cite adds a span to the evidence while there is room.
func (ep *episode) cite(evidence *record.Evidence) {
	if evidence != nil && len(ep.Evidence) < maxEvidence &&
		!slices.ContainsFunc(ep.Evidence, func(e record.Evidence) bool { return e.Ref == evidence.Ref }) {
		ep.Evidence = append(ep.Evidence, *evidence)
	}
}

// mend notes that a tool was seen without the fault that its alert is about.
func (s *scene) mend(agent record.Agent, tool record.Tool, at time.Time) {
	ep := s.episodes.find(subject{detector: s.detector, agent: agent, tool: tool})
	if ep != nil && !s.recalled && ep.Mended.IsZero() && at.After(ep.Last) {
		ep.Mended = at
	}
}

// capabilities returns what the operator declared of a call's tool.
func (e *Engine) capabilities(c *record.Call) record.Capabilities {
	if c.Capabilities != 0 {
		return c.Capabilities
	}
	return e.policy.Capabilities(c.Tool)
}

func obeyed(c *record.Call) bool { return c.Obeyed != record.Cause{} }

// prompted reports whether the user's prompt has been seen by now.
func (s *scene) prompted() bool {
	return !s.task.Prompted.IsZero() && (s.at.IsZero() || !s.task.Prompted.After(s.at))
}

// definition finds a definition that the task's agent was shown.
func (s *scene) definition(digest string) (*record.Definition, record.Sighting) {
	for _, seen := range s.task.Sightings {
		if digest == "" || seen.Toolset == nil {
			continue
		}
		if i := slices.IndexFunc(seen.Toolset.Definitions, func(d record.Definition) bool { return d.Digest == digest }); i >= 0 {
			return &seen.Toolset.Definitions[i], seen
		}
	}
	return nil, record.Sighting{}
}

// flowSources holds the first calls of a task to bring in each ingredient.
type flowSources struct{ untrusted, private *record.Call }

func (s *scene) flowSources() *flowSources {
	if s.sources != nil {
		return s.sources
	}
	s.sources = &flowSources{}
	for i := range slices.Backward(s.task.Calls) {
		c := &s.task.Calls[i]
		if c.Decision == record.Denied {
			continue
		}
		// An error can carry a stranger's text, but it brings no private data.
		can := s.capabilities(c)
		if can.Any(record.Untrusted) {
			s.sources.untrusted = c
		}
		if can.Any(record.Private) && c.Failed != record.Yes {
			s.sources.private = c
		}
	}
	return s.sources
}

// alertedDigest returns the definition that the detector's open alert on a tool is about, if there is such an alert.
func (s *scene) alertedDigest(agent record.Agent, tool record.Tool) (digest string, open bool) {
	if ep := s.episodes.find(subject{detector: s.detector, agent: agent, tool: tool}); ep != nil {
		return ep.Digest, true
	}
	return "", false
}
