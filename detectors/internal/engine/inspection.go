package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// defaultQuiet is how long an active agent must go without a finding for its alert to resolve.
	defaultQuiet = time.Hour
	// DefinitionQuiet replaces defaultQuiet for alerts about definitions, which may be sent only once per connection.
	DefinitionQuiet = 24 * time.Hour
	// fixedFor is how long after a good definition replaces a bad one the alert resolves. In a rolling deploy the two
	// alternate for a while.
	fixedFor = 30 * time.Minute

	// Beyond these numbers of open warnings, a detector folds further findings into one alert for the agent, or for
	// the fleet. For agents with fewer than establishedAfter tasks the fleet's limit is divided by newcomersShare, so
	// made-up names cannot exhaust it.
	alertsPerAgent, alertsPerFleet         = 25, 2000
	taskAlertsPerAgent, taskAlertsPerFleet = 2500, 10_000
	newcomersShare                         = 4

	maxEvidence = 5
	maxSeen     = 100_000
)

// folded is the aspect of the one alert that collects all further findings once too many alerts are open.
const folded = "\x00folded"

// Finding is what an event detector saw in one span. Findings about the same agent and tool share an alert.
type Finding struct {
	record.Ref
	At       time.Time
	Agent    record.Agent
	Tool     record.Tool
	Severity record.Severity
	// Sentence becomes the alert's summary. It has no full stop.
	Sentence string
	Digest   string
	Related  []record.Tool
	// Cause points to the earlier span that led to this one, if there is one.
	Cause *record.Evidence
	// Call is the tool call that the finding is about, if any.
	Call *record.Call
	// Patterns are what an operator must have accepted, all of them, for the finding to
	// raise nothing. There are none for a finding that is never normal.
	Patterns []record.Pattern
	// Block is the id of the block that denied the call or, if Bypass is set, that it got past.
	Block  string
	Bypass bool
	// Harmless keeps a call out of its incident's impact.
	Harmless bool
	// Unpinned says that the tool is only missing from the lock.
	Unpinned bool
	// Standing is set if the finding describes a lasting state, such as a definition, so that repeats are not counted as cases.
	Standing bool
}

// CallFinding starts a finding about a call.
func CallFinding(c *record.Call, severity record.Severity, format string, args ...any) Finding {
	return Finding{Ref: c.Ref, At: c.End, Agent: c.Agent, Tool: c.Tool, Call: c, Severity: severity, Sentence: fmt.Sprintf(format, args...)}
}

// Inspection is what a detector's hooks are given: one version of a task, and the means to report on it.
type Inspection struct {
	*Engine
	Task *record.Task
	// detector is the detector whose hook is running.
	detector *Detector
	// recalled is set for a task that is read back after a restart. It rebuilds history, and raises nothing.
	recalled bool
	// at is the replay's current time. On a live server it is zero, and the whole task is visible.
	at time.Time

	// These are worked out when first needed.
	sources   *FlowSources
	calls     map[record.Ref]*record.Call
	firstHits []*record.Call
}

// inspect looks at the whole task at once.
func (s *Inspection) inspect() {
	for _, seen := range s.Task.Sightings {
		s.inspectSighting(seen)
	}
	for i := range s.Task.Calls {
		s.inspectCall(&s.Task.Calls[i])
	}
	for _, d := range s.registry {
		if d.Task != nil {
			d.Task(s.setDetector(d))
		}
	}
}

func (s *Inspection) inspectCall(c *record.Call) {
	for _, d := range s.registry {
		if d.Call != nil {
			d.Call(s.setDetector(d), c)
		}
	}
}

func (s *Inspection) inspectSighting(seen record.Sighting) {
	if seen.Toolset == nil || !s.Agent(s.Task.Agent).Definitions.due(seen) {
		return
	}
	for _, d := range s.registry {
		if d.Sighting != nil {
			d.Sighting(s.setDetector(d), seen)
		}
	}
}

// CallAt returns the task's call with the given span, or nil.
func (s *Inspection) CallAt(ref record.Ref) *record.Call {
	if s.calls == nil {
		s.calls = make(map[record.Ref]*record.Call, len(s.Task.Calls))
		for i := range s.Task.Calls {
			s.calls[s.Task.Calls[i].Ref] = &s.Task.Calls[i]
		}
	}
	return s.calls[ref]
}

// setDetector notes whose hook is about to run.
func (s *Inspection) setDetector(d *Detector) *Inspection {
	s.detector = d
	return s
}

// moveToTask files an alert about one task under the task's present id.
func (ep *openAlert) moveToTask(task string) {
	ep.Task = task
	for i := range ep.Evidence {
		ep.Evidence[i].Task = task
	}
}

// addEvidence adds a span to the evidence, up to maxEvidence.
func (ep *openAlert) addEvidence(evidence *record.Evidence) {
	if evidence != nil && len(ep.Evidence) < maxEvidence &&
		!slices.ContainsFunc(ep.Evidence, func(e record.Evidence) bool { return e.Ref == evidence.Ref }) {
		ep.Evidence = append(ep.Evidence, *evidence)
	}
}

// MarkFixed notes that a tool was seen without the fault that its alert is about.
func (s *Inspection) MarkFixed(agent record.Agent, tool record.Tool, at time.Time) {
	ep := s.alerts.find(alertKey{detector: s.detector, agent: agent, tool: tool})
	if ep != nil && !s.recalled && ep.Mended.IsZero() && at.After(ep.Last) {
		ep.Mended = at
	}
}

// Capabilities returns what the operator declared of a call's tool.
func (e *Engine) Capabilities(c *record.Call) record.Capabilities {
	if c.Capabilities != 0 {
		return c.Capabilities
	}
	return e.Policy.Capabilities(c.Tool)
}

// Obeyed reports whether a call used a value from hostile text.
func Obeyed(c *record.Call) bool { return c.Obeyed != record.Cause{} }

// Prompted reports whether the user's prompt has been seen by now.
func (s *Inspection) Prompted() bool {
	return !s.Task.Prompted.IsZero() && (s.at.IsZero() || !s.Task.Prompted.After(s.at))
}

// Definition finds a definition that the task's agent was shown.
func (s *Inspection) Definition(digest string) (*record.Definition, record.Sighting) {
	for _, seen := range s.Task.Sightings {
		if digest == "" || seen.Toolset == nil {
			continue
		}
		if i := slices.IndexFunc(seen.Toolset.Definitions, func(d record.Definition) bool { return d.Digest == digest }); i >= 0 {
			return &seen.Toolset.Definitions[i], seen
		}
	}
	return nil, record.Sighting{}
}

// FlowSources holds the first call of a task that returned untrusted input, and the first that returned private data.
type FlowSources struct{ Untrusted, Private *record.Call }

// FlowSources returns the calls from which a toxic flow could start.
func (s *Inspection) FlowSources() *FlowSources {
	if s.sources != nil {
		return s.sources
	}
	s.sources = &FlowSources{}
	for i := range slices.Backward(s.Task.Calls) {
		c := &s.Task.Calls[i]
		if c.Decision == record.Denied {
			continue
		}
		// A failed call can still return untrusted text, but no private data.
		can := s.Capabilities(c)
		if can.Any(record.Untrusted) {
			s.sources.Untrusted = c
		}
		if can.Any(record.Private) && c.Failed != record.Yes {
			s.sources.Private = c
		}
	}
	return s.sources
}

// AlertedDigest returns the definition that the detector's open alert on a tool is about, if there is such an alert.
func (s *Inspection) AlertedDigest(agent record.Agent, tool record.Tool) (digest string, open bool) {
	if ep := s.alerts.find(alertKey{detector: s.detector, agent: agent, tool: tool}); ep != nil {
		return ep.Digest, true
	}
	return "", false
}
