package eventconnector

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/ingest/dialect"
)

type events struct {
	component.StartFunc
	component.ShutdownFunc

	reader *dialect.Reader
	next   consumer.Traces
}

func (*events) Capabilities() consumer.Capabilities { return consumer.Capabilities{} }

// ConsumeLogs returns the next consumer's error as it is, so that the sender
// learns of back-pressure and retries.
func (e *events) ConsumeLogs(ctx context.Context, logs plog.Logs) error {
	traces := ptrace.NewTraces()
	for _, rl := range logs.ResourceLogs().All() {
		if spans := e.convert(rl); spans.Len() > 0 {
			rs := traces.ResourceSpans().AppendEmpty()
			// The whole resource is copied, because the normalise processor reads the task type from it before dropping the rest.
			rl.Resource().CopyTo(rs.Resource())
			spans.MoveAndAppendTo(rs.ScopeSpans().AppendEmpty().Spans())
		}
	}
	if traces.ResourceSpans().Len() == 0 {
		return nil
	}
	return e.next.ConsumeTraces(ctx, traces)
}

func (e *events) convert(rl plog.ResourceLogs) ptrace.SpanSlice {
	spans := ptrace.NewSpanSlice()
	for _, sl := range rl.ScopeLogs().All() {
		scope := e.reader.Scope(rl.Resource(), sl.Scope())
		for _, event := range sl.LogRecords().All() {
			for _, s := range scope.ReadEvent(event) {
				out := spans.AppendEmpty()
				out.SetTraceID(pcommon.TraceID(s.Trace))
				out.SetSpanID(pcommon.SpanID(s.Ref.Span))
				out.SetParentSpanID(pcommon.SpanID(s.Parent))
				out.SetKind(ptrace.SpanKindInternal)
				out.SetStartTimestamp(pcommon.NewTimestampFromTime(s.Start))
				out.SetEndTimestamp(pcommon.NewTimestampFromTime(s.End))
				s.Write(out)
			}
		}
	}
	return spans
}
