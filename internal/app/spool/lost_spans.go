package spool

import (
	"crypto/rand"
	"maps"
	"slices"
	"time"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// logEvery keeps a spool that overflows for hours from flooding the log.
const logEvery = time.Minute

// A loss counts one agent's spans that will never be delivered. It is reported as a span of its own, which waits
// in the spool like any other.
type loss struct {
	resource *resourcepb.Resource
	cause    string
	spans    int64
}

// damagedAmong returns the loss of a file's damaged spans, attributed to the agent of its first intact entry, if
// any.
func damagedAmong(entries []entry, damaged int64) []loss {
	if damaged == 0 {
		return nil
	}
	resource := &resourcepb.Resource{}
	if len(entries) > 0 {
		resource = entries[0].spans().GetResource()
	}
	return []loss{{resource, record.LossDamaged, damaged}}
}

func (l loss) entry() entry {
	ids, now := make([]byte, 16+8), uint64(time.Now().UnixNano())
	rand.Read(ids)
	span := &tracepb.Span{
		TraceId: ids[:16], SpanId: ids[16:], Name: record.LossSpan, StartTimeUnixNano: now, EndTimeUnixNano: now,
		Attributes: []*commonpb.KeyValue{
			{Key: record.LossCause, Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: l.cause}}},
			{Key: record.LossCount, Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_IntValue{IntValue: l.spans}}},
		},
	}
	// It cannot fail, since the resource was encoded before.
	e, _ := newEntry(rankLoss, &tracepb.ResourceSpans{Resource: l.resource, ScopeSpans: []*tracepb.ScopeSpans{{Spans: []*tracepb.Span{span}}}})
	return e
}

// reportedIn returns the loss that an entry of rankLoss reports.
func reportedIn(e entry) loss {
	rs := e.spans()
	attrs := rs.GetScopeSpans()[0].GetSpans()[0].GetAttributes()
	return loss{rs.GetResource(), valueOf(attrs, record.LossCause).GetStringValue(), valueOf(attrs, record.LossCount).GetIntValue()}
}

// reports sums the losses, and returns one loss report for each agent and cause.
func reports(losses []loss) (entries []entry) {
	sums := map[[2]string]loss{}
	for _, l := range losses {
		key := [2]string{valueOf(l.resource.GetAttributes(), "service.name").GetStringValue(), l.cause}
		l.spans += sums[key].spans
		sums[key] = l
	}
	for _, l := range sums {
		entries = append(entries, l.entry())
	}
	return entries
}

// mergeReports merges the loss reports among entries by agent and cause, so that they cannot fill the spool.
func mergeReports(entries []entry) []entry {
	var losses []loss
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		if e.rank == rankLoss {
			losses = append(losses, reportedIn(e))
		}
		return e.rank == rankLoss
	})
	return append(entries, reports(losses)...)
}

// countSpans counts entries that are not loss reports.
func countSpans(entries []entry) (n int) {
	for _, e := range entries {
		if e.rank != rankLoss {
			n++
		}
	}
	return n
}

// report logs losses, and adds them to the report that waits for a collector.
func (s *Spool) report(collectorID string, losses []loss) {
	if len(losses) == 0 {
		return
	}
	s.mu.Lock()
	fresh := s.recordLossesLocked(losses)
	s.mu.Unlock()
	defer signal(s.kept)
	all := slices.Clone(fresh)
	var earlier []*segment
	for _, file := range list(s.Dir) {
		if file.collectorID != collectorID || file.floor != rankLoss {
			continue
		}
		if entries, _, ok := file.read(); ok {
			all, earlier = append(all, entries...), append(earlier, file)
		}
	}
	err := write(s.Dir, name{time.Now(), collectorID, rankLoss}, mergeReports(all))
	if finish(earlier, err); err != nil && collectorID == s.collectorID {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.holdInMemoryLocked(append(s.memory, fresh...), totalSize(fresh))
	}
}

// recordLossesLocked logs losses, at once or with later ones, and returns their reports.
func (s *Spool) recordLossesLocked(losses []loss) []entry {
	for _, l := range losses {
		s.unlogged[l.cause] += l.spans
	}
	if time.Since(s.logged) >= logEvery {
		s.logLossesLocked()
	}
	return reports(losses)
}

var lossLines = map[string]string{
	record.LossOverflow: "the spool is full: dropped %d spans, routine ones first",
	record.LossRefused:  "dropped %d spans that the collector refuses for good",
	record.LossDamaged:  "lost at least %d spans in a damaged part of the spool",
}

func (s *Spool) logLossesLocked() {
	for _, cause := range slices.Sorted(maps.Keys(s.unlogged)) {
		s.Log(lossLines[cause], s.unlogged[cause])
		s.logged = time.Now()
	}
	clear(s.unlogged)
}
