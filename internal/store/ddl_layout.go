package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// A layout runs DDL wherever the store's tables are.
type layout struct {
	cluster Cluster
	// front is the store's database, and local the one with the rows. They differ only on a cluster.
	front, local string
	// description is as Cluster.describe returns it. The Distributed tables keep it as their comment.
	description string
	servers     []server
}

// A server has a connection to each database, by name.
type server map[string]driver.Conn

// systemDatabase always exists, so it is the one to connect to while creating ours.
const systemDatabase = "system"

// openLayout checks the servers and creates the databases. The caller closes it, even after an error.
func openLayout(ctx context.Context, client clickhouse.Options, cluster Cluster) (*layout, error) {
	l := &layout{cluster: cluster, front: client.Auth.Database, local: client.Auth.Database}
	targets := [][]string{client.Addr}
	if cluster.Name != "" {
		l.local += localSuffix
		if !cluster.Replicated {
			targets = nil
			for _, addr := range client.Addr {
				targets = append(targets, []string{addr})
			}
		}
	}
	for _, client.Addr = range targets {
		at := server{}
		l.servers = append(l.servers, at)
		for _, client.Auth.Database = range slices.Compact([]string{systemDatabase, l.front, l.local}) {
			conn, err := clickhouse.Open(&client)
			if err != nil {
				return l, err
			}
			at[client.Auth.Database] = conn
		}
	}
	for _, at := range l.servers {
		if err := l.check(ctx, at[systemDatabase]); err != nil {
			return l, err
		}
	}
	return l, l.createDatabases(ctx)
}

func (l *layout) close() {
	for _, at := range l.servers {
		for _, conn := range at {
			_ = conn.Close() // Every statement has had its answer.
		}
	}
}

// check refuses a server that is too old, or on which rows would go to other shards than before.
func (l *layout) check(ctx context.Context, conn driver.Conn) error {
	if err := checkRelease(ctx, conn); err != nil {
		return err
	}
	wanted, err := l.cluster.describe(ctx, conn, len(l.servers))
	if err != nil {
		return err
	}
	if l.description = cmp.Or(l.description, wanted); wanted != l.description {
		return fmt.Errorf("the servers' remote_servers differ: one has %s, and another %s", l.description, wanted)
	}
	var found string
	err = conn.QueryRow(ctx, "SELECT comment FROM system.tables WHERE database = ? AND name = 'migrations'", l.front).Scan(&found)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil
	case err == nil && found != wanted:
		return fmt.Errorf("the database %s was made for %s, not %s: restore that with --clickhouse-cluster and remote_servers, or "+
			"name a new database in the DSN",
			l.front, cmp.Or(found, "one server"), cmp.Or(wanted, "one server"))
	}
	return err
}

func (l *layout) createDatabases(ctx context.Context) error {
	for _, at := range l.servers {
		for name := range at {
			// Asking first lets a user who may not create databases use those made for them.
			var n uint64
			if err := at[systemDatabase].QueryRow(ctx, "SELECT count() FROM system.databases WHERE name = ?", name).Scan(&n); err != nil {
				return err
			}
			if n > 0 || name == systemDatabase {
				continue
			}
			if err := l.execAt(ctx, at[systemDatabase], createDatabase(name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func createDatabase(name string) string { return "CREATE DATABASE IF NOT EXISTS " + quote(name, "`") }

// exec runs a statement, as written for one server, in one of the databases.
func (l *layout) exec(ctx context.Context, database, sql string) error {
	for _, at := range l.servers {
		if err := l.execAt(ctx, at[database], sql); err != nil {
			return err
		}
	}
	return nil
}

func (l *layout) execAt(ctx context.Context, conn driver.Conn, sql string) error {
	sql, err := l.cluster.translate(sql)
	if err != nil {
		return err
	}
	return conn.Exec(ctx, sql)
}

// apply creates or alters the tables that hold rows.
func (l *layout) apply(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if err := l.exec(ctx, l.local, sql); err != nil {
			return err
		}
	}
	return l.distribute(ctx)
}

// distribute gives each local table a Distributed table with the same columns, in the database l.front.
func (l *layout) distribute(ctx context.Context) error {
	if l.cluster.Name == "" {
		return nil
	}
	for _, at := range l.servers {
		var stale []struct {
			Table  string `ch:"table"`
			Exists bool   `ch:"in_front"`
		}
		err := at[l.front].Select(with(ctx, args{"front": l.front, "local": l.local}), &stale, statement("undistributed.sql", nil))
		if err != nil {
			return err
		}
		for _, t := range stale {
			sql, err := l.distributed(t.Table, t.Exists)
			if err == nil {
				err = l.execAt(ctx, at[l.front], sql)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// distributed returns the DDL of the Distributed table for a local one.
func (l *layout) distributed(table string, replace bool) (string, error) {
	key, err := shardingKey(table)
	create := "CREATE TABLE IF NOT EXISTS"
	if replace {
		create = "CREATE OR REPLACE TABLE"
	}
	return fmt.Sprintf("%s %s AS %s.%[2]s ENGINE = Distributed(%[4]s, %[5]s, %[2]s, %[6]s) COMMENT %[7]s", create, table,
		quote(l.local, "`"), quote(l.cluster.Name, "'"), quote(l.local, "'"), key, quote(l.description, "'")), err
}
