package assemble

import (
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Loose assembles one page of a trace that is too large to assemble whole. It returns the calls and listings under
// record.BasisNone, so that they are counted and can raise alerts, but are not counted as tasks. A call is returned only if
// one of its reports is new. If another of its reports is counted already, it is among the additions instead.
func Loose(spans []*record.Span, idle time.Duration, isNew, counted func(record.Ref) bool) (pieces []*Task, more Additions) {
	more = Additions{map[record.Ref]*invocation{}, map[record.Ref]reports{}}
	for _, g := range newForest(spans, idle).group(idle) {
		kept := map[*node]bool{}
		// place keeps a new call's spans. If some are stored already, it returns those, for the others to be added to.
		place := func(own, requests reports) (known []record.Ref) {
			all := slices.Concat(own, requests)
			for _, n := range all {
				if counted(n.Ref) {
					known = append(known, n.Ref)
				}
			}
			if len(known) == 0 && own.any(isNew) {
				for _, n := range all {
					kept[n] = true
				}
			}
			if len(all) == 1 || !all.any(isNew) {
				return nil
			}
			return known
		}
		for _, call := range g.invocations() {
			for _, ref := range place(call.reports, call.requests) {
				more.calls[ref] = call
			}
		}
		for _, r := range g.models() {
			for _, ref := range place(r, nil) {
				more.models[ref] = r
			}
		}
		for _, n := range g.members {
			if n.invocation = nil; n.Kind == record.KindList {
				place(reports{n}, nil)
			}
		}
		if g.members = slices.DeleteFunc(g.members, func(n *node) bool { return !kept[n] }); len(g.members) == 0 {
			continue
		}
		g.basis = record.BasisNone
		if t := g.task(idle); !t.Empty {
			// A value that seems to come from hostile text may be from a prompt outside this page, so it must not alert
			// as critical.
			t.Prompted = time.Time{}
			pieces = append(pieces, t)
		}
	}
	return pieces, more
}

func (r reports) any(is func(record.Ref) bool) bool {
	return slices.ContainsFunc(r, func(n *node) bool { return is(n.Ref) })
}
