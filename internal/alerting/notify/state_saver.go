package notify

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

const (
	// saveWait is the longest that a message waits for the one before it to be saved.
	saveWait = 500 * time.Millisecond
	// saveTimeout bounds one attempt to save, and saveRetry separates two.
	saveTimeout, saveRetry = 10 * time.Second, 2 * time.Second
	// lastSaveTimeout bounds the save at shutdown.
	lastSaveTimeout = 2 * time.Second
)

// A stateSaver saves one receiver's delivery state in the background, so that a store that is down delays no delivery.
type stateSaver struct {
	memory Memory
	name   string
	log    *zap.Logger
	// snapshots holds the newest snapshot that run has not taken yet.
	snapshots chan *snapshot
	// lagging is set while saves are slow or failing. await then returns at once.
	lagging atomic.Bool
}

type snapshot struct {
	body  json.RawMessage
	saved chan struct{}
}

func newStateSaver(memory Memory, name string, log *zap.Logger) *stateSaver {
	return &stateSaver{memory: memory, name: name, log: log, snapshots: make(chan *snapshot, 1)}
}

// save queues a snapshot of the state, replacing any that is waiting. Only one goroutine may call it.
func (s *stateSaver) save(body []byte) *snapshot {
	select {
	case <-s.snapshots:
	default:
	}
	d := &snapshot{body: body, saved: make(chan struct{})}
	s.snapshots <- d
	return d
}

// await waits up to saveWait for a snapshot to be saved, so that a crash repeats at most one message.
func (s *stateSaver) await(ctx context.Context, d *snapshot) {
	if s.memory == nil || s.lagging.Load() {
		return
	}
	select {
	case <-d.saved:
	case <-ctx.Done():
	case <-time.After(saveWait):
		s.lagging.Store(true)
	}
}

// run saves snapshots until stopped is closed, and then saves the last one.
func (s *stateSaver) run(ctx context.Context, stopped <-chan struct{}) {
	if s.memory == nil {
		return
	}
	var (
		unsaved *snapshot
		again   <-chan time.Time
		failing bool
	)
	for {
		select {
		case unsaved = <-s.snapshots:
		case <-again:
		case <-stopped:
			s.flush(context.WithoutCancel(ctx), unsaved)
			return
		}
		err := s.write(ctx, unsaved, saveTimeout)
		if err != nil && !failing && ctx.Err() == nil {
			s.log.Warn("Cannot save what was delivered: deliveries go on, but a restart may repeat them", zap.Error(err))
		}
		failing = err != nil
		s.lagging.Store(failing)
		if failing {
			again = time.After(saveRetry)
		} else {
			close(unsaved.saved)
			unsaved, again = nil, nil
		}
	}
}

func (s *stateSaver) flush(ctx context.Context, unsaved *snapshot) {
	select {
	case unsaved = <-s.snapshots:
	default:
	}
	if unsaved == nil {
		return
	}
	if err := s.write(ctx, unsaved, lastSaveTimeout); err != nil {
		s.log.Warn("Could not save what was delivered: the next start may repeat it", zap.Error(err))
	}
}

func (s *stateSaver) write(ctx context.Context, d *snapshot, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.memory.SaveState(ctx, s.name, d.body)
}
