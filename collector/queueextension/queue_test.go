package queueextension

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/exporter/exportertest"
	"go.opentelemetry.io/collector/extension/extensiontest"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// pipeline is exporterhelper's real queue on our extension.
type pipeline struct {
	exporter.Traces
	queue *queue
	// commit is set if the test commits for itself, as the ClickHouse exporter does.
	commit func() error
	// open is false while the destination is down.
	open     atomic.Bool
	attempts atomic.Int64
	arrived  sync.Map
}

type host map[component.ID]component.Component

func (h host) GetExtensions() map[component.ID]component.Component { return h }

func newPipeline(t *testing.T, dir string) *pipeline {
	factory := NewFactory()
	extension, err := factory.Create(t.Context(), extensiontest.NewNopSettings(factory.Type()), &Config{Directory: dir, Fsync: true})
	require.NoError(t, err)
	p := &pipeline{queue: extension.(*queue)}

	config, retry := exporterhelper.NewDefaultQueueConfig(), configretry.NewDefaultBackOffConfig()
	config.StorageID, config.NumConsumers, config.Batch = new(component.NewID(factory.Type())),
		1, configoptional.None[exporterhelper.BatchConfig]()
	retry.InitialInterval, retry.MaxInterval = time.Millisecond, time.Millisecond
	settings := exportertest.NewNopSettings(exportertest.NopType)
	settings.ID = component.NewID(exportertest.NopType) // The queue's file is named after it.
	p.Traces, err = exporterhelper.NewTraces(t.Context(), settings, config,
		func(_ context.Context, traces ptrace.Traces) error {
			if p.attempts.Add(1); !p.open.Load() {
				return errors.New("down")
			}
			p.arrived.Store(traces.SpanCount(), true)
			return nil
		}, exporterhelper.WithQueue(configoptional.Some(config)), exporterhelper.WithRetry(retry))
	require.NoError(t, err)
	return p
}

func (p *pipeline) start(t *testing.T) {
	h := host{component.NewID(NewFactory().Type()): p.queue}
	assert.NoError(t, p.queue.Start(t.Context(), h))
	assert.NoError(t, p.Start(t.Context(), h))
}

func (p *pipeline) client() *client {
	c, _ := p.queue.clients.Load("exporter_nop__traces")
	return c.(*client)
}

// crashed returns a folder with what the file holds now, which is all that a crash would leave.
func crashed(t *testing.T, c *client) string {
	dir := t.TempDir()
	require.NoError(t, c.file.db.View(func(tx *bbolt.Tx) error { return tx.CopyFile(filepath.Join(dir, filepath.Base(c.file.path)), 0o600) }))
	return dir
}

func requireAllArriveFrom(t *testing.T, dir string) {
	p := newPipeline(t, dir)
	p.open.Store(true)
	p.start(t)
	defer p.stop(t)
	for n := 1; n <= requests; n++ {
		until(t, func() bool { return p.has(n) })
	}
}

func (p *pipeline) stop(t *testing.T) {
	require.NoError(t, errors.Join(p.Shutdown(t.Context()), p.queue.Shutdown(t.Context())))
}

// request number n holds n spans.
func request(n int) ptrace.Traces {
	traces := ptrace.NewTraces()
	spans := traces.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	for range n {
		spans.AppendEmpty()
	}
	return traces
}

const requests = 20

func (p *pipeline) acknowledgeAll(t *testing.T) {
	for n := 1; n <= requests; n++ {
		require.NoError(t, p.ConsumeTraces(t.Context(), request(n)))
	}
	if p.commit != nil {
		require.NoError(t, p.commit())
	}
	until(t, func() bool { return p.attempts.Load() > 0 })
}

func (p *pipeline) has(n int) bool {
	_, ok := p.arrived.Load(n)
	return ok
}

func until(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 20*time.Second, time.Millisecond)
}

func TestAcknowledgedRequestsSurviveACrashAndShareACommit(t *testing.T) {
	for _, grouped := range []bool{false, true} {
		p := newPipeline(t, t.TempDir())
		if grouped {
			p.commit = p.queue.Committer(component.NewID(exportertest.NopType))
		}
		p.start(t)
		p.acknowledgeAll(t)
		requireAllArriveFrom(t, crashed(t, p.client()))
		require.NoError(t, p.client().file.db.View(func(tx *bbolt.Tx) error {
			assert.Equal(t, grouped, tx.ID() < requests/2, "%d transactions", tx.ID())
			return nil
		}))
		p.stop(t)
	}
}

func TestAFullDiskLosesNoAcknowledgedRequest(t *testing.T) {
	p := newPipeline(t, t.TempDir())
	p.start(t)
	defer p.stop(t)
	p.acknowledgeAll(t)

	f := p.client().file
	f.mu.Lock()
	f.db.MaxSize = 1 // The file may not grow.
	f.mu.Unlock()
	require.Error(t, p.ConsumeTraces(t.Context(), request(100_000)), "a new request is refused, not lost")
	require.ErrorContains(t, p.queue.CheckRoom(), "cannot be written")
	requireAllArriveFrom(t, crashed(t, p.client()))

	p.open.Store(true)
	for n := 1; n <= requests; n++ {
		until(t, func() bool { return p.has(n) })
	}
	until(t, func() bool { return p.queue.CheckRoom() == nil })
}

func openClient(t *testing.T) *client {
	opened, err := (&queue{config: &Config{Directory: t.TempDir()}}).GetClient(t.Context(),
		component.KindExporter, component.MustNewIDWithName("e", "a/b"), "traces")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, opened.Close(t.Context())) })
	require.Equal(t, "exporter_e_a~002Fb_traces", filepath.Base(opened.(*client).file.path))
	return opened.(*client)
}

func TestItemsInFlightStayInTheFileUntilTheStartIsOver(t *testing.T) {
	c := openClient(t)
	inFile := func() string {
		require.NoError(t, c.commit())
		value, err := c.file.read("1")
		require.NoError(t, err)
		return string(value)
	}
	require.NoError(t, errors.Join(c.Set(t.Context(), "1", []byte("item")),
		c.Delete(t.Context(), "1"), c.Set(t.Context(), "2", []byte("other"))))
	require.Equal(t, "item", inFile())
	require.NoError(t, c.Batch(t.Context(), storage.SetOperation("metadata", []byte("m")), storage.GetOperation("2")))
	require.Empty(t, inFile())
}

func TestTheFileShrinksOnceABacklogHasDrained(t *testing.T) {
	c := openClient(t)
	require.NoError(t, errors.Join(c.Set(t.Context(), "backlog", make([]byte, compactAbove)), c.Set(t.Context(), "kept", []byte("item"))))
	require.NoError(t, c.Batch(t.Context(), storage.SetOperation("metadata", []byte("m")), storage.DeleteOperation("backlog")))
	until(t, func() bool {
		info, err := os.Stat(c.file.path)
		return err == nil && info.Size() < compactBelow
	})
	require.NoError(t, c.Set(t.Context(), "later", []byte("item")))
	require.NoError(t, c.Close(t.Context()))
	f, err := openFile(c.file.path, false)
	require.NoError(t, err)
	defer f.close()
	for _, key := range []string{"kept", "later"} {
		value, err := f.read(key)
		require.NoError(t, err)
		require.Equal(t, "item", string(value), key)
	}
}

func TestFsyncIsTheDefault(t *testing.T) {
	assert.True(t, NewFactory().CreateDefaultConfig().(*Config).Fsync)
}

func TestCheckRoom(t *testing.T) {
	assert.NoError(t, (&queue{config: &Config{Directory: t.TempDir()}}).CheckRoom())
	assert.ErrorContains(t, (&queue{config: &Config{Directory: t.TempDir(), ReserveMiB: 1 << 50}}).CheckRoom(), "below its reserve")
}
