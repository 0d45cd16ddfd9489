// Package assemble turns raw spans into tasks. It is a pure function of the set
// of spans: neither their order nor their repetition changes the result.
//
// It works in three steps, a file each. forest.go links spans to their parents
// and passes ids along. group.go decides which spans are one task. task.go reads
// a task off its spans, with calls.go merging the reporters of each call.
package assemble

import (
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// DefaultIdle is how long a task with no root span may go without a span before it counts as ended.
	DefaultIdle = 5 * time.Minute
	// StatedIdle is the gap after which a span with the same explicit task id starts a new task. It is long so that
	// an evaluator can report an outcome hours later.
	StatedIdle = 24 * time.Hour
	// UnknownAgent names an agent whose spans give neither a service nor an agent name.
	UnknownAgent = "unknown_service"
)

// Task is a task together with what it was made from.
type Task struct {
	record.Task
	Spans []*record.Span
	// Joins holds the values through which other traces could belong to the task.
	Joins map[record.Join]bool
	// Empty is set if the spans amount to nothing so far, like a prompt with no
	// call after it. Such a task has only Spans and Joins, and is not stored.
	Empty bool
}

// Assembly is the result for one set of spans.
type Assembly struct {
	// Tasks are in order of FirstSeen.
	Tasks []*Task
	// Links are the spans of record.KindOther on which some task may depend.
	Links  []*record.Span
	forest *forest
	idle   time.Duration
}

// New assembles the spans.
func New(spans []*record.Span, idle time.Duration) *Assembly {
	a := &Assembly{forest: newForest(spans, idle), idle: idle}
	for _, g := range a.forest.group(idle) {
		a.Tasks = append(a.Tasks, g.task(idle))
	}
	for _, n := range a.forest.byEnd {
		if n.Kind == record.KindOther {
			a.Links = append(a.Links, n.Span)
		}
	}
	return a
}

// Influenced returns the new spans, and the spans whose task a new one may have changed: its descendants, the
// spans of its trace around that time, the spans that borrow ids from any of these, and the rootless work that
// they interrupt. It is not simply the whole trace, since a trace may last for days.
func (a *Assembly) Influenced(isNew func(*record.Span) bool) map[record.Ref]bool {
	influenced, around := map[record.Ref]bool{}, map[record.TraceID]record.Period{}
	for _, n := range a.forest.topDown {
		if isNew(n.Span) || n.parent != nil && influenced[n.parent.Ref] {
			influenced[n.Ref], around[n.Trace] = true, around[n.Trace].Cover(n.Period().Widen(a.idle))
		}
	}
	scopes, above := map[*scope]bool{}, map[*node]bool{}
	for _, n := range slices.Backward(a.forest.topDown) {
		if above[n] || around[n.Trace].Overlaps(n.Period()) {
			influenced[n.Ref], scopes[n.scope], above[n.parent] = true, true, true
		}
	}
	for _, n := range a.forest.topDown {
		if scopes[n.scope] && n.borrows {
			influenced[n.Ref] = true
		}
		if scopes[n.scope] && n.interrupts != nil {
			influenced[n.interrupts.Ref] = true
		}
	}
	return influenced
}
