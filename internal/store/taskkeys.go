package store

import (
	"context"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A Holder is the key of the derived_tasks row that contains some span.
type Holder struct {
	lead      record.Ref
	firstSeen int64
	// Size is about how many spans the row names, and at least one.
	Size int
}

func refKey(ref record.Ref) string { return string(ref.Trace[:]) + string(ref.Span[:]) }

// Holders returns, for each of the spans that a stored task names, the key of that task's row.
func (s *Store) Holders(ctx context.Context, spans []*record.Span) (map[record.Ref]Holder, error) {
	ids := mapped(spans, func(s *span) string { return refKey(s.Ref) })
	traces, ends := tracesOf(spans)
	holders := map[record.Ref]Holder{}
	var ref record.Ref
	var h Holder
	var size uint64
	return holders, s.query(with(ctx, args{"from": ends.From, "to": ends.To}, traceSet(traces), set("spans", "String", ids)),
		statement("holders.sql", overlapping),
		func() error { h.Size = int(size); holders[ref] = h; return nil },
		idInto(ref.Trace[:]), idInto(ref.Span[:]), idInto(h.lead.Trace[:]), idInto(h.lead.Span[:]), &h.firstSeen, &size)
}

// Held reads the rows with the given keys.
func (s *Store) Held(ctx context.Context, holders []Holder) (rows []*TaskRow, err error) {
	var window record.Period
	leads := make([]string, len(holders))
	for i, h := range holders {
		at := time.UnixMicro(h.firstSeen)
		leads[i], window = refKey(h.lead), window.Cover(record.Period{From: at, To: at})
	}
	err = s.eachTask(with(ctx, args{"from": window.From, "to": window.To}, set("leads", "String", leads)),
		"concat(trace_id, span_id) IN leads",
		func(row *TaskRow) error { rows = append(rows, row); return nil })
	return rows, err
}
