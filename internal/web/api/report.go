package api

import (
	"context"
	"time"
)

// Report keeps the views health and readiness fresh until the context ends, for
// dashboards that can read only the store.
func Report(ctx context.Context, opts Options) {
	// The first comes once detection has had time to start.
	const first, every = 2 * time.Second, 15 * time.Second
	s := &server{Options: opts}
	for pause := first; ; pause = every {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		bounded, cancel := context.WithTimeout(ctx, every)
		_ = s.report(bounded) // The views show a report that is overdue, and the monitor logs the store's errors.
		cancel()
	}
}

func (s *server) report(ctx context.Context) error {
	h, err := s.health(ctx, struct{}{})
	if err != nil {
		return err
	}
	if err := s.Store.SaveState(ctx, "readiness", s.Monitor.Readiness()); err != nil {
		return err
	}
	return s.Store.SaveState(ctx, "health", h.Checks())
}
