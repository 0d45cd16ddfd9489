package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// A baseline is ready when the agent's history spans learnFor and the baseline holds baselineTasks tasks.
	learnFor      = history.Hour
	baselineTasks = 30
	// longestGap is the time between the end of a baseline and the present. It keeps a slow attack from being learnt
	// as normal while it grows. For a young agent the gap is a third of its age.
	longestGap  = 4 * history.Hour
	maxExcluded = 64
)

// detectorAgent names one detector's view of one agent.
type detectorAgent struct {
	detector *Detector
	agent    record.Agent
}

// exclusions says which parts of an agent's past a detector must not learn from.
type exclusions struct {
	// From is where the baseline restarted after the latest accepted change, or zero.
	From history.Minute `json:"from,omitempty"`
	// Before is the previous value of From.
	Before history.Minute `json:"before,omitempty"`
	// Holds are the periods of past alerts.
	Holds []excludedPeriod `json:"holds,omitempty"`
	// Excused is when an operator last closed an alert about the agent going silent.
	Excused history.Minute `json:"excused,omitempty"`
}

type excludedPeriod struct {
	history.Period
	record.Tool
	Paged bool `json:"paged,omitempty"`
}

func (e *Engine) exclusionsOf(d *Detector, a record.Agent) *exclusions {
	key := detectorAgent{d, a}
	if e.exclusions[key] == nil {
		e.exclusions[key] = &exclusions{}
	}
	return e.exclusions[key]
}

// exclude keeps the period of an alert that has ended out of the baseline.
func (l *exclusions) exclude(ep *openAlert, now history.Minute) {
	l.Holds = append(l.Holds, excludedPeriod{history.Period{From: history.MinuteOf(ep.Onset), To: now}, ep.Tool, ep.Judged == record.Critical})
	if len(l.Holds) > maxExcluded {
		l.Holds = slices.Delete(l.Holds, 0, 1)
	}
}

// rollout is how long after an alert fired the behaviour from before the change may still show.
const rollout history.Minute = 20

// restart moves the start of the baseline into an ended alert's period, making the changed behaviour normal. It skips
// the first minutes, since onsets are estimates and a rollout takes a while.
func (l *exclusions) restart(tool record.Tool, onset, firedAt time.Time, now history.Minute) {
	fired := history.MinuteOf(firedAt)
	if from := max(fired, min(fired+rollout, now-learnFor)); from > l.From {
		if from-l.From >= learnFor {
			l.Before = l.From
		}
		l.From = from
	}
	for i, h := range l.Holds {
		if h.Tool == tool && h.From == history.MinuteOf(onset) {
			l.Holds[i].From = h.To
		}
	}
}

// beganWith reports whether the baseline last restarted within the alert that fired at the given time.
func (l *exclusions) beganWith(fired history.Minute) bool {
	return fired <= l.From && l.From <= fired+rollout
}

// unlearn undoes a restart. All that has happened since the onset stays out of the
// baseline, so a change that goes on fires again.
func (l *exclusions) unlearn(tool record.Tool, onset, firedAt time.Time, now history.Minute) {
	if l.beganWith(history.MinuteOf(firedAt)) {
		l.From, l.Before = l.Before, 0
	}
	l.Holds = slices.DeleteFunc(l.Holds, func(h excludedPeriod) bool {
		return h.Tool == tool && h.From == h.To && h.To >= history.MinuteOf(firedAt)
	})
	l.Holds = append(l.Holds, excludedPeriod{history.Period{From: history.MinuteOf(onset), To: now}, tool, true})
}

// forget drops the exclusions, exceptions and announced deploys that are too old to affect any baseline.
func (e *Engine) forget(now history.Minute) {
	horizon := now - history.KeepHours - history.Hour
	maps.DeleteFunc(e.exclusions, func(_ detectorAgent, l *exclusions) bool {
		l.Holds = slices.DeleteFunc(l.Holds, func(h excludedPeriod) bool { return h.To < horizon })
		return len(l.Holds) == 0 && max(l.From, l.Excused) < horizon
	})
	e.exceptions.forgetBaselines(horizon.Time())
	e.expected = slices.DeleteFunc(e.expected, func(c record.ExpectedChange) bool {
		return e.now.Sub(c.Until) > time.Duration(history.KeepMinutes)*time.Minute
	})
}

// baseline is what an agent usually does: the sum of its history over a period, without the holes, which are the
// periods of alerts.
type baseline struct {
	history.Period
	holes []history.Period
	Sums  *history.Sums
	tasks float64
	// dispersions caches the estimates made from this baseline.
	dispersions map[dispersionKey]float64
	used        history.Minute
}

// baseline returns the sum of a period. Detectors mostly ask for the same one,
// and it changes only as the period moves on.
func (a *AgentState) baseline(p history.Period, holes []history.Period, now history.Minute) *baseline {
	holes = slices.DeleteFunc(holes, func(h history.Period) bool { return !h.Overlaps(p) })
	a.baselines = slices.DeleteFunc(a.baselines, func(b *baseline) bool { return b.used < a.judged-slowStep })
	for _, b := range a.baselines {
		if b.Period == p && slices.Equal(b.holes, holes) {
			b.used = now
			return b
		}
	}
	b := &baseline{Period: p, holes: holes, Sums: a.History.Sum(p, holes), used: now}
	b.tasks = tasksIn(a.History, b.Sums)
	a.baselines = append(a.baselines, b)
	return b
}

func tasksIn(h *history.History, sums *history.Sums) float64 {
	var n float64
	for _, kind := range h.Kinds {
		n += sums.Of(kind.All.Series[history.Tasks]).N()
	}
	return n
}

// start returns where a detector's baseline for an agent may begin.
func (e *Engine) start(d *Detector, a *AgentState) (history.Minute, bool) {
	first, ok := a.History.First()
	if l := e.exclusions[detectorAgent{d, a.ID}]; l != nil && l.From != 0 {
		first = max(first, l.From)
	}
	return first, ok
}

// excludedPeriods lists the periods of a detector's alerts on an agent, past and present.
func (e *Engine) excludedPeriods(d *Detector, a *AgentState) []history.Period {
	var holes []history.Period
	if l := e.exclusions[detectorAgent{d, a.ID}]; l != nil {
		for _, h := range l.Holds {
			if h.From < h.To {
				holes = append(holes, h.Period)
			}
		}
	}
	if e.alerts.counts[detectorAgent{d, a.ID}] == 0 {
		return holes
	}
	open := history.Period{From: history.Always.To, To: history.Always.To}
	for _, ep := range e.alerts.byAgent[a.ID] {
		if ep.detector == d && ep.Trend != nil {
			open.From = min(open.From, history.MinuteOf(ep.Onset))
		}
	}
	return append(holes, open)
}

// rolling returns the baseline against which a detector looks for new concerns,
// and whether it is ready.
func (e *Engine) rolling(d *Detector, a *AgentState, now history.Minute) (*baseline, bool) {
	from, ok := e.start(d, a)
	if !ok || from >= now {
		return &baseline{Period: history.Period{From: now, To: now}}, false
	}
	// The agent's age counts from when it had half the tasks that a baseline needs, so a few early ones do not make
	// it seem old.
	began, tasks := from, 0.0
	for _, hour := range a.History.Hours(history.Period{From: from.Floor(history.Hour), To: now}) {
		if began, tasks = max(from, hour.At), tasks+tasksIn(a.History, hour); tasks >= baselineTasks/2 {
			break
		}
	}
	// The end moves in steps, so that the sum can be reused.
	to := (now - (now-began)/3).Floor(slowStep)
	if now-began >= 3*longestGap {
		to = (now - longestGap).Floor(history.Hour)
	}
	p := history.Period{From: from, To: to}
	b := a.baseline(p, e.excludedPeriods(d, a), now)
	if b.tasks < baselineTasks && len(b.holes) > 0 {
		// Nearly all the history lies within alerts' periods. Open alerts keep their own baselines, and for the other
		// tools a baseline that includes those periods is better than none.
		b = a.baseline(p, nil, now)
	}
	return b, now-from >= learnFor && now-began >= learnFor/2 && b.tasks >= baselineTasks
}

// interim returns the baseline from before an accepted change, and whether it has enough tasks. The other tools
// are judged against it while the new baseline is learnt.
func (e *Engine) interim(d *Detector, a *AgentState, l *exclusions, now history.Minute) (*baseline, bool) {
	first, _ := a.History.First()
	b := a.baseline(history.Period{From: max(first, l.Before), To: l.From}, e.excludedPeriods(d, a), now)
	return b, b.tasks >= baselineTasks
}

// accepts reports whether the latest accepted change concerned a tool.
func (l *exclusions) accepts(tool record.Tool) bool {
	return slices.ContainsFunc(l.Holds, func(h excludedPeriod) bool { return h.Tool == tool && h.From == h.To && h.To >= l.From })
}

// frozen returns the baseline of an open alert: what came before its onset.
func (e *Engine) frozen(ep *openAlert, a *AgentState, now history.Minute) *baseline {
	return a.baseline(ep.Trend.Baseline, slices.Clone(ep.Trend.Holes), now)
}
