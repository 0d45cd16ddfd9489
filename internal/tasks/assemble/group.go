package assemble

import (
	"slices"
	"sort"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A group is a set of spans that are one task, if they are a task at all.
type group struct {
	basis record.Basis
	// stated is the task id, for record.BasisStated.
	stated string
	period record.Period
	// substance is the highest rank of any span in the group.
	substance substance
	// into is set once the group has been merged into another.
	into *group
	// members are in order of their end.
	members []*node
	// added is about how many members there will be.
	added int
}

// substance ranks what a group holds, from no calls at all to a run's own span. A group may merge into one of a higher
// rank.
type substance int

const (
	noCalls substance = iota
	toolCalls
	modelCalls
	wholeRun
)

func (g *group) add(n *node) {
	n.group, g.period, g.added = g, g.period.Cover(n.Period()), g.added+1
	switch {
	case n.run == n:
		g.substance = wholeRun
	case n.Kind == record.KindModel:
		g.substance = max(g.substance, modelCalls)
	case n.Kind == record.KindTool:
		g.substance = max(g.substance, toolCalls)
	}
}

// group places the spans by the strongest evidence that each has, and returns
// the groups in the order in which their first spans ended.
func (f *forest) group(idle time.Duration) []*group {
	// Whatever lies within a call goes where the call goes.
	free := make([]*node, 0, len(f.byStart))
	for _, n := range f.byStart {
		serves := n.Kind == record.KindConnection || n.aboveRun && n.run == nil && !n.isCall() && n.ids.task == ""
		if n.call == nil && !serves {
			free = append(free, n)
		}
	}
	groupByStatedID(free)
	groupByRun(free)
	groupByTime(free)
	groupBySequence(free, chainTraces(f.byStart, idle), idle)
	for _, n := range f.topDown {
		if n.call != nil {
			n.group = n.call.group
		}
	}

	var groups []*group
	for _, n := range f.byEnd {
		if n.group == nil {
			continue
		}
		if len(n.group.members) == 0 {
			groups, n.group.members = append(groups, n.group), make([]*node, 0, n.group.added)
		}
		n.group.members = append(n.group.members, n)
	}
	return groups
}

// groupByStatedID makes one task of the spans that one agent gave one id. Two
// agents may well both have a "task-1".
func groupByStatedID(nodes []*node) {
	type key struct {
		id    string
		agent record.Agent
	}
	open, withSameID := map[key]*group{}, map[string][]*group{}
	for _, n := range nodes {
		if n.ids.task == "" {
			continue
		}
		k := key{n.ids.task, n.agent()}
		if g := open[k]; g == nil || n.Start.Sub(g.period.To) > StatedIdle {
			open[k] = &group{basis: record.BasisStated, stated: k.id}
			withSameID[k.id] = append(withSameID[k.id], open[k])
		}
		open[k].add(n)
	}
	for _, groups := range withSameID {
		for _, g := range groups {
			g.into = g.mergeTarget(groups)
		}
	}
	followMerges(nodes)
}

func followMerges(nodes []*node) {
	for _, n := range nodes {
		for n.group != nil && n.group.into != nil {
			n.group = n.group.into
		}
	}
}

// mergeTarget returns the group with the same task id that g only adds to, as when g is an evaluator's outcome or the
// tool calls that a gateway saw. Of several, it is the last to start before g ends.
func (g *group) mergeTarget(withSameID []*group) *group {
	reach := time.Duration(0)
	switch g.substance {
	case noCalls:
		reach = StatedIdle
	case modelCalls, wholeRun:
		return nil
	}
	var best *group
	for _, other := range withSameID {
		if other.substance > g.substance && other.period.Widen(reach).Overlaps(g.period) &&
			(best == nil || !other.period.From.After(g.period.To)) {
			best = other
		}
	}
	return best
}

func groupByRun(nodes []*node) {
	for _, n := range nodes {
		if n.group != nil || n.run == nil {
			continue
		}
		if n.run.group == nil {
			(&group{basis: record.BasisRun}).add(n.run)
		}
		n.run.group.add(n)
	}
}

// A lane is a trace, a conversation or a process, within which tasks follow each other in time.
type lane struct {
	trace                 record.TraceID
	conversation, process string
	agent                 record.Agent
}

// lanes returns the node's lanes in order of preference: conversation, trace, process.
func (n *node) lanes() []lane {
	var lanes []lane
	if n.ids.conversation != "" {
		lanes = append(lanes, lane{conversation: n.ids.conversation})
	}
	lanes = append(lanes, lane{trace: n.Trace})
	if n.Process != "" {
		lanes = append(lanes, lane{process: n.Process})
	}
	return lanes
}

// runs holds the runs of one lane in order of their start. until[i] is the
// latest end among the first i+1 of them.
type runs struct {
	nodes []*node
	until []time.Time
}

// groupByTime gives a span with no run above it to the run in its lane that was
// going on at the time.
func groupByTime(nodes []*node) {
	index := map[lane]*runs{}
	for _, n := range nodes {
		if n.run != n {
			continue
		}
		for _, l := range n.lanes() {
			r := index[l]
			if r == nil {
				index[l] = &runs{[]*node{n}, []time.Time{n.End}}
				continue
			}
			r.nodes, r.until = append(r.nodes, n), append(r.until, record.Later(r.until[len(r.until)-1], n.End))
		}
	}
	if len(index) == 0 {
		return
	}
	for _, n := range nodes {
		// A coding agent's log events name their task, and its spans do not.
		adopts := n.group != nil && n.group.substance < wholeRun && n.Reporter == record.ReporterLog && n.isCall()
		if n.group != nil && !adopts {
			continue
		}
		for _, l := range n.lanes() {
			run := index[l].during(n, l)
			if run == nil {
				continue
			}
			if !adopts {
				run.group.add(n)
			} else if g := run.group; g.basis == record.BasisRun && g.into == nil {
				g.into, n.group.substance = n.group, wholeRun
			}
			break
		}
	}
	followMerges(nodes)
}

// during returns the last run to start that covers the middle of n, preferring
// n's own agent. A span that only states an outcome may also follow its run.
func (r *runs) during(n *node, l lane) *node {
	if r == nil {
		return nil
	}
	at, since := n.middle(), n.middle()
	if n.Success != record.Unknown && !n.isCall() && n.callsBelow == 0 {
		since = at.Add(-time.Hour)
	}
	var foreign *node
	for i := sort.Search(len(r.nodes), func(i int) bool { return r.nodes[i].Start.After(at) }) - 1; i >= 0 && !r.until[i].Before(since); i-- {
		run := r.nodes[i]
		switch {
		case run.End.Before(since), differ(n.ids.conversation, run.ids.conversation):
		case run.agent() == n.agent():
			return run
		// Two agents' conversation ids can collide, so only a gateway's call may join another agent's run.
		case foreign == nil && (l.conversation == "" || n.Kind != record.KindModel && n.Environment == run.Environment):
			foreign = run
		}
	}
	return foreign
}

// chains holds sets of traces that belong together because a model call's
// history repeats a tool call from an earlier one. Each points towards the
// trace that stands for its set.
type chains map[record.TraceID]record.TraceID

func chainTraces(byStart []*node, idle time.Duration) chains {
	type key struct{ service, id string }
	asked, c := map[key]*node{}, chains{}
	for _, n := range byStart {
		k := key{n.Service, n.CallID}
		if n.Kind == record.KindTool && n.Reporter == record.ReporterLog && n.CallID != "" {
			asked[k] = n
		}
		if call := asked[k]; n.Kind == record.KindEcho && call != nil && n.Start.Sub(call.End) <= idle {
			earlier, _ := c.find(call.Trace)
			later, _ := c.find(n.Trace)
			c[earlier], c[later] = earlier, earlier
		}
	}
	return c
}

func (c chains) find(trace record.TraceID) (head record.TraceID, chained bool) {
	for {
		next, ok := c[trace]
		if !ok || next == trace {
			return trace, ok
		}
		trace = next
	}
}

// groupBySequence cuts what is left of each conversation, or else of each trace,
// at every prompt and every idle gap.
func groupBySequence(nodes []*node, chains chains, idle time.Duration) {
	type cursor struct {
		last  *node
		until time.Time
	}
	cursors := map[lane]*cursor{}
	var current *cursor
	var previous lane
	for _, n := range nodes {
		head, chained := chains.find(n.Trace)
		l, basis := lane{trace: head}, record.BasisTrace
		if n.ids.conversation != "" {
			l, basis = lane{conversation: n.ids.conversation, agent: n.agent()}, record.BasisConversation
		}
		if current == nil || l != previous {
			if current, previous = cursors[l], l; current == nil {
				current = &cursor{}
				cursors[l] = current
			}
		}
		switch {
		case n.run == n:
			n.interrupts, *current = current.last, cursor{} // What follows a whole run is the next task.
			continue
		case n.group != nil && (n.group.substance == wholeRun || basis == record.BasisTrace):
			continue
		case n.group != nil: // The conversation's other spans join its stated task.
		case n.connected && basis == record.BasisTrace:
			(&group{basis: record.BasisNone}).add(n)
			continue
		case n.Kind == record.KindPrompt:
			(&group{basis: record.BasisPrompt}).add(n)
		case current.last == nil || n.Start.Sub(current.until) > idle:
			(&group{basis: basis}).add(n)
		default:
			current.last.group.add(n)
		}
		*current = cursor{n, record.Later(current.until, n.End)}
		if chained && n.Finish == record.FinishAnswer {
			*current = cursor{} // History carries on into the next turn, but the task does not.
		}
	}
}

// roots returns the spans that enclose the task's work from start to end, in order of their end.
func (g *group) roots() []*node {
	calls := 0
	for _, n := range g.members {
		if n.isCall() {
			calls++
		}
	}
	return slices.DeleteFunc(slices.Clone(g.members), func(n *node) bool {
		outermost := n.parent == nil || n.parent.group != g
		switch {
		case n.run == n, outermost && n.Kind == record.KindRun:
			return false
		case !outermost || n.isCall() || n.callsBelow == 0:
			return true
		case n.TaskID != "": // It names the task, and is no step whose parent is still to come.
			return n.parent == nil && !n.parentless()
		}
		return !n.parentless() || n.callsBelow != calls
	})
}
