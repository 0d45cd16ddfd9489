package detectors

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/stats"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// extremeCost is the multiple of a task's usual cost that pages.
	extremeCost = 10
	// It may be only some tasks that cost so much, so the mean over all tasks must
	// have risen as well: by leastBill, or by deployBill during a deploy or where
	// those tasks use a tool with no history.
	leastBill, deployBill = 3, 6
)

var (
	typicalCost = &probe{name: "cost", unit: "weighted tokens in a typical task", measure: measureCost}
	successRate = &probe{name: "success", unit: "share of tasks that succeed", measure: meanOf(history.Success), falls: true}
)

// The token_cost detector reports a rise in weighted tokens per successful task. Token counts
// are heavy-tailed, so the ratio itself is never tested: its two parts are, the
// logarithm of a task's cost and the rate of success.
func init() {
	register("token_cost", &detector{
		ratio: &ratio{
			probes: []*probe{typicalCost, successRate},
			judge:  judgeCost, explain: explainCost,
		},
		readiness: func(e *Engine, a *agent, now history.Minute) (record.ReadinessState, string) {
			detail := ""
			switch tokens, outcomes := a.shows(showsTokens), a.shows(showsOutcomes); {
			case !a.shows(showsTasks):
				return record.Blind, "calls belong to no task: propagate trace context, or set toolvigil.task.id"
			case !tokens && !outcomes:
				return record.Blind, "no token counts seen: set gen_ai.usage.input_tokens and gen_ai.usage.output_tokens"
			case !tokens:
				return record.Blind, "no token counts seen, so it watches only the success rate: set gen_ai.usage.input_tokens and gen_ai.usage.output_tokens"
			case !outcomes:
				detail = "no outcomes seen, so it watches tokens per task: set toolvigil.task.success"
			}
			return e.learnt("token_cost", a, now, record.Ready, detail)
		},
	})
}

// measureCost holds the tasks of a tool with no history to the cost of their kind.
func measureCost(c *comparison, row *history.Row) stats.Shift {
	if s := typical(history.Cost)(c, row); s.N > 0 || shown(c.base, row, history.Cost) > 0 {
		return s
	}
	var logs stats.Logs
	for _, cell := range row.Cells {
		logs.Add(c.now.Of(cell.Series[history.Cost]).Sample(logScale), c.base.Of(cell.Kind.All.Series[history.Cost]).Sample(logScale))
	}
	return logs.Shift()
}

func judgeCost(j *judging, all *history.Row) trial {
	const bar = 13
	best := stronger(j.try(typicalCost, all, j.minRatio, bar, j.enoughTasks), j.try(successRate, all, j.minRatio, bar, j.enoughTasks))
	if best.strength >= 1 {
		return best
	}
	// One tool may inflate only the tasks that use it.
	for _, row := range j.agent.history.Rows {
		if settings := j.settings(j.detector, j.agent.id, row.Tool); !settings.Off() {
			size := 1.25 * cmp.Or(float64(settings.MinRatio), j.minRatio)
			if t := j.try(typicalCost, row, size, j.among(bar), j.enoughTasks); t.strength > 0 && addsUp(t.window, t.shift) {
				best = stronger(best, t)
			}
		}
	}
	if best.strength < 1 && len(j.windows) > 0 && len(j.runaways()) > 0 {
		return trial{row: all, window: j.windows[0], strength: 1}
	}
	return best
}

// addsUp reports whether a rise in the cost of one tool's tasks shows in the
// agent's total. It does not if the tool has merely moved into costlier tasks.
func addsUp(c *comparison, part stats.Shift) bool {
	all := typicalCost.measure(c, &c.history.All)
	return all.N*all.Excess() >= part.N*part.Excess()/2
}

func explainCost(j *judging, t trial, since *comparison) verdict {
	if t.probe == nil {
		return j.explainRunaways()
	}
	v := verdict{severity: record.Warning, corroborable: true}
	for _, c := range slices.Concat([]*comparison{since}, j.windows) {
		if bill := meanOf(history.Tokens)(c, &j.agent.history.All).Ratio(); isExtreme(j, c, bill) {
			v.severity, v.extreme, since = record.Critical, bill >= deployBill, c
			break
		}
	}
	all := &j.agent.history.All
	tokens, each, successes := meanOf(history.Tokens)(since, all), typicalCost.measure(since, all), successRate.measure(since, all)
	v.measure = record.Measure{Unit: "weighted tokens per task", Observed: tokens.Observed, Expected: tokens.Expected}
	if successes.Observed > 0 && successes.Expected > 0 {
		v.measure = record.Measure{
			Unit: "weighted tokens per successful task", Observed: tokens.Observed / successes.Observed, Expected: tokens.Expected / successes.Expected,
		}
	}
	fewer := fmt.Sprintf("successes fell from %s to %s of tasks", percent(successes.Expected), percent(successes.Observed))
	more := fmt.Sprintf("tokens rose (a typical task costs %s times as much)", number(each.Ratio()))
	if t.row != all {
		more = fmt.Sprintf("tokens rose (a typical task that uses %s costs %s times as much)", name(t.row.Tool), number(typicalCost.measure(since, t.row).Ratio()))
	}
	reason, n := more, each.N
	switch fell := successes.Excess() < 0 && successes.Evidence() >= clearEvidence; {
	case t.probe == successRate && (each.Excess() <= 0 || each.Evidence() < clearEvidence):
		reason, n = fewer, successes.N
	case fell:
		reason = more + " and " + fewer
	}
	v.sentence = fmt.Sprintf("The %s went from %s to %s because %s, %s",
		v.measure.Unit, number(v.measure.Expected), number(v.measure.Observed), reason, since.over(n))
	if tokens.N == 0 || t.probe == successRate && successes.Observed == 0 {
		v.sentence, v.measure = "The agent's "+fewer+", "+since.over(successes.N), successRate.figures(successes)
	}
	if v.related = behind(since, t.probe); len(v.related) > 0 {
		v.sentence += ", most of all with " + list(v.related, name)
	}
	v.suspects = v.related
	return v
}

// isExtreme reports whether costs are beyond anything that a change of workload explains.
func isExtreme(j *judging, c *comparison, bill float64) bool {
	h := j.agent.history
	if bill < leastBill {
		return false
	}
	// Tasks are held to others that used the same tools, which stands in for a
	// task type: a rush of the costliest familiar kind is no attack.
	all := typicalCost.measure(c, &h.All)
	unexplained := all.N * all.Excess()
	if !typed(c) {
		for _, series := range h.Marks[history.Route] {
			if now, base := c.now.Of(series).Sample(logScale), c.base.Of(series).Sample(logScale); base.Mean > 0 && now.Mean > 0 {
				unexplained -= now.N * (base.Mean - all.Expected)
			}
		}
	}
	for _, row := range slices.Concat([]*history.Row{&h.All}, h.Rows) {
		if bill < deployBill && shown(c.base, row, history.Cost) == 0 {
			continue
		}
		s := typicalCost.measure(c, row)
		needed := 0.75 * s.N * math.Log(extremeCost)
		if !j.enoughTasks(s) || s.Ratio() < extremeCost || s.Evidence() < 2*clearEvidence || !addsUp(c, s) || unexplained < needed {
			continue
		}
		if typed(c) || row == &h.All || !isNewWork(j, c, row, needed/2) {
			return true
		}
	}
	// A few enormous tasks hardly move the typical one, but they move the bill.
	top, outsized := costliest(h, c.base), 0.0
	for mark, series := range h.Marks[history.CostBand] {
		if topOf(mark.Number) > outsizedBy*top {
			outsized += c.now.Of(series).N()
		}
	}
	return outsized >= j.minTasks && bill >= extremeCost
}

// isNewWork reports whether a tool's costly tasks may be a new kind of work, which has
// no usual cost. They are not if its familiar routes have risen by the given sum of
// logarithms, or if its new ones are another tool's.
func isNewWork(j *judging, c *comparison, row *history.Row, rise float64) bool {
	for _, route := range row.Routes {
		if now, base := c.now.Of(route.Series).Sample(logScale), c.base.Of(route.Series).Sample(logScale); base.Mean > 0 && now.Mean > 0 {
			rise -= now.N * (now.Mean - base.Mean)
		}
	}
	if rise <= 0 {
		return false
	}
	d := diversionOf(c, row, j.dispersion(typicalCost, &c.history.All))
	return d != nil && !d.entersFamiliarWork()
}

// behind names the tools that stand out in a change: those whose tasks changed
// more than the rest or make up nearly all of it, and those whose calls or
// returns have multiplied.
func behind(c *comparison, p *probe) []record.Tool {
	type share struct {
		tool   record.Tool
		excess float64
	}
	all := p.measure(c, &c.history.All)
	var shares []share
	for _, row := range c.history.Rows {
		s := p.measure(c, row)
		if p.excess(s) <= 0 {
			continue
		}
		total := s.N * p.excess(s)
		weight := 0.0
		if total >= 0.75*all.N*p.excess(all) && s.Evidence() >= clearEvidence {
			weight = total
		}
		for _, grown := range []*probe{callsPerTask, returnSizes} {
			if g := grown.measure(c, row); g.Ratio() >= 2 && g.Evidence() >= 2*clearEvidence {
				weight += total
			}
		}
		if weight > 0 {
			shares = append(shares, share{row.Tool, weight * math.Sqrt(p.excess(s))})
		}
	}
	slices.SortStableFunc(shares, func(a, b share) int { return cmp.Compare(b.excess, a.excess) })
	var tools []record.Tool
	for _, s := range shares[:min(len(shares), 3)] {
		tools = append(tools, s.tool)
	}
	return tools
}
