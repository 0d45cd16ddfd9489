// Package document turns content, whether plain text or JSON, into one text
// that can be scanned in a single pass, and remembers where each part came from.
package document

import (
	"bytes"
	"sort"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A JSON member is laid out as its name, KeyEnd, its value and FieldEnd.
const (
	KeyEnd   = '\x1f'
	FieldEnd = '\x1e'
)

// Root is the path of a document as a whole.
const Root = "$"

const (
	// maxNesting bounds how often JSON inside a string is opened. Deeper levels
	// are scanned as plain text.
	maxNesting = 4
	// maxPathSteps bounds the cost of a path. The steps nearest the value are kept.
	maxPathSteps = 32
)

// Document is content with its escapes resolved.
type Document struct {
	Text   string
	Fields []Field
}

// Field is one JSON value. Its name is Text[Key:Start-1], if it has one, and a
// scalar's text is Text[Start:End]. Plain text is a single field.
type Field struct {
	Key, Start, End int32
	// Parent is the index of the enclosing field, or -1.
	Parent int32
	// Index is the position in an array, or -1.
	Index int32
	// Kind is the first character of a JSON value: '"', '0', '{', '[' and so on.
	Kind byte
}

// Read flattens JSON into a Document. Anything but a sequence of JSON values, such as truncated JSON, is taken as
// plain text.
func Read(text string) *Document {
	if opensJSON(text) {
		b := builder{text: make([]byte, 0, len(text)), fields: make([]Field, 0, min(len(text)/24+1, 1<<12))}
		if b.json([]byte(text), -1, 0) {
			return &Document{Text: string(b.text), Fields: b.fields}
		}
	}
	return Plain(text)
}

// Plain returns text as a Document of one field, without looking for JSON.
func Plain(text string) *Document {
	if strings.ContainsRune(text, '\\') || strings.ContainsRune(text, KeyEnd) || strings.ContainsRune(text, FieldEnd) {
		text = string(appendPlain(make([]byte, 0, len(text)), []byte(text)))
	}
	return &Document{Text: text, Fields: []Field{{End: int32(len(text)), Parent: -1, Index: -1, Kind: '"'}}}
}

func opensJSON[T string | []byte](text T) bool {
	for i := range len(text) {
		if c := text[i]; c > ' ' {
			return c == '{' || c == '[' || c == '"'
		}
	}
	return false
}

// Value returns the text of a string or a number, and "" for other fields.
func (d *Document) Value(f Field) string { return d.Text[f.Start:f.End] }

// Name returns a field's own name, or "" for an array's item or the root.
func (d *Document) Name(f Field) string {
	if f.Key == f.Start {
		return ""
	}
	return d.Text[f.Key : f.Start-1]
}

// Label returns a field's name, or that of the array which holds it.
func (d *Document) Label(f Field) string {
	if f.Index >= 0 && f.Parent >= 0 {
		f = d.Fields[f.Parent]
	}
	return d.Name(f)
}

// At returns the field that an offset in Text belongs to.
func (d *Document) At(offset int) Field {
	after := sort.Search(len(d.Fields), func(i int) bool { return int(d.Fields[i].Key) > offset })
	return d.Fields[max(after-1, 0)]
}

// Path returns a field's path, as in "content[0].text". Member names are untrusted, so show is called to render
// each one from its offsets in Text.
func (d *Document) Path(f Field, show func(start, end int) string) string {
	path := ""
	for steps := 0; f.Parent >= 0; f, steps = d.Fields[f.Parent], steps+1 {
		switch {
		case steps == maxPathSteps:
			return "…" + path
		case f.Index >= 0:
			path = "[" + strconv.Itoa(int(f.Index)) + "]" + path
		case f.Key < f.Start:
			path = "." + show(int(f.Key), int(f.Start)-1) + path
		}
	}
	if path == "" {
		return Root
	}
	return strings.TrimPrefix(path, ".")
}

type builder struct {
	text   []byte
	fields []Field
}

// open is an object or array that has not ended yet.
type open struct{ field, items int32 }

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// lenient accepts whatever a model would still read.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// json appends the values in data, or appends nothing and returns false.
func (b *builder) json(data []byte, parent int32, nesting int) bool {
	decoder := decoders.Get().(*jsontext.Decoder)
	decoder.Reset(bytes.NewBuffer(data), lenient...)
	text, fields := len(b.text), len(b.fields)
	ok := b.values(decoder, parent, nesting) && len(bytes.TrimSpace(data[decoder.InputOffset():])) == 0
	if !ok {
		b.text, b.fields = b.text[:text], b.fields[:fields]
	}
	decoder.Reset(bytes.NewBuffer(nil)) // A pooled decoder must not keep content alive.
	decoders.Put(decoder)
	return ok
}

func (b *builder) values(decoder *jsontext.Decoder, root int32, nesting int) bool {
	var stack []open
	key := int32(len(b.text))
	for named := false; ; {
		kind := decoder.PeekKind()
		var raw []byte
		var err error
		if kind == '"' || kind == '0' {
			raw, err = decoder.ReadValue()
		} else {
			_, err = decoder.ReadToken()
		}
		if err != nil {
			return len(stack) == 0
		}
		if kind == '}' || kind == ']' {
			// Inside a string, only a single object or array counts as JSON.
			if stack = stack[:len(stack)-1]; len(stack) == 0 && nesting > 0 {
				return true
			}
			continue
		}
		if !named {
			key = int32(len(b.text))
		}
		f := Field{Key: key, Parent: root, Index: -1, Kind: byte(kind)}
		if len(stack) > 0 {
			top := &stack[len(stack)-1]
			f.Parent = top.field
			if b.fields[top.field].Kind == '[' {
				f.Index = top.items
				top.items++
			} else if named = !named; named {
				b.text = append(appendPlain(b.text, unquote(raw)), KeyEnd)
				continue
			}
		}
		if kind == '{' || kind == '[' {
			stack = append(stack, open{field: int32(len(b.fields))})
		}
		b.value(f, raw, nesting)
	}
}

func (b *builder) value(f Field, raw []byte, nesting int) {
	f.Start = int32(len(b.text))
	f.End = f.Start
	self := len(b.fields)
	b.fields = append(b.fields, f)
	if f.Kind == '"' {
		raw = unquote(raw)
		if nesting < maxNesting && opensJSON(raw) && !bytes.HasPrefix(bytes.TrimSpace(raw), []byte{'"'}) {
			b.text = append(b.text, FieldEnd)
			if b.json(raw, int32(self), nesting+1) {
				return
			}
			b.text = b.text[:f.Start]
		}
	}
	b.text = appendPlain(b.text, raw)
	b.fields[self].End = int32(len(b.text))
	b.text = append(b.text, FieldEnd)
}

func unquote(raw []byte) []byte {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	// The only error left is invalid UTF-8, which is replaced.
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(raw)), raw)
	return text
}
