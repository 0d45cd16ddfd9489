package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// outputWeight is what an output token costs, in input tokens.
	outputWeight = 5
	// maxCalls caps the calls that one task adds to a tool, so that one task in a loop does not look like a change
	// in the whole agent.
	maxCalls = 16

	// LogScale and weightScale make logarithms and sampling weights fixed-point, since tallies are integers.
	// The caps keep every sum far from overflow.
	LogScale    = 64
	weightScale = 4
	maxWeight   = 10_000
	maxAmount   = 1 << 32
)

// cost weighs tokens by their price.
func cost(input, output record.Count) int64 { return Clamp(input.N) + outputWeight*Clamp(output.N) }

// Clamp limits a count from a span to what can be added up without overflow.
func Clamp(n int64) int64 { return min(max(n, 0), maxAmount) }

func scaledLog(n int64) int64 {
	return int64(math.Round(LogScale * math.Log(float64(max(1, Clamp(n))))))
}

// costBand sorts costs into bands, two for each doubling.
func costBand(cost int64) uint64 { return uint64(2 * math.Log2(float64(max(1, cost)))) }

// BandTop returns the cost at which a band ends.
func BandTop(band uint64) float64 { return math.Exp2(float64(band+1) / 2) }

// toolUse sums up one task's calls to one tool.
type toolUse struct {
	tool             record.Tool
	cell             *history.Cell
	calls            int64
	hits, size, sent record.Count
}

// counter adds one task to an agent's tallies, or takes it back.
type counter struct {
	*history.History
	weight int64
	adding bool
}

func (c counter) add(at history.Minute, series history.Series, value int64) {
	t := history.Observe(c.weight, value)
	if !c.adding {
		t = t.Negated()
	}
	c.Add(at, series, t)
}

func (c counter) facet(at history.Minute, cell *history.Cell, f history.Facet, value int64) {
	c.add(at, c.Facet(cell, f, c.adding), value)
}

func (c counter) mark(at history.Minute, class history.Class, m history.Mark) {
	c.add(at, c.Mark(class, m, c.adding), 0)
}

// count adds a task to its agent's history if sign is 1, and takes it back if it is -1. What is tallied depends on
// nothing but the task. If it depended on the policy, a task could not be taken back exactly after the policy had
// changed.
func (e *Engine) count(t *record.Task, sign int) *AgentState {
	if sign < 0 && e.agents[t.Agent] == nil {
		return nil
	}
	a := e.Agent(t.Agent)
	a.tasks = max(0, a.tasks+sign)
	c := counter{History: a.History, weight: weightScale, adding: sign > 0}
	if t.Weight > 1 {
		c.weight = int64(math.Round(float64(min(t.Weight, maxWeight)) * weightScale))
	}
	c.countActivity(t)
	e.countWork(c, t)
	a.trackRunning(t, c.adding, e.now)
	if c.adding {
		e.noteSignals(a, t)
		a.examples.note(t)
	}
	e.invalidate(a)
	return a
}

// invalidate drops the cached baselines that a change to an agent's history has outdated, and schedules its next
// evaluation.
func (e *Engine) invalidate(a *AgentState) {
	from := a.History.Changed()
	if from == history.Always.To {
		return
	}
	a.baselines = slices.DeleteFunc(a.baselines, func(b *baseline) bool { return from < b.To })
	e.wake = min(e.wake, from+1)
	if !e.judged.IsZero() && from < history.MinuteOf(e.judged) {
		a.stale, e.stale = true, true
	}
}

// countActivity marks each minute in which one of the task's spans ended.
func (c counter) countActivity(t *record.Task) {
	var room [8]history.Minute
	minutes := append(room[:0], history.MinuteOf(t.End))
	note := func(at time.Time) {
		if m := history.MinuteOf(at); m != minutes[len(minutes)-1] {
			minutes = append(minutes, m)
		}
	}
	for i := range t.Calls {
		note(t.Calls[i].End)
	}
	for i := range t.ModelCalls {
		note(t.ModelCalls[i].End)
	}
	slices.Sort(minutes)
	for _, m := range slices.Compact(minutes) {
		c.mark(m, history.Activity, history.Mark{})
	}
}

// countWork tallies what a task did, at the minute when it is known to be over.
func (e *Engine) countWork(c counter, t *record.Task) {
	name, lone := t.Type, t.Basis == record.BasisNone
	if lone {
		if len(t.Calls) == 0 {
			return
		}
		name = history.Lone
	}
	kind := c.Kind(name, c.adding)
	if kind == nil {
		return
	}
	at := history.MinuteOf(record.Later(t.Closed, t.End))
	uses := e.toolUses(c, kind, t)
	tokens := cost(t.Usage.Input, t.Usage.Output)
	logCost, priced := scaledLog(tokens), !lone && tokens > 0
	outcome := func(cell *history.Cell) {
		if priced {
			c.facet(at, cell, history.Cost, logCost)
		}
		if !lone && t.Success != record.Unknown {
			c.facet(history.MinuteOf(cmp.Or(t.Judged, t.Closed)), cell, history.Success, oneIf(t.Success == record.Yes))
		}
	}

	var room [16]record.Tool
	route, scanned := room[:0], false
	for _, u := range uses {
		route = append(route, u.tool)
		c.facet(at, u.cell, history.Tasks, min(u.calls, maxCalls))
		outcome(u.cell)
		if u.hits.Known {
			scanned = true
			c.facet(at, u.cell, history.Hits, oneIf(u.hits.N > 0))
		}
		if u.size.Known {
			c.facet(at, u.cell, history.Size, scaledLog(u.size.N))
		}
		if u.sent.Known {
			c.facet(at, u.cell, history.Sent, scaledLog(u.sent.N))
		}
	}

	all := &kind.All
	c.facet(at, all, history.Tasks, 0)
	outcome(all)
	if len(t.Calls) > 0 {
		c.facet(at, all, history.Called, 0)
	}
	if scanned {
		c.facet(at, all, history.Hits, 0)
	}
	if priced {
		c.facet(at, all, history.Tokens, min(tokens, maxAmount))
		c.mark(at, history.CostBand, history.Mark{Number: costBand(tokens)})
	}
	if !lone && (priced || !t.Usage.Known()) {
		c.add(at, c.Route(routeOf(route), route, c.adding), logCost)
	}
	if c.weight > weightScale {
		c.mark(at, history.Sampled, history.Mark{Number: uint64(c.weight)})
	}
	if t.Version != "" {
		c.mark(at, history.Version, history.Mark{Name: t.Version})
	}
	if t.Model != "" {
		c.mark(at, history.Model, history.Mark{Name: t.Model})
	}
}

// toolUses groups a task's calls by tool. The result is valid until the next call.
func (e *Engine) toolUses(c counter, kind *history.Kind, t *record.Task) []toolUse {
	uses := e.tools[:0]
	for i := range t.Calls {
		call := &t.Calls[i]
		if call.Tool.Name == "" {
			continue
		}
		cell := c.Cell(kind, call.Tool, c.adding)
		if cell == nil {
			continue
		}
		at := slices.IndexFunc(uses, func(u toolUse) bool { return u.cell == cell })
		if at < 0 {
			at, uses = len(uses), append(uses, toolUse{tool: call.Tool, cell: cell})
		}
		u := &uses[at]
		u.calls++
		if call.Decision == record.Denied {
			continue // what came back is the guard's refusal, and nothing went out
		}
		u.hits = largest(u.hits, call.Hits)
		u.sent = largest(u.sent, sentBytes(call))
		if call.Failed != record.Yes {
			u.size = largest(u.size, returnBytes(call))
		}
	}
	e.tools = uses
	return uses
}

func largest(a, b record.Count) record.Count {
	return record.Count{N: max(a.N, b.N), Known: a.Known || b.Known}
}

func oneIf(yes bool) int64 {
	if yes {
		return 1
	}
	return 0
}

// hash is FNV-1a with a final mix. Its results are saved, so it must not change.
func hash(parts ...string) uint64 {
	h := uint64(14695981039346656037)
	for _, part := range parts {
		for i := range len(part) {
			h = (h ^ uint64(part[i])) * 1099511628211
		}
		h = (h ^ 0x100) * 1099511628211
	}
	h = (h ^ h>>32) * 0x9e3779b97f4a7c15
	return h ^ h>>29
}

func returnBytes(c *record.Call) record.Count {
	if c.ReturnBytes.Known || !c.ReturnTokens.Known {
		return c.ReturnBytes
	}
	return record.Known(Clamp(c.ReturnTokens.N) * record.BytesPerToken)
}

// sentBytes is the size of what a call sent out, if it is known to have sent anything.
func sentBytes(c *record.Call) record.Count {
	if !c.SentBytes.Known && c.Sends() {
		return c.ArgumentBytes
	}
	return c.SentBytes
}
