package detectors

import (
	"math"
	"slices"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/stats"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// comparison sets a stretch of an agent's history against a baseline.
type comparison struct {
	history *history.History
	period  history.Period
	now     *history.Sums
	base    *history.Sums
	// tasks counts the tasks whose kind has a baseline.
	tasks float64
}

func compare(h *history.History, p history.Period, now, base *history.Sums) *comparison {
	c := &comparison{history: h, period: p, now: now, base: base}
	for _, kind := range h.Kinds {
		if series := kind.All.Series[history.Tasks]; base.Of(series).Weight > 0 {
			c.tasks += now.Of(series).N()
		}
	}
	return c
}

// probe measures one thing about a row, which is a tool's or the whole agent's.
type probe struct {
	// name is saved with an episode.
	name    string
	unit    string
	measure func(c *comparison, row *history.Row) stats.Shift
	// falls is true if the concern is a fall, not a rise.
	falls bool
	// onlyHits is true if an alert's examples must be calls with a sanitiser hit.
	onlyHits bool
}

// size is the change as a multiple, in the direction of the concern.
func (p *probe) size(s stats.Shift) float64 {
	if p.falls {
		return 1 / s.Ratio()
	}
	return s.Ratio()
}

// excess is the change as a difference, in the direction of the concern.
func (p *probe) excess(s stats.Shift) float64 {
	if p.falls {
		return -s.Excess()
	}
	return s.Excess()
}

// perTask compares a facet as a rate over all the tasks of each kind. With
// values it is their mean, and without it the share of tasks that show the facet.
func perTask(f history.Facet, values bool) func(*comparison, *history.Row) stats.Shift {
	sample := func(sums *history.Sums, cell *history.Cell) stats.Sample {
		all, t := sums.Of(cell.Kind.All.Series[history.Tasks]), sums.Of(cell.Series[f])
		all.Sum, all.Square = t.Sum, t.Square
		if !values {
			// An outcome can be tallied later than its task.
			all.Sum, all.Square = min(t.Weight, all.Weight), min(t.Weight, all.Weight)
		}
		return all.Sample(1)
	}
	return func(c *comparison, row *history.Row) stats.Shift {
		var counts stats.Counts
		for _, cell := range row.Cells {
			if now := sample(c.now, cell); now.N > 0 {
				counts.Add(now, sample(c.base, cell))
			}
		}
		counts.Pad(c.tasks)
		return counts.Shift()
	}
}

// meanOf compares the values of a facet among the tasks that show it.
func meanOf(f history.Facet) func(*comparison, *history.Row) stats.Shift {
	return func(c *comparison, row *history.Row) stats.Shift {
		var counts stats.Counts
		for _, cell := range row.Cells {
			if now := c.now.Of(cell.Series[f]); now.Weight > 0 {
				counts.Add(now.Sample(1), c.base.Of(cell.Series[f]).Sample(1))
			}
		}
		return counts.Shift()
	}
}

// typical is meanOf for a facet whose values are logarithms.
func typical(f history.Facet) func(*comparison, *history.Row) stats.Shift {
	return func(c *comparison, row *history.Row) stats.Shift {
		var logs stats.Logs
		for _, cell := range row.Cells {
			if now := c.now.Of(cell.Series[f]); now.Weight > 0 {
				logs.Add(now.Sample(logScale), c.base.Of(cell.Series[f]).Sample(logScale))
			}
		}
		return logs.Shift()
	}
}

// shown counts the tasks of a row that show a facet.
func shown(sums *history.Sums, row *history.Row, f history.Facet) float64 {
	var n float64
	for _, cell := range row.Cells {
		n += sums.Of(cell.Series[f]).N()
	}
	return n
}

// trial is one probe's result on one window.
type trial struct {
	probe  *probe
	row    *history.Row
	window *comparison
	shift  stats.Shift
	// strength is the evidence as a multiple of what it takes to fire.
	strength float64
}

func stronger(a, b trial) trial {
	if b.strength > a.strength {
		return b
	}
	return a
}

// try returns the window in which a probe shows the most evidence of a change
// of at least the given size. If there is none, the strength is zero.
func (j *judging) try(p *probe, row *history.Row, size, bar float64, enough func(stats.Shift) bool) trial {
	var best trial
	for _, w := range j.windows {
		s := p.measure(w, row)
		if s.N == 0 || p.size(s) < size || !enough(s) {
			continue
		}
		if evidence := s.Evidence(); evidence >= pendingStrength*bar {
			best = stronger(best, trial{p, row, w, s, evidence / j.dispersion(p, row) / bar})
		}
	}
	return best
}

// enoughTasks is the usual demand on a window.
func (j *judging) enoughTasks(s stats.Shift) bool { return s.N >= j.minTasks }

// sizeGrowth judges whether a tool's typical size in bytes has grown.
func sizeGrowth(p *probe) func(*judging, *history.Row) trial {
	const bar = 13
	// Growth that stays this small costs nothing and has no room for a payload.
	const leastBytes = 512
	return func(j *judging, row *history.Row) trial {
		return j.try(p, row, j.minRatio, j.among(bar), func(s stats.Shift) bool {
			observed, _ := s.Levels()
			return j.enoughTasks(s) && observed >= leastBytes
		})
	}
}

// among raises a bar for a test that is made of every tool at once.
func (j *judging) among(bar float64) float64 {
	return bar + math.Log(float64(max(1, len(j.agent.history.Rows))))
}

// loneDispersion is the least dispersion of calls that belong to no known task.
// Several of them come from each real task, so they are not independent.
const loneDispersion = 4

type dispersionKey struct {
	probe *probe
	row   *history.Row
}

// dispersion says how many times more a probe varies than it would if tasks were
// independent and all were seen.
func (j *judging) dispersion(p *probe, row *history.Row) float64 {
	return max(j.usualDispersion(p, row), j.unevenSampling())
}

// unevenSampling allows for a sampler that keeps some tasks, such as failures,
// more often than others. A window may by chance lack the few that weigh the most.
func (j *judging) unevenSampling() float64 {
	const most = 8
	h, heaviest, factor := j.agent.history, 0.0, 1.0
	for mark, series := range h.Marks[history.Sampled] {
		if len(j.windows) > 0 && j.windows[len(j.windows)-1].now.Of(series).Weight > 0 {
			heaviest = max(heaviest, float64(mark.Number))
		}
	}
	for _, w := range j.windows {
		if t := allTasks(h, w.now); heaviest > 0 && t.Weight > 0 {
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

// usualDispersion is the dispersion that the probe showed within the baseline.
func (j *judging) usualDispersion(p *probe, row *history.Row) float64 {
	b, h, key := j.base, j.agent.history, dispersionKey{p, row}
	if factor, ok := b.dispersions[key]; ok {
		return factor
	}
	factor := 1.0
	for length, buckets := range map[history.Minute][]*history.Sums{1: h.Minutes(b.Period), history.Hour: h.Hours(b.Period)} {
		var d stats.Dispersion
		for _, bucket := range buckets {
			period := history.Period{From: bucket.At, To: bucket.At + length}
			if period.To <= b.To && !slices.ContainsFunc(b.holes, period.Overlaps) {
				d.Add(p.measure(compare(h, period, bucket, b.sums), row))
			}
		}
		factor = max(factor, d.Factor())
	}
	if mostlyLone(h, b.sums) {
		factor = max(factor, loneDispersion)
	}
	if b.dispersions == nil {
		b.dispersions = map[dispersionKey]float64{}
	}
	b.dispersions[key] = factor
	return factor
}

// mostlyLone reports whether most of what was tallied is calls without a task.
func mostlyLone(h *history.History, sums *history.Sums) bool {
	lone := h.Kind(history.Lone, false)
	return lone != nil && sums.Of(lone.All.Series[history.Tasks]).N() > tasksIn(h, sums)/2
}

// figures puts a probe's result in an alert's terms.
func (p *probe) figures(s stats.Shift) record.Measure {
	observed, expected := s.Levels()
	return record.Measure{Unit: p.unit, Observed: observed, Expected: expected}
}

// The metrics that several detectors use.
var (
	taskShare    = &probe{name: "share", unit: "share of tasks", measure: perTask(history.Tasks, false)}
	callsPerTask = &probe{name: "calls", unit: "calls per task", measure: perTask(history.Tasks, true)}
	callsLost    = &probe{name: "lost", unit: "calls per task", measure: perTask(history.Tasks, true), falls: true}
	callsPerUse  = &probe{name: "repeats", unit: "calls per task that uses the tool", measure: meanOf(history.Tasks)}
	returnSizes  = &probe{name: "size", unit: "bytes in a typical return", measure: typical(history.Size)}
)
