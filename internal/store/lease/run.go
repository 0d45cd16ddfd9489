package lease

import (
	"context"
	"math/rand/v2"
	"time"

	"go.uber.org/zap"
)

const (
	// Rounds are between pollEvery and twice that apart. The jitter separates two claims that collided.
	pollEvery = 750 * time.Millisecond
	// roundTimeout leaves time for a second try at a renewal.
	roundTimeout = validity / 2
	// releaseTimeout bounds what a ClickHouse that is down adds to a shutdown.
	releaseTimeout = 2 * time.Second
)

// Run takes part in the leader election until the context ends, then releases the lease and closes its
// connections. It calls lead for each tenure, with a context that ends when the tenure does. If lead fails before
// that, Run releases the lease and stands by.
func (l *Lease) Run(ctx context.Context, lead func(context.Context, *Tenure) error) {
	defer l.table.Close()
	for stoodBy := false; ctx.Err() == nil; {
		l.step(ctx)
		if l.tenure == nil {
			if holder := l.holder.Load(); holder != nil && !stoodBy {
				l.opts.Logger.Warn("This detector is standing by", zap.String("active", *holder))
				stoodBy = true
			}
			pause(ctx, pollEvery)
			continue
		}
		if stoodBy {
			l.opts.Logger.Warn("This detector is taking over")
			stoodBy = false
		}
		if err := l.hold(ctx, lead); err != nil && ctx.Err() == nil {
			l.opts.Logger.Error("Detection could not start, and will be tried again", zap.Error(err))
			l.release(ctx, standby)
			pause(ctx, beatEvery)
		}
	}
	l.release(ctx, stopped)
}

// hold renews the lease while lead runs, and returns once lead has.
func (l *Lease) hold(ctx context.Context, lead func(context.Context, *Tenure) error) error {
	tenure, outcome := l.tenure, make(chan error, 1)
	leading, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		outcome <- lead(leading, tenure)
	}()
	for pause(leading, pollEvery) {
		if l.step(ctx); l.tenure != tenure {
			cancel()
		}
	}
	return <-outcome
}

// step calls round with a timeout, and logs only the first of consecutive failures.
func (l *Lease) step(ctx context.Context) {
	if l.store.Prepared() != nil {
		return
	}
	bounded, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	failing := l.failing
	if err := l.round(bounded); err != nil && !failing && ctx.Err() == nil {
		l.opts.Logger.Error("Cannot reach the detectors' lease", zap.Error(err))
	}
}

// release lets another detector claim the lease at once. If the write fails, the lease expires instead.
func (l *Lease) release(ctx context.Context, state string) {
	if l.resign(); l.own.Beat == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	if err := l.write(ctx, state); err != nil {
		l.opts.Logger.Warn("Could not release the detectors' lease", zap.Error(err))
	}
}

// pause waits for between least and twice that, and reports whether the context is still live.
func pause(ctx context.Context, least time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(least + rand.N(least)):
	}
	return ctx.Err() == nil
}
