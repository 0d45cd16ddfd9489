package faults

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/store/embedded"
)

// remote is a rig whose ClickHouse is at the far end of a wire.
type remote struct {
	*rig
	wire *wire
	// admin bypasses the wire.
	admin clickhouse.Conn
}

func newRemote(t *testing.T) remote {
	testenv.Slow(t, "start ClickHouse")
	library, err := embedded.Library(t.Context(), "", os.Stderr)
	require.NoError(t, err)
	views := harness.NewViews(t)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, fstest.MapFS{"config.d/backups.xml": {
		Data: []byte("<clickhouse><backups><allowed_path>" + filepath.Join(dir, "backups") + "</allowed_path></backups></clickhouse>"),
	}}))
	e, err := embedded.Start(t.Context(), embedded.Options{
		Dir: dir, Library: library, ReaderPort: views.Port, ReaderPassword: views.Password, ReaderDatabase: store.Database,
	})
	require.NoError(t, err)
	t.Cleanup(e.Stop)
	options := e.Options()
	r := remote{wire: newWire(t, func() (net.Conn, error) { return options.DialContext(context.Background(), "") })}
	r.admin, err = clickhouse.Open(options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.admin.Close()) })
	r.rig = newRig(t)
	r.views = views
	r.Flags = append(r.Flags, "--clickhouse", fmt.Sprintf("clickhouse://%s:%s@%s", options.Auth.Username, options.Auth.Password, r.wire.addr))
	return r
}

func TestWithAClickHouseServer(t *testing.T) {
	t.Parallel()
	r := newRemote(t)
	r.migrateAtOnce()

	r.fault("the store is down, then back", func(t *testing.T) {
		// The stock exporter gives up after five minutes.
		for _, state := range size([]wireState{refusing}, []wireState{refusing, silent}) {
			before := r.wire.turnedAway.Load()
			r.wire.set(state)
			r.trip()
			r.await("/readyz to fail", func() bool { return !r.ready() })
			time.Sleep(size(time.Second, 3*time.Minute))
			r.flow() // Spans are still taken.
			require.Greater(t, r.wire.turnedAway.Load(), before)
		}
		require.Contains(t, r.Stderr(), "ClickHouse is not taking spans")
		r.raise()
		r.flow()
		r.wire.set(up)
	})

	r.fault("connections cut mid-insert", r.cutInserts)

	r.fault("the store's clock is put back", func(t *testing.T) {
		r.stampAhead(3 * time.Hour)
		r.trip()
		r.checkAlerts()
		var ahead uint64
		require.NoError(t, r.admin.QueryRow(t.Context(), "SELECT count() FROM "+batchLog+" WHERE logged > now() + 7200").Scan(&ahead))
		require.NotZero(t, ahead)
		r.stampAhead(0)
		r.flow()
		r.raise()
	})

	r.fault("the database is restored from a backup", func(t *testing.T) {
		r.raise()
		r.refusal(noServer, func() { require.Zero(t, r.Stop().Code) })
		for _, sql := range []string{
			"BACKUP DATABASE toolvigil TO File('toolvigil-1')", "DROP DATABASE toolvigil SYNC",
			"RESTORE DATABASE toolvigil FROM File('toolvigil-1')",
		} {
			require.NoError(t, r.admin.Exec(t.Context(), sql))
		}
		r.Start()
		r.trip()
	})

	r.Stop()
	r.Configure(map[string]any{
		"exporters::toolvigil_clickhouse::sending_queue::queue_size":      96 << 10,
		"exporters::toolvigil_clickhouse::sending_queue::batch::min_size": 32 << 10,
	})
	r.Start()
	r.fault("a full queue", func(*testing.T) {
		r.raise()
		r.refusal("queue is full", func() { r.wire.set(refusing) })
		r.wire.set(up)
		r.trip()
	})
	r.checkMinutes()
}

var definition = regexp.MustCompile(`(CREATE|ALTER) [A-Z ]+ \w+`)

// migrateAtOnce starts two servers on an empty ClickHouse. The wire holds each
// statement of one until the other has sent the same, so that they collide.
func (r remote) migrateAtOnce() {
	var waiting sync.Map
	var collisions atomic.Int64
	r.wire.tap.Store(new(func(_ *line, piece []byte) {
		statement := definition.Find(piece)
		if statement == nil {
			return
		}
		twin, _ := waiting.LoadOrStore(string(statement), make(chan bool))
		// One may start well before the other. Later it may skip what the other has done.
		patience := 200 * time.Millisecond
		if collisions.Load() == 0 {
			patience = harness.Patience / 2
		}
		select {
		case twin.(chan bool) <- true:
		case <-twin.(chan bool):
			collisions.Add(1)
		case <-time.After(patience):
		}
	}))
	other := harness.NewServer(r.t, r.Flags...)
	other.Flags = append(other.Flags, "--role", "collector")
	other.Launch()
	r.Start()
	other.AwaitReady()
	r.wire.tap.Store(nil)

	own := r.sender
	r.sender = newSender(r.t, r.Server, other)
	r.fault("two processes migrate at once", func(t *testing.T) {
		t.Logf("%d statements collided", collisions.Load())
		require.Greater(t, collisions.Load(), int64(10))
		r.raise()
	})
	assert.Zero(r.t, other.Stop().Code)
	r.sender = own
}

var insert = regexp.MustCompile(`INSERT INTO (\w+)`)

// cutInserts cuts inserts into each table: with half the rows sent, and with all stored but no answer.
func (r remote) cutInserts(t *testing.T) {
	type cut struct {
		table       string
		afterCommit bool
	}
	var mu sync.Mutex // guards the maps
	inserts, done := map[string]int{}, map[cut]bool{}
	r.wire.tap.Store(new(func(l *line, piece []byte) {
		match := insert.FindSubmatch(piece)
		if match == nil {
			return
		}
		// The minutes are computed inside ClickHouse, and each failure costs the test ten seconds.
		inside := bytes.Contains(piece, []byte("SELECT"))
		mu.Lock()
		defer mu.Unlock()
		table := string(match[1])
		if inserts[table]++; inserts[table] > size(2, 6) || inserts[table]%3 == 0 || inside && !*long {
			return
		}
		c := cut{table, inside || inserts[table]%3 == 2}
		d := &doom{afterCommit: c.afterCommit, done: func() {
			mu.Lock()
			defer mu.Unlock()
			done[c] = true
		}}
		d.rowsSent.Store(inside)
		l.doom.Store(d)
	}))
	defer r.wire.tap.Store(nil)
	r.raise()
	r.checkAlerts()
	r.settle(func(c *assert.CollectT) {
		mu.Lock()
		defer mu.Unlock()
		both := 0
		for table := range inserts {
			if done[cut{table, false}] && done[cut{table, true}] {
				both++
			}
		}
		assert.GreaterOrEqual(c, both, 5, "spans, tasks, alerts, incidents and state must be cut both ways: %v", done)
	})
	if *long {
		time.Sleep(2 * time.Minute)
	}
	mu.Lock()
	defer mu.Unlock()
	t.Logf("cut: %v", done)
}

// batchLog is the one table that the suite knows by name.
const batchLog = "toolvigil.raw_batches"

// stampAhead stands in for a ClickHouse whose clock is fast. What the clock
// decides is the time in the log of batches, which detection follows.
func (r remote) stampAhead(by time.Duration) {
	require.NoError(r.t, r.admin.Exec(r.t.Context(),
		fmt.Sprintf("ALTER TABLE %s MODIFY COLUMN logged DEFAULT addSeconds(now64(3), %d)", batchLog, int(by.Seconds()))))
}
