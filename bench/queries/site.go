package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/store/embedded"
)

// A site is an engine on a folder, and a store that holds a fleet.
type site struct {
	fleet
	// RolledUp is true once the rollups are whole.
	RolledUp bool

	dir     string
	engine  *embedded.Engine
	process *process.Process
	store   *store.Store
}

func (s *site) file() string { return filepath.Join(s.dir, "fleet.json") }

func (s *site) save() error {
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return os.WriteFile(s.file(), text, 0o600)
}

// open takes the fleet that the folder holds, if it holds one.
func (s *site) open(ctx context.Context, o options, progress io.Writer) error {
	s.dir, s.fleet = o.dir, newFleet(o.invocations)
	if text, err := os.ReadFile(s.file()); err == nil {
		if err := json.Unmarshal(text, s); err != nil {
			return fmt.Errorf("%s: %w", s.file(), err)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.RolledUp = s.RolledUp && !o.rollUp
	library, err := embedded.Library(ctx, "", progress)
	if err != nil {
		return err
	}
	if s.engine, err = embedded.Start(ctx, embedded.Options{Dir: filepath.Join(s.dir, "engine"), Library: library}); err != nil {
		return err
	}
	children, err := (&process.Process{Pid: int32(os.Getpid())}).Children()
	if err != nil || len(children) != 1 {
		return fmt.Errorf("the engine is not the only child among %d: %w", len(children), err)
	}
	s.process = children[0]
	if err := s.save(); err != nil {
		return err
	}
	return s.renewSchema(ctx)
}

func (s *site) close() {
	if s.store != nil {
		_ = s.store.Close() // Nothing is waiting to be written.
	}
	if s.engine != nil {
		s.engine.Stop()
	}
}

// renewSchema creates the store afresh around the tasks and their rollups, so a
// folder stays of use while the other tables change.
func (s *site) renewSchema(ctx context.Context) error {
	conn, err := clickhouse.Open(s.engine.Options())
	if err != nil {
		return err
	}
	defer conn.Close()
	costly := "^derived_tasks$"
	if s.RolledUp {
		costly = "^derived_(tasks|slices|call_groups|.*_minutes|.*_hours)$"
	}
	if err := conn.Exec(ctx, "CREATE DATABASE IF NOT EXISTS aside"); err != nil {
		return err
	}
	if err := moveTables(ctx, conn, costly, store.Database, "aside"); err != nil {
		return err
	}
	if err := conn.Exec(ctx, "DROP DATABASE IF EXISTS "+store.Database+" SYNC"); err != nil {
		return err
	}
	if s.store, err = store.Open(ctx, s.engine.Options(), store.Retention{}); err != nil {
		return err
	}
	return moveTables(ctx, conn, costly, "aside", store.Database)
}

// moveTables moves those whose names match and that have rows, over any of the same name.
func moveTables(ctx context.Context, conn driver.Conn, pattern, from, to string) error {
	var names []string
	err := conn.QueryRow(ctx, "SELECT groupArray(name) FROM system.tables WHERE database = ? AND match(name, ?) AND total_rows > 0", from, pattern).Scan(&names)
	for _, name := range names {
		if err == nil {
			err = conn.Exec(ctx, fmt.Sprintf("DROP TABLE IF EXISTS %s.%s SYNC", to, name))
		}
		if err == nil {
			err = conn.Exec(ctx, fmt.Sprintf("RENAME TABLE %s.%s TO %s.%[2]s", from, name, to))
		}
	}
	return err
}

// settle waits for the engine's merges, whose work would count as the queries'.
func (s *site) settle(ctx context.Context) error {
	for quiet := 0; quiet < 3; {
		var merges uint64
		if err := s.store.Conn().QueryRow(ctx, "SELECT count() FROM system.merges").Scan(&merges); err != nil {
			return err
		}
		if quiet++; merges > 0 {
			quiet = 0
		}
		time.Sleep(300 * time.Millisecond)
	}
	return nil
}

// A cost is the time on the wall, and the engine's user and system time.
type cost struct{ wall, cpu time.Duration }

func (s *site) measure(work func() error) (cost, error) {
	before, err := s.process.Times()
	if err != nil {
		return cost{}, err
	}
	began := time.Now()
	if err := work(); err != nil {
		return cost{}, err
	}
	wall := time.Since(began)
	after, err := s.process.Times()
	if err != nil {
		return cost{}, err
	}
	return cost{wall, time.Duration((after.User + after.System - before.User - before.System) * float64(time.Second))}, nil
}
