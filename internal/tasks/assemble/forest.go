package assemble

import (
	"bytes"
	"cmp"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A node is a span in its tree, with the values that it inherits from the spans around it.
type node struct {
	*record.Span
	parent   *node
	children []*node

	// run is the outermost run of the same service at or above the node.
	run *node
	// call is the nearest tool or model span above the node, within its run.
	call *node
	// owner is the node that names the agent: the run, or else the outermost
	// agent span at or above the node.
	owner *node
	// connected is true under an MCP connection's span.
	connected bool
	// aboveRun is true if a descendant starts a run. callsBelow counts the descendants that are calls.
	aboveRun   bool
	callsBelow int

	ids            ids
	taskType, user string
	// verdict is the nearest span at or above the node that states an outcome.
	verdict *node
	// scope holds the neighbours from which the node borrows the ids it lacks.
	scope   *scope
	borrows bool

	group *group
	// interrupts is, for a run, the last span of the rootless work before it in its lane.
	interrupts *node

	// These are scratch fields of single steps, for which a map would cost more than the step itself.
	walk              int
	underTool, needed bool
	invocation        *invocation
}

// noParent stands in for a missing parent. It is only read.
var noParent = &node{Span: &record.Span{}}

type ids struct{ task, conversation string }

func (i ids) or(j ids) ids {
	return ids{cmp.Or(i.task, j.task), cmp.Or(i.conversation, j.conversation)}
}

func (n *node) isCall() bool { return n.Kind == record.KindTool || n.Kind == record.KindModel }

// parentless is true if the span names no parent. One whose parent has not
// arrived is not parentless.
func (n *node) parentless() bool { return n.Parent == record.SpanID{} }

func (n *node) middle() time.Time { return n.Start.Add(n.End.Sub(n.Start) / 2) }

// service returns the span's service name, unless that is the SDK's placeholder.
func (n *node) service() string {
	if strings.HasPrefix(n.Service, UnknownAgent) {
		return ""
	}
	return n.Service
}

// agent returns the agent that the node works for. Its name may be empty.
func (n *node) agent() record.Agent {
	if n.owner == nil {
		return record.Agent{}
	}
	return record.Agent{Name: cmp.Or(n.owner.service(), n.owner.AgentName), Environment: n.owner.Environment}
}

// A forest holds the same nodes in three orders. Each is fully determined by
// the spans themselves.
type forest struct {
	byEnd, byStart []*node
	// topDown has every parent before its children.
	topDown []*node
}

func compareRefs(a, b record.Ref) int {
	return cmp.Or(bytes.Compare(a.Trace[:], b.Trace[:]), bytes.Compare(a.Span[:], b.Span[:]))
}

// newForest links the spans into trees, and passes ids down, up and between neighbours.
func newForest(spans []*record.Span, idle time.Duration) *forest {
	f := &forest{}
	f.link(spans)
	f.prune()
	for _, n := range f.topDown {
		n.inherit()
	}
	for _, n := range slices.Backward(f.topDown) {
		n.updateParent()
	}
	// A prompt comes before the calls that it caused, and a parent before its children.
	rank := func(n *node) int {
		if n.Kind == record.KindPrompt {
			return 0
		}
		return 1
	}
	f.byStart = slices.Clone(f.topDown)
	slices.SortStableFunc(f.byStart, func(a, b *node) int {
		if c := a.Start.Compare(b.Start); c != 0 {
			return c
		}
		return rank(a) - rank(b)
	})
	f.borrow(idle)
	return f
}

// link keeps one copy of each span, the first received, and builds the trees.
func (f *forest) link(spans []*record.Span) {
	nodes := make(map[record.Ref]*node, len(spans))
	storage := make([]node, len(spans))
	f.byEnd, f.topDown = make([]*node, 0, len(spans)), make([]*node, 0, len(spans))
	for i, s := range spans {
		if n := nodes[s.Ref]; n == nil {
			storage[i].Span, nodes[s.Ref], f.byEnd = s, &storage[i], append(f.byEnd, &storage[i])
		} else if s.Received.Before(n.Received) {
			n.Span = s
		}
	}
	slices.SortFunc(f.byEnd, func(a, b *node) int {
		if c := a.End.Compare(b.End); c != 0 {
			return c
		}
		return compareRefs(a.Ref, b.Ref)
	})
	for _, n := range f.byEnd {
		n.parent = nodes[record.Ref{Trace: n.Trace, Span: n.Parent}]
	}
	f.attachStrayCalls()
	f.cutCycles()
	for _, n := range f.byEnd {
		if n.parent == nil {
			f.topDown = append(f.topDown, n)
		} else {
			n.parent.children = append(n.parent.children, n)
		}
	}
	for i := 0; i < len(f.topDown); i++ {
		f.topDown = append(f.topDown, f.topDown[i].children...)
	}
}

// attachStrayCalls gives a parent to each MCP call that has none (see record.Span.IsStray): the log event with the same
// call id and tool that ended nearest to it.
func (f *forest) attachStrayCalls() {
	if !slices.ContainsFunc(f.byEnd, func(n *node) bool { return n.IsStray() }) {
		return
	}
	logged := map[string][]*node{}
	for _, n := range f.byEnd {
		if n.Kind == record.KindTool && n.Reporter == record.ReporterLog && n.CallID != "" {
			logged[n.CallID] = append(logged[n.CallID], n)
		}
	}
	for _, n := range f.byEnd {
		if !n.IsStray() {
			continue
		}
		events := logged[n.CallID]
		i := sort.Search(len(events), func(i int) bool { return events[i].End.After(n.End) })
		nearest := time.Minute
		for _, event := range events[max(0, i-1):min(len(events), i+1)] {
			if apart := event.End.Sub(n.End).Abs(); apart < nearest && sameTool(event.Tool.Name, n.Tool.Name) {
				n.parent, nearest = event, apart
			}
		}
	}
}

// cutCycles treats a parent that would close a loop as missing.
func (f *forest) cutCycles() {
	for i, n := range f.byEnd {
		for n != nil && n.walk == 0 {
			n.walk = i + 1
			if n.parent != nil && n.parent.walk == i+1 {
				n.parent = nil
			}
			n = n.parent
		}
	}
}

// prune drops the unrelated spans that neither lead to an agent's span nor show
// a tool's egress.
func (f *forest) prune() {
	for _, n := range f.topDown {
		n.underTool = n.Kind == record.KindTool || n.Kind != record.KindModel && cmp.Or(n.parent, noParent).underTool
	}
	for _, n := range slices.Backward(f.topDown) {
		n.needed = n.needed || n.Kind != record.KindOther || n.underTool && len(n.Destinations) > 0
		if n.needed && n.parent != nil {
			n.parent.needed = true
		}
	}
	unneeded := func(n *node) bool { return !n.needed }
	f.byEnd, f.topDown = slices.DeleteFunc(f.byEnd, unneeded), slices.DeleteFunc(f.topDown, unneeded)
}

// inherit takes from the parent what the span does not say itself.
func (n *node) inherit() {
	p := cmp.Or(n.parent, noParent)
	n.run, n.call, n.owner, n.verdict = p.run, p.call, p.owner, p.verdict
	n.connected = p.connected || p.Kind == record.KindConnection
	if n.ids = (ids{n.TaskID, n.Conversation}).or(p.ids); n.parent != nil && n.parentless() {
		n.ids = p.ids // A stray call's own task id names only its guard's run (see attachStrayCalls).
	}
	n.taskType, n.user = cmp.Or(n.TaskType, p.taskType), cmp.Or(n.User, p.user)
	if p.isCall() {
		n.call = p
	}
	if n.ids.task != p.ids.task && p.ids.task != "" {
		n.call, n.verdict = nil, nil // Another task begins here.
	}
	if n.startsRun() {
		if n.run != nil {
			n.verdict, n.taskType = nil, n.TaskType // They describe the calling agent's task.
		}
		n.run, n.owner, n.call = n, n, nil
	}
	if n.Success != record.Unknown {
		n.verdict = n
	}
	if n.owner == nil && n.Kind != record.KindOther && n.Kind != record.KindConnection {
		n.owner = n
	}
}

// startsRun is false for a run within a run of the same service: a sub-agent's
// work is part of its caller's task.
func (n *node) startsRun() bool {
	if n.run != nil && n.run.Service == n.Service {
		return false
	}
	// A chain whose parent is still to come may be any inner step.
	outermost := n.parentless() || n.parent != nil && (n.parent.Kind == record.KindOther || n.parent.parentless())
	return n.Kind == record.KindRun || n.Kind == record.KindChain && outermost
}

// updateParent tells the parent about the node's subtree. An id that only an inner reporter knew holds for the whole
// call.
func (n *node) updateParent() {
	p := n.parent
	if p == nil {
		return
	}
	p.aboveRun = p.aboveRun || n.aboveRun || n.run == n
	p.callsBelow += n.callsBelow
	if n.isCall() {
		p.callsBelow++
	}
	if n.call != nil {
		p.ids = p.ids.or(n.ids)
	}
}

// A scope is a run, or a stretch of a trace that lies outside any run and has
// no idle gap. If it names only one task or conversation, all of it belongs there.
type scope struct {
	task, conversation uniqueValue
	until              time.Time
}

// A uniqueValue holds the one non-empty value that it has seen, and nothing once it has seen two.
type uniqueValue struct {
	value   string
	several bool
}

func (s *uniqueValue) see(value string) {
	if s.several || value == "" || value == s.value {
		return
	}
	if s.several = s.value != ""; s.several {
		value = ""
	}
	s.value = value
}

// borrow gives each node the task id and the conversation id of its scope, where it has none of its own.
func (f *forest) borrow(idle time.Duration) {
	ofTrace := map[record.TraceID]*scope{}
	for _, n := range f.byStart {
		switch last := ofTrace[n.Trace]; {
		case n.run != nil:
			if n.run.scope == nil {
				n.run.scope = &scope{}
			}
			n.scope = n.run.scope
		case n.connected || n.Kind == record.KindConnection || n.aboveRun && !n.isCall():
			n.scope = &scope{} // These serve many tasks.
		case last != nil && n.Start.Sub(last.until) <= idle:
			n.scope = last
		default:
			n.scope = &scope{}
			ofTrace[n.Trace] = n.scope
		}
		n.scope.until = record.Later(n.scope.until, n.End)
		n.scope.task.see(n.ids.task)
		n.scope.conversation.see(n.ids.conversation)
	}
	for _, n := range f.byStart {
		s := n.scope
		n.borrows = n.ids.task == "" && s.task != uniqueValue{} || n.ids.conversation == "" && s.conversation != uniqueValue{}
		n.ids = n.ids.or(ids{s.task.value, s.conversation.value})
	}
}
