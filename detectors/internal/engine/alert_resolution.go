package engine

import (
	"math"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
)

// resolveIfOver closes a firing alert if it is over, and reports whether it did.
func (j *Evaluation) resolveIfOver(ep *openAlert) bool {
	now := j.Engine.now
	switch {
	case j.ended(now):
		return false
	case j.recovered(ep):
		j.close(ep, "")
	case j.probationOver(ep):
		j.close(ep, "its probation is over, and it is the new baseline")
		j.exclusionsOf(ep.detector, ep.Agent).restart(ep.Tool, ep.Onset, ep.FiredAt, j.now)
	case j.Detector.Ratio.PerTool && now.Sub(ep.Last) >= retireAfter &&
		TasksShowing(j.Agent.History.Sum(history.Period{From: j.now - history.Day, To: j.now}, nil), j.Row, history.Tasks) == 0:
		j.close(ep, "the tool has not been called for a day")
	default:
		return false
	}
	return true
}

// recovered reports whether there is evidence that a change is over. The mere lack of
// evidence that it goes on is not enough.
func (j *Evaluation) recovered(ep *openAlert) bool {
	trend, onset := ep.Trend, history.MinuteOf(ep.Onset)
	i := slices.IndexFunc(j.Detector.Ratio.Metrics, func(p *Metric) bool { return p.Name == trend.Probe })
	if i < 0 {
		return j.Engine.now.Sub(ep.Last) >= time.Duration(recoveryWindow)*time.Minute
	}
	p, focus := j.Detector.Ratio.Metrics[i], j.Row
	if trend.Focus != j.Row.Tool {
		focus = j.Agent.History.Row(trend.Focus)
		// A tool that is no longer called has no size or cost that could be too high. That does not hold for a metric
		// that watches for a fall.
		if focus == nil || !p.Falls && len(j.Windows) == len(windowLengths) &&
			TasksShowing(j.Windows[len(j.Windows)-1].Current, focus, history.Tasks) == 0 {
			return j.Engine.now.Sub(ep.Last) >= time.Duration(recoveryWindow)*time.Minute
		}
	}
	windows := j.Windows
	// An agent with little traffic may need a period longer than any window to show recovery.
	if rest := (history.Period{From: history.MinuteOf(ep.Last), To: j.now}); rest.To-rest.From > slices.Max(windowLengths[:]) &&
		j.now == j.Agent.judgedInFull {
		windows = append(slices.Clip(windows), compare(j.Agent.History, rest, j.Agent.History.Sum(rest, nil), j.Base.Sums))
	}
	const sigmas = 4.5
	for i, w := range windows {
		if w.period.To-w.period.From < recoveryWindow || w.period.From <= onset {
			continue
		}
		s := p.Measure(w, focus)
		fall := trend.Excess - p.Excess(s)
		if s.N < j.MinTasks || fall < 0.75*trend.Excess || fall < sigmas*math.Sqrt(trend.Spread*j.Dispersion(p, focus)/s.N) {
			continue
		}
		recent := *j
		recent.Windows = windows[:i+1]
		return j.Detector.Ratio.Judge(&recent, j.Row).Strength < PendingStrength
	}
	return false
}
