package embedded

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, opts Options) *Engine {
	t.Helper()
	testenv.Slow(t, "start ClickHouse")
	var err error
	opts.Library, err = Library(t.Context(), "", os.Stderr)
	require.NoError(t, err)
	e, err := Start(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(e.Stop)
	return e
}

func connect(t *testing.T, e *Engine) clickhouse.Conn {
	t.Helper()
	opts := e.Options()
	opts.Auth.Database = "default"
	conn, err := clickhouse.Open(opts)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestRowsSurviveAKilledEngine(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "a folder & <more>")
	e := start(t, Options{Dir: dir, Fsync: true})
	conn := connect(t, e)
	require.NoError(t, conn.Exec(t.Context(), "CREATE DATABASE d"))
	require.NoError(t, conn.Exec(t.Context(), "CREATE TABLE d.t ENGINE MergeTree ORDER BY number AS SELECT number FROM numbers(42)"))

	require.NoError(t, e.current.Load().cmd.Process.Kill())
	<-e.current.Load().exited
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		var n uint64
		require.NoError(c, conn.QueryRow(t.Context(), "SELECT count() FROM d.t").Scan(&n))
		assert.EqualValues(c, 42, n)
	}, time.Minute, 50*time.Millisecond)

	info, err := os.Stat(dir)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())
	e.Stop()
	assert.True(t, e.current.Load().cmd.ProcessState.Success(), "the engine shuts down cleanly")
}

func TestOnlyToolvigilHasFullAccess(t *testing.T) {
	t.Parallel()
	addr, err := listenable(0)
	require.NoError(t, err)
	e := start(t, Options{Dir: t.TempDir(), ReaderPort: addr.Port, ReaderPassword: "read", ReaderDatabase: "toolvigil"})
	first, owner := e.current.Load(), connect(t, e)
	require.NoError(t, owner.Exec(t.Context(), "CREATE DATABASE toolvigil"))
	require.NoError(t, owner.Exec(t.Context(), "CREATE TABLE toolvigil.t (n UInt8) ENGINE MergeTree ORDER BY n"))

	ask := func(name, password, query string) string {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+addr.String(), strings.NewReader(query))
		require.NoError(t, err)
		request.SetBasicAuth(name, password)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(body)
	}
	const read = "SELECT count() FROM toolvigil.t"
	assert.Contains(t, ask(user, "", read), "Authentication failed")
	assert.Contains(t, ask("default", "", "SYSTEM STOP LISTEN TCP"), "overflown session count")
	assert.Equal(t, "0\n", ask(Reader, "read", read))
	assert.Contains(t, ask(Reader, "read", "INSERT INTO toolvigil.t SELECT 1"), "Not enough privileges")
	assert.Contains(t, ask(Reader, "read", "SELECT * FROM file('x', 'LineAsString')"), "Not enough privileges")
	assert.Same(t, first, e.current.Load(), "a refused request does not crash the engine")
}

func TestABrokenConnectionDoesNotRestartTheEngine(t *testing.T) {
	t.Parallel()
	e := start(t, Options{Dir: t.TempDir()})
	first := e.current.Load()
	for _, name := range []string{user, "nobody", "default"} {
		opts := e.Options()
		opts.Auth = clickhouse.Auth{Username: name}
		conn, err := clickhouse.Open(opts)
		require.NoError(t, err)
		require.Error(t, conn.Exec(t.Context(), "SYSTEM STOP LISTEN TCP"), name)
		require.NoError(t, conn.Close())
	}
	for _, sent := range []string{"", "\x00", "\x00\xff\xff\xff\xff\x7f", "\x01junk", "GET / HTTP/1.1\r\n\r\n"} {
		conn, err := net.Dial("tcp", first.addr)
		require.NoError(t, err)
		_, err = io.WriteString(conn, sent)
		require.NoError(t, errors.Join(err, conn.(*net.TCPConn).SetLinger(0), conn.Close())) // That resets it.
	}
	require.NoError(t, connect(t, e).Exec(t.Context(), "SELECT sleep(0.2)"))
	assert.Same(t, first, e.current.Load())
}

func TestTheMemoryLimitCountsTheEngineAlone(t *testing.T) {
	t.Parallel()
	conn := connect(t, start(t, Options{Dir: t.TempDir(), MemoryBytes: 512 << 20}))
	// A large neighbour would not show on every machine: under cgroup v1, the engine looks at the root group.
	var countsNeighbours string
	require.NoError(t, conn.QueryRow(t.Context(),
		"SELECT value FROM system.server_settings WHERE name = 'memory_worker_use_cgroup'").Scan(&countsNeighbours))
	assert.Equal(t, "0", countsNeighbours)

	hold := func(mib int) error {
		var n uint64
		return conn.QueryRow(t.Context(), "SELECT length(groupArray(number)) FROM numbers(?)", mib<<20/8).Scan(&n)
	}
	require.ErrorContains(t, hold(1024), "memory limit exceeded")
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.NoError(c, hold(16)) }, time.Minute, 50*time.Millisecond)
}

func TestALostListenerIsACrash(t *testing.T) {
	t.Parallel()
	e := start(t, Options{Dir: t.TempDir()})
	first := e.current.Load()
	_ = connect(t, e).Exec(t.Context(), "SYSTEM STOP LISTEN TCP") // It may cut its own connection.
	require.Eventually(t, func() bool { return e.current.Load() != first }, time.Minute, 50*time.Millisecond)
	assert.NoError(t, connect(t, e).Ping(t.Context()))
}

func TestABadLibrarySaysWhatToDo(t *testing.T) {
	_, err := Library(t.Context(), "/no/such/libchdb.so", io.Discard)
	for _, way := range []string{"/no/such/libchdb.so", "npm", "beside the binary", LibraryVariable, "--clickhouse"} {
		assert.ErrorContains(t, err, way)
	}

	junk := filepath.Join(t.TempDir(), libraryName)
	require.NoError(t, os.WriteFile(junk, []byte("junk"), 0o600))
	_, err = Start(t.Context(), Options{Dir: t.TempDir(), Library: junk})
	assert.ErrorContains(t, err, "cannot load the library")
}

// fakeNPM puts an npm on the PATH that delivers content as the library, and
// returns the file in which it logs its calls.
func fakeNPM(t *testing.T, content string) string {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	require.NoError(t, files.WriteHeader(&tar.Header{Name: "package/" + libraryName, Size: int64(len(content))}))
	_, err := io.WriteString(files, content)
	require.NoError(t, err)
	require.NoError(t, files.Close())
	require.NoError(t, zipped.Close())

	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "lib.tgz"), archive.Bytes(), 0o600))
	script := fmt.Sprintf("#!/bin/sh\necho call >> '%[1]s/calls'\ncp '%[1]s/lib.tgz' .\n", dir)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "npm"), []byte(script), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return filepath.Join(dir, "calls")
}

func TestConcurrentFetchesDownloadOnce(t *testing.T) {
	calls, dir := fakeNPM(t, "library"), t.TempDir()
	b := build{pkg: "lib", sha256: fmt.Sprintf("%x", sha256.Sum256([]byte("library")))}
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			path, err := b.fetch(t.Context(), dir, io.Discard)
			assert.NoError(t, err)
			content, _ := os.ReadFile(path)
			assert.Equal(t, "library", string(content))
		})
	}
	wg.Wait()
	log, err := os.ReadFile(calls)
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(log), "call"))
}

func TestAWrongChecksumLeavesNoLibrary(t *testing.T) {
	fakeNPM(t, "tampered")
	dir := t.TempDir()
	_, err := build{pkg: "lib", sha256: "00"}.fetch(t.Context(), dir, io.Discard)
	assert.ErrorContains(t, err, "SHA-256")
	assert.NoFileExists(t, filepath.Join(dir, libraryName))
	assert.NoDirExists(t, filepath.Join(dir, "partial"))
}

func TestAbandonedQueriesDoNotRestartTheEngine(t *testing.T) {
	t.Parallel()
	e := start(t, Options{Dir: t.TempDir()})
	conn, first := connect(t, e), e.current.Load()
	require.NoError(t, conn.Exec(t.Context(), "CREATE TABLE t (n UInt64) ENGINE = MergeTree ORDER BY n"))
	for i := range 300 {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Duration(i%100)*50*time.Microsecond, cancel)
		// Each is meant to fail, at whatever point it has come to.
		switch i % 3 {
		case 0:
			_ = conn.Exec(ctx, "SELECT number FROM numbers(1000000)")
		case 1:
			_ = conn.Exec(ctx, "INSERT INTO t SELECT 1")
		default:
			if batch, err := conn.PrepareBatch(ctx, "INSERT INTO t"); err == nil {
				_ = errors.Join(batch.Append(uint64(i)), batch.Send(), batch.Close())
			}
		}
	}
	require.NoError(t, conn.Exec(t.Context(), "SELECT sleep(0.2)"))
	assert.Same(t, first, e.current.Load())
}
