package simulate

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"
)

// retryDelay is the pause after a receiver has answered 429 or 503.
const retryDelay = 200 * time.Millisecond

// direct ignores proxy settings, as simulated traffic is for a local receiver.
var direct = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// Send posts traces to the OTLP/HTTP receiver at addr, given as HOST:PORT, and
// returns how many spans it acknowledged. Like a real exporter, it tries again
// after a 429 or 503, for as long as the context allows.
func Send(ctx context.Context, addr string, traces iter.Seq[ptrace.Traces]) (spans int, err error) {
	for batch := range traces {
		body, err := new(ptrace.ProtoMarshaler).MarshalTraces(batch)
		if err == nil {
			_, err = Post(ctx, direct, "http://"+addr+"/v1/traces", body, retryDelay)
		}
		if err != nil {
			return spans, fmt.Errorf("cannot send simulated spans: %w", err)
		}
		spans += batch.SpanCount()
	}
	return spans, nil
}

// Post sends one OTLP request in protobuf until it is acknowledged, with a pause after each refusal that may be retried.
// It returns the number of such refusals.
func Post(ctx context.Context, client *http.Client, url string, body []byte, pause time.Duration) (refusals int64, err error) {
	for ; ; refusals++ {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
		if err != nil {
			return refusals, err
		}
		request.Header.Set("Content-Type", "application/x-protobuf")
		response, err := client.Do(request)
		if err != nil {
			return refusals, err
		}
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 256)) // The status will do without it.
		_ = response.Body.Close()
		switch response.StatusCode {
		case http.StatusOK:
			return refusals, nil
		case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		default:
			return refusals, fmt.Errorf("%s answered %s: %q", url, response.Status, reason)
		}
		select {
		case <-ctx.Done():
			return refusals, fmt.Errorf("%s still answered %s: %w", url, response.Status, ctx.Err())
		case <-time.After(pause):
		}
	}
}

// Write writes traces as OTLP JSON, a request a line, which replay reads. It
// returns the number of spans.
func Write(w io.Writer, traces iter.Seq[ptrace.Traces]) (spans int, err error) {
	for batch := range traces {
		line, err := new(ptrace.JSONMarshaler).MarshalTraces(batch)
		if err == nil {
			_, err = w.Write(append(line, '\n'))
		}
		if err != nil {
			return spans, err
		}
		spans += batch.SpanCount()
	}
	return spans, nil
}
