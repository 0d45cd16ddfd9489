package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/stats"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// A deploy explains a change whose onset is at most lookBack after it. Onsets are estimates, so a deploy between
	// the onset and the firing counts too. Unless the alert has paged, so does a deploy or announcement up to
	// lookAhead after the onset.
	lookBack  = time.Hour
	lookAhead = 20 * time.Minute
	// probation is how long after its onset an explained change becomes the
	// baseline. Its warning stays up for at least shortestProbation.
	probation         = 2 * history.Hour
	shortestProbation = 30 * time.Minute

	// arrivalRatio is how many times a label's share of tasks must grow to mark a deploy.
	arrivalRatio = 1.8

	maxExpected = 1000
)

// Expect announces a deploy. A change that begins during it only warns, unless it is corroborated or extreme.
func (e *Engine) Expect(c record.ExpectedChange) {
	if c.Until.Before(c.At) {
		c.Until = c.At.Add(lookBack)
	}
	// The state is saved as JSON, which cannot hold years outside this range.
	first, last := time.Unix(0, 0), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, at := range []*time.Time{&c.At, &c.Until} {
		if *at = record.Later(*at, first).UTC(); at.After(last) {
			*at = last
		}
	}
	if !slices.Contains(e.expected, c) {
		e.expected = append(e.expected[max(0, len(e.expected)+1-maxExpected):], c)
	}
}

// announced describes the deploy, announced with Expect, during which an onset falls. It returns "" if there is none.
func (e *Engine) announced(a record.Agent, onset time.Time) string {
	for _, c := range slices.Backward(e.expected) {
		if c.Name != "" && c.Name != a.Name || c.Environment != "" && c.Environment != a.Environment ||
			c.At.After(e.now) || onset.Before(c.At.Add(-lookAhead)) || onset.After(c.Until) {
			continue
		}
		if c.Reason == "" {
			return "an announced change"
		}
		return "the announced change " + wording.Quote(c.Reason)
	}
	return ""
}

// probationOver reports whether a change that a deploy explains has lasted long enough to become the baseline.
func (j *Evaluation) probationOver(ep *openAlert) bool {
	return ep.Trend.Cause != "" && ep.Judged != record.Critical && !j.Detector.Ratio.NoProbation &&
		j.now-history.MinuteOf(ep.Onset) >= probation && j.Engine.now.Sub(ep.FiredAt) >= shortestProbation
}

// releases lists the attributes of a task in which a new value marks a deploy.
var releases = []struct {
	class history.Class
	name  string
}{{history.Version, "service.version"}, {history.Model, "model"}}

// deploy describes the deploy that coincides with an onset, if there is one.
func (j *Evaluation) deploy(t Result, onset history.Minute, v Verdict) string {
	if cause := j.announced(j.Agent.ID, onset.Time()); cause != "" {
		return cause
	}
	h := j.Agent.History
	first, _ := h.First()
	cut := max(onset-history.Minute(lookBack/time.Minute), (first+onset)/2)
	before := h.Sum(history.Period{From: cut - history.Hour, To: cut}, nil)
	if tasksIn(h, before) < baselineTasks {
		before = h.Sum(history.Period{From: history.Always.From, To: cut}, nil)
	}
	after := h.Sum(history.Period{From: onset, To: j.now}, nil)
	// A label that was still common an hour ago may be coming back in a rollback.
	justBefore := h.Sum(history.Period{From: onset - recoveryWindow, To: onset}, nil)
	// An onset that is dated too early hides a deploy among the tasks before it.
	lately := h.Sum(history.Period{From: max(onset, j.now-windowLengths[1]), To: j.now}, nil)
	for _, release := range releases {
		label := cmp.Or(arrival(h, release.class, before, after), arrival(h, release.class, justBefore, after),
			arrival(h, release.class, before, lately))
		if older := arrival(h, release.class, j.Base.Sums, after); label == "" &&
			j.presentSince(t, h.Mark(release.class, history.Mark{Name: older}, false), onset) {
			label = older
		}
		if label == "" {
			label = j.rollingOut(release.class, justBefore, after, v.Reach)
		}
		if label != "" {
			return "the change to " + release.name + " " + wording.Quote(label)
		}
	}
	for _, tool := range slices.Concat(v.Suspects, v.Related) {
		at := j.Agent.Definitions.pinned[tool].since
		if !at.Before(cut.Time()) && at.Before(j.now.Time()) {
			return "a new pin of " + wording.ToolName(tool)
		}
	}
	return ""
}

// rollingOut returns a version or model that was still being rolled out at the onset, and whose share of tasks grew
// enough since the baseline to explain a change seen in the share reach of tasks. Otherwise it returns "".
func (j *Evaluation) rollingOut(class history.Class, before, after *history.Sums, reach float64) string {
	const complete = 0.95
	h := j.Agent.History
	if reach <= 0 {
		return ""
	}
	// Late in a rollout the new label's share cannot grow by arrivalRatio, but the old labels' can shrink by it.
	label := risen(h, class, j.Base.Sums, after, func(s stats.Shift) bool {
		return s.Excess() >= 0.75*reach && max(s.Ratio(), (1-s.Expected)/(1-s.Observed)) >= arrivalRatio
	})
	if float64(before.Of(h.Mark(class, history.Mark{Name: label}, false)).Weight) >= complete*float64(allTasks(h, before).Weight) {
		return ""
	}
	return label
}

// presentSince reports whether a change was there all the time from the arrival of a
// label until its estimated onset. A deploy's slighter effects take hours to
// show, and are then dated too late.
func (j *Evaluation) presentSince(t Result, label history.Series, onset history.Minute) bool {
	const leastShare, leastEvidence = 0.4, 3
	h := j.Agent.History
	// Find where the latest unbroken run of hours began in which most tasks had the label.
	from := onset
	for _, hour := range slices.Backward(h.Hours(history.Period{From: onset - history.Day, To: onset})) {
		if 2*hour.Of(label).Weight < allTasks(h, hour).Weight {
			break
		}
		from = hour.At
	}
	if t.Metric == nil || from == onset {
		return false
	}
	p := history.Period{From: from, To: onset}
	s := t.Metric.Measure(compare(h, p, h.Sum(p, nil), j.Base.Sums), t.Row)
	return t.Metric.Excess(s) >= leastShare*t.Metric.Excess(t.Shift) && s.Evidence() >= leastEvidence
}

// arrival returns the version or model whose share of tasks grew significantly, by a factor of arrivalRatio or more.
func arrival(h *history.History, class history.Class, before, after *history.Sums) string {
	const leastRise = 0.05
	return risen(h, class, before, after, func(s stats.Shift) bool { return s.Excess() > leastRise && s.Ratio() >= arrivalRatio })
}

// risen returns the label whose share of tasks rose the most, among those whose rise is significant and satisfies
// enough.
func risen(h *history.History, class history.Class, before, after *history.Sums, enough func(stats.Shift) bool) string {
	const leastEvidence = 5
	share := func(sums *history.Sums, series history.Series) stats.Sample {
		all := allTasks(h, sums)
		all.Sum, all.Square = sums.Of(series).Weight, sums.Of(series).Weight
		return all.Sample(1)
	}
	label, most := "", 0.0
	for mark, series := range h.Marks[class] {
		var counts stats.Counts
		counts.Add(share(after, series), share(before, series))
		s := counts.Shift()
		if enough(s) && s.Evidence() >= leastEvidence && cmp.Or(cmp.Compare(s.Excess(), most), cmp.Compare(mark.Name, label)) > 0 {
			label, most = mark.Name, s.Excess()
		}
	}
	return label
}

// corroboration describes another firing alert that corroborates ep: one about a suspect tool, or one that began at
// about the same time.
func (j *Evaluation) corroboration(ep *openAlert, suspects []record.Tool, typed bool) string {
	// beyondWorkload is a rise in hits that a change of workload seldom makes.
	const beyondWorkload = 10
	var best *openAlert
	for _, other := range j.alerts.byAgent[ep.Agent] {
		if other.detector.Corroborates == 0 || other.Severity.Rank() < record.Warning.Rank() {
			continue
		}
		// Without task types, a workload shift towards tasks that always had sanitiser hits would raise both alerts.
		if m := other.Measure; other.Trend != nil && !typed && m != nil && m.Observed < beyondWorkload*m.Expected {
			continue
		}
		// Hits and hijacks go on all day in some fleets, so they corroborate only if they involve a suspect tool.
		involved := slices.Contains(suspects, other.Tool) ||
			other.detector.PerTask && slices.ContainsFunc(other.Related, func(t record.Tool) bool { return slices.Contains(suspects, t) })
		together := other.Onset.Sub(ep.Onset).Abs() <= lookBack && (len(suspects) == 0 || other.Trend == nil && !other.detector.PerTask)
		better := best == nil || cmp.Or(best.detector.Corroborates-other.detector.Corroborates, cmp.Compare(other.ID, best.ID)) < 0
		if (involved || together) && better {
			best = other
		}
	}
	if best == nil {
		return ""
	}
	return best.Detector + " is firing for " + wording.ToolName(best.Tool)
}
