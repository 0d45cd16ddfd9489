package store

import (
	"context"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/pack"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

var setAsideTable = table[span]{name: "raw_set_aside", columns: flat(append(
	slices.Clone(spanRef),
	nanoseconds("start_ns", func(s *span) time.Time { return s.Start }),
	nanoseconds("end_ns", func(s *span) time.Time { return s.End }),
	text("why", func(s *span) *string { return &s.Reason }),
	text("service", func(s *span) *string { return &s.Service }),
	text("kind", func(s *span) *record.Kind { return &s.Kind }),
	text("server", func(s *span) *string { return &s.Tool.Server }),
	text("tool", func(s *span) *string { return &s.Tool.Name }),
)...)}

func nanoseconds(name string, of func(*span) time.Time) field[span] {
	return define[span, int64](name, func(v *vector, s *span) { v.putNumber(uint64(of(s).UnixNano())) }, nil)
}

// Joined says that a trace carries a join during a period.
type Joined struct {
	Key    uint64
	Trace  record.TraceID
	Period record.Period
}

var joinsTable = table[Joined]{name: "raw_joins", columns: flat(
	plain("key", func(j *Joined) *uint64 { return &j.Key }),
	traceID("trace_id", func(j *Joined) *record.TraceID { return &j.Trace }),
	instant("started", func(j *Joined) *time.Time { return &j.Period.From }),
	instant("ended", func(j *Joined) *time.Time { return &j.Period.To }),
)}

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
	b, err := s.sortOut(ctx, parcels)
	if err != nil {
		return err
	}
	// Whatever a span refers to comes before it, and the log entry last of all,
	// so that the deriver never sees a batch in part.
	for _, write := range []func(context.Context) error{
		func(ctx context.Context) error { return s.writeToolsets(ctx, b.toolsets) },
		b.prints.send,
		func(ctx context.Context) error { return joinsTable.insert(ctx, s, b.joined()) },
		b.agents.send, b.links.send, b.aside.send,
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

// sorted is a batch, sorted by where its parts go.
type sorted struct {
	agents, links, prints, aside *block[span]

	toolsets []*record.Toolset
	packs    [][]byte
	// order has the keys of touched as they came, in which their times compress well.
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

func (s *Store) sortOut(ctx context.Context, parcels []*pack.Parcel) (*sorted, error) {
	count := 0
	for _, parcel := range parcels {
		count += parcel.Count
	}
	b := &sorted{
		agents: spansTable.block(s, count), links: linksTable.block(s, count), prints: fingerprintsTable.block(s, count), aside: setAsideTable.block(s, count),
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
			b.aside.add(ctx, &row)
		}
		b.toolsets, b.packs = append(b.toolsets, parcel.Toolsets...), append(b.packs, parcel.Spans)
		for r := range usable.Records() {
			r.Span(&row)
			b.add(ctx, &row)
		}
	}
	return b, nil
}

func (b *sorted) add(ctx context.Context, s *span) {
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

func (b *sorted) joined() []*Joined {
	rows := make([]*Joined, 0, len(b.joins))
	for use, p := range b.joins {
		rows = append(rows, &Joined{Key: use.Key(), Trace: use.trace, Period: p.period()})
	}
	return rows
}

// Stored signals that this process has stored a batch since the last signal. It
// says nothing of other collectors, so it only shortens the wait between polls.
func (s *Store) Stored() <-chan struct{} { return s.stored }
