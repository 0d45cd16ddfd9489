package dialect

import (
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/schemas"
)

// A field is one value that a span or an event may state under any of several keys. A value that has only one key and
// needs no interpretation is not listed here: record.SpanFields declares it with FromSender.
type field uint8

const (
	fOperation field = iota
	fMethod
	fSpanType

	fAgent
	fConversation
	fUser
	fTaskID
	fTaskType
	fTaskSuccess
	fSampleRate
	fSampleShare

	fError
	fErrorMessage
	fSucceeded

	fModel
	fFinish
	fInput
	fOutput
	fTotal
	fCacheRead
	fCacheWrite
	fReasoning
	fPrompt
	fSystem
	fMessages
	fReplies
	fDefinitions

	fTool
	fServer
	fCallID
	fArguments
	fResult
	fDescription
	fSchema
	fArgumentBytes
	fReturnBytes
	fReturnTokens

	fCanary
	fTripped
	fDecision

	fHost
	fURL
	fRequestBytes

	numFields
)

// keys lists attribute names for fields, each list in order of preference.
type keys map[field][]string

// vocabulary lists each field's attribute keys that mean the same in every dialect. An ambiguous key, such as
// "name", belongs to its entry in dialects or events. Only the first usable key of a field is read, so a count
// sent under two aliases is not doubled.
var vocabulary = [numFields]struct {
	usable check
	keys   []string
}{
	fOperation: {isName, []string{"gen_ai.operation.name", "llm.request.type"}},
	fMethod:    {isName, []string{"mcp.method.name", "mcp.method"}},
	fSpanType:  {isName, []string{"logfire.span_type"}},

	fAgent: {isName, []string{
		"gen_ai.agent.name", "agent.name", "agent_name", "ai.telemetry.functionId",
		"gen_ai.workflow.name", "traceloop.workflow.name",
	}},
	fConversation: {isName, []string{
		"gen_ai.conversation.id", "gcp.vertex.agent.session_id", "session.id",
		"ai.telemetry.metadata.sessionId", "ai.telemetry.metadata.session_id",
		"ai.telemetry.metadata.conversationId", "ai.telemetry.metadata.threadId",
		"traceloop.association.properties.session_id", "traceloop.association.properties.conversation_id",
		"traceloop.association.properties.thread_id",
	}},
	fUser: {isName, []string{
		"user.id", "enduser.id", "ai.telemetry.metadata.userId", "ai.telemetry.metadata.user_id",
		"traceloop.association.properties.user_id", "jwt.sub",
	}},
	fTaskID:      {isName, []string{schemas.AttrTaskID}},
	fTaskType:    {isName, []string{schemas.AttrTaskType}},
	fTaskSuccess: {isFlag, []string{schemas.AttrTaskSuccess}},
	fSampleRate:  {isNumber, []string{"SampleRate", "sampleRate"}},
	fSampleShare: {isNumber, []string{"logfire.sample_rate"}},

	fError:        {isError, []string{"error.type"}},
	fErrorMessage: {isText, []string{"error.message", "mcp.error.message"}},
	fSucceeded:    {isFlag, []string{"gen_ai.tool.status"}},

	fModel: {isName, []string{
		"gen_ai.request.model", "ai.model.id", "llm.model_name", "gen_ai.response.model", "ai.response.model",
	}},
	fFinish: {isContent, []string{
		"gen_ai.response.finish_reasons", "ai.response.finishReason", "llm.finish_reason",
		"gen_ai.completion.0.finish_reason", "llm.response.finish_reason",
	}},
	fInput: {isCount, []string{
		"gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt",
		"ai.usage.inputTokens", "ai.usage.promptTokens", "gen_ai.aggregated_usage.input_tokens",
	}},
	fOutput: {isCount, []string{
		"gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion",
		"ai.usage.outputTokens", "ai.usage.completionTokens", "gen_ai.aggregated_usage.output_tokens",
	}},
	fTotal: {isCount, []string{
		"gen_ai.usage.total_tokens", "llm.usage.total_tokens", "llm.token_count.total", "ai.usage.totalTokens",
	}},
	fCacheRead: {isCount, []string{
		"gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens",
		"llm.token_count.prompt_details.cache_read", "ai.usage.inputTokenDetails.cacheReadTokens",
		"ai.usage.cachedInputTokens", "gen_ai.usage.details.cache_read_tokens",
		"gen_ai.aggregated_usage.cache_read.input_tokens",
	}},
	fCacheWrite: {isCount, []string{
		"gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens",
		"gen_ai.usage.cache_creation_input_tokens", "gen_ai.usage.cache_write_input_tokens",
		"llm.token_count.prompt_details.cache_write", "ai.usage.inputTokenDetails.cacheWriteTokens",
		"gen_ai.usage.details.cache_write_tokens", "gen_ai.aggregated_usage.cache_creation.input_tokens",
	}},
	fReasoning: {isCount, []string{
		"gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens", "llm.usage.reasoning_tokens",
		"llm.token_count.completion_details.reasoning", "ai.usage.outputTokenDetails.reasoningTokens",
		"ai.usage.reasoningTokens", "gen_ai.usage.experimental.reasoning_tokens",
		"gen_ai.usage.details.reasoning_tokens", "gen_ai.usage.details.thoughts_tokens",
	}},
	fPrompt: {isContent, nil},
	fSystem: {isContent, []string{"gen_ai.system_instructions"}},
	fMessages: {isContent, []string{
		"gen_ai.input.messages", "ai.prompt.messages", "ai.prompt", "gen_ai.prompt",
		"pydantic_ai.all_messages", "gcp.vertex.agent.llm_request",
	}},
	fReplies:     {isContent, []string{"gen_ai.output.messages"}},
	fDefinitions: {isContent, []string{definitionsKey, "ai.prompt.tools"}},

	fTool: {isName, []string{"gen_ai.tool.name", "ai.toolCall.name", "mcp.tool.name", "tool.name"}},
	fServer: {isName, []string{
		schemas.AttrToolServer, "mcp.server.name", "fastmcp.server.name", "mcp.target",
		"gcp.mcp.server.destination.id",
	}},
	fCallID: {isName, []string{"gen_ai.tool.call.id", "gen_ai.tool.call_id", "ai.toolCall.id", "tool.id"}},
	fArguments: {isContent, []string{
		"gen_ai.tool.call.arguments", "ai.toolCall.args", "ai.toolCall.input", "tool_arguments",
		"gcp.vertex.agent.tool_call_args", "mcp.tool.arguments",
	}},
	fResult: {isContent, []string{
		"gen_ai.tool.call.result", "ai.toolCall.result", "ai.toolCall.output", "tool_response",
		"gcp.vertex.agent.tool_response",
	}},
	fDescription:   {isText, []string{"gen_ai.tool.description", "tool.description"}},
	fSchema:        {isContent, []string{"gen_ai.tool.json_schema", "tool.json_schema", "tool.parameters"}},
	fArgumentBytes: {isCount, []string{schemas.AttrArgumentBytes}},
	fReturnBytes:   {isCount, []string{schemas.AttrReturnBytes}},
	fReturnTokens:  {isCount, []string{schemas.AttrReturnTokens}},

	fCanary:   {isFlag, []string{schemas.AttrToolCanary}},
	fTripped:  {isError, []string{schemas.AttrBudgetTripped}},
	fDecision: {isName, []string{schemas.AttrPolicyDecision}},

	fHost: {isName, []string{"server.address", "net.peer.name", "http.host"}},
	fURL:  {isText, []string{"url.full", "http.url"}},
	fRequestBytes: {isCount, []string{
		"http.request.body.size", "http.request_content_length", "http.request_content_length_uncompressed",
	}},
}

// ownKeys returns the operator's attribute names by field.
func ownKeys(a *policy.Attributes) keys {
	return keys{
		fTaskID: a.TaskID, fTaskType: a.TaskType, fTaskSuccess: a.TaskSuccess,
		fConversation: a.Conversation, fUser: a.User, fAgent: a.Agent, fPrompt: a.Prompt,
		fTool: a.ToolName, fServer: a.ToolServer, fError: a.ToolError, fCallID: a.CallID,
		fArguments: a.Arguments, fResult: a.Result, fReturnBytes: a.ResultBytes,
		fModel: a.Model, fInput: a.InputTokens, fOutput: a.OutputTokens,
		fCacheRead: a.CacheReadTokens, fCacheWrite: a.CacheWriteTokens, fReasoning: a.ReasoningTokens,
	}
}
