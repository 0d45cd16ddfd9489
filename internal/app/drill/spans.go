package drill

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/schemas"
)

const attrEnvironment = "deployment.environment.name"

// A recorder keeps the spans of the scripted client and its guards until they are sent.
type recorder struct {
	provider *sdktrace.TracerProvider

	mu    sync.Mutex // guards spans
	spans []sdktrace.ReadOnlySpan
}

// newRecorder states every setting that the OTEL_* variables of a real agent could otherwise change.
func newRecorder() *recorder {
	r := &recorder{}
	r.provider = sdktrace.NewTracerProvider(
		sdktrace.WithSyncer(r), sdktrace.WithSampler(sdktrace.AlwaysSample()),
		sdktrace.WithRawSpanLimits(sdktrace.SpanLimits{AttributeValueLengthLimit: -1, AttributeCountLimit: -1}),
		sdktrace.WithResource(resource.NewSchemaless(attribute.String("service.name", AgentName), attribute.String(attrEnvironment, Environment))))
	return r
}

func (r *recorder) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spans = append(r.spans, spans...)
	return nil
}

func (r *recorder) Shutdown(context.Context) error { return nil }

func (r *recorder) ended() []sdktrace.ReadOnlySpan {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.spans)
}

func (r *recorder) sawCanary(tool record.Tool) bool {
	return slices.ContainsFunc(r.ended(), func(s sdktrace.ReadOnlySpan) bool {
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
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(strings.TrimSuffix(to.OTLP, "/")+pathTraces), otlptracehttp.WithHeaders(headers),
		otlptracehttp.WithRetry(otlptracehttp.RetryConfig{Enabled: true, InitialInterval: time.Second, MaxInterval: 5 * time.Second, MaxElapsedTime: to.Wait}))
	if err != nil {
		return err
	}
	defer func() { _ = exporter.Shutdown(ctx) }() // It holds no spans of its own.
	for spans := range slices.Chunk(r.ended(), batch) {
		if err := exporter.ExportSpans(ctx, spans); err != nil {
			return fmt.Errorf("the pipeline did not take the spans: %w", err)
		}
	}
	return nil
}
