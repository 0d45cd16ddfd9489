// Package eventconnector turns the log events of coding agents (Claude Code,
// Codex CLI, Gemini CLI) and of the GenAI conventions into spans, so that
// everything downstream is shared with traces. Other log records are ignored.
//
// A span depends on one record alone, ids included. So duplicated, reordered or
// re-batched records give the same spans, on any number of collectors.
//
// The receiving pipeline must start with the toolvigil_normalise processor.
package eventconnector

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/connector"
	"go.opentelemetry.io/collector/consumer"

	"github.com/toolvigil/toolvigil/internal/ingest/dialect"
	"github.com/toolvigil/toolvigil/internal/model/policy"
)

// Config holds the connector's settings. It has none yet.
type Config struct {
	// This field prevents unkeyed literals, so that settings can be added.
	_ struct{}
}

// NewFactory returns the factory of the toolvigil_events connector.
func NewFactory() connector.Factory {
	return connector.NewFactory(
		component.MustNewType("toolvigil_events"),
		func() component.Config { return &Config{} },
		connector.WithLogsToTraces(createLogsToTraces, component.StabilityLevelBeta),
	)
}

func createLogsToTraces(_ context.Context, _ connector.Settings, _ component.Config, next consumer.Traces) (connector.Logs, error) {
	return &events{reader: dialect.NewReader(&policy.Attributes{}), next: next}, nil
}
