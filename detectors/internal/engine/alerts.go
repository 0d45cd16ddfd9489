package engine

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

// alertKey says what an alert is about. There is at most one open alert for each.
type alertKey struct {
	detector *Detector
	agent    record.Agent
	tool     record.Tool
	// aspect distinguishes alerts with the same detector, agent and tool. For a PerTask detector it is the task id.
	aspect string
}

// openAlert is an alert from its first sign to its resolution. It is pending while
// it has no severity, and firing after. Its exported fields are saved.
type openAlert struct {
	record.Alert
	detector *Detector
	Aspect   string `json:"aspect,omitempty"`
	// Judged is the severity that the detector gave, before the policy overrides it. It never falls.
	Judged record.Severity `json:"judged,omitempty"`
	// Sentence is the Summary without the remark in brackets.
	Sentence string `json:"sentence,omitempty"`
	// Last is the time of the latest evidence.
	Last time.Time `json:"last"`

	// Count is the number of findings.
	Count int `json:"count,omitempty"`
	// Host is the agent that ran the latest finding's task. It may differ from the agent that made the call.
	Host record.Agent `json:"host,omitzero"`
	// Mended is when the cause of the findings was first seen to be gone.
	Mended time.Time `json:"mended,omitzero"`

	// Trend is set for a statistical alert.
	Trend *trend `json:"trend,omitempty"`
	// Closing says that the next Evaluate resolves the alert.
	Closing bool `json:"closing,omitempty"`

	// reworded is true if only the summary or LastSeen changed. Publishing that waits for the next minute.
	reworded bool
}

// perTask reports whether the alert is about one task. An alert about calls that met a block spans tasks.
func (ep *openAlert) perTask() bool { return ep.detector.PerTask && ep.Block == "" }

func (ep *openAlert) key() alertKey {
	if ep.perTask() {
		return alertKey{detector: ep.detector, agent: ep.Agent, aspect: ep.Aspect}
	}
	return alertKey{ep.detector, ep.Agent, ep.Tool, ep.Aspect}
}

// snapshot returns a copy of the alert with its slices cloned.
func (ep *openAlert) snapshot() record.Alert {
	alert := ep.Alert
	alert.Related, alert.Evidence = slices.Clone(alert.Related), slices.Clone(alert.Evidence)
	alert.Instigators, alert.Lessons = slices.Clone(alert.Instigators), slices.Clone(alert.Lessons)
	if ep.Trend != nil {
		alert.Lessons = []record.Lesson{lessonOf(record.Pattern{Detector: ep.Detector, Agent: ep.Agent, Tool: ep.Tool, Onset: ep.Onset.UTC(),
			Fired: ep.FiredAt})}
	}
	return alert
}

// setSummary sets the sentence, and ends it with a remark if there is one.
func (ep *openAlert) setSummary(sentence, remark string) {
	ep.Sentence = sentence
	if remark != "" {
		sentence += " (" + remark + ")"
	}
	ep.reworded = ep.reworded || ep.Summary != sentence+"."
	ep.Summary = sentence + "."
}

// alertID derives an id from the subject and from what began the alert.
func alertID(s alertKey, origin string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{
		s.detector.Name, s.agent.Name, s.agent.Environment, s.tool.Server, s.tool.Name, s.aspect, origin,
	}))
	return fmt.Sprintf("%x", sum[:8])
}

// openAlerts holds the open alerts.
type openAlerts struct {
	byAgent map[record.Agent]map[alertKey]*openAlert
	// counts are by detector and agent, and totals by detector.
	counts map[detectorAgent]int
	totals map[*Detector]int
	// byCall finds the warnings that await a prompt, by the calls behind them.
	byCall map[record.Ref]*openAlert
	// changed holds the alerts that the next Evaluate must publish.
	changed map[*openAlert]bool
}

func newOpenAlerts() openAlerts {
	return openAlerts{
		byAgent: map[record.Agent]map[alertKey]*openAlert{}, counts: map[detectorAgent]int{}, totals: map[*Detector]int{},
		byCall: map[record.Ref]*openAlert{}, changed: map[*openAlert]bool{},
	}
}

func (es *openAlerts) find(s alertKey) *openAlert { return es.byAgent[s.agent][s] }

func (es *openAlerts) open(s alertKey) *openAlert {
	ep := &openAlert{
		Alert:    record.Alert{Detector: s.detector.Name, Agent: s.agent, Tool: s.tool},
		detector: s.detector, Aspect: s.aspect,
	}
	es.add(ep)
	return ep
}

func (es *openAlerts) add(ep *openAlert) {
	if es.byAgent[ep.Agent] == nil {
		es.byAgent[ep.Agent] = map[alertKey]*openAlert{}
	}
	es.byAgent[ep.Agent][ep.key()] = ep
	es.counts[detectorAgent{ep.detector, ep.Agent}]++
	es.totals[ep.detector]++
}

func (es *openAlerts) remove(ep *openAlert) {
	if delete(es.byAgent[ep.Agent], ep.key()); len(es.byAgent[ep.Agent]) == 0 {
		delete(es.byAgent, ep.Agent)
	}
	key := detectorAgent{ep.detector, ep.Agent}
	if es.counts[key]--; es.counts[key] == 0 {
		delete(es.counts, key)
	}
	es.totals[ep.detector]--
	for _, evidence := range ep.Evidence {
		if es.byCall[evidence.Ref] == ep {
			delete(es.byCall, evidence.Ref)
		}
	}
}

// all lists the open alerts in no particular order.
func (es *openAlerts) all() []*openAlert {
	var all []*openAlert
	for _, own := range es.byAgent {
		all = slices.AppendSeq(all, maps.Values(own))
	}
	return all
}

// publish returns the alerts that changed, and sets the times at which they fired, paged or resolved.
func (es *openAlerts) publish(now time.Time) []record.Alert {
	if len(es.changed) == 0 {
		return nil
	}
	now = now.UTC()
	alerts := make([]record.Alert, 0, len(es.changed))
	for ep := range es.changed {
		if ep.FiredAt.IsZero() {
			ep.FiredAt = now
			// Start the quiet period now, so that an alert from a late finding does not resolve at once.
			ep.Last = record.Later(ep.Last, now)
		}
		if ep.Severity == record.Critical && ep.PagedAt == nil {
			ep.PagedAt = new(now)
		}
		if ep.Closing {
			ep.ResolvedAt = new(now)
		}
		ep.reworded = false
		alerts = append(alerts, ep.snapshot())
	}
	clear(es.changed)
	slices.SortFunc(alerts, compareAlerts)
	return alerts
}

func compareAlerts(a, b record.Alert) int {
	return cmp.Or(a.FiredAt.Compare(b.FiredAt), a.Onset.Compare(b.Onset), strings.Compare(a.ID, b.ID))
}

// setSeverity raises an alert to a severity, which makes a pending one fire.
func (e *Engine) setSeverity(ep *openAlert, severity record.Severity) {
	if severity.Rank() > ep.Judged.Rank() {
		ep.Judged = severity
	}
	severity = cmp.Or(record.Severity(e.Settings(ep.detector, ep.Agent, ep.Tool).Severity), ep.Judged)
	if team := e.Policy.Team(ep.Agent.Name); severity != ep.Severity || team != ep.Team {
		ep.Severity, ep.Team = severity, team
		e.alerts.changed[ep] = true
	}
}

// close ends an alert. The reason is empty if the concern was seen to end.
func (e *Engine) close(ep *openAlert, reason string) {
	e.alerts.remove(ep)
	if ep.FiredAt.IsZero() {
		delete(e.alerts.changed, ep)
		return
	}
	if ep.Trend != nil {
		e.exclusionsOf(ep.detector, ep.Agent).exclude(ep, history.MinuteOf(e.now))
	}
	if reason != "" {
		ep.Summary = strings.TrimSuffix(ep.Summary, ".") + "; closed because " + reason + "."
	}
	ep.Closing = true
	e.alerts.changed[ep] = true
}

// age resolves an alert that has been quiet for long enough, or else notes when it must be looked at again.
func (e *Engine) age(ep *openAlert) {
	if ep.reworded && ep.Severity != "" {
		e.alerts.changed[ep] = true
	}
	if e.ended(e.now) || ep.Severity != "" && ep.FiredAt.IsZero() {
		return
	}
	active := ep.Last
	if a := e.agents[cmp.Or(ep.Host, ep.Agent)]; a != nil {
		if last, ok := a.History.Last(history.MinuteOf(e.now)); ok {
			active = record.Later(active, last.Time())
		}
	}
	// The quiet period runs to the agent's last activity, not to the present: silence is no evidence of recovery.
	switch lapse := active.Add(History); {
	case ep.Severity == "" && e.now.Sub(ep.Last) >= pendingFor:
		e.close(ep, "")
	case ep.Count > 0 && active.Sub(ep.Last) >= cmp.Or(ep.detector.Quiet, defaultQuiet):
		e.close(ep, "")
	case !ep.Mended.IsZero() && active.Sub(ep.Mended) >= fixedFor:
		e.close(ep, "")
	case !e.now.Before(lapse):
		e.close(ep, "nothing has been heard for a week, which does not show that all is well")
	default:
		e.wake = min(e.wake, history.MinuteOf(lapse)+1)
	}
}

// Accept resolves an alert that an operator takes to be normal. The caller then passes its lessons to Learn, which
// makes exceptions of them.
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

// firing finds the alert on which an operator acts at the given time.
func (e *Engine) firing(alertID string, now time.Time) (*openAlert, error) {
	for _, ep := range e.alerts.all() {
		if ep.ID == alertID && !ep.FiredAt.IsZero() {
			if ep.Aspect == silent {
				e.exclusionsOf(ep.detector, ep.Agent).Excused = history.MinuteOf(now)
			}
			e.now = record.Later(e.now, now)
			return ep, nil
		}
	}
	return nil, fmt.Errorf("no firing alert has the id %q: it may have resolved already", alertID)
}
