// Package detectionextension runs Toolvigil's detection role in a collector: it
// derives tasks, raises alerts, sends notifications, and serves the API and the
// console. Of those that share a ClickHouse server, one is active and the rest stand by.
package detectionextension

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension"

	"github.com/toolvigil/toolvigil/collector/internal/host"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
)

// NewFactory returns the factory of the toolvigil_detection extension.
func NewFactory() extension.Factory {
	return extension.NewFactory(component.MustNewType("toolvigil_detection"),
		func() component.Config {
			return &Config{Store: component.NewID(host.StoreType), TaskIdle: assemble.DefaultIdle, Listen: apiclient.DefaultAddr}
		},
		func(_ context.Context, set extension.Settings, cfg component.Config) (extension.Extension, error) {
			return &detection{config: cfg.(*Config), logger: set.Logger}, nil
		},
		component.StabilityLevelBeta)
}
