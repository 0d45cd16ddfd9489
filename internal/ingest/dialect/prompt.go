package dialect

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A prompt collects what the user and the operator told the model. It must
// never take in a tool's result or the model's own words: whatever is in the
// prompt counts as something that the user asked for.
type prompt struct {
	texts []string
	// tagged is true once a message with a role was seen, whoever's it was.
	tagged bool
}

// promptRoles are the user's and the operator's roles, with LangChain's classes for them.
var promptRoles = map[string]bool{
	"user": true, "human": true, "system": true, "developer": true, "HumanMessage": true, "SystemMessage": true,
}

var otherRoles = map[string]bool{"assistant": true, "ai": true, "tool": true, "function": true, "model": true}

// promptMembers are the members of a request that may lead to its prompt.
var promptMembers = map[string]bool{
	"messages": true, "contents": true, "input": true, "inputs": true, "args": true, "kwargs": true, "config": true,
	"prompt": true, "system": true, "instructions": true, "system_instruction": true, "systemInstruction": true,
}

// maxPromptDepth is deeper than any dialect nests its messages.
const maxPromptDepth = 6

func (v *view) prompt(kind record.Kind) string {
	var p prompt
	p.add(v.text(fPrompt))
	// An inner chain's input is the output of the step before it.
	if kind == record.KindChain && !v.parentless() {
		return p.String()
	}
	before := len(p.texts)
	if kind == record.KindModel && !v.isEvent() {
		p.addFlattened(v)
	}
	if input := v.text(fMessages); len(p.texts) == before && input != "" {
		if startsJSON(input) {
			p.addMessages(gjson.Parse(input), 0)
		}
		// A run's input is the user's, whatever its shape. A model's input as
		// plain text may have tool results pasted into it.
		if len(p.texts) == before && !p.tagged && kind != record.KindModel && input != "{}" {
			p.add(input)
		}
	}
	if !v.isEvent() {
		for _, event := range v.span.Events().All() {
			if event.Name() == "gen_ai.user.message" || event.Name() == "gen_ai.system.message" {
				p.addContent(attr(event.Attributes(), "content"))
			}
		}
	}
	// A system prompt alone would be mistaken for a prompt in which the user asked for nothing.
	if len(p.texts) > 0 {
		p.addContent(v.text(fSystem))
	}
	return p.String()
}

func (p *prompt) String() string { return strings.Join(p.texts, "\n") }

func (p *prompt) add(text string) {
	if text != "" && !isPlaceholder(text) {
		p.texts = append(p.texts, text)
	}
}

// addContent adds one message's content: plain text, or the JSON of its parts.
func (p *prompt) addContent(content string) {
	parts := gjson.Parse(content)
	if startsJSON(content) && (parts.Get("0").IsObject() || parts.Get("parts").IsArray() || parts.Type == gjson.String && validJSON(content)) {
		p.addParts(parts)
	} else {
		p.add(content)
	}
}

// relayed is the prefix of the user message in which Google ADK passes on what another agent and its tools said.
const relayed = "For context:"

func (p *prompt) addParts(parts gjson.Result) {
	if parts.IsObject() {
		parts = first(parts, "parts", "text")
	}
	if !parts.IsArray() {
		p.add(parts.Str)
		return
	}
	parts.ForEach(func(_, part gjson.Result) bool {
		text := part.Str
		// Anthropic, Bedrock and Gemini put tool results in user messages, as
		// parts of another type or with no text of their own.
		switch part.Get("type").Str {
		case "text", "input_text", "textBlock":
			text = first(part, "text", "content").Str
		case "":
			text += part.Get("text").Str
		}
		if strings.HasPrefix(text, relayed) {
			return false
		}
		p.add(text)
		return true
	})
}

// addMessages finds the user and system messages in a request and adds their text. It accepts truncated JSON.
func (p *prompt) addMessages(value gjson.Result, depth int) {
	switch role := roleOf(value); {
	case depth > maxPromptDepth:
	case role != "":
		p.tagged = true
		if promptRoles[role] {
			p.addParts(first(value, "parts", "content", "kwargs.content", "data.content", "1"))
		}
	case value.IsArray():
		value.ForEach(func(_, item gjson.Result) bool {
			p.addMessages(item, depth+1)
			return true
		})
	case value.Get("type").Str == "text":
		p.add(value.Get("text").Str)
	case value.IsObject():
		value.ForEach(func(key, item gjson.Result) bool {
			if promptMembers[key.Str] {
				p.addMessages(item, depth+1)
			}
			return true
		})
	default:
		p.add(value.Str)
	}
}

// roleOf returns the role of a message, or "" for anything else.
func roleOf(value gjson.Result) string {
	known := func(role string) string {
		if promptRoles[role] || otherRoles[role] {
			return role
		}
		return ""
	}
	switch {
	case value.IsArray(): // LangChain's ("user", "text") pair
		return known(value.Get("0").Str)
	case !value.IsObject():
		return ""
	}
	if role := value.Get("role").Str; role != "" {
		return role
	}
	if value.Get("lc").Exists() {
		if path := value.Get("id").Array(); len(path) > 0 {
			return path[len(path)-1].Str
		}
	}
	return known(value.Get("type").Str)
}

// addFlattened reads messages that are spread over numbered keys.
func (p *prompt) addFlattened(v *view) {
	for _, prefix := range []string{"llm.input_messages.", "gen_ai.prompt."} {
		for _, message := range v.numbered(prefix) {
			role := message["message.role"] + message["role"]
			p.tagged = p.tagged || role != ""
			if !promptRoles[role] || message["message.tool_call_id"]+message["tool_call_id"] != "" {
				continue
			}
			p.addContent(message["message.content"] + message["content"])
			for i := 0; i < len(message); i++ {
				p.add(message["message.contents."+strconv.Itoa(i)+".message_content.text"])
			}
		}
	}
}

// numbered gathers the attributes named PREFIX N "." REST into one map of REST
// for each N, in order.
func (v *view) numbered(prefix string) []map[string]string {
	var groups map[int]map[string]string
	for key, value := range v.attrs.All() {
		key, ok := strings.CutPrefix(key, prefix)
		if !ok || !isContent(value) {
			continue
		}
		number, rest, _ := strings.Cut(key, ".")
		n, err := strconv.Atoi(number)
		if err != nil {
			continue
		}
		if groups == nil {
			groups = map[int]map[string]string{}
		}
		if groups[n] == nil {
			groups[n] = map[string]string{}
		}
		groups[n][rest] = textOf(value)
	}
	if groups == nil {
		return nil
	}
	ordered := make([]map[string]string, 0, len(groups))
	for _, n := range slices.Sorted(maps.Keys(groups)) {
		ordered = append(ordered, groups[n])
	}
	return ordered
}
