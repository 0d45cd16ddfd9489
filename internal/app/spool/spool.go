// Package spool keeps a guard's spans on disk from the moment that they end until
// a collector has taken them.
//
// Any number of guards share one folder. Each appends to a file of its own, and any
// guard with the same collector sends and deletes a file that nobody has locked. A
// lock ends with its process, so the files of a guard that was killed are sent too.
// A span may be sent twice, but is counted only once.
package spool

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/toolvigil/toolvigil/internal/base/environ"
)

const (
	// DefaultLimit is the default size limit of the spool's folder, in bytes.
	DefaultLimit = 64 << 20
	// memoryLimit bounds the spans that are held in memory because the folder cannot be written.
	memoryLimit = 8 << 20
	// segmentBytes is the size at which a file is closed, and the next one begun.
	segmentBytes = 512 << 10
	// stopTime bounds the last attempt to send. MCP clients kill a server two seconds after closing it.
	stopTime = 1500 * time.Millisecond
	// syncEvery is the interval between fsyncs, and so about how much of the latest spans a power cut can lose.
	syncEvery = time.Second
)

// Options configure a Spool. All are required, but Dir may be empty if there is no folder to be had.
type Options struct {
	Dir string
	// Limit bounds the folder, for all collectors together. Files that are being written or sent may exceed it.
	Limit int64
	// Collector is the address to which Client sends. Spans are sent only to the collector for which they were
	// spooled.
	Collector string
	// Client sends once, without retries. Its errors are taken as temporary, but for a [Refusal].
	Client otlptrace.Client
	// Log is told of losses, and of the first of a series of failures.
	Log func(format string, args ...any)
}

// A Spool is an [otlptrace.Client] that never waits for the network. It is safe for concurrent use.
type Spool struct {
	Options
	// collectorID is a hash of Collector, which is part of each file's name.
	collectorID string
	// kept signals that a span was added, urgent that it should be sent at once, and grown that a file is full.
	kept, urgent, grown chan struct{}
	stopping            chan struct{}
	cancel              context.CancelFunc
	running             sync.WaitGroup
	// lastFailure is the kind of failure that was last logged. Only the sender uses it.
	lastFailure string

	mu     sync.Mutex // guards the fields below
	ranker ranker
	open   *segment
	// unsynced holds the paths of the files that were written since the last fsync.
	unsynced map[string]bool
	// memory holds what could not be written, and unwritable is set until a write succeeds.
	memory      []entry
	memoryBytes int64
	unwritable  bool
	// unlogged counts losses by cause, since they were last logged.
	unlogged map[string]int64
	logged   time.Time
}

// New returns a spool that sends nothing until Start.
func New(o Options) *Spool {
	sum := sha256.Sum256([]byte(o.Collector))
	return &Spool{
		Options: o, collectorID: fmt.Sprintf("%x", sum[:8]), unsynced: map[string]bool{}, unlogged: map[string]int64{},
		kept: make(chan struct{}, 1), urgent: make(chan struct{}, 1), grown: make(chan struct{}, 1), stopping: make(chan struct{}),
	}
}

// Start begins to send, first of all what earlier guards have left.
func (s *Spool) Start(ctx context.Context) error {
	if err := s.Client.Start(ctx); err != nil {
		return err
	}
	ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	s.running.Go(func() { s.sendLoop(ctx) })
	s.running.Go(s.maintain)
	return nil
}

// Stop makes a last, brief attempt to send, and leaves the rest for the next guard. Call it once, after Start.
func (s *Spool) Stop(ctx context.Context) error {
	defer s.cancel()
	defer time.AfterFunc(stopTime, s.cancel).Stop()
	close(s.stopping)
	s.running.Wait()
	s.trimAndSync()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.logLossesLocked(); len(s.memory) > 0 {
		s.Log("lost %d spans, which could be neither sent nor written to the spool", countSpans(s.memory))
	}
	return s.Client.Stop(ctx)
}

// UploadTraces writes spans to the spool. Once it has returned, they outlive this process.
func (s *Spool) UploadTraces(_ context.Context, spans []*tracepb.ResourceSpans) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, rs := range spans {
		e, err := newEntry(s.ranker.rank(rs), rs)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		err = s.appendLocked(e)
		if err != nil {
			if !s.unwritable {
				s.Log("cannot write the spool, so unsent spans will not outlive this guard: %v", err)
			}
			s.holdInMemoryLocked(append(s.memory, e), e.size())
		}
		s.unwritable = err != nil
		if signal(s.kept); e.rank >= rankFinding {
			s.Flush()
		}
	}
	return errors.Join(errs...)
}

// Flush sends what is waiting without the usual pause, and does not wait for it.
func (s *Spool) Flush() { signal(s.urgent) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (s *Spool) appendLocked(e entry) (err error) {
	if s.Dir == "" {
		return environ.ErrNoStateDir
	}
	if s.open == nil {
		if s.open, err = create(s.Dir, name{begun: time.Now(), collectorID: s.collectorID}); err != nil {
			return err
		}
	}
	s.unsynced[s.open.path] = true
	if err = s.open.append(e); err != nil || s.open.size >= min(segmentBytes, s.Limit/8) {
		s.sealLocked()
		signal(s.grown)
	}
	return err
}

// sealLocked closes this guard's file, so that it can be sent.
func (s *Spool) sealLocked() {
	if s.open != nil {
		s.open.release()
		s.open = nil
	}
}

// holdInMemoryLocked sets s.memory to entries, whose size has grown by added bytes. Over memoryLimit or s.Limit,
// it drops the lowest ranks.
func (s *Spool) holdInMemoryLocked(entries []entry, added int64) {
	s.memory, s.memoryBytes = entries, s.memoryBytes+added
	limit := min(s.Limit, memoryLimit)
	if s.memoryBytes <= limit {
		return
	}
	for floor := rankContext; floor <= rankLoss && s.memoryBytes > trimTarget(limit); floor++ {
		kept, dropped := dropOldest(s.memory, floor, s.memoryBytes-trimTarget(limit))
		s.memory = mergeReports(append(kept, s.recordLossesLocked(overflowed(dropped))...))
		s.memoryBytes = totalSize(s.memory)
	}
}

// maintain trims the folder to s.Limit and fsyncs new spans, until the spool stops.
func (s *Spool) maintain() {
	tick := time.NewTicker(syncEvery)
	defer tick.Stop()
	for {
		select {
		case <-s.stopping:
			return
		case <-s.grown:
			s.trim()
		case <-tick.C:
			s.trimAndSync()
		}
	}
}

// trimAndSync trims the folder and flushes to disk the files that were written since it last ran.
func (s *Spool) trimAndSync() {
	s.mu.Lock()
	written := s.unsynced
	s.unsynced = map[string]bool{}
	// A young file is most likely about to be sent, which is cheaper than an fsync.
	if s.open != nil && time.Since(s.open.begun) < syncEvery/2 {
		s.unsynced[s.open.path] = true
		delete(written, s.open.path)
	}
	s.mu.Unlock()
	if len(written) == 0 {
		return
	}
	s.trim()
	waiting := false
	for path := range written {
		waiting = syncPath(path) || waiting
	}
	if waiting {
		syncPath(s.Dir)
	}
}

// syncPath flushes a file or folder to disk, and reports whether it is still there.
func syncPath(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	_ = file.Sync() // Nothing better can be done for spans that the disk will not keep.
	return true
}
