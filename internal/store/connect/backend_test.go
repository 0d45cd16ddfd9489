package connect

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func TestMain(m *testing.M) { storetest.Main(m) }

func TestAServerNamedByADSNNeedsNoEngineOfOurs(t *testing.T) {
	server, ctx, dir := storetest.Options(t), t.Context(), t.TempDir()
	conn, err := server.DialContext(ctx, "")
	require.NoError(t, err)
	dsn := fmt.Sprintf("clickhouse://%s:%s@%s/elsewhere", server.Auth.Username, server.Auth.Password, conn.RemoteAddr())
	require.NoError(t, conn.Close())

	b, err := Open(ctx, Options{Dir: dir, DSN: dsn, Fsync: true})
	require.NoError(t, err)
	defer b.Close()
	span := &record.Span{Ref: record.Ref{Trace: record.TraceID{1}, Span: record.SpanID{1}}, Kind: record.KindTool, Start: time.Now(),
		End: time.Now()}
	require.NoError(t, b.Store.WriteSpans(ctx, []*record.Span{span}))
	var n uint64
	require.NoError(t, b.Store.Conn().QueryRow(ctx, "SELECT count() FROM elsewhere.raw_spans").Scan(&n))
	assert.EqualValues(t, 1, n)
	assert.False(t, Exists(dir))

	_, err = Open(ctx, Options{Dir: dir, DSN: dsn})
	assert.ErrorIs(t, err, ErrLocked, "the folder still holds the queue")

	tables := func() (synced, all uint64) {
		require.NoError(t, b.Store.Conn().QueryRow(ctx, `SELECT countIf(engine_full LIKE '%fsync_after_insert = 1%'), count()
			FROM system.tables WHERE database = 'elsewhere' AND engine LIKE '%MergeTree'`).Scan(&synced, &all))
		return synced, all
	}
	synced, all := tables()
	assert.Equal(t, all, synced, "every table syncs its inserts")
	optedOut, err := Open(ctx, Options{DSN: dsn})
	require.NoError(t, err)
	optedOut.Close()
	synced, _ = tables()
	assert.Zero(t, synced)
}

func TestABadDSNIsNotRepeatedWithItsPassword(t *testing.T) {
	_, err := Open(t.Context(), Options{DSN: "clickhouse://user:hunter2@db:port/x"})
	require.ErrorContains(t, err, "DSN")
	assert.NotContains(t, err.Error(), "hunter2")
}
