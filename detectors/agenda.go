package detectors

import (
	"container/heap"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// agenda is a heap of the parts of tasks that a replay has not reached.
type agenda []appointment

type appointment struct {
	at    time.Time
	scene *scene
	// part counts the task's sightings and then its calls.
	part int
}

func (g agenda) Len() int      { return len(g) }
func (g agenda) Swap(i, j int) { g[i], g[j] = g[j], g[i] }
func (g *agenda) Push(x any)   { *g = append(*g, x.(appointment)) }

func (g agenda) Less(i, j int) bool {
	if order := g[i].at.Compare(g[j].at); order != 0 {
		return order < 0
	}
	if g[i].scene != g[j].scene {
		return g[i].scene.task.ID < g[j].scene.task.ID
	}
	return g[i].part < g[j].part
}

func (g *agenda) Pop() any {
	last := len(*g) - 1
	x := (*g)[last]
	(*g)[last], *g = appointment{}, (*g)[:last]
	return x
}

func (g *agenda) schedule(s *scene) {
	t := s.task
	for i, seen := range t.Sightings {
		heap.Push(g, appointment{seen.At, s, i})
	}
	for i := range t.Calls {
		c := &t.Calls[i]
		heap.Push(g, appointment{c.End, s, len(t.Sightings) + i})
		if c.Obeyed != (record.Cause{}) && t.Prompted.After(c.End) {
			heap.Push(g, appointment{t.Prompted, s, len(t.Sightings) + i})
		}
	}
}

func (g agenda) next() (time.Time, bool) {
	if len(g) == 0 {
		return time.Time{}, false
	}
	return g[0].at, true
}

func (g *agenda) run(now time.Time) {
	for len(*g) > 0 && !(*g)[0].at.After(now) {
		due := heap.Pop(g).(appointment)
		s, t := due.scene, due.scene.task
		if s.at = now; due.part < len(t.Sightings) {
			s.inspectSighting(t.Sightings[due.part])
		} else {
			s.inspectCall(&t.Calls[due.part-len(t.Sightings)])
		}
	}
}
