// Package returns inspects and cleans what a server hands to a model: a tool's
// result, a resource, a prompt or an error.
package returns

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/guard/internal/schema"
	"github.com/toolvigil/toolvigil/guard/internal/writeback"
	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Tokens estimates the tokens in so many bytes.
func Tokens(bytes int) int64 { return int64(bytes+record.BytesPerToken-1) / record.BytesPerToken }

const structured = "structuredContent"

// A Return is a result that has been parsed and scanned for secrets and prompt injection.
type Return struct {
	flattened
	// Hits are the scanner's findings that flag the result, and Failed says that it is a tool's error.
	Hits   []scan.Finding
	Failed bool
	// Secrets lists each secret once. Distinctive leaves out those that are ordinary words, such as the password
	// "postgres", which are secrets only where a name says so.
	Secrets, Distinctive []string

	object  rawjson.Object
	secrets func(string) []sensitive.Match
	// words holds the secrets that are ordinary words, by the name of the JSON member that holds them, or else by "".
	words map[string][]string
}

// flattened is the text of all of a result's parts together, as a model reads it.
type flattened struct {
	// Text is all that a model could read of it, and Document is the same with its escapes resolved.
	Text     string
	Document *document.Document
	// Bytes is its size, in which structured content does not count beside the
	// text that repeats it. TextBytes leaves out images and other binary data.
	Bytes, TextBytes int
	// repeats is set if the structured content only repeats the text.
	repeats bool
}

// Inspect reads a result, which is a JSON object.
func Inspect(result []byte, secrets func(string) []sensitive.Match) *Return {
	r := &Return{object: rawjson.Parse(result), secrets: secrets}
	r.flattened, r.Failed = flatten(r.object), string(r.object.Get("isError")) == "true"
	found := secrets(r.Document.Text)
	r.noteSecrets(found)
	r.Hits = slices.DeleteFunc(scan.Return(r.Document, found), func(f scan.Finding) bool { return !f.Flags })
	return r
}

func flatten(object rawjson.Object) (l flattened) {
	var texts, others []string
	var prose, binary int
	walk(object, visitor{
		readOnly: true,
		text:     func(text string) string { texts, prose = append(texts, text), prose+len(text); return text },
		binary:   func(value []byte) { binary += len(value) },
		other:    func(value []byte) []byte { others = append(others, string(value)); return value },
	})
	data := len(object.Get(structured))
	for _, other := range others {
		prose += len(other)
	}
	l.TextBytes = max(prose-data, data)
	l.Bytes = l.TextBytes + binary

	// Structured content that only repeats the text is scanned once, and counts once.
	if len(texts) == 1 && data > 0 {
		copied, fields := string(object.Get(structured)), object.Object(structured)
		l.repeats = copied == texts[0] || len(fields) == 1 && len(fields[0].Name) < 16 && rawjson.String(fields[0].Value) == texts[0]
		if l.repeats {
			others = slices.DeleteFunc(others, func(other string) bool { return other == copied })
		}
	}
	parts := append(texts, others...)
	if l.Text = strings.Join(parts, "\n"); len(parts) <= 1 {
		l.Document = document.Read(l.Text)
		return l
	}
	// The parts are scanned as one document, so that an injection split across two blocks is found.
	var quoted []rawjson.Value
	for _, part := range parts {
		quoted = append(quoted, rawjson.Quote(part))
	}
	l.Document = document.Read(string(rawjson.Array(quoted...)))
	return l
}

// Rules returns the ids of the scanner rules that flagged the result, without repeats.
func (r *Return) Rules() []string {
	var rules []string
	for _, f := range r.Hits {
		if !slices.Contains(rules, f.Rule) {
			rules = append(rules, f.Rule)
		}
	}
	return rules
}

// Options say how to clean a return.
type Options struct {
	// Pinned is the output schema in the tool's definition. Own is the tool's output_schema in the policy.
	Pinned, Own *schema.Schema
	MaxTokens   int64
	Neutralise  bool
	Mask        bool
	// Source is the tool named in the untrusted-data tags (the envelope) around the text. If it is "", no tags are
	// added.
	Source string
	// ID goes into every placeholder, marker, notice and envelope.
	ID string
}

// Cleaned is a return as the model may see it.
type Cleaned struct {
	JSON []byte
	// Broken says how the result breaks its schema. JSON is nil if it does.
	Broken error
	Cut    bool
	// Changes says what was done, apart from the envelope.
	Changes []string
	// Hidden holds the text before and after each step that hid some of it: masking and neutralising, then
	// truncation.
	Hidden []writeback.Change
}

// Clean applies the schema, masks secrets, removes injected instructions, truncates and adds the envelope, in that
// order. A client that would have accepted the server's result accepts the cleaned one.
func (r *Return) Clean(o Options) (c Cleaned) {
	object := r.object
	// An answer that only names an MCP task has no content to check yet: its result is fetched later.
	handle := object.Get("content") == nil && object.Get(structured) == nil && (object.Get("task") != nil || object.Get("taskId") != nil)
	id := markerID(o.ID)
	var notices []string
	if !r.Failed && !handle && (o.Own != nil || o.Pinned != nil) {
		var fields, blocks int
		if object, fields, blocks, c.Broken = conform(object, o); c.Broken != nil {
			return c
		}
		const partial = "this result is not whole. "
		if fields > 0 {
			c.Changes = append(c.Changes, fmt.Sprintf("undeclared fields dropped: %d", fields))
			// The notice gives only a count, since the fields' names are the server's own text and may hold an injection.
			notices = append(notices, id.note(partial+"Fields dropped, as its schema does not declare them: %d.", fields))
		}
		if blocks > 0 {
			c.Changes = append(c.Changes, fmt.Sprintf("blocks dropped: %d", blocks))
			notices = append(notices, id.note(partial+"Blocks dropped, as its schema does not describe them: %d.", blocks))
		}
	}
	conforming, edits := object, len(c.Changes)
	noteHidden := func(before rawjson.Object, cut bool) {
		whole, after := flatten(before), object
		if whole.repeats {
			after = after.Without(structured) // The two copies are cut at different places, and would count twice.
		}
		c.Hidden = append(c.Hidden, writeback.Change{Whole: whole.Document, Shown: flatten(after).Document, ID: o.ID, Cut: cut})
	}
	if o.Mask && len(r.Secrets) > 0 {
		object = editValues(object, r.mask(id), slices.ContainsFunc(r.Secrets, isNumber.MatchString))
		c.Changes = append(c.Changes, fmt.Sprintf("secrets masked: %d", len(r.Secrets)))
	}
	if o.Neutralise && len(r.Hits) > 0 {
		object = r.neutralise(object, id.note("removed text that tried to give orders"))
		c.Changes = append(c.Changes, fmt.Sprintf("passages neutralised: %d", len(r.Hits)))
	}
	if len(c.Changes) > edits {
		noteHidden(conforming, false)
	}
	if uncut, limit := object, int(o.MaxTokens*record.BytesPerToken); r.TextBytes > limit {
		if object, c.Cut = cut(object, limit, id.note("cut")); c.Cut {
			noteHidden(uncut, true)
			c.Changes = append(c.Changes, fmt.Sprintf("cut at %d tokens", o.MaxTokens))
			notices = append(notices,
				id.note("this result was cut from %d bytes to about %d. Ask for less, or for the next part.", r.TextBytes, limit))
		}
	}
	// Clients refuse structured content that breaks the schema, but take an error without any.
	if data := object.Get(structured); string(data) != string(conforming.Get(structured)) && o.Pinned.Check(data) != nil {
		notices = append(notices,
			id.note("the call ran, but its structured content was left out: once cleaned, it no longer fitted its schema."))
		content := rawjson.Array(rawjson.Items(object.Get("content"))...)
		object = object.Without(structured).With("content", content).With("isError", []byte("true"))
	}
	if o.Source != "" {
		object = walk(object, visitor{text: envelope(o.Source, id)})
	}
	// Notices are written by the guard, so they go outside the envelope. Only a tool's result has a content array
	// for them.
	if notices != nil && (object.Get("content") != nil || object.Get(structured) != nil) {
		content := append(rawjson.Items(object.Get("content")), TextBlock(strings.Join(notices, "\n")))
		object = object.With("content", rawjson.Array(content...))
	}
	c.JSON = object.JSON()
	return c
}

// TextBlock returns an MCP content block of type "text".
func TextBlock(text string) []byte {
	return rawjson.Object{{Name: "type", Value: []byte(`"text"`)}, {Name: "text", Value: rawjson.Quote(text)}}.JSON()
}

// conform prunes a result to its output schema and validates it, and counts the fields and content blocks dropped.
// With o.Own set, the model gets nothing but what that schema describes.
func conform(object rawjson.Object, o Options) (_ rawjson.Object, dropped, droppedBlocks int, err error) {
	s, data := cmp.Or(o.Own, o.Pinned), object.Get(structured)
	blocks := rawjson.Items(object.Get("content"))
	if data == nil && o.Own != nil && len(blocks) > 0 {
		text := rawjson.Parse(blocks[0]).String("text")
		if data = []byte(text); !rawjson.Unambiguous(data) {
			data = rawjson.Quote(text)
		}
	}
	if data == nil {
		return nil, 0, 0, fmt.Errorf("it has no %s", structured)
	}
	pruned, dropped := s.Prune(data)
	if err := s.Check(pruned); err != nil {
		return nil, 0, 0, err
	}
	if object.Get(structured) != nil {
		object = object.With(structured, pruned)
	}
	// The text usually repeats the data, dropped fields and all.
	if o.Own != nil || dropped > 0 {
		droppedBlocks = len(slices.DeleteFunc(blocks, func(block rawjson.Value) bool {
			text := rawjson.Parse(block).String("text")
			return text != "" && (text == rawjson.String(data) || rawjson.Canonical([]byte(text)) == rawjson.Canonical(data))
		}))
		object = object.With("content", rawjson.Array(TextBlock(cmp.Or(rawjson.String(pruned), string(pruned)))))
	}
	return object, dropped, droppedBlocks, nil
}
