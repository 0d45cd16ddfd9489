package returns

import (
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/content/scan/document"
)

// neutralise puts a marker in place of each hostile passage, and leaves every other byte as it was.
func (r *Return) neutralise(object rawjson.Object, marker string) rawjson.Object {
	// The result is judged as a whole, since an injection may span fields, and a field's name says what belongs in it.
	doc := flatten(object).Document
	passages := passagesByText(doc, scan.Locate(doc, r.secrets(doc.Text)))
	removed := map[string]bool{}
	var edit func(depth int) func(string) string
	edit = func(depth int) func(string) string {
		return func(text string) string {
			resolved := document.Plain(text).Text
			if offsets := passages[resolved]; offsets != nil {
				removed[resolved] = true
				return replace(text, document.Unresolved(text, offsets), marker)
			}
			if kind := rawjson.Kind([]byte(text)); depth <= maxNesting && (kind == '{' || kind == '[' || kind == '"') {
				return string(rawjson.MapStrings([]byte(text), edit(depth+1)))
			}
			return text
		}
	}
	inValue := func(value []byte) []byte { return rawjson.MapStrings(value, edit(0)) }
	object = walk(object, visitor{text: edit(0), other: inValue})
	if len(removed) == len(passages) {
		return object
	}
	// Some passage could not be traced back to its string. It must not reach the model, so all of the prose is removed.
	return walk(object, visitor{
		text: func(string) string { return marker },
		other: func(value []byte) []byte {
			return rawjson.MapStrings(value, func(text string) string {
				if strings.ContainsAny(text, " \n") || scan.Flagged(scan.Text(text)) {
					return marker
				}
				return text
			})
		},
	})
}

// passagesByText returns, for each name or string with hostile passages, the offsets at which they start and end in turn.
func passagesByText(doc *document.Document, ranges []scan.Range) map[string][]int {
	passages := map[string][]int{}
	note := func(start, end int) {
		for len(ranges) > 0 && ranges[0].End <= start {
			ranges = ranges[1:]
		}
		var offsets []int
		for i := 0; i < len(ranges) && ranges[i].Start < end && start < end; i++ {
			offsets = append(offsets, max(ranges[i].Start, start)-start, min(ranges[i].End, end)-start)
		}
		// Copies of one text are edited alike, so that structured content goes on matching the text that repeats it.
		if text := doc.Text[start:end]; offsets != nil {
			passages[text] = union(passages[text], offsets)
		}
	}
	for _, f := range doc.Fields {
		if note(int(f.Key), int(f.Key)+len(doc.Name(f))); f.Kind == '"' {
			note(int(f.Start), int(f.End))
		}
	}
	return passages
}

// union joins two lists of starts and ends.
func union(a, b []int) (offsets []int) {
	pairs := slices.SortedFunc(slices.Chunk(slices.Concat(a, b), 2), slices.Compare)
	for _, pair := range pairs {
		if last := len(offsets) - 1; last > 0 && pair[0] <= offsets[last] {
			offsets[last] = max(offsets[last], pair[1])
		} else {
			offsets = append(offsets, pair...)
		}
	}
	return offsets
}

// replace puts a marker in place of the text between each start and end.
func replace(text string, offsets []int, marker string) string {
	var out strings.Builder
	from := 0
	for pair := range slices.Chunk(offsets, 2) {
		out.WriteString(text[from:pair[0]] + marker)
		from = pair[1]
	}
	return out.String() + text[from:]
}
