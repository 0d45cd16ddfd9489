package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/toolvigil/toolvigil/bench/internal/engine"
	"github.com/toolvigil/toolvigil/internal/store/embedded"
)

// A result is what one contender cost, from its first request until it had
// stored every span and the engine had finished merging.
type result struct {
	// taken is the time until the last acknowledgement.
	taken             time.Duration
	collector, engine time.Duration
	peakMemory        int64
	refusals          int64
	tables            []tableSize
}

type tableSize struct {
	Name  string `ch:"table"`
	Bytes uint64 `ch:"bytes"`
}

// A trial is one contender's run, on an engine of its own.
type trial struct {
	contender
	endpoints
	db        driver.Conn
	collector *exec.Cmd
	exited    chan struct{}
}

func run(ctx context.Context, c contender, binary, dir string, w workload, l load) (result, error) {
	e, enginePID, err := engine.Start(ctx, dir)
	if err != nil {
		return result{}, err
	}
	defer e.Stop()
	t := &trial{contender: c, exited: make(chan struct{})}
	if t.endpoints, err = chooseEndpoints(ctx, e, dir); err != nil {
		return result{}, err
	}
	if t.db, err = clickhouse.Open(e.Options()); err != nil {
		return result{}, err
	}
	defer t.db.Close()
	if err := t.start(binary); err != nil {
		return result{}, err
	}
	defer func() {
		_ = t.collector.Process.Signal(syscall.SIGTERM) // It may have ended already.
		<-t.exited
	}()
	return t.measure(ctx, enginePID, w, l)
}

func chooseEndpoints(ctx context.Context, e *embedded.Engine, dir string) (endpoints, error) {
	opts := e.Options()
	conn, err := opts.DialContext(ctx, "")
	if err != nil {
		return endpoints{}, err
	}
	defer conn.Close()
	at := endpoints{dir: dir, dsn: fmt.Sprintf("tcp://%s:%s@%s", opts.Auth.Username, opts.Auth.Password, conn.RemoteAddr())}
	for _, addr := range []*string{&at.otlp, &at.grpc, &at.api} {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return endpoints{}, err
		}
		defer free.Close()
		*addr = free.Addr().String()
	}
	return at, nil
}

func (t *trial) start(binary string) error {
	config, args := t.setUp(t.endpoints)
	file := filepath.Join(t.dir, "collector.yaml")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(t.dir, "collector.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	t.collector = exec.Command(binary, append(args, "--config", file)...)
	t.collector.Stdout, t.collector.Stderr = log, log
	if err := t.collector.Start(); err != nil {
		return err
	}
	go func() {
		_ = t.collector.Wait() // Its log says why it ended.
		close(t.exited)
	}()
	return nil
}

func (t *trial) measure(ctx context.Context, enginePID int, w workload, l load) (r result, err error) {
	if err := t.await(ctx, func() (bool, error) { return t.ready(ctx), nil }); err != nil {
		return r, err
	}
	collectorPID := t.collector.Process.Pid
	collectorBefore, engineBefore, began := engine.CPUTime(collectorPID), engine.CPUTime(enginePID), time.Now()
	if r.refusals, err = l.send(ctx, "http://"+t.otlp+"/v1/traces", w.requests()); err != nil {
		return r, err
	}
	r.taken = time.Since(began)
	if t.stored != "" {
		// The queries that poll for progress cost the engine CPU time too, so that is subtracted.
		asking, err := t.settle(ctx, w.spans)
		if err != nil {
			return r, err
		}
		r.engine = engine.CPUTime(enginePID) - engineBefore - asking
	}
	r.collector, r.peakMemory = engine.CPUTime(collectorPID)-collectorBefore, peakMemory(collectorPID)
	r.tables, err = t.sizes(ctx)
	return r, err
}

func (t *trial) ready(ctx context.Context) bool {
	conn, err := net.Dial("tcp", t.otlp)
	if err != nil || conn.Close() != nil || t.probe == "" {
		return err == nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+t.api+t.probe, nil)
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// settle waits until every span is stored and no merge runs. It returns the CPU time of its own queries.
func (t *trial) settle(ctx context.Context, spans int) (asking time.Duration, err error) {
	ctx = clickhouse.Context(ctx, clickhouse.WithProfileEvents(func(events []clickhouse.ProfileEvent) {
		for _, e := range events {
			if e.ThreadID == 0 && e.Name == "OSCPUVirtualTimeMicroseconds" {
				asking += time.Duration(e.Value) * time.Microsecond
			}
		}
	}))
	err = t.await(ctx, func() (bool, error) {
		var stored, merges uint64
		err := errors.Join(t.db.QueryRow(ctx, t.stored).Scan(&stored), t.db.QueryRow(ctx, "SELECT count() FROM system.merges").Scan(&merges))
		if stored > uint64(spans) {
			return false, fmt.Errorf("%d spans were sent, and %d are counted", spans, stored)
		}
		return stored == uint64(spans) && merges == 0, err
	})
	return asking, err
}

func (t *trial) await(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-t.exited:
			log, _ := os.ReadFile(filepath.Join(t.dir, "collector.log")) // Without a log, only the exit status is reported.
			return fmt.Errorf("the collector ended (%s):\n%s", t.collector.ProcessState, log)
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
}

// sizes merges each table fully, as time would, and returns what it takes on disk, indexes included.
func (t *trial) sizes(ctx context.Context) (tables []tableSize, err error) {
	const query = "SELECT table, sum(bytes_on_disk) AS bytes FROM system.parts " +
		"WHERE active AND database = ? GROUP BY table ORDER BY bytes DESC"
	if err := t.db.Select(ctx, &tables, query, database); err != nil {
		return nil, err
	}
	for _, table := range tables {
		if err := t.db.Exec(ctx, fmt.Sprintf("OPTIMIZE TABLE %s.%s FINAL", database, table.Name)); err != nil {
			return nil, err
		}
	}
	return tables, t.db.Select(ctx, &tables, query, database)
}

// peakMemory returns the most that a live process ever had resident, in bytes, mapped files included. It works
// only on Linux.
func peakMemory(pid int) (bytes int64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err == nil {
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(peak, &bytes)
	}
	if err != nil {
		panic(err)
	}
	return bytes << 10
}
