package schema

import (
	"slices"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
)

// The keywords that constrain a value, by what they hold. Any other is prose, or could be.
var (
	holdSchemas = []string{
		"items", "prefixItems", "additionalItems", "additionalProperties", "propertyNames", "contains",
		"allOf", "anyOf", "oneOf", "not", "if", "then", "else",
	}
	holdNamedSchemas = []string{"properties", "patternProperties", "$defs", "definitions"}
	holdValues       = []string{
		"$schema", "$ref", "type", "required", "enum", "const", "format", "pattern", "multipleOf", "uniqueItems",
		"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength",
		"minItems", "maxItems", "minProperties", "maxProperties", "x-mcp-header",
	}
)

// Strip returns a schema without descriptions, titles, examples, defaults or unknown keywords.
func Strip(schema []byte) []byte {
	if rawjson.Kind(schema) == '[' {
		items := rawjson.Items(schema)
		for i := range items {
			items[i] = Strip(items[i])
		}
		return rawjson.Array(items...)
	}
	if rawjson.Kind(schema) != '{' {
		return schema
	}
	var kept rawjson.Object
	for _, m := range rawjson.Parse(schema) {
		switch {
		case slices.Contains(holdSchemas, m.Name):
			m.Value = Strip(m.Value)
		case slices.Contains(holdNamedSchemas, m.Name):
			named := rawjson.Parse(m.Value)
			for i := range named {
				named[i].Value = Strip(named[i].Value)
			}
			m.Value = named.JSON()
		case !slices.Contains(holdValues, m.Name):
			continue
		}
		kept = append(kept, m)
	}
	return kept.JSON()
}
