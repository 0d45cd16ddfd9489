package dialect

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/toolvigil/toolvigil/internal/model/policy"
)

var noon = time.Date(2026, 9, 22, 12, 0, 0, 0, time.UTC)

func logRecord(t *testing.T, name string, more attrs) plog.LogRecord {
	t.Helper()
	all := attrs{"event.name": name, "event.timestamp": noon.Format(time.RFC3339)}
	maps.Copy(all, more)
	r := plog.NewLogRecord()
	require.NoError(t, r.Attributes().FromRaw(all))
	return r
}

func readEvent(service string, r plog.LogRecord) []Span {
	resource := pcommon.NewResource()
	resource.Attributes().PutStr("service.name", service)
	return NewReader(&policy.Attributes{}).Scope(resource, pcommon.NewInstrumentationScope()).ReadEvent(r)
}

func TestEvents(t *testing.T) {
	for _, c := range []struct {
		about, service, name string
		attrs                attrs
		want                 string
	}{
		{"prompt", "claude-code", "user_prompt", attrs{"session.id": "s", "prompt.id": "p", "user.id": "u", "prompt": "hi"},
			"prompt claude-code by=log failed=no conversation=s user=u task=p prompt=hi"},
		{"cached tokens are apart", "claude-code", "api_request",
			attrs{"model": "m", "input_tokens": "100", "output_tokens": "5", "cache_read_tokens": "30", "cache_creation_tokens": "20"},
			"model claude-code by=log failed=no model=m in=150 out=5"},
		{"API error", "renamed", "api_error", attrs{"prompt.id": "p"}, "model claude-code by=log failed=yes task=p"},
		{"MCP call", "claude-code", "tool_result", attrs{
			"tool_name": "mcp_tool", "tool_use_id": "c", "success": "true", "tool_parameters": `{"mcp_server_name":"s","mcp_tool_name":"t"}`,
			"tool_input": `{"a":"cut"}`, "tool_input_size_bytes": "900", "tool_result_size_bytes": "70",
		}, `tool claude-code by=log failed=no tool=s/t id=c args={"a":"cut"} sent=900 returned=70`},
		{"MCP call without details", "claude-code", "tool_result", attrs{"tool_name": "mcp_tool", "tool_use_id": "c", "success": "true"},
			"tool claude-code by=log failed=no id=c"},
		{"failed call", "claude-code", "claude_code.tool_result", attrs{"tool_name": "Bash", "success": "false", "error": "exit 1"},
			"tool claude-code by=log failed=yes tool=Bash error=exit 1"},
		{"refused call", "claude-code", "tool_decision", attrs{"tool_name": "mcp__s__t", "tool_use_id": "c", "decision": "reject"},
			"tool claude-code by=log failed=no tool=s/t id=c decision=denied"},
		{"accepted call waits for its result", "claude-code", "tool_decision", attrs{"tool_name": "Bash", "decision": "accept"}, ""},
		{"another program's event", "shop", "api_request", attrs{"session.id": "s"}, ""},

		{"Codex shell", "codex", "codex.tool_result",
			attrs{"tool_name": "shell", "success": "true", "output": "Exit code: 0\nWall time: 1 seconds\nOutput:\nok"},
			"tool codex-cli by=log failed=no tool=shell result=ok returned=2"},
		{"Codex refusal", "codex", "codex.tool_decision", attrs{"tool_name": "shell", "call_id": "c", "decision": "denied"},
			"echo codex-cli by=log failed=no tool=shell id=c decision=denied"},
		{"Codex broken stream", "codex", "codex.sse_event", attrs{"event.kind": "response.completed", "error.message": "closed"},
			"model codex-cli by=log failed=yes"},
		{"Gemini server with an underscore", "gemini-cli", "gemini_cli.tool_call",
			attrs{"function_name": "mcp_my_docs_read", "mcp_server_name": "my_docs", "success": true},
			"tool gemini-cli by=log failed=no tool=my_docs/read"},
		{"Gemini stop without the reply", "gemini-cli", "gemini_cli.api_response",
			attrs{"output_token_count": 10, "thoughts_token_count": 4, "finish_reasons": []any{"stop"}},
			"model gemini-cli by=log failed=no out=14"},

		{"details with no span", "app", detailsEvent, attrs{
			"gen_ai.usage.input_tokens": 9,
			"gen_ai.input.messages": `[{"role":"user","parts":[{"type":"text","content":"hi"}]},{"role":"tool",` +
				`"parts":[{"type":"tool_call_response","id":"a","response":"ok"}]}]`,
			"gen_ai.output.messages": `[{"role":"assistant","parts":[{"type":"tool_call","id":"b","name":"t","arguments":{}}]}]`,
		}, "model genai by=log failed=no finish=tools in=9 prompt=hi; tool genai by=log tool=t id=b args={} sent=2; echo genai by=log " +
			"id=a result=ok returned=2"},
	} {
		t.Run(c.about, func(t *testing.T) {
			var got []string
			for _, s := range readEvent(c.service, logRecord(t, c.name, c.attrs)) {
				got = append(got, describe(&s))
			}
			require.Equal(t, c.want, strings.Join(got, "; "))
		})
	}
}

func TestDetailsLeaveCountingToTheirSpan(t *testing.T) {
	r := logRecord(t, detailsEvent, attrs{"gen_ai.usage.input_tokens": 9})
	r.SetTraceID(pcommon.TraceID{1})
	r.SetSpanID(pcommon.SpanID{2})
	require.Equal(t, "step genai by=log", describe(&readEvent("app", r)[0]))
}

func TestEventsArePlacedByWhatTheySay(t *testing.T) {
	result := func(more attrs) plog.LogRecord {
		all := attrs{"session.id": "s", "tool_name": "Bash", "tool_use_id": "a", "duration_ms": "1500"}
		maps.Copy(all, more)
		return logRecord(t, "tool_result", all)
	}
	place := func(r plog.LogRecord) Span { return readEvent("claude-code", r)[0] }
	plain := place(result(nil))
	require.Equal(t, noon, plain.End)
	require.Equal(t, noon.Add(-1500*time.Millisecond), plain.Start)
	require.Zero(t, plain.Parent)

	relayed := result(attrs{"k8s.pod.name": "added on the way"})
	relayed.SetObservedTimestamp(pcommon.NewTimestampFromTime(noon.Add(time.Minute)))
	require.Equal(t, plain.Ref, place(relayed).Ref)

	next := place(result(attrs{"tool_use_id": "b"}))
	require.Equal(t, plain.Trace, next.Trace)
	require.NotEqual(t, plain.Ref, next.Ref)
	require.NotEqual(t, plain.Trace, place(result(attrs{"session.id": "other"})).Trace)
	require.Equal(t, noon, place(result(attrs{"duration_ms": 1e12})).Start)

	traced := result(nil)
	traced.SetTraceID(pcommon.TraceID{1})
	traced.SetSpanID(pcommon.SpanID{2})
	require.EqualValues(t, traced.TraceID(), place(traced).Trace)
	require.EqualValues(t, traced.SpanID(), place(traced).Parent)
}
