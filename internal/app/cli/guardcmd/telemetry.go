package guardcmd

import (
	"context"
	"fmt"
	"path/filepath"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/toolvigil/toolvigil/internal/app/spool"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
)

const (
	environmentKey = "deployment.environment.name"
	serviceKey     = "service.name"
	defaultService = "toolvigil-guard"
)

type telemetry struct {
	provider    trace.TracerProvider
	service     string
	environment string
	shutdown    func()
}

// startTelemetry sets up the OpenTelemetry SDK. OTEL_SERVICE_NAME, OTEL_RESOURCE_ATTRIBUTES and
// OTEL_EXPORTER_OTLP_* apply, but not OTEL_TRACES_SAMPLER or OTEL_*_LIMIT, which were set for the agent. Each span
// is written to the spool as it ends, and sent in the background.
func (c *command) startTelemetry(ctx context.Context, stderr *log) (*telemetry, error) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { stderr.printf("telemetry: %v", err) }))
	res, err := newResource(ctx, c.Environment)
	if err != nil {
		return nil, err
	}
	named, _ := res.Set().Value(environmentKey)
	service, _ := res.Set().Value(serviceKey)
	t := &telemetry{provider: noop.NewTracerProvider(), service: service.AsString(), environment: named.AsString(), shutdown: func() {}}
	if off, err := exportSwitchedOff(); err != nil {
		return nil, err
	} else if off != "" {
		stderr.printf("%s, so this guard reports nothing, and nothing that it sees can page", off)
		return t, nil
	}
	client, err := newCollector(ctx, t.service, c.API)
	if err != nil {
		return nil, err
	}
	options := spool.Options{Limit: int64(c.spoolMiB) << 20, Collector: client.address, Client: client, Log: stderr.printf}
	if c.StateDir != "" {
		options.Dir = filepath.Join(c.StateDir, "spool")
	}
	kept := spool.New(options)
	exporter, err := otlptrace.New(ctx, kept)
	if err != nil {
		return nil, err
	}
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithResource(res), sdktrace.WithSyncer(exporter), sdktrace.WithSampler(everySpan{}), sdktrace.WithRawSpanLimits(noLimits))
	// Claude Code kills the guard half a second after signalling it, and stopping the servers may take that long. So send at once.
	context.AfterFunc(ctx, kept.Flush)
	t.provider, t.shutdown = provider, func() {
		// The spool has its own time limit.
		if err := provider.Shutdown(context.Background()); err != nil {
			otel.Handle(err)
		}
	}
	return t, nil
}

// newResource builds the OpenTelemetry resource from the environment. It masks secrets in the attributes, since
// they are written to disk with each span.
func newResource(ctx context.Context, environment string) (*resource.Resource, error) {
	res, err := resource.New(ctx, resource.WithAttributes(attribute.String(serviceKey, defaultService)),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	attrs := res.Attributes()
	if environment != "" {
		attrs = append(attrs, attribute.String(environmentKey, environment))
	}
	const maxBytes = 1024
	for i, a := range attrs {
		// Mask the value together with its key, since a key such as db.password may be the only sign of a secret.
		label := string(a.Key) + "="
		masked := sensitive.Mask(label + a.Value.AsString())
		attrs[i] = attribute.String(string(a.Key), safetext.Bound(masked[min(len(label), len(masked)):], maxBytes))
	}
	return resource.NewWithAttributes(res.SchemaURL(), attrs...), nil
}

// noLimits overrides the OTEL_*_LIMIT variables. The guard bounds its own attributes.
var noLimits = sdktrace.SpanLimits{
	AttributeValueLengthLimit: -1, AttributeValueDepthLimit: -1, AttributeCountLimit: -1,
	EventCountLimit: -1, LinkCountLimit: -1, AttributePerEventCountLimit: -1, AttributePerLinkCountLimit: -1,
}

// everySpan samples every span. It drops the parent's sampling rate, by which the pipeline would count one call as many.
type everySpan struct{}

func (everySpan) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	state := trace.SpanContextFromContext(p.ParentContext).TraceState()
	return sdktrace.SamplingResult{Decision: sdktrace.RecordAndSample, Tracestate: state.Delete("ot")}
}

func (everySpan) Description() string { return "EverySpan" }
