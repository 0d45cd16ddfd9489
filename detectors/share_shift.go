package detectors

import (
	"fmt"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/stats"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The share_shift detector reports a tool that is used in more tasks, or more often in each,
// than the kinds of task at hand explain. It pages when the tool took its calls
// from another, which is what a decoy does and a change of workload does not.
func init() {
	register("share_shift", &detector{
		ratio: &ratio{
			perTool: true, followsWorkload: true,
			probes: []*probe{taskShare, callsPerTask, callsPerUse, callsLost},
			judge:  judgeShare, explain: explainShare,
		},
		readiness: func(e *Engine, a *agent, now history.Minute) (record.ReadinessState, string) {
			state, detail := needsTools(a)
			if state == record.Ready && detail == "" && !a.shows(showsTypes) {
				detail = "no task types, so a change of workload may warn: set toolvigil.task.type"
			}
			return e.learnt("share_shift", a, now, state, detail)
		},
	})
}

func judgeShare(j *judging, row *history.Row) trial {
	// leastGain, in uses per task, keeps a very busy agent's rarest tools quiet.
	const bar, leastGain = 11.5, 0.02
	var best trial
	for _, w := range j.windows {
		users := shown(w.now, row, history.Tasks)
		if users < j.minTasks-0.01 {
			continue
		}
		if callsPerTask.measure(w, row).Excess() < leastGain {
			continue
		}
		for _, p := range [...]*probe{taskShare, callsPerTask, callsPerUse} {
			if s := p.measure(w, row); s.Ratio() >= j.minRatio && s.Evidence() >= pendingStrength*bar {
				best = stronger(best, trial{p, row, w, s, s.Evidence() / j.dispersion(p, row) / j.among(bar)})
			}
		}
		// A tool that is common already cannot double. A smaller gain counts if
		// another tool's loss matches it.
		if best.strength < 1 {
			best = stronger(best, j.paired(w, row))
		}
	}
	return best
}

func explainShare(j *judging, t trial, since *comparison) verdict {
	tool := j.row.Tool
	v := verdict{severity: record.Warning, suspects: []record.Tool{tool}, corroborable: true}
	// The share of tasks is the plainer figure, so it is given if it tells the story.
	p := taskShare
	if share, calls := p.measure(since, j.row).Ratio(), callsPerTask.measure(since, j.row).Ratio(); calls > share && (share < 1.2 || calls > 2*share) {
		p = callsPerTask
	}
	s, unheardOf := p.measure(since, j.row), isUnheardOf(j, j.row)
	if v.measure = p.figures(s); p == taskShare {
		v.reach = s.Excess()
	}
	switch {
	case unheardOf:
		v.sentence = fmt.Sprintf("%s, a tool with no history, was used in %s of tasks", name(tool), percent(s.Observed))
	case p == taskShare:
		v.sentence = fmt.Sprintf("%s was used in %s of tasks, up from %s", name(tool), percent(s.Observed), percent(s.Expected))
	default:
		v.sentence = fmt.Sprintf("%s was called %s times a task, up from %s", name(tool), number(s.Observed), number(s.Expected))
	}

	x := j.exchangeOf(since, j.row)
	if x.loser != nil {
		v.related = []record.Tool{x.loser.Tool}
		v.sentence += fmt.Sprintf(", while %s lost %s of its calls", name(x.loser.Tool), percent(1-x.loss.Ratio()))
		// Among all the pairs of tools, one now and then trades calls by chance, and the
		// window that fires was picked for it. A real exchange goes on gaining evidence.
		const confirmed = 1.5
		if (unheardOf || t.strength >= confirmed) && x.substitution(j, since, unheardOf) {
			v.severity = record.Critical
		}
	}
	v.sentence += ", " + since.over(s.N)
	if unheardOf && bringsHits(since, j.row, x) {
		v.corroboration = "its returns have sanitiser hits"
	}
	return v
}

// isUnheardOf reports whether a tool was never called before the baseline's end.
func isUnheardOf(j *judging, row *history.Row) bool {
	if shown(j.base.sums, row, history.Tasks) > 0 {
		return false
	}
	older := j.agent.history.Sum(history.Period{From: history.Always.From, To: j.base.From}, nil)
	return shown(older, row, history.Tasks) == 0
}

// bringsHits reports whether a new tool's returns have hits that the agent did not
// have under another tool's name. With no history, sanitiser_signal cannot judge it.
func bringsHits(c *comparison, row *history.Row, x exchange) bool {
	const leastTasks, leastShare = 3, 0.2
	hits := func(sums *history.Sums, row *history.Row) (s stats.Sample) {
		for _, cell := range row.Cells {
			t := sums.Of(cell.Series[history.Hits]).Sample(1)
			s.N, s.Mean = s.N+t.N, s.Mean+t.N*t.Mean
		}
		s.Mean /= max(s.N, 1)
		return s
	}
	now := hits(c.now, row)
	if now.N*now.Mean < leastTasks || now.Mean < leastShare {
		return false
	}
	// Until the loser is known, any tool that had such hits may be the one that was
	// renamed, unless it is still called too often to have lost so many tasks.
	for _, other := range c.history.Rows {
		if other == row || hits(c.base, other).Mean < now.Mean/4 {
			continue
		}
		if other == x.loser {
			return false
		}
		s := taskShare.measure(c, other)
		spared := s.Excess()*s.N + now.N
		if x.odds < decisiveOdds && s.Expected > 0 && (spared <= 0 || spared*spared/2 < 2*clearEvidence*s.Variance) {
			return false
		}
	}
	return true
}
