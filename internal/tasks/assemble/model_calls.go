package assemble

import (
	"cmp"
	"slices"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// models finds the group's model calls, in order of their end. Each holds the
// innermost span first, then the spans that wrap it.
func (g *group) models() []reports {
	// A coding agent's spans repeat its log events, and only the events have usage.
	logged := map[string]bool{}
	wrapper := func(n *node) *node {
		if n.call != nil && n.call.Kind == record.KindModel {
			return n.call
		}
		return nil
	}
	var spans []*node
	wraps := map[*node]bool{}
	for _, n := range g.members {
		if n.Kind == record.KindModel {
			spans, wraps[wrapper(n)] = append(spans, n), true
			logged[n.Service] = logged[n.Service] || n.Reporter == record.ReporterLog
		}
	}
	spans = slices.DeleteFunc(spans, func(n *node) bool { return wraps[n] || logged[n.Service] && n.Reporter != record.ReporterLog })

	// A span that wraps several attempts is merged with the last attempt only.
	calls, taken := make([]reports, len(spans)), map[*node]bool{}
	for i, n := range slices.Backward(spans) {
		for ; n != nil && !taken[n]; n = wrapper(n) {
			calls[i], taken[n] = append(calls[i], n), true
		}
	}
	return calls
}

// usage takes a call's tokens from the innermost span that counted any.
func (r reports) usage() record.Usage {
	return outermost(r, func(n *node) record.Usage { return n.Usage })
}

func (r reports) modelCall() record.ModelCall {
	usage := r.usage()
	return record.ModelCall{
		Ref: r[0].Ref, End: r[0].End, Failed: r.failed(),
		Finish: outermost(r, func(n *node) record.Finish { return n.Finish }),
		Input:  usage.Input, Output: usage.Output,
	}
}

// usage counts each token once. Runs repeat the tokens of their model calls, so
// they are believed only when no model call has any, and then only the outermost.
func (g *group) usage(models []reports) (total record.Usage) {
	for _, r := range models {
		total = total.Plus(r.usage())
	}
	if total.Known() {
		return total
	}
	counts := func(n *node) bool { return n.group == g && n.Kind == record.KindRun && n.Usage.Known() }
	for _, n := range g.members {
		if !counts(n) {
			continue
		}
		outer := n.parent
		for outer != nil && !counts(outer) {
			outer = outer.parent
		}
		if outer == nil {
			total = total.Plus(n.Usage)
		}
	}
	return total
}

// commonestModel returns the model with the most calls. A tie goes to the first by name.
func commonestModel(models []reports) (best string) {
	calls := map[string]int{}
	for _, r := range models {
		model := outermost(r, func(n *node) string { return n.Model })
		if model == "" {
			continue
		}
		if calls[model]++; cmp.Or(calls[best]-calls[model], cmp.Compare(model, best)) < 0 {
			best = model
		}
	}
	return best
}
