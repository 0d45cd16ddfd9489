package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html"
	"html/template"
	"regexp"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// This file makes all the markup that holds an attacker's text.

// codePoints matches what safetext.Visible writes, once it is escaped.
var codePoints = regexp.MustCompile(`(?:&lt;U\+[0-9A-F]{4,6}&gt;)+`)

func escaped(s string) string {
	return codePoints.ReplaceAllString(html.EscapeString(safetext.Visible(s)), `<span class="cp">$0</span>`)
}

// text shows a value on one line, with its invisible characters spelled out. It
// is isolated, so that right-to-left text cannot reorder its neighbours.
func text(value any) template.HTML {
	return template.HTML(`<bdi dir="ltr">` + escaped(fmt.Sprint(value)) + "</bdi>")
}

// blankLines matches enough empty lines to push what follows out of sight.
var blankLines = regexp.MustCompile(`\n(?: *\n){2,}`)

// lines escapes a string and keeps its line breaks. Long runs of blank lines are shown as code points.
func lines(s string) template.HTML {
	s = blankLines.ReplaceAllStringFunc(s, func(run string) string {
		return strings.Repeat("<U+000A>", strings.Count(run, "\n")-1) + "\n"
	})
	all := strings.Split(s, "\n")
	for i, line := range all {
		all[i] = escaped(line)
	}
	return template.HTML(strings.Join(all, "\n"))
}

// indented lays out JSON for reading, with every value as it was written.
func indented(s string) template.HTML {
	var b bytes.Buffer
	// Deep nesting would make the indentation far larger than the text.
	if json.Indent(&b, []byte(s), "", "  ") != nil || b.Len() > 8*len(s) {
		return lines(s)
	}
	return lines(b.String())
}

// marked matches whole pairs of marks, so that a word ending in a bracket cannot open another.
var marked = regexp.MustCompile(`\[-.+?-\]|\{\+.+?\+\}`)

var markElements = map[string]string{"[-": "del", "{+": "ins"}

// difference renders the detail of a change, with deleted and inserted words marked up. Only a diff of prose gets that markup:
// in any other kind, the [-…-] and {+…+} marks could have come from an attacker.
func difference(d apiclient.Difference) template.HTML {
	shown := lines(strings.Join(d.Detail, "\n"))
	if d.Kind != string(catalogue.KindProse) {
		return shown
	}
	return template.HTML(marked.ReplaceAllStringFunc(string(shown), func(words string) string {
		return fmt.Sprintf("<%s>%s</%[1]s>", markElements[words[:2]], words[2:len(words)-2])
	}))
}
