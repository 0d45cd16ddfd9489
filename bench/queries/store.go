package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/toolvigil/toolvigil/bench/internal/engine"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/store/embedded"
)

// A benchStore is an embedded engine in a folder, with a store that holds a simulated fleet.
type benchStore struct {
	fleet
	// RolledUp is true once all tasks have been rolled up.
	RolledUp bool

	dir       string
	engine    *embedded.Engine
	enginePID int
	store     *store.Store
}

func (s *benchStore) file() string { return filepath.Join(s.dir, "fleet.json") }

func (s *benchStore) save() error {
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return os.WriteFile(s.file(), text, 0o600)
}

// open starts the engine. If the folder holds a fleet from an earlier run, that one is used.
func (s *benchStore) open(ctx context.Context, o options) error {
	s.dir, s.fleet = o.dir, newFleet(o.invocations)
	if text, err := os.ReadFile(s.file()); err == nil {
		if err := json.Unmarshal(text, s); err != nil {
			return fmt.Errorf("%s: %w", s.file(), err)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.RolledUp = s.RolledUp && !o.rollUp
	var err error
	if s.engine, s.enginePID, err = engine.Start(ctx, s.dir); err != nil {
		return err
	}
	if err := s.save(); err != nil {
		return err
	}
	return s.renewSchema(ctx)
}

func (s *benchStore) close() {
	if s.store != nil {
		_ = s.store.Close() // Nothing is waiting to be written.
	}
	if s.engine != nil {
		s.engine.Stop()
	}
}

// renewSchema creates every table afresh but those of the tasks and their rollups, which are slow
// to fill. A kept folder thus stays usable when the other tables change.
func (s *benchStore) renewSchema(ctx context.Context) error {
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

// moveTables moves the tables that match the pattern and have rows to another database, replacing any of the same name.
func moveTables(ctx context.Context, conn driver.Conn, pattern, from, to string) error {
	var names []string
	err := conn.QueryRow(ctx, "SELECT groupArray(name) FROM system.tables WHERE database = ? AND match(name, ?) AND total_rows > 0",
		from, pattern).Scan(&names)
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
func (s *benchStore) settle(ctx context.Context) error {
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

// A cost is the elapsed time, and the CPU time of the engine.
type cost struct{ wall, cpu time.Duration }

func (s *benchStore) measure(work func() error) (cost, error) {
	before, began := engine.CPUTime(s.enginePID), time.Now()
	err := work()
	return cost{time.Since(began), engine.CPUTime(s.enginePID) - before}, err
}
