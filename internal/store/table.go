package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/ext"
	chcolumn "github.com/ClickHouse/clickhouse-go/v2/lib/column"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A table reads and writes rows of type R.
type table[R any] struct {
	name   string
	groups []columnGroup[R]
}

func newTable[R any](name string, groups ...columnGroup[R]) *table[R] { return &table[R]{name, groups} }

// A columnGroup is the columns of one list of declared fields: a table's plain columns, or one Nested structure.
type columnGroup[R any] struct {
	names []string
	// scanners returns, for each name, a destination for Scan and the function that moves its value into a row.
	scanners func() (dests []any, stores []func(*R))
	// adder returns the function that adds a row's values to a block. The expected rows only size the columns.
	adder func(b *block, expected []*R) func(*R)
}

// flat returns a plain column for each field that declares one.
func flat[R any](fields *record.Fields[R]) columnGroup[R] {
	return group("", fields,
		func(c *column[R]) (any, func(*R)) { return c.scanner() },
		func(b *block, _ []*R, columns []column[R]) func(*R) {
			return itemAdder(b, fields, columns, nil, b.capacity)
		})
}

// nested returns the columns of a Nested structure, which holds a list of E in each row.
func nested[R, E any](name string, fields *record.Fields[E], list func(*R) *[]E) columnGroup[R] {
	return group(name+".", fields,
		func(c *column[E]) (any, func(*R)) {
			dest, store := c.listScanner()
			return dest, func(row *R) { store(list(row)) }
		},
		func(b *block, expected []*R, columns []column[E]) func(*R) {
			capacity, end, offsets := 0, 0, sized[proto.ColUInt64](b.capacity)
			for _, row := range expected {
				capacity += len(*list(row))
			}
			add := itemAdder(b, fields, columns, offsets, capacity)
			return func(row *R) {
				items := *list(row)
				for i := range items {
					add(&items[i])
				}
				end += len(items)
				offsets.Append(uint64(end))
			}
		})
}

// group builds a columnGroup for flat and nested. The columns that it passes to adder are indexed by the fields' numbers.
func group[R, E any](
	prefix string, fields *record.Fields[E], scanner func(*column[E]) (any, func(*R)), adder func(*block, []*R, []column[E]) func(*R),
) (g columnGroup[R]) {
	columns := make([]column[E], len(fields.All))
	for i := range fields.All {
		if f := &fields.All[i]; f.Column != "" {
			columns[i] = columnOf(fields, f)
			columns[i].name = prefix + f.Column
			g.names = append(g.names, columns[i].name)
		}
	}
	g.adder = func(b *block, expected []*R) func(*R) { return adder(b, expected, columns) }
	g.scanners = func() (dests []any, stores []func(*R)) {
		for i := range columns {
			if columns[i].name != "" {
				dest, store := scanner(&columns[i])
				dests, stores = append(dests, dest), append(stores, store)
			}
		}
		return dests, stores
	}
	return g
}

// itemAdder returns the function that adds the known fields of one more item to a block. It never writes the
// column "received", which the server fills with its own time.
func itemAdder[E any](b *block, fields *record.Fields[E], columns []column[E], offsets *proto.ColUInt64, capacity int) func(*E) {
	puts, items := make([]func(*E, int), len(columns)), 0
	return func(item *E) {
		known := fields.Known(item)
		for f := fields.Pop(&known); f != nil; f = fields.Pop(&known) {
			if puts[f.Number] == nil {
				if f.Column == "" || f.Column == "received" {
					continue
				}
				puts[f.Number] = addColumn(b, &columns[f.Number], offsets, capacity, &items)
			}
			puts[f.Number](item, items)
		}
		items++
	}
}

func columnList(names []string) string { return "`" + strings.Join(names, "`, `") + "`" }

// each calls visit with every row that the clauses after FROM select.
func (t *table[R]) each(ctx context.Context, s *Store, clauses string, visit func(*R) error) error {
	var (
		names    []string
		dests    []any
		stores   []func(*R)
		visitErr error
	)
	for _, g := range t.groups {
		moreDests, moreStores := g.scanners()
		names, dests, stores = append(names, g.names...), append(dests, moreDests...), append(stores, moreStores...)
	}
	err := s.query(ctx, "SELECT "+columnList(names)+" FROM "+t.name+" "+clauses, func() error {
		row := new(R)
		for _, store := range stores {
			store(row)
		}
		visitErr = visit(row)
		return visitErr
	}, dests...)
	if err != nil && visitErr == nil {
		return fmt.Errorf("reading %s: %w", t.name, err)
	}
	return err
}

// insertRows writes a few rows through the driver, to a table that has no declared table[R].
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
	return set("wanted", "FixedString(16)", mapped(traces, func(id record.TraceID) string { return string(id[:]) }))
}
