package queueextension

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.uber.org/zap"
)

// commitDelay is the longest that a write which nobody waits for stays in memory, and the pause before a failed commit is retried.
const commitDelay = time.Second

// A client is the storage of one exporterhelper queue.
//
// That queue writes three times for each item (added, dispatched, finished), one write at a time, so syncing each would be
// slow. It also discards an item whose dispatch fails to be written. So a client takes writes into memory, where they cannot
// fail, and commits all that have gathered in one transaction. The file always holds a state that the queue has been in, and
// starting from an earlier one only sends some items again.
type client struct {
	file   *file
	logger *zap.Logger
	// callerCommits is set if the queue's owner calls commit before it acknowledges. Otherwise Batch commits.
	callerCommits bool
	// failure holds the error of the last commit, if that failed.
	failure atomic.Pointer[error]

	commitMu sync.Mutex // allows one commit at a time, and guards committed
	// committed is the number of batches that are in the file.
	committed uint64

	mu sync.Mutex // guards the fields below
	// pending holds the last write to each key that the file may lack.
	pending map[string]*storage.Operation
	// batches is the number of batches that have been taken.
	batches uint64
	// deferred holds the deletions of the items that were in flight at the last stop. The queue makes them at start,
	// before it adds those items again, so a commit in between would lose them.
	deferred []*storage.Operation
	timer    *time.Timer
	closed   bool
}

func (c *client) Get(ctx context.Context, key string) ([]byte, error) {
	op := storage.GetOperation(key)
	err := c.Batch(ctx, op)
	return op.Value, err
}

func (c *client) Set(ctx context.Context, key string, value []byte) error {
	return c.Batch(ctx, storage.SetOperation(key, value))
}

func (c *client) Delete(ctx context.Context, key string) error {
	return c.Batch(ctx, storage.DeleteOperation(key))
}

func (c *client) Batch(_ context.Context, ops ...*storage.Operation) error {
	has := func(t storage.OpType) bool {
		return slices.ContainsFunc(ops, func(op *storage.Operation) bool { return op.Type == t })
	}
	gets, sets := has(storage.Get), has(storage.Set)
	if err := c.take(ops, gets, sets); err != nil || c.callerCommits || gets || has(storage.Delete) {
		return err
	}
	return c.commit() // This adds an item, which is acknowledged when we return.
}

func (c *client) take(ops []*storage.Operation, gets, sets bool) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !gets && !sets:
		c.deferred = append(c.deferred, ops...)
		return nil
	case gets && sets: // This is a dispatch, so the queue has finished starting.
		ops, c.deferred = slices.Concat(ops, c.deferred), nil
	}
	for _, op := range ops {
		if op.Type != storage.Get {
			c.pending[op.Key] = op
		} else if written, ok := c.pending[op.Key]; ok {
			op.Value = bytes.Clone(written.Value)
		} else if op.Value, err = c.file.read(op.Key); err != nil {
			return err
		}
	}
	c.batches++
	c.schedule()
	return nil
}

// schedule makes sure that pending writes are committed soon. The caller holds mu.
func (c *client) schedule() {
	if c.timer != nil || c.closed || len(c.pending) == 0 {
		return
	}
	c.timer = time.AfterFunc(commitDelay, func() {
		err := c.commit()
		c.mu.Lock()
		c.timer = nil
		c.schedule()
		c.mu.Unlock()
		if err == nil {
			c.compact()
		}
	})
}

// commit returns once every batch taken before the call is in the file. Callers that arrive during one transaction share the next.
func (c *client) commit() error {
	c.mu.Lock()
	needed := c.batches
	c.mu.Unlock()

	c.commitMu.Lock()
	defer c.commitMu.Unlock()
	if c.committed >= needed {
		return nil
	}
	c.mu.Lock()
	writes, batches := maps.Clone(c.pending), c.batches
	c.mu.Unlock()
	if err := c.file.write(writes); err != nil {
		if c.failure.Swap(&err) == nil {
			c.logger.Error("The queue's file cannot be written; senders are refused until it can", zap.Error(err))
		}
		return err
	}
	c.failure.Store(nil)
	c.committed = batches
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.pending, func(key string, op *storage.Operation) bool { return writes[key] == op })
	return nil
}

func (c *client) compact() {
	if err := c.file.compact(); err != nil {
		c.logger.Warn("The queue's file cannot be made smaller", zap.Error(err))
	}
}

func (c *client) Close(context.Context) error {
	c.mu.Lock()
	if c.closed = true; c.timer != nil {
		c.timer.Stop()
	}
	c.mu.Unlock()
	_ = c.commit() // It logs a failure, and all that was acknowledged is in the file already.
	return c.file.close()
}
