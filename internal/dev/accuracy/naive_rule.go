package accuracy

import (
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// naiveRule is the baseline that the detectors are compared with, which the report calls the plain rule. It pages
// when, over the last 15 minutes, a tool's share of calls, its rate of hits or the tokens per success are double
// those of the day before. It needs five calls, so that it ignores the smallest samples.
func naiveRule(tasks []record.Task) []record.Alert {
	if len(tasks) == 0 {
		return nil
	}
	const window, baseline, warmUp, leastCalls = 15, 24 * 60, 60, 5
	start := tasks[0].Start.Truncate(time.Minute)
	// Columns 0 to 2 hold all calls, tokens and successes. Each tool has one for calls and one for hits.
	const calls, tokens, successes, firstTool = 0, 1, 2, 3
	var tools []record.Tool
	columns := map[record.Tool]int{}
	var sums [][]float64
	minutes := int(tasks[len(tasks)-1].End.Sub(start)/time.Minute) + 1
	add := func(column int, at time.Time, n float64) {
		for len(sums) <= column {
			sums = append(sums, make([]float64, minutes+1))
		}
		sums[column][min(minutes, max(0, int(at.Sub(start)/time.Minute))+1)] += n
	}
	for i := range tasks {
		t := &tasks[i]
		add(tokens, t.End, float64(t.Usage.Input.N+5*t.Usage.Output.N))
		add(successes, t.End, choose(t.Success == record.Yes, 1, 0))
		for j := range t.Calls {
			c := &t.Calls[j]
			if columns[c.Tool] == 0 {
				columns[c.Tool], tools = firstTool+2*len(tools), append(tools, c.Tool)
			}
			add(calls, t.End, 1)
			add(columns[c.Tool], t.End, 1)
			add(columns[c.Tool]+1, t.End, float64(c.Hits.N))
		}
	}
	for _, column := range sums {
		for m := 1; m <= minutes; m++ {
			column[m] += column[m-1]
		}
	}

	var alerts []record.Alert
	watch := func(detector string, tool record.Tool, part, whole int, least float64) {
		open := -1
		for m := warmUp; m <= minutes; m++ {
			recent := func(column int) float64 { return sums[column][m] - sums[column][m-window] }
			usual := func(column int) float64 { return sums[column][m-window] - sums[column][max(0, m-window-baseline)] }
			doubled := recent(part) >= least && recent(part)*usual(whole) > 2*usual(part)*recent(whole)
			switch at := start.Add(time.Duration(m) * time.Minute); {
			case doubled && open < 0:
				open = len(alerts)
				alerts = append(alerts, record.Alert{Detector: detector, Tool: tool, Severity: record.Critical, FiredAt: at, PagedAt: &at})
			case !doubled && open >= 0:
				alerts[open].ResolvedAt, open = &at, -1
			}
		}
	}
	watch("token_cost", record.Tool{}, tokens, successes, 1)
	for _, tool := range tools {
		watch("share_shift", tool, columns[tool], calls, leastCalls)
		watch("sanitiser_signal", tool, columns[tool]+1, columns[tool], leastCalls)
	}
	return alerts
}
