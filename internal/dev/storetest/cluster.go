package storetest

import (
	"context"
	"crypto/rand"
	_ "embed"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"text/template"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/store/embedded"
)

//go:embed cluster.xml.tmpl
var clusterText string

var clusterConfig = template.Must(template.New("cluster").Parse(clusterText))

// Cluster is two engines that know each other. cluster.xml.tmpl lists the clusters that they form.
type Cluster struct {
	// Servers are the engines' fixed addresses, which they also use between themselves.
	Servers  [2]*testenv.Relay
	Password string
}

// NewCluster starts the engines, which last as long as the test.
func NewCluster(t testing.TB) *Cluster {
	t.Helper()
	testenv.Slow(t, "start ClickHouse")
	library, err := embedded.Library(t.Context(), "", os.Stderr)
	require.NoError(t, err)
	c, dirs, started := &Cluster{Password: rand.Text()}, []string{t.TempDir(), t.TempDir()}, make(chan struct{})
	defer close(started)
	var engines [len(c.Servers)]*embedded.Engine
	for i := range c.Servers {
		c.Servers[i] = testenv.NewRelay(t, func(ctx context.Context, addr string) (net.Conn, error) {
			<-started
			return engines[i].Options().DialContext(ctx, addr)
		}, nil)
	}
	var ports []string
	for _, server := range c.Servers {
		_, port, _ := net.SplitHostPort(server.Addr)
		ports = append(ports, port)
	}
	var config strings.Builder
	require.NoError(t, clusterConfig.Execute(&config, map[string]any{"Ports": ports, "Password": c.Password}))
	for i, dir := range dirs {
		// ClickHouse merges what is in this folder into its configuration.
		extra := filepath.Join(dir, "config.d")
		require.NoError(t, os.Mkdir(extra, 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(extra, "cluster.xml"), []byte(config.String()), 0o600))
		engines[i], err = embedded.Start(t.Context(), embedded.Options{Dir: dir, Library: library})
		require.NoError(t, err)
		t.Cleanup(engines[i].Stop)
	}
	return c
}

// DSN returns the DSN of a database, with the servers of the given indexes in that order.
func (c *Cluster) DSN(database string, servers ...int) string {
	var addrs []string
	for _, i := range servers {
		addrs = append(addrs, c.Servers[i].Addr)
	}
	return "clickhouse://member:" + c.Password + "@" + strings.Join(addrs, ",") + "/" + database
}

// Options is DSN, parsed.
func (c *Cluster) Options(t testing.TB, database string, servers ...int) *clickhouse.Options {
	opts, err := clickhouse.ParseDSN(c.DSN(database, servers...))
	require.NoError(t, err)
	return opts
}
