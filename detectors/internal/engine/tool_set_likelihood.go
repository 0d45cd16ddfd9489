package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/stats"
)

// RouteModel compares explanations of why a tool, the gainer, is used in more of a window's tasks. It works on routes,
// which are the sets of tools that tasks use.
//
// A tool that takes another's place appears on that tool's routes, in their usual proportions, and those routes lose
// what it gains. New work (a new kind of task) brings routes of its own, and lowers the share of all others alike.
// Each explanation gives the window a log-likelihood. A false explanation seldom leads by much, however often the two
// are compared.
type RouteModel struct {
	c      *Comparison
	gainer *history.Row
	// seen holds the window's routes in order of hash.
	seen []seenRoute
	// tasks counts the baseline's tasks, and uses adds up the number of tools that each used.
	tasks, uses float64
	// strays is the chance that a task takes a route that the baseline lacks.
	strays float64
	// harmless is the likelihood of no change or of new work, whichever is greater.
	harmless float64
}

type seenRoute struct {
	hash uint64
	// n counts the window's tasks, and usual is the route's share of the baseline's.
	n, usual float64
	// gained is true if the gainer is on the route.
	gained bool
	// fresh is the chance that a new kind of work would take this route.
	fresh float64
}

// drifted and changed are the firmness, for stats.Likelihood, of a mix of tasks that differs from the baseline's
// slightly and substantially.
const drifted, changed = 150, 15

// FitRoutes builds the model for one gainer. It returns nil if routes are of no use: calls belong to no task,
// tasks seldom take the same route twice, or there are more routes than are kept. Where work comes in batches,
// repeats of a route are divided by the dispersion.
func FitRoutes(c *Comparison, gainer *history.Row, dispersion float64) *RouteModel {
	const mostStrays, leastRouted, anyRoute = 0.25, 0.9, 0.01
	d := &RouteModel{c: c, gainer: gainer, tasks: tasksIn(c.History, c.Base)}
	var repeated, routed float64
	for mark, series := range c.History.Marks[history.Route] {
		if n := c.Base.Of(series).N(); n > 1 {
			repeated += n
		}
		if n := c.Current.Of(series).N(); n > 0 {
			routed += n
			d.seen = append(d.seen, seenRoute{hash: mark.Number, n: 1 + (n-1)/dispersion, usual: d.usual(mark.Number), fresh: anyRoute})
		}
	}
	if d.strays = (max(0, d.tasks-repeated) + 1) / (d.tasks + 1); d.strays > mostStrays || routed < leastRouted*tasksIn(c.History, c.Current) {
		return nil
	}
	for _, row := range c.History.Rows {
		d.uses += TasksShowing(c.Base, row, history.Tasks)
	}
	slices.SortFunc(d.seen, func(a, b seenRoute) int { return cmp.Compare(a.hash, b.hash) })
	for i := range d.seen {
		if set := gainer.Route(d.seen[i].hash); set != nil {
			d.seen[i].gained, d.seen[i].fresh = true, d.fresh(set)
		}
	}
	d.harmless = max(d.steady(), d.newWork())
	return d
}

// usual returns a route's share of the baseline's tasks.
func (d *RouteModel) usual(route uint64) float64 {
	return d.c.Base.Of(d.c.History.Mark(history.Route, history.Mark{Number: route}, false)).N() / d.tasks
}

// fresh guesses how likely new work with the gainer is to take a route. New work
// resembles old: it adds the tool to a familiar route, puts it in the place of any
// one tool, or picks its other tools by how common they are.
func (d *RouteModel) fresh(set *history.ToolSet) float64 {
	const rarest, least = 0.02, 1e-12
	rest := set.Hash - routeThrough(d.gainer.Tool)
	replaces, picks := 0.0, 1.0
	for _, row := range d.c.History.Rows {
		share := min(TasksShowing(d.c.Base, row, history.Tasks)/d.tasks, 1-rarest)
		switch {
		case row == d.gainer:
		case slices.Contains(set.Tools, row.Tool):
			picks *= max(share, rarest)
		default:
			picks *= 1 - share
			replaces += d.usual(rest+routeThrough(row.Tool)) / float64(len(set.Tools))
		}
	}
	return max(least, (d.usual(rest)+replaces+picks)/3)
}

// chance is a route's share of tasks if nothing changed.
func (d *RouteModel) chance(r seenRoute) float64 {
	if r.usual > 0 {
		return r.usual
	}
	return d.strays * r.fresh
}

// steady is the likelihood that nothing changed.
func (d *RouteModel) steady() float64 {
	seen := make([]stats.Category, len(d.seen))
	for i, r := range d.seen {
		seen[i] = stats.Category{N: r.n, Chance: d.chance(r)}
	}
	return stats.Likelihood(seen, stats.Exact)
}

// newWork is the likelihood that there is more work of the kinds that use the
// gainer, old or new, whether or not the mix of the rest changed too.
func (d *RouteModel) newWork() float64 {
	before := min(TasksShowing(d.c.Base, d.gainer, history.Tasks)/d.tasks, 1-d.strays)
	var theirs, others []stats.Category
	split := []stats.Category{{Chance: 0.25}, {Chance: 0.75}}
	for _, r := range d.seen {
		switch {
		case !r.gained && r.usual > 0:
			others, split[1].N = append(others, stats.Category{N: r.n, Chance: r.usual / (1 - before)}), split[1].N+r.n
			continue
		case before > 0:
			r.fresh = (r.fresh + r.usual/before) / 2
		}
		theirs, split[0].N = append(theirs, stats.Category{N: r.n, Chance: r.fresh}), split[0].N+r.n
	}
	// The new work may be of one kind or of many.
	return stats.Likelihood(split, 4) + averageLikelihood(theirs, 0.3, 3, 30) + averageLikelihood(others, stats.Exact, drifted, changed)
}

// takes is the likelihood that the gainer took the place of another tool in some of
// that tool's tasks. A task that calls it several times may end up with both.
func (d *RouteModel) takes(loser *history.Row) float64 { return d.diverted(loser, 0.01, 0.15, 0.5) }

// joins is the likelihood that the gainer is now called beside another tool.
func (d *RouteModel) joins(host *history.Row) float64 { return d.diverted(host, 0.999) }

// diverted is the likelihood that the gainer entered some of a tool's tasks, and
// that the tool stayed in one of the given shares of those.
func (d *RouteModel) diverted(from *history.Row, stays ...float64) float64 {
	// A route's chance is its usual one, and what moves in or out for each task
	// that the gainer enters: alone if the other tool leaves, and beside if it stays.
	type flow struct{ alone, beside float64 }
	gainer, other := routeThrough(d.gainer.Tool), routeThrough(from.Tool)
	flows := make([]flow, len(d.seen))
	for i, r := range d.seen {
		switch has := from.Route(r.hash) != nil; {
		case has && r.gained:
			flows[i] = flow{-r.usual, d.usual(r.hash - gainer)}
		case has:
			flows[i] = flow{-d.chance(r), -d.chance(r)}
		case r.gained:
			flows[i] = flow{d.usual(r.hash-gainer+other) + d.usual(r.hash+other), 0}
		}
	}
	var m stats.Mixture
	seen := make([]stats.Category, len(d.seen))
	for _, entered := range [...]float64{0.15, 0.35, 0.55, 0.7, 0.85, 0.98} {
		for _, stayed := range stays {
			for i, r := range d.seen {
				seen[i] = stats.Category{N: r.n, Chance: d.chance(r) + entered*((1-stayed)*flows[i].alone+stayed*flows[i].beside)}
			}
			m.Add(averageLikelihood(seen, stats.Exact, drifted))
		}
	}
	return m.Likelihood()
}

// odds returns the log-likelihood ratio of a substitution against the best harmless explanation. Routes do not
// count calls, so the caller says with lostCalls whether the counts rule out that the gainer was only added beside
// the loser.
func (d *RouteModel) odds(loser *history.Row, lostCalls bool) float64 {
	harmless := d.harmless
	if !lostCalls {
		harmless = max(harmless, d.joins(loser))
	}
	return d.takes(loser) + d.picked(loser) - harmless
}

// picked is the log prior probability that a given tool is the one being replaced, taken to be its share of all
// uses. It makes up for every tool being tried in turn.
func (d *RouteModel) picked(row *history.Row) float64 {
	return math.Log((TasksShowing(d.c.Base, row, history.Tasks) + 1) / (d.uses + 1))
}

// EntersFamiliarWork reports whether the gainer's tasks are some other tool's,
// with or without that tool, and not a new kind.
func (d *RouteModel) EntersFamiliarWork() bool {
	return slices.ContainsFunc(d.c.History.Rows, func(row *history.Row) bool {
		return row != d.gainer && max(d.takes(row), d.joins(row))+d.picked(row)-d.harmless >= DecisiveOdds
	})
}

// averageLikelihood averages a likelihood over several assumptions of how closely the mix keeps to the baseline's.
func averageLikelihood(seen []stats.Category, firmnesses ...float64) float64 {
	var m stats.Mixture
	for _, firmness := range firmnesses {
		m.Add(stats.Likelihood(seen, firmness))
	}
	return m.Likelihood()
}
