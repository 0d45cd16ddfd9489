package detectors

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/toolvigil/toolvigil/detectors/internal/engine"
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/stats"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// For token_cost to page, the mean cost over all tasks must have risen by a factor of leastBill, or of deployBill
	// during a deploy or where the costly tasks use a tool with no history.
	leastBill, deployBill = 3, 6
)

var (
	typicalCost = &engine.Metric{Name: "cost", Unit: "weighted tokens in a typical task", Measure: measureCost}
	successRate = &engine.Metric{Name: "success", Unit: "share of tasks that succeed", Measure: engine.MeanOf(history.Success), Falls: true}
)

// The token_cost detector reports a rise in weighted tokens per successful task. Token counts
// are heavy-tailed, so the ratio itself is never tested: its two parts are, the
// logarithm of a task's cost and the rate of success.
func init() {
	register("token_cost", &engine.Detector{
		Ratio: &engine.Ratio{
			Metrics: []*engine.Metric{typicalCost, successRate},
			Judge:   judgeCost, Explain: explainCost,
		},
		Readiness: func(e *engine.Engine, a *engine.AgentState, now history.Minute) (record.ReadinessState, string) {
			detail := ""
			switch tokens, outcomes := a.Shows(engine.ShowsTokens), a.Shows(engine.ShowsOutcomes); {
			case !a.Shows(engine.ShowsTasks):
				return record.Blind, "calls belong to no task: propagate trace context, or set toolvigil.task.id"
			case !tokens && !outcomes:
				return record.Blind, "no token counts seen: set gen_ai.usage.input_tokens and gen_ai.usage.output_tokens"
			case !tokens:
				return record.Blind, "no token counts seen, so it watches only the success rate: set gen_ai.usage.input_tokens and " +
					"gen_ai.usage.output_tokens"
			case !outcomes:
				detail = "no outcomes seen, so it watches tokens per task: set toolvigil.task.success"
			}
			return e.WithBaseline("token_cost", a, now, record.Ready, detail)
		},
	})
}

// measureCost compares a row's typical task cost with its baseline. A tool with no history is compared with all tasks
// of the same type.
func measureCost(c *engine.Comparison, row *history.Row) stats.Shift {
	if s := engine.Typical(history.Cost)(c, row); s.N > 0 || engine.TasksShowing(c.Base, row, history.Cost) > 0 {
		return s
	}
	var logs stats.Logs
	for _, cell := range row.Cells {
		logs.Add(c.Current.Of(cell.Series[history.Cost]).Sample(engine.LogScale),
			c.Base.Of(cell.Kind.All.Series[history.Cost]).Sample(engine.LogScale))
	}
	return logs.Shift()
}

func judgeCost(j *engine.Evaluation, all *history.Row) engine.Result {
	const bar = 13
	best := engine.Stronger(j.Test(typicalCost, all, j.MinRatio, bar, j.EnoughTasks), j.Test(successRate, all, j.MinRatio, bar, j.EnoughTasks))
	if best.Strength >= 1 {
		return best
	}
	// One tool may inflate only the tasks that use it.
	for _, row := range j.Agent.History.Rows {
		if settings := j.Settings(j.Detector, j.Agent.ID, row.Tool); !settings.Off() {
			size := 1.25 * cmp.Or(float64(settings.MinRatio), j.MinRatio)
			if t := j.Test(typicalCost, row, size, j.AdjustForTools(bar), j.EnoughTasks); t.Strength > 0 && addsUp(t.Window, t.Shift) {
				best = engine.Stronger(best, t)
			}
		}
	}
	if best.Strength < 1 && len(j.Windows) > 0 && len(j.Runaways()) > 0 {
		return engine.Result{Row: all, Window: j.Windows[0], Strength: 1}
	}
	return best
}

// addsUp reports whether a rise in the cost of one tool's tasks shows in the
// agent's total. It does not if the tool has merely moved into costlier tasks.
func addsUp(c *engine.Comparison, part stats.Shift) bool {
	all := typicalCost.Measure(c, &c.History.All)
	return all.N*all.Excess() >= part.N*part.Excess()/2
}

func explainCost(j *engine.Evaluation, t engine.Result, since *engine.Comparison) engine.Verdict {
	if t.Metric == nil {
		return j.ExplainRunaways()
	}
	v := engine.Verdict{Severity: record.Warning, Corroborable: true}
	for _, c := range slices.Concat([]*engine.Comparison{since}, j.Windows) {
		if bill := engine.MeanOf(history.Tokens)(c, &j.Agent.History.All).Ratio(); isExtreme(j, c, bill) {
			v.Severity, v.Extreme, since = record.Critical, bill >= deployBill, c
			break
		}
	}
	all := &j.Agent.History.All
	tokens, each, successes := engine.MeanOf(history.Tokens)(since, all), typicalCost.Measure(since, all), successRate.Measure(since, all)
	v.Measure = record.Measure{Unit: "weighted tokens per task", Observed: tokens.Observed, Expected: tokens.Expected}
	if successes.Observed > 0 && successes.Expected > 0 {
		v.Measure = record.Measure{
			Unit: "weighted tokens per successful task", Observed: tokens.Observed / successes.Observed,
			Expected: tokens.Expected / successes.Expected,
		}
	}
	fewer := fmt.Sprintf("successes fell from %s to %s of tasks", wording.Percent(successes.Expected), wording.Percent(successes.Observed))
	more := fmt.Sprintf("tokens rose (a typical task costs %s times as much)", wording.Number(each.Ratio()))
	if t.Row != all {
		more = fmt.Sprintf("tokens rose (a typical task that uses %s costs %s times as much)", wording.ToolName(t.Row.Tool),
			wording.Number(typicalCost.Measure(since, t.Row).Ratio()))
	}
	reason, n := more, each.N
	switch fell := successes.Excess() < 0 && successes.Evidence() >= engine.ClearEvidence; {
	case t.Metric == successRate && (each.Excess() <= 0 || each.Evidence() < engine.ClearEvidence):
		reason, n = fewer, successes.N
	case fell:
		reason = more + " and " + fewer
	}
	v.Sentence = fmt.Sprintf("The %s went from %s to %s because %s, %s",
		v.Measure.Unit, wording.Number(v.Measure.Expected), wording.Number(v.Measure.Observed), reason, since.SampleSize(n))
	if tokens.N == 0 || t.Metric == successRate && successes.Observed == 0 {
		v.Sentence, v.Measure = "The agent's "+fewer+", "+since.SampleSize(successes.N), successRate.Figures(successes)
	}
	if v.Related = costlyTools(since, t.Metric); len(v.Related) > 0 {
		v.Sentence += ", most of all with " + wording.Join(v.Related, wording.ToolName)
	}
	v.Suspects = v.Related
	return v
}

// isExtreme reports whether costs are beyond anything that a change of workload explains.
func isExtreme(j *engine.Evaluation, c *engine.Comparison, bill float64) bool {
	h := j.Agent.History
	if bill < leastBill {
		return false
	}
	// Without task types, compare tasks with others that used the same tools: a surge of a familiar, costly kind of
	// task is no attack.
	all := typicalCost.Measure(c, &h.All)
	unexplained := all.N * all.Excess()
	if !engine.HasTaskTypes(c) {
		for _, series := range h.Marks[history.Route] {
			if now, base := c.Current.Of(series).Sample(engine.LogScale), c.Base.Of(series).Sample(engine.LogScale); base.Mean > 0 && now.Mean > 0 {
				unexplained -= now.N * (base.Mean - all.Expected)
			}
		}
	}
	for _, row := range slices.Concat([]*history.Row{&h.All}, h.Rows) {
		if bill < deployBill && engine.TasksShowing(c.Base, row, history.Cost) == 0 {
			continue
		}
		s := typicalCost.Measure(c, row)
		needed := 0.75 * s.N * math.Log(engine.ExtremeCost)
		if !j.EnoughTasks(s) || s.Ratio() < engine.ExtremeCost || s.Evidence() < 2*engine.ClearEvidence || !addsUp(c, s) || unexplained < needed {
			continue
		}
		if engine.HasTaskTypes(c) || row == &h.All || !isNewWork(j, c, row, needed/2) {
			return true
		}
	}
	// A few enormous tasks hardly move the typical one, but they raise the mean.
	top, outsized := engine.Costliest(h, c.Base), 0.0
	for mark, series := range h.Marks[history.CostBand] {
		if engine.BandTop(mark.Number) > engine.OutsizedBy*top {
			outsized += c.Current.Of(series).N()
		}
	}
	return outsized >= j.MinTasks && bill >= engine.ExtremeCost
}

// isNewWork reports whether a tool's costly tasks may be a new kind of work, which has no usual cost. They are not if
// the log cost of its familiar routes (sets of tools) rose by rise in total, or if its new routes are another tool's.
func isNewWork(j *engine.Evaluation, c *engine.Comparison, row *history.Row, rise float64) bool {
	for _, route := range row.Routes {
		if now, base := c.Current.Of(route.Series).Sample(engine.LogScale), c.Base.Of(route.Series).Sample(engine.LogScale); base.Mean > 0 &&
			now.Mean > 0 {
			rise -= now.N * (now.Mean - base.Mean)
		}
	}
	if rise <= 0 {
		return false
	}
	d := engine.FitRoutes(c, row, j.Dispersion(typicalCost, &c.History.All))
	return d != nil && !d.EntersFamiliarWork()
}

// costlyTools names the tools that stand out in a change: those whose tasks changed
// more than the rest or make up nearly all of it, and those whose calls or
// returns have multiplied.
func costlyTools(c *engine.Comparison, p *engine.Metric) []record.Tool {
	type share struct {
		tool   record.Tool
		excess float64
	}
	all := p.Measure(c, &c.History.All)
	var shares []share
	for _, row := range c.History.Rows {
		s := p.Measure(c, row)
		if p.Excess(s) <= 0 {
			continue
		}
		total := s.N * p.Excess(s)
		weight := 0.0
		if total >= 0.75*all.N*p.Excess(all) && s.Evidence() >= engine.ClearEvidence {
			weight = total
		}
		for _, grown := range []*engine.Metric{engine.CallsPerTask, engine.ReturnSizes} {
			if g := grown.Measure(c, row); g.Ratio() >= 2 && g.Evidence() >= 2*engine.ClearEvidence {
				weight += total
			}
		}
		if weight > 0 {
			shares = append(shares, share{row.Tool, weight * math.Sqrt(p.Excess(s))})
		}
	}
	slices.SortStableFunc(shares, func(a, b share) int { return cmp.Compare(b.excess, a.excess) })
	var tools []record.Tool
	for _, s := range shares[:min(len(shares), 3)] {
		tools = append(tools, s.tool)
	}
	return tools
}
