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
	// Bytes is the size of the batch's packed spans.
	Spans, Bytes int
}

// logEntry is a row of raw_batches. started and ended give, for each trace, the period that its spans in the batch cover.
type logEntry struct {
	id             uint64
	spans, bytes   uint32
	traces         []record.TraceID
	started, ended []time.Time
	packs          []string
}

var logTable = newTable("raw_batches", flat(record.Declare(func(e *logEntry) []record.Field[logEntry] {
	return []record.Field[logEntry]{
		{At: &e.id, Column: "batch"}, {At: &e.spans, Column: "spans"}, {At: &e.bytes, Column: "bytes"}, {At: &e.traces, Column: "traces"},
		{At: &e.started, Column: "started"}, {At: &e.ended, Column: "ended"}, {At: &e.packs, Column: "packs"},
	}
})))

// logBatch adds a stored batch to raw_batches, which package derive polls. The entry holds the packed spans,
// unless s.handover passed them on in memory.
func (s *Store) logBatch(ctx context.Context, b *spanBatch) error {
	if len(b.touched) == 0 {
		return nil
	}
	e := &logEntry{
		id: rand.Uint64(), spans: uint32(b.agents.rows + b.links.rows), bytes: uint32(sizeOf(b.packs)), traces: b.order,
		started: mapped(b.order, func(trace record.TraceID) time.Time { return b.touched[trace].period().From }),
		ended:   mapped(b.order, func(trace record.TraceID) time.Time { return b.touched[trace].period().To }),
	}
	if !s.handover.offer(ctx, e.id, b.packs) {
		e.packs = mapped(b.packs, func(p []byte) string { return string(p) })
	}
	err := logTable.insert(ctx, s, []*logEntry{e})
	if err != nil {
		s.handover.take(e.id)
	}
	return err
}

// Batches lists the batches logged at or after a time, oldest first. Calling it turns on the in-memory handover,
// so the caller must go on to call Packs.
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
	ids := mapped(batches, func(b Batch) uint64 { return b.ID })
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
