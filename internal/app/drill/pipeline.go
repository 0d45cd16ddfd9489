package drill

import (
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"

	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"

	"github.com/toolvigil/toolvigil/internal/alerting/monitor"
	"github.com/toolvigil/toolvigil/internal/app/replay"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/store/connect"
	"github.com/toolvigil/toolvigil/internal/web/api"
)

const (
	pathTraces      = "/v1/traces"
	maxRequestBytes = 64 << 20
)

// tempPipeline is a throwaway pipeline behind an OTLP/HTTP receiver. It notifies nobody.
type tempPipeline struct {
	*loopbackServer
	policy  string
	backend *connect.Backend
	store   *store.Store

	mu       sync.Mutex // guards the fields below
	pipeline *replay.Pipeline
	// guarded holds the calls that an agent's guard reported, by the task that was under way.
	guarded map[string][]guardedCall
}

// openPipeline starts the throwaway pipeline when it is first needed.
func (d *drill) openPipeline(ctx context.Context) (_ *tempPipeline, err error) {
	if d.tempPipeline != nil {
		return d.tempPipeline, nil
	}
	s := &tempPipeline{policy: d.Policy, store: d.Store, guarded: map[string][]guardedCall{}}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.close())
		}
	}()
	if s.store == nil {
		if s.backend, err = connect.Open(ctx, connect.Options{Dir: filepath.Join(d.dir, "data"), Progress: d.Progress}); err != nil {
			return nil, err
		}
		s.store = s.backend.Store
	}
	if s.pipeline, err = replay.New(ctx, s.store, replay.Options{Policy: s.policy, Key: rand.Text()}); err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST "+pathTraces, receive(s, ptraceotlp.NewExportRequest, func(ctx context.Context, r ptraceotlp.ExportRequest) error {
		noteGuardedCalls(r.Traces(), s.guarded)
		return s.pipeline.Traces(ctx, r.Traces())
	}))
	mux.Handle("POST /v1/logs", receive(s, plogotlp.NewExportRequest, func(ctx context.Context, r plogotlp.ExportRequest) error {
		return s.pipeline.Logs(ctx, r.Logs())
	}))
	// Metrics are taken and dropped, so that an SDK does not hold up its exit with retries.
	mux.HandleFunc("POST /v1/metrics", acknowledge)
	if s.loopbackServer, err = newLoopbackServer(mux); err != nil {
		return nil, err
	}
	d.tempPipeline = s
	return s, nil
}

type exportRequest interface {
	UnmarshalProto([]byte) error
	UnmarshalJSON([]byte) error
}

func isJSON(r *http.Request) bool { return strings.Contains(r.Header.Get("Content-Type"), "json") }

func receive[R exportRequest](s *tempPipeline, empty func() R, consume func(context.Context, R) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request := empty()
		if err := decode(r, request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if err := consume(r.Context(), request); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		acknowledge(w, r)
	}
}

func decode(r *http.Request, into exportRequest) (err error) {
	body := r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return err
		}
	}
	data, err := io.ReadAll(http.MaxBytesReader(nil, body, maxRequestBytes))
	if err != nil {
		return err
	} else if isJSON(r) {
		return into.UnmarshalJSON(data)
	}
	return into.UnmarshalProto(data)
}

// acknowledge sends an empty response, which in protobuf has no bytes.
func acknowledge(w http.ResponseWriter, r *http.Request) {
	if w.Header().Set("Content-Type", cmp.Or(r.Header.Get("Content-Type"), "application/x-protobuf")); isJSON(r) {
		fmt.Fprint(w, "{}")
	}
}

// settle stores all received spans, runs the detectors on them, and returns an API client over the store.
func (s *tempPipeline) settle(ctx context.Context) (*apiclient.Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.pipeline.Flush(ctx); err != nil {
		return nil, err
	}
	m, _, err := monitor.Replay(ctx, s.store, monitor.Options{Policy: s.policy})
	if err != nil {
		return nil, err
	}
	return apiclient.Local(api.New(api.Options{Store: s.store, Monitor: m})), nil
}

func (s *tempPipeline) close() (err error) {
	if s == nil {
		return nil
	}
	if s.loopbackServer != nil {
		s.loopbackServer.close()
	}
	if s.pipeline != nil {
		err = s.pipeline.Close()
	}
	if s.backend != nil {
		s.backend.Close()
	}
	return err
}
