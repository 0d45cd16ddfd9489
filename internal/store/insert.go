package store

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/ClickHouse/ch-go/proto"
)

// insert writes rows as one block.
func (t *table[R]) insert(ctx context.Context, s *Store, rows []*R) error {
	w := t.writer(s, len(rows))
	w.expected = rows
	for _, row := range rows {
		w.add(ctx, row)
	}
	return w.send(ctx)
}

// A tableWriter collects the rows of one insert.
type tableWriter[R any] struct {
	block
	table *table[R]
	// expected holds the rows to come, where they are known, to size the columns of Nested structures.
	expected []*R
	adders   []func(*R)
}

// writer returns a writer for at most the given number of rows.
func (t *table[R]) writer(s *Store, capacity int) *tableWriter[R] {
	return &tableWriter[R]{table: t, block: block{store: s, name: t.name, capacity: capacity}}
}

// add copies the row, so the caller may reuse it. An error is kept for send.
func (w *tableWriter[R]) add(ctx context.Context, row *R) {
	if w.rows++; w.rows == 1 {
		w.types, w.err = w.store.typesOf(ctx, w.name)
		w.adders = mapped(w.table.groups, func(g columnGroup[R]) func(*R) { return g.adder(&w.block, w.expected) })
	}
	for _, add := range w.adders {
		add(row)
	}
}

// A block is the columns of one insert. Most columns get nothing but their default, so a column is added to the
// block only when it gets its first value, and the server fills in the others. Hence no column that is written
// this way may have a DEFAULT of its own.
type block struct {
	store          *Store
	name           string
	rows, capacity int
	// types holds the ClickHouse type of each of the table's columns.
	types   map[string]string
	columns []blockColumn
	err     error
}

type blockColumn struct {
	name   string
	values encoder
	// offsets is set for a column of a Nested structure. It holds where each row's items end.
	offsets *proto.ColUInt64
	// finish appends the defaults that follow the last value.
	finish func()
}

// addColumn adds a column to the block, and returns the function that writes to it. By the time of sending, items
// must count the rows, or for a Nested structure their items.
func addColumn[R any](b *block, c *column[R], offsets *proto.ColUInt64, capacity int, items *int) (put func(*R, int)) {
	itemType := b.types[c.name]
	if offsets != nil {
		itemType = strings.TrimSuffix(strings.TrimPrefix(itemType, "Array("), ")")
	}
	values := newEncoder(itemType, capacity)
	put, ok := c.appender(values)
	if !ok {
		b.err = cmp.Or(b.err, fmt.Errorf("column %s has the type %q, which does not suit its field: is a migration missing?", c.name, itemType))
		return func(*R, int) {}
	}
	b.columns = append(b.columns, blockColumn{c.name, values, offsets, func() { put(nil, *items) }})
	return put
}

func (b *block) send(ctx context.Context) error {
	if b.rows > 0 && b.err == nil {
		b.err = b.sendColumns(ctx)
	}
	if b.err != nil {
		b.store.columnTypes.Delete(b.name) // A newer Toolvigil may have changed one.
		return fmt.Errorf("writing %s: %w", b.name, b.err)
	}
	return nil
}

// sendColumns hands the columns to the driver. It has no way to take ch-go's columns, so each is
// encoded, and the driver decodes it as if the server had sent it.
func (b *block) sendColumns(ctx context.Context) error {
	names := mapped(b.columns, func(c blockColumn) string { return c.name })
	batch, err := b.store.conn.PrepareBatch(ctx, "INSERT INTO "+b.name+" ("+columnList(names)+")")
	if err != nil {
		return err
	}
	defer batch.Close()
	var buffer proto.Buffer
	var encoded bytes.Reader
	decoder := proto.NewReader(&encoded)
	for i, target := range batch.Columns() {
		c := b.columns[i]
		b.columns[i] = blockColumn{}
		if string(target.Type()) != b.types[c.name] {
			return fmt.Errorf("column %s has changed from %s to %s", c.name, b.types[c.name], target.Type())
		}
		c.finish()
		if buffer.Reset(); c.offsets != nil {
			c.offsets.EncodeColumn(&buffer)
		}
		c.values.EncodeColumn(&buffer)
		encoded.Reset(buffer.Buf)
		if err := target.Decode(decoder, b.rows); err != nil {
			return fmt.Errorf("column %s: %w", c.name, err)
		}
	}
	return batch.Send()
}

// typesOf returns the ClickHouse type of each column of a table. It asks the server only once.
func (s *Store) typesOf(ctx context.Context, table string) (map[string]string, error) {
	if types, ok := s.columnTypes.Load(table); ok {
		return types.(map[string]string), nil
	}
	types := map[string]string{}
	var name, columnType string
	err := s.query(with(ctx, args{"table": table}),
		"SELECT name, type FROM system.columns WHERE database = currentDatabase() AND table = {table:String}",
		func() error { types[name] = columnType; return nil }, &name, &columnType)
	if err == nil {
		s.columnTypes.Store(table, types)
	}
	return types, err
}
