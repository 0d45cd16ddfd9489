package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/ext"
	chcolumn "github.com/ClickHouse/clickhouse-go/v2/lib/column"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A table reads and writes rows of type R.
type table[R any] struct {
	name    string
	columns []column[R]
	// received, if set, is a column that the server fills: read, never written.
	received []column[R]
}

func names[R any](columns []column[R]) string {
	quoted := make([]string, len(columns))
	for i, c := range columns {
		quoted[i] = "`" + c.name + "`"
	}
	return strings.Join(quoted, ", ")
}

// each calls visit with every row that the clauses after FROM select.
func (t *table[R]) each(ctx context.Context, s *Store, clauses string, visit func(*R) error) error {
	columns := append(t.columns[:len(t.columns):len(t.columns)], t.received...)
	rows, err := s.conn.Query(ctx, "SELECT "+names(columns)+" FROM "+t.name+" "+clauses)
	if err != nil {
		return fmt.Errorf("reading %s: %w", t.name, err)
	}
	defer rows.Close()
	dests, stores := make([]any, len(columns)), make([]func(*R), len(columns))
	for i, c := range columns {
		dests[i], stores[i] = c.scanner()
	}
	for rows.Next() {
		if err := rows.Scan(dests...); err != nil {
			return fmt.Errorf("reading %s: %w", t.name, err)
		}
		row := new(R)
		for _, store := range stores {
			store(row)
		}
		if err := visit(row); err != nil {
			return err
		}
	}
	if err := rows.Err(); err != nil {
		return fmt.Errorf("reading %s: %w", t.name, err)
	}
	return nil
}

// insertRows writes a few rows to a table that is too simple to need columns.
func (s *Store) insertRows(ctx context.Context, target string, rows ...[]any) error {
	if len(rows) == 0 {
		return nil
	}
	batch, err := s.conn.PrepareBatch(ctx, "INSERT INTO "+target)
	if err != nil {
		return err
	}
	defer batch.Close()
	for _, row := range rows {
		if err := batch.Append(row...); err != nil {
			return err
		}
	}
	return batch.Send()
}

// query calls visit after scanning each row into dests.
func (s *Store) query(ctx context.Context, sql string, visit func() error, dests ...any) error {
	rows, err := s.conn.Query(ctx, sql)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dests...); err != nil {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// set sends values beside a query as a table of one column, for `x IN name`.
// Unlike a list in the SQL, it has no size limit and needs no quoting.
func set[V any](name, columnType string, values []V) clickhouse.QueryOption {
	t, err := ext.NewTable(name, ext.Column("value", chcolumn.Type(columnType)))
	if err == nil {
		_, err = t.Block().Columns[0].Append(values)
	}
	if err != nil {
		panic(err) // Both types are fixed at each call site.
	}
	return clickhouse.WithExternalTable(t)
}

func traceSet(traces []record.TraceID) clickhouse.QueryOption {
	values := make([]string, len(traces))
	for i, id := range traces {
		values[i] = string(id[:])
	}
	return set("wanted", "FixedString(16)", values)
}
