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

// A keeper saves one ledger from a goroutine of its own, so that a store that is
// down holds up no delivery.
type keeper struct {
	memory Memory
	name   string
	log    *zap.Logger
	// drafts holds the newest version that run has not taken yet.
	drafts chan *draft
	// lagging is set while the store is not worth waiting for.
	lagging atomic.Bool
}

type draft struct {
	body  json.RawMessage
	saved chan struct{}
}

func newKeeper(memory Memory, name string, log *zap.Logger) *keeper {
	return &keeper{memory: memory, name: name, log: log, drafts: make(chan *draft, 1)}
}

// save hands over a version of the ledger, in place of any that is waiting. Only
// one goroutine may call it.
func (k *keeper) save(body []byte) *draft {
	select {
	case <-k.drafts:
	default:
	}
	d := &draft{body: body, saved: make(chan struct{})}
	k.drafts <- d
	return d
}

// await gives a healthy store the time to save a draft. That is why a crash
// repeats one message at most.
func (k *keeper) await(ctx context.Context, d *draft) {
	if k.memory == nil || k.lagging.Load() {
		return
	}
	select {
	case <-d.saved:
	case <-ctx.Done():
	case <-time.After(saveWait):
		k.lagging.Store(true)
	}
}

// run saves drafts until stopped is closed, and then saves the last one.
func (k *keeper) run(ctx context.Context, stopped <-chan struct{}) {
	if k.memory == nil {
		return
	}
	var (
		unsaved *draft
		again   <-chan time.Time
		failing bool
	)
	for {
		select {
		case unsaved = <-k.drafts:
		case <-again:
		case <-stopped:
			k.flush(context.WithoutCancel(ctx), unsaved)
			return
		}
		err := k.write(ctx, unsaved, saveTimeout)
		if err != nil && !failing && ctx.Err() == nil {
			k.log.Warn("Cannot save what was delivered: deliveries go on, but a restart may repeat them", zap.Error(err))
		}
		failing = err != nil
		k.lagging.Store(failing)
		if failing {
			again = time.After(saveRetry)
		} else {
			close(unsaved.saved)
			unsaved, again = nil, nil
		}
	}
}

func (k *keeper) flush(ctx context.Context, unsaved *draft) {
	select {
	case unsaved = <-k.drafts:
	default:
	}
	if unsaved == nil {
		return
	}
	if err := k.write(ctx, unsaved, lastSaveTimeout); err != nil {
		k.log.Warn("Could not save what was delivered: the next start may repeat it", zap.Error(err))
	}
}

func (k *keeper) write(ctx context.Context, d *draft, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return k.memory.SaveState(ctx, k.name, d.body)
}
