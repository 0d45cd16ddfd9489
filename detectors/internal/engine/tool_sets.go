package engine

import (
	"slices"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/stats"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A task's route is the set of tools that it used. Where there are no task types,
// routes stand in for them: a change of workload reweights familiar routes, while
// a tool that takes another's place makes novel ones.

// routeOf hashes a set of tools. It is a sum, so one tool can be swapped for
// another without knowing the rest.
func routeOf(tools []record.Tool) uint64 {
	var sum uint64
	for _, t := range tools {
		sum += routeThrough(t)
	}
	return sum
}

// routeThrough is what one tool adds to the hash of a route.
func routeThrough(t record.Tool) uint64 { return hash(t.Server, t.Name) }

// novelty counts the window's tasks on routes that the baseline lacks, and the routes that the baseline holds just
// once. The share of the latter is the chance that any new task takes a novel route (the Good-Turing estimate).
type novelty struct{ novel, once float64 }

func (n *novelty) add(c *Comparison, route history.Series) {
	if base := c.Base.Of(route); base.Weight == 0 {
		n.novel += c.Current.Of(route).N()
	} else if base.WeightSquare == base.Weight*base.Weight {
		n.once++
	}
}

// noveltyOf compares the share of tasks on a novel route through a tool with chance.
func noveltyOf(c *Comparison, row *history.Row) stats.Shift {
	var n novelty
	for _, route := range row.Routes {
		n.add(c, route.Series)
	}
	if n.novel == 0 {
		return stats.Shift{}
	}
	now, base := tasksIn(c.History, c.Current), tasksIn(c.History, c.Base)
	// A new type of task brings new routes with it.
	if c.tasks < 0.98*now || n.novel/now <= n.once/base {
		return stats.Shift{}
	}
	var counts stats.Counts
	counts.Add(stats.Share(n.novel, now), stats.Share(n.once, base))
	return counts.Shift()
}

// swaps counts the novel routes, and their tasks, that would be familiar had the
// loser been called in place of the gainer, for some or all of its calls.
type swaps struct {
	sets  int
	tasks float64
}

func swapsOf(c *Comparison, gainer *history.Row, loser record.Tool) swaps {
	familiar := func(route uint64) bool {
		return c.Base.Of(c.History.Marks[history.Route][history.Mark{Number: route}]).Weight > 0
	}
	var found swaps
	for _, route := range gainer.Routes {
		now := c.Current.Of(route.Series)
		if now.Weight == 0 || c.Base.Of(route.Series).Weight > 0 {
			continue
		}
		with := route.Hash
		if !slices.Contains(route.Tools, loser) {
			with += routeThrough(loser)
		}
		if familiar(with) || familiar(with-routeThrough(gainer.Tool)) {
			found.sets++
			found.tasks += now.N()
		}
	}
	return found
}
