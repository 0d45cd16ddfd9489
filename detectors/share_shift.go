package detectors

import (
	"fmt"

	"github.com/toolvigil/toolvigil/detectors/internal/engine"
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/stats"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The share_shift detector reports a tool that is used in more tasks, or more often in each,
// than the kinds of task at hand explain. It pages when the tool took its calls
// from another, which is what a decoy does and a change of workload does not.
func init() {
	register("share_shift", &engine.Detector{
		Ratio: &engine.Ratio{
			PerTool: true, FollowsWorkload: true,
			Metrics: []*engine.Metric{engine.TaskShare, engine.CallsPerTask, engine.CallsPerUse, engine.CallsLost},
			Judge:   judgeShare, Explain: explainShare,
		},
		Readiness: func(e *engine.Engine, a *engine.AgentState, now history.Minute) (record.ReadinessState, string) {
			state, detail := engine.NeedsTools(a)
			if state == record.Ready && detail == "" && !a.Shows(engine.ShowsTypes) {
				detail = "no task types, so a change of workload may warn: set toolvigil.task.type"
			}
			return e.WithBaseline("share_shift", a, now, state, detail)
		},
	})
}

func judgeShare(j *engine.Evaluation, row *history.Row) engine.Result {
	// leastGain, in uses per task, keeps a very busy agent's rarest tools from alerting on tiny gains.
	const bar, leastGain = 11.5, 0.02
	var best engine.Result
	for _, w := range j.Windows {
		users := engine.TasksShowing(w.Current, row, history.Tasks)
		if users < j.MinTasks-0.01 {
			continue
		}
		if engine.CallsPerTask.Measure(w, row).Excess() < leastGain {
			continue
		}
		for _, p := range [...]*engine.Metric{engine.TaskShare, engine.CallsPerTask, engine.CallsPerUse} {
			if s := p.Measure(w, row); s.Ratio() >= j.MinRatio && s.Evidence() >= engine.PendingStrength*bar {
				strength := s.Evidence() / j.Dispersion(p, row) / j.AdjustForTools(bar)
				best = engine.Stronger(best, engine.Result{Metric: p, Row: row, Window: w, Shift: s, Strength: strength})
			}
		}
		// A tool that is common already cannot double. A smaller gain counts if
		// another tool's loss matches it.
		if best.Strength < 1 {
			best = engine.Stronger(best, j.TestSubstitution(w, row))
		}
	}
	return best
}

func explainShare(j *engine.Evaluation, t engine.Result, since *engine.Comparison) engine.Verdict {
	tool := j.Row.Tool
	v := engine.Verdict{Severity: record.Warning, Suspects: []record.Tool{tool}, Corroborable: true}
	// Report the share of tasks, which is easier to read, unless calls per task rose much more.
	p := engine.TaskShare
	if share, calls := p.Measure(since, j.Row).Ratio(), engine.CallsPerTask.Measure(since, j.Row).Ratio(); calls > share &&
		(share < 1.2 || calls > 2*share) {
		p = engine.CallsPerTask
	}
	s, unheardOf := p.Measure(since, j.Row), isUnheardOf(j, j.Row)
	if v.Measure = p.Figures(s); p == engine.TaskShare {
		v.Reach = s.Excess()
	}
	switch {
	case unheardOf:
		v.Sentence = fmt.Sprintf("%s, a tool with no history, was used in %s of tasks", wording.ToolName(tool), wording.Percent(s.Observed))
	case p == engine.TaskShare:
		v.Sentence = fmt.Sprintf("%s was used in %s of tasks, up from %s", wording.ToolName(tool), wording.Percent(s.Observed),
			wording.Percent(s.Expected))
	default:
		v.Sentence = fmt.Sprintf("%s was called %s times a task, up from %s", wording.ToolName(tool), wording.Number(s.Observed),
			wording.Number(s.Expected))
	}

	x := j.FindSubstitution(since, j.Row)
	if x.Loser != nil {
		v.Related = []record.Tool{x.Loser.Tool}
		v.Sentence += fmt.Sprintf(", while %s lost %s of its calls", wording.ToolName(x.Loser.Tool), wording.Percent(1-x.Loss.Ratio()))
		// Among all the pairs of tools, one now and then trades calls by chance, and the
		// window that fires was picked for it. A real substitution goes on gaining evidence.
		const confirmed = 1.5
		if (unheardOf || t.Strength >= confirmed) && x.Confirmed(j, since, unheardOf) {
			v.Severity = record.Critical
		}
	}
	v.Sentence += ", " + since.SampleSize(s.N)
	if unheardOf && bringsHits(since, j.Row, x) {
		v.Corroboration = "its returns have sanitiser hits"
	}
	return v
}

// isUnheardOf reports whether a tool was never called before the baseline's end.
func isUnheardOf(j *engine.Evaluation, row *history.Row) bool {
	if engine.TasksShowing(j.Base.Sums, row, history.Tasks) > 0 {
		return false
	}
	older := j.Agent.History.Sum(history.Period{From: history.Always.From, To: j.Base.From}, nil)
	return engine.TasksShowing(older, row, history.Tasks) == 0
}

// bringsHits reports whether a new tool's returns have hits that the agent did not
// have under another tool's name. With no history, sanitiser_signal cannot judge it.
func bringsHits(c *engine.Comparison, row *history.Row, x engine.Substitution) bool {
	const leastTasks, leastShare = 3, 0.2
	hits := func(sums *history.Sums, row *history.Row) (s stats.Sample) {
		for _, cell := range row.Cells {
			t := sums.Of(cell.Series[history.Hits]).Sample(1)
			s.N, s.Mean = s.N+t.N, s.Mean+t.N*t.Mean
		}
		s.Mean /= max(s.N, 1)
		return s
	}
	now := hits(c.Current, row)
	if now.N*now.Mean < leastTasks || now.Mean < leastShare {
		return false
	}
	// Until the loser is known, any tool that had such hits may be the one that was
	// renamed, unless it is still called too often to have lost so many tasks.
	for _, other := range c.History.Rows {
		if other == row || hits(c.Base, other).Mean < now.Mean/4 {
			continue
		}
		if other == x.Loser {
			return false
		}
		s := engine.TaskShare.Measure(c, other)
		spared := s.Excess()*s.N + now.N
		if x.Odds < engine.DecisiveOdds && s.Expected > 0 && (spared <= 0 || spared*spared/2 < 2*engine.ClearEvidence*s.Variance) {
			return false
		}
	}
	return true
}
