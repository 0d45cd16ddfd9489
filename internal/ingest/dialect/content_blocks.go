package dialect

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

var blockTypes = []string{"text", "image", "audio", "resource", "resource_link"}

// bookkeeping names members that are scanned, but are no part of a result's size.
var bookkeeping = []string{"_meta", "meta", "annotations", "id", "mimeType", "resultType"}

func isBlocks(value gjson.Result) bool {
	ok := value.IsArray()
	if ok {
		value.ForEach(func(_, block gjson.Result) bool {
			ok = slices.Contains(blockTypes, block.Get("type").Str)
			return ok
		})
	}
	return ok
}

// toolResult unwraps MCP's CallToolResult, or a bare list of its content blocks.
func toolResult(p *payload, value gjson.Result) {
	if isBlocks(value) && value.Get("0").Exists() {
		p.setBlocks(value, gjson.Result{})
	} else if content := value.Get("content"); value.IsObject() && isBlocks(content) {
		p.setBlocks(content, value)
	}
}

// A resultText collects the text of a result's parts, and their size.
type resultText struct {
	texts []string
	size  int
}

func (g *resultText) add(text string, size int) {
	if g.size += size; text != "" {
		g.texts = append(g.texts, text)
	}
}

// addMember keeps a member that has no known meaning, as the model may read it.
func (g *resultText) addMember(key, value gjson.Result) {
	text, size := key.Raw+":"+value.Raw, 0
	if !slices.Contains(bookkeeping, key.Str) {
		size = len(text)
	}
	g.add(text, size)
}

func (g *resultText) addBlock(block gjson.Result) {
	if !block.IsObject() {
		g.add(block.Raw, len(block.Raw))
		return
	}
	binary := slices.Contains([]string{"image", "audio"}, block.Get("type").Str)
	block.ForEach(func(key, item gjson.Result) bool {
		switch {
		case item.Type == gjson.Null, key.Str == "type" && slices.Contains(blockTypes, item.Str):
		case key.Str == "data" && binary && item.Type == gjson.String && !strings.Contains(item.Str, " "):
			g.size += len(item.Str)
		case key.Str == "text", key.Str == "json", key.Str == "resource":
			g.add(item.String(), len(item.String()))
		default:
			g.addMember(key, item)
		}
		return true
	})
}

// addStructured adds structuredContent, which usually repeats the text. It counts towards the size only if there
// is no other content, or it is too large to be a quoted copy of that content.
func (g *resultText) addStructured(raw string) {
	const wrapping = 64
	switch {
	case len(g.texts) == 1 && g.texts[0] == raw:
	case g.size == 0, len(raw) > 2*g.size+wrapping:
		g.add(raw, len(raw))
	default:
		g.add(raw, 0)
	}
}

// setBlocks sets the payload to the text of a list of content blocks, followed by the other members of result,
// which may be empty.
func (p *payload) setBlocks(blocks, result gjson.Result) {
	var g resultText
	blocks.ForEach(func(_, block gjson.Result) bool {
		g.addBlock(block)
		return true
	})
	result.ForEach(func(key, item gjson.Result) bool {
		switch {
		case item.Type == gjson.Null, key.Str == "content" && item.Index == blocks.Index:
		case key.Str == "resultType" && item.Str == "complete":
		case item.IsBool() && (key.Str == "isError" || key.Str == "is_error"):
			p.failed = p.failed || item.Bool()
		case key.Str == "structuredContent", key.Str == "structured_content":
			g.addStructured(item.Raw)
		default:
			g.addMember(key, item)
		}
		return true
	})
	p.text, p.isJSON = strings.Join(g.texts, "\n"), false
	p.unseen = g.size - len(p.text)
}
