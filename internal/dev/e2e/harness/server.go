package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.yaml.in/yaml/v3"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Server is `toolvigil serve` on free loopback ports and a temporary data folder.
type Server struct {
	// Process is the server's current process. Start replaces it.
	*Process
	DataDir string
	// GRPC, HTTP and Listen are the HOST:PORT of OTLP/gRPC, OTLP/HTTP and the API.
	GRPC, HTTP, Listen string
	// Flags are given to serve, after those for the folder and the ports.
	Flags []string
	// Env holds extra environment variables, as NAME=VALUE.
	Env []string

	t testing.TB
}

// Serve starts a server with the given flags, and waits until it is ready.
func Serve(t testing.TB, flags ...string) *Server {
	t.Helper()
	s := NewServer(t, flags...)
	s.Start()
	return s
}

// NewServer chooses a server's folder and ports, and does not start it.
func NewServer(t testing.TB, flags ...string) *Server {
	t.Helper()
	Binary(t) // With -short, this skips the test before it sets anything else up.
	s := &Server{DataDir: filepath.Join(t.TempDir(), "data"), GRPC: FreeAddr(t), HTTP: FreeAddr(t), Listen: FreeAddr(t), Flags: flags, t: t}
	// After the server gets kill -9, its engine takes a moment to exit and still writes to the folder.
	t.Cleanup(func() {
		Eventually(t, func(c *assert.CollectT) { assert.Empty(c, ProcessesUsing(t, s.DataDir)) }, "a process outlived the server")
	})
	return s
}

// Args returns the server's command line.
func (s *Server) Args() []string {
	return append([]string{"serve", "--data-dir", s.DataDir, "--otlp-grpc", s.GRPC, "--otlp-http", s.HTTP, "--listen", s.Listen}, s.Flags...)
}

// Configure makes the server run the default configuration with some keys changed,
// from its next start. A key is a path such as "extensions::toolvigil_queue::fsync".
func (s *Server) Configure(changes map[string]any) {
	s.t.Helper()
	var defaults map[string]any
	require.NoError(s.t, yaml.Unmarshal([]byte(Run(s.t, "serve", "--print-config").Stdout), &defaults))
	conf := confmap.NewFromStringMap(defaults)
	require.NoError(s.t, conf.Merge(confmap.NewFromStringMap(changes)))
	text, err := yaml.Marshal(conf.ToStringMap())
	require.NoError(s.t, err)
	s.Flags = append(s.Flags, "--config", File(s.t, "collector.yaml", string(text)))
}

// Start starts the server, or restarts it after Kill or Stop, and waits until it is ready.
func (s *Server) Start() {
	s.t.Helper()
	s.Launch()
	s.AwaitReady()
}

// Launch is Start without the wait.
func (s *Server) Launch() {
	s.t.Helper()
	s.Process = StartWith(s.t, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, s.Env...) }, s.Args()...)
}

// AwaitReady waits until /readyz passes.
func (s *Server) AwaitReady() {
	s.t.Helper()
	s.Await("/readyz", func() bool {
		status, _, err := Do(http.MethodGet, s.URL()+"/readyz", nil, nil)
		return err == nil && status == http.StatusOK
	})
}

// URL is the base of the API and the console.
func (s *Server) URL() string { return "http://" + s.Listen }

// Send posts traces over OTLP/HTTP, and returns once every span is acknowledged.
func (s *Server) Send(traces iter.Seq[ptrace.Traces]) (spans int) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), Patience)
	defer cancel()
	spans, err := simulate.Send(ctx, s.HTTP, traces)
	require.NoError(s.t, err)
	return spans
}

// The methods below report failures to their argument t. Inside Eventually, pass the check's CollectT.

// Alerts returns the server's alerts, firing and resolved.
func (s *Server) Alerts(t require.TestingT) []record.Alert {
	return Get[struct{ Alerts []record.Alert }](t, s.URL()+"/api/v1/alerts").Alerts
}

// Incidents returns the server's incidents.
func (s *Server) Incidents(t require.TestingT) []record.Incident {
	return Get[struct{ Incidents []record.Incident }](t, s.URL()+"/api/v1/incidents").Incidents
}

// Status returns the response of /api/v1/status.
func (s *Server) Status(t require.TestingT) record.Status {
	return Get[record.Status](t, s.URL()+"/api/v1/status")
}

// Summary returns the totals of the last week.
func (s *Server) Summary(t require.TestingT) record.Summary {
	now := time.Now()
	period := url.Values{"from": {now.AddDate(0, 0, -7).Format(time.RFC3339)}, "to": {now.Add(time.Hour).Format(time.RFC3339)}}
	return Get[struct{ Summary record.Summary }](t, s.URL()+"/api/v1/summary?"+period.Encode()).Summary
}

// Get fetches JSON.
func Get[T any](t require.TestingT, url string) (value T) {
	status, body, err := Do(http.MethodGet, url, nil, nil)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, status, "%s: %s", url, body)
	require.NoError(t, json.Unmarshal(body, &value), "%s: %s", url, body)
	return value
}

// client uses no proxy, and keeps no connection to a server that may be killed.
var client = &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// Do makes one HTTP request.
func Do(method, url string, header http.Header, body []byte) (status int, answer []byte, err error) {
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	if header != nil {
		request.Header = header
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	if answer, err = io.ReadAll(response.Body); err != nil {
		return 0, nil, fmt.Errorf("%s: %w", url, err)
	}
	return response.StatusCode, answer, nil
}
