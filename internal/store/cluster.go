package store

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// Cluster describes several ClickHouse servers that hold one store. Each keeps its rows in a second database (see
// localSuffix), and has a Distributed table of the same name for each table in the store's database. So all other
// SQL is the same as for one server.
type Cluster struct {
	// Name is the cluster's entry in the servers' remote_servers. It is empty for one server.
	Name string
	// Replicated uses the Replicated engines, and sends DDL once, ON CLUSTER.
	// Otherwise DDL goes to each server that the client's options list.
	Replicated bool
}

// localSuffix makes the name of the database that holds a server's share of the rows.
const localSuffix = "_local"

// settings returns what every query needs on the cluster.
func (c Cluster) settings() clickhouse.Settings {
	if c.Name == "" {
		return nil
	}
	return clickhouse.Settings{
		// An insert is acknowledged only once the shards have it, and a shard that is down is never read as empty.
		"distributed_foreground_insert": 1, "skip_unavailable_shards": 0,
		// A subquery sees every shard, and so does the SELECT of an INSERT.
		"distributed_product_mode": "global", "parallel_distributed_insert_select": 0,
		// All processes write and read the first replica that is up, and so see each other's rows at once.
		"load_balancing": "in_order", "prefer_localhost_replica": 0,
	}
}

// describe checks the cluster as one server knows it, and returns a description of its name, replication and shard
// weights. It returns "" if there is no cluster.
func (c Cluster) describe(ctx context.Context, conn driver.Conn, listed int) (string, error) {
	if c.Name == "" {
		return "", nil
	}
	var weights []uint32
	var servers, selfReplicating uint64
	err := conn.QueryRow(with(ctx, args{"name": c.Name}),
		`SELECT arrayMap(s -> s.2, arraySort(groupUniqArray((shard_num, shard_weight)))), count(), countIf(internal_replication)
		FROM system.clusters WHERE cluster = {name:String}`).Scan(&weights, &servers, &selfReplicating)
	switch replicas := int(servers) > len(weights); {
	case err != nil:
		return "", fmt.Errorf("reading system.clusters: %w", err)
	case servers == 0:
		return "", fmt.Errorf("it has no cluster %q in its remote_servers", c.Name)
	case replicas && !c.Replicated:
		return "", fmt.Errorf("the cluster %q has replicas: pass --clickhouse-replicated", c.Name)
	case replicas && selfReplicating < servers:
		return "", fmt.Errorf("every shard of the cluster %q must set internal_replication, or each row is written twice", c.Name)
	case !c.Replicated && listed != int(servers):
		return "", fmt.Errorf("the cluster %q has %d servers and the DSN lists %d: "+
			"list each once, as in clickhouse://HOST1:9000,HOST2:9000", c.Name, servers, listed)
	case c.Replicated:
		return fmt.Sprintf("the replicated cluster %s with shards of weight %v", c.Name, weights), nil
	}
	return fmt.Sprintf("the cluster %s with shards of weight %v", c.Name, weights), nil
}

var (
	// ddlHead matches a statement up to where ON CLUSTER goes.
	ddlHead = regexp.MustCompile("^\\s*(?:CREATE(?: OR REPLACE)?|ALTER|DROP) (?:DATABASE|TABLE|(?:MATERIALIZED )?VIEW) " +
		"(?:IF (?:NOT )?EXISTS )?" +
		"(?:\\w+|`(?:[^`\\\\]|\\\\.)*`)")
	mergeTree = regexp.MustCompile(`ENGINE = (\w*MergeTree)(?:\((.+)\))?`)
)

// translate returns DDL for one server as the cluster needs it.
func (c Cluster) translate(sql string) (string, error) {
	if !c.Replicated {
		return sql, nil
	}
	head := ddlHead.FindString(sql)
	if head == "" {
		return "", fmt.Errorf("a statement cannot be sent ON CLUSTER: %.60s", strings.TrimSpace(sql))
	}
	// With its UUID in the path, a table that is made AS another gets a path of its own.
	const replica = "'/clickhouse/tables/{uuid}/{shard}', '{replica}'"
	rest := mergeTree.ReplaceAllStringFunc(sql[len(head):], func(engine string) string {
		parts := mergeTree.FindStringSubmatch(engine)
		return "ENGINE = Replicated" + parts[1] + "(" + strings.TrimSuffix(replica+", "+parts[2], ", ") + ")"
	})
	return head + " ON CLUSTER " + quote(c.Name, "`") + rest, nil
}

// quote escapes text and wraps it in mark. DDL needs this, because query parameters are neither stored nor sent to
// the other servers.
func quote(text, mark string) string {
	return mark + strings.NewReplacer(`\`, `\\`, mark, `\`+mark).Replace(text) + mark
}
