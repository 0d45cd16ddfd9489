package detectors

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// windowLengths are the stretches that are compared with the baseline. The short
// ones catch large changes soon, and the long ones small changes or quiet agents.
var windowLengths = [...]history.Minute{5, 15, 30, 60, 180}

const (
	// pendingStrength is the share of the evidence needed to fire at which an
	// episode opens as pending, and the baseline stops learning.
	pendingStrength = 0.7
	pendingFor      = 15 * time.Minute
	// The windows after the first quickWindows change slowly and cost the most, so
	// they are judged only every slowStep minutes.
	quickWindows                = 3
	slowStep     history.Minute = 5
	// calmFor is the shortest window that can resolve an alert.
	calmFor history.Minute = 30
	// retireAfter closes the alert of a tool that an active agent no longer calls.
	retireAfter = 24 * time.Hour
	// trendsPerAgent bounds one detector's open ratio alerts, and twice that its pages.
	trendsPerAgent = 10
)

// ratio describes a detector that compares with a baseline.
type ratio struct {
	// perTool detectors judge each tool's row, and the others the whole agent's.
	perTool bool
	// followsWorkload is true if the usual cause of a warning is the mix of work.
	followsWorkload bool
	// noProbation is true if only an operator can make a change normal, deploy or not.
	noProbation bool
	probes      []*probe
	// judge returns the strongest sign of trouble in a row.
	judge func(j *judging, row *history.Row) trial
	// explain says what a trial means, given all that has happened since the onset.
	explain func(j *judging, t trial, since *comparison) verdict
}

// verdict is a ratio detector's account of a change.
type verdict struct {
	// severity holds if there is neither a deploy nor corroboration.
	severity record.Severity
	// sentence has no full stop.
	sentence string
	measure  record.Measure
	related  []record.Tool
	evidence []record.Evidence
	// suspects are the tools whose other alerts corroborate this one. Without
	// corroborable, nothing does.
	suspects     []record.Tool
	corroborable bool
	// corroboration is what the detector found by itself, if anything.
	corroboration string
	// reach is the share of tasks that the change shows in, or zero if that is not known.
	reach float64
	// extreme changes page even during a deploy.
	extreme bool
}

// trend is what an episode remembers of a ratio.
type trend struct {
	// Baseline, less Holes, is what the episode is judged against until it ends.
	Baseline history.Period   `json:"baseline"`
	Holes    []history.Period `json:"holes,omitempty"`
	// Probe showed the change most strongly, in the row of Focus.
	Probe    string      `json:"probe,omitempty"`
	Focus    record.Tool `json:"focus,omitzero"`
	Strength float64     `json:"strength,omitempty"`
	// Excess and Spread are the mean and variance by which the change showed in
	// one observation. They say how many it takes to see that it is over.
	Excess float64 `json:"excess,omitempty"`
	Spread float64 `json:"spread,omitempty"`
	// Cause names the deploy that coincided with the onset.
	Cause string `json:"cause,omitempty"`
}

// ratioAspect sets a detector's ratio apart from its facts about the same tool.
const ratioAspect = "ratio"

// judging is one detector's look at one subject.
type judging struct {
	*Engine
	detector *detector
	agent    *agent
	row      *history.Row
	now      history.Minute
	base     *baseline
	windows  []*comparison
	// after is the end of the subject's last alert. Older evidence is spent.
	after              history.Minute
	minRatio, minTasks float64
}

// judgeRatios runs every ratio detector over one agent.
func (e *Engine) judgeRatios(a *agent, now history.Minute) {
	lengths := windowLengths[:quickWindows]
	if a.stale || now.Floor(slowStep) != a.judgedInFull.Floor(slowStep) {
		lengths, a.judgedInFull = windowLengths[:], now
	}
	// Each window is the one before it and some older minutes.
	var empty history.Sums
	shorter, to := &empty, now
	for i, length := range lengths {
		e.windows[i].Copy(shorter)
		for _, m := range a.history.Minutes(history.Period{From: now - length, To: to}) {
			e.windows[i].Include(m)
		}
		shorter, to = &e.windows[i], now-length
	}
	var windows []*comparison
	var compared *baseline
	for _, d := range e.registry {
		if d.ratio == nil {
			continue
		}
		base, ready := e.rolling(d, a, now)
		open, past := e.episodes.counts[lessonKey{d, a.id}] > 0, e.lessons[lessonKey{d, a.id}]
		interim := !ready && past != nil && past.From != 0
		if interim {
			base, ready = e.interim(d, a, past, now)
		}
		if ready && base != compared {
			windows, compared = e.comparisons(a, base, now, lengths), base
		}
		rows := a.history.Rows
		if !d.ratio.perTool {
			rows = []*history.Row{&a.history.All}
		}
		j := &judging{}
		for _, row := range rows {
			settings := e.settings(d, a.id, row.Tool)
			if settings.Off() {
				continue
			}
			*j = judging{
				Engine: e, detector: d, agent: a, row: row, now: now, base: base, windows: windows, after: history.Always.From,
				minRatio: cmp.Or(float64(settings.MinRatio), d.MinRatio),
				minTasks: cmp.Or(float64(settings.MinTasks), d.MinTasks),
			}
			var ep *episode
			if open {
				ep = e.episodes.find(subject{d, a.id, row.Tool, ratioAspect})
			}
			if ep != nil {
				j.base = e.frozen(ep, a, now)
				j.windows = e.comparisons(a, j.base, now, lengths)
			} else if !ready || interim && past.accepts(row.Tool) {
				continue
			}
			j.spend(past, row.Tool)
			j.run(ep)
		}
	}
}

// comparisons sets the windows that begin after a baseline against it.
func (e *Engine) comparisons(a *agent, base *baseline, now history.Minute, lengths []history.Minute) []*comparison {
	var windows []*comparison
	for i, length := range lengths {
		if p := (history.Period{From: now - length, To: now}); p.From >= base.To {
			windows = append(windows, compare(a.history, p, &e.windows[i], base.sums))
		}
	}
	return windows
}

// spend drops the windows that reach back into an earlier alert on the tool.
func (j *judging) spend(past *lesson, tool record.Tool) {
	if past == nil {
		return
	}
	for _, h := range past.Holds {
		if h.Tool == tool {
			j.after = max(j.after, h.To)
		}
	}
	if i := slices.IndexFunc(j.windows, func(w *comparison) bool { return w.period.From < j.after }); i >= 0 {
		j.windows = j.windows[:i]
	}
}

// run moves one subject along: to pending, to firing, to a page, or to resolved.
func (j *judging) run(ep *episode) {
	firing := ep != nil && ep.Severity != ""
	if firing && j.settled(ep) {
		return
	}
	t := j.detector.ratio.judge(j, j.row)
	if t.strength < pendingStrength || !firing && j.habitual(t) {
		return
	}
	if !firing {
		if ep = j.begin(ep, t); ep == nil {
			return
		}
	}
	ep.Last = j.Engine.now
	for _, latest := range j.agent.examples.of(cmp.Or(j.row.Tool, t.row.Tool), t.probe != nil && t.probe.onlyHits, ep.LastSeen.Add(1), j.Engine.now) {
		ep.LastSeen, ep.retold = record.Later(ep.LastSeen, latest.At), true
	}
	// A long alert is retold less often.
	if t.strength >= 1 && (j.now-history.MinuteOf(ep.Onset) <= longestGap || j.now == j.agent.judgedInFull || !firing) {
		j.fire(ep, t)
	}
}

// begin opens a pending episode, or brings a pending one up to date.
func (j *judging) begin(ep *episode, t trial) *episode {
	onset := j.onset(t)
	if ep == nil {
		if open := j.episodes.counts[lessonKey{j.detector, j.agent.id}]; open >= trendsPerAgent {
			if open >= alertsPerAgent+2*trendsPerAgent || t.strength < 1 || j.detector.ratio.explain(j, t, j.since(onset)).severity != record.Critical {
				return nil
			}
		}
		ep = j.episodes.open(subject{j.detector, j.agent.id, j.row.Tool, ratioAspect})
		ep.Trend = &trend{Baseline: j.base.Period, Holes: slices.Clone(j.base.holes)}
	}
	ep.Onset, ep.ID = onset.Time(), alertID(ep.subject(), fmt.Sprint(j.now))
	ep.Trend.Baseline.To = min(ep.Trend.Baseline.To, onset)
	return ep
}

// since compares the time from an onset until now, or its last hours.
func (j *judging) since(onset history.Minute) *comparison {
	p := history.Period{From: max(onset, j.now-longestGap), To: j.now}
	return compare(j.agent.history, p, j.agent.history.Sum(p, nil), j.base.sums)
}

// fire gives an episode its severity and its words.
func (j *judging) fire(ep *episode, t trial) {
	onset, trend := history.MinuteOf(ep.Onset), ep.Trend
	since := j.since(onset)
	v := j.detector.ratio.explain(j, t, since)
	// The first few tasks may be too few to show a new version.
	if ep.Severity == "" || trend.Cause == "" && ep.Judged != record.Critical && j.now.Time().Sub(ep.Onset) <= lookAhead {
		trend.Cause = j.deploy(t, onset, v)
	}
	if trend.Cause == "" && ep.Judged != record.Critical {
		trend.Cause = j.announced(j.agent.id, ep.Onset)
	}
	severity, remark := v.severity, ""
	if trend.Cause != "" {
		remark = "this coincides with " + trend.Cause
		if !v.extreme && severity == record.Critical {
			severity = record.Warning
		}
	}
	if v.corroborable {
		if other := cmp.Or(j.corroboration(ep, v.suspects, typed(since)), v.corroboration); other != "" {
			severity, remark = record.Critical, joinRemarks(remark, other)
		}
	}
	// The words are those of the strongest evidence, not of a fading tail.
	if severity.Rank() > ep.Judged.Rank() || severity == ep.Judged && (t.strength > 1.25*trend.Strength || remark != "" && ep.Summary == ep.Sentence+".") {
		ep.tell(v.sentence, remark)
		ep.Related, ep.Measure = v.related, &v.measure
		ep.Evidence = slices.Concat(v.evidence, j.agent.examples.of(cmp.Or(j.row.Tool, t.row.Tool), t.probe != nil && t.probe.onlyHits, ep.Onset, j.now.Time()))
		ep.Evidence = ep.Evidence[:min(len(ep.Evidence), maxEvidence)]
		trend.Strength = t.strength
		if t.probe != nil {
			s := t.probe.measure(since, t.row)
			if t.probe.excess(s) <= 0 {
				s = t.shift
			}
			trend.Probe, trend.Focus, trend.Excess, trend.Spread = t.probe.name, t.row.Tool, t.probe.excess(s), s.Spread
		}
	}
	j.grade(ep, severity)
}

func joinRemarks(a, b string) string {
	if a == "" {
		return b
	}
	return a + ", but " + b
}
