package engine

import (
	"container/heap"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// replayQueue is a heap of the parts of tasks that a replay has not reached.
type replayQueue []replayStep

type replayStep struct {
	at    time.Time
	scene *Inspection
	// part counts the task's sightings and then its calls.
	part int
}

func (g replayQueue) Len() int      { return len(g) }
func (g replayQueue) Swap(i, j int) { g[i], g[j] = g[j], g[i] }
func (g *replayQueue) Push(x any)   { *g = append(*g, x.(replayStep)) }

func (g replayQueue) Less(i, j int) bool {
	if order := g[i].at.Compare(g[j].at); order != 0 {
		return order < 0
	}
	if g[i].scene != g[j].scene {
		return g[i].scene.Task.ID < g[j].scene.Task.ID
	}
	return g[i].part < g[j].part
}

func (g *replayQueue) Pop() any {
	last := len(*g) - 1
	x := (*g)[last]
	(*g)[last], *g = replayStep{}, (*g)[:last]
	return x
}

func (g *replayQueue) schedule(s *Inspection) {
	t := s.Task
	for i, seen := range t.Sightings {
		heap.Push(g, replayStep{seen.At, s, i})
	}
	for i := range t.Calls {
		c := &t.Calls[i]
		heap.Push(g, replayStep{c.End, s, len(t.Sightings) + i})
		if c.Obeyed != (record.Cause{}) && t.Prompted.After(c.End) {
			heap.Push(g, replayStep{t.Prompted, s, len(t.Sightings) + i})
		}
	}
}

func (g replayQueue) next() (time.Time, bool) {
	if len(g) == 0 {
		return time.Time{}, false
	}
	return g[0].at, true
}

func (g *replayQueue) run(now time.Time) {
	for len(*g) > 0 && !(*g)[0].at.After(now) {
		due := heap.Pop(g).(replayStep)
		s, t := due.scene, due.scene.Task
		if s.at = now; due.part < len(t.Sightings) {
			s.inspectSighting(t.Sightings[due.part])
		} else {
			s.inspectCall(&t.Calls[due.part-len(t.Sightings)])
		}
	}
}
