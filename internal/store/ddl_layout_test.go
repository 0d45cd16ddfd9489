package store_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/store"
)

type tableInfo struct {
	Name   string `ch:"name"`
	Engine string `ch:"engine"`
	Key    string `ch:"sorting_key"`
}

func tablesOf(t *testing.T, s *store.Store) (tables []tableInfo) {
	require.NoError(t, s.Conn().Select(t.Context(), &tables,
		"SELECT name, engine, sorting_key FROM system.tables WHERE database = currentDatabase() AND endsWith(engine, 'MergeTree')"))
	require.NotEmpty(t, tables)
	return tables
}

func TestEveryTableHasAShardingRuleThatKeepsARowsVersionsTogether(t *testing.T) {
	s := storetest.New(t)
	hashed := regexp.MustCompile(`^cityHash64\((\w+)\)$`)
	for _, table := range tablesOf(t, s) {
		key, err := store.ShardingKey(table.Name)
		if !assert.NoError(t, err, "add one to sharding.go") {
			continue
		}
		assert.NoError(t, s.Conn().Exec(t.Context(), "SELECT "+key+" FROM "+table.Name))
		if key != "0" && table.Engine != "MergeTree" {
			assert.Contains(t, strings.Split(table.Key, ", "), hashed.ReplaceAllString(key, "$1"), table.Name)
		}
	}
}

// The embedded engine can run none of this DDL, but it can parse it.
func TestReplicatedDDLParses(t *testing.T) {
	s := storetest.New(t)
	var tables []string
	for _, table := range tablesOf(t, s) {
		tables = append(tables, table.Name)
	}
	all, err := store.ReplicatedDDL("my-cluster", "it's `odd`", tables)
	require.NoError(t, err)
	engine, engines := regexp.MustCompile(`ENGINE = \w*MergeTree(\(.*?\))?`), []string{}
	for _, sql := range all {
		var parsed string
		require.NoError(t, s.Conn().QueryRow(t.Context(), "SELECT formatQuerySingleLine(?)", sql).Scan(&parsed), sql)
		assert.Contains(t, parsed, " ON CLUSTER `my-cluster`")
		engines = append(engines, engine.FindAllString(parsed, -1)...)
	}
	const replica = `'/clickhouse/tables/{uuid}/{shard}', '{replica}'`
	assert.Contains(t, engines, "ENGINE = ReplicatedReplacingMergeTree("+replica+", version)")
	for _, e := range engines {
		assert.Regexp(t, `^ENGINE = Replicated\w*MergeTree\(`+regexp.QuoteMeta(replica), e)
	}
}

func TestAServerThatIsTooOldIsRefusedBeforeAnythingIsMade(t *testing.T) {
	assert.Error(t, store.Supported("9.12.1"))
	assert.Error(t, store.Supported("nightly"))
	assert.NoError(t, store.Supported("100.1.1.1"))

	s, client := storetest.New(t), storetest.Options(t)
	defer store.SetOldestRelease(99, 3)()
	_, err := store.Open(t.Context(), client, store.Retention{})
	assert.ErrorContains(t, err, "needs 99.3 or later")
	var made uint64
	require.NoError(t, s.Conn().QueryRow(t.Context(), "SELECT count() FROM system.databases WHERE name = ?", client.Auth.Database).Scan(&made))
	assert.Zero(t, made)
}

// The engine carries ClickHouse's reference of functions, with the release that brought each.
func TestNoFunctionIsNewerThanTheOldestRelease(t *testing.T) {
	var sources strings.Builder
	for _, dir := range []string{"schemas/clickhouse", "internal/store", "dashboards/internal/clicksql"} {
		root := os.DirFS(path.Join(testenv.Root(), dir))
		require.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || strings.HasSuffix(name, "_test.go") {
				return err
			}
			text, err := fs.ReadFile(root, name)
			sources.Write(text)
			return err
		}))
	}
	var called []string
	for _, match := range regexp.MustCompile(`[^.\w](\w+)\(`).FindAllStringSubmatch(sources.String(), -1) {
		called = append(called, match[1], strings.TrimSuffix(match[1], "If"))
	}
	slices.Sort(called)
	var functions []struct {
		Name  string `ch:"name"`
		Since string `ch:"introduced_in"`
	}
	require.NoError(t, storetest.New(t).Conn().Select(t.Context(), &functions,
		"SELECT name, introduced_in FROM system.functions WHERE has(?, name) AND introduced_in != ''", slices.Compact(called)))
	require.Greater(t, len(functions), 50)
	for _, f := range functions {
		assert.True(t, store.Known(f.Since), "%s came with %s", f.Name, f.Since)
	}
}
