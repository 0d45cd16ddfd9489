// Package storetest gives tests real stores: a database each, on one embedded
// engine for the whole test binary.
package storetest

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/store/embedded"
)

var (
	stop      = func() {}
	databases atomic.Int64
)

var shared = sync.OnceValues(func() (*embedded.Engine, error) {
	library, err := embedded.Library(context.Background(), "", os.Stderr)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "toolvigil-test-")
	if err != nil {
		return nil, err
	}
	e, err := embedded.Start(context.Background(), embedded.Options{Dir: dir, Library: library})
	stop = func() {
		if e != nil {
			e.Stop()
		}
		_ = os.RemoveAll(dir) // It is under the system's temporary folder.
	}
	return e, err
})

// Main is the body of TestMain. It stops the engine, and checks for leaked goroutines.
func Main(m *testing.M) {
	code := m.Run()
	stop()
	if err := goleak.Find(); err != nil && code == 0 {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// Options returns client options for a database that does not exist yet.
func Options(t testing.TB) *clickhouse.Options {
	t.Helper()
	testenv.Slow(t, "start ClickHouse")
	e, err := shared()
	require.NoError(t, err)
	opts := e.Options()
	opts.Auth.Database = fmt.Sprintf("test_%d", databases.Add(1))
	return opts
}

// New returns an empty store.
func New(t testing.TB) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), Options(t), store.Retention{})
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, s.Close())
	})
	return s
}
