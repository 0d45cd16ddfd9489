package store

import (
	"context"
	"time"
)

// NextVersion returns a number above that of every row written so far: the time
// in microseconds, unless this clock is behind an earlier writer's.
func (s *Store) NextVersion() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = max(s.version+1, uint64(time.Now().UnixMicro()))
	return s.version
}

// LastVersion returns a number that no version handed out so far exceeds.
func (s *Store) LastVersion() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}

// RaiseVersion makes every later version exceed the given one.
func (s *Store) RaiseVersion(floor uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = max(s.version, floor)
}

// recallVersion raises the version above those that are stored. It skips the rollup tables, because a row of the
// state table with a higher version is saved after them.
func (s *Store) recallVersion(ctx context.Context) error {
	const newest = `SELECT max(v) FROM (
		SELECT max(version) AS v FROM state UNION ALL SELECT max(version) FROM derived_tasks
		UNION ALL SELECT max(version) FROM derived_alerts UNION ALL SELECT max(version) FROM derived_incidents
		UNION ALL SELECT max(version) FROM fleet_blocks)`
	var version uint64
	err := s.conn.QueryRow(ctx, newest).Scan(&version)
	s.RaiseVersion(version)
	return err
}
