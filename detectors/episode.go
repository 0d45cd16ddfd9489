package detectors

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// subject says what an episode is about. There is at most one open episode for each.
type subject struct {
	detector *detector
	agent    record.Agent
	tool     record.Tool
	// aspect sets apart the episodes of one detector and tool. For a detector
	// with an alert for each task, it is the task.
	aspect string
}

// episode is an alert from its first sign to its resolution. It is pending while
// it has no severity, and firing after. Its exported fields are saved.
type episode struct {
	record.Alert
	detector *detector
	Aspect   string `json:"aspect,omitempty"`
	// Judged is the severity that the detector gave, before the policy's say. It never falls.
	Judged record.Severity `json:"judged,omitempty"`
	// Sentence is the Summary without its closing remarks.
	Sentence string `json:"sentence,omitempty"`
	// Last is the time of the latest evidence.
	Last time.Time `json:"last"`

	// Count is the number of facts.
	Count int `json:"count,omitempty"`
	// Host is the agent of the latest fact's task, which may not be the call's.
	Host record.Agent `json:"host,omitzero"`
	// Mended is when the cause of the facts was first seen to be gone.
	Mended time.Time `json:"mended,omitzero"`

	// Trend is set for a ratio.
	Trend *trend `json:"trend,omitempty"`
	// Closing says that the next Evaluate resolves the episode.
	Closing bool `json:"closing,omitempty"`

	// retold is true if the wording changed, which can wait for the next minute.
	retold bool
}

// perTask reports whether the episode is about one task. The denials by a block are not.
func (ep *episode) perTask() bool { return ep.detector.PerTask && ep.Block == "" }

func (ep *episode) subject() subject {
	if ep.perTask() {
		return subject{detector: ep.detector, agent: ep.Agent, aspect: ep.Aspect}
	}
	return subject{ep.detector, ep.Agent, ep.Tool, ep.Aspect}
}

// snapshot returns an alert that shares no memory with the episode.
func (ep *episode) snapshot() record.Alert {
	alert := ep.Alert
	alert.Related, alert.Evidence = slices.Clone(alert.Related), slices.Clone(alert.Evidence)
	alert.Instigators, alert.Lessons = slices.Clone(alert.Instigators), slices.Clone(alert.Lessons)
	if ep.Trend != nil {
		alert.Lessons = []record.Lesson{lessonOf(record.Pattern{Detector: ep.Detector, Agent: ep.Agent, Tool: ep.Tool, Onset: ep.Onset.UTC(), Fired: ep.FiredAt})}
	}
	return alert
}

// tell sets the sentence, and ends it with a remark if there is one.
func (ep *episode) tell(sentence, remark string) {
	ep.Sentence = sentence
	if remark != "" {
		sentence += " (" + remark + ")"
	}
	ep.retold = ep.retold || ep.Summary != sentence+"."
	ep.Summary = sentence + "."
}

// alertID derives an id from the subject and from what began the episode.
func alertID(s subject, origin string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{
		s.detector.Name, s.agent.Name, s.agent.Environment, s.tool.Server, s.tool.Name, s.aspect, origin,
	}))
	return fmt.Sprintf("%x", sum[:8])
}

// episodes holds the open episodes.
type episodes struct {
	byAgent map[record.Agent]map[subject]*episode
	// counts are by detector and agent, and totals by detector.
	counts map[lessonKey]int
	totals map[*detector]int
	// provisional finds the warnings that await a prompt, by the calls behind them.
	provisional map[record.Ref]*episode
	// changed holds those that the next Evaluate must publish.
	changed map[*episode]bool
}

func newEpisodes() episodes {
	return episodes{
		byAgent: map[record.Agent]map[subject]*episode{}, counts: map[lessonKey]int{}, totals: map[*detector]int{},
		provisional: map[record.Ref]*episode{}, changed: map[*episode]bool{},
	}
}

func (es *episodes) find(s subject) *episode { return es.byAgent[s.agent][s] }

func (es *episodes) open(s subject) *episode {
	ep := &episode{
		Alert:    record.Alert{Detector: s.detector.Name, Agent: s.agent, Tool: s.tool},
		detector: s.detector, Aspect: s.aspect,
	}
	es.add(ep)
	return ep
}

func (es *episodes) add(ep *episode) {
	if es.byAgent[ep.Agent] == nil {
		es.byAgent[ep.Agent] = map[subject]*episode{}
	}
	es.byAgent[ep.Agent][ep.subject()] = ep
	es.counts[lessonKey{ep.detector, ep.Agent}]++
	es.totals[ep.detector]++
}

func (es *episodes) remove(ep *episode) {
	if delete(es.byAgent[ep.Agent], ep.subject()); len(es.byAgent[ep.Agent]) == 0 {
		delete(es.byAgent, ep.Agent)
	}
	key := lessonKey{ep.detector, ep.Agent}
	if es.counts[key]--; es.counts[key] == 0 {
		delete(es.counts, key)
	}
	es.totals[ep.detector]--
	for _, evidence := range ep.Evidence {
		if es.provisional[evidence.Ref] == ep {
			delete(es.provisional, evidence.Ref)
		}
	}
}

// all lists the open episodes in no particular order.
func (es *episodes) all() []*episode {
	var all []*episode
	for _, own := range es.byAgent {
		all = slices.AppendSeq(all, maps.Values(own))
	}
	return all
}

// publish stamps and returns the alerts that changed.
func (es *episodes) publish(now time.Time) []record.Alert {
	if len(es.changed) == 0 {
		return nil
	}
	now = now.UTC()
	alerts := make([]record.Alert, 0, len(es.changed))
	for ep := range es.changed {
		if ep.FiredAt.IsZero() {
			ep.FiredAt = now
			// An old fact that arrives now is still given its full time to be seen.
			ep.Last = record.Later(ep.Last, now)
		}
		if ep.Severity == record.Critical && ep.PagedAt == nil {
			ep.PagedAt = new(now)
		}
		if ep.Closing {
			ep.ResolvedAt = new(now)
		}
		ep.retold = false
		alerts = append(alerts, ep.snapshot())
	}
	clear(es.changed)
	slices.SortFunc(alerts, compareAlerts)
	return alerts
}

func compareAlerts(a, b record.Alert) int {
	return cmp.Or(a.FiredAt.Compare(b.FiredAt), a.Onset.Compare(b.Onset), strings.Compare(a.ID, b.ID))
}

// grade raises an episode to a severity, which makes a pending one fire.
func (e *Engine) grade(ep *episode, severity record.Severity) {
	if severity.Rank() > ep.Judged.Rank() {
		ep.Judged = severity
	}
	severity = cmp.Or(record.Severity(e.settings(ep.detector, ep.Agent, ep.Tool).Severity), ep.Judged)
	if team := e.policy.Team(ep.Agent.Name); severity != ep.Severity || team != ep.Team {
		ep.Severity, ep.Team = severity, team
		e.episodes.changed[ep] = true
	}
}

// close ends an episode. The reason is empty if the concern was seen to end.
func (e *Engine) close(ep *episode, reason string) {
	e.episodes.remove(ep)
	if ep.FiredAt.IsZero() {
		delete(e.episodes.changed, ep)
		return
	}
	if ep.Trend != nil {
		e.lesson(ep.detector, ep.Agent).hold(ep, history.MinuteOf(e.now))
	}
	if reason != "" {
		ep.Summary = strings.TrimSuffix(ep.Summary, ".") + "; closed because " + reason + "."
	}
	ep.Closing = true
	e.episodes.changed[ep] = true
}

// age lets time pass for an episode, and notes when it must be looked at again.
func (e *Engine) age(ep *episode) {
	if ep.retold && ep.Severity != "" {
		e.episodes.changed[ep] = true
	}
	if e.ended(e.now) || ep.Severity != "" && ep.FiredAt.IsZero() {
		return
	}
	active := ep.Last
	if a := e.agents[cmp.Or(ep.Host, ep.Agent)]; a != nil {
		if last, ok := a.history.Last(history.MinuteOf(e.now)); ok {
			active = record.Later(active, last.Time())
		}
	}
	// Facts are measured against the agent's activity and not the clock, since
	// an agent that sends nothing has not shown that it is well.
	switch lapse := active.Add(History); {
	case ep.Severity == "" && e.now.Sub(ep.Last) >= pendingFor:
		e.close(ep, "")
	case ep.Count > 0 && active.Sub(ep.Last) >= cmp.Or(ep.detector.quiet, factQuiet):
		e.close(ep, "")
	case !ep.Mended.IsZero() && active.Sub(ep.Mended) >= mendedFor:
		e.close(ep, "")
	case !e.now.Before(lapse):
		e.close(ep, "nothing has been heard for a week, which does not show that all is well")
	default:
		e.wake = min(e.wake, history.MinuteOf(lapse)+1)
	}
}

// Accept resolves an alert that an operator takes to be normal. Learn then teaches its lessons.
func (e *Engine) Accept(alertID string, now time.Time) error {
	ep, err := e.firing(alertID, now)
	if err != nil {
		return err
	}
	e.close(ep, Accepted)
	return nil
}

// Accepted ends the summary of an alert that an operator accepted.
const Accepted = "an operator accepted it as normal"

// Dismiss resolves an alert at the next Evaluate, and learns nothing from it.
// Fresh evidence may raise a new one.
func (e *Engine) Dismiss(alertID string, now time.Time) error {
	ep, err := e.firing(alertID, now)
	if err != nil {
		return err
	}
	e.close(ep, "an operator dismissed it")
	return nil
}

// firing finds the episode on which an operator acts at the given time.
func (e *Engine) firing(alertID string, now time.Time) (*episode, error) {
	for _, ep := range e.episodes.all() {
		if ep.ID == alertID && !ep.FiredAt.IsZero() {
			if ep.Aspect == silent {
				e.lesson(ep.detector, ep.Agent).Excused = history.MinuteOf(now)
			}
			e.now = record.Later(e.now, now)
			return ep, nil
		}
	}
	return nil, fmt.Errorf("no firing alert has the id %q: it may have resolved already", alertID)
}
