// Package clickhouseexporter writes normalised spans to Toolvigil's store. It never returns a permanent error: a
// span that cannot be used is set aside and counted, and every error from ClickHouse is retried.
package clickhouseexporter

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/exporter/exporterhelper/xexporterhelper"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/collector/internal/host"
)

// NewFactory returns the factory of the toolvigil_clickhouse exporter.
func NewFactory() exporter.Factory {
	return exporter.NewFactory(component.MustNewType("toolvigil_clickhouse"), defaultConfig,
		exporter.WithTraces(create, component.StabilityLevelBeta))
}

func create(ctx context.Context, set exporter.Settings, cfg component.Config) (exporter.Traces, error) {
	c := cfg.(*Config)
	w, gate := &writer{logger: set.Logger}, &gate{}
	start := func(_ context.Context, h component.Host) (err error) {
		if queue := c.Queue.Get(); queue != nil && queue.StorageID != nil {
			if d, ok := h.GetExtensions()[*queue.StorageID].(disk); ok {
				gate.disk, gate.commit = d, d.Committer(set.ID)
			}
		}
		w.store, err = host.Store(h, c.Store)
		return err
	}
	var err error
	gate.Traces, err = xexporterhelper.NewTracesRequest(ctx, set, newConverter(c.MaxClockSkew, set.Logger).convert, w.write,
		exporterhelper.WithStart(start),
		exporterhelper.WithCapabilities(consumer.Capabilities{}),
		exporterhelper.WithTimeout(exporterhelper.TimeoutConfig{Timeout: c.Timeout}),
		exporterhelper.WithRetry(c.Retry),
		xexporterhelper.WithQueueBatch(c.Queue, xexporterhelper.QueueBatchSettings{Encoding: encoding{set.Logger}}))
	return gate, err
}

// disk is the part of the toolvigil_queue extension that the exporter uses.
type disk interface {
	CheckRoom() error
	Committer(exporter component.ID) func() error
}

// gate acknowledges spans only once the queue has them on disk. It pushes back,
// with a retryable error, while that disk is nearly full.
type gate struct {
	exporter.Traces
	disk   disk
	commit func() error
}

func (g *gate) ConsumeTraces(ctx context.Context, traces ptrace.Traces) error {
	if g.disk == nil {
		return g.Traces.ConsumeTraces(ctx, traces)
	}
	if err := g.disk.CheckRoom(); err != nil {
		return err
	}
	if err := g.Traces.ConsumeTraces(ctx, traces); err != nil {
		return err
	}
	return g.commit()
}
