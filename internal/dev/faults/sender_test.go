package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/grpc"
	grpcbackoff "google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
)

const (
	workers = 4
	// exportTimeout is the SDKs' default.
	exportTimeout = 10 * time.Second
)

// A sender exports as an SDK does, over both protocols, but never gives up. An
// answer that OTLP says not to retry would lose the spans, so it fails the test.
type sender struct {
	requests chan []span
	// offered and acknowledged count requests.
	offered, acknowledged atomic.Int64

	mu       sync.Mutex // guards failures
	failures map[string]int
}

type export func(context.Context, ptraceotlp.ExportRequest) error

func newSender(t *testing.T, servers ...*harness.Server) *sender {
	s := &sender{requests: make(chan []span), failures: map[string]int{}}
	var running sync.WaitGroup
	for i := range workers {
		server := servers[i/2%len(servers)]
		export := overHTTP(t, server.HTTP)
		if i%2 == 1 {
			export = overGRPC(dial(t, server.GRPC))
		}
		running.Go(func() { s.work(t, export) })
	}
	t.Cleanup(running.Wait)
	return s
}

func (s *sender) work(t *testing.T, export export) {
	for ctx := t.Context(); ; {
		select {
		case <-ctx.Done():
			return
		case spans := <-s.requests:
			request := ptraceotlp.NewExportRequestFromTraces(encode(spans))
			pauses := &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, Multiplier: 1.5, MaxInterval: time.Second}
			_, err := backoff.Retry(ctx, func() (any, error) {
				attempt, cancel := context.WithTimeout(ctx, exportTimeout)
				defer cancel()
				return nil, export(attempt, request)
			}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0), backoff.WithNotify(s.note))
			if err != nil && ctx.Err() == nil {
				t.Errorf("an SDK would drop %d spans: %v", len(spans), err)
			}
			s.acknowledged.Add(1)
		}
	}
}

func (s *sender) note(err error, _ time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures[err.Error()]++
}

// send returns when a worker has taken the request, or the context has ended.
func (s *sender) send(ctx context.Context, spans []span) {
	s.offered.Add(1)
	select {
	case s.requests <- spans:
	case <-ctx.Done():
	}
}

func (s *sender) idle() bool { return s.acknowledged.Load() == s.offered.Load() }

// failed counts the attempts whose error held the text.
func (s *sender) failed(text string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for message, count := range s.failures {
		if strings.Contains(message, text) {
			n += count
		}
	}
	return n
}

func overHTTP(t *testing.T, addr string) export {
	client := &http.Client{Transport: &http.Transport{}}
	t.Cleanup(client.CloseIdleConnections)
	return func(ctx context.Context, request ptraceotlp.ExportRequest) error {
		body, err := request.MarshalProto()
		if err != nil {
			return backoff.Permanent(err)
		}
		post, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+addr+"/v1/traces", bytes.NewReader(body))
		if err != nil {
			return backoff.Permanent(err)
		}
		post.Header.Set("Content-Type", "application/x-protobuf")
		response, err := client.Do(post)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode == http.StatusOK {
			return err
		}
		if err = fmt.Errorf("%s: %q", response.Status, answer); !retryableStatus(response.StatusCode) {
			return backoff.Permanent(err)
		}
		return err
	}
}

func retryableStatus(code int) bool {
	return code == http.StatusTooManyRequests || code >= http.StatusBadGateway && code <= http.StatusGatewayTimeout
}

func dial(t *testing.T, addr string) *grpc.ClientConn {
	soon := grpcbackoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, MaxDelay: time.Second}
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: soon, MinConnectTimeout: exportTimeout}))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	return conn
}

func overGRPC(conn *grpc.ClientConn) export {
	client := ptraceotlp.NewGRPCClient(conn)
	return func(ctx context.Context, request ptraceotlp.ExportRequest) error {
		response, err := client.Export(ctx, request)
		switch {
		case err == nil && response.PartialSuccess().RejectedSpans() > 0:
			return backoff.Permanent(errors.New(response.PartialSuccess().ErrorMessage()))
		case err == nil || retryableCode(err):
			return err
		}
		return backoff.Permanent(err)
	}
}

func retryableCode(err error) bool {
	switch s := status.Convert(err); s.Code() {
	case codes.Canceled, codes.DeadlineExceeded, codes.Aborted, codes.OutOfRange, codes.Unavailable, codes.DataLoss:
		return true
	case codes.ResourceExhausted:
		return len(s.Details()) > 0 // Only with a RetryInfo.
	}
	return false
}
