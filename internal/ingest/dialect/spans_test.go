package dialect

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

type attrs = map[string]any

// A sample is a span written by hand, after an instrumentation's source.
type sample struct {
	scope, name string
	kind        ptrace.SpanKind
	root        bool
	status      ptrace.StatusCode
	traceState  string
	attrs       attrs
	resource    attrs
	events      map[string]attrs
	own         policy.Attributes
}

func (s sample) read(t testing.TB) *Span {
	t.Helper()
	resource, scope, span := pcommon.NewResource(), pcommon.NewInstrumentationScope(), ptrace.NewSpan()
	require.NoError(t, resource.Attributes().FromRaw(s.resource))
	require.NoError(t, span.Attributes().FromRaw(s.attrs))
	scope.SetName(s.scope)
	span.SetName(s.name)
	span.SetKind(s.kind)
	span.Status().SetCode(s.status)
	span.TraceState().FromRaw(s.traceState)
	if !s.root {
		span.SetParentSpanID(pcommon.SpanID{1})
	}
	for _, name := range slices.Sorted(maps.Keys(s.events)) {
		event := span.Events().AppendEmpty()
		event.SetName(name)
		require.NoError(t, event.Attributes().FromRaw(s.events[name]))
	}
	return NewReader(&s.own).Scope(resource, scope).Read(span)
}

// describe puts all that is known of a span on one line, so that a test shows
// a fact that should be absent as plainly as one that is wrong.
func describe(s *Span) string {
	words := []string{string(s.Kind)}
	say := func(label string, value any) {
		switch v := value.(type) {
		case record.Count:
			if value = ""; v.Known {
				value = v.N
			}
		case record.Flag:
			value = [...]string{"", "no", "yes"}[v]
		case []string:
			value = strings.Join(v, ",")
		}
		if text := fmt.Sprint(value); text != "" && text != "false" {
			words = append(words, label+text)
		}
	}
	say("", s.Dialect)
	say("by=", s.Reporter)
	say("failed=", s.Failed)
	say("agent=", s.AgentName)
	say("conversation=", s.Conversation)
	say("user=", s.User)
	say("task=", s.TaskID)
	say("type=", s.TaskType)
	say("success=", s.Success)
	say("model=", s.Model)
	say("finish=", s.Finish)
	say("in=", s.Usage.Input)
	say("out=", s.Usage.Output)
	say("tool=", s.Tool)
	say("id=", s.CallID)
	say("args=", s.Content.Arguments)
	say("sent=", s.ArgumentBytes)
	say("result=", s.Content.Result)
	say("returned=", s.ReturnBytes)
	say("truncated=", s.Truncated)
	say("error=", s.Content.Error)
	say("prompt=", s.Content.Prompt)
	say("to=", s.Destinations)
	say("canary=", s.Canary)
	say("hits=", s.Hits)
	say("rules=", s.Rules)
	say("tripped=", s.Tripped)
	say("decision=", s.Decision)
	return strings.Join(words, " ")
}

type spanCase struct {
	about string
	in    sample
	want  string
}

func checkSpans(t *testing.T, cases []spanCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.about, func(t *testing.T) { require.Equal(t, c.want, describe(c.in.read(t))) })
	}
}

const (
	operation = "gen_ai.operation.name"
	client    = ptrace.SpanKindClient
	server    = ptrace.SpanKindServer
	failure   = ptrace.StatusCodeError
)

// call returns a conventional call of the tool "t", with more attributes.
func call(more attrs) sample {
	all := attrs{operation: "execute_tool", "gen_ai.tool.name": "t"}
	maps.Copy(all, more)
	return sample{attrs: all}
}

func chat(more attrs) sample {
	all := attrs{operation: "chat"}
	maps.Copy(all, more)
	return sample{attrs: all}
}

func TestConventions(t *testing.T) {
	checkSpans(t, []spanCase{
		{"structured content", call(attrs{"gen_ai.tool.call.arguments": attrs{"q": "<a>"}, "gen_ai.tool.call.result": []any{1, true, nil}}),
			`tool genai failed=no tool=t args={"q":"<a>"} sent=11 result=[1,true,null] returned=13`},
		{"name only in the span's name", sample{name: "execute_tool lookup", attrs: attrs{operation: "execute_tool", "error.type": "Timeout"}},
			"tool genai failed=yes tool=lookup"},
		{"no operation", sample{attrs: attrs{"gen_ai.tool.name": "t"}}, "tool genai failed=no tool=t"},
		{"deprecated model keys", sample{attrs: attrs{
			"gen_ai.system": "openai", "gen_ai.request.model": "m", "gen_ai.usage.prompt_tokens": 5, "gen_ai.usage.completion_tokens": 2,
		}}, "model genai failed=no model=m in=5 out=2"},
		{"embeddings", sample{attrs: attrs{operation: "embeddings", "gen_ai.usage.input_tokens": 9}}, "step genai failed=no"},
		{"workflow", sample{name: "invoke_workflow triage", attrs: attrs{operation: "invoke_workflow"}}, "run genai failed=no agent=triage"},
		{"MCP client", sample{kind: client, attrs: attrs{
			"mcp.method.name": "tools/call", "gen_ai.tool.name": "t", "server.address": "Docs.example:443",
			"jsonrpc.request.id": "7", "mcp.session.id": "s", "rpc.response.status_code": "-32602",
		}}, "tool mcp failed=yes tool=docs.example/t"},
		{"MCP server", sample{name: "tools/call t", kind: server, resource: attrs{"service.name": "docs"},
			attrs: attrs{"mcp.method.name": "tools/call"}},
			"tool mcp by=server failed=no tool=docs/t"},
		{"MCP server without a name", sample{name: "tools/call t", kind: server, resource: attrs{"service.name": "unknown_service:node"},
			attrs: attrs{"mcp.method.name": "tools/call"}},
			"tool mcp by=server failed=no tool=t"},
		{"MCP housekeeping is not egress",
			sample{kind: client, attrs: attrs{"mcp.method.name": "initialize", "server.address": "docs.example"}}, "other failed=no"},
		{"stated facts win", call(attrs{
			"toolvigil.tool.server": "s", "mcp.server.name": "other", "gen_ai.tool.call.result": "abc",
			"toolvigil.return.bytes": "9000", "toolvigil.return.truncated": "True", "toolvigil.tool.canary": "true",
			"toolvigil.sanitiser.hits": 2.0, "toolvigil.sanitiser.rules": "a, b", "toolvigil.budget.tripped": "run",
			"toolvigil.policy.decision": "Denied", "toolvigil.task.id": 42, "toolvigil.task.success": false,
		}), "tool genai failed=no task=42 success=no tool=s/t result=abc returned=9000 truncated=yes canary=true hits=2 rules=a,b " +
			"tripped=run decision=denied"},
		{"a budget that did not trip", call(attrs{"toolvigil.budget.tripped": false, "toolvigil.sanitiser.rules": []any{"a"}}),
			"tool genai failed=no tool=t rules=a"},
		{"a budget with no tier", call(attrs{"toolvigil.budget.tripped": true}), "tool genai failed=no tool=t tripped=budget"},
		{"bad values cost one field each", chat(attrs{
			"gen_ai.usage.input_tokens": -5, "gen_ai.usage.output_tokens": "lots", "gen_ai.usage.completion_tokens": "3",
			"gen_ai.request.model": []any{"m"}, "toolvigil.task.success": "perhaps", "user.id": "u",
		}), "model genai failed=no user=u out=3"},
	})
}

func TestSpansThatAreNotAnAgents(t *testing.T) {
	own := policy.Attributes{TaskType: []string{"http.route"}}
	checkSpans(t, []spanCase{
		{"request", sample{kind: client,
			attrs: attrs{"url.full": "https://me:secret@Evil.example:8443/%zz?token=1", "http.request.body.size": 70}},
			"other failed=no sent=70 to=evil.example"},
		{"request with baggage", sample{kind: client, attrs: attrs{"server.address": "a.example", "gen_ai.conversation.id": "c"}},
			"other failed=no to=a.example"},
		{"handler", sample{kind: server, status: failure, own: own,
			attrs: attrs{"server.address": "a.example", "http.route": "/ask", "session.id": "s"}},
			"other failed=yes type=/ask"},
		{"stated outcome", sample{attrs: attrs{"toolvigil.task.success": true}}, "step custom failed=no success=yes"},
		{"conversation", sample{attrs: attrs{"gen_ai.conversation.id": "c"}}, "step custom failed=no conversation=c"},
		{"application span under Logfire", sample{attrs: attrs{"logfire.msg_template": "Loading {name}", "name": "x"}}, "other failed=no"},
	})
}

func TestOwnAttributeNames(t *testing.T) {
	own := policy.Attributes{
		ToolName: []string{"acme.tool", "acme.fn"}, ToolServer: []string{"acme.backend"}, ToolError: []string{"acme.err"},
		Arguments: []string{"acme.in"}, Result: []string{"acme.out"}, InputTokens: []string{"acme.tokens"},
		TaskID: []string{"acme.job"}, TaskType: []string{"acme.queue"}, TaskSuccess: []string{"acme.ok"},
	}
	checkSpans(t, []spanCase{
		{"tool", sample{own: own, attrs: attrs{"acme.fn": "b", "acme.tool": "a", "acme.backend": "s", "acme.in": "x", "acme.out": "yy"}},
			"tool custom failed=no tool=s/a args=x sent=1 result=yy returned=2"},
		{"failed tool", sample{own: own, attrs: attrs{"acme.fn": "b", "acme.err": "no route"}}, "tool custom failed=yes tool=b error=no route"},
		{"model", sample{own: own, resource: attrs{"acme.queue": "refunds"}, attrs: attrs{"acme.tokens": "12", "acme.job": "j"}},
			"model custom failed=no task=j type=refunds in=12"},
		{"outcome", sample{own: own, attrs: attrs{"acme.ok": "failed"}}, "step custom failed=no success=no"},
		{"before built-in names, after toolvigil's", sample{own: own, attrs: attrs{
			"gen_ai.tool.name": "generic", "acme.tool": "a", "acme.backend": "s", "toolvigil.tool.server": "stated",
		}}, "tool genai failed=no tool=stated/a"},
	})
}

func TestTokensCountOnce(t *testing.T) {
	usage := func(in, out, cached, reasoning, total any) sample {
		return chat(attrs{
			"gen_ai.usage.input_tokens": in, "gen_ai.usage.prompt_tokens": in, "gen_ai.usage.output_tokens": out,
			"gen_ai.usage.cache_read.input_tokens": cached, "gen_ai.usage.cache_read_input_tokens": cached,
			"gen_ai.usage.reasoning_tokens": reasoning, "gen_ai.usage.total_tokens": total,
		})
	}
	anthropic := func(s sample) sample {
		s.scope = "@traceloop/instrumentation-anthropic"
		return s
	}
	checkSpans(t, []spanCase{
		{"one instrumentation leaves cached tokens out", anthropic(usage(80, 10, 20, nil, 90)), "model traceloop failed=no in=100 out=10"},
		{"and they are added only once", anthropic(usage(8, 10, 20, nil, 18)), "model traceloop failed=no in=28 out=10"},
		{"cached tokens are already in the input", usage(100, 20, 60, 5, 120), "model genai failed=no in=100 out=20"},
		{"and no total is needed to know it", usage(100, 20, 60, 5, nil), "model genai failed=no in=100 out=20"},
		{"more cached than input", usage(10, 20, 600, nil, nil), "model genai failed=no in=610 out=20"},
		{"the total shows cache apart", usage(100, 20, 60, nil, 180), "model genai failed=no in=160 out=20"},
		{"the total shows reasoning apart", usage(100, 20, 60, 5, 125), "model genai failed=no in=100 out=25"},
		{"a part is no count of the whole", usage(nil, nil, 60, 5, nil), "model genai failed=no"},
	})
}

func TestWeight(t *testing.T) {
	for state, want := range map[string]float32{
		"": 0, "ot=th:0": 1, "ot=th:8": 2, "vendor=x, ot=rv:1234;th:c": 4, "ot=th:e6666666666666": 10,
		"ot=p:3;r:5": 8, "ot=p:63": 0, "ot=th:xyz": 0, "ot=th:ffffffffffffffff": 0, "other=th:8": 0,
	} {
		s := chat(nil)
		s.traceState = state
		require.InDelta(t, want, s.read(t).Weight, 0.001, state)
	}
	require.InDelta(t, 20, chat(attrs{"SampleRate": "20"}).read(t).Weight, 0.001)
	require.InDelta(t, 4, chat(attrs{"logfire.sample_rate": 0.25}).read(t).Weight, 0.001)
}
