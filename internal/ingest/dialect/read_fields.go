package dialect

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// quirks are the ways in which a dialect departs from the GenAI conventions.
type quirks struct {
	// arguments and results take off the dialect's wrapping, outermost first.
	arguments, results []envelope
	// split finds the server in a tool's name.
	split func(record.Tool) record.Tool
	// cacheApart is true if the input count excludes cached tokens, and reasoningApart if the output count excludes
	// reasoning tokens.
	cacheApart, reasoningApart bool
	// notesCuts is true if the instrumentation ends a truncated value with a note such as "[truncated]".
	notesCuts bool
}

// readFields fills out, whose Kind and Failed are set, from the view's fields.
// Spans and events share it.
func (v *view) readFields(h *quirks, out *Span) {
	out.AgentName, out.Conversation, out.User = v.name(fAgent), v.name(fConversation), v.name(fUser)
	out.TaskID, out.TaskType, out.Success = v.name(fTaskID), v.name(fTaskType), v.flag(fTaskSuccess)
	v.copyFields(&out.Span)
	switch out.Kind {
	case record.KindTool, record.KindEcho:
		v.readCall(h, out)
		out.ToolsetJSON = v.ownDefinition(out.Tool)
	case record.KindList:
		out.Tool.Server = v.name(fServer)
		out.ToolsetJSON = v.listedDefinitions(h, out.Tool.Server, true)
	case record.KindModel, record.KindRun:
		out.Model, out.Usage, out.Finish = v.name(fModel), v.usage(h), v.finish(out.Kind)
		out.Content.Prompt = v.prompt(out.Kind)
		out.ToolsetJSON = v.listedDefinitions(h, "", false)
	case record.KindChain, record.KindPrompt:
		out.Content.Prompt = v.prompt(out.Kind)
	default:
		out.Content.Prompt = v.text(fPrompt)
	}
}

// copyFields sets the fields that are declared with FromSender. Of several values for one field, the first usable
// one counts. A field of record.Report is set only on a span that reports a tool call.
func (v *view) copyFields(out *record.Span) {
	if len(v.copies) == 0 {
		return
	}
	report := out.Report
	for _, c := range v.copies {
		switch to := c.to.In(out).(type) {
		case *string:
			*to = cmp.Or(*to, nameOf(c.value))
		case *record.Count:
			*to = cmp.Or(*to, countOf(c.value))
		case *record.Flag:
			*to = cmp.Or(*to, flagOf(c.value))
		case *bool:
			*to = *to || flagOf(c.value) == record.Yes
		case *[]string:
			if *to == nil && isContent(c.value) {
				*to = listOf(c.value)
			}
		}
	}
	if out.Kind != record.KindTool && out.Kind != record.KindEcho {
		out.Report = report
	}
}

func (v *view) readCall(h *quirks, out *Span) {
	v.suggestFromMessages()
	arguments := v.payload(fArguments, h, h.arguments)
	result := v.payload(fResult, h, h.results)
	result.open(toolResult)

	out.Tool = record.Tool{Server: v.name(fServer), Name: v.name(fTool)}
	if h.split != nil {
		// A secret in the name would not be recognised once it was split.
		out.Tool.Name = sensitive.Mask(out.Tool.Name)
		out.Tool = h.split(out.Tool)
	}
	out.CallID = v.name(fCallID)
	if result.failed {
		out.Failed = record.Yes
	}

	arguments.compact()
	out.Content.Arguments, out.ArgumentBytes = arguments.text, v.size(fArgumentBytes, arguments)
	if out.Failed == record.Yes {
		// What a failed call gives the model is its error, whatever the key.
		out.Content.Error = joinDistinct(result.text, v.text(fErrorMessage), v.statedError())
		if v.stated(fReturnBytes) {
			out.ReturnBytes = v.count(fReturnBytes)
		}
	} else {
		out.Content.Result, out.HasResult = result.text, result.shown
		out.ReturnBytes = v.size(fReturnBytes, result)
	}
	out.ReturnTokens = v.count(fReturnTokens)
	v.readGuard(&out.Report)
}

// size prefers a size that the reporter measured, since it saw the whole value.
func (v *view) size(stated field, p payload) record.Count {
	if v.has(stated) {
		return v.count(stated)
	}
	if !p.shown || p.cut {
		return record.Count{}
	}
	return record.Known(int64(len(p.text) + p.unseen))
}

func (v *view) statedError() string {
	if v.stated(fError) && v.flag(fError) == record.Unknown {
		return v.name(fError)
	}
	return ""
}

// suggestFromMessages finds a call's content where a tool span has messages in
// place of the tool attributes, as Strands does under the latest conventions.
func (v *view) suggestFromMessages() {
	if !v.has(fArguments) && v.has(fMessages) {
		v.suggest(fArguments, gjson.Get(v.text(fMessages), `0.parts.#(type=="tool_call").arguments`).Raw)
	}
	if !v.has(fResult) && v.has(fReplies) {
		v.suggest(fResult, gjson.Get(v.text(fReplies), `0.parts.#(type=="tool_call_response").response`).Raw)
	}
}

// unnamedTier stands for the budget tier where the attribute is just true.
const unnamedTier = "budget"

// readGuard reads the canary flag, the policy decision and the tripped budget tier, which only a guard or an
// application's own checks can report.
func (v *view) readGuard(r *record.Report) {
	r.Canary, r.Decision, r.Tripped = v.flag(fCanary) == record.Yes, record.Decision(v.word(fDecision)), v.name(fTripped)
	if v.has(fTripped) && (r.Tripped == "" || strings.EqualFold(r.Tripped, "true")) {
		r.Tripped = unnamedTier
	}
}

// usage returns token counts in which Input includes cached tokens and Output includes reasoning tokens.
//
// Many instrumentations copy the provider's figures, and some providers exclude those tokens. They are added if
// the dialect's quirks say so, if they exceed the count that should include them, or if the stated total only adds
// up with them.
func (v *view) usage(h *quirks) record.Usage {
	u := record.Usage{
		Input: v.count(fInput), Output: v.count(fOutput),
		CacheRead: v.count(fCacheRead), CacheWrite: v.count(fCacheWrite), Reasoning: v.count(fReasoning),
	}
	cached, surplus := u.CacheRead.N+u.CacheWrite.N, v.count(fTotal).N-u.Input.N-u.Output.N
	// h.cacheApart applies only to the dialect's own keys. A gen_ai.* input count is taken to include cached tokens.
	cacheApart := h.cacheApart && !strings.HasPrefix(v.keys[fInput], "gen_ai.") || cached > u.Input.N || cached > 0 && surplus == cached
	if u.Input.Known && cacheApart {
		u.Input.N += cached
		surplus -= cached
	}
	if u.Output.Known && (h.reasoningApart || u.Reasoning.N > u.Output.N || surplus == u.Reasoning.N) {
		u.Output.N += u.Reasoning.N
	}
	return u
}

// finishes is keyed by the reason in lower case, without dashes or underscores.
// A reason such as "length" is neither an answer nor a request for tools.
var finishes = map[string]record.Finish{
	"toolcall": record.FinishTools, "toolcalls": record.FinishTools,
	"tooluse": record.FinishTools, "functioncall": record.FinishTools,
	"stop": record.FinishAnswer, "endturn": record.FinishAnswer,
	"stopsequence": record.FinishAnswer, "completed": record.FinishAnswer,
}

var separators = strings.NewReplacer("-", "", "_", "")

func (v *view) finish(kind record.Kind) record.Finish {
	replies := v.text(fReplies)
	reasons := read(v, fFinish, listOf)
	if len(reasons) == 0 && kind == record.KindModel {
		reasons = []string{gjson.Get(replies, "0.finish_reason").Str}
	}
	var finish record.Finish
	for _, reason := range reasons {
		if f := finishes[separators.Replace(strings.ToLower(reason))]; f != "" && finish != record.FinishTools {
			finish = f
		}
	}
	// Gemini models, and OpenAI's Responses API, say "stop" when they ask for tools.
	// A run's replies hold the requests of all its steps.
	if kind == record.KindModel && finish != record.FinishTools && v.asksForTools(replies) {
		return record.FinishTools
	}
	return finish
}

// toolRequestKeys are present on a model span only if the model asked for a tool.
var toolRequestKeys = []string{
	"llm.output_messages.0.message.tool_calls.0.tool_call.function.name",
	"llm.output_messages.1.message.tool_calls.0.tool_call.function.name",
	"gen_ai.completion.0.tool_calls.0.name",
}

func (v *view) asksForTools(replies string) bool {
	for _, key := range toolRequestKeys {
		if _, ok := v.attrs.Get(key); ok {
			return true
		}
	}
	// Quotes inside a JSON string are escaped, so an answer's text cannot match.
	for _, part := range []string{`"tool_call"`, `"functionCall":`, `"function_call":{`, `"function_call": {`} {
		if strings.Contains(replies, part) {
			return true
		}
	}
	return false
}

// joinDistinct joins texts with line breaks, skipping any that the result already contains.
func joinDistinct(texts ...string) string {
	joined := ""
	for _, text := range texts {
		if joined == "" {
			joined = text
		} else if !strings.Contains(joined, text) {
			joined += "\n" + text
		}
	}
	return joined
}
