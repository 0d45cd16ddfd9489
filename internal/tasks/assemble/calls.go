package assemble

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// reports holds the spans that describe one call, the outermost first.
type reports []*node

// An invocation is one tool call.
type invocation struct {
	reports
	// requests are the outgoing requests under the call.
	requests []*node
	merged   bool
	// first is the storage of reports while there is only one, which saves an allocation.
	first [1]*node
}

// invocations finds the group's tool calls, in order of their end.
func (g *group) invocations() []*invocation {
	all := make([]*invocation, 0, len(g.members))
	var find func(n *node) *invocation
	find = func(n *node) *invocation {
		if n.invocation != nil {
			return n.invocation
		}
		if outer := n.call; outer != nil && outer.Kind == record.KindTool && sameTool(outer.Tool.Name, n.Tool.Name) &&
			!differ(outer.CallID, n.CallID) {
			n.invocation = find(outer)
		} else {
			n.invocation = &invocation{}
			n.invocation.reports, all = n.invocation.first[:0], append(all, n.invocation)
		}
		n.invocation.reports = append(n.invocation.reports, n)
		return n.invocation
	}
	var echoes []*node
	for _, n := range g.members {
		switch {
		case n.Kind == record.KindTool:
			find(n)
		case n.Kind == record.KindEcho:
			echoes = append(echoes, n)
		// A request with a call's span below it is the call's own transport, not egress by the tool.
		case n.Kind == record.KindOther && n.call != nil && n.call.Kind == record.KindTool && len(n.Destinations) > 0 && n.callsBelow == 0:
			call := find(n.call)
			call.requests = append(call.requests, n)
		}
	}

	slices.SortStableFunc(all, func(a, b *invocation) int { return a.reports[0].Start.Compare(b.reports[0].Start) })
	mergeUnlinkedReports(all)
	all = slices.DeleteFunc(all, func(call *invocation) bool { return call.merged })
	addEchoes(all, echoes)
	slices.SortStableFunc(all, func(a, b *invocation) int { return a.reports[0].End.Compare(b.reports[0].End) })
	return all
}

// sameTool reports whether two reporters mean one tool. The outer one may have
// put the server's name in front, and either may have lost the name.
func sameTool(outer, inner string) bool {
	if outer == inner || outer == "" || inner == "" {
		return true
	}
	outer, inner = separators.Replace(outer), separators.Replace(inner)
	return outer == inner || strings.HasSuffix(outer, "_"+inner)
}

// differ reports whether two ids are both known and not the same.
func differ(a, b string) bool { return a != "" && b != "" && a != b }

var separators = strings.NewReplacer("-", "_", ".", "_", "/", "_", ":", "_", " ", "_")

// mergeUnlinkedReports merges reports of one call that parentage does not connect: a
// log event beside a span, or a gateway's span whose link never arrived.
func mergeUnlinkedReports(byStart []*invocation) {
	// The two reports of a call start close together, so only neighbours are tried.
	const neighbours = 32
	if !slices.ContainsFunc(byStart, func(call *invocation) bool {
		a, b := byStart[0].reports[0], call.reports[0]
		return a.Reporter != b.Reporter || a.Service != b.Service || a.Dialect != b.Dialect
	}) {
		return // A single source reports each call once.
	}
	for i, inner := range byStart {
		var best *invocation
		distance := func(outer *invocation) time.Duration {
			if id := inner.callID(); id != "" && id == outer.callID() {
				return -1
			}
			return outer.reports[0].Start.Sub(inner.reports[0].Start).Abs()
		}
		for _, outer := range byStart[max(0, i-neighbours):min(len(byStart), i+neighbours)] {
			if outer != inner && !outer.merged && outer.repeatedBy(inner) && (best == nil || distance(outer) < distance(best)) {
				best = outer
			}
		}
		if best != nil {
			best.reports, best.requests = append(best.reports, inner.reports...), append(best.requests, inner.requests...)
			inner.merged = true
		}
	}
}

func (call *invocation) repeatedBy(inner *invocation) bool {
	a, b := call.reports[0], inner.reports[0]
	myID, theirID := call.callID(), inner.callID()
	sameID, logged := myID != "" && myID == theirID, b.Reporter == record.ReporterLog
	within := a.Period().Holds(record.Period{From: b.middle(), To: b.middle()}) && a.End.Sub(a.Start) >= b.End.Sub(b.Start)
	// Some providers number their calls afresh in each step, so an id alone proves nothing.
	sameSource := slices.ContainsFunc(call.reports, func(n *node) bool { return n.Reporter == b.Reporter && n.Service == b.Service })
	switch {
	case a.Reporter == record.ReporterLog, differ(myID, theirID):
		return false
	case sameSource:
		return sameID && within && a.Dialect != b.Dialect
	case logged:
		return sameID || sameTool(a.Tool.Name, b.Tool.Name) && a.Period().Widen(time.Minute).Overlaps(b.Period())
	}
	return within && (sameID || sameTool(a.Tool.Name, b.Tool.Name))
}

func (call *invocation) callID() string {
	return outermost(call.reports, func(n *node) string { return n.CallID })
}

// addEchoes gives each call its first echo, which is the copy of it in a later model call's history. Further copies add
// nothing.
func addEchoes(byStart []*invocation, echoes []*node) {
	if len(echoes) == 0 {
		return
	}
	waiting := map[string][]*invocation{}
	for _, call := range byStart {
		waiting[call.callID()] = append(waiting[call.callID()], call)
	}
	for _, echo := range echoes {
		if calls := waiting[echo.CallID]; echo.CallID != "" && len(calls) > 0 && !calls[0].reports[0].Start.After(echo.End) {
			calls[0].reports, waiting[echo.CallID] = append(calls[0].reports, echo), calls[1:]
		}
	}
}

// outermost returns the first value that a report knows.
func outermost[T comparable](from reports, field func(*node) T) T {
	var zero T
	for _, n := range from {
		if v := field(n); v != zero {
			return v
		}
	}
	return zero
}

// union returns the values that any report knows. It keeps their order, since a reporter puts the most important
// first.
func union[T comparable](from reports, field func(*node) []T) []T {
	var all []T
	for _, n := range from {
		all = append(all, field(n)...)
	}
	return distinct(all)
}

// distinct removes repeats in place, and keeps the order.
func distinct[T comparable](all []T) []T {
	if len(all) < 2 {
		return all
	}
	seen := make(map[T]bool, len(all))
	return slices.DeleteFunc(all, func(v T) bool {
		repeated := seen[v]
		seen[v] = true
		return repeated
	})
}

// failed is Yes if any report says so: an outer span often misses an inner failure.
func (r reports) failed() (flag record.Flag) {
	for _, n := range r {
		flag = max(flag, n.Failed)
	}
	return flag
}

// tool takes the name from the innermost report, which has no prefix, and the
// server from the outermost that has a name for it and not just an address.
func (r reports) tool() (tool record.Tool) {
	for _, n := range r {
		tool = record.Tool{Server: cmp.Or(n.Tool.Server, tool.Server), Name: cmp.Or(n.Tool.Name, tool.Name)}
	}
	named := outermost(r, func(n *node) string {
		if strings.ContainsAny(n.Tool.Server, ".:") || n.Tool.Server == "localhost" {
			return ""
		}
		return n.Tool.Server
	})
	tool.Server = cmp.Or(named, tool.Server)
	return tool
}

// call fills c with the best that each report knew.
func (call *invocation) call(agent record.Agent, c *record.Call) {
	head := call.reports[0]
	if name := head.service(); name != "" {
		agent = record.Agent{Name: name, Environment: cmp.Or(head.Environment, agent.Environment)}
	}
	c.Ref, c.Agent, c.Start, c.End, c.Failed = head.Ref, agent, head.Start, head.End, call.failed()
	c.Reached = union(call.requests, func(n *node) []string { return n.Destinations })
	for _, n := range call.requests {
		c.SentBytes = c.SentBytes.Plus(n.ArgumentBytes)
	}
	if len(call.reports) == 1 && len(head.Rules)+len(head.ReturnClasses)+len(head.ArgumentClasses)+len(head.Destinations) == 0 {
		c.Report = head.Report
	} else {
		call.merge(&c.Report)
	}
}

// merge combines the reports field by field. The type of a field, and its declaration in record.SpanFields, decide how.
func (call *invocation) merge(into *record.Report) {
	// Where the first known value wins, the order of the reports matters. One that says whether the result was cut saw
	// it before the cut, and one that scanned the result knows its size better than a proxy that counted a response.
	r := slices.Clone(call.reports)
	slices.SortStableFunc(r, func(a, b *node) int {
		return cmp.Or(cmp.Compare(b.Truncated, a.Truncated), cmp.Compare(record.FlagOf(b.Hits.Known), record.FlagOf(a.Hits.Known)))
	})
	*into = record.Report{}
	for _, n := range r {
		known := record.ReportFields.Known(&n.Report)
		for f := record.ReportFields.Pop(&known); f != nil; f = record.ReportFields.Pop(&known) {
			mergeField(f, into, &n.Report)
		}
	}
	known := record.ReportFields.Known(into)
	for f := record.ReportFields.Pop(&known); f != nil; f = record.ReportFields.Pop(&known) {
		if list, ok := f.In(into).(*[]string); ok {
			*list = distinct(*list)
		}
	}
	into.Tool, into.CallID = call.tool(), call.callID()
}

// mergeField adds what one more report knows of a field.
func mergeField(f *record.Field[record.Report], into, report *record.Report) {
	switch value := f.In(report).(type) {
	case *string:
		held, rank := f.In(into).(*string), slices.Index(f.OneOf, *value)
		if (f.OneOf == nil || rank >= 0) && (*held == "" || rank < slices.Index(f.OneOf, *held)) {
			*held = *value
		}
	case *record.Count:
		if held := f.In(into).(*record.Count); !held.Known || f.Largest && value.N > held.N {
			*held = *value
		}
	case *record.Flag:
		*f.In(into).(*record.Flag) = max(*f.In(into).(*record.Flag), *value)
	case *bool:
		*f.In(into).(*bool) = true
	case *uint8:
		*f.In(into).(*uint8) |= *value
	case *[]string:
		held := f.In(into).(*[]string)
		*held = append(*held, *value...)
	default:
		panic(fmt.Sprintf("the reports of a call cannot merge a %T", value))
	}
}

// prints pools the reports' fingerprints that share the first one's key.
func (r reports) prints() record.Prints {
	key := outermost(r, func(n *node) string { return n.Prints.Key })
	r = slices.DeleteFunc(slices.Clone(r), func(n *node) bool { return n.Prints.Key != key })
	return record.Prints{
		Key:             key,
		Prompt:          union(r, func(n *node) []uint64 { return n.Prints.Prompt }),
		Arguments:       union(r, func(n *node) []uint64 { return n.Prints.Arguments }),
		Bait:            union(r, func(n *node) []uint64 { return n.Prints.Bait }),
		SecretsReturned: union(r, func(n *node) []uint64 { return n.Prints.SecretsReturned }),
		SecretsSent:     union(r, func(n *node) []uint64 { return n.Prints.SecretsSent }),
	}
}
