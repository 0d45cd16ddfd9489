package store

import (
	"context"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// settleTime is how long a fenced write that is under way outlives its context.
// One that was cut off could still commit, after the next detector had read the table.
const settleTime = 2 * time.Second

// Fenced returns a copy of the store that asks permit before each write, and
// fails with its error. The copy shares the connections, and needs no closing.
func (s *Store) Fenced(permit func() error) *Store {
	return &Store{conn: fencedConn{s.conn, permit}, database: s.database}
}

type fencedConn struct {
	driver.Conn
	permit func() error
}

// begin returns the context of one write, and the function that ends it.
func (c fencedConn) begin(ctx context.Context) (context.Context, func(), error) {
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	if err := c.permit(); err != nil {
		return nil, nil, err
	}
	settling, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(settleTime, cancel) })
	return settling, func() { stop(); cancel() }, nil
}

func (c fencedConn) Exec(ctx context.Context, sql string, values ...any) error {
	ctx, end, err := c.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	return c.Conn.Exec(ctx, sql, values...)
}

func (c fencedConn) PrepareBatch(ctx context.Context, sql string, opts ...driver.PrepareBatchOption) (driver.Batch, error) {
	ctx, end, err := c.begin(ctx)
	if err != nil {
		return nil, err
	}
	batch, err := c.Conn.PrepareBatch(ctx, sql, opts...)
	if err != nil {
		end()
		return nil, err
	}
	return fencedBatch{batch, c.permit, end}, nil
}

type fencedBatch struct {
	driver.Batch
	permit func() error
	end    func()
}

// Send asks again, since the process may have stalled while it filled the batch.
func (b fencedBatch) Send() error {
	if err := b.permit(); err != nil {
		return err
	}
	return b.Batch.Send()
}

func (b fencedBatch) Close() error {
	defer b.end()
	return b.Batch.Close()
}
