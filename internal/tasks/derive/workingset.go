package derive

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
)

// skew is how far apart in time two spans of one trace or conversation may be
// and still be read together. It allows for clocks that disagree.
const skew = time.Hour

func (d *Deriver) margin() time.Duration { return max(skew, 2*d.idle) }

// A workingSet is the part of the store that must be loaded to apply some new spans. It starts as their traces, and
// grows until every affected task is complete. It never grows for an unaffected task, or a long-lived MCP connection,
// whose trace touches every task, would pull in all of history.
type workingSet struct {
	*round

	// touched holds the traces with new spans, and when.
	touched map[record.TraceID]record.Period
	window  record.Period
	// traces holds the wanted traces: true once one is loaded for the window.
	traces map[record.TraceID]bool
	// lookedUp holds the period for which each join has been looked up.
	lookedUp map[record.Join]record.Period
	// tracesByJoin holds the traces that each look-up found.
	tracesByJoin map[record.Join][]record.TraceID
	// rawBudget and storedBudget limit how much more may be loaded into raw and stored.
	rawBudget, storedBudget store.SpanBudget
	raw                     store.RawSpans
	stored                  map[rowKey]*store.TaskRow
	// recalled holds the loaded traces that came from the cache.
	recalled map[record.TraceID]history
}

// rowKey is the sorting key of derived_tasks.
type rowKey struct {
	lead      record.Ref
	firstSeen int64
}

func keyOf(t *record.Task) rowKey { return rowKey{t.Lead, t.FirstSeen.UnixMicro()} }

func (r *round) newWorkingSet(touched map[record.TraceID]record.Period) *workingSet {
	n := &workingSet{
		round: r, touched: touched, traces: map[record.TraceID]bool{},
		lookedUp: map[record.Join]record.Period{}, tracesByJoin: map[record.Join][]record.TraceID{},
	}
	for trace, period := range touched {
		n.traces[trace] = false
		n.window = n.window.Cover(period.Widen(2 * n.margin()))
	}
	return n
}

// recompute finds what the new spans have changed. If that reaches too far it
// returns store.ErrOverBudget or errOversized, having changed nothing.
func (n *workingSet) recompute(ctx context.Context) error {
	isNew := func(s *record.Span) bool {
		period, ok := n.touched[s.Trace]
		return ok && period.Holds(s.Period())
	}
	for {
		if err := n.load(ctx); err != nil {
			return err
		}
		assembly := assemble.New(slices.Concat(n.raw.Spans, n.raw.Links), n.idle)
		fresh, stale := affected(assembly, slices.Collect(maps.Values(n.stored)), assembly.Influenced(isNew))
		if err := n.checkOversized(stale); err != nil {
			return err
		}
		if grew, err := n.grow(ctx, fresh, stale); err != nil {
			return err
		} else if grew {
			continue
		}
		n.throttle.delayHugeTasks(fresh, n.now)
		n.throttle.delayLargeReads(assembly.Tasks, n.now)
		n.remember(n.pending.keep(assembly.Links, n.raw), n.pending.compare(fresh, stale, n.horizons, n.store.NextVersion()))
		return nil
	}
}

// load reads the wanted traces that are not loaded yet.
func (n *workingSet) load(ctx context.Context) error {
	var missing, forgotten []record.TraceID
	for trace, loaded := range n.traces {
		if !loaded {
			missing, n.traces[trace] = append(missing, trace), true
		}
	}
	if len(missing) == len(n.traces) {
		n.raw, n.stored, n.recalled = store.RawSpans{}, map[rowKey]*store.TaskRow{}, map[record.TraceID]history{}
		n.rawBudget, n.storedBudget = store.SpanBudget(n.most), store.SpanBudget(n.most)
	}
	for _, trace := range missing {
		if !n.cache.reaches(n.window) || !n.cache.knows(trace) {
			forgotten = append(forgotten, trace)
			continue
		}
		h, err := n.recall(ctx, trace, new(spanBuffer))
		if err != nil {
			return err
		}
		n.recalled[trace] = h
		n.add(h)
		if err := n.rawBudget.Take(h.size()); err != nil {
			return err
		}
	}
	if len(forgotten) == 0 {
		return nil
	}
	h, err := n.read(ctx, forgotten)
	n.add(h)
	return err
}

// read returns what the store holds of some traces within the window.
func (n *workingSet) read(ctx context.Context, traces []record.TraceID) (h history, err error) {
	if h.RawSpans, err = n.store.Spans(ctx, traces, n.window, &n.rawBudget); err != nil || len(h.Spans) == 0 {
		return h, err
	}
	if err := n.flush(ctx); err != nil {
		return h, err
	}
	// A task that holds one of these spans was first seen by the time that it ended, and reaches it.
	var ends record.Period
	for _, s := range slices.Concat(h.Spans, h.Links) {
		ends = ends.Cover(record.Period{From: s.End, To: s.End})
	}
	h.rows, err = n.store.TasksIn(ctx, traces, ends, new(n.storedBudget))
	for _, row := range h.rows {
		if n.stored[keyOf(&row.Task)] == nil { // An earlier read may have had it too.
			err = cmp.Or(err, n.storedBudget.Take(row.Size()))
		}
	}
	return h, err
}

func (n *workingSet) add(h history) {
	n.raw.Spans, n.raw.Links = append(n.raw.Spans, h.Spans...), append(n.raw.Links, h.Links...)
	for _, row := range h.rows {
		n.stored[keyOf(&row.Task)] = row
	}
}

// remember brings the cache up to date, for each loaded trace, with what is about to be written.
func (n *workingSet) remember(links []*record.Span, written []*store.TaskRow) {
	linksOf, rowsOf := map[record.TraceID][]*record.Span{}, map[record.TraceID][]*store.TaskRow{}
	for _, link := range links {
		linksOf[link.Trace] = append(linksOf[link.Trace], link)
	}
	for _, row := range applied(slices.Collect(maps.Values(n.stored)), written) {
		for _, trace := range row.Traces {
			rowsOf[trace] = append(rowsOf[trace], row)
		}
	}
	for trace := range n.traces {
		if h, ok := n.recalled[trace]; ok {
			h.Spans, h.rows = append(h.Spans, linksOf[trace]...), rowsOf[trace]
			n.cache.remember(trace, h)
		} else {
			n.cache.forget(trace)
		}
	}
}

// affected returns the assembled and the stored tasks that hold an influenced
// span. A task that gains or loses a span affects the task on the other side,
// so the influence spreads until it stops.
func affected(assembly *assemble.Assembly, stored []*store.TaskRow, influenced map[record.Ref]bool) (fresh []*assemble.Task,
	stale []*store.TaskRow) {
	freshOf, staleOf := map[record.Ref]*assemble.Task{}, map[record.Ref][]*store.TaskRow{}
	for _, t := range assembly.Tasks {
		for _, s := range t.Spans {
			freshOf[s.Ref] = t
		}
	}
	for _, row := range stored {
		for _, ref := range refsIn(&row.Task) {
			staleOf[ref] = append(staleOf[ref], row)
		}
	}
	taken := map[any]bool{}
	for queue := slices.Collect(maps.Keys(influenced)); len(queue) > 0; queue = queue[1:] {
		if t := freshOf[queue[0]]; t != nil && !taken[t] {
			fresh, taken[t] = append(fresh, t), true
			for _, s := range t.Spans {
				queue = append(queue, s.Ref)
			}
		}
		for _, row := range staleOf[queue[0]] {
			if !taken[row] {
				stale, taken[row] = append(stale, row), true
				queue = append(queue, refsIn(&row.Task)...)
			}
		}
	}
	return fresh, stale
}

// refsIn returns the spans that a stored task names.
func refsIn(t *record.Task) []record.Ref {
	refs := []record.Ref{t.Lead}
	for i := range t.Calls {
		refs = append(refs, t.Calls[i].Ref)
	}
	for i := range t.ModelCalls {
		refs = append(refs, t.ModelCalls[i].Ref)
	}
	for i := range t.Sightings {
		refs = append(refs, t.Sightings[i].Ref)
	}
	return refs
}

// grow asks for whatever else could belong to the affected tasks, and reports
// whether there is any.
func (n *workingSet) grow(ctx context.Context, fresh []*assemble.Task, stale []*store.TaskRow) (bool, error) {
	var needed record.Period
	wanted := len(n.traces)
	want := func(trace record.TraceID, period record.Period) {
		needed = needed.Cover(period)
		if _, ok := n.traces[trace]; !ok {
			n.traces[trace] = false
		}
	}
	for _, row := range stale {
		for _, trace := range row.Traces {
			want(trace, record.Period{From: row.Start, To: row.Reach})
		}
	}
	pendingJoins := map[record.Join]record.Period{}
	for _, t := range fresh {
		period := extent(t.Spans)
		needed = needed.Cover(period)
		for j := range t.Joins {
			if around := period.Widen(n.reach(j.Kind)); !n.lookedUp[j].Holds(around) && !n.oversized.hasJoin(j) {
				pendingJoins[j] = pendingJoins[j].Cover(around)
			}
		}
	}
	if err := n.lookUpJoins(ctx, pendingJoins, want); err != nil {
		return false, err
	}
	if len(n.traces) > n.most {
		return false, store.ErrOverBudget
	}

	if len(fresh)+len(stale) == 0 || n.window.Holds(needed.Widen(n.margin())) {
		return len(n.traces) > wanted, nil
	}
	// Doubling the window keeps the passes few when a long task is found piece by piece.
	n.window = n.window.Cover(needed.Widen(max(2*n.margin(), needed.To.Sub(needed.From))))
	for trace := range n.traces {
		n.traces[trace] = false
	}
	return true, nil
}

// reach is how far from a task a span that shares the join can matter to it.
func (n *workingSet) reach(kind record.JoinKind) time.Duration {
	switch kind {
	case record.JoinTask:
		return assemble.StatedIdle
	case record.JoinConversation:
		return n.margin()
	}
	return 2 * n.idle
}

// lookUpJoins finds the traces that carry each join during its period, and passes them to want.
func (n *workingSet) lookUpJoins(ctx context.Context, pendingJoins map[record.Join]record.Period,
	want func(record.TraceID, record.Period)) error {
	if len(pendingJoins) == 0 {
		return nil
	}
	var window record.Period
	joins := make(map[uint64]record.Join, len(pendingJoins))
	for j, period := range pendingJoins {
		n.lookedUp[j], n.tracesByJoin[j] = n.lookedUp[j].Cover(period), nil
		joins[j.Key()], window = j, window.Cover(n.lookedUp[j])
	}
	// Each use stands for a span at least, but some are duplicates, and some lie outside their join's period.
	budget := store.SpanBudget(4 * n.most)
	return n.store.EachJoin(ctx, slices.Collect(maps.Keys(joins)), window, int(budget)+1, func(use *store.Joined) error {
		if j := joins[use.Key]; n.lookedUp[j].Overlaps(use.Period) && !n.oversized.hasTrace(use.Trace) {
			n.tracesByJoin[j] = append(n.tracesByJoin[j], use.Trace)
			want(use.Trace, use.Period)
		}
		return budget.Take(1)
	})
}

func extent(spans []*record.Span) (period record.Period) {
	for _, s := range spans {
		period = period.Cover(s.Period())
	}
	return period
}
