package returns

import (
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
)

// A byteBudget counts down the bytes that a result may still take, and shortens what does not fit.
type byteBudget struct {
	left int
	cut  bool
	// marker ends a string that was cut.
	marker string
}

func (a *byteBudget) text(text string) string {
	left := max(a.left, 0)
	a.left -= len(text)
	if len(text) <= left {
		return text
	}
	a.cut = true
	return strings.ToValidUTF8(text[:left], "") + a.marker
}

// value cuts long strings, and drops what follows in arrays and objects. Short
// members of an object may go a little over the budget, since a schema may require them.
func (a *byteBudget) value(value []byte, depth int) []byte {
	const short, slack, deepest = 64, 4096, 32
	kind := rawjson.Kind(value)
	switch {
	case len(value) <= max(a.left, short):
		a.left -= len(value)
		return value
	case kind == '"':
		return rawjson.Quote(a.text(rawjson.String(value)))
	case kind == '[' && depth < deepest:
		var kept []rawjson.Value
		for _, item := range rawjson.Items(value) {
			if a.left--; a.left < 0 {
				a.cut = true
				break
			}
			kept = append(kept, a.value(item, depth+1))
		}
		return rawjson.Array(kept...)
	case kind == '{' && depth < deepest:
		var kept rawjson.Object
		for _, m := range rawjson.Parse(value) {
			if a.left -= len(m.Name) + len(`"":,`); a.left < -slack {
				a.cut = true
				break
			}
			before := a.left
			kept = append(kept, rawjson.Member{Name: m.Name, Value: a.value(m.Value, depth+1)})
			a.left = max(a.left, min(before, 0)-short)
		}
		return kept.JSON()
	}
	a.cut = true
	return []byte("null")
}

// cut truncates a result's text and its structured content, each to limit bytes.
func cut(object rawjson.Object, limit int, marker string) (_ rawjson.Object, changed bool) {
	prose, data := &byteBudget{left: limit, marker: marker}, &byteBudget{left: limit, marker: marker}
	shorten := visitor{text: prose.text, other: func(value []byte) []byte { return prose.value(value, 0) }}
	object = slices.Clone(object)
	for i, m := range object {
		switch {
		case m.Name == structured:
			object[i].Value = data.value(m.Value, 0)
		case slices.Contains(containers, m.Name) && rawjson.Kind(m.Value) == '[':
			var kept []rawjson.Value
			for _, block := range rawjson.Items(m.Value) {
				if prose.left < 0 {
					prose.cut = true
					break
				}
				kept = append(kept, shorten.block(block, 0))
			}
			object[i].Value = rawjson.Array(kept...)
		default:
			object[i] = walk(object[i:i+1], shorten)[0]
		}
	}
	return object, prose.cut || data.cut
}
