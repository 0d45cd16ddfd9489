package store

import (
	"context"
	"fmt"
	"regexp"
)

var createdTable = regexp.MustCompile(`CREATE TABLE IF NOT EXISTS (\w+)`)

// applyFsync turns fsync on or off for our tables on a server. By default ClickHouse acknowledges an insert before
// it is on disk, so the queue would delete spans that a power cut can still lose. Settings that the server forbids
// are skipped.
func (s *Store) applyFsync(ctx context.Context, l *layout) error {
	migrations, err := sqlIn("clickhouse/migrations")
	if err != nil {
		return err
	}
	var ours []string
	for _, match := range createdTable.FindAllStringSubmatch(fmt.Sprint(createMigrations, migrations), -1) {
		ours = append(ours, match[1])
	}
	on := 0
	if s.fsync {
		on = 1
	}
	// Merges rewrite old rows, so they stay synced even when inserts are not.
	settings := []string{fmt.Sprint("fsync_after_insert = ", on), fmt.Sprint("fsync_part_directory = ", on),
		"min_rows_to_fsync_after_merge = 1"}
	for _, at := range l.servers {
		var stale []struct {
			Name string `ch:"name"`
		}
		// ClickHouse Cloud's Shared engines write to object storage, which needs no sync.
		err := at[l.local].Select(ctx, &stale, `SELECT name FROM system.tables WHERE database = ? AND has(?, name)
			AND NOT startsWith(engine, 'Shared') AND (engine_full LIKE '%fsync_after_insert = 1%') != ?`, l.local, ours, on)
		if err != nil {
			return err
		}
		one := &layout{cluster: l.cluster, local: l.local, servers: []server{at}}
		for _, table := range stale {
			if err := modifySettings(ctx, one, table.Name, settings); err != nil {
				return err
			}
		}
	}
	return nil
}
