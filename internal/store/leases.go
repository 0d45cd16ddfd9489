package store

import (
	"context"
	"fmt"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// LeaseRow is the heartbeat that one detector process writes for leader election. The migration 0006_detectors.sql
// explains the fields.
type LeaseRow struct {
	Process, Home, State, URL string
	Beat, Term, Ceiling       uint64
}

// Leases reads and writes the LeaseRows in detector_leases. It has connections of its own, so that a renewal never
// waits behind inserts and dashboards.
type Leases struct{ s *Store }

// OpenLeases does not connect yet.
func (s *Store) OpenLeases() (*Leases, error) {
	client := s.client
	client.MaxIdleConns, client.MaxOpenConns = 1, 2
	conn, err := clickhouse.Open(&client)
	return &Leases{&Store{conn: conn, database: s.database}}, err
}

// Close releases the connections.
func (l *Leases) Close() error { return l.s.Close() }

const leaseColumns = "process, home, state, url, beat, term, ceiling"

// Write replaces the process's row, unless one with a higher beat is there.
func (l *Leases) Write(ctx context.Context, r LeaseRow) error {
	err := l.s.insertRows(ctx, "detector_leases ("+leaseColumns+")", []any{r.Process, r.Home, r.State, r.URL, r.Beat, r.Term, r.Ceiling})
	if err != nil {
		return fmt.Errorf("writing the lease: %w", err)
	}
	return nil
}

// Read returns the newest row of each process.
func (l *Leases) Read(ctx context.Context) ([]LeaseRow, error) {
	var rows []LeaseRow
	var r LeaseRow
	err := l.s.query(ctx, "SELECT "+leaseColumns+" FROM detector_leases FINAL",
		func() error { rows = append(rows, r); return nil }, &r.Process, &r.Home, &r.State, &r.URL, &r.Beat, &r.Term, &r.Ceiling)
	if err != nil {
		return nil, fmt.Errorf("reading the lease: %w", err)
	}
	return rows, nil
}
