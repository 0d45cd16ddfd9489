package dialect

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// An agent is a program that reports its work in log events.
type agent struct {
	name string
	// keys names the attributes that all the agent's events share.
	keys keys
	quirks
}

var (
	claudeCodeAgent = &agent{claudeCode, keys{
		fTaskID: {"prompt.id"}, fUser: {"user.account_uuid", "user.email"},
	}, claudeCodeQuirks}
	codexAgent = &agent{codexCLI, keys{
		fConversation: {"conversation.id"}, fUser: {"user.account_id", "user.email"}, fModel: {"model"},
	}, quirks{split: splitMCP, notesCuts: true}}
	geminiAgent = &agent{geminiCLI, keys{
		fTaskID: {"prompt_id"}, fUser: {"user.email", "installation.id"}, fModel: {"model"},
	}, quirks{split: splitGemini, reasoningApart: true, notesCuts: true}}
)

// An event says how one kind of log record becomes a span.
type event struct {
	agent *agent
	kind  record.Kind
	keys  keys
	// failure says that the event's name alone means that the call failed.
	failure bool
	// prepare may change the fields, and returns false if there is no span to make.
	prepare func(*view) bool
	amend   func(*view, *Span)
}

var promptKeys = keys{fPrompt: {"prompt"}}

// events holds the coding agents' events by name. Those of the GenAI
// conventions, which may each give several spans, are in genAIEvents.
var events = map[string]event{
	"claude_code.user_prompt": {agent: claudeCodeAgent, kind: record.KindPrompt, keys: promptKeys},
	"claude_code.api_request": {agent: claudeCodeAgent, kind: record.KindModel, keys: claudeCodeUsage},
	"claude_code.api_error":   {agent: claudeCodeAgent, kind: record.KindModel, keys: claudeCodeUsage, failure: true},
	"claude_code.tool_result": {
		agent: claudeCodeAgent, kind: record.KindTool, keys: claudeCodeCall,
		prepare: prepareClaudeCodeCall, amend: amendClaudeCodeCall,
	},
	"claude_code.tool_decision": {
		agent: claudeCodeAgent, kind: record.KindTool, keys: claudeCodeCall,
		prepare: func(v *view) bool { return refused(v) && prepareClaudeCodeCall(v) }, amend: amendClaudeCodeCall,
	},

	"codex.user_prompt": {agent: codexAgent, kind: record.KindPrompt, keys: promptKeys},
	"codex.sse_event": {
		agent: codexAgent, kind: record.KindModel, prepare: codexResponse,
		keys: keys{
			fInput: {"input_token_count"}, fOutput: {"output_token_count"}, fReasoning: {"reasoning_token_count"},
			fCacheRead: {"cached_token_count"}, fCacheWrite: {"cache_write_token_count"}, fError: {"error.message"},
		},
	},
	"codex.api_request":       {agent: codexAgent, kind: record.KindModel, prepare: codexFailedRequest, failure: true},
	"codex.websocket_request": {agent: codexAgent, kind: record.KindModel, prepare: codexFailedRequest, failure: true},
	"codex.tool_result": {
		agent: codexAgent, kind: record.KindTool, keys: codexCall, prepare: prepareCodexCall, amend: amendCodexCall,
	},
	// Codex also sends a tool_result for a refused call, so the decision is an echo and not a second call.
	"codex.tool_decision": {
		agent: codexAgent, kind: record.KindEcho, keys: codexCall,
		prepare: func(v *view) bool { return refused(v) && prepareCodexCall(v) }, amend: amendCodexCall,
	},

	"gemini_cli.user_prompt": {agent: geminiAgent, kind: record.KindPrompt, keys: promptKeys},
	"gemini_cli.api_error":   {agent: geminiAgent, kind: record.KindModel, failure: true},
	"gemini_cli.api_response": {
		agent: geminiAgent, kind: record.KindModel, amend: amendGeminiResponse,
		keys: keys{
			fInput: {"input_token_count"}, fOutput: {"output_token_count"}, fReasoning: {"thoughts_token_count"},
			fCacheRead: {"cached_content_token_count"}, fFinish: {"finish_reasons"}, fReplies: {"response_text"},
		},
	},
	"gemini_cli.tool_call": {
		agent: geminiAgent, kind: record.KindTool, amend: markRefusal,
		keys: keys{
			fTool: {"function_name"}, fServer: {"mcp_server_name"}, fArguments: {"function_args"},
			fReturnBytes: {"content_length"}, fSucceeded: {"success"}, fErrorMessage: {"error"},
		},
	},
}

// ReadEvent converts a log record to spans. Most records give none. The spans' ids and times are derived from that
// record alone.
func (s *Scope) ReadEvent(in plog.LogRecord) []Span {
	name := s.eventName(in)
	e, isAgent := events[name]
	readGenAI := genAIEvents[name]
	if !isAgent && readGenAI == nil {
		return nil
	}
	v := &s.view
	v.reset(in.Attributes(), ptrace.Span{})
	v.absorb(s.reader.index, in.Attributes())
	v.suggest(fConversation, resourceValue(s.resource, "session.id"))

	var spans []Span
	if isAgent {
		spans = e.read(v)
	} else {
		spans = readGenAI(v, in)
	}
	for i := range spans {
		spans[i].Reporter = record.ReporterLog
		s.place(&spans[i], in, fmt.Sprint(name, i))
	}
	return spans
}

// eventName returns the event's full name, from wherever its sender puts it.
func (s *Scope) eventName(in plog.LogRecord) string {
	const claudePrefix = "claude_code."
	name, body := cmp.Or(attr(in.Attributes(), "event.name"), in.EventName()), in.Body().Str()
	switch {
	case strings.Contains(name, "."):
		return name
	case strings.HasPrefix(body, claudePrefix):
		return body
	case name == "":
		return ""
	case strings.Contains(s.name, "claude"), strings.Contains(s.service, "claude"), attr(in.Attributes(), "prompt.id") != "":
		return claudePrefix + name
	}
	return name
}

func (e *event) read(v *view) []Span {
	v.fill(e.agent.keys, v.attrs)
	v.fill(e.keys, v.attrs)
	if e.prepare != nil && !e.prepare(v) {
		return nil
	}
	spans := make([]Span, 1)
	out := &spans[0]
	out.Kind, out.Dialect = e.kind, e.agent.name
	out.Failed = record.FlagOf(e.failure || v.has(fError) || v.flag(fSucceeded) == record.No)
	v.readFields(&e.agent.quirks, out)
	if e.amend != nil {
		e.amend(v, out)
	}
	return spans
}

// maxEventDuration is far longer than any call. It keeps a wrong duration from
// moving a span out of its task.
const maxEventDuration = 24 * time.Hour

// place gives a span its times and ids. The ids are hashed from what was read,
// so a collector that adds attributes on the way does not change them.
func (s *Scope) place(out *Span, in plog.LogRecord, event string) {
	out.End = eventTime(in)
	out.Start = out.End
	if value, ok := in.Attributes().Get("duration_ms"); ok {
		if ms := countOf(value).N; ms <= maxEventDuration.Milliseconds() && ms < out.End.UnixMilli() {
			out.Start = out.End.Add(-time.Duration(ms) * time.Millisecond)
		}
	}

	call := out.CallID
	if call == "" {
		call = out.Content.Arguments + out.Content.Prompt
	}
	id := digest(event, s.service, out.Conversation, out.TaskID, in.SpanID().String(), out.Tool.String(), call,
		attr(in.Attributes(), "event.sequence"), fmt.Sprint(out.Start.UnixNano(), out.End.UnixNano(), out.Usage))
	out.Ref.Span = record.SpanID(id[:8])

	if !in.TraceID().IsEmpty() {
		out.Trace, out.Parent = record.TraceID(in.TraceID()), record.SpanID(in.SpanID())
		return
	}
	if session := cmp.Or(out.Conversation, out.TaskID); session != "" {
		id = digest(out.Dialect, session)
	}
	out.Trace = record.TraceID(id[16:])
}

// eventTime prefers the sender's own clock, since a collector may set the observed time.
func eventTime(in plog.LogRecord) time.Time {
	if in.Timestamp() != 0 {
		return in.Timestamp().AsTime()
	}
	stated := strings.Replace(attr(in.Attributes(), "event.timestamp"), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		t, err := time.Parse(layout, stated)
		if err == nil && t.Unix() > 0 && pcommon.NewTimestampFromTime(t).AsTime().Equal(t) {
			return t.UTC()
		}
	}
	return in.ObservedTimestamp().AsTime()
}
