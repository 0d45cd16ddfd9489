package derive

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
)

// A round is the work of one Step.
type round struct {
	*Deriver
	now      time.Time
	horizons store.Horizons
	changed  func([]Change)
	arrivals *arrivals
	// loose holds the oversized traces that have new spans, and the period that those cover.
	loose map[record.TraceID]record.Period
	// droppedJoins counts, for each trace, the joins that were marked as oversized to make it fit.
	droppedJoins map[record.TraceID]int
}

func (r *round) run(ctx context.Context, batches []store.Batch) error {
	due := r.throttle.due(r.now)
	if len(batches)+len(due) == 0 {
		return nil
	}
	// The cache answers for spans that arrive up to two hours late. Later ones need a read of the store.
	recent := r.now.Add(-2*r.margin() - 2*time.Hour)
	if err := r.cache.prepare(ctx, r.store, recent, !r.Cursor.IsZero()); err != nil {
		return err
	}
	touched, err := r.assembleIsolatedTraces(ctx, batches)
	if err != nil {
		return err
	}
	for trace, period := range due {
		touched[trace] = touched[trace].Cover(period)
	}
	for _, chunk := range chunks(touched) {
		if err := r.derive(ctx, chunk); err != nil {
			return err
		}
	}
	for _, chunk := range chunks(r.loose) {
		if err := r.storeLoose(ctx, chunk); err != nil {
			return err
		}
	}
	if err := r.flush(ctx); err != nil {
		return err
	}
	r.throttle.done(due)
	return nil
}

// assembleIsolatedTraces deals with the traces that need nothing from the store, and
// returns the others, each with the period that its new spans cover.
func (r *round) assembleIsolatedTraces(ctx context.Context, batches []store.Batch) (touched map[record.TraceID]record.Period, err error) {
	if r.arrivals, touched, err = collect(ctx, r.store, batches); err != nil {
		return nil, err
	}
	for trace, period := range touched {
		if r.cache.forget(trace); r.throttle.postpone(trace, nil, period, batches[0].Logged) {
			delete(touched, trace)
		}
	}
	var scratch spanBuffer
	version := r.store.NextVersion()
	for _, trace := range r.arrivals.traces {
		scratch.used = 0
		spans := r.arrivals.unpack(trace, &scratch)
		if r.oversized.hasTrace(trace) {
			if period := periodOfCalls(spans); !period.To.IsZero() && !r.throttle.postpone(trace, nil, period, batches[0].Logged) {
				r.loose[trace] = period
			}
			continue
		}
		period := extent(spans)
		if r.throttle.postpone(trace, spans, period, batches[0].Logged) {
			r.cache.forget(trace)
			continue
		}
		settled, err := r.assembleIsolated(ctx, trace, spans, &scratch, version)
		if err != nil {
			return nil, err
		}
		if !settled {
			touched[trace] = touched[trace].Cover(period)
		}
	}
	return touched, nil
}

// assembleIsolated assembles a trace without reading other traces, and reports whether it could: the trace must be
// wholly in the cache, and share no join with another.
func (r *round) assembleIsolated(ctx context.Context, trace record.TraceID, arrived []*record.Span, scratch *spanBuffer,
	version uint64) (bool, error) {
	alone := func(spans []*record.Span) bool {
		return r.cache.reaches(extent(spans).Widen(2*r.margin())) && !slices.ContainsFunc(spans, hasJoins)
	}
	if len(arrived) > r.most || !alone(arrived) {
		return false, nil
	}
	if !slices.ContainsFunc(arrived, isAgentSpan) && !r.cache.entries.Contains(trace) && !r.cache.marked(trace, false) {
		r.cache.mark(trace, true)
		return true, nil
	}
	if !r.cache.knows(trace) {
		return false, nil
	}
	h, err := r.recallWith(ctx, trace, arrived, scratch)
	all := h.Spans
	if len(h.Links) > 0 {
		all = slices.Concat(h.Spans, h.Links)
	}
	if err != nil || !alone(all) || slices.ContainsFunc(h.rows, func(row *store.TaskRow) bool { return len(row.Traces) > 1 }) {
		return false, err
	}
	assembly := assemble.New(all, r.idle)
	r.throttle.delayHugeTasks(assembly.Tasks, r.now)
	h.Spans = append(h.Spans, r.pending.keep(assembly.Links, h.RawSpans)...)
	h.rows = applied(h.rows, r.pending.compare(assembly.Tasks, h.rows, r.horizons, version))
	r.cache.remember(trace, h)
	return true, r.flushIfFull(ctx)
}

func isAgentSpan(s *record.Span) bool { return s.Kind != record.KindOther }

func hasJoins(s *record.Span) bool {
	for range s.Joins {
		return true
	}
	return false
}

// recall returns the cached history of a trace, together with the spans that have just arrived.
func (r *round) recall(ctx context.Context, trace record.TraceID, into *spanBuffer) (history, error) {
	return r.recallWith(ctx, trace, r.arrivals.unpack(trace, into), into)
}

func (r *round) recallWith(ctx context.Context, trace record.TraceID, arrived []*record.Span, into *spanBuffer) (history, error) {
	h, err := r.cache.recall(trace, into)
	if err != nil {
		return h, err
	}
	var held map[record.SpanID]bool
	if len(h.Spans)+len(h.Links) > 0 {
		held = make(map[record.SpanID]bool, len(h.Spans)+len(h.Links))
		for _, s := range slices.Concat(h.Spans, h.Links) {
			held[s.Span] = true
		}
	}
	h.Spans = slices.Grow(h.Spans, len(arrived))
	for _, s := range arrived {
		switch {
		case held[s.Span]:
		case isAgentSpan(s):
			h.Spans = append(h.Spans, s)
		default:
			h.Links = append(h.Links, s)
		}
	}

	var toolsets []**record.Toolset
	for _, s := range h.Spans {
		if s.Toolset != nil {
			toolsets = append(toolsets, &s.Toolset)
		}
	}
	for _, row := range h.rows {
		for i := range row.Sightings {
			toolsets = append(toolsets, &row.Sightings[i].Toolset)
		}
	}
	return h, r.store.Hydrate(ctx, toolsets)
}

// chunks splits traces into sets that are small, and close together in time.
func chunks(touched map[record.TraceID]record.Period) []map[record.TraceID]record.Period {
	traces := slices.SortedFunc(maps.Keys(touched), func(a, b record.TraceID) int { return touched[a].To.Compare(touched[b].To) })
	// A late trace gets its own chunk, or the read would span every task since. maxGaps keeps scattered times from
	// costing a chunk each.
	const gap, maxGaps = time.Hour, 4
	var all []map[record.TraceID]record.Period
	gaps := 0
	for i, trace := range traces {
		apart := i > 0 && gaps < maxGaps && touched[trace].To.Sub(touched[traces[i-1]].To) > gap
		if apart {
			gaps++
		}
		if i == 0 || apart || len(all[len(all)-1]) == tracesPerChunk {
			all = append(all, map[record.TraceID]record.Period{})
		}
		all[len(all)-1][trace] = touched[trace]
	}
	return all
}

func (r *round) flushIfFull(ctx context.Context) error {
	// A round's new spans (at most spansPerRound) stay under this threshold. It bounds memory in the few rounds that
	// pull in many stored spans.
	if r.pending.size < 3*spansPerRound/2 {
		return nil
	}
	return r.flush(ctx)
}

// flush writes the pending difference, and then reports its changes.
func (r *round) flush(ctx context.Context) error {
	if r.pending.empty() {
		return nil
	}
	r.unsaved = true
	if err := r.store.KeepLinks(ctx, r.pending.links); err != nil {
		return err
	}
	if err := r.store.WriteTasks(ctx, r.pending.rows); err != nil {
		return err
	}
	changes := r.pending.changes
	r.pending = difference{}
	if len(changes) > 0 {
		r.changed(changes)
	}
	return nil
}
