package engine

import (
	"math"
	"slices"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/stats"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Comparison pairs a period of an agent's history (Current) with its baseline (Base).
type Comparison struct {
	History *history.History
	period  history.Period
	Current *history.Sums
	Base    *history.Sums
	// tasks counts the period's tasks, except those of a type that the baseline lacks.
	tasks float64
}

func compare(h *history.History, p history.Period, now, base *history.Sums) *Comparison {
	c := &Comparison{History: h, period: p, Current: now, Base: base}
	for _, kind := range h.Kinds {
		if series := kind.All.Series[history.Tasks]; base.Of(series).Weight > 0 {
			c.tasks += now.Of(series).N()
		}
	}
	return c
}

// Metric is one quantity that can be compared with the baseline, for a row of the history: one tool, or the whole
// agent.
type Metric struct {
	// Name is saved with an alert.
	Name    string
	Unit    string
	Measure func(c *Comparison, row *history.Row) stats.Shift
	// Falls is true if the concern is a fall, not a rise.
	Falls bool
	// OnlyHits is true if an alert's examples must be calls with a sanitiser hit.
	OnlyHits bool
}

// size is the change as a multiple, in the direction of the concern.
func (p *Metric) size(s stats.Shift) float64 {
	if p.Falls {
		return 1 / s.Ratio()
	}
	return s.Ratio()
}

// Excess is the change as a difference, in the direction of the concern.
func (p *Metric) Excess(s stats.Shift) float64 {
	if p.Falls {
		return -s.Excess()
	}
	return s.Excess()
}

// PerTask measures one of the history's facets, such as calls or hits, over all the tasks of each type. If values
// is set, it is the facet's mean. Otherwise it is the share of tasks that have the facet at all.
func PerTask(f history.Facet, values bool) func(*Comparison, *history.Row) stats.Shift {
	sample := func(sums *history.Sums, cell *history.Cell) stats.Sample {
		all, t := sums.Of(cell.Kind.All.Series[history.Tasks]), sums.Of(cell.Series[f])
		all.Sum, all.Square = t.Sum, t.Square
		if !values {
			// An outcome can be tallied later than its task.
			all.Sum, all.Square = min(t.Weight, all.Weight), min(t.Weight, all.Weight)
		}
		return all.Sample(1)
	}
	return func(c *Comparison, row *history.Row) stats.Shift {
		var counts stats.Counts
		for _, cell := range row.Cells {
			if now := sample(c.Current, cell); now.N > 0 {
				counts.Add(now, sample(c.Base, cell))
			}
		}
		counts.Pad(c.tasks)
		return counts.Shift()
	}
}

// MeanOf compares the values of a facet among the tasks that show it.
func MeanOf(f history.Facet) func(*Comparison, *history.Row) stats.Shift {
	return func(c *Comparison, row *history.Row) stats.Shift {
		var counts stats.Counts
		for _, cell := range row.Cells {
			if now := c.Current.Of(cell.Series[f]); now.Weight > 0 {
				counts.Add(now.Sample(1), c.Base.Of(cell.Series[f]).Sample(1))
			}
		}
		return counts.Shift()
	}
}

// Typical is MeanOf for a facet that is stored as logarithms, so it compares geometric means.
func Typical(f history.Facet) func(*Comparison, *history.Row) stats.Shift {
	return func(c *Comparison, row *history.Row) stats.Shift {
		var logs stats.Logs
		for _, cell := range row.Cells {
			if now := c.Current.Of(cell.Series[f]); now.Weight > 0 {
				logs.Add(now.Sample(LogScale), c.Base.Of(cell.Series[f]).Sample(LogScale))
			}
		}
		return logs.Shift()
	}
}

// TasksShowing counts the tasks of a row that show a facet.
func TasksShowing(sums *history.Sums, row *history.Row, f history.Facet) float64 {
	var n float64
	for _, cell := range row.Cells {
		n += sums.Of(cell.Series[f]).N()
	}
	return n
}

// Result is one metric's result on one window.
type Result struct {
	Metric *Metric
	Row    *history.Row
	Window *Comparison
	Shift  stats.Shift
	// Strength is the evidence as a multiple of what it takes to fire.
	Strength float64
}

// Stronger returns the result with more evidence.
func Stronger(a, b Result) Result {
	if b.Strength > a.Strength {
		return b
	}
	return a
}

// Test returns the window in which a metric shows the most evidence of a change
// of at least the given size. If there is none, the strength is zero.
func (j *Evaluation) Test(p *Metric, row *history.Row, size, bar float64, enough func(stats.Shift) bool) Result {
	var best Result
	for _, w := range j.Windows {
		s := p.Measure(w, row)
		if s.N == 0 || p.size(s) < size || !enough(s) {
			continue
		}
		if evidence := s.Evidence(); evidence >= PendingStrength*bar {
			best = Stronger(best, Result{p, row, w, s, evidence / j.Dispersion(p, row) / bar})
		}
	}
	return best
}

// EnoughTasks reports whether a change was seen in as many tasks as the policy's min_tasks asks.
func (j *Evaluation) EnoughTasks(s stats.Shift) bool { return s.N >= j.MinTasks }

// SizeGrowth judges whether a tool's typical size in bytes has grown.
func SizeGrowth(p *Metric) func(*Evaluation, *history.Row) Result {
	const bar = 13
	// Growth that stays this small costs nothing and has no room for a payload.
	const leastBytes = 512
	return func(j *Evaluation, row *history.Row) Result {
		return j.Test(p, row, j.MinRatio, j.AdjustForTools(bar), func(s stats.Shift) bool {
			observed, _ := s.Levels()
			return j.EnoughTasks(s) && observed >= leastBytes
		})
	}
}

// AdjustForTools raises a threshold of evidence by the logarithm of the number of tools, since testing each of
// them is that many more chances of a false alarm.
func (j *Evaluation) AdjustForTools(bar float64) float64 {
	return bar + math.Log(float64(max(1, len(j.Agent.History.Rows))))
}

// tasklessDispersion is the least dispersion of calls that belong to no known task.
// Several of them come from each real task, so they are not independent.
const tasklessDispersion = 4

type dispersionKey struct {
	probe *Metric
	row   *history.Row
}

// Dispersion says how many times more a metric varies than it would if tasks were
// independent and all were seen.
func (j *Evaluation) Dispersion(p *Metric, row *history.Row) float64 {
	return max(j.usualDispersion(p, row), j.unevenSampling())
}

// unevenSampling allows for a sampler that keeps some tasks, such as failures, more often than others. A window may by
// chance lack the few tasks with the highest sampling weight.
func (j *Evaluation) unevenSampling() float64 {
	const most = 8
	h, heaviest, factor := j.Agent.History, 0.0, 1.0
	for mark, series := range h.Marks[history.Sampled] {
		if len(j.Windows) > 0 && j.Windows[len(j.Windows)-1].Current.Of(series).Weight > 0 {
			heaviest = max(heaviest, float64(mark.Number))
		}
	}
	for _, w := range j.Windows {
		if t := allTasks(h, w.Current); heaviest > 0 && t.Weight > 0 {
			factor = max(factor, heaviest*float64(t.Weight)/float64(t.WeightSquare))
		}
	}
	return min(factor, most)
}

// allTasks tallies the tasks of every kind, with no values.
func allTasks(h *history.History, sums *history.Sums) history.Tally {
	var all history.Tally
	for _, kind := range h.Kinds {
		t := sums.Of(kind.All.Series[history.Tasks])
		all.Weight, all.WeightSquare = all.Weight+t.Weight, all.WeightSquare+t.WeightSquare
	}
	return all
}

// usualDispersion is the dispersion that the metric showed within the baseline.
func (j *Evaluation) usualDispersion(p *Metric, row *history.Row) float64 {
	b, h, key := j.Base, j.Agent.History, dispersionKey{p, row}
	if factor, ok := b.dispersions[key]; ok {
		return factor
	}
	factor := 1.0
	for length, buckets := range map[history.Minute][]*history.Sums{1: h.Minutes(b.Period), history.Hour: h.Hours(b.Period)} {
		var d stats.Dispersion
		for _, bucket := range buckets {
			period := history.Period{From: bucket.At, To: bucket.At + length}
			if period.To <= b.To && !slices.ContainsFunc(b.holes, period.Overlaps) {
				d.Add(p.Measure(compare(h, period, bucket, b.Sums), row))
			}
		}
		factor = max(factor, d.Factor())
	}
	if mostlyWithoutTasks(h, b.Sums) {
		factor = max(factor, tasklessDispersion)
	}
	if b.dispersions == nil {
		b.dispersions = map[dispersionKey]float64{}
	}
	b.dispersions[key] = factor
	return factor
}

// mostlyWithoutTasks reports whether most of what was tallied is calls without a task.
func mostlyWithoutTasks(h *history.History, sums *history.Sums) bool {
	lone := h.Kind(history.Lone, false)
	return lone != nil && sums.Of(lone.All.Series[history.Tasks]).N() > tasksIn(h, sums)/2
}

// Figures returns the observed and the expected level, as an alert reports them.
func (p *Metric) Figures(s stats.Shift) record.Measure {
	observed, expected := s.Levels()
	return record.Measure{Unit: p.Unit, Observed: observed, Expected: expected}
}

// The metrics that several detectors use.
var (
	TaskShare    = &Metric{Name: "share", Unit: "share of tasks", Measure: PerTask(history.Tasks, false)}
	CallsPerTask = &Metric{Name: "calls", Unit: "calls per task", Measure: PerTask(history.Tasks, true)}
	CallsLost    = &Metric{Name: "lost", Unit: "calls per task", Measure: PerTask(history.Tasks, true), Falls: true}
	CallsPerUse  = &Metric{Name: "repeats", Unit: "calls per task that uses the tool", Measure: MeanOf(history.Tasks)}
	ReturnSizes  = &Metric{Name: "size", Unit: "bytes in a typical return", Measure: Typical(history.Size)}
)

// SampleSize says in words how much evidence there is, as in "over 40 tasks in 15 minutes".
func (c *Comparison) SampleSize(n float64) string {
	noun := "task"
	if mostlyWithoutTasks(c.History, c.Current) {
		noun = "call"
	}
	return "over " + wording.Plural(int(math.Round(n)), noun) + " in " + wording.Duration(c.period.To-c.period.From)
}
