package derive

import (
	"context"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/pack"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

// arrivals are the spans of some batches, still packed, by trace.
type arrivals struct {
	traces []record.TraceID
	// last holds for each trace one more than the index of its last span.
	last  map[record.TraceID]int32
	spans []arrival
}

type arrival struct {
	pack.Record
	received uint32
	// previous is one more than the index of the trace's previous span, or zero.
	previous int32
}

// collect returns the arrivals of the batches that have packs. For the others it
// returns the traces that they touched.
func collect(ctx context.Context, s *store.Store, batches []store.Batch) (*arrivals, map[record.TraceID]record.Period, error) {
	packs, err := s.Packs(ctx, batches)
	if err != nil {
		return nil, nil, err
	}
	spans := 0
	for _, b := range batches {
		spans += b.Spans
	}
	a := &arrivals{last: map[record.TraceID]int32{}, spans: make([]arrival, 0, spans)}
	var bare []store.Batch
	for _, b := range batches {
		if !a.add(packs[b.ID], b.Logged) {
			bare = append(bare, b)
		}
	}
	touched, err := s.Touched(ctx, bare)
	return a, touched, err
}

// add reports false if there are no packs, or a newer collector wrote them.
func (a *arrivals) add(packs [][]byte, logged time.Time) bool {
	for _, data := range packs {
		p, err := pack.Open(data)
		if err != nil {
			return false
		}
		for r := range p.Records() {
			trace := r.Trace()
			previous := a.last[trace]
			if previous == 0 {
				a.traces = append(a.traces, trace)
			}
			a.spans = append(a.spans, arrival{r, uint32(logged.Unix()), previous})
			a.last[trace] = int32(len(a.spans))
		}
	}
	return len(packs) > 0
}

// unpack returns the trace's spans. Their toolsets are only ids.
func (a *arrivals) unpack(trace record.TraceID, into *spanBuffer) []*record.Span {
	first := into.used
	for i := a.last[trace]; i > 0; i = a.spans[i-1].previous {
		into.unpack(a.spans[i-1].Record).Received = time.Unix(int64(a.spans[i-1].received), 0).UTC()
	}
	slices.Reverse(into.spans[first:into.used]) // As they came, they are nearly sorted.
	return into.spans[first:into.used:into.used]
}
