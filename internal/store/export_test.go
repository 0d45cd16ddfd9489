package store

import (
	"fmt"
	"slices"
	"testing"
)

var (
	ShardingKey = shardingKey
	Supported   = supported
	Statement   = statement
)

func OldestRelease() string { return fmt.Sprintf("%d.%d", oldestRelease[0], oldestRelease[1]) }

// SetOldestRelease returns the function that undoes it.
func SetOldestRelease(year, month int) (undo func()) {
	was := oldestRelease
	oldestRelease = []int{year, month}
	return func() { oldestRelease = was }
}

// ReplicatedDDL returns the statements that make a database of the given tables on a replicated cluster.
func ReplicatedDDL(cluster, database string, tables []string) ([]string, error) {
	l := &layout{cluster: Cluster{Name: cluster, Replicated: true}, front: database, local: database + localSuffix}
	all := []string{createDatabase(l.front), createMigrations}
	migrations, err := sqlIn("clickhouse/migrations")
	if err != nil {
		return nil, err
	}
	views, err := sqlIn("clickhouse/views")
	if err != nil {
		return nil, err
	}
	for _, f := range migrations {
		all = append(all, f.statements()...)
	}
	for i, table := range tables {
		sql, err := l.distributed(table, i%2 == 0)
		if err != nil {
			return nil, err
		}
		all = append(all, sql)
	}
	for table, rule := range DefaultRetention.rules() {
		all = append(all, modifyTTL(table, rule))
	}
	for _, f := range views {
		all = append(all, f.view())
	}
	for i := range all {
		if all[i], err = l.cluster.translate(all[i]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// Known reports whether the oldest release has what came with the given one.
func Known(version string) bool {
	release, err := parseRelease(version)
	return err == nil && slices.Compare(release, oldestRelease) <= 0
}

// SliceAt makes slices of so many calls until the test ends.
func SliceAt(t *testing.T, calls uint64) {
	usual := sliceCalls
	sliceCalls = calls
	t.Cleanup(func() { sliceCalls = usual })
}

// AddMergeSetting returns the function that undoes it.
func AddMergeSetting(table, setting string) (undo func()) {
	was := mergeSettings[table]
	mergeSettings[table] = append([]string{setting}, was...)
	return func() { mergeSettings[table] = was }
}
