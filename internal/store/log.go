package store

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Batch is an entry in the log of stored batches.
type Batch struct {
	ID uint64
	// Logged is ClickHouse's time. Entries can become visible out of this order.
	Logged time.Time
	// Listed is ClickHouse's time when it listed the entry.
	Listed time.Time
	// Bytes is the size of its packs.
	Spans, Bytes int
}

// logEntry is a row of raw_batches as it is written.
type logEntry struct {
	*sorted
	id uint64
	// handed is set if the packs went to the deriver in memory.
	handed bool
}

var logTable = table[logEntry]{name: "raw_batches", columns: []column[logEntry]{
	{name: "batch", put: func(v *vector, e *logEntry) { v.putNumber(e.id) }},
	{name: "spans", put: func(v *vector, e *logEntry) { v.putNumber(uint64(e.agents.rows + e.links.rows)) }},
	{name: "bytes", put: func(v *vector, e *logEntry) { v.putNumber(uint64(sizeOf(e.packs))) }},
	traceIDs("traces", func(e *logEntry) *[]record.TraceID { return &e.order }).column,
	eachTouched("started", func(p seconds) uint32 { return p.from }),
	eachTouched("ended", func(p seconds) uint32 { return p.to }),
	{name: "packs", put: func(v *vector, e *logEntry) {
		packs := e.packs
		if e.handed {
			packs = nil
		}
		v.beginList(len(packs))
		for _, p := range packs {
			v.putString(string(p))
		}
	}},
}}

func eachTouched(name string, of func(seconds) uint32) column[logEntry] {
	return column[logEntry]{name: name, put: func(v *vector, e *logEntry) {
		v.beginList(len(e.order))
		for _, trace := range e.order {
			v.putNumber(uint64(of(e.touched[trace])))
		}
	}}
}

func (s *Store) logBatch(ctx context.Context, b *sorted) error {
	if len(b.touched) == 0 {
		return nil
	}
	e := &logEntry{sorted: b, id: rand.Uint64()}
	e.handed = s.handover.offer(ctx, e.id, b.packs)
	err := logTable.insert(ctx, s, []*logEntry{e})
	if err != nil {
		s.handover.take(e.id)
	}
	return err
}

// Batches lists the batches logged at or after a time, oldest first. The caller
// is taken to be the deriver, and to ask for their Packs.
func (s *Store) Batches(ctx context.Context, since time.Time) ([]Batch, error) {
	s.handover.expect()
	var batches []Batch
	var b Batch
	var spans, bytes uint32
	err := s.query(with(ctx, args{"since": since}),
		"SELECT batch, logged, now64(3), spans, bytes FROM raw_batches WHERE logged >= {since:DateTime64(6, 'UTC')} ORDER BY logged",
		func() error {
			b.Spans, b.Bytes = int(spans), int(bytes)
			batches = append(batches, b)
			return nil
		}, &b.ID, &b.Logged, &b.Listed, &spans, &bytes)
	return batches, err
}

// inLog binds a query to some batches, which must be in the order that Batches gave.
func inLog(ctx context.Context, batches []Batch) context.Context {
	ids := make([]uint64, len(batches))
	for i, b := range batches {
		ids[i] = b.ID
	}
	return with(ctx, args{"from": batches[0].Logged, "to": batches[len(batches)-1].Logged}, set("wanted", "UInt64", ids))
}

const wantedBatches = " WHERE logged BETWEEN {from:DateTime64(6, 'UTC')} AND {to:DateTime64(6, 'UTC')} AND batch IN wanted"

// Packs returns the spans of each batch, by its id. It leaves out a batch whose
// packs have expired, or were handed to a process that is gone.
func (s *Store) Packs(ctx context.Context, batches []Batch) (map[uint64][][]byte, error) {
	packs := map[uint64][][]byte{}
	batches = slices.DeleteFunc(slices.Clone(batches), func(b Batch) bool {
		packs[b.ID] = s.handover.take(b.ID)
		return packs[b.ID] != nil
	})
	if len(batches) == 0 {
		return packs, nil
	}
	var id uint64
	var data []byte
	return packs, s.query(inLog(ctx, batches), "SELECT batch, arrayJoin(packs) FROM raw_batches"+wantedBatches,
		func() error { packs[id], data = append(packs[id], data), nil; return nil }, &id, &data)
}

// Touched returns the traces in the batches, each with the period that its
// spans in them cover.
func (s *Store) Touched(ctx context.Context, batches []Batch) (map[record.TraceID]record.Period, error) {
	touched := map[record.TraceID]record.Period{}
	if len(batches) == 0 {
		return touched, nil
	}
	var trace record.TraceID
	var p record.Period
	return touched, s.query(inLog(ctx, batches),
		"SELECT traces, min(started), max(ended) FROM raw_batches ARRAY JOIN traces, started, ended"+wantedBatches+" GROUP BY traces",
		func() error { touched[trace] = p; return nil }, idInto(trace[:]), &p.From, &p.To)
}
