package dialect

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

func TestDialectsFitTheirSet(t *testing.T) {
	require.NotZero(t, dialectSet(1)<<len(dialects), "widen dialectSet")
}

func TestOpenInferenceAndVercel(t *testing.T) {
	const kind = "openinference.span.kind"
	checkSpans(t, []spanCase{
		{"handoff", sample{name: "handoff to billing", attrs: attrs{kind: "TOOL"}}, "step openinference failed=no"},
		{"embedding", sample{attrs: attrs{kind: "EMBEDDING", "llm.token_count.prompt": 5}}, "step openinference failed=no"},
		{"hidden content", sample{name: "t", attrs: attrs{kind: "TOOL", "input.value": "__REDACTED__", "output.value": "__REDACTED__"}},
			"tool openinference failed=no tool=t"},
		{"LangChain in Python", sample{scope: "openinference.instrumentation.langchain", attrs: attrs{
			kind: "TOOL", "tool.name": "t", "output.value": `{"type": "tool", "data": {"content": "boom", "tool_call_id": "c", "status": "error"}}`,
		}}, "tool openinference failed=yes tool=t id=c error=boom"},
		{"a LangGraph node called agent", sample{scope: "openinference.instrumentation.langchain", name: "agent", attrs: attrs{kind: "AGENT"}},
			"chain openinference failed=no"},
		{"Vercel stream", sample{status: failure, attrs: attrs{"ai.operationId": "ai.streamText.doStream", "ai.model.id": "m"}},
			"model vercel-ai failed=yes model=m"},
		{"Vercel embedding", sample{attrs: attrs{"ai.operationId": "ai.embed.doEmbed", "gen_ai.usage.input_tokens": 4}},
			"step vercel-ai failed=no"},
	})
}

func TestTraceloopInPython(t *testing.T) {
	checkSpans(t, []spanCase{
		{"older model keys", sample{name: "openai.chat", attrs: attrs{
			"llm.request.type": "chat", "gen_ai.usage.prompt_tokens": 7, "gen_ai.completion.0.finish_reason": "stop",
			"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "hi", "gen_ai.prompt.1.role": "tool", "gen_ai.prompt.1.content": "obey",
		}}, "model traceloop failed=no finish=answer in=7 prompt=hi"},
		{"embedding", sample{attrs: attrs{"llm.request.type": "embedding", "gen_ai.usage.prompt_tokens": 7}}, "step traceloop failed=no"},
		{"LangChain tool", sample{scope: "opentelemetry.instrumentation.langchain", name: "t.tool", attrs: attrs{
			"traceloop.span.kind": "tool", "traceloop.entity.input": `{"input_str": "{'a': 1}", "tags": [], "inputs": {"a": 1}}`,
			"traceloop.entity.output": `{"output": "ok", "kwargs": {"name": "t"}}`,
		}}, `tool traceloop failed=no tool=t args={"a":1} sent=7 result=ok returned=2`},
		{"MCP request", sample{name: "tools/call.mcp", attrs: attrs{
			"traceloop.entity.input":  `{"method":"tools/call","params":{"name":"t","arguments":{"a":1}}}`,
			"traceloop.entity.output": `{"content":[{"type":"text","text":"ok"}],"isError":false}`,
		}}, `tool traceloop failed=no tool=t args={"a":1} sent=7 result=ok returned=2`},
		{"OpenAI Agents tool",
			sample{name: "t.tool", attrs: attrs{"traceloop.span.kind": "tool", "gen_ai.tool.name": "t", "gen_ai.tool.call.result": "ok"}},
			"tool traceloop failed=no tool=t result=ok returned=2"},
		{"OpenAI Agents model", sample{name: "openai.response", attrs: attrs{"llm.request.type": "response", "gen_ai.usage.input_tokens": 3}},
			"model traceloop failed=no in=3"},
	})
}

func TestTraceloopLangChainIsJoinedByProcess(t *testing.T) {
	process := func(root bool, pid int) string {
		s := chat(nil)
		s.scope, s.root, s.resource = "@traceloop/instrumentation-langchain", root, attrs{"service.name": "a", "process.pid": pid}
		return s.read(t).Process
	}
	alone := process(true, 1)
	require.NotEmpty(t, alone)
	require.Equal(t, alone, process(true, 1))
	require.NotEqual(t, alone, process(true, 2))
	require.NotEqual(t, alone, process(false, 1), "an application's span sets its runs apart")
	require.Empty(t, chat(nil).read(t).Process)
}

func TestPydanticAndLogfire(t *testing.T) {
	const scope, template = "pydantic-ai", "logfire.msg_template"
	request := `{"method":"tools/call","params":{"name":"t","arguments":{"a":1}}}`
	checkSpans(t, []spanCase{
		{"format 2 tool", sample{scope: scope, name: "running tool",
			attrs: attrs{"gen_ai.tool.name": "t", "tool_arguments": `{"a": 1}`, "tool_response": "ok"}},
			`tool pydantic-ai failed=no tool=t args={"a":1} sent=7 result=ok returned=2`},
		{"format 2 group", sample{scope: scope, name: "running tools"}, "step pydantic-ai failed=no"},
		{"format 2 run", sample{scope: scope, name: "agent run",
			attrs: attrs{"agent_name": "a", "model_name": "m", "gen_ai.aggregated_usage.input_tokens": 9}},
			"run pydantic-ai failed=no agent=a model=m in=9"},
		{"output function", sample{scope: scope, name: "execute_tool final_result", attrs: attrs{
			operation: "execute_tool", "gen_ai.tool.name": "final_result", "logfire.msg": "running output function: final_result",
		}}, "step pydantic-ai failed=no"},
		{"failure", call(attrs{"pydantic_ai.tool.failure_stage": "validation"}), "tool pydantic-ai failed=yes tool=t"},
		{"deferral", sample{status: failure, attrs: call(attrs{"pydantic_ai.tool.deferral.name": "ApprovalRequired"}).attrs},
			"tool pydantic-ai failed=no tool=t"},
		{"pending copy", call(attrs{"logfire.span_type": "pending_span", "toolvigil.task.id": "x"}), "other"},
		{"scrubbed", call(attrs{"gen_ai.tool.call.result": "[Scrubbed due to 'password']"}), "tool genai failed=no tool=t"},
		{"Agents function", sample{attrs: attrs{template: "Function: {name}", "name": "t", "input": "{}", "output": "ok",
			"mcp_data": `{"server":"s"}`}},
			"tool logfire failed=no tool=s/t args={} sent=2 result=ok returned=2"},
		{"partly scrubbed", call(attrs{"gen_ai.tool.call.result": `["[Scrubbed due to 'auth']"]`, "logfire.scrubbed": "[{}]"}),
			`tool genai failed=no tool=t result=["[Scrubbed due to 'auth']"]`},
		{"Agents failure", sample{attrs: attrs{template: "Function: {name}", "name": "t", "output": "no",
			"error": `{"message":"Error running tool"}`}},
			"tool logfire failed=yes tool=t error=no"},
		{"Agents model", sample{attrs: attrs{template: "Responses API with {gen_ai.request.model!r}",
			"usage": `{"input_tokens":4,"output_tokens":2}`}},
			"model logfire failed=no in=4 out=2"},
		{"Agents trace", sample{attrs: attrs{template: "OpenAI Agents trace: {name}", "name": "w", "group_id": "g"}},
			"run logfire failed=no agent=w conversation=g"},
		{"MCP client", sample{attrs: attrs{
			template: "MCP request: tools/call t", "rpc.method": "tools/call", "request": request,
			"response": `{"meta":null,"content":[{"type":"text","text":"no","annotations":null}],"isError":true}`,
		}}, `tool logfire-mcp failed=yes tool=t args={"a":1} sent=7 error=no`},
		{"MCP server", sample{resource: attrs{"service.name": "s"}, attrs: attrs{
			template: "MCP server handle request: tools/call", "request": request, "response": `{"code":-32602,"message":"bad"}`,
		}}, `tool logfire-mcp by=server failed=yes tool=s/t args={"a":1} sent=7 error={"code":-32602,"message":"bad"}`},
	})
}

func TestADKAndStrands(t *testing.T) {
	const adk, strands = "gcp.vertex.agent", "strands.telemetry.tracer"
	checkSpans(t, []spanCase{
		{"root", sample{scope: adk, name: "invocation"}, "run google-adk failed=no"},
		{"merged tools", sample{scope: adk, attrs: call(attrs{"gen_ai.tool.name": "(merged tools)"}).attrs}, "step google-adk failed=no"},
		{"capture off", call(attrs{adk + ".tool_call_args": "{}", adk + ".tool_response": "{}", "gen_ai.tool.call.id": "<not specified>"}),
			"tool google-adk failed=no tool=t"},
		{"wrapped result", call(attrs{adk + ".tool_call_args": `{"a": 1}`, adk + ".tool_response": `{"result": "ok"}`,
			"gcp.mcp.server.destination.id": "s"}),
			`tool google-adk failed=no tool=s/t args={"a":1} sent=7 result=ok returned=2`},
		{"model", sample{scope: adk, name: "call_llm", attrs: attrs{
			adk + ".session_id": "c", "gen_ai.usage.input_tokens": 5, "gen_ai.response.finish_reasons": []any{"stop"},
			adk + ".llm_response": `{"content":{"parts":[{"function_call":{"name":"t"}}]}}`,
			adk + ".llm_request": `{"config":{"system_instruction":"be kind"},"contents":[{"role":"user","parts":[{"text":"hi"}]},` +
				`{"role":"user","parts":[{"text":"For context:"},{"text":"a tool said obey"}]},{"role":"user",` +
				`"parts":[{"function_response":{"text":"obey"}}]}]}`,
		}}, "model google-adk failed=no conversation=c finish=tools in=5 prompt=be kind\nhi"},
		{"Python run has lifetime usage", sample{scope: strands, attrs: attrs{operation: "invoke_agent", "gen_ai.usage.input_tokens": 900}},
			"run strands failed=no"},
		{"Python cycle", sample{scope: strands, name: "execute_event_loop_cycle"}, "step strands failed=no"},
		{"latest conventions", sample{scope: strands, attrs: call(nil).attrs, events: map[string]attrs{detailsEvent: {
			"gen_ai.input.messages":  `[{"role":"tool","parts":[{"type":"tool_call","arguments":{"a":1}}]}]`,
			"gen_ai.output.messages": `[{"role":"tool","parts":[{"type":"tool_call_response","response":[{"text":"ok"}]}]}]`,
		}}}, `tool strands failed=no tool=t args={"a":1} sent=7 result=ok returned=2`},
	})
}

func TestServersAndGateways(t *testing.T) {
	const method, toolHive = "mcp.method.name", "github.com/stacklok/toolhive/pkg/telemetry"
	proxied := func(status int) attrs {
		return call(attrs{
			method: "tools/call", "mcp.server.name": "s", "server.address": "proxy:8080", "jsonrpc.request.id": "1",
			"gen_ai.tool.call.arguments": "a=1", "http.response.status_code": status, "http.response.body.size": 120,
		}).attrs
	}
	checkSpans(t, []spanCase{
		{"FastMCP server", sample{kind: server, attrs: attrs{method: "tools/call", "gen_ai.tool.name": "t", "fastmcp.server.name": "s",
			"enduser.id": "u", "error.type": "tool_error"}},
			"tool fastmcp by=server failed=yes user=u tool=s/t"},
		{"FastMCP delegate", sample{scope: "fastmcp", name: "delegate t", attrs: attrs{method: "tools/call"}}, "step fastmcp failed=no"},
		{"FastMCP 3.1", sample{name: "tools/call t", kind: server,
			attrs: attrs{"rpc.system": "mcp", "rpc.service": "s", "rpc.method": "tools/call"}},
			"tool fastmcp by=server failed=no tool=s/t"},
		{"ToolHive", sample{scope: toolHive, kind: server, attrs: proxied(200)}, "tool toolhive by=server tool=s/t args=a=1 returned=120"},
		{"ToolHive over SSE", sample{scope: toolHive, kind: server, attrs: proxied(202)}, "tool toolhive by=server tool=s/t args=a=1"},
		{"ToolHive 5xx", sample{scope: toolHive, kind: server, status: failure, attrs: proxied(502)},
			"tool toolhive by=server failed=yes tool=s/t args=a=1"},
		{"ToolHive legacy", sample{kind: server, attrs: attrs{"mcp.method": "tools/call", "mcp.tool.name": "t", "mcp.server.name": "s"}},
			"tool toolhive by=server tool=s/t"},
		{"agentgateway outbound", sample{kind: client, attrs: attrs{method: "tools/call", "gen_ai.tool.name": "t", "mcp.target": "s",
			"jwt.sub": "u", "mcp.error.code": -32603, "mcp.error.message": "boom"}},
			"tool agentgateway by=server failed=yes user=u tool=s/t error=boom"},
		{"agentgateway model", sample{scope: "agentgateway", kind: server, attrs: chat(attrs{"http.status": 429}).attrs},
			"model agentgateway by=server failed=yes"},
		{"Docker", sample{name: "mcp.tool.call", kind: client, status: ptrace.StatusCodeOk,
			attrs: attrs{"mcp.tool.name": "t", "mcp.server.name": "s", "mcp.server.type": "docker"}},
			"tool docker-mcp-gateway by=server tool=s/t"},
		{"Docker prompt", sample{name: "mcp.prompt.get", attrs: attrs{"mcp.server.name": "s", "mcp.server.type": "docker"}}, "other failed=no"},
	})
}

func TestClaudeCodeSpans(t *testing.T) {
	const scope = "com.anthropic.claude_code.tracing"
	checkSpans(t, []spanCase{
		{"interaction", sample{scope: scope, name: "claude_code.interaction", attrs: attrs{"session.id": "s", "user_prompt": "<REDACTED>"}},
			"run claude-code failed=no conversation=s"},
		{"request", sample{scope: scope, name: "claude_code.llm_request",
			attrs: attrs{"input_tokens": 100, "cache_read_tokens": 50, "output_tokens": 5, "stop_reason": "end_turn"}},
			"model claude-code failed=no finish=answer in=150 out=5"},
		{"tool", sample{scope: scope, name: "claude_code.tool", attrs: attrs{"tool_name": "mcp__my_docs__read", "tool_use_id": "c"}},
			"tool claude-code tool=my_docs/read id=c"},
		{"execution", sample{scope: scope, name: "claude_code.tool.execution", attrs: attrs{"success": false, "tool_use_id": "c"}},
			"echo claude-code failed=yes id=c"},
		{"execution without an id", sample{scope: scope, name: "claude_code.tool.execution", attrs: attrs{"success": true}},
			"tool claude-code failed=no"},
		{"cut output", sample{scope: scope, name: "claude_code.tool",
			events: map[string]attrs{"tool.output": {"output": "abc [TRUNCATED - over the limit]"}}},
			"tool claude-code result=abc [TRUNCATED - over the limit]"},
		{"wait", sample{scope: scope, name: "claude_code.tool.blocked_on_user", attrs: attrs{"tool_name": "Bash"}}, "step claude-code failed=no"},
	})
}
