package storeextension

import (
	"errors"

	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configtls"
)

// Config is the configuration of the toolvigil_store extension.
type Config struct {
	// DataDir holds the embedded engine's data.
	DataDir string `mapstructure:"data_dir"`
	// ClickHouse is the DSN of a server to use instead of the embedded engine.
	ClickHouse configopaque.String `mapstructure:"clickhouse"`
	// Password replaces the one in the DSN, and may hold any character.
	Password configopaque.String `mapstructure:"password"`
	// TLS, if present, makes the connection use TLS. It has the collector's usual
	// keys, such as ca_file, cert_file and key_file.
	TLS configoptional.Optional[configtls.ClientConfig] `mapstructure:"tls"`
	// Cluster spreads the store over several servers.
	Cluster ClusterConfig `mapstructure:"cluster"`
	// WaitForClickHouse lets the collector start while the server is out of
	// reach. Spans wait in the queue until it answers.
	WaitForClickHouse bool `mapstructure:"wait_for_clickhouse"`
	// Retention says how long rows are kept.
	Retention RetentionConfig `mapstructure:"retention"`
	// Engine configures the embedded engine.
	Engine EngineConfig `mapstructure:"engine"`

	_ struct{}
}

// ClusterConfig describes a ClickHouse cluster.
type ClusterConfig struct {
	// Name is the cluster's entry in the servers' remote_servers.
	Name string `mapstructure:"name"`
	// Replicated uses the Replicated table engines and ON CLUSTER, which need
	// Keeper. It has been checked against ClickHouse's documentation, but never run.
	Replicated bool `mapstructure:"replicated"`

	_ struct{}
}

// RetentionConfig counts days from the later of event time and receipt. Zero
// keeps what the database was last told, or takes the default.
type RetentionConfig struct {
	// RawDays applies to spans and tasks. The default is 30.
	RawDays uint16 `mapstructure:"raw_days"`
	// HistoryDays applies to metric rollups, definitions, alerts and incidents. The default is 400.
	HistoryDays uint16 `mapstructure:"history_days"`
	// FingerprintDays applies to the fingerprints of content. The default is 14.
	FingerprintDays uint16 `mapstructure:"fingerprint_days"`
	// LinkDays applies to spans that have nothing to do with agents. The default is 2.
	LinkDays uint16 `mapstructure:"link_days"`

	_ struct{}
}

// EngineConfig configures the embedded ClickHouse.
type EngineConfig struct {
	// Library is the path of libchdb.so. By default it is looked for, then fetched.
	Library string `mapstructure:"library"`
	// MemoryMiB caps the engine's memory. The default is 4096.
	MemoryMiB uint32 `mapstructure:"memory_mib"`
	// Fsync makes every insert survive a power cut. It is on by default, and applies to the tables on a server too.
	Fsync bool `mapstructure:"fsync"`
	// ReaderPort opens ClickHouse's HTTP interface on that loopback port, for
	// the read-only user "reader".
	ReaderPort uint16 `mapstructure:"reader_port"`
	// ReaderPassword is the password of the user "reader".
	ReaderPassword configopaque.String `mapstructure:"reader_password"`

	_ struct{}
}

// Validate checks the configuration.
func (c *Config) Validate() error {
	const maxDays = 3650
	switch r := c.Retention; {
	case c.DataDir == "" && c.ClickHouse == "":
		return errors.New("set `data_dir` for the embedded engine, or `clickhouse` for a server")
	case c.ClickHouse == "" && (c.Password != "" || c.TLS.HasValue() || c.Cluster.Name != ""):
		return errors.New("`password`, `tls` and `cluster` are for a ClickHouse server: name it with `clickhouse`")
	case c.Cluster.Replicated && c.Cluster.Name == "":
		return errors.New("`cluster::replicated` needs `cluster::name`")
	case max(r.RawDays, r.HistoryDays, r.FingerprintDays, r.LinkDays) > maxDays:
		return errors.New("`retention` allows at most 3650 days")
	case c.Engine.ReaderPort != 0 && c.Engine.ReaderPassword == "":
		return errors.New("`engine::reader_port` needs `engine::reader_password`")
	case c.Engine.ReaderPort != 0 && c.ClickHouse != "":
		return errors.New("`engine::reader_port` is for the embedded engine: on a server, create a read-only user yourself")
	}
	return nil
}
