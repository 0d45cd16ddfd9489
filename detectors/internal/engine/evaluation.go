package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// windowLengths are the lengths of the recent windows that are compared with the baseline. The short ones catch large
// changes soon, and the long ones small changes or quiet agents.
var windowLengths = [...]history.Minute{5, 15, 30, 60, 180}

const (
	// PendingStrength is the Strength at which an alert opens as pending. Nobody is told yet, but the baseline stops
	// learning.
	PendingStrength = 0.7
	pendingFor      = 15 * time.Minute
	// The windows after the first quickWindows change slowly and cost the most, so
	// they are judged only every slowStep minutes.
	quickWindows                = 3
	slowStep     history.Minute = 5
	// recoveryWindow is the shortest window that can resolve an alert.
	recoveryWindow history.Minute = 30
	// retireAfter closes the alert of a tool that an active agent no longer calls.
	retireAfter = 24 * time.Hour
	// trendsPerAgent bounds one detector's open statistical alerts on an agent. Beyond it only critical ones are
	// added.
	trendsPerAgent = 10
)

// Ratio is the statistical part of a detector, which compares the last minutes with the agent's baseline.
type Ratio struct {
	// PerTool is set if each tool is judged apart. Otherwise the agent is judged as a whole.
	PerTool bool
	// FollowsWorkload is true if the detector's warnings are usually caused by a change in the mix of tasks.
	FollowsWorkload bool
	// NoProbation is set if a change becomes the baseline only when an operator accepts it, even when a deploy
	// explains it.
	NoProbation bool
	Metrics     []*Metric
	// Judge returns the strongest evidence of a change in one tool's history, or in the whole agent's.
	Judge func(j *Evaluation, row *history.Row) Result
	// Explain says what a result means, given all that has happened since the onset.
	Explain func(j *Evaluation, t Result, since *Comparison) Verdict
}

// Verdict is a statistical detector's account of a change.
type Verdict struct {
	// Severity applies unless a deploy lowers it, or another alert corroborates it.
	Severity record.Severity
	// Sentence becomes the alert's summary. It has no full stop.
	Sentence string
	Measure  record.Measure
	Related  []record.Tool
	evidence []record.Evidence
	// Suspects are the tools whose other alerts make this one critical, if Corroborable is set.
	Suspects     []record.Tool
	Corroborable bool
	// Corroboration describes a second sign of attack that this detector found in its own data, if there is one.
	Corroboration string
	// Reach is the share of tasks that the change shows in, or zero if that is not known.
	Reach float64
	// Extreme is set if the change is so large that it pages even during a deploy.
	Extreme bool
}

// trend is the saved state of a statistical alert: its baseline, and the size of the change, by which its end is
// recognised.
type trend struct {
	// Baseline, less Holes, is what the alert is judged against until it ends.
	Baseline history.Period   `json:"baseline"`
	Holes    []history.Period `json:"holes,omitempty"`
	// Probe names the metric that showed the change most strongly, and Focus is the tool it was measured on.
	Probe    string      `json:"probe,omitempty"`
	Focus    record.Tool `json:"focus,omitzero"`
	Strength float64     `json:"strength,omitempty"`
	// Excess and Spread are the mean and variance by which the change showed in one observation. They determine how
	// many observations are needed to show recovery.
	Excess float64 `json:"excess,omitempty"`
	Spread float64 `json:"spread,omitempty"`
	// Cause names the deploy that coincided with the onset.
	Cause string `json:"cause,omitempty"`
}

// ratioAspect keeps a detector's statistical alert on a tool apart from its event alert on the same tool.
const ratioAspect = "ratio"

// Evaluation is what a statistical detector is given to judge one tool of an agent, or the whole agent, in one
// minute.
type Evaluation struct {
	*Engine
	Detector *Detector
	Agent    *AgentState
	Row      *history.Row
	now      history.Minute
	Base     *baseline
	Windows  []*Comparison
	// after is when the last alert on the same tool ended. Earlier minutes have raised that alert, and may not raise
	// another.
	after              history.Minute
	MinRatio, MinTasks float64
}

// judgeRatios runs every statistical detector over one agent.
func (e *Engine) judgeRatios(a *AgentState, now history.Minute) {
	lengths := windowLengths[:quickWindows]
	if a.stale || now.Floor(slowStep) != a.judgedInFull.Floor(slowStep) {
		lengths, a.judgedInFull = windowLengths[:], now
	}
	// Each window is the one before it and some older minutes.
	var empty history.Sums
	shorter, to := &empty, now
	for i, length := range lengths {
		e.windows[i].Copy(shorter)
		for _, m := range a.History.Minutes(history.Period{From: now - length, To: to}) {
			e.windows[i].Include(m)
		}
		shorter, to = &e.windows[i], now-length
	}
	var windows []*Comparison
	var compared *baseline
	for _, d := range e.registry {
		if d.Ratio == nil {
			continue
		}
		base, ready := e.rolling(d, a, now)
		open, past := e.alerts.counts[detectorAgent{d, a.ID}] > 0, e.exclusions[detectorAgent{d, a.ID}]
		interim := !ready && past != nil && past.From != 0
		if interim {
			base, ready = e.interim(d, a, past, now)
		}
		if ready && base != compared {
			windows, compared = e.comparisons(a, base, now, lengths), base
		}
		rows := a.History.Rows
		if !d.Ratio.PerTool {
			rows = []*history.Row{&a.History.All}
		}
		j := &Evaluation{}
		for _, row := range rows {
			settings := e.Settings(d, a.ID, row.Tool)
			if settings.Off() {
				continue
			}
			*j = Evaluation{
				Engine: e, Detector: d, Agent: a, Row: row, now: now, Base: base, Windows: windows, after: history.Always.From,
				MinRatio: cmp.Or(float64(settings.MinRatio), d.MinRatio),
				MinTasks: cmp.Or(float64(settings.MinTasks), d.MinTasks),
			}
			var ep *openAlert
			if open {
				ep = e.alerts.find(alertKey{d, a.ID, row.Tool, ratioAspect})
			}
			if ep != nil {
				j.Base = e.frozen(ep, a, now)
				j.Windows = e.comparisons(a, j.Base, now, lengths)
			} else if !ready || interim && past.accepts(row.Tool) {
				continue
			}
			j.dropUsedWindows(past, row.Tool)
			j.run(ep)
		}
	}
}

// comparisons pairs the baseline with each window that begins after its end.
func (e *Engine) comparisons(a *AgentState, base *baseline, now history.Minute, lengths []history.Minute) []*Comparison {
	var windows []*Comparison
	for i, length := range lengths {
		if p := (history.Period{From: now - length, To: now}); p.From >= base.To {
			windows = append(windows, compare(a.History, p, &e.windows[i], base.Sums))
		}
	}
	return windows
}

// dropUsedWindows drops the windows that reach back into an earlier alert on the tool.
func (j *Evaluation) dropUsedWindows(past *exclusions, tool record.Tool) {
	if past == nil {
		return
	}
	for _, h := range past.Holds {
		if h.Tool == tool {
			j.after = max(j.after, h.To)
		}
	}
	if i := slices.IndexFunc(j.Windows, func(w *Comparison) bool { return w.period.From < j.after }); i >= 0 {
		j.Windows = j.Windows[:i]
	}
}

// run judges one tool, and moves its alert on: to pending, to firing, to critical, or to resolved.
func (j *Evaluation) run(ep *openAlert) {
	firing := ep != nil && ep.Severity != ""
	if firing && j.resolveIfOver(ep) {
		return
	}
	t := j.Detector.Ratio.Judge(j, j.Row)
	if t.Strength < PendingStrength || !firing && j.recursDaily(t) {
		return
	}
	if !firing {
		if ep = j.begin(ep, t); ep == nil {
			return
		}
	}
	ep.Last = j.Engine.now
	for _, latest := range j.examples(t, ep.LastSeen.Add(1), j.Engine.now) {
		ep.LastSeen, ep.reworded = record.Later(ep.LastSeen, latest.At), true
	}
	// The summary of an alert that is hours old is worked out only every few minutes.
	if t.Strength >= 1 && (j.now-history.MinuteOf(ep.Onset) <= longestGap || j.now == j.Agent.judgedInFull || !firing) {
		j.fire(ep, t)
	}
}

// examples returns recent spans, between from and to, of the tool that a result is about.
func (j *Evaluation) examples(t Result, from, to time.Time) []record.Evidence {
	return j.Agent.examples.of(cmp.Or(j.Row.Tool, t.Row.Tool), t.Metric != nil && t.Metric.OnlyHits, from, to)
}

// begin opens a pending alert, or brings a pending one up to date.
func (j *Evaluation) begin(ep *openAlert, t Result) *openAlert {
	onset := j.onset(t)
	if ep == nil {
		if open := j.alerts.counts[detectorAgent{j.Detector, j.Agent.ID}]; open >= trendsPerAgent {
			if open >= alertsPerAgent+2*trendsPerAgent || t.Strength < 1 ||
				j.Detector.Ratio.Explain(j, t, j.since(onset)).Severity != record.Critical {
				return nil
			}
		}
		ep = j.alerts.open(alertKey{j.Detector, j.Agent.ID, j.Row.Tool, ratioAspect})
		ep.Trend = &trend{Baseline: j.Base.Period, Holes: slices.Clone(j.Base.holes)}
	}
	ep.Onset, ep.ID = onset.Time(), alertID(ep.key(), fmt.Sprint(j.now))
	ep.Trend.Baseline.To = min(ep.Trend.Baseline.To, onset)
	return ep
}

// since compares the baseline with the time from an onset until now, or with the last few hours of that.
func (j *Evaluation) since(onset history.Minute) *Comparison {
	p := history.Period{From: max(onset, j.now-longestGap), To: j.now}
	return compare(j.Agent.History, p, j.Agent.History.Sum(p, nil), j.Base.Sums)
}

// fire sets an alert's severity, summary and evidence.
func (j *Evaluation) fire(ep *openAlert, t Result) {
	onset, trend := history.MinuteOf(ep.Onset), ep.Trend
	since := j.since(onset)
	v := j.Detector.Ratio.Explain(j, t, since)
	// The first few tasks may be too few to show a new version.
	if ep.Severity == "" || trend.Cause == "" && ep.Judged != record.Critical && j.now.Time().Sub(ep.Onset) <= lookAhead {
		trend.Cause = j.deploy(t, onset, v)
	}
	if trend.Cause == "" && ep.Judged != record.Critical {
		trend.Cause = j.announced(j.Agent.ID, ep.Onset)
	}
	severity, remark := v.Severity, ""
	if trend.Cause != "" {
		remark = "this coincides with " + trend.Cause
		if !v.Extreme && severity == record.Critical {
			severity = record.Warning
		}
	}
	if v.Corroborable {
		if other := cmp.Or(j.corroboration(ep, v.Suspects, HasTaskTypes(since)), v.Corroboration); other != "" {
			severity, remark = record.Critical, joinRemarks(remark, other)
		}
	}
	// The summary describes the change at its strongest, and is not rewritten as it fades.
	if severity.Rank() > ep.Judged.Rank() ||
		severity == ep.Judged && (t.Strength > 1.25*trend.Strength || remark != "" && ep.Summary == ep.Sentence+".") {
		ep.setSummary(v.Sentence, remark)
		ep.Related, ep.Measure = v.Related, &v.Measure
		ep.Evidence = slices.Concat(v.evidence, j.examples(t, ep.Onset, j.now.Time()))
		ep.Evidence = ep.Evidence[:min(len(ep.Evidence), maxEvidence)]
		trend.Strength = t.Strength
		if t.Metric != nil {
			s := t.Metric.Measure(since, t.Row)
			if t.Metric.Excess(s) <= 0 {
				s = t.Shift
			}
			trend.Probe, trend.Focus, trend.Excess, trend.Spread = t.Metric.Name, t.Row.Tool, t.Metric.Excess(s), s.Spread
		}
	}
	j.setSeverity(ep, severity)
}

func joinRemarks(a, b string) string {
	if a == "" {
		return b
	}
	return a + ", but " + b
}
