// Package store keeps everything that Toolvigil knows in ClickHouse, embedded
// or external. All SQL is here or in the schemas package.
package store

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"text/template"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Database is the database that Toolvigil uses, unless a DSN names another.
const Database = "toolvigil"

// toolsetCacheSize bounds the toolsets remembered as written, and as read.
const toolsetCacheSize = 1024

// Options say how a database is laid out. The zero value is one server.
type Options struct {
	// Zero fields of Retention keep what the database has, or take the default.
	Retention Retention
	Cluster   Cluster
	// Fsync has the tables sync each insert to disk. The embedded engine has a setting of its own for that.
	Fsync bool
}

// Store is a connection to a database. It is safe for concurrent use.
type Store struct {
	conn driver.Conn
	*database
}

// database is what a Store shares with its fenced copies.
type database struct {
	client    clickhouse.Options
	cluster   Cluster
	retention Retention
	fsync     bool
	// unprepared holds why the database cannot be used yet, until Prepare succeeds.
	unprepared atomic.Pointer[error]
	// written holds the day on which each toolset was last written.
	written  *lru.Cache[string, int64]
	toolsets *lru.Cache[string, *record.Toolset]

	stored   chan struct{}
	handover handover
	// columnTypes holds a map from column to type for each table that has been written to.
	columnTypes sync.Map

	mu      sync.Mutex // guards version
	version uint64
}

// Open connects to one server, and creates or migrates the database.
func Open(ctx context.Context, client *clickhouse.Options, retention Retention) (*Store, error) {
	s, err := New(client, Options{Retention: retention})
	if err != nil {
		return nil, err
	}
	if err := s.Prepare(ctx); err != nil {
		_ = s.Close() // The earlier error is the one returned.
		return nil, err
	}
	return s, nil
}

// New does not connect yet. Until Prepare has succeeded, Ping and Write
// fail, and nothing else may be called.
func New(client *clickhouse.Options, opts Options) (*Store, error) {
	d := &database{client: *client, cluster: opts.Cluster, retention: opts.Retention, fsync: opts.Fsync, stored: make(chan struct{}, 1)}
	d.client.Auth.Database = cmp.Or(client.Auth.Database, Database)
	d.client.Settings = clickhouse.Settings{
		// An insert is acknowledged only once it is kept.
		"async_insert": 0,
		// Two batches may be alike to the byte, and both must be logged.
		"insert_deduplicate": 0,
		// Readers drop duplicates anyway, and this would cost five times the rest of an insert.
		"optimize_on_insert": 0,
		// Compiling costs a query 100 ms or more, and ours are too short to win that back.
		"compile_expressions": 0, "compile_aggregate_expressions": 0, "compile_sort_description": 0,
		// A filter on the sort key treats all versions of a row alike, so it may come before FINAL.
		"optimize_move_to_prewhere_if_final": 1,
	}
	// Each of the API's four concurrent queries may take two connections, and some must be left for ingest and detection.
	d.client.MaxIdleConns = cmp.Or(client.MaxIdleConns, 9)
	maps.Copy(d.client.Settings, d.cluster.settings())
	maps.Copy(d.client.Settings, client.Settings)
	d.written, _ = lru.New[string, int64](toolsetCacheSize) // It fails only on a size below one.
	d.toolsets, _ = lru.New[string, *record.Toolset](toolsetCacheSize)
	d.unprepared.Store(new(errors.New("ClickHouse has not been reached yet")))
	conn, err := clickhouse.Open(&d.client)
	if err != nil {
		return nil, err
	}
	return &Store{conn: conn, database: d}, nil
}

// Prepare creates or migrates the database. After an error it may be called again.
func (s *Store) Prepare(ctx context.Context) error {
	if err := s.prepare(ctx); err != nil {
		s.unprepared.Store(&err)
		return err
	}
	s.unprepared.Store(nil)
	return nil
}

// Prepared returns nil once Prepare has succeeded, and until then why it has not.
func (s *Store) Prepared() error {
	if err := s.unprepared.Load(); err != nil {
		return *err
	}
	return nil
}

// Close releases the connections.
func (s *Store) Close() error { return s.conn.Close() }

// Ping reports whether ClickHouse answers.
func (s *Store) Ping(ctx context.Context) error {
	if err := s.Prepared(); err != nil {
		return err
	}
	if s.cluster.Name != "" {
		return s.conn.QueryRow(ctx, "SELECT count() FROM migrations").Scan(new(uint64)) // This query reaches every shard.
	}
	return s.conn.Ping(ctx)
}

// Conn returns the connection, for reading the documented views.
func (s *Store) Conn() driver.Conn { return s.conn }

//go:embed sql
var sqlFiles embed.FS

var statements = template.Must(template.New("").Funcs(template.FuncMap{"key": key}).ParseFS(sqlFiles, "sql/*.sql"))

// statement renders a file of the sql folder. The data is ours, never a user's:
// values travel as parameters.
func statement(name string, data any) string {
	var b strings.Builder
	if err := statements.ExecuteTemplate(&b, name, data); err != nil {
		panic(err)
	}
	return withoutComments(b.String())
}

// withoutComments drops comments, which the driver would search for placeholders.
// No string in our SQL holds two dashes.
func withoutComments(sql string) string {
	var b strings.Builder
	for line := range strings.Lines(sql) {
		if code, _, commented := strings.Cut(line, "--"); commented {
			line = code + "\n"
		}
		b.WriteString(line)
	}
	return strings.TrimSpace(b.String())
}

// args are the values of a query's {name:Type} parameters.
type args map[string]any

// The range of ClickHouse's DateTime, which every stored time lies within.
var (
	beginningOfTime = time.Unix(0, 0)
	endOfTime       = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
)

// parameterEscapes is needed because ClickHouse reads a parameter as a TSV field.
var parameterEscapes = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`)

// with binds parameters on the server's side, so that no text ever becomes SQL.
func with(ctx context.Context, values args, options ...clickhouse.QueryOption) context.Context {
	parameters := make(clickhouse.Parameters, len(values))
	for name, value := range values {
		switch v := value.(type) {
		case time.Time:
			parameters[name] = record.Earlier(record.Later(v, beginningOfTime), endOfTime).UTC().Format("2006-01-02 15:04:05.000000")
		case string:
			parameters[name] = parameterEscapes.Replace(v)
		default:
			parameters[name] = fmt.Sprint(v)
		}
	}
	return clickhouse.Context(ctx, append(options, clickhouse.WithParameters(parameters))...)
}
