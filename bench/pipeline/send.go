package main

import (
	"context"
	"iter"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
)

// backOff is the pause before a refused request is retried. It is far shorter than an SDK's, so that a full
// pipeline stays full.
const backOff = 100 * time.Millisecond

// A load says how many requests are sent at once, and how fast.
type load struct {
	senders int
	// spansPerSecond limits the rate. Zero means no limit.
	spansPerSecond int
}

// send posts every request until it is acknowledged, and counts the refusals.
func (l load) send(ctx context.Context, url string, requests iter.Seq[[]byte]) (refusals int64, err error) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: l.senders}}
	defer client.CloseIdleConnections()
	pace := rate.NewLimiter(rate.Inf, 1)
	if l.spansPerSecond > 0 {
		pace.SetLimit(rate.Limit(l.spansPerSecond) / spansPerRequest)
	}
	var refused atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(l.senders)
	for body := range requests {
		if pace.Wait(ctx) != nil {
			break // The group holds the cause.
		}
		group.Go(func() error {
			n, err := simulate.Post(ctx, client, url, body, backOff)
			refused.Add(n)
			return err
		})
	}
	err = group.Wait()
	return refused.Load(), err
}
