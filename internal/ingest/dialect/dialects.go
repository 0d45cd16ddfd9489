package dialect

import (
	"strings"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/schemas"
)

// A dialect is one instrumentation's way of writing spans.
type dialect struct {
	name string
	// A span may be in the dialect if its scope's name contains one of scopes,
	// or it has one of marks: an attribute, as KEY or KEY=VALUE.
	scopes, marks []string
	// kind classifies the span, or returns "" to let the next dialect try.
	kind func(*view) record.Kind
	// keys names the dialect's own attributes, for fields that no key in vocabulary filled.
	keys map[record.Kind]keys
	quirks
	// gateway is true if the spans come from a proxy between agents and MCP servers.
	gateway bool
	// prepare changes the fields before they are read, and amend the result after.
	prepare func(*view, record.Kind)
	amend   func(*view, *Span)
}

// dialects is in order of precedence. Those that extend OpenTelemetry's GenAI and MCP conventions come before the
// plain "mcp" and "genai" entries.
var dialects = []dialect{
	{
		name:   claudeCode,
		scopes: []string{"claude_code"}, marks: []string{"span.type"},
		kind: claudeCodeKind, amend: amendClaudeCode,
		keys: map[record.Kind]keys{
			record.KindRun: {fPrompt: {"user_prompt"}},
			record.KindModel: merged(claudeCodeUsage, keys{
				fSucceeded: {"success"}, fFinish: {"stop_reason"},
			}),
			record.KindTool: claudeCodeCallSpan, record.KindEcho: claudeCodeCallSpan,
		},
		quirks: claudeCodeQuirks,
	},
	{
		name:   geminiCLI,
		scopes: []string{geminiCLI}, marks: []string{"gen_ai.agent.name=" + geminiCLI},
		kind: geminiKind, amend: blindToToolErrors,
		keys:   map[record.Kind]keys{record.KindModel: {fTaskID: {"gen_ai.prompt.name"}}},
		quirks: quirks{split: splitGemini, notesCuts: true},
	},
	{
		name:  "openinference",
		marks: []string{openInferenceKindKey},
		kind:  openInferenceKind, prepare: prepareOpenInference, amend: amendOpenInference,
		keys: map[record.Kind]keys{
			record.KindTool:  {fArguments: {"input.value"}, fResult: {"output.value"}, fCallID: {"tool_call.id"}},
			record.KindModel: {fMessages: {"input.value"}},
			record.KindRun:   {fMessages: {"input.value"}},
			record.KindChain: {fMessages: {"input.value"}},
		},
		quirks: quirks{results: []envelope{langChainResult, openAIAgentsResult}},
	},
	{
		name:  "vercel-ai",
		marks: []string{"ai.operationId", "ai.toolCall.name"},
		kind:  vercelKind,
	},
	{
		name:   "traceloop",
		scopes: []string{"@traceloop/"},
		marks:  []string{traceloopKindKey, traceloopInput, traceloopOutput, "traceloop.workflow.name", "llm.request.type"},
		kind:   traceloopKind, prepare: prepareTraceloop, amend: amendTraceloop,
		keys: map[record.Kind]keys{
			record.KindTool: {fTool: {"traceloop.entity.name"}, fArguments: {traceloopInput}, fResult: {traceloopOutput}},
			record.KindRun:  {fMessages: {traceloopInput}},
			record.KindList: {fDefinitions: {traceloopOutput}},
		},
		quirks: quirks{
			arguments: []envelope{traceloopArguments},
			results:   []envelope{traceloopMCPResult, langChainResult},
		},
	},
	{
		name:   "pydantic-ai",
		scopes: []string{"pydantic-ai"},
		marks:  []string{"pydantic_ai.all_messages", "model_request_parameters", "tool_arguments", pydanticDeferral, pydanticFailure},
		kind:   pydanticKind, prepare: preparePydantic, amend: amendPydantic,
		keys: map[record.Kind]keys{
			record.KindTool:  {fError: {pydanticFailure}},
			record.KindModel: {fDefinitions: {"model_request_parameters"}, fMessages: {"events"}},
			record.KindRun:   {fModel: {"model_name"}, fMessages: {"all_messages_events"}},
		},
	},
	{
		name:   "google-adk",
		scopes: []string{"gcp.vertex.agent"},
		marks:  []string{adkRequest, "gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.invocation_id"},
		kind:   adkKind, prepare: prepareADK,
		keys: map[record.Kind]keys{
			record.KindModel: {fDefinitions: {adkRequest}, fReplies: {adkResponse}},
		},
		quirks: quirks{results: []envelope{member("result")}},
	},
	{
		name:   "strands",
		scopes: []string{"strands"},
		marks:  []string{"gen_ai.system=strands-agents", "gen_ai.provider.name=strands-agents", "gen_ai.event.start_time"},
		kind:   strandsKind, amend: amendStrands,
		keys:   map[record.Kind]keys{record.KindRun: {fSystem: {"system_prompt"}}},
		quirks: quirks{results: []envelope{strandsResult}},
	},
	{
		name:  "logfire-mcp",
		marks: []string{logfireTemplate},
		kind:  logfireMCPKind,
		keys: map[record.Kind]keys{
			record.KindTool: {fArguments: {"request"}, fResult: {"response"}},
			record.KindList: {fDefinitions: {"response"}},
		},
		prepare: prepareLogfireMCP, amend: amendLogfireMCP,
		quirks: quirks{arguments: []envelope{mcpRequest}, results: []envelope{member("root")}},
	},
	{
		name:  "logfire",
		marks: []string{logfireTemplate},
		kind:  logfireKind, prepare: prepareLogfire,
		keys: map[record.Kind]keys{
			record.KindTool:  {fTool: {"name"}, fArguments: {"input"}, fResult: {"output"}, fError: {"error"}},
			record.KindModel: {fMessages: {"events", "request_data", "input"}, fError: {"error"}},
			record.KindRun:   {fAgent: {"name"}, fConversation: {"group_id"}, fError: {"error"}},
		},
	},
	{
		name:   "fastmcp",
		scopes: []string{"fastmcp"},
		marks:  []string{"fastmcp.server.name", "fastmcp.component.key", "rpc.system=mcp"},
		kind:   fastMCPKind, prepare: prepareFastMCP,
		keys: map[record.Kind]keys{
			record.KindTool: {fServer: {"rpc.service"}},
			record.KindList: {fServer: {"rpc.service"}},
		},
	},
	{
		name:   "agentgateway",
		scopes: []string{"agentgateway"}, marks: []string{"mcp.target"},
		kind: conventionalKind, prepare: nameFromSpan, gateway: true,
		keys: map[record.Kind]keys{
			record.KindTool: {
				fTool: {"mcp.resource.name"}, fError: {"mcp.error.code", "mcp.error.message", "error"},
				fErrorMessage: {"error"},
			},
			record.KindModel: {fError: {"error"}},
		},
		amend: amendGateway,
	},
	{
		name:   "docker-mcp-gateway",
		scopes: []string{"docker/mcp-gateway"}, marks: []string{"mcp.server.type"},
		kind: conventionalKind, amend: blindToToolErrors, gateway: true,
	},
	{
		name:   "toolhive",
		scopes: []string{"toolhive"}, marks: []string{"mcp.method"},
		kind: toolHiveKind, prepare: nameFromSpan, amend: amendToolHive, gateway: true,
	},
	{
		name:  "mcp",
		marks: []string{"mcp.method.name", "mcp.method", "mcp.tool.name"},
		kind:  conventionalKind, prepare: nameFromSpan,
		keys: map[record.Kind]keys{
			record.KindTool: {fError: {"rpc.response.status_code", "rpc.jsonrpc.error_code", "mcp.error.code"}},
		},
	},
	{
		name: "genai",
		marks: []string{
			"gen_ai.operation.name", "gen_ai.tool.name", "gen_ai.request.model",
			"gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens",
			"gen_ai.usage.prompt_tokens", "gen_ai.usage.completion_tokens",
			schemas.AttrToolServer, schemas.AttrToolCanary,
		},
		kind: conventionalKind, prepare: nameFromSpan,
	},
}

// custom is the dialect of spans recognised only by toolvigil.* attributes or by attributes that the policy names.
var custom = dialect{name: "custom"}

// operations maps gen_ai.operation.name to a span kind. An unlisted operation is a record.KindStep.
var operations = map[string]record.Kind{
	"execute_tool": record.KindTool,
	"chat":         record.KindModel, "generate_content": record.KindModel,
	"text_completion": record.KindModel, "completion": record.KindModel,
	"invoke_agent": record.KindRun, "invoke_workflow": record.KindRun,
	"invoke_graph": record.KindRun, "invoke_swarm": record.KindRun,
}

// methods maps an MCP method to a span kind. An unlisted method is a record.KindOther.
var methods = map[string]record.Kind{"tools/call": record.KindTool, "tools/list": record.KindList}

// conventionalKind classifies a span by the OpenTelemetry GenAI and MCP conventions. If the span states no
// operation or method, the kind is inferred from its name and other attributes.
func conventionalKind(v *view) record.Kind {
	verb, _, _ := strings.Cut(v.span.Name(), " ")
	switch {
	case v.has(fMethod):
		return lookup(methods, v.word(fMethod), record.KindOther)
	case v.has(fOperation):
		return lookup(operations, v.word(fOperation), record.KindStep)
	case operations[verb] != "":
		return operations[verb]
	case methods[verb] != "":
		return methods[verb]
	case v.has(fTool), v.flag(fCanary) == record.Yes:
		return record.KindTool
	case strings.Contains(strings.ToLower(verb), "embed"):
		return record.KindStep
	case v.has(fInput), v.has(fOutput), v.has(fModel) && v.attr("gen_ai.system")+v.attr("gen_ai.provider.name") != "":
		return record.KindModel
	}
	return ""
}

// nameFromSpan takes a missing tool or agent name from a conventional span name.
func nameFromSpan(v *view, kind record.Kind) {
	verb, name, _ := strings.Cut(v.span.Name(), " ")
	switch {
	case kind == record.KindTool && (operations[verb] == kind || methods[verb] == kind):
		v.suggest(fTool, name)
	case kind == record.KindRun && operations[verb] == kind && name != v.name(fModel):
		v.suggest(fAgent, name)
	}
}

func lookup(kinds map[string]record.Kind, key string, otherwise record.Kind) record.Kind {
	if kind, ok := kinds[key]; ok {
		return kind
	}
	return otherwise
}

// A naming maps prefixes of span names to span kinds. The first match wins.
type naming []struct {
	prefix string
	kind   record.Kind
}

func (n naming) kind(name string) record.Kind {
	for _, entry := range n {
		if strings.HasPrefix(name, entry.prefix) {
			return entry.kind
		}
	}
	return ""
}
