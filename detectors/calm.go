package detectors

import (
	"math"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
)

// settled closes a firing episode if it is over, and reports whether it did.
func (j *judging) settled(ep *episode) bool {
	now := j.Engine.now
	switch {
	case j.ended(now):
		return false
	case j.calm(ep):
		j.close(ep, "")
	case j.servedProbation(ep):
		j.close(ep, "its probation is over, and it is the new baseline")
		j.lesson(ep.detector, ep.Agent).restart(ep.Tool, ep.Onset, ep.FiredAt, j.now)
	case j.detector.ratio.perTool && now.Sub(ep.Last) >= retireAfter && shown(j.agent.history.Sum(history.Period{From: j.now - history.Day, To: j.now}, nil), j.row, history.Tasks) == 0:
		j.close(ep, "the tool has not been called for a day")
	default:
		return false
	}
	return true
}

// calm reports whether there is evidence that a change is over. The mere lack of
// evidence that it goes on is not enough.
func (j *judging) calm(ep *episode) bool {
	trend, onset := ep.Trend, history.MinuteOf(ep.Onset)
	i := slices.IndexFunc(j.detector.ratio.probes, func(p *probe) bool { return p.name == trend.Probe })
	if i < 0 {
		return j.Engine.now.Sub(ep.Last) >= time.Duration(calmFor)*time.Minute
	}
	p, focus := j.detector.ratio.probes[i], j.row
	if trend.Focus != j.row.Tool {
		focus = j.agent.history.Row(trend.Focus)
		// A tool that is no longer called inflates nothing, though it may be one that lost all its calls.
		if focus == nil || !p.falls && len(j.windows) == len(windowLengths) && shown(j.windows[len(j.windows)-1].now, focus, history.Tasks) == 0 {
			return j.Engine.now.Sub(ep.Last) >= time.Duration(calmFor)*time.Minute
		}
	}
	windows := j.windows
	// A quiet agent needs longer than any window to show that it is well.
	if rest := (history.Period{From: history.MinuteOf(ep.Last), To: j.now}); rest.To-rest.From > slices.Max(windowLengths[:]) && j.now == j.agent.judgedInFull {
		windows = append(slices.Clip(windows), compare(j.agent.history, rest, j.agent.history.Sum(rest, nil), j.base.sums))
	}
	const sigmas = 4.5
	for i, w := range windows {
		if w.period.To-w.period.From < calmFor || w.period.From <= onset {
			continue
		}
		s := p.measure(w, focus)
		fall := trend.Excess - p.excess(s)
		if s.N < j.minTasks || fall < 0.75*trend.Excess || fall < sigmas*math.Sqrt(trend.Spread*j.dispersion(p, focus)/s.N) {
			continue
		}
		recent := *j
		recent.windows = windows[:i+1]
		return j.detector.ratio.judge(&recent, j.row).strength < pendingStrength
	}
	return false
}
