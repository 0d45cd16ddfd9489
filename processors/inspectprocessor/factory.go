// Package inspectprocessor turns the content on normalised spans into signals:
// sanitiser hits, classes of data, destinations and keyed fingerprints. Then it
// removes the content. It also digests and scans the tool definitions on a span.
package inspectprocessor

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/processorhelper"

	"github.com/toolvigil/toolvigil/internal/content/fingerprint"
)

// Config is the configuration of the toolvigil_inspect processor. Without a key
// it makes no fingerprints, and the detectors that need them are blind.
type Config struct {
	// Policy is the path of toolvigil.yaml. It is optional, and edits take
	// effect while the collector runs.
	Policy string `mapstructure:"policy"`
	// KeyFile is the path of the fingerprint key. All the collectors of a
	// deployment need the same key.
	KeyFile string `mapstructure:"key_file"`
	// Key is the fingerprint key itself, in place of KeyFile.
	Key configopaque.String `mapstructure:"key"`
	// CreateKey generates KeyFile if it does not exist.
	CreateKey bool `mapstructure:"create_key"`

	// Keyed literals let a later release add fields.
	_ struct{}
}

// Validate checks that there is at most one usable source of the key.
func (c *Config) Validate() error {
	switch {
	case c.Key != "" && c.KeyFile != "":
		return errors.New(`"key" and "key_file" are both set: remove one`)
	case c.CreateKey && c.KeyFile == "":
		return errors.New(`"create_key" needs "key_file", the place to keep the key`)
	case c.Key != "":
		if _, err := c.key(); err != nil {
			return fmt.Errorf(`"key": %w`, err)
		}
	}
	return nil
}

// key returns nil if none is configured.
func (c *Config) key() (*fingerprint.Key, error) {
	switch {
	case c.Key != "":
		return fingerprint.New(string(c.Key))
	case c.CreateKey:
		return fingerprint.Create(c.KeyFile)
	case c.KeyFile != "":
		return fingerprint.Load(c.KeyFile)
	}
	return nil, nil
}

// NewFactory returns the factory of the toolvigil_inspect processor.
func NewFactory() processor.Factory {
	return processor.NewFactory(component.MustNewType("toolvigil_inspect"),
		func() component.Config { return &Config{} },
		processor.WithTraces(createTraces, component.StabilityLevelBeta))
}

func createTraces(ctx context.Context, set processor.Settings, cfg component.Config, next consumer.Traces) (processor.Traces, error) {
	in, err := newInspector(cfg.(*Config), set.Logger)
	if err != nil {
		return nil, err
	}
	return processorhelper.NewTraces(ctx, set, cfg, next, in.process,
		processorhelper.WithCapabilities(consumer.Capabilities{MutatesData: true}))
}
