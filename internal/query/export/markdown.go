package export

import (
	"bytes"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

var (
	// An address is a run of characters none of which can end a code span or a cell.
	address = regexp.MustCompile(`[\pL\pN._%+:/@#?=&-]*[\pL\pN_%+/@#=&-]`)
	// linkable is what a renderer or a forge turns into a link or a mention without
	// any markup. No escape prevents that everywhere, and a code span does.
	linkable = regexp.MustCompile(`(?i)@|//|www$|www\.|#\d|[\pL\pN_-]\.\pL\pL|\d\.\d+\.\d+\.\d`)
	// An underscore inside a word is no emphasis, and names are full of them.
	looseUnderscores = regexp.MustCompile(`\b_+|_+\b`)
	// Renderers differ on a backslash before a bar or a backtick, and agree on entities.
	markup = strings.NewReplacer(
		"&", "&amp;", "<", "&lt;", ">", "&gt;", "|", "&#124;", "`", "&#96;", `\`, "&#92;",
		"](", `\]\(`, "[", `\[`, "]", `\]`, "*", `\*`, "~", `\~`, "$", `\$`, "#", `\#`)
)

// escapeMarkdown escapes text for the middle of a line, so that it renders as written and makes no link or mention.
func escapeMarkdown(text string) string {
	text = safetext.Visible(text)
	var b strings.Builder
	escapeRun := func(run string) string { return strings.Repeat(`\_`, len(run)) }
	prose := func(part string) {
		b.WriteString(looseUnderscores.ReplaceAllStringFunc(markup.Replace(part), escapeRun))
	}
	done := 0
	for _, at := range address.FindAllStringIndex(text, -1) {
		if run := text[at[0]:at[1]]; linkable.MatchString(run) {
			prose(text[done:at[0]])
			b.WriteString("`" + run + "`")
			done = at[1]
		}
	}
	prose(text[done:])
	return b.String()
}

var urlBreaks = strings.NewReplacer("(", "%28", ")", "%29", "<", "%3C", ">", "%3E", " ", "%20", "|", "%7C", `\`, "%5C", "`", "%60")

// spanReference is the only link in a report, and leads to the operator's own trace viewer.
func spanReference(s *apiclient.SpanLink) string {
	if u, err := url.Parse(s.URL); err == nil && (u.Scheme == "https" || u.Scheme == "http") {
		return "[" + spanIDs(s) + "](" + urlBreaks.Replace(s.URL) + ")"
	}
	return spanIDs(s)
}

// markdownText starts every line with fixed markup, so that an attacker's text can never start a block.
func markdownText(r *report) ([]byte, error) {
	var b bytes.Buffer
	fmt.Fprintf(&b, "# %s\n", escapeMarkdown(r.title))
	if len(r.fields) > 0 {
		b.WriteByte('\n')
	}
	for _, f := range r.fields {
		fmt.Fprintf(&b, "- **%s:** %s\n", f.label, escapeMarkdown(f.value))
	}
	if len(r.entries) > 0 {
		b.WriteString("\n## Timeline\n\n")
	}
	for _, e := range r.entries {
		fmt.Fprintf(&b, "- **%s** (%s, %s) %s\n", readableTime(e.at), escapeMarkdown(words(e.kind)), escapeMarkdown(e.severity),
			escapeMarkdown(e.summary))
		for _, d := range e.details {
			fmt.Fprintf(&b, "  - %s: %s\n", d.label, escapeMarkdown(d.value))
		}
		if e.span != nil {
			fmt.Fprintf(&b, "  - %s\n", spanReference(e.span))
		}
	}
	for _, t := range r.tables {
		if len(t.rows) == 0 {
			continue
		}
		fmt.Fprintf(&b, "\n## %s\n\n| %s |\n%s|\n", t.heading, strings.Join(t.columns, " | "), strings.Repeat("|---", len(t.columns)))
		for _, row := range t.rows {
			for _, cell := range row {
				fmt.Fprintf(&b, "| %s ", escapeMarkdown(cell))
			}
			b.WriteString("|\n")
		}
	}
	for i, note := range r.allNotes() {
		if i == 0 {
			b.WriteByte('\n')
		}
		fmt.Fprintf(&b, "**Note:** %s\n\n", escapeMarkdown(note))
	}
	return append(bytes.TrimRight(b.Bytes(), "\n"), '\n'), nil
}
