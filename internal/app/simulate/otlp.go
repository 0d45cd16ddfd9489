package simulate

import (
	"fmt"
	"strconv"
	"strings"
	"sync"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/schemas"
)

// Environment is where every agent of the fleet runs.
const Environment = "simulated"

// A dialect is one instrumentation's way of writing a span. write sets the usual attributes, and content
// adds the prompts, definitions, arguments and results that it captures only on request.
type dialect struct {
	scope          string
	write, content func(*span, ptrace.Span)
}

// encode returns the spans as one request, with a resource for each agent.
func encode(spans []span, contentFree bool) ptrace.Traces {
	traces := ptrace.NewTraces()
	lists := map[*agent]ptrace.SpanSlice{}
	for i := range spans {
		s := &spans[i]
		a := s.task.agent
		if _, ok := lists[a]; !ok {
			resource := traces.ResourceSpans().AppendEmpty()
			put(resource.Resource().Attributes(), "service.name", a.name, "service.version", a.version, "deployment.environment.name", Environment)
			scope := resource.ScopeSpans().AppendEmpty()
			scope.Scope().SetName(a.dialect.scope)
			lists[a] = scope.Spans()
		}
		s.encode(lists[a].AppendEmpty(), contentFree)
	}
	return traces
}

func (s *span) encode(out ptrace.Span, contentFree bool) {
	out.SetTraceID(s.task.trace)
	out.SetSpanID(s.id)
	out.SetParentSpanID(s.parent)
	out.SetKind(ptrace.SpanKindInternal)
	out.SetStartTimestamp(pcommon.NewTimestampFromTime(s.start))
	out.SetEndTimestamp(pcommon.NewTimestampFromTime(s.end))
	attrs := out.Attributes()
	if s.failed {
		out.Status().SetCode(ptrace.StatusCodeError)
		attrs.PutStr("error.type", "timeout")
	}
	switch s.kind {
	case kindHTTP:
		out.SetName("POST")
		out.SetKind(ptrace.SpanKindClient)
		put(attrs, "http.request.method", "POST", "server.address", s.tool.host)
		attrs.PutInt("http.request.body.size", int64(len(s.arguments)))
		return
	case kindRun:
		put(attrs, "user.id", s.task.user, schemas.AttrTaskType, s.task.work.name)
		attrs.PutBool(schemas.AttrTaskSuccess, !s.failed)
	case kindModel:
		out.SetKind(ptrace.SpanKindClient)
	case kindTool:
		attrs.PutStr(schemas.AttrToolServer, s.tool.server)
		if s.decision != "" {
			attrs.PutStr(schemas.AttrPolicyDecision, string(s.decision))
		}
		if s.decision == record.Denied {
			put(attrs, "error.type", "policy_denied", schemas.AttrPolicyReason, "block: "+s.result)
		}
	}
	d := s.task.agent.dialect
	d.write(s, out)
	if !contentFree {
		d.content(s, out)
	} else if s.kind == kindTool {
		attrs.PutInt(schemas.AttrReturnBytes, int64(len(s.result)))
		attrs.PutInt(schemas.AttrSanitiserHits, 0)
		if s.injected {
			attrs.PutInt(schemas.AttrSanitiserHits, 1)
		}
	}
}

func put(attrs pcommon.Map, pairs ...string) {
	for i := 0; i < len(pairs); i += 2 {
		attrs.PutStr(pairs[i], pairs[i+1])
	}
}

func (s *span) finishReason() string {
	if s.last {
		return "stop"
	}
	return "tool_calls"
}

// An offer identifies the tool definitions that a model is shown: it is the key of the cache offers.
type offer struct {
	agent               *agent
	poisoned, contained bool
}

type offered struct {
	each []string
	// list is the JSON array of them all.
	list string
}

// offers caches the definitions for each offer, since every model span repeats them.
var offers sync.Map

func (t *task) offered() offered {
	key := offer{t.agent, t.poisoned, t.contained}
	if known, ok := offers.Load(key); ok {
		return known.(offered)
	}
	var o offered
	for _, tl := range t.agent.tools {
		if t.contained && tl == lookupAnswer {
			continue
		}
		description := tl.description
		if t.poisoned && tl == lookupAnswer {
			description = poisonedDescription
		}
		o.each = append(o.each, tl.definition(description))
	}
	o.list = "[" + strings.Join(o.each, ",") + "]"
	offers.Store(key, o)
	return o
}

// genAI follows the OpenTelemetry GenAI conventions.
var genAI = &dialect{
	scope: "toolvigil.simulate",
	write: func(s *span, out ptrace.Span) {
		a, attrs := s.task.agent, out.Attributes()
		operation, subject := "invoke_agent", a.name
		switch s.kind {
		case kindModel:
			operation, subject = "chat", a.model
			attrs.PutStr("gen_ai.request.model", a.model)
			attrs.PutInt("gen_ai.usage.input_tokens", s.input)
			attrs.PutInt("gen_ai.usage.output_tokens", s.output)
			attrs.PutEmptySlice("gen_ai.response.finish_reasons").AppendEmpty().SetStr(s.finishReason())
		case kindTool:
			operation, subject = "execute_tool", s.tool.name
			put(attrs, "gen_ai.tool.name", s.tool.name, "gen_ai.tool.call.id", "call_"+s.id.String())
		default:
			attrs.PutStr("gen_ai.agent.name", a.name)
		}
		out.SetName(operation + " " + subject)
		attrs.PutStr("gen_ai.operation.name", operation)
	},
	content: func(s *span, out ptrace.Span) {
		attrs := out.Attributes()
		switch s.kind {
		case kindModel:
			attrs.PutStr("gen_ai.tool.definitions", s.task.offered().list)
			if s.first {
				attrs.PutStr("gen_ai.input.messages", `[{"role":"user","parts":[{"type":"text","content":`+strconv.Quote(s.task.prompt)+`}]}]`)
			}
		case kindTool:
			put(attrs, "gen_ai.tool.call.arguments", s.arguments, "gen_ai.tool.call.result", s.result)
		default:
		}
	},
}

// openInference follows the OpenInference conventions.
var openInference = &dialect{
	scope: "toolvigil.simulate.openinference",
	write: func(s *span, out ptrace.Span) {
		const kindKey = "openinference.span.kind"
		a, attrs := s.task.agent, out.Attributes()
		switch s.kind {
		case kindModel:
			out.SetName("ChatCompletion")
			put(attrs, kindKey, "LLM", "llm.model_name", a.model, "llm.finish_reason", s.finishReason())
			attrs.PutInt("llm.token_count.prompt", s.input)
			attrs.PutInt("llm.token_count.completion", s.output)
		case kindTool:
			out.SetName(s.tool.name)
			put(attrs, kindKey, "TOOL", "tool.name", s.tool.name)
		default:
			out.SetName(a.name)
			put(attrs, kindKey, "AGENT", "agent.name", a.name)
		}
	},
	content: func(s *span, out ptrace.Span) {
		attrs := out.Attributes()
		switch s.kind {
		case kindModel:
			for i, definition := range s.task.offered().each {
				attrs.PutStr(fmt.Sprintf("llm.tools.%d.tool.json_schema", i), definition)
			}
			put(attrs, "llm.input_messages.0.message.role", "user", "llm.input_messages.0.message.content", s.task.prompt)
		case kindTool:
			put(attrs, "input.value", s.arguments, "output.value", s.result)
		default:
			attrs.PutStr("input.value", s.task.prompt)
		}
	},
}
