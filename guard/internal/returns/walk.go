package returns

import (
	"encoding/base64"
	"regexp"
	"slices"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
)

// visitor is called for each part of a result. A nil function leaves its parts alone.
type visitor struct {
	// text gets the text of a block or a resource.
	text func(string) string
	// binary gets an image, a sound or a blob.
	binary func([]byte)
	// other gets any other value that a client may show to a model.
	other func([]byte) []byte
	// readOnly skips re-encoding the result, for a visitor that edits nothing.
	readOnly bool
}

var (
	// containers are the names of the JSON members that hold a result's content blocks.
	containers = []string{"content", "contents", "messages", "resource"}
	// labels are members that only the client reads. They are skipped if their value is a single word, which matches label.
	labels = []string{"type", "mimeType", "role", "isError", "resultType", "ttlMs", "cacheScope", "code"}
	label  = regexp.MustCompile(`^"?[\w.+/-]{0,80}"?$`)
)

// maxNesting is deeper than any block that the protocol defines.
const maxNesting = 4

func walk(result rawjson.Object, v visitor) rawjson.Object { return v.object(result, 0) }

func (v visitor) object(object rawjson.Object, depth int) rawjson.Object {
	object = slices.Clone(object)
	for i, m := range object {
		kind := rawjson.Kind(m.Value)
		switch {
		case m.Name == "_meta", slices.Contains(labels, m.Name) && label.Match(m.Value):
		case m.Name == "text" && kind == '"':
			if v.text != nil {
				text := rawjson.String(m.Value)
				if edited := v.text(text); edited != text {
					object[i].Value = rawjson.Quote(edited)
				}
			}
		case (m.Name == "data" || m.Name == "blob") && depth > 0 && isBase64(m.Value):
			if v.binary != nil {
				v.binary(m.Value)
			}
		case slices.Contains(containers, m.Name) && depth < maxNesting && kind == '[':
			items := rawjson.Items(m.Value)
			for j := range items {
				items[j] = v.block(items[j], depth)
			}
			if !v.readOnly {
				object[i].Value = rawjson.Array(items...)
			}
		case slices.Contains(containers, m.Name) && depth < maxNesting:
			object[i].Value = v.block(m.Value, depth)
		case v.other != nil:
			object[i].Value = v.other(m.Value)
		}
	}
	return object
}

func (v visitor) block(value []byte, depth int) []byte {
	if block := rawjson.Parse(value); block != nil {
		if block = v.object(block, depth+1); v.readOnly {
			return value
		}
		return block.JSON()
	}
	if v.other != nil {
		return v.other(value)
	}
	return value
}

func isBase64(value []byte) bool {
	if rawjson.Kind(value) != '"' {
		return false
	}
	_, err := base64.StdEncoding.DecodeString(rawjson.String(value))
	return err == nil
}

var (
	isNumber       = regexp.MustCompile(`^-?\d[\d.]*$`)
	stringOrNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*`)
)

// editValues puts every string that a model may read through edit, and the numbers too if asked: one that is edited
// becomes a string. Text that is JSON is edited value by value, so that it stays JSON.
func editValues(result rawjson.Object, edit func(string) string, numbers bool) rawjson.Object {
	var nested func(depth int) func(string) string
	inJSON := func(data []byte, depth int) []byte {
		if data = rawjson.MapStrings(data, nested(depth)); !numbers {
			return data
		}
		return stringOrNumber.ReplaceAllFunc(data, func(value []byte) []byte {
			if value[0] != '"' {
				if edited := edit(string(value)); edited != string(value) {
					return rawjson.Quote(edited)
				}
			}
			return value
		})
	}
	nested = func(depth int) func(string) string {
		return func(text string) string {
			if kind := rawjson.Kind([]byte(text)); depth < maxNesting && (kind == '{' || kind == '[') && rawjson.Valid([]byte(text)) {
				return string(inJSON([]byte(text), depth+1))
			}
			return edit(text)
		}
	}
	return walk(result, visitor{text: nested(0), other: func(value []byte) []byte { return inJSON(value, 0) }})
}
