package drill

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/schemas"
)

const attrEnvironment = "deployment.environment.name"

// A recorder keeps the spans of the scripted client and its guards until they are sent.
type recorder struct {
	*tracetest.SpanRecorder
	provider *sdktrace.TracerProvider
}

// newRecorder sets the sampler, limits and resource explicitly, so that a real agent's OTEL_* variables cannot
// change them.
func newRecorder() *recorder {
	r := &recorder{SpanRecorder: tracetest.NewSpanRecorder()}
	r.provider = sdktrace.NewTracerProvider(
		sdktrace.WithSpanProcessor(r), sdktrace.WithSampler(sdktrace.AlwaysSample()),
		sdktrace.WithRawSpanLimits(sdktrace.SpanLimits{AttributeValueLengthLimit: -1, AttributeCountLimit: -1}),
		sdktrace.WithResource(resource.NewSchemaless(
			attribute.String("service.name", AgentName), attribute.String(attrEnvironment, Environment))))
	return r
}

func (r *recorder) sawCanary(tool record.Tool) bool {
	return slices.ContainsFunc(r.Ended(), func(s sdktrace.ReadOnlySpan) bool {
		return slices.Contains(s.Attributes(), attribute.Bool(schemas.AttrToolCanary, true)) &&
			slices.Contains(s.Attributes(), attribute.String("gen_ai.tool.name", tool.Name))
	})
}

// send exports the spans over OTLP/HTTP.
func (r *recorder) send(ctx context.Context, to Server) error {
	// A batch of the largest spans stays within the 4 MiB that a collector accepts.
	const batch = 48
	headers := map[string]string{}
	if to.IngestToken != "" {
		headers["Authorization"] = "Bearer " + to.IngestToken
	}
	retry := otlptracehttp.RetryConfig{Enabled: true, InitialInterval: time.Second, MaxInterval: 5 * time.Second, MaxElapsedTime: to.Wait}
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(strings.TrimSuffix(to.OTLP, "/")+pathTraces),
		otlptracehttp.WithHeaders(headers), otlptracehttp.WithRetry(retry))
	if err != nil {
		return err
	}
	defer func() { _ = exporter.Shutdown(ctx) }() // It holds no spans of its own.
	for spans := range slices.Chunk(r.Ended(), batch) {
		if err := exporter.ExportSpans(ctx, spans); err != nil {
			return fmt.Errorf("the pipeline did not take the spans: %w", err)
		}
	}
	return nil
}
