// Package engine is the machinery that all detectors share. It keeps each agent's history,
// calls the detectors' hooks, and turns what they find into alerts that fire, change and resolve.
package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/harm"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// History is how far back the tasks passed to Engine.Recall after a restart should reach.
const History = time.Duration(history.KeepHours) * time.Minute

// rejudgeAfter is the least time between two evaluations within a minute, when
// late spans have changed minutes that were already judged.
const rejudgeAfter = 2 * time.Second

// Options configures an Engine.
type Options struct {
	// Replay says that the caller steps through recorded time. Each call and sighting is then inspected when Evaluate
	// reaches its timestamp, not when its task is passed to Update.
	Replay bool
	// State is what an earlier Engine's State returned, if anything.
	State []byte
	// Ledger, if set, is told of every harmful call. The caller drains it after each Evaluate.
	Ledger *harm.Ledger
	// Backfill says that the ledger lacks the calls of the alerts in State, which Recall then adds.
	Backfill bool
}

// Engine runs the detectors over a fleet. It is not safe for concurrent use. It
// keeps the tasks that it is given, which must not change afterwards.
type Engine struct {
	Policy   *policy.Policy
	replay   bool
	registry []*Detector
	ledger   *harm.Ledger
	backfill bool

	agents map[record.Agent]*AgentState
	alerts openAlerts
	// exclusions and expected outlive History, and are saved with the alerts.
	exclusions map[detectorAgent]*exclusions
	expected   []record.ExpectedChange
	blocks     []record.Block
	exceptions exceptions
	// seen holds the severity at which each finding was raised.
	seen, seenStanding recentSet
	// replayQueue holds the calls and sightings that a replay has not reached.
	replayQueue replayQueue

	// now is the time of the last Evaluate, and judged that of the last evaluation.
	now, judged time.Time
	// stale is true if minutes that were already judged have changed.
	stale bool
	// wake is the first minute at which an evaluation could change anything.
	wake history.Minute
	// end is the time of a replay's last span, if known.
	end    time.Time
	ingest ingestWatch

	// windows and tools are buffers that are reused to save allocations.
	windows [len(windowLengths)]history.Sums
	tools   []toolUse
}

// New returns an engine that runs the detectors and follows the policy, which may be nil.
func New(registry []*Detector, p *policy.Policy, opts Options) (*Engine, error) {
	e := &Engine{
		replay: opts.Replay, registry: inOrder(registry), ledger: opts.Ledger, backfill: opts.Backfill,
		agents: map[record.Agent]*AgentState{}, alerts: newOpenAlerts(), exclusions: map[detectorAgent]*exclusions{},
		seen: recentSet{limit: maxSeen}, seenStanding: recentSet{limit: maxSeen},
		wake: history.Always.To,
	}
	if err := e.restore(opts.State); err != nil {
		return nil, err
	}
	e.SetPolicy(p)
	return e, nil
}

// SetPolicy replaces the policy. The alerts of a detector that it switches off
// resolve at the next Evaluate.
func (e *Engine) SetPolicy(p *policy.Policy) {
	e.Policy = cmp.Or(p, &policy.Policy{})
	for _, ep := range e.alerts.all() {
		if e.Settings(ep.detector, ep.Agent, ep.Tool).Off() {
			e.close(ep, "the policy switched the detector off")
		} else if ep.Severity != "" {
			e.setSeverity(ep, ep.Judged)
		}
	}
	for _, a := range e.agents {
		a.stale, e.stale = true, true
	}
}

// EndOfData tells a replay the time of its last span. The silence after it
// neither fires nor resolves anything.
func (e *Engine) EndOfData(at time.Time) { e.end = at }

// ended reports whether a replay has run out of data.
func (e *Engine) ended(now time.Time) bool { return !e.end.IsZero() && now.After(e.end) }

// Recall adds a task from before a restart to the history, and raises no finding from it. Tasks should come in order
// of FirstSeen.
func (e *Engine) Recall(t *record.Task) {
	a := e.count(t, 1)
	a.History.Trim()
	(&Inspection{Engine: e, Task: t, recalled: true}).inspect()
}

// Update reports that a task appeared (old is nil), changed, or was withdrawn
// (current is nil). The tallies depend only on the tasks that remain, and a finding
// counts once however often it is seen.
func (e *Engine) Update(old, current *record.Task) {
	e.reviseLedger(old, current)
	if old != nil {
		e.count(old, -1)
	}
	if current == nil {
		return
	}
	e.ingest.received(e.count(current, 1), current.End)
	if s := (&Inspection{Engine: e, Task: current}); e.replay {
		e.replayQueue.schedule(s)
	} else {
		s.inspect()
	}
}

// Evaluate returns the alerts that fired, changed or resolved since the last
// call. It costs next to nothing when nothing is due.
func (e *Engine) Evaluate(now time.Time) []record.Alert {
	minute := history.MinuteOf(now)
	newMinute := e.judged.IsZero() || minute != history.MinuteOf(e.judged)
	if !e.replay {
		e.ingest.tick(e.now, now)
	}
	e.now = now
	e.replayQueue.run(now)
	if newMinute || e.stale && now.Sub(e.judged) >= rejudgeAfter {
		e.judge(minute)
		e.judged, e.stale = now, false
	}
	return e.alerts.publish(now)
}

// Publish returns the alerts that changed since the last call or Evaluate, and judges nothing anew.
func (e *Engine) Publish(now time.Time) []record.Alert { return e.alerts.publish(now) }

// judge runs the statistical detectors and resolves alerts that have gone quiet. It runs at least once a minute.
func (e *Engine) judge(now history.Minute) {
	e.wake = history.Always.To
	for _, a := range e.sortedAgents() {
		a.History.Expire(now)
		if e.hasNewData(a, now) {
			e.judgeRatios(a, now)
		}
		for _, d := range e.registry {
			if d.Silence {
				e.judgeSilence(d, a, now)
			}
		}
		a.judged, a.stale = now, false
		if _, ok := a.History.First(); !ok {
			delete(e.agents, a.ID)
		}
		e.wake = min(e.wake, a.wake(now))
	}
	for _, ep := range e.alerts.all() {
		e.age(ep)
	}
	e.forget(now)
}

// Next returns the first instant, no earlier than after, at which Evaluate
// could change anything. Update may bring it forward.
func (e *Engine) Next(after time.Time) (time.Time, bool) {
	if len(e.alerts.changed) > 0 {
		return after, true
	}
	next, ok := e.replayQueue.next()
	if e.wake != history.Always.To {
		if tick := max(e.wake, history.MinuteOf(after)+1).Time(); !ok || tick.Before(next) {
			next, ok = tick, true
		}
	}
	if again := e.judged.Add(rejudgeAfter); e.stale && (!ok || again.Before(next)) {
		next, ok = again, true
	}
	if ok && next.Before(after) {
		next = after
	}
	return next, ok
}

// Firing lists the alerts that have fired and not resolved, oldest first.
func (e *Engine) Firing() []record.Alert {
	var firing []record.Alert
	for _, ep := range e.alerts.all() {
		if !ep.FiredAt.IsZero() {
			firing = append(firing, ep.snapshot())
		}
	}
	slices.SortFunc(firing, compareAlerts)
	return firing
}

// Settings returns what the policy says of a detector for one agent and tool.
func (e *Engine) Settings(d *Detector, a record.Agent, tool record.Tool) policy.Detector {
	return e.Policy.Detector(policy.DetectorName(d.Name), a.Name, tool)
}
