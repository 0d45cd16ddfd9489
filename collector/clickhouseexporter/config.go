package clickhouseexporter

import (
	"errors"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/exporter/exporterhelper"

	"github.com/toolvigil/toolvigil/collector/internal/host"
)

// Config is the configuration of the toolvigil_clickhouse exporter.
type Config struct {
	// Store names the toolvigil_store extension to write to.
	Store component.ID `mapstructure:"store"`
	// MaxClockSkew is how far in the future a span may end before it is set aside.
	MaxClockSkew time.Duration `mapstructure:"max_clock_skew"`
	// Timeout bounds one attempt to write a batch.
	Timeout time.Duration `mapstructure:"timeout"`
	// Queue is the collector's usual sending queue. Its storage should be a
	// toolvigil_queue extension. With none, wait_for_result is on by default, so
	// that spans are acknowledged only once they are stored.
	Queue configoptional.Optional[exporterhelper.QueueBatchConfig] `mapstructure:"sending_queue"`
	// Retry is the collector's usual retry policy. By default it never gives up.
	Retry configretry.BackOffConfig `mapstructure:"retry_on_failure"`

	_ struct{}
}

// Unmarshal keeps a queue in memory from acknowledging spans that a crash would lose, unless the configuration asks for that.
func (c *Config) Unmarshal(conf *confmap.Conf) error {
	if err := conf.Unmarshal(c); err != nil {
		return err
	}
	if queue := c.Queue.Get(); queue != nil && !conf.IsSet("sending_queue::wait_for_result") {
		queue.WaitForResult = queue.StorageID == nil
	}
	return nil
}

// Validate checks the configuration.
func (c *Config) Validate() error {
	// Package derive relies on this bound on Timeout when it re-reads the end of the batch log for late entries.
	if c.Timeout <= 0 || c.Timeout > time.Minute {
		return errors.New("`timeout` must be positive and at most 1m")
	}
	if c.MaxClockSkew < 0 || c.MaxClockSkew > 20*365*24*time.Hour {
		return errors.New("`max_clock_skew` must be between zero and twenty years")
	}
	return nil
}

func defaultConfig() component.Config {
	retry := configretry.NewDefaultBackOffConfig()
	retry.InitialInterval, retry.MaxInterval, retry.MaxElapsedTime = 200*time.Millisecond, 5*time.Second, 0

	queue := exporterhelper.NewDefaultQueueConfig()
	queue.Sizer, queue.QueueSize, queue.NumConsumers = exporterhelper.RequestSizerTypeBytes, 1<<30, 2
	batch := *queue.Batch.GetOrInsertDefault()
	batch.Sizer, batch.MinSize, batch.MaxSize, batch.FlushTimeout = exporterhelper.RequestSizerTypeBytes, 3<<20, 4<<20, 500*time.Millisecond
	queue.Batch = configoptional.Some(batch)

	return &Config{
		Store: component.NewID(host.StoreType), MaxClockSkew: 24 * time.Hour, Timeout: 30 * time.Second,
		Queue: configoptional.Some(queue), Retry: retry,
	}
}
