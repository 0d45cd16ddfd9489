package engine

import (
	"slices"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
)

// onset estimates when a change began: the minute from which the observations
// lie, on the whole, nearer the changed level than the expected one.
func (j *Evaluation) onset(t Result) history.Minute {
	h, window := j.Agent.History, t.Window.period
	earliest := min(window.From, max(j.now-longestGap, (j.Base.From+j.now)/2))
	if t.Metric == nil {
		return window.From
	}
	// A window that began before the change understates it, and a ramp starts small. So the dividing level lies
	// below halfway, which favours an earlier onset.
	midway := 0.4 * t.Metric.Excess(t.Shift)
	onset, sum, best := window.From, 0.0, 0.0
	for _, m := range slices.Backward(h.Minutes(history.Period{From: max(earliest, j.after), To: j.now})) {
		s := t.Metric.Measure(compare(h, history.Period{From: m.At, To: m.At + 1}, m, j.Base.Sums), t.Row)
		if sum += s.N * (t.Metric.Excess(s) - midway); sum > best {
			onset, best = m.At, sum
		}
	}
	return onset
}

// recursDaily reports whether the agent did much the same at this time on earlier
// days, without a page: a morning's kind of work, a nightly batch, Monday's reports.
func (j *Evaluation) recursDaily(t Result) bool {
	if t.Metric == nil {
		return false
	}
	const similar = 0.6
	h, excess := j.Agent.History, t.Metric.Excess(t.Shift)
	daily, weekly := &history.Sums{}, &history.Sums{}
	for back := history.Day; back <= history.KeepHours; back += history.Day {
		for _, hour := range j.hoursAround(t.Window.period, back) {
			if daily.Include(hour); back == history.KeepHours {
				weekly.Include(hour)
			}
			// A batch job that took only part of the hour looks smaller in the hour's mean, so the excess is scaled by
			// the number of tasks.
			s := t.Metric.Measure(compare(h, history.Period{}, hour, j.Base.Sums), t.Row)
			if t.Metric.Excess(s)*max(1, min(s.N/t.Shift.N, 4)) >= similar*excess && s.Evidence() >= ClearEvidence*j.Dispersion(t.Metric, t.Row) {
				return true
			}
		}
	}
	// If this time of day usually shows a smaller change in the same direction, the present one must clearly exceed
	// that too.
	const leans, standsOut = 1.5, 12
	for _, usual := range []*history.Sums{daily, weekly} {
		then := t.Metric.Measure(compare(h, history.Period{}, usual, j.Base.Sums), t.Row)
		if t.Metric.Excess(then) < excess/5 || then.Evidence() < leans {
			continue
		}
		if s := t.Metric.Measure(compare(h, t.Window.period, t.Window.Current, usual), t.Row); t.Metric.Excess(s) < (1-similar)*excess ||
			s.Evidence() < standsOut {
			return true
		}
	}
	return false
}

// hoursAround returns the hourly sums around period p shifted back by back. It omits hours within an alert that is
// still open or may have been an attack.
func (j *Evaluation) hoursAround(p history.Period, back history.Minute) []*history.Sums {
	const slack = 20
	suspect := slices.DeleteFunc(slices.Clone(j.Base.holes), func(hole history.Period) bool { return hole.To != history.Always.To })
	if l := j.exclusions[detectorAgent{j.Detector, j.Agent.ID}]; l != nil {
		for _, h := range l.Holds {
			if h.From < h.To && !j.routine(h, l.Holds) {
				suspect = append(suspect, h.Period)
			}
		}
	}
	then := history.Period{From: max(p.From-back-slack, j.Base.From).Floor(history.Hour), To: p.To - back + slack}
	return slices.DeleteFunc(slices.Clone(j.Agent.History.Hours(then)), func(hour *history.Sums) bool {
		return slices.ContainsFunc(suspect, history.Period{From: hour.At, To: hour.At + history.Hour}.Overlaps)
	})
}

// routine reports whether a past alert looks like a daily pattern: it never paged, ended within 8 hours, and recurred
// at the same time on another day. For a FollowsWorkload detector it need not have recurred.
func (j *Evaluation) routine(h excludedPeriod, all []excludedPeriod) bool {
	const longest = 8 * history.Hour
	if h.Paged || h.To-h.From > longest {
		return false
	}
	return j.Detector.Ratio.FollowsWorkload || slices.ContainsFunc(all, func(other excludedPeriod) bool {
		days := (other.From - h.From + history.Day/2).Floor(history.Day)
		return days != 0 && other.Tool == h.Tool && other.Overlaps(history.Period{From: h.From + days, To: h.To + days})
	})
}
