package derive

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
)

// periodOfCalls returns the period of the spans that report a call or a listing. It ignores a run's span, which may
// cover the whole oversized trace and would have all of it read again for nothing.
func periodOfCalls(spans []*record.Span) (period record.Period) {
	for _, s := range spans {
		if s.Kind == record.KindTool || s.Kind == record.KindModel || s.Kind == record.KindList || len(s.Destinations) > 0 {
			period = period.Cover(s.Period())
		}
	}
	return period
}

// storeLoose stores the new calls of oversized traces without a task, and adds new reports to the calls that are stored
// already. It reads a page of spans at a time.
func (r *round) storeLoose(ctx context.Context, touched map[record.TraceID]record.Period) error {
	var window record.Period
	for _, period := range touched {
		window = window.Cover(period)
	}
	// reread counts, for each trace, the spans that were stored already and had to be read again.
	reread := map[record.TraceID]int{}
	for after, skip := new(record.Span), 0; after != nil; {
		page, err := r.store.SpansAfter(ctx, slices.Collect(maps.Keys(touched)), window, after, store.SpanBudget(r.most/3))
		if err != nil && !errors.Is(err, store.ErrOverBudget) || len(page.Spans) == 0 {
			return err
		}
		// Pages overlap. The spans at a page's edges serve only as further reports of the calls in its middle.
		middle, n := page.Spans[min(skip, len(page.Spans)):], len(page.Spans)
		if after = nil; err != nil {
			edge := n / 8
			middle, after, skip = middle[:max(0, len(middle)-edge)], page.Spans[n-1-2*edge], edge
		}
		if err := r.flush(ctx); err != nil {
			return err
		}
		spans := slices.Concat(page.Spans, page.Links)
		holders, err := r.store.Holders(ctx, spans)
		if err != nil {
			return err
		}
		counted := func(ref record.Ref) bool { return holders[ref].Size > 0 }
		isNew := map[record.Ref]bool{}
		for _, s := range slices.Concat(middle, page.Links) {
			if isNew[s.Ref] = touched[s.Trace].Holds(s.Period()); counted(s.Ref) {
				reread[s.Trace]++
			}
		}
		pieces, more := assemble.Loose(spans, r.idle, func(ref record.Ref) bool { return isNew[ref] }, counted)
		r.pending.compare(pieces, nil, r.horizons, r.store.NextVersion())
		amended := map[store.Holder]bool{}
		for ref, h := range holders {
			if more.Concern(ref) && !amended[h] {
				amended[h], reread[ref.Trace] = true, reread[ref.Trace]+h.Size
			}
		}
		if err := r.amend(ctx, slices.Collect(maps.Keys(amended)), more); err != nil {
			return err
		}
	}
	for trace, n := range reread {
		r.throttle.delayAfterReading(trace, n, r.now)
	}
	return nil
}

// amend writes the additions into the rows that hold their calls, as many at a time as fit.
func (r *round) amend(ctx context.Context, holders []store.Holder, more assemble.Additions) error {
	for len(holders) > 0 {
		n, size := 1, holders[0].Size
		for ; n < len(holders) && size+holders[n].Size <= r.most/3; n++ {
			size += holders[n].Size
		}
		rows, err := r.store.Held(ctx, holders[:n])
		if err != nil {
			return err
		}
		for _, was := range rows {
			row := *was
			if row.Task, row.Version = more.Amend(was.Task), r.store.NextVersion(); reflect.DeepEqual(was.Task, row.Task) {
				continue
			}
			r.pending.add(&row, &was.Task)
			for _, trace := range row.Traces {
				r.cache.forget(trace)
			}
		}
		if err := r.flushIfFull(ctx); err != nil {
			return err
		}
		holders = holders[n:]
	}
	return nil
}
