package dialect

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// langChain reports whether a LangChain callback wrote the span.
func (v *view) langChain() bool {
	return strings.Contains(v.scope.name, "langchain") || v.attr("gen_ai.provider.name") == "langchain"
}

// OpenInference.

const openInferenceKindKey = "openinference.span.kind"

var openInferenceKinds = map[string]record.Kind{
	"TOOL": record.KindTool, "LLM": record.KindModel, "AGENT": record.KindRun, "CHAIN": record.KindChain,
}

func openInferenceKind(v *view) record.Kind {
	kind := lookup(openInferenceKinds, strings.ToUpper(v.attr(openInferenceKindKey)), record.KindStep)
	handoff := !v.has(fTool) && (v.span.Name() == "handoff" || strings.HasPrefix(v.span.Name(), "handoff to "))
	if kind == record.KindTool && (handoff || v.name(fTool) == adkMerged) {
		return record.KindStep
	}
	// LangChain's instrumentation calls any step AGENT that has the word in its name.
	if kind == record.KindRun && v.langChain() {
		return record.KindChain
	}
	return kind
}

func prepareOpenInference(v *view, kind record.Kind) {
	switch kind {
	case record.KindTool:
		nameFromSpan(v, kind)
		v.suggest(fTool, v.span.Name())
	case record.KindRun, record.KindChain:
		v.suggest(fAgent, gjson.Get(v.attr("metadata"), "lc_agent_name").Str)
		if kind == record.KindRun || v.parentless() {
			v.suggest(fAgent, v.span.Name())
		}
	case record.KindModel:
		if !v.has(fFinish) {
			v.suggest(fFinish, first(gjson.Parse(v.attr("output.value")),
				"choices.0.finish_reason", "stop_reason", "generations.0.0.generationInfo.finish_reason",
				"generations.0.0.generation_info.finish_reason", "status").Str)
		}
	default:
	}
}

// openAIAgents reports whether an instrumentation of the OpenAI Agents SDK wrote the span.
func (v *view) openAIAgents() bool {
	return strings.HasSuffix(v.scope.name, "openai_agents") || strings.HasSuffix(v.scope.name, "openai-agents")
}

// amendOpenInference marks a model span as failed if it has input but no output or usage, because the OpenAI
// Agents SDK for Python gives a failed chat completion the status OK.
func amendOpenInference(v *view, out *Span) {
	if out.Kind == record.KindModel && v.openAIAgents() && v.attr("input.value") != "" && v.attr("output.value") == "" && !out.Usage.Known() {
		out.Failed = record.Yes
	}
}

// Vercel AI SDK, in its ai.* form.

var vercelOperations = map[string]record.Kind{
	"ai.toolCall":     record.KindTool,
	"ai.generateText": record.KindRun, "ai.generateText.doGenerate": record.KindModel,
	"ai.streamText": record.KindRun, "ai.streamText.doStream": record.KindModel,
	"ai.generateObject": record.KindRun, "ai.generateObject.doGenerate": record.KindModel,
	"ai.streamObject": record.KindRun, "ai.streamObject.doStream": record.KindModel,
}

func vercelKind(v *view) record.Kind {
	return lookup(vercelOperations, cmp.Or(v.attr("ai.operationId"), "ai.toolCall"), record.KindStep)
}

// Traceloop's OpenLLMetry.

const (
	traceloopKindKey = "traceloop.span.kind"
	traceloopInput   = "traceloop.entity.input"
	traceloopOutput  = "traceloop.entity.output"
)

var traceloopKinds = map[string]record.Kind{
	"tool": record.KindTool, "agent": record.KindRun, "workflow": record.KindRun,
	"session": record.KindConnection, "server": record.KindConnection,
}

// langChainRuns are the LangChain JS classes that run a whole agent.
var langChainRuns = map[string]bool{
	"CompiledStateGraph": true, "CompiledGraph": true, "Pregel": true, "LangGraph": true,
	"AgentExecutor": true, "ReactAgent": true,
}

// langChainTools are the classes that LangChain JS reports in place of a tool's name.
var langChainTools = map[string]bool{"DynamicStructuredTool": true, "DynamicTool": true, "StructuredTool": true}

// traceloopLangChainJS reports whether the span comes from Traceloop's LangChain JS instrumentation, which does
// not nest its spans.
func (v *view) traceloopLangChainJS() bool {
	return v.scope.name == "@traceloop/instrumentation-langchain"
}

func traceloopKind(v *view) record.Kind {
	stated, operation := v.attr(traceloopKindKey), operations[v.word(fOperation)]
	method, isMCP := strings.CutSuffix(v.span.Name(), ".mcp")
	switch {
	case operation == record.KindModel, operation == record.KindTool:
		return operation
	case v.traceloopLangChainJS() && stated == "workflow":
		if langChainRuns[strings.TrimPrefix(v.span.Name(), "workflow ")] {
			return record.KindRun
		}
		return record.KindStep
	case v.word(fOperation) == "handoff", strings.HasSuffix(v.span.Name(), ".handoff"):
		return record.KindStep
	case traceloopKinds[stated] != "":
		return traceloopKinds[stated]
	case isMCP:
		return lookup(methods, method, record.KindOther)
	case v.span.Name() == "openai.response":
		return record.KindModel
	case stated != "":
		return cmp.Or(operation, record.KindStep)
	}
	return conventionalKind(v)
}

func prepareTraceloop(v *view, kind record.Kind) {
	if v.traceloopLangChainJS() && v.name(fAgent) == strings.TrimPrefix(v.span.Name(), "workflow ") {
		v.drop(fAgent) // It is only the name of a class.
	}
	if kind != record.KindTool {
		return
	}
	if langChainTools[v.name(fTool)] {
		v.drop(fTool) // The result names the tool, unless the call failed.
	} else if name, ok := strings.CutSuffix(v.span.Name(), ".tool"); ok {
		v.suggest(fTool, name)
	} else if v.span.Name() == "tools/call.mcp" {
		request := first(gjson.Parse(v.text(fArguments)), "params", "@this")
		v.drop(fArguments)
		v.suggest(fTool, request.Get("name").Str)
		v.suggest(fArguments, request.Get("arguments").Raw)
	}
}

func amendTraceloop(v *view, out *Span) {
	// Traceloop's Anthropic instrumentation copies the API's input count, which leaves cached tokens out.
	if u := &out.Usage; v.scope.name == "@traceloop/instrumentation-anthropic" && u.Input.Known && u.Input == v.count(fInput) {
		u.Input.N += u.CacheRead.N + u.CacheWrite.N
	}
	// The assembler joins LangChain JS spans by time. Under an application's own span
	// they are all its children, and that span then tells concurrent runs apart.
	if v.traceloopLangChainJS() {
		out.Process = v.scope.process() + v.span.ParentSpanID().String()
	}
}

// Pydantic AI.

const (
	pydanticDeferral = "pydantic_ai.tool.deferral.name"
	pydanticFailure  = "pydantic_ai.tool.failure_stage"
)

var pydanticNames = naming{
	{"running output function", record.KindStep},
	{"running tools", record.KindStep},
	{"running tool", record.KindTool},
	{"agent run", record.KindRun},
}

func pydanticKind(v *view) record.Kind {
	// An output function is labelled execute_tool, and only its message differs.
	if strings.HasPrefix(v.attr("logfire.msg"), pydanticNames[0].prefix) {
		return record.KindStep
	}
	return cmp.Or(pydanticNames.kind(v.span.Name()), conventionalKind(v))
}

func preparePydantic(v *view, kind record.Kind) {
	nameFromSpan(v, kind)
	if v.attr(pydanticDeferral) != "" {
		v.drop(fErrorMessage)
	}
}

// amendPydantic marks a deferred call as not failed, since it is only waiting for approval.
func amendPydantic(v *view, out *Span) {
	if v.attr(pydanticDeferral) != "" {
		out.Failed = record.No
	}
}

// Google ADK.

const (
	adkRequest  = "gcp.vertex.agent.llm_request"
	adkResponse = "gcp.vertex.agent.llm_response"
	// adkMerged is the tool name on ADK's summary span for parallel calls. Each call also has its own span.
	adkMerged = "(merged tools)"
)

var adkNames = naming{
	{"invocation", record.KindRun},
	{"agent_run", record.KindRun},
	{"call_llm", record.KindModel},
	{"send_data", record.KindStep},
	{"execute_tool (merged", record.KindStep},
}

func adkKind(v *view) record.Kind {
	if v.name(fTool) == adkMerged {
		return record.KindStep
	}
	return cmp.Or(adkNames.kind(v.span.Name()), conventionalKind(v))
}

// prepareADK drops the "{}" that ADK writes when content capture is off.
func prepareADK(v *view, kind record.Kind) {
	// In TypeScript a call's attributes are set when it returns, and one that throws has no status.
	if kind == record.KindTool && !v.has(fTool) && !v.has(fOperation) || kind == record.KindModel && !v.has(fModel) && !v.has(fInput) &&
		!v.has(fMessages) {
		v.suggest(fError, exceptionEvent)
	}
	if kind == record.KindModel {
		v.suggest(fCacheRead, first(gjson.Parse(v.attr(adkResponse)), "usageMetadata.cachedContentTokenCount",
			"usage_metadata.cached_content_token_count").Raw)
	}
	nameFromSpan(v, kind)
	for _, f := range []field{fArguments, fResult, fMessages} {
		if v.text(f) == "{}" {
			v.drop(f)
		}
	}
}

// Strands Agents.

var strandsNames = naming{
	{"execute_agent_loop_cycle", record.KindStep},
	{"execute_event_loop_cycle", record.KindStep},
}

func strandsKind(v *view) record.Kind {
	return cmp.Or(strandsNames.kind(v.span.Name()), conventionalKind(v))
}

// amendStrands drops the token usage of a run span from Strands for Python, because it is cumulative over the
// agent object's lifetime.
func amendStrands(v *view, out *Span) {
	if out.Kind == record.KindRun && strings.HasPrefix(v.scope.name, "strands.") {
		out.Usage = record.Usage{}
	}
}

// Logfire, with its OpenAI and OpenAI Agents integrations.

const logfireTemplate = "logfire.msg_template"

var logfireTemplates = naming{
	{"Function: ", record.KindTool},
	{"Responses API", record.KindModel},
	{"Chat completion", record.KindModel},
	{"Chat Completion", record.KindModel},
	{"OpenAI Agents trace", record.KindRun},
	{"Agent run", record.KindRun},
	{"Handoff", record.KindStep},
	{"Guardrail", record.KindStep},
}

func logfireKind(v *view) record.Kind { return logfireTemplates.kind(v.attr(logfireTemplate)) }

func prepareLogfire(v *view, kind record.Kind) {
	switch kind {
	case record.KindTool:
		v.suggest(fServer, gjson.Get(v.attr("mcp_data"), "server").Str)
	case record.KindModel:
		usage := gjson.Parse(cmp.Or(v.attr("usage"), gjson.Get(v.attr("response_data"), "usage").Raw))
		v.suggest(fInput, first(usage, "input_tokens", "prompt_tokens").Raw)
		v.suggest(fOutput, first(usage, "output_tokens", "completion_tokens").Raw)
	default:
	}
}
