package spool

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// batchTime is how long routine spans gather before they are sent.
	batchTime = 200 * time.Millisecond
	// batchBytes keeps a request within the 4 MiB that a collector accepts. A larger span goes alone.
	batchBytes = 1 << 20
	// MaxPause is the longest wait between attempts to send, and between checks for files that other guards have
	// left.
	MaxPause = 2 * time.Second
	// holdTime is how long a guard keeps appending to one file while sending fails, to avoid many small files.
	holdTime = 10 * time.Second
)

// A Refusal is a collector's answer that sending the same spans again is of no use.
type Refusal struct {
	Err error
	// Rejected is nil if the collector rejected every span. Otherwise it is the number rejected, without saying
	// which.
	Rejected *int64
}

func (r *Refusal) Error() string { return r.Err.Error() }

// ErrUnauthorised marks a failure that lasts until somebody mends a token. It is logged even during another outage.
var ErrUnauthorised = errors.New("the collector does not accept this guard's token")

// sendLoop sends until the spool stops, and then once more.
func (s *Spool) sendLoop(ctx context.Context) {
	s.logStranded()
	for pause := time.Duration(0); ; {
		if pause == 0 {
			s.seal(0)
		} else {
			s.seal(holdTime)
		}
		failed, recovering := s.sendAll(ctx) != nil, pause > 0
		if pause = min(max(2*pause, batchTime), MaxPause); !failed {
			pause = 0
		}
		if (failed || !recovering) && !s.wait(pause) {
			break
		}
	}
	if s.seal(0); s.sendAll(ctx) != nil && s.Dir != "" {
		s.Log("unsent spans stay in %s, for the next guard with this collector", s.Dir)
	}
}

// logStranded says how many spans wait for other collectors. After an endpoint was corrected, no guard may ever send them.
func (s *Spool) logStranded() {
	spans := 0
	for _, file := range list(s.Dir) {
		if file.collectorID == s.collectorID {
			continue
		}
		if entries, _, ok := file.read(); ok {
			spans += countSpans(entries)
			file.release()
		}
	}
	if spans > 0 {
		s.Log("%s holds %s for another collector than %s: to deliver, run a guard with the earlier OTEL_EXPORTER_OTLP_ENDPOINT",
			s.Dir, english.Plural(spans, "unsent span", ""), s.Collector)
	}
}

// wait returns true when it is time to send, and false when the spool stops. After a failure it waits out the pause.
func (s *Spool) wait(pause time.Duration) bool {
	kept, urgent, due := s.kept, s.urgent, time.After(MaxPause)
	if pause > 0 {
		// The jitter keeps a fleet from coming back all at once.
		kept, urgent, due = nil, nil, time.After(pause/2+rand.N(pause/2))
	}
	for {
		select {
		case <-kept:
			kept, due = nil, time.After(batchTime)
		case <-urgent:
			return true
		case <-due:
			return true
		case <-s.stopping:
			return false
		}
	}
}

// seal closes this guard's open file, so that it can be sent, if it is at least age old.
func (s *Spool) seal(age time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open != nil && time.Since(s.open.begun) >= age {
		s.sealLocked()
	}
}

// sendAll sends all that waits for this collector, the oldest first, and stops at a failure.
func (s *Spool) sendAll(ctx context.Context) error {
	waiting := slices.DeleteFunc(list(s.Dir), func(file *segment) bool { return file.collectorID != s.collectorID })
	for len(waiting) > 0 {
		var claimed []*segment
		var batch []entry
		var damage []loss
		for size := int64(0); len(waiting) > 0 && size < min(batchBytes/2, s.Limit/8); waiting = waiting[1:] {
			if entries, damaged, ok := waiting[0].read(); ok {
				claimed, batch, damage = append(claimed, waiting[0]), append(batch, entries...), append(damage, damaged...)
				size += waiting[0].size
			}
		}
		refused, err := s.send(ctx, batch)
		if finish(claimed, err); err != nil {
			return err
		}
		s.report(s.collectorID, append(damage, refused...))
	}
	return s.sendMemory(ctx)
}

func (s *Spool) sendMemory(ctx context.Context) error {
	s.mu.Lock()
	batch, size := s.memory, s.memoryBytes
	s.memory, s.memoryBytes = nil, 0
	s.mu.Unlock()
	refused, err := s.send(ctx, batch)
	if err == nil {
		s.report(s.collectorID, refused)
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holdInMemoryLocked(append(batch, s.memory...), size)
	return err
}

// send delivers entries, except those that the collector rejects permanently. It bisects a rejected batch to find
// them, so that the other spans are still delivered.
func (s *Spool) send(ctx context.Context, batch []entry) (refused []loss, err error) {
	if len(batch) == 0 {
		return nil, nil
	}
	if len(batch) == 1 || totalSize(batch) <= batchBytes {
		err := s.Client.UploadTraces(ctx, request(batch))
		refusal, final := errors.AsType[*Refusal](err)
		if !final {
			return nil, s.logOutcome(err)
		}
		if refusal.Rejected != nil {
			return refusedAmong(batch, *refusal.Rejected), s.logOutcome(nil)
		}
		// If an empty request is refused too, the spans are not at fault. The endpoint may be the wrong port, so they are kept.
		if err := s.logOutcome(s.Client.UploadTraces(ctx, nil)); err != nil {
			return nil, err
		}
		if len(batch) == 1 {
			return refusedAmong(batch, 1), nil
		}
	}
	if refused, err = s.send(ctx, batch[:len(batch)/2]); err != nil {
		return nil, err
	}
	more, err := s.send(ctx, batch[len(batch)/2:])
	return append(refused, more...), err
}

// refusedAmong returns the loss of some refused spans of a batch. Loss reports do not count, or each would cause another.
func refusedAmong(batch []entry, spans int64) []loss {
	if spans = min(spans, int64(countSpans(batch))); spans <= 0 {
		return nil
	}
	return []loss{{batch[0].spans().GetResource(), record.LossRefused, spans}}
}

// request decodes entries, and lets neighbours share their resource and scope.
func request(batch []entry) (all []*tracepb.ResourceSpans) {
	for _, e := range batch {
		rs := e.spans()
		if len(all) > 0 && len(rs.GetScopeSpans()) == 1 {
			last, scope := all[len(all)-1], rs.GetScopeSpans()[0]
			shared := last.GetScopeSpans()[0]
			if proto.Equal(last.GetResource(), rs.GetResource()) && proto.Equal(shared.GetScope(), scope.GetScope()) {
				shared.Spans = append(shared.Spans, scope.GetSpans()...)
				continue
			}
		}
		all = append(all, rs)
	}
	return all
}

// logOutcome logs the outcome of a request if it differs in kind from the last, and returns it.
func (s *Spool) logOutcome(err error) error {
	lastFailure := "spans are not reaching the collector (OTEL_EXPORTER_OTLP_ENDPOINT names it), and are kept until they do"
	switch {
	case err == nil:
		lastFailure = ""
	case errors.Is(err, ErrUnauthorised):
		lastFailure = "spans are kept until the collector takes them"
	}
	switch {
	case lastFailure == s.lastFailure:
	case err == nil:
		s.Log("spans are reaching the collector again")
	default:
		s.Log("%s: %v", lastFailure, err)
	}
	s.lastFailure = lastFailure
	return err
}
