package dialect

import (
	"fmt"
	"hash/maphash"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
)

const (
	// A list beyond these limits would not fit a model's context.
	maxListBytes = 4 << 20
	maxListTools = 4096

	// A toolsetCache holds up to cachedLists lists, each of at most maxCachedBytes.
	cachedLists    = 256
	maxCachedBytes = 256 << 10
)

const definitionsKey = "gen_ai.tool.definitions"

// A listing is a list of definitions as a span holds it.
type listing struct {
	// source names the attribute, or is record.SourceList.
	source string
	server string
	// texts are JSON: each one a list, or a single definition.
	texts []string
}

// toolsetCache remembers converted lists, as one list comes on every model span.
type toolsetCache struct {
	seed  maphash.Seed // Random, so that nobody can prepare a collision.
	lists *lru.Cache[uint64, string]
}

func newToolsetCache() *toolsetCache {
	lists, _ := lru.New[uint64, string](cachedLists) // It fails only for a size below one.
	return &toolsetCache{seed: maphash.MakeSeed(), lists: lists}
}

func (c *toolsetCache) convert(l listing, h *quirks) string {
	var hash maphash.Hash
	hash.SetSeed(c.seed)
	maphash.WriteComparable(&hash, h)
	for _, text := range append([]string{l.source, l.server}, l.texts...) {
		maphash.WriteComparable(&hash, len(text))
		_, _ = hash.WriteString(text) // It never fails.
	}
	key := hash.Sum64()
	toolset, ok := c.lists.Get(key)
	if !ok {
		if toolset = l.convert(h); len(toolset) <= maxCachedBytes {
			c.lists.Add(key, toolset)
		}
	}
	return toolset
}

// listedDefinitions returns the JSON of the toolset that was offered to a model,
// or that an MCP server listed.
func (v *view) listedDefinitions(h *quirks, server string, fromServer bool) string {
	l := v.listing()
	if len(l.texts) == 0 {
		return ""
	}
	// Traceloop drops the schemas from a server's list, and Logfire rewrites it through its own types. Compared with
	// a lock, either would be mistaken for drift.
	if l.server = server; fromServer && l.source == definitionsKey {
		l.source = record.SourceList
	}
	return v.scope.reader.toolsets.convert(l, h)
}

func (v *view) listing() listing {
	if v.has(fDefinitions) {
		l := listing{source: v.keys[fDefinitions]}
		if value := v.values[fDefinitions]; value.Type() == pcommon.ValueTypeSlice {
			for _, item := range value.Slice().All() {
				l.texts = append(l.texts, textOf(item))
			}
		} else {
			l.texts = []string{textOf(value)}
		}
		return l
	}
	l := listing{source: "llm.tools"}
	for _, tool := range v.numbered("llm.tools.") {
		l.texts = append(l.texts, tool["tool.json_schema"])
	}
	if l.texts == nil {
		l.source = "llm.request.functions"
		for _, f := range v.numbered("llm.request.functions.") {
			l.texts = append(l.texts, definitionText(f["name"], f["description"], f["parameters"]+f["input_schema"]))
		}
	}
	return l
}

// ownDefinition returns the JSON of a toolset that holds the called tool alone.
func (v *view) ownDefinition(tool record.Tool) string {
	if tool.Name == "" || !v.has(fDescription) && !v.has(fSchema) {
		return ""
	}
	description, schema := v.text(fDescription), v.text(fSchema)
	// Some of OpenInference's instrumentations put the call's arguments in tool.parameters.
	// As a definition they would be stored verbatim, and drift with each call.
	if !validJSON(schema) || v.keys[fSchema] == "tool.parameters" &&
		(schema == v.text(fArguments) || !describesParameters(gjson.Parse(schema))) {
		schema = ""
	}
	// OpenInference's tool.json_schema is a whole definition.
	if whole := gjson.Get(schema, "function"); whole.Get("name").Exists() {
		description, schema = joinDistinct(description, whole.Get("description").Str), whole.Get("parameters").Raw
	}
	var sources []string
	if description != "" && v.has(fDescription) {
		sources = append(sources, v.keys[fDescription])
	}
	if schema != "" || sources == nil && description != "" {
		sources = append(sources, v.keys[fSchema])
	}
	if sources == nil {
		return ""
	}
	return marshal(record.Toolset{Definitions: []record.Definition{
		newDefinition(tool, strings.Join(sources, "+"), definitionText(v.name(fTool), description, schema)),
	}})
}

// describesParameters is true of a JSON Schema for an object, and of its properties alone.
func describesParameters(value gjson.Result) bool {
	if value.Get("type").Str == "object" || value.Get("properties").IsObject() || value.Get("function.parameters").IsObject() {
		return true
	}
	ok := value.IsObject() && len(value.Map()) > 0
	value.ForEach(func(_, property gjson.Result) bool {
		ok = ok && property.IsObject() && first(property, "type", "anyOf", "oneOf", "allOf", "$ref", "enum").Exists()
		return ok
	})
	return ok
}

func definitionText(name, description, schema string) string {
	text := `{"name":` + quote(name)
	if description != "" {
		text += `,"description":` + quote(description)
	}
	if validJSON(schema) {
		text += `,"inputSchema":` + schema
	}
	return text + "}"
}

func newDefinition(tool record.Tool, source, text string) record.Definition {
	tool.Name = safetext.Bound(tool.Name, spanattr.MaxNameBytes)
	tool.Server = safetext.Bound(tool.Server, spanattr.MaxNameBytes)
	return record.Definition{Tool: tool, Source: source, Text: text}
}

// convert returns the JSON of the listing's toolset, or "" if it defines nothing.
func (l listing) convert(h *quirks) string {
	refuse := func(format string, args ...any) string {
		return marshal(record.Toolset{Refused: l.source + " " + fmt.Sprintf(format, args...)})
	}
	size := 0
	for _, text := range l.texts {
		size += len(text)
	}
	if size > maxListBytes {
		return refuse("has %d bytes, and the limit is %d", size, maxListBytes)
	}
	c := converter{listing: l, quirks: h}
	for _, text := range l.texts {
		switch {
		case strings.TrimSpace(text) == "", isPlaceholder(text):
		case validJSON(text), startsJSON(text) && (cutJSON(text) || endsCut(text)):
			c.walk(gjson.Parse(text), "", 0)
		default:
			c.set.Refused = l.source + " is not JSON"
		}
	}
	if len(c.set.Definitions) > maxListTools {
		return refuse("has more than %d tools", maxListTools)
	}
	if c.set.Definitions == nil && c.set.Refused == "" {
		return ""
	}
	return marshal(c.set)
}

type converter struct {
	listing
	quirks *quirks
	set    record.Toolset
}

// listMembers are the JSON keys under which a request, a response or a tool group nests its definitions. A key
// that maps to true implies another definition format, and so is appended to the definition's Source.
var listMembers = map[string]bool{
	"tools": false, "function_tools": false, "config": false, "result": false, "root": false,
	"function": true, "functionDeclarations": true, "function_declarations": true, "toolSpec": true,
}

// mcpNames gives MCP's name for each member of a definition that a model reads.
var mcpNames = map[string]string{
	"name": "name", "title": "title", "description": "description", "annotations": "annotations",
	"inputSchema": "inputSchema", "input_schema": "inputSchema", "parameters": "inputSchema",
	"parametersJsonSchema": "inputSchema", "parameters_json_schema": "inputSchema",
	"outputSchema": "outputSchema", "output_schema": "outputSchema",
}

func (c *converter) walk(value gjson.Result, shape string, depth int) {
	const maxDepth = 6
	if depth > maxDepth || !value.IsObject() && !value.IsArray() {
		return
	}
	if value.IsObject() && value.Get("name").Type == gjson.String && !value.Get("function").IsObject() {
		c.define(value, shape)
		return
	}
	value.ForEach(func(key, item gjson.Result) bool {
		if named, leads := listMembers[key.Str]; named {
			c.walk(item, "#"+key.Str, depth+1)
		} else if leads || value.IsArray() {
			c.walk(item, shape, depth+1)
		}
		return len(c.set.Definitions) <= maxListTools
	})
}

func (c *converter) define(entry gjson.Result, shape string) {
	// The last entry of a truncated list would look like a changed definition.
	if !validJSON(entry.Raw) {
		return
	}
	tool := record.Tool{Server: c.server, Name: entry.Get("name").Str}
	if c.quirks.split != nil {
		tool = c.quirks.split(tool)
	}
	source, text := c.source, entry.Raw
	if source == record.SourceList && (shape != "" || entry.Get("type").Str == "function") {
		source = definitionsKey // It was rewritten for a model, and is not the server's entry.
	}
	if source != record.SourceList {
		var members []string
		entry.ForEach(func(key, item gjson.Result) bool {
			if name := mcpNames[key.Str]; name != "" && item.Type != gjson.Null {
				members = append(members, `"`+name+`":`+item.Raw)
			}
			return true
		})
		// A name alone is what is left when content capture is off.
		if len(members) < 2 {
			return
		}
		source, text = source+shape, "{"+strings.Join(members, ",")+"}"
	}
	c.set.Definitions = append(c.set.Definitions, newDefinition(tool, source, text))
}
