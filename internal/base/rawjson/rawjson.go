// Package rawjson edits JSON without decoding it, so that what is not edited
// keeps its order, its spelling and the precision of its numbers.
//
// Check untrusted text with Valid first. On invalid text the other functions
// do not fail, but what they return means nothing.
package rawjson

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Value is JSON text. It is nil where a member is absent.
type Value = []byte

// Member is a name and its value.
type Member struct {
	Name  string
	Value Value
}

// Object is the members of a JSON object, in order.
type Object []Member

// lenient accepts what JavaScript does: half of a surrogate pair, and a name used twice.
var lenient = []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}

// Valid reports whether data is one JSON value.
func Valid(data Value) bool { return jsontext.Value(data).IsValid(lenient...) }

// Unambiguous reports whether data is one JSON value in which no object uses a
// name twice. Parsers disagree on which of the two counts.
func Unambiguous(data Value) bool {
	return jsontext.Value(data).IsValid(jsontext.AllowInvalidUTF8(true))
}

// Kind tells the type of a value. It returns the first character, with '0' for a number and 0 for nothing.
func Kind(data Value) byte { return byte(jsontext.Value(data).Kind()) }

// stringEnd returns the offset after the string that starts at data[start].
func stringEnd(data Value, start int) int {
	for end := start + 1; ; {
		i := bytes.IndexByte(data[end:], '"')
		if i < 0 {
			return len(data)
		}
		end += i + 1
		before := data[start : end-1]
		if backslashes := len(before) - len(bytes.TrimRight(before, `\`)); backslashes%2 == 0 {
			return end
		}
	}
}

// children returns the values in an array, or the names and values in an object.
// They share data's memory. It does not use a decoder, which would validate the
// same text again at every level and so take a third of the guard's time for a call.
func children(data Value, kind byte) (values []Value, ok bool) {
	if Kind(data) != kind {
		return nil, false
	}
	start := bytes.IndexByte(data, kind) + 1
	for i, depth := start, 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			i = stringEnd(data, i) - 1
		case c == '{', c == '[':
			depth++
		case depth > 0 && (c == '}' || c == ']'):
			depth--
		case depth == 0 && (c == ',' || c == ':' || c == '}' || c == ']'):
			if value := bytes.TrimSpace(data[start:i]); len(value) > 0 {
				values = append(values, slices.Clip(value))
			}
			if start = i + 1; c == '}' || c == ']' {
				return values, true
			}
		}
	}
	return nil, false
}

// Parse returns the members of an object, and nil for anything else.
func Parse(data Value) Object {
	values, ok := children(data, '{')
	if !ok || len(values)%2 != 0 {
		return nil
	}
	object := make(Object, 0, len(values)/2)
	for pair := range slices.Chunk(values, 2) {
		object = append(object, Member{String(pair[0]), pair[1]})
	}
	return object
}

// Items returns the values in an array, and nil for anything else.
func Items(data Value) []Value {
	values, _ := children(data, '[')
	return values
}

// String returns the text of a string, and "" for anything else.
func String(data Value) string {
	if Kind(data) != '"' {
		return ""
	}
	if last := len(data) - 1; last > 0 && data[0] == '"' && data[last] == '"' && bytes.IndexByte(data, '\\') < 0 && utf8.Valid(data) {
		return string(data[1:last])
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(data)), data) // Invalid UTF-8 is replaced.
	return string(text)
}

// Quote returns text as a JSON string.
func Quote(text string) Value {
	quoted, _ := jsontext.AppendQuote(make([]byte, 0, len(text)+len(text)/8+2), text) // Invalid UTF-8 is replaced.
	return quoted
}

// Array returns the values as a JSON array.
func Array(values ...Value) Value {
	parts := append(make([]Value, 0, 2*len(values)+2), []byte("["))
	for i, value := range values {
		if i > 0 {
			parts = append(parts, []byte(","))
		}
		parts = append(parts, value)
	}
	return bytes.Join(append(parts, []byte("]")), nil)
}

// Canonical returns the same text for values that differ only in spacing,
// escapes and the order of names. Numbers keep their spelling.
func Canonical(data Value) string {
	value := jsontext.Value(bytes.Clone(data))
	if value.Canonicalize(jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false)) != nil {
		return string(data)
	}
	return string(value)
}

// Get returns the last value of that name, as most parsers would.
func (o Object) Get(name string) Value {
	for _, m := range slices.Backward(o) {
		if m.Name == name {
			return m.Value
		}
	}
	return nil
}

// String returns the text of a member that is a string.
func (o Object) String(name string) string { return String(o.Get(name)) }

// Object returns the members of a member that is an object.
func (o Object) Object(name string) Object { return Parse(o.Get(name)) }

// With returns a copy that has the value under that name. Members whose name differs only in case are removed,
// since some parsers match names case-insensitively.
func (o Object) With(name string, value Value) Object {
	at := slices.IndexFunc(o, func(m Member) bool { return strings.EqualFold(m.Name, name) })
	if at < 0 {
		at = len(o)
	}
	return slices.Insert(o.Without(name), at, Member{name, value})
}

// Without returns a copy without the named members. Names are compared case-insensitively.
func (o Object) Without(names ...string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(m Member) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(m.Name, name) })
	})
}

// JSON returns the object's text.
func (o Object) JSON() Value {
	size := 2
	for _, m := range o {
		size += len(m.Name) + len(m.Value) + 4
	}
	text := append(make([]byte, 0, size), '{')
	for i, m := range o {
		if i > 0 {
			text = append(text, ',')
		}
		text, _ = jsontext.AppendQuote(text, m.Name)
		text = append(append(text, ':'), m.Value...)
	}
	return append(text, '}')
}

// MapStrings returns data with every string in it, names included, put through edit.
func MapStrings(data Value, edit func(string) string) Value {
	out := make([]byte, 0, len(data))
	for {
		start := bytes.IndexByte(data, '"')
		if start < 0 {
			return append(out, data...)
		}
		end := stringEnd(data, start)
		quoted := data[start:end]
		text := String(quoted)
		if edited := edit(text); edited != text {
			quoted = Quote(edited)
		}
		out, data = append(append(out, data[:start]...), quoted...), data[end:]
	}
}
