package assemble

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/toolvigil/toolvigil/internal/content/taint"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// work is a group with its calls, models and outcome identified, from which the task's fields are read.
type work struct {
	*group
	roots  []*node
	calls  []*invocation
	models []reports
	// verdict is the last span to state an outcome.
	verdict *node
	// shown holds the members that show definitions.
	shown []*node
	// sources lists the spans in the order in which they are asked for a value that a task has only one of, such as its
	// user.
	sources reports
}

// blank returns a task with only the group's spans and joins.
func (g *group) blank() *Task {
	t := &Task{Spans: make([]*record.Span, len(g.members)), Empty: true}
	join := func(j record.Join) bool {
		if j.Value != "" {
			if t.Joins == nil {
				t.Joins = map[record.Join]bool{}
			}
			t.Joins[j] = true
		}
		return true
	}
	for i, n := range g.members {
		t.Spans[i] = n.Span
		n.Joins(join)
		join(record.Join{Kind: record.JoinTask, Value: n.ids.task})
		join(record.Join{Kind: record.JoinConversation, Value: n.ids.conversation})
	}
	return t
}

func (g *group) task(idle time.Duration) *Task {
	t := g.blank()
	w := work{group: g, roots: g.roots(), calls: g.invocations(), models: g.models()}
	for _, n := range g.members {
		if n.verdict != nil && (w.verdict == nil || !n.verdict.End.Before(w.verdict.End)) {
			w.verdict = n.verdict
		}
		if n.Toolset != nil {
			w.shown = append(w.shown, n)
		}
	}
	basis, worthStoring := w.basis()
	if !worthStoring {
		return t
	}
	w.rankSources()

	lead := g.members[0]
	t.Empty, t.Task = false, record.Task{
		Lead: lead.Ref, FirstSeen: lead.End, ID: w.id(), Basis: basis, Agent: w.agent(),
		Type:         outermost(w.sources, func(n *node) string { return n.taskType }),
		Conversation: outermost(w.sources, func(n *node) string { return n.ids.conversation }),
		User:         outermost(w.sources, func(n *node) string { return n.user }),
		Dialect:      outermost(w.sources, func(n *node) string { return n.Dialect }),
		Version:      w.sources[0].Version,
		Model:        commonestModel(w.models),
		Weight:       max(1, outermost(w.sources, func(n *node) float32 { return n.Weight })),
		Usage:        g.usage(w.models),
	}
	for _, r := range w.models {
		t.ModelCalls = append(t.ModelCalls, r.modelCall())
	}
	t.Calls = slices.Grow(t.Calls, len(w.calls))[:len(w.calls)]
	for i, call := range w.calls {
		call.call(t.Agent, &t.Calls[i])
	}
	w.setTimesAndOutcome(&t.Task, idle)
	w.linkDefinitions(&t.Task)
	w.traceFlows(&t.Task)
	return t
}

// basis returns the evidence that the group is a task, or record.BasisNone if its spans do not show one. worthStoring is
// false if it has no call, run, outcome or definition.
func (w *work) basis() (basis record.Basis, worthStoring bool) {
	heads := make(reports, 0, len(w.calls)+len(w.models))
	for _, call := range w.calls {
		heads = append(heads, call.reports[0])
	}
	for _, r := range w.models {
		heads = append(heads, r[len(r)-1])
	}
	if len(heads) == 0 {
		// A run that only led to other tasks is not itself a task.
		isRun := slices.ContainsFunc(w.roots, func(n *node) bool { return n.Kind == record.KindRun && n.callsBelow == 0 && !n.aboveRun })
		isVerdict := w.verdict != nil && w.verdict.group == w.group && w.verdict.callsBelow == 0 && !w.verdict.aboveRun
		if isRun || isVerdict {
			return w.group.basis, true
		}
		return record.BasisNone, len(w.shown) > 0
	}
	lone := len(heads) == 1 && heads[0].parentless()
	onlyServers := !slices.ContainsFunc(heads, func(n *node) bool { return n.Reporter != record.ReporterServer })
	if w.group.basis == record.BasisTrace && (lone || onlyServers) && w.verdict == nil && heads[0].taskType == "" {
		return record.BasisNone, true
	}
	return w.group.basis, true
}

func (w *work) rankSources() {
	w.sources = make(reports, 0, 2*len(w.members))
	for _, n := range w.roots {
		if n.run == n {
			w.sources = append(w.sources, n)
		}
	}
	for _, r := range w.models {
		w.sources = append(w.sources, r[len(r)-1])
	}
	for _, call := range w.calls {
		w.sources = append(w.sources, call.reports[0])
	}
	for _, n := range w.members {
		if n.Kind != record.KindOther {
			w.sources = append(w.sources, n)
		}
	}
}

func (w *work) agent() record.Agent {
	agent := w.sources[0].agent()
	agent.Name = cmp.Or(agent.Name, outermost(w.sources, func(n *node) string { return n.AgentName }), UnknownAgent)
	return agent
}

// id returns the stated task id, or else the trace id if the task has the trace to itself. A trace id stays the
// same when the root arrives, and opens in a trace viewer.
func (w *work) id() string {
	anchor, ownsTrace := w.members[0], w.group.basis == record.BasisTrace
	if len(w.roots) > 0 {
		anchor = w.roots[len(w.roots)-1]
		ownsTrace = anchor.parentless()
	}
	if w.stated != "" || ownsTrace {
		return cmp.Or(w.stated, anchor.Trace.String())
	}
	return anchor.Trace.String() + "-" + anchor.Ref.Span.String()
}

// setTimesAndOutcome sets when the task ran, when it is over, and whether it succeeded.
func (w *work) setTimesAndOutcome(t *record.Task, idle time.Duration) {
	// An outcome that is reported later is no part of the work.
	var period record.Period
	for _, n := range w.members {
		if n.isCall() || n.Kind == record.KindPrompt || n == w.members[0] {
			period = period.Cover(n.Period())
		}
	}
	for _, n := range w.roots {
		period = period.Cover(n.Period())
	}
	t.Start, t.End, t.Closed = period.From, period.To, period.To.Add(idle)
	if t.Basis == record.BasisNone {
		t.Closed = t.End
		return
	}
	if len(w.roots) > 0 {
		t.Closed, t.Judged, t.Success = t.End, t.End, record.FlagOf(!w.endedInFailure(t))
	}
	if w.verdict != nil {
		t.Success, t.Judged = w.verdict.Success, record.Later(t.End, w.verdict.End)
		if t.Judged.Before(t.Closed) {
			t.Closed = t.Judged
		}
	}
}

// endedInFailure checks inner spans as well as the root, because some frameworks leave its status unset, or even
// OK, when the last model call or the inner agent fails.
func (w *work) endedInFailure(t *record.Task) bool {
	if w.roots[len(w.roots)-1].Failed == record.Yes {
		return true
	}
	if len(t.ModelCalls) > 0 && t.ModelCalls[len(t.ModelCalls)-1].Failed == record.Yes {
		return true
	}
	for _, n := range slices.Backward(w.members) {
		if n.Kind == record.KindRun && n.Failed == record.Yes {
			return true
		}
		if n.isCall() {
			break // The agent carried on after any earlier failure.
		}
	}
	return false
}

// linkDefinitions lists the toolsets, and gives each call that states no digest
// that of the definition which the model was last shown.
func (w *work) linkDefinitions(t *record.Task) {
	if len(w.shown) == 0 {
		return
	}
	seen := map[string]bool{}
	var offers []*node
	for _, n := range w.shown {
		if !seen[n.Toolset.ID] {
			seen[n.Toolset.ID] = true
			t.Sightings = append(t.Sightings, record.Sighting{Ref: n.Ref, At: n.End, Toolset: n.Toolset})
		}
		if n.Kind != record.KindTool {
			offers = append(offers, n)
		}
	}
	slices.SortStableFunc(offers, func(a, b *node) int { return a.Start.Compare(b.Start) })
	offers = slices.CompactFunc(offers, func(a, b *node) bool { return a.Toolset.ID == b.Toolset.ID })

	const lookBack = 8 // toolsets; sub-agents and servers take turns showing theirs
	for i, call := range w.calls {
		end := sort.Search(len(offers), func(j int) bool { return offers[j].Start.After(t.Calls[i].End) })
		sources := slices.Clone(offers[max(0, end-lookBack):end])
		slices.Reverse(sources)
		t.Calls[i].Digest = cmp.Or(t.Calls[i].Digest, outermost(append(sources, call.reports...), call.digestIn))
	}
}

// digestIn looks the call's tool up under any reporter's name for it.
func (call *invocation) digestIn(n *node) string {
	if n.Toolset == nil {
		return ""
	}
	for i := range n.Toolset.Definitions {
		d := &n.Toolset.Definitions[i]
		for _, r := range call.reports {
			if r.Tool.Name == d.Name && (d.Server == "" || r.Tool.Server == "" || r.Tool.Server == d.Server) {
				return d.Digest
			}
		}
	}
	return ""
}

func (w *work) traceFlows(t *record.Task) {
	var key uniqueValue
	for _, n := range w.members {
		key.see(n.Prints.Key)
		if n.Prints.HasPrompt && t.Prompted.IsZero() {
			t.Prompted = n.End
		}
	}
	if t.Key = key.value; key.several {
		t.Key = record.MixedKeys
	}
	if t.Key == "" {
		return
	}
	prints := make([]record.Prints, len(w.calls))
	for i, call := range w.calls {
		prints[i] = call.prints()
	}
	taint.Trace(t, prints, union(w.members, func(n *node) []uint64 { return n.Prints.Prompt }))
}
