package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
)

// backOff is far shorter than an SDK's, so that a full pipeline stays full.
const backOff = 100 * time.Millisecond

// A load says how many requests are sent at once, and how fast.
type load struct {
	senders int
	// spansPerSecond is zero for as fast as they are taken.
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
			for {
				if taken, err := post(ctx, client, url, body); taken || err != nil {
					return err
				}
				refused.Add(1)
				time.Sleep(backOff)
			}
		})
	}
	err = group.Wait()
	return refused.Load(), err
}

func post(ctx context.Context, client *http.Client, url string, body []byte) (taken bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	request.Header.Set("Content-Type", "application/x-protobuf")
	response, err := client.Do(request)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch response.StatusCode {
	case http.StatusOK:
		return true, err
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return false, err
	}
	return false, fmt.Errorf("the collector answered %s: %q", response.Status, answer)
}
