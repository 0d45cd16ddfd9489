// Package storeextension opens Toolvigil's ClickHouse store, embedded or
// external, for the exporter and the detection extension.
package storeextension

import (
	"context"
	"os"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configtls"
	"go.opentelemetry.io/collector/extension"

	"github.com/toolvigil/toolvigil/collector/internal/host"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/store/connect"
	"github.com/toolvigil/toolvigil/internal/store/embedded"
)

// NewFactory returns the factory of the toolvigil_store extension.
func NewFactory() extension.Factory {
	return extension.NewFactory(host.StoreType, defaultConfig, create, component.StabilityLevelBeta)
}

func defaultConfig() component.Config {
	tls := configtls.NewDefaultClientConfig()
	tls.ReloadInterval = time.Minute // A renewed client certificate then needs no restart.
	return &Config{TLS: configoptional.Default(tls), Engine: EngineConfig{Fsync: true}}
}

func create(ctx context.Context, set extension.Settings, cfg component.Config) (extension.Extension, error) {
	c := cfg.(*Config)
	server := connect.Server{
		Password: string(c.Password), Wait: c.WaitForClickHouse, Logger: set.Logger,
		Cluster: store.Cluster{Name: c.Cluster.Name, Replicated: c.Cluster.Replicated},
	}
	if c.TLS.HasValue() {
		var err error
		if server.TLS, err = c.TLS.Get().LoadTLSConfig(ctx); err != nil {
			return nil, err
		}
	}
	return &storeExtension{opts: connect.Options{
		Dir: c.DataDir, DSN: string(c.ClickHouse), Server: server, Fsync: c.Engine.Fsync, Progress: os.Stderr,
		Retention: store.Retention{
			Raw: c.Retention.RawDays, History: c.Retention.HistoryDays,
			Fingerprints: c.Retention.FingerprintDays, Links: c.Retention.LinkDays,
		},
		Engine: embedded.Options{
			Library: c.Engine.Library, MemoryBytes: int64(c.Engine.MemoryMiB) << 20,
			ReaderPort: int(c.Engine.ReaderPort), ReaderPassword: string(c.Engine.ReaderPassword), Logger: set.Logger,
		},
	}}, nil
}

type storeExtension struct {
	opts    connect.Options
	backend *connect.Backend
}

func (e *storeExtension) Start(ctx context.Context, _ component.Host) (err error) {
	e.backend, err = connect.Open(ctx, e.opts)
	return err
}

func (e *storeExtension) Shutdown(context.Context) error {
	if e.backend != nil {
		e.backend.Close()
	}
	return nil
}

// Store returns the store. It is valid between Start and Shutdown.
func (e *storeExtension) Store() *store.Store { return e.backend.Store }

// Backend returns the store together with its connection details and engine. It too is valid between Start and Shutdown.
func (e *storeExtension) Backend() *connect.Backend { return e.backend }
