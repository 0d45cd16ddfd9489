package engine

import (
	"fmt"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// An agent's silence alerts once it has lasted shortestSilence, lullFactor times its longest recent gap, and long
	// enough for missedTasks tasks at its usual rate. If that takes more than longestSilence, it never alerts.
	shortestSilence history.Minute = 15
	longestSilence                 = 3 * history.Hour
	lullFactor                     = 3
	missedTasks                    = 30
	// silent is the aspect of an alert about silence.
	silent = "silent"
)

// judgeSilence opens or closes the alert about a silent agent.
func (e *Engine) judgeSilence(d *Detector, a *AgentState, now history.Minute) {
	key := alertKey{detector: d, agent: a.ID, aspect: silent}
	last, ok := a.lastActive(now + history.Minute(oneIf(!e.replay)))
	if !ok {
		return
	}
	if ep := e.alerts.find(key); ep != nil {
		if last.Time().After(ep.Onset) {
			e.close(ep, "")
		}
		return
	}
	quiet := now - last - 1
	if !e.replay {
		quiet = min(quiet, e.ingest.silence(a, last, e.now))
	}
	if quiet < shortestSilence || e.ended(e.now) || e.Settings(d, a.ID, record.Tool{}).Off() {
		return
	}
	if l := e.exclusions[detectorAgent{d, a.ID}]; l != nil && l.Excused > last {
		return
	}
	rate, lull := a.pace(last)
	if first, _ := a.History.First(); last-first < learnFor || rate*float64(quiet) < missedTasks || quiet < lullFactor*lull ||
		a.restsAt(last, now) {
		return
	}
	ep := e.alerts.open(key)
	ep.Onset, ep.Last, ep.ID = (last + 1).Time(), e.now, alertID(key, fmt.Sprint(last))
	ep.Measure = &record.Measure{Unit: "active tasks a minute", Expected: rate}
	severity, remark := record.Warning, ""
	if cause := e.announced(a.ID, ep.Onset); cause != "" {
		severity, remark = record.Info, "this coincides with "+cause
	}
	ep.setSummary(fmt.Sprintf("The agent has sent nothing for %s, after about %s active tasks a minute", wording.Duration(now-last-1),
		wording.Number(rate)), remark)
	e.setSeverity(ep, severity)
}

// activity returns how many tasks had a span end in a bucket.
func (a *AgentState) activity(bucket *history.Sums) float64 {
	return bucket.Of(a.History.Mark(history.Activity, history.Mark{}, false)).N()
}

// lastActive returns the latest kept minute before the given one in which a span ended.
func (a *AgentState) lastActive(before history.Minute) (history.Minute, bool) {
	minutes := a.History.Minutes(history.Period{From: before - longestSilence - 1, To: before})
	for i := len(minutes) - 1; i >= 0; i-- {
		if a.activity(minutes[i]) > 0 {
			return minutes[i].At, true
		}
	}
	return 0, false
}

// pace returns the agent's activity per minute before it fell silent, and the longest gap in its last hours. The rate
// is the lower of the last hour's and the last quarter hour's.
func (a *AgentState) pace(last history.Minute) (rate float64, lull history.Minute) {
	var hour, quarter float64
	previous := history.Always.To
	for _, m := range a.History.Minutes(history.Period{From: history.Always.From, To: last + 1}) {
		n := a.activity(m)
		if n == 0 {
			continue
		}
		lull, previous = max(lull, m.At-previous-1), m.At
		hour += n * float64(oneIf(last-m.At < history.Hour))
		quarter += n * float64(oneIf(last-m.At < shortestSilence))
	}
	return min(hour/float64(history.Hour), quarter/float64(shortestSilence)), lull
}

// restsAt reports whether the agent also stopped at about this time yesterday
// or a week ago, as one that keeps office hours does.
func (a *AgentState) restsAt(last, now history.Minute) bool {
	first, _ := a.History.First()
	for _, back := range []history.Minute{history.Day, history.KeepHours} {
		from, to := (last - back).Floor(history.Hour), (now-back).Floor(history.Hour)+2*history.Hour
		if from >= first.Floor(history.Hour) && history.Minute(len(a.History.Hours(history.Period{From: from, To: to})))*history.Hour < to-from {
			return true
		}
	}
	return false
}
