package faults

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/schemas"
)

const (
	// The most memory that each process may have held at any moment, in MiB. The
	// engine's own limit, a quarter of the default, does not count all of its library.
	serverCap, engineLimit, engineCap = 1024, 1024, 1400
	// answerCap bounds an answer of the API or a page of the console, in bytes.
	answerCap = 8 << 20

	perRequest = 1000
	// inACrowd names the bombs that come all at once, and may be told to retry.
	inACrowd = "one of many"
)

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// peak returns the most memory that a process has held since the last call, in MiB.
func peak(t *testing.T, pid int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	kib, err := strconv.Atoi(string(highWater.FindSubmatch(status)[1]))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0))
	return kib >> 10
}

// flood is a fault in which other agents trip canaries, whenever the flood calls
// probe. Afterwards the status must have the problems that match some patterns.
func (r *rig) flood(name string, pour func(t *testing.T, probe func()), problems ...string) {
	r.fault(name, func(t *testing.T) {
		engine, sent := r.Engine(), map[alert]time.Time{}
		pour(t, func() {
			spans := r.canary(time.Now())
			sent[alert{"canary", spans[0].agent}] = time.Now()
			r.send(t.Context(), spans)
		})
		r.raise()
		r.checkAlerts()
		var slowest time.Duration
		paged := r.paged(t)
		for a, at := range sent {
			slowest = max(slowest, paged[a].Sub(at))
		}
		for _, path := range []string{"/", "/tools", "/metrics", "/api/v1/status", "/api/v1/tools", "/api/v1/alerts", "/api/v1/incidents"} {
			status, answer, err := harness.Do(http.MethodGet, r.URL()+path, nil, nil)
			require.NoError(t, err)
			assert.Equal(t, http.StatusOK, status, "%s: %.300s", path, answer)
			assert.Less(t, len(answer), answerCap, path)
		}
		if got := r.Status(t).Problems; assert.Len(t, got, len(problems)) {
			for i, problem := range problems {
				assert.Regexp(t, problem, got[i])
			}
		}
		server, store := peak(t, r.Pid()), peak(t, engine.Pid)
		t.Logf("the slowest of %d pages took %s; the server held %d MiB and the engine %d MiB",
			len(sent), slowest.Round(time.Second/10), server, store)
		assert.Less(t, server, serverCap)
		assert.Less(t, store, engineCap)
	})
}

// pour sends n numbered calls, with ten probes among them, and waits until each is counted.
func (r *rig) pour(n int, probe func(), calls func(i int) []span) {
	var count, sum, first, last uint64
	for at := 0; at < n; at += perRequest {
		spans := batchOf(perRequest, func(i int) []span { return calls(at + i) })
		for _, s := range spans {
			if s.kind == call {
				count, sum, last = count+1, sum+s.number, max(last, s.number)
				if first == 0 {
					first = s.number
				}
			}
		}
		if r.send(r.t.Context(), spans); at%(n/10) == 0 {
			probe()
		}
	}
	probe()
	r.checkAlerts()
	r.settle(func(c *assert.CollectT) {
		r.same(c, []string{fmt.Sprint(count, " ", sum)}, fmt.Sprintf(
			"SELECT count(), sum(return_bytes) FROM invocations WHERE startsWith(agent, '%s') AND return_bytes BETWEEN %d AND %d",
			flooder, first, last))
	})
}

func TestFloods(t *testing.T) {
	if !*long { // The long form logs how soon pages came, so it runs alone.
		t.Parallel()
	}
	r := embeddedRig(t)
	r.Configure(map[string]any{"extensions::toolvigil_store::engine::memory_mib": engineLimit})
	r.Start()

	r.flood("decompression bombs", func(t *testing.T, probe func()) {
		zeros := make([]byte, 1<<20)
		post := func(name, signal, contentType, encoding string, body []byte) {
			began := time.Now()
			status, answer := postHTTP(t, "http://"+r.HTTP+"/v1/"+signal, contentType, encoding, body)
			if name == inACrowd && status == http.StatusServiceUnavailable {
				return
			}
			t.Logf("HTTP, %s, %d KiB: %d after %s", name, len(body)>>10, status, time.Since(began).Round(time.Millisecond))
			assert.Contains(t, []int{http.StatusBadRequest, http.StatusRequestEntityTooLarge}, status, name)
			assert.Regexp(t, "too large|exceeds|too many", answer, name)
		}
		call := func(name, service, encoding string, message []byte) {
			began := time.Now()
			code, answer := postGRPC(t, "http://"+r.GRPC+"/opentelemetry.proto.collector."+service+"/Export", encoding, message)
			t.Logf("gRPC, %s, %d KiB: %s after %s", name, len(message)>>10, code, time.Since(began).Round(time.Millisecond))
			assert.NotZero(t, code, name)
			assert.Regexp(t, "larger than max|too many", answer, name)
		}
		const protobufType, traceService, logsService = "application/x-protobuf", "trace.v1.TraceService", "logs.v1.LogsService"
		// Each is a gibibyte of zeros.
		for encoding, pack := range httpPackers {
			post(encoding, "traces", protobufType, encoding, pack(t, zeros, 1024))
		}
		probe()
		for encoding, pack := range grpcPackers {
			call(encoding, traceService, encoding, pack(t, zeros, 1024))
		}
		probe()
		var crowd sync.WaitGroup
		bomb := packZstd(t, zeros, 1024)
		for range size(16, 32) {
			crowd.Go(func() { post(inACrowd, "traces", protobufType, "zstd", bomb) })
			crowd.Go(func() { call(inACrowd, traceService, "zstd", bomb) })
		}
		probe()
		crowd.Wait()
		// A large request that is sound is still taken whole.
		padded := r.unrecorded("large", time.Now(), "lookup")
		padded[0].extra = map[string]any{"padding": strings.Repeat(" ", 10<<20)}
		for range workers {
			r.send(t.Context(), padded)
		}
		r.record(padded)
		protobuf, json := swarms()
		for name, body := range protobuf {
			body = packZstd(t, body, 1)
			post(name, "traces", protobufType, "zstd", body)
			post(name, "logs", protobufType, "zstd", body)
			call(name, traceService, "zstd", body)
			call(name, logsService, "zstd", body)
		}
		for name, body := range json {
			post(name+" in JSON", "traces", "application/json", "zstd", packZstd(t, body, 1))
		}
		probe()
	})

	r.flood("distinct tool names", func(_ *testing.T, probe func()) {
		var root uint64
		r.pour(size(20_000, 1_000_000), probe, func(i int) (spans []span) {
			if i%10 == 0 {
				root = r.numbers(1)
			}
			spans = []span{{number: r.numbers(1), root: root, kind: call, agent: flooder + "-names", tool: fmt.Sprint("tool_", i), end: time.Now()}}
			if i%10 == 9 {
				spans = append(spans, span{number: root, root: root, kind: run, agent: flooder + "-names", end: time.Now()})
			}
			return spans
		})
	})

	r.flood("one huge task", func(_ *testing.T, probe func()) {
		root := r.numbers(1)
		r.pour(size(20_000, 100_000), probe, func(i int) []span {
			return []span{{number: r.numbers(1), root: root, kind: call, agent: flooder + "-loop", tool: fmt.Sprint("tool_", i%5), end: time.Now()}}
		})
	})

	r.flood("distinct agent names, and distinct canaries", func(_ *testing.T, probe func()) {
		r.pour(size(10_000, 100_000), probe, func(i int) []span {
			s := span{number: r.numbers(1), root: r.numbers(1), kind: call, agent: fmt.Sprint(flooder, "-", i),
				tool: fmt.Sprint("bait_", i), end: time.Now()}
			if i%2 == 0 {
				s.agent, s.extra = flooder+"-canaries", map[string]any{schemas.AttrToolCanary: true}
			}
			return []span{s}
		})
	})

	r.flood("a task too large to assemble", func(_ *testing.T, probe func()) {
		root, agent := r.numbers(1), flooder+"-runaway"
		r.pour(size(160_000, 1_000_000), probe, func(i int) []span {
			return []span{{number: r.numbers(1), root: root, kind: call, agent: agent, tool: fmt.Sprint("tool_", i%5), end: time.Now()}}
		})
	}, `^trace "\w+" of agent "`+flooder+`-runaway" has too many spans`)
}
