package server

import (
	"context"
	"strings"

	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/otelcol"
	"go.opentelemetry.io/collector/service/telemetry"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/toolvigil/toolvigil/collector"
)

// factories returns the distribution's components. Where the configuration
// sends the collector's own metrics nowhere, as the default one does, they go
// to Prometheus's default registry, which the API serves at /metrics. That
// spares a port, and puts the queue's size behind the same token as the rest.
func (o *overlay) factories() (otelcol.Factories, error) {
	factories, err := collector.Components()
	stock := factories.Telemetry
	factories.Telemetry = telemetry.NewFactory(stock.CreateDefaultConfig,
		telemetry.WithCreateResource(stock.CreateResource),
		telemetry.WithCreateLogger(stock.CreateLogger),
		telemetry.WithCreateTracerProvider(stock.CreateTracerProvider),
		telemetry.WithCreateMeterProvider(func(ctx context.Context, set telemetry.MeterSettings, cfg component.Config,
		) (telemetry.MeterProvider, error) {
			if o.text("service::telemetry::metrics::level") != "none" {
				return stock.CreateMeterProvider(ctx, set, cfg)
			}
			exporter, err := prometheus.New(prometheus.WithoutScopeInfo(), prometheus.WithoutTargetInfo(),
				prometheus.WithTranslationStrategy(otlptranslator.UnderscoreEscapingWithoutSuffixes))
			if err != nil {
				return nil, err
			}
			return metric.NewMeterProvider(metric.WithReader(exporter), metric.WithView(dropLibraryMetrics)), nil
		}))
	return factories, err
}

// dropLibraryMetrics drops the HTTP and gRPC libraries' metrics, whose labels a client can choose.
func dropLibraryMetrics(i metric.Instrument) (metric.Stream, bool) {
	return metric.Stream{Name: i.Name, Aggregation: metric.AggregationDrop{}}, !strings.HasPrefix(i.Name, "otelcol_")
}
