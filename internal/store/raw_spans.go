package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// RawSpans holds the spans read for some traces. A link is a span unrelated to agents, such as an HTTP request.
type RawSpans struct {
	// Spans are kept for the whole raw retention, and Links only briefly. A link may be among both.
	Spans, Links []*record.Span
}

const (
	inTraces = "WHERE trace_id IN wanted AND ended >= {from:DateTime64(6, 'UTC')}"
	inWindow = inTraces + " AND subtractMicroseconds(ended, duration_us) <= {to:DateTime64(6, 'UTC')}"
)

// Spans returns the spans of the traces that overlap the window, with their
// toolsets and fingerprints. A trace with no agent span costs only one look-up.
func (s *Store) Spans(ctx context.Context, traces []record.TraceID, window record.Period, budget *SpanBudget) (raw RawSpans, err error) {
	if raw.Spans, err = s.distinct(ctx, spansTable, traces, window, inWindow, nil, budget); err != nil || len(raw.Spans) == 0 {
		return raw, err
	}
	if raw.Links, err = s.links(ctx, raw.Spans, window, budget); err != nil {
		return raw, err
	}
	return raw, s.complete(ctx, raw.Spans, budget)
}

// SpansAfter reads one page of what Spans would return. It continues after a span from the previous page, or starts at
// the beginning after a zero span. Every page but the last comes with ErrOverBudget. Links and fingerprints each get a
// budget of the same size, and those beyond it are left out.
func (s *Store) SpansAfter(ctx context.Context, traces []record.TraceID, window record.Period, after *record.Span,
	budget SpanBudget) (raw RawSpans, err error) {
	const (
		order = "toStartOfMinute(ended), trace_id, ended, span_id"
		since = "toStartOfMinute({after:DateTime64(6, 'UTC')})"
		next  = " AND ended >= " + since + " AND (" + order + ") > (" + since +
			", toFixedString(unhex({trace:String}), 16), {after:DateTime64(6, 'UTC')}, toFixedString(unhex({span:String}), 8)) ORDER BY " + order
	)
	position := args{"after": after.End, "trace": after.Trace.String(), "span": after.Span.String()}
	spans, more := s.distinct(ctx, spansTable, traces, window, inWindow+next, position, new(budget))
	if len(spans) == 0 || more != nil && !errors.Is(more, ErrOverBudget) {
		return raw, more
	}
	raw.Spans, window = spans, record.Period{}
	for _, span := range spans {
		window = window.Cover(span.Period())
	}
	if raw.Links, err = s.links(ctx, spans, window, new(budget)); err == nil || errors.Is(err, ErrOverBudget) {
		err = s.complete(ctx, spans, new(budget))
	}
	if err != nil && !errors.Is(err, ErrOverBudget) {
		return raw, err
	}
	return raw, more
}

// distinct reads spans, and keeps the earliest received copy of any duplicates.
func (s *Store) distinct(ctx context.Context, t *table[span], traces []record.TraceID, window record.Period, clauses string,
	more args, budget *SpanBudget) (spans []*span, err error) {
	// A query cannot be left half read, so it has a limit too, which allows for duplicates.
	limit := 4 * (int(*budget) + 1)
	values := args{"from": window.From, "to": window.To, "limit": limit}
	maps.Copy(values, more)
	index := map[record.Ref]int{}
	err = t.each(with(ctx, values, traceSet(traces)), s, clauses+" LIMIT {limit:UInt32}", func(row *span) error {
		size := 0
		if i, ok := index[row.Ref]; !ok {
			index[row.Ref], spans, size = len(spans), append(spans, row), SizeOf(row)
		} else if row.Received.Before(spans[i].Received) {
			spans[i] = row
		}
		if limit--; limit == 0 {
			return ErrOverBudget
		}
		return budget.Take(size)
	})
	return spans, err
}

func tracesOf(spans []*span) (traces []record.TraceID, ends record.Period) {
	found := map[record.TraceID]bool{}
	for _, span := range spans {
		found[span.Trace], ends = true, ends.Cover(record.Period{From: span.End, To: span.End})
	}
	return slices.Collect(maps.Keys(found)), ends
}

// links returns the links in the traces of the given spans.
func (s *Store) links(ctx context.Context, spans []*span, window record.Period, budget *SpanBudget) ([]*span, error) {
	traces, _ := tracesOf(spans)
	links, err := s.distinct(ctx, linksTable, traces, window, inWindow, nil, budget)
	for _, link := range links {
		link.Kind = record.KindOther
	}
	return links, err
}

// complete gives spans their toolsets and fingerprints.
func (s *Store) complete(ctx context.Context, spans []*span, budget *SpanBudget) error {
	var printed []*span
	var toolsets []**record.Toolset
	waiting := map[record.Ref]*span{}
	for _, span := range spans {
		if span.Prints.Key != "" {
			printed, waiting[span.Ref] = append(printed, span), span
		}
		if span.Toolset != nil {
			toolsets = append(toolsets, &span.Toolset)
		}
	}
	if err := s.Hydrate(ctx, toolsets); err != nil || len(printed) == 0 {
		return err
	}
	traces, ends := tracesOf(printed)
	return fingerprintsTable.each(with(ctx, args{"from": ends.From, "to": ends.To}, traceSet(traces)), s,
		inTraces+" AND ended <= {to:DateTime64(6, 'UTC')}",
		func(row *span) error {
			span := waiting[row.Ref]
			if span == nil {
				return nil
			}
			delete(waiting, row.Ref)
			before := SizeOf(span)
			row.Prints.HasPrompt = span.Prints.HasPrompt
			span.Prints = row.Prints
			return budget.Take(SizeOf(span) - before)
		})
}

// KeepLinks copies rows of raw_links that a task depends on to raw_spans, so that the task comes out the same
// after the links have expired.
func (s *Store) KeepLinks(ctx context.Context, links []*record.Span) error {
	return spansTable.insert(ctx, s, links)
}

// EachJoin visits the uses of the join keys that overlap the window, at most limit of them.
func (s *Store) EachJoin(ctx context.Context, keys []uint64, window record.Period, limit int, visit func(*Joined) error) error {
	return joinsTable.each(with(ctx, args{"from": window.From, "to": window.To, "limit": limit}, set("wanted", "UInt64", keys)), s,
		"WHERE key IN wanted AND ended >= {from:DateTime64(6, 'UTC')} AND started <= {to:DateTime64(6, 'UTC')} LIMIT {limit:UInt32}", visit)
}

// EachTrace visits, at least once, every trace with a span or a link that ended
// at or after a time.
func (s *Store) EachTrace(ctx context.Context, since time.Time, visit func(trace record.TraceID, link bool)) error {
	var trace record.TraceID
	var minute time.Time
	for _, t := range []*table[span]{spansTable, linksTable} {
		// These two columns lead the sorting key, so DISTINCT needs no memory.
		err := s.query(with(ctx, args{"since": since}),
			"SELECT DISTINCT toStartOfMinute(ended), trace_id FROM "+t.name+" WHERE ended >= {since:DateTime64(6, 'UTC')}",
			func() error { visit(trace, t == linksTable); return nil }, &minute, idInto(trace[:]))
		if err != nil {
			return err
		}
	}
	return nil
}

// Rows returns about how many raw and how many derived rows are stored.
func (s *Store) Rows(ctx context.Context) (raw, tasks uint64, err error) {
	err = s.conn.QueryRow(ctx, `SELECT assumeNotNull((SELECT count() FROM raw_spans) + (SELECT count() FROM raw_links)),
		assumeNotNull((SELECT count() FROM derived_tasks))`).Scan(&raw, &tasks)
	return raw, tasks, err
}
