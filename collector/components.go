// Package collector is Toolvigil's distribution of the OpenTelemetry Collector:
// its list of components and its default configuration. The packages below it,
// and those under processors, also drop into any other collector build.
package collector

import (
	_ "embed"
	"errors"

	"github.com/open-telemetry/opentelemetry-collector-contrib/extension/bearertokenauthextension"
	"github.com/open-telemetry/opentelemetry-collector-contrib/extension/healthcheckextension"
	"github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage"
	"go.opentelemetry.io/collector/connector/forwardconnector"
	"go.opentelemetry.io/collector/exporter/debugexporter"
	"go.opentelemetry.io/collector/exporter/otlpexporter"
	"go.opentelemetry.io/collector/exporter/otlphttpexporter"
	"go.opentelemetry.io/collector/otelcol"
	"go.opentelemetry.io/collector/processor/batchprocessor"
	"go.opentelemetry.io/collector/processor/memorylimiterprocessor"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/service/telemetry/otelconftelemetry"

	"github.com/toolvigil/toolvigil/collector/clickhouseexporter"
	"github.com/toolvigil/toolvigil/collector/detectionextension"
	"github.com/toolvigil/toolvigil/collector/eventconnector"
	"github.com/toolvigil/toolvigil/collector/internal/badrequest"
	"github.com/toolvigil/toolvigil/collector/internal/refusals"
	"github.com/toolvigil/toolvigil/collector/queueextension"
	"github.com/toolvigil/toolvigil/collector/storeextension"
	"github.com/toolvigil/toolvigil/processors/catalogueprocessor"
	"github.com/toolvigil/toolvigil/processors/inspectprocessor"
	"github.com/toolvigil/toolvigil/processors/normaliseprocessor"
)

//go:embed config.yaml
var defaultConfig string

// DefaultConfig returns the YAML that `toolvigil serve` runs without --config.
func DefaultConfig() string { return defaultConfig }

// Components returns the factories of everything in the distribution.
func Components() (otelcol.Factories, error) {
	f := otelcol.Factories{Telemetry: otelconftelemetry.NewFactory()}
	var errs [5]error
	f.Receivers, errs[0] = otelcol.MakeFactoryMap(otlpreceiver.NewFactory())
	f.Processors, errs[1] = otelcol.MakeFactoryMap(
		memorylimiterprocessor.NewFactory(),
		batchprocessor.NewFactory(),
		normaliseprocessor.NewFactory(),
		inspectprocessor.NewFactory(),
		catalogueprocessor.NewFactory(),
	)
	f.Connectors, errs[2] = otelcol.MakeFactoryMap(forwardconnector.NewFactory(), eventconnector.NewFactory())
	f.Exporters, errs[3] = otelcol.MakeFactoryMap(
		otlpexporter.NewFactory(),
		otlphttpexporter.NewFactory(),
		debugexporter.NewFactory(),
		clickhouseexporter.NewFactory(),
	)
	f.Extensions, errs[4] = otelcol.MakeFactoryMap(
		filestorage.NewFactory(),
		refusals.Watch(bearertokenauthextension.NewFactory()),
		healthcheckextension.NewFactory(),
		badrequest.NewFactory(),
		storeextension.NewFactory(),
		queueextension.NewFactory(),
		detectionextension.NewFactory(),
	)
	return f, errors.Join(errs[:]...)
}
