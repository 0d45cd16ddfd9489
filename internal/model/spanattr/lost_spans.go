package spanattr

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Loss reads a span by which a guard reports that it dropped others. For any other span, the count is zero.
func Loss(span ptrace.Span) (why string, spans int64) {
	if span.Name() != record.LossSpan {
		return "", 0
	}
	why = record.LossReasons[String(span.Attributes(), record.LossCause)]
	if count, ok := span.Attributes().Get(record.LossCount); ok && why != "" && count.Int() > 0 {
		return why, min(count.Int(), MaxCount)
	}
	return "", 0
}

// KeepLoss reports whether a span is a guard's report of a loss. If so, it removes all that Loss does not read.
func KeepLoss(span ptrace.Span) bool {
	if _, spans := Loss(span); spans == 0 {
		return false
	}
	span.Status().SetMessage("")
	span.TraceState().FromRaw("")
	span.Events().RemoveIf(func(ptrace.SpanEvent) bool { return true })
	span.Links().RemoveIf(func(ptrace.SpanLink) bool { return true })
	span.Attributes().RemoveIf(func(key string, _ pcommon.Value) bool { return key != record.LossCause && key != record.LossCount })
	return true
}
