package dialect

import (
	"strings"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// genAIEvents reads the log events of the GenAI conventions. An instrumentation
// that wraps only a model's client sees tools nowhere else: a call is what the
// model asked for, and its result comes back in the next request's history.
var genAIEvents = map[string]func(*view, plog.LogRecord) []Span{
	"gen_ai.system.message": readPromptEvent,
	"gen_ai.user.message":   readPromptEvent,
	"gen_ai.choice":         readChoiceEvent,
	"gen_ai.tool.message":   readToolEvent,
	detailsEvent:            readDetailsEvent,
}

// maxEventSpans bounds the spans that one record can give.
const maxEventSpans = 1024

var noQuirks quirks

func eventBody(in plog.LogRecord) gjson.Result { return gjson.Parse(textOf(in.Body())) }

func (v *view) eventSpan(kind record.Kind) Span {
	var out Span
	out.Kind, out.Dialect = kind, "genai"
	v.readFields(&noQuirks, &out)
	return out
}

// eventCall returns a span for a tool call (KindTool) or its result (KindEcho). Whether the tool failed is
// unknown.
func (v *view) eventCall(kind record.Kind, id, name string, f field, content gjson.Result) Span {
	v.drop(fCallID, fTool, fArguments, fResult)
	v.suggest(fCallID, id)
	v.suggest(fTool, name)
	v.suggest(f, content.String())
	return v.eventSpan(kind)
}

func readPromptEvent(v *view, in plog.LogRecord) []Span {
	var p prompt
	if p.addParts(eventBody(in).Get("content")); len(p.texts) == 0 || in.TraceID().IsEmpty() {
		return nil
	}
	v.suggest(fPrompt, p.String())
	return []Span{v.eventSpan(record.KindStep)}
}

func readChoiceEvent(v *view, in plog.LogRecord) []Span {
	var spans []Span
	first(eventBody(in), "message.tool_calls", "tool_calls").ForEach(func(_, call gjson.Result) bool {
		if name := call.Get("function.name").Str; name != "" {
			spans = append(spans, v.eventCall(record.KindTool, call.Get("id").Str, name, fArguments, call.Get("function.arguments")))
		}
		return len(spans) < maxEventSpans
	})
	return spans
}

func readToolEvent(v *view, in plog.LogRecord) []Span {
	body := eventBody(in)
	if id := body.Get("id").Str; id != "" {
		return []Span{v.eventCall(record.KindEcho, id, "", fResult, body.Get("content"))}
	}
	return nil
}

// readDetailsEvent reads the one event that holds a whole request and its reply.
func readDetailsEvent(v *view, in plog.LogRecord) []Span {
	// Gemini CLI repeats its own events in this form.
	if v.scope.service == geminiCLI || v.scope.name == geminiCLI || strings.HasPrefix(in.Body().Str(), "GenAI operation ") {
		return nil
	}
	if kind := lookup(operations, v.word(fOperation), ""); v.has(fOperation) && kind != record.KindModel {
		return nil
	}
	model := v.eventSpan(record.KindModel)
	model.Failed = record.FlagOf(v.has(fError))
	if !in.SpanID().IsEmpty() {
		// The event's parent span already reports this model call, which must not be counted twice.
		model.Kind, model.Usage, model.Failed = record.KindStep, record.Usage{}, record.Unknown
	}
	spans := []Span{model}

	history, replies := v.text(fMessages), v.text(fReplies)
	v.drop(fMessages, fReplies)
	eachPart := func(messages, partType string, read func(part gjson.Result) Span) {
		gjson.Parse(messages).ForEach(func(_, message gjson.Result) bool {
			message.Get("parts").ForEach(func(_, part gjson.Result) bool {
				if part.Get("type").Str == partType && part.Get("id").Str != "" && len(spans) < maxEventSpans {
					spans = append(spans, read(part))
				}
				return true
			})
			return true
		})
	}
	eachPart(replies, "tool_call", func(part gjson.Result) Span {
		return v.eventCall(record.KindTool, part.Get("id").Str, part.Get("name").Str, fArguments, part.Get("arguments"))
	})
	eachPart(history, "tool_call_response", func(part gjson.Result) Span {
		return v.eventCall(record.KindEcho, part.Get("id").Str, "", fResult, first(part, "response", "result"))
	})
	return spans
}
