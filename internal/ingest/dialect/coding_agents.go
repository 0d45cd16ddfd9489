package dialect

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The coding agents, which report in log events and may repeat them in spans.
const (
	claudeCode = "claude-code"
	codexCLI   = "codex-cli"
	geminiCLI  = "gemini-cli"
)

func merged(a, b keys) keys {
	all := maps.Clone(a)
	maps.Copy(all, b)
	return all
}

// splitter returns a function that splits a tool name of the form prefix+server+separator+name.
func splitter(prefix, separator string) func(record.Tool) record.Tool {
	return func(t record.Tool) record.Tool {
		rest, ok := strings.CutPrefix(t.Name, prefix)
		if !ok {
			return t
		}
		if name, ok := strings.CutPrefix(rest, t.Server+separator); ok && t.Server != "" && name != "" {
			return record.Tool{Server: t.Server, Name: name}
		}
		if server, name, _ := strings.Cut(rest, separator); server != "" && name != "" {
			return record.Tool{Server: cmp.Or(t.Server, server), Name: name}
		}
		return t
	}
}

var (
	splitMCP    = splitter("mcp__", "__")
	splitGemini = splitter("mcp_", "_")
)

// refusals are the coding agents' words for a call that was not allowed to run.
var refusals = map[string]bool{"reject": true, "denied": true, "abort": true}

func refused(v *view) bool { return refusals[strings.ToLower(v.attr("decision"))] }

// markRefusal records that the user, or the agent's own rules, stopped a call.
func markRefusal(v *view, out *Span) {
	if refused(v) {
		out.Decision, out.Reason = record.Denied, "refused by "+cmp.Or(v.attr("source"), "user")
	}
}

// Claude Code.

var (
	claudeCodeQuirks = quirks{split: splitMCP, cacheApart: true, notesCuts: true}
	claudeCodeUsage  = keys{
		fModel: {"model"}, fInput: {"input_tokens"}, fOutput: {"output_tokens"},
		fCacheRead: {"cache_read_tokens"}, fCacheWrite: {"cache_creation_tokens"},
	}
	claudeCodeCallSpan = keys{
		fTool: {"tool_name"}, fCallID: {"tool_use_id"}, fSucceeded: {"success"},
		fErrorMessage: {"error"}, fReturnTokens: {"result_tokens"},
	}
	claudeCodeCall = keys{
		fTool: {"tool_name"}, fCallID: {"tool_use_id"}, fSucceeded: {"success"}, fErrorMessage: {"error"},
		fArguments: {"tool_input", "tool_parameters"}, fArgumentBytes: {"tool_input_size_bytes"},
		fReturnBytes: {"tool_result_size_bytes"},
	}
)

const claudeCodeExecution = "claude_code.tool.execution"

var claudeCodeNames = map[string]record.Kind{
	"claude_code.interaction": record.KindRun,
	"claude_code.llm_request": record.KindModel,
	"claude_code.tool":        record.KindTool,
	claudeCodeExecution:       record.KindTool,
}

func claudeCodeKind(v *view) record.Kind {
	if !strings.HasPrefix(v.span.Name(), "claude_code.") {
		return ""
	}
	// As a nameless KindTool span, it would be merged with the calls of a sub-agent under it.
	if v.span.Name() == claudeCodeExecution && v.attr("tool_use_id") != "" {
		return record.KindEcho
	}
	return lookup(claudeCodeNames, v.span.Name(), record.KindStep)
}

// amendClaudeCode makes the outcome of a call with no success attribute unknown: its child execution span has it.
func amendClaudeCode(v *view, out *Span) {
	if !v.has(fSucceeded) {
		blindToToolErrors(v, out)
	}
	dropAnyTool(out)
}

// dropAnyTool clears the name "mcp_tool", which Claude Code gives every MCP tool when it does not log tool
// details.
func dropAnyTool(out *Span) {
	if out.Tool.Name == "mcp_tool" {
		out.Tool.Name = ""
	}
}

func prepareClaudeCodeCall(v *view) bool {
	parameters := gjson.Parse(v.attr("tool_parameters"))
	v.suggest(fServer, parameters.Get("mcp_server_name").Str)
	if name := parameters.Get("mcp_tool_name").Str; name != "" {
		v.drop(fTool)
		v.suggest(fTool, name)
		if v.keys[fArguments] == "tool_parameters" {
			v.drop(fArguments) // They only name the tool.
		}
	}
	return true
}

// amendClaudeCodeCall takes the arguments' size only from the size attribute, as long arguments are truncated.
func amendClaudeCodeCall(v *view, out *Span) {
	out.ArgumentBytes = v.count(fArgumentBytes)
	dropAnyTool(out)
	markRefusal(v, out)
}

// Codex CLI.

var codexCall = keys{
	fTool: {"tool_name"}, fServer: {"mcp_server"}, fCallID: {"call_id"},
	fArguments: {"arguments"}, fSucceeded: {"success"},
}

// codexHeader matches the lines that Codex puts before a tool's output.
var codexHeader = regexp.MustCompile(`\A(?:(?:Wall time|Exit code|Chunk ID|Process|Original token count|` +
	`Total output lines)\b.*\n)+Output:\n?`)

func prepareCodexCall(v *view) bool {
	if server, ok := strings.CutPrefix(v.attr("tool_namespace"), "mcp__"); ok {
		v.suggest(fServer, strings.TrimSuffix(server, "__"))
	}
	output := v.attr("output")
	v.suggest(fResult, output[len(codexHeader.FindString(output)):])
	return true
}

// amendCodexCall makes the result's size unknown if output_truncated is set: only the logged copy was truncated.
func amendCodexCall(v *view, out *Span) {
	if v.attr("output_truncated") == "true" {
		out.ReturnBytes = record.Count{}
	}
	markRefusal(v, out)
}

// codexResponse reports whether a "response.completed" event has token counts or an error. Codex sends two such
// events for each response, and only one has the counts.
func codexResponse(v *view) bool {
	return v.attr("event.kind") == "response.completed" && (v.has(fInput) || v.has(fOutput) || v.has(fErrorMessage))
}

// codexFailedRequest reports whether the event is a failed model request, for which no response event follows.
func codexFailedRequest(v *view) bool {
	status, _ := strconv.Atoi(v.attr("http.response.status_code"))
	return (v.has(fErrorMessage) || status >= http.StatusBadRequest) && !strings.HasSuffix(v.attr("endpoint"), "/models")
}

// Gemini CLI.

var geminiOperations = map[string]record.Kind{"llm_call": record.KindModel, "tool_call": record.KindTool}

func geminiKind(v *view) record.Kind {
	if !v.has(fOperation) {
		return ""
	}
	return lookup(geminiOperations, v.word(fOperation), record.KindStep)
}

func amendGeminiResponse(v *view, out *Span) {
	// The finish reason is "stop" even when the model asks for tools, so it is usable only with the reply's text. A
	// reply from a model whose role is not "main" is not the answer to the task.
	if role := v.attr("role"); !v.has(fReplies) || role != "" && role != "main" {
		out.Finish = ""
	}
	if tools, ok := v.attrs.Get("tool_token_count"); ok && out.Usage.Input.Known {
		out.Usage.Input = out.Usage.Input.Plus(countOf(tools))
	}
}
