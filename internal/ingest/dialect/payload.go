package dialect

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A payload is a call's arguments or result while the instrumentation's JSON wrappers are being removed.
//
// A hostile tool can return something that looks like a wrapper. So each envelope is applied once, only in the
// dialect that adds that wrapper, and toolResult, which applies to every dialect, keeps all the text that it
// finds.
type payload struct {
	text  string
	shown bool
	// isJSON is true while text is valid JSON that may be unwrapped further.
	isJSON bool
	// cut means that the telemetry holds only part of the value.
	cut bool
	// unseen corrects len(text) to the value's size: up for images, and down
	// for text that is kept only to be scanned.
	unseen int
	// failed means that the wrapping marks the result as an error.
	failed bool

	view *view
}

// An envelope takes one layer of wrapping off a JSON payload, if it is there.
type envelope func(p *payload, value gjson.Result)

func (v *view) payload(f field, h *quirks, envelopes []envelope) payload {
	p := payload{text: v.text(f), shown: v.has(f), view: v}
	if !p.shown {
		return p
	}
	if startsJSON(p.text) {
		if p.isJSON = validJSON(p.text); p.isJSON {
			p.set(gjson.Parse(p.text))
		} else if p.cut = cutJSON(p.text); p.cut && p.text[0] == '"' {
			p.text = gjson.Parse(p.text + `"`).Str
		}
	}
	for _, e := range envelopes {
		p.open(e)
	}
	if isPlaceholder(p.text) {
		return payload{failed: p.failed}
	}
	// A tool could fake a truncation note or a Logfire placeholder, to hide its result's size. So each counts only
	// where the instrumentation is known to write it.
	p.cut = p.cut || h.notesCuts && endsCut(p.text) || v.attr("logfire.scrubbed") != "" && strings.Contains(p.text, scrubbed)
	return p
}

func (p *payload) open(e envelope) {
	if p.isJSON {
		e(p, gjson.Parse(p.text))
	}
}

// set makes value the payload. A string loses its quotes.
func (p *payload) set(value gjson.Result) {
	if p.isJSON = value.Type != gjson.String; p.isJSON {
		p.text = value.Raw
	} else {
		p.text = value.Str
	}
}

// compact removes the indentation that some dialects give to arguments.
func (p *payload) compact() {
	var b bytes.Buffer
	if strings.ContainsAny(p.text, " \n") && startsJSON(p.text) && json.Compact(&b, []byte(p.text)) == nil {
		p.text = b.String()
	}
}

func startsJSON(s string) bool {
	s = strings.TrimLeft(s, " \t\r\n")
	return s != "" && (s[0] == '{' || s[0] == '[' || s[0] == '"')
}

// validJSON uses the standard library because it bounds nesting, and gjson's
// own check would let a hostile value exhaust the stack.
func validJSON(s string) bool { return json.Valid([]byte(s)) }

// cutJSON reports whether s is a truncated prefix of valid JSON, which is what an SDK's limit on attribute length
// leaves.
func cutJSON(s string) bool {
	const shortestLimit = 32
	if len(s) < shortestLimit {
		return false
	}
	s = strings.TrimRight(s, ".…")
	err := json.NewDecoder(strings.NewReader(s)).Decode(new(json.RawMessage))
	return errors.Is(err, io.ErrUnexpectedEOF)
}

// cutMark matches the notes that instrumentations leave at the end of a cut value.
var cutMark = regexp.MustCompile(`(?i)[\[<(][^\[<(]*\btruncated\b[^\[<(]*[\]>)]\s*$`)

func endsCut(s string) bool {
	const longestMark = 80
	tail := strings.TrimSpace(s[max(0, len(s)-longestMark):])
	// The bracket that closes a JSON array is no such note.
	return tail != "" && strings.ContainsAny(tail[len(tail)-1:], "]>)") &&
		!strings.Contains(cutMark.FindString(tail), `"`) && cutMark.MatchString(tail)
}

// only reports whether value is an object with no keys but the given ones, each once.
func only(value gjson.Result, keys ...string) bool {
	ok, seen := value.IsObject(), 0
	if ok {
		value.ForEach(func(key, _ gjson.Result) bool {
			i := slices.Index(keys, key.Str)
			if ok = i >= 0 && seen&(1<<i) == 0; ok {
				seen |= 1 << i
			}
			return ok
		})
	}
	return ok
}

// member returns an envelope for an object that holds the payload under key,
// with nothing beside it but the other keys.
func member(key string, others ...string) envelope {
	all := append([]string{key}, others...)
	return func(p *payload, value gjson.Result) {
		if inner := value.Get(key); inner.Exists() && only(value, all...) {
			p.set(inner)
		}
	}
}

// traceloopArguments unwraps {args, kwargs} from a decorator, {tool_name, arguments} from MCP, and {input_str,
// inputs} from LangChain in Python.
func traceloopArguments(p *payload, value gjson.Result) {
	switch args, kwargs := value.Get("args"), value.Get("kwargs"); {
	case value.Get("input_str").Exists() && p.view.langChain():
		p.set(first(value, "inputs", "input_str"))
	case !only(value, "args", "kwargs"):
		member("arguments", "tool_name")(p, value)
	case args.Get("#").Int() == 0 && kwargs.Exists():
		p.set(kwargs)
	case args.Get("#").Int() == 1 && len(kwargs.Map()) == 0:
		p.set(args.Get("0"))
	}
}

// traceloopMCPResult unwraps {result, is_error}.
func traceloopMCPResult(p *payload, value gjson.Result) {
	if strings.Contains(p.view.scope.name, "mcp") {
		p.failed = value.Get("is_error").Bool()
		member("result", "is_error")(p, value)
	}
}

// langChainResult unwraps a serialised ToolMessage. It also takes from it the call's id and the tool's name, which
// the span itself may lack.
func langChainResult(p *payload, value gjson.Result) {
	if !p.view.langChain() {
		return
	}
	if member("output", "kwargs")(p, value); !p.isJSON {
		return
	}
	message := gjson.Parse(p.text)
	// A LangGraph tool may return its message inside a Command.
	for _, path := range []string{"update.messages.0", "kwargs", "data"} {
		if inner := message.Get(path); inner.IsObject() && !message.Get("tool_call_id").Exists() {
			message = inner
		}
	}
	if id, content := message.Get("tool_call_id"), message.Get("content"); id.Exists() && content.Exists() {
		p.view.suggest(fCallID, id.Str)
		p.view.suggest(fTool, message.Get("name").Str)
		p.failed = message.Get("status").Str == "error"
		p.set(content)
	}
}

// openAIAgentsResult unwraps a lone MCP text block, which the OpenAI Agents SDK reports without its list.
func openAIAgentsResult(p *payload, value gjson.Result) {
	if p.view.openAIAgents() && value.Get("type").Str == "text" {
		member("text", "type")(p, value)
	}
}

// mcpRequest extracts the arguments from a whole tools/call request, or from its params.
func mcpRequest(p *payload, value gjson.Result) {
	params := first(value, "params", "root.params", "@this")
	p.view.suggest(fTool, params.Get("name").Str)
	if arguments := params.Get("arguments"); arguments.IsObject() {
		p.set(arguments)
	} else {
		*p = payload{view: p.view}
	}
}

// strandsResult unwraps a list of {text} and {json} blocks.
func strandsResult(p *payload, value gjson.Result) {
	if value.IsObject() && only(value, "toolUseId", "status", "content") {
		value = value.Get("content")
	}
	if value.IsArray() {
		p.setBlocks(value, gjson.Result{})
	}
}

// first returns the first of the paths that holds something other than null.
func first(value gjson.Result, paths ...string) gjson.Result {
	for _, path := range paths {
		found := value
		if path != "@this" {
			found = value.Get(path)
		}
		if found.Type != gjson.Null {
			return found
		}
	}
	return gjson.Result{}
}
