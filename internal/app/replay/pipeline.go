// Package replay loads recorded OTLP into a store through the same processors
// and exporter that serve runs, without the network and the queue.
package replay

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/connector"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/collector/clickhouseexporter"
	"github.com/toolvigil/toolvigil/collector/eventconnector"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/processors/catalogueprocessor"
	"github.com/toolvigil/toolvigil/processors/inspectprocessor"
	"github.com/toolvigil/toolvigil/processors/normaliseprocessor"
)

// The requests in a file are often tiny, and an insert has a high fixed cost, so spans are batched up to either of these limits.
const (
	batchSpans = 20_000
	batchBytes = 32 << 20
)

// Options configure a Pipeline.
type Options struct {
	// Policy is the path of toolvigil.yaml, if any.
	Policy string
	// Key is the fingerprint key. Without it, one is kept at KeyFile, if that is set.
	Key, KeyFile string
}

// Pipeline takes traces and logs. It is not safe for concurrent use.
type Pipeline struct {
	traces   consumer.Traces
	logs     consumer.Logs
	exporter consumer.Traces
	started  []component.Component

	batch        ptrace.Traces
	spans, bytes int
}

// New builds and starts a pipeline. The caller must Close it.
func New(ctx context.Context, s *store.Store, opts Options) (*Pipeline, error) {
	p := &Pipeline{batch: ptrace.NewTraces()}
	if err := p.build(ctx, s, opts); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *Pipeline) build(ctx context.Context, s *store.Store, opts Options) error {
	telemetry := component.TelemetrySettings{
		Logger: zap.NewNop(), TracerProvider: tracenoop.NewTracerProvider(),
		MeterProvider: metricnoop.NewMeterProvider(), Resource: pcommon.NewResource(),
	}
	exporters := clickhouseexporter.NewFactory()
	export := exporters.CreateDefaultConfig().(*clickhouseexporter.Config)
	export.Queue = configoptional.None[exporterhelper.QueueBatchConfig]()
	// Give up retrying soon, since a user is waiting. Allow any clock skew, since the file may come from any
	// machine.
	export.Retry.MaxElapsedTime, export.MaxClockSkew = time.Minute, 10*365*24*time.Hour
	start := func(c component.Component, err error) error {
		if err != nil {
			return err
		}
		p.started = append(p.started, c)
		return c.Start(ctx, host{export.Store: storeExtension{store: s}})
	}

	e, err := exporters.CreateTraces(ctx, exporter.Settings{ID: component.NewID(exporters.Type()), TelemetrySettings: telemetry}, export)
	if err := start(e, err); err != nil {
		return err
	}
	p.exporter = e
	if p.traces, err = consumer.NewTraces(p.gather); err != nil {
		return err
	}
	inspect := &inspectprocessor.Config{Policy: opts.Policy, Key: configopaque.String(opts.Key)}
	if opts.Key == "" && opts.KeyFile != "" {
		inspect.KeyFile, inspect.CreateKey = opts.KeyFile, true
	}
	for _, stage := range []struct { // From the last to the first.
		processor.Factory
		config component.Config
	}{
		{catalogueprocessor.NewFactory(), &catalogueprocessor.Config{Policy: opts.Policy}},
		{inspectprocessor.NewFactory(), inspect},
		{normaliseprocessor.NewFactory(), &normaliseprocessor.Config{Policy: opts.Policy}},
	} {
		settings := processor.Settings{ID: component.NewID(stage.Type()), TelemetrySettings: telemetry}
		next, err := stage.CreateTraces(ctx, settings, stage.config, p.traces)
		if err := start(next, err); err != nil {
			return err
		}
		p.traces = next
	}
	events := eventconnector.NewFactory()
	c, err := events.CreateLogsToTraces(ctx, connector.Settings{ID: component.NewID(events.Type()), TelemetrySettings: telemetry},
		events.CreateDefaultConfig(), p.traces)
	p.logs = c
	return start(c, err)
}

// Traces processes spans, which the caller must not use afterwards. They are stored in batches, the last of them by Flush.
func (p *Pipeline) Traces(ctx context.Context, t ptrace.Traces) error {
	return p.traces.ConsumeTraces(ctx, t)
}

// Logs turns agents' log events into spans, and treats those as Traces does.
func (p *Pipeline) Logs(ctx context.Context, logs plog.Logs) error {
	return p.logs.ConsumeLogs(ctx, logs)
}

func (p *Pipeline) gather(ctx context.Context, traces ptrace.Traces) error {
	p.spans, p.bytes = p.spans+traces.SpanCount(), p.bytes+new(ptrace.ProtoMarshaler).TracesSize(traces)
	traces.ResourceSpans().MoveAndAppendTo(p.batch.ResourceSpans())
	if p.spans < batchSpans && p.bytes < batchBytes {
		return nil
	}
	return p.Flush(ctx)
}

// Flush stores everything that the pipeline has been given.
func (p *Pipeline) Flush(ctx context.Context) error {
	batch := p.batch
	p.batch, p.spans, p.bytes = ptrace.NewTraces(), 0, 0
	return p.exporter.ConsumeTraces(ctx, batch)
}

// Close stops the components. It does not flush.
func (p *Pipeline) Close() (err error) {
	for _, c := range p.started {
		err = errors.Join(err, c.Shutdown(context.Background()))
	}
	return err
}

type host map[component.ID]component.Component

func (h host) GetExtensions() map[component.ID]component.Component { return h }

// storeExtension hands the exporter a store that is already open.
type storeExtension struct {
	component.StartFunc
	component.ShutdownFunc
	store *store.Store
}

func (e storeExtension) Store() *store.Store { return e.store }
