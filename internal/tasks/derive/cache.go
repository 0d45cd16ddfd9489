package derive

import (
	"context"
	"math"
	"time"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/toolvigil/toolvigil/internal/model/pack"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

const (
	// DefaultMemory is the size of the cache of traces in bytes. It holds the last quarter of a million spans or so.
	DefaultMemory = 48 << 20
	// longestRemembered is the most spans in a cached trace. A longer one is read from the store, a window at a time.
	longestRemembered = 4000

	// The Bloom filter is sized for between fewestMarks and mostMarks traces (60 MB). With more, false positives
	// rise and the store is read more often.
	fewestMarks, mostMarks = 2_000_000, 25_000_000
	falsePositives         = 1e-4
	// smallStore is the number of raw rows up to which the Bloom filter holds every stored trace, not just recent ones.
	smallStore = 5_000_000
)

// A history is all that is stored of one trace.
type history struct {
	store.RawSpans
	rows []*store.TaskRow
}

// size returns how many spans the history counts as.
func (h history) size() int {
	size := len(h.Links)
	for _, s := range h.Spans {
		size += store.SizeOf(s)
	}
	return size
}

// A traceCache spares most reads of the store. For most traces it either holds the whole history, or its Bloom filter
// shows that nothing is stored. It only starts to hold a trace that has no history yet, so what it holds is always
// complete.
type traceCache struct {
	entries     *simplelru.LRU[record.TraceID, *entry]
	bytes, most int
	writer      pack.Writer

	// seen marks every trace with a span that ended at or after since, but for
	// those in batches that the deriver has yet to deal with.
	seen         *bloom.BloomFilter
	since        time.Time
	marks, renew int
}

// An entry is a history, packed as its spans, its links and its tasks.
type entry struct {
	packed       []byte
	spans, links int
	rows         []rowMetadata
}

// rowMetadata is what a store.TaskRow holds besides its task.
type rowMetadata struct {
	traces       []record.TraceID
	since, reach time.Time
}

func (e *entry) size() int {
	const perEntry, perRow = 250, 72
	size := perEntry + cap(e.packed)
	for _, row := range e.rows {
		size += perRow + len(row.traces)*len(record.TraceID{})
	}
	return size
}

func newTraceCache(bytes int) *traceCache {
	m := &traceCache{most: bytes}
	// It fails only on a size below one.
	m.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ record.TraceID, e *entry) { m.bytes -= e.size() })
	return m
}

// prepare fills the Bloom filter from the store at first, and again whenever it is full. In a large store it adds
// only the traces since recent. If nothing has been derived yet, the filter starts empty, as every batch is still
// unread.
func (m *traceCache) prepare(ctx context.Context, s *store.Store, recent time.Time, begun bool) error {
	if m.seen != nil && m.marks < m.renew {
		return nil
	}
	raw, tasks, err := s.Rows(ctx)
	if err != nil {
		return err
	}
	since := recent
	if raw <= smallStore {
		since = time.Time{}
	}
	if !begun && tasks == 0 && m.seen == nil {
		m.seen, m.renew = bloom.NewWithEstimates(fewestMarks, falsePositives), fewestMarks
		return nil
	}
	if since.Before(m.since) {
		m.entries.Purge() // The entries are complete only as far back as the old filter went.
	}
	// The number of traces is not known beforehand, so a filter that proves too small is made again.
	for capacity := max(fewestMarks, m.marks); ; capacity = 2 * m.marks {
		m.seen, m.marks = bloom.NewWithEstimates(uint(min(capacity, mostMarks)), falsePositives), 0
		if err := s.EachTrace(ctx, since, m.mark); err != nil {
			m.seen = nil
			return err
		}
		if m.since, m.renew = since, capacity; 3*m.marks <= 2*capacity {
			return nil
		}
	}
}

// markOf returns a trace's key in the filter. Links (spans unrelated to agents) and agent spans have different keys, so
// that a trace with only links needs neither a cache entry nor a look-up.
func markOf(trace record.TraceID, link bool) (mark [len(record.TraceID{}) + 1]byte) {
	if copy(mark[1:], trace[:]); link {
		mark[0] = 1
	}
	return mark
}

func (m *traceCache) mark(trace record.TraceID, link bool) {
	if mark := markOf(trace, link); !m.seen.TestAndAdd(mark[:]) {
		m.marks++
	}
}

func (m *traceCache) marked(trace record.TraceID, link bool) bool {
	mark := markOf(trace, link)
	return m.seen.Test(mark[:])
}

// reaches reports whether the filter goes back far enough to answer for a window.
func (m *traceCache) reaches(window record.Period) bool { return !window.From.Before(m.since) }

// knows reports whether recall would give the trace's whole history.
func (m *traceCache) knows(trace record.TraceID) bool {
	return m.entries.Contains(trace) || !m.marked(trace, false) && !m.marked(trace, true)
}

// recall returns the history of a trace for which knows is true. Its toolsets hold only their ids.
func (m *traceCache) recall(trace record.TraceID, into *spanBuffer) (h history, err error) {
	e, ok := m.entries.Peek(trace)
	if !ok {
		return h, nil
	}
	p, err := pack.Open(e.packed)
	if err != nil {
		return h, err
	}
	for r := range p.Records() {
		switch {
		case len(h.Spans) < e.spans:
			h.Spans = append(h.Spans, into.unpack(r))
		case len(h.Links) < e.links:
			h.Links = append(h.Links, into.unpack(r))
		default:
			b := e.rows[len(h.rows)]
			row := &store.TaskRow{Traces: b.traces, Since: b.since, Reach: b.reach}
			r.Task(&row.Task)
			h.rows = append(h.rows, row)
		}
	}
	return h, nil
}

// remember replaces the history of a trace for which knows is true.
func (m *traceCache) remember(trace record.TraceID, h history) {
	spans := len(h.Spans) + len(h.Links)
	if spans == 0 {
		return
	}
	named := 0
	for _, row := range h.rows {
		named += len(row.Calls) + len(row.ModelCalls)
	}
	if m.forget(trace); max(spans, named) > longestRemembered {
		return
	}
	e := &entry{spans: len(h.Spans), links: len(h.Links), rows: make([]rowMetadata, len(h.rows))}
	for _, list := range [...][]*record.Span{h.Spans, h.Links} {
		for _, s := range list {
			m.writer.Span(s)
		}
	}
	for i, row := range h.rows {
		m.writer.Task(&row.Task)
		e.rows[i] = rowMetadata{row.Traces, row.Since, row.Reach}
	}
	e.packed = m.writer.Finish()
	m.entries.Add(trace, e)
	for m.bytes += e.size(); m.bytes > m.most; {
		m.entries.RemoveOldest()
	}
}

// forget drops a trace from the cache, so that it is read from the store from then on.
func (m *traceCache) forget(trace record.TraceID) {
	m.entries.Remove(trace)
	m.mark(trace, false)
}

// A spanBuffer holds unpacked spans. Reusing it for one trace after another saves a kilobyte of garbage for each span.
type spanBuffer struct {
	spans []*record.Span
	used  int
}

func (r *spanBuffer) unpack(from pack.Record) *record.Span {
	if r.used == len(r.spans) {
		r.spans = append(r.spans, new(record.Span))
	}
	s := r.spans[r.used]
	r.used++
	from.Span(s)
	return s
}
