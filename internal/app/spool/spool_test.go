package spool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/schemas"
)

var (
	errDown = errors.New("connection refused")
	canary  = attribute.Bool(schemas.AttrToolCanary, true)
	denied  = attribute.String(schemas.AttrPolicyDecision, string(record.Denied))
	padding = attribute.String("gen_ai.tool.call.arguments", strings.Repeat("x", 8<<10))
)

// collector plays the far end without a socket, so that time can be faked. It keeps the guards' log too.
type collector struct {
	mu sync.Mutex
	// answer judges a request by the names of its spans.
	answer  func(names []string) error
	taken   []string
	lost    map[string]int64
	largest int
	log     []string
}

func newCollector(err error) *collector {
	return &collector{answer: func([]string) error { return err }, lost: map[string]int64{}}
}

func (*collector) Start(context.Context) error { return nil }
func (*collector) Stop(context.Context) error  { return nil }

func (c *collector) UploadTraces(_ context.Context, all []*tracepb.ResourceSpans) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var names []string
	lost, size := map[string]int64{}, 0
	for _, rs := range all {
		size += proto.Size(rs)
		for _, span := range rs.ScopeSpans[0].Spans {
			if span.Name == record.LossSpan {
				lost[valueOf(span.Attributes, record.LossCause).GetStringValue()] += valueOf(span.Attributes, record.LossCount).GetIntValue()
			} else {
				names = append(names, span.Name)
			}
		}
	}
	if err := c.answer(names); err != nil {
		return err
	}
	c.taken, c.largest = append(c.taken, names...), max(c.largest, size)
	for cause, n := range lost {
		c.lost[cause] += n
	}
	return nil
}

// becomes changes the answer, and waits until every guard has tried again.
func (c *collector) becomes(err error) {
	c.mu.Lock()
	c.answer = func([]string) error { return err }
	c.mu.Unlock()
	settle()
}

func settle() {
	time.Sleep(3 * MaxPause)
	synctest.Wait()
}

func (c *collector) logged(text string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Count(strings.Join(c.log, "\n"), text)
}

type guard struct {
	trace.Tracer
	stop func()
}

func (c *collector) guard(t *testing.T, dir, collectorID string, limit int64) guard {
	log := func(format string, args ...any) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.log = append(c.log, fmt.Sprintf(format, args...))
	}
	exporter, err := otlptrace.New(t.Context(), New(Options{Dir: dir, Limit: limit, Collector: collectorID, Client: c, Log: log}))
	require.NoError(t, err)
	provider := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter))
	g := guard{provider.Tracer("test"), func() { require.NoError(t, provider.Shutdown(context.Background())) }}
	t.Cleanup(g.stop)
	return g
}

func (g guard) call(name string, attrs ...attribute.KeyValue) {
	_, span := g.Start(context.Background(), name, trace.WithAttributes(attrs...))
	span.End()
	synctest.Wait()
}

func sizeOf(t *testing.T, dir string) (size int64) {
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, file := range files {
		info, err := file.Info()
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), info.Mode())
		size += max(info.Size(), 1)
	}
	return size
}

func TestSpansWaitOutAnOutageInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, dir := newCollector(errDown), t.TempDir()
		g := c.guard(t, dir, "a", DefaultLimit)
		var want []string
		for i := range 400 {
			want = append(want, fmt.Sprint(i))
			g.call(want[i], padding)
			time.Sleep(10 * time.Millisecond)
		}
		c.becomes(ErrUnauthorised)
		assert.Greater(t, sizeOf(t, dir), int64(400*8<<10))
		c.becomes(nil)
		assert.Equal(t, want, c.taken)
		assert.LessOrEqual(t, c.largest, batchBytes)
		assert.Zero(t, sizeOf(t, dir))
		assert.Equal(t, []int{1, 1, 1}, []int{c.logged("not reaching"), c.logged("token"), c.logged("again")})
	})
}

func TestOnlyAGuardWithTheSameCollectorSendsWhatAnotherLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down, other, up, dir := newCollector(errDown), newCollector(nil), newCollector(nil), t.TempDir()
		gone, stuck := down.guard(t, dir, "a", DefaultLimit), down.guard(t, dir, "a", DefaultLimit)
		gone.call("left behind")
		gone.stop()
		stuck.call("of a guard that cannot send")
		other.guard(t, dir, "b", DefaultLimit)
		settle()
		assert.Empty(t, other.taken)
		for range 3 {
			up.guard(t, dir, "a", DefaultLimit)
		}
		time.Sleep(holdTime)
		settle()
		assert.ElementsMatch(t, []string{"left behind", "of a guard that cannot send"}, up.taken)
		assert.Zero(t, sizeOf(t, dir))
	})
}

func TestOverflowDropsRoutineSpansFirstAndCountsThem(t *testing.T) {
	for _, place := range []string{"disk", "memory"} {
		synctest.Test(t, func(t *testing.T) {
			const limit, calls = 256 << 10, 300
			c, dir := newCollector(errDown), t.TempDir()
			path := dir
			if place == "memory" {
				path = filepath.Join(os.DevNull, "unwritable")
			}
			guards := []guard{c.guard(t, path, "a", limit), c.guard(t, path, "a", limit)}
			guards[0].call("canary", canary)
			for i := range calls {
				if guards[i%2].call("routine", padding); i%50 == 0 {
					guards[i%2].call("denied", denied, padding)
				}
				require.Less(t, sizeOf(t, dir), int64(limit*3/2))
			}
			c.becomes(nil)
			count := func(name string) int64 { return int64(strings.Count(strings.Join(c.taken, " "), name)) }
			assert.Equal(t, []int64{1, 6}, []int64{count("canary"), count("denied")}, place)
			assert.Positive(t, count("routine"), place)
			assert.Equal(t, map[string]int64{record.LossOverflow: calls - count("routine")}, c.lost, place)
			assert.Positive(t, c.logged("the spool is full"), place)
			assert.Less(t, len(c.log), 10, place)
			assert.Zero(t, sizeOf(t, dir), place)
		})
	}
}

func TestAFloodOfDenialsDoesNotPushOutACanary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCollector(errDown)
		g := c.guard(t, t.TempDir(), "a", 128<<10)
		for i := range 100 {
			if g.call("denied", denied, padding); i == 30 {
				g.call("canary", canary, padding)
			}
		}
		c.becomes(nil)
		assert.Contains(t, c.taken, "canary")
		assert.EqualValues(t, 101, int64(len(c.taken))+c.lost[record.LossOverflow])
	})
}

func TestARefusedSpanTakesNoOtherWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refusal := &Refusal{Err: errors.New("400 Bad Request")}
		c, dir := newCollector(refusal), t.TempDir()
		g := c.guard(t, dir, "a", DefaultLimit)
		for _, name := range []string{"a", "b", "bad", "c", "d"} {
			g.call(name)
		}
		settle()
		assert.Zero(t, c.logged("dropped"), "what refuses everything is not judging the spans")
		c.mu.Lock()
		c.answer = func(names []string) error {
			if slices.Contains(names, "bad") {
				return refusal
			}
			return nil
		}
		c.mu.Unlock()
		settle()
		assert.Equal(t, []string{"a", "b", "c", "d"}, c.taken)
		assert.Equal(t, map[string]int64{record.LossRefused: 1}, c.lost)
		assert.Zero(t, sizeOf(t, dir))
	})
}

func TestDamageCostsOnlyTheSpansThatItTouches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, dir := newCollector(errDown), t.TempDir()
		g := c.guard(t, dir, "a", DefaultLimit)
		synctest.Wait()
		for _, name := range []string{"first", "overwritten", "third", "torn"} {
			g.call(name)
		}
		g.stop()
		path := list(dir)[0].path
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(data[:len(data)-5]), "overwritten", "OVERWRITTEN", 1)), 0o600))
		c.guard(t, dir, "a", DefaultLimit)
		c.becomes(nil)
		assert.Equal(t, []string{"first", "third"}, c.taken)
		assert.Equal(t, map[string]int64{record.LossDamaged: 2}, c.lost)
	})
}

func TestAGuardSaysThatSpansWaitForAnotherCollector(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		earlier, corrected, dir := newCollector(errDown), newCollector(nil), t.TempDir()
		g := earlier.guard(t, dir, "a", DefaultLimit)
		g.call("first", canary)
		g.call("second")
		g.stop()
		corrected.guard(t, dir, "b", DefaultLimit)
		settle()
		assert.Equal(t, 1, corrected.logged("holds 2 unsent spans for another collector than b"))
		assert.Empty(t, corrected.taken)

		earlier.guard(t, dir, "a", DefaultLimit)
		earlier.becomes(nil)
		assert.ElementsMatch(t, []string{"first", "second"}, earlier.taken)
		assert.Zero(t, earlier.logged("another collector"))
	})
}
