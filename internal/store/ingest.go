package store

import (
	"context"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/pack"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

type span = record.Span

// whole makes record.Borrow take every field of a record.
func whole[R any](r *R) *R { return r }

// spanTable returns a table of spans, with their ids and the declared fields that keep selects.
func spanTable(name string, keep func(column string, isFingerprints bool) bool) *table[span] {
	return newTable(name, flat(record.Declare(func(s *span) []record.Field[span] {
		fields := slices.DeleteFunc(record.Borrow[span](record.SpanFields, whole, s), func(f record.Field[span]) bool {
			_, isFingerprints := f.At.(*[]uint64)
			return !keep(f.Column, isFingerprints)
		})
		return append(fields, record.Field[span]{At: &s.Trace, Column: "trace_id"}, record.Field[span]{At: &s.Span, Column: "span_id"})
	})))
}

var (
	spansTable        = spanTable("raw_spans", func(_ string, isFingerprints bool) bool { return !isFingerprints })
	fingerprintsTable = spanTable("raw_fingerprints", func(column string, isFingerprints bool) bool {
		return isFingerprints || column == "ended" || column == "print_key"
	})
	linksTable = spanTable("raw_links", func(column string, _ bool) bool {
		kept := []string{"parent_id", "ended", "duration_us", "received", "failed", "task_type", "argument_bytes", "destinations"}
		return slices.Contains(kept, column)
	})
)

// rejectedRow is a span that could not be used. Its times may be absurd, so they are stored as the nanoseconds that were sent.
type rejectedRow struct {
	span
	start, end int64
}

var rejectedTable = newTable("raw_set_aside", flat(record.Declare(func(r *rejectedRow) []record.Field[rejectedRow] {
	return []record.Field[rejectedRow]{
		{At: &r.Trace, Column: "trace_id"}, {At: &r.Span, Column: "span_id"},
		{At: &r.start, Column: "start_ns"}, {At: &r.end, Column: "end_ns"},
		{At: &r.Reason, Column: "why"}, {At: &r.Service, Column: "service"}, {At: (*string)(&r.Kind), Column: "kind"},
		{At: &r.Tool.Server, Column: "server"}, {At: &r.Tool.Name, Column: "tool"},
	}
})))

// Joined is a row of raw_joins. It says that a trace carries a record.Join during a period.
type Joined struct {
	Key    uint64
	Trace  record.TraceID
	Period record.Period
}

var joinsTable = newTable("raw_joins", flat(record.Declare(func(j *Joined) []record.Field[Joined] {
	return []record.Field[Joined]{
		{At: &j.Key, Column: "key"}, {At: &j.Trace, Column: "trace_id"},
		{At: &j.Period.From, Column: "started"}, {At: &j.Period.To, Column: "ended"},
	}
})))

// WriteSpans packs spans and stores them as one batch.
func (s *Store) WriteSpans(ctx context.Context, spans []*record.Span) error {
	var p pack.Packer
	for _, span := range spans {
		p.Add(new(*span))
	}
	return s.Write(ctx, []*pack.Parcel{p.Finish()})
}

// Write stores a batch. If it fails, some of the batch may be stored, and
// writing it again is harmless.
func (s *Store) Write(ctx context.Context, parcels []*pack.Parcel) error {
	if err := s.Prepared(); err != nil {
		return err
	}
	b, err := s.splitByTable(ctx, parcels)
	if err != nil {
		return err
	}
	// Toolsets, fingerprints and joins are written before the spans, and the raw_batches entry last, so that the
	// deriver never sees a partial batch.
	for _, write := range []func(context.Context) error{
		func(ctx context.Context) error { return s.writeToolsets(ctx, b.toolsets) },
		b.prints.send,
		func(ctx context.Context) error { return joinsTable.insert(ctx, s, b.joined()) },
		b.agents.send, b.links.send, b.rejected.send,
		func(ctx context.Context) error { return s.logBatch(ctx, b) },
	} {
		if err := write(ctx); err != nil {
			return err
		}
	}
	select {
	case s.stored <- struct{}{}:
	default:
	}
	return nil
}

// A spanBatch is one batch of spans, split by the table that each part goes to.
type spanBatch struct {
	agents, links, prints *tableWriter[span]
	rejected              *tableWriter[rejectedRow]

	toolsets []*record.Toolset
	packs    [][]byte
	// order lists the keys of touched in order of arrival, because their times compress well in that order.
	order   []record.TraceID
	touched map[record.TraceID]seconds
	joins   map[joinUse]seconds
}

type joinUse struct {
	record.Join
	trace record.TraceID
}

// seconds is a period rounded outwards, for columns that hold no fractions.
type seconds struct{ from, to uint32 }

func (p seconds) cover(s *span) seconds {
	from, to := uint32(s.Start.Unix()), uint32(s.End.Unix()+1)
	if p.to == 0 {
		return seconds{from, to}
	}
	return seconds{min(p.from, from), max(p.to, to)}
}

func (p seconds) period() record.Period {
	return record.Period{From: time.Unix(int64(p.from), 0), To: time.Unix(int64(p.to), 0)}
}

func (s *Store) splitByTable(ctx context.Context, parcels []*pack.Parcel) (*spanBatch, error) {
	count := 0
	for _, parcel := range parcels {
		count += parcel.Count
	}
	b := &spanBatch{
		agents: spansTable.writer(s, count), links: linksTable.writer(s, count),
		prints: fingerprintsTable.writer(s, count), rejected: rejectedTable.writer(s, count),
		touched: map[record.TraceID]seconds{}, joins: map[joinUse]seconds{},
	}
	var row span
	for _, parcel := range parcels {
		usable, err := pack.Open(parcel.Spans)
		if err != nil {
			return nil, err
		}
		aside, err := pack.Open(parcel.Aside)
		if err != nil {
			return nil, err
		}
		for r := range aside.Records() {
			r.Span(&row)
			b.rejected.add(ctx, &rejectedRow{row, row.Start.UnixNano(), row.End.UnixNano()})
		}
		b.toolsets, b.packs = append(b.toolsets, parcel.Toolsets...), append(b.packs, parcel.Spans)
		for r := range usable.Records() {
			r.Span(&row)
			b.add(ctx, &row)
		}
	}
	return b, nil
}

func (b *spanBatch) add(ctx context.Context, s *span) {
	period, ok := b.touched[s.Trace]
	if b.touched[s.Trace] = period.cover(s); !ok {
		b.order = append(b.order, s.Trace)
	}
	if s.Kind == record.KindOther {
		b.links.add(ctx, s)
		return
	}
	b.agents.add(ctx, s)
	if countPrints(&s.Prints) > 0 {
		b.prints.add(ctx, s)
	}
	for j := range s.Joins {
		use := joinUse{j, s.Trace}
		b.joins[use] = b.joins[use].cover(s)
	}
}

func (b *spanBatch) joined() []*Joined {
	rows := make([]*Joined, 0, len(b.joins))
	for use, p := range b.joins {
		rows = append(rows, &Joined{Key: use.Key(), Trace: use.trace, Period: p.period()})
	}
	return rows
}

// Stored signals that this process has stored a batch since the last signal. It
// says nothing of other collectors, so it only shortens the wait between polls.
func (s *Store) Stored() <-chan struct{} { return s.stored }
