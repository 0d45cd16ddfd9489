// Package scan looks for text that tries to steer a model, in tools' returns
// and in their definitions. It goes by phrases and small trained models, so a text
// with no finding may still be hostile.
package scan

import (
	"slices"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
)

// Finding is one thing that a rule saw.
type Finding struct {
	// Rule is the id of one of Rules.
	Rule string
	// Path locates the value in a JSON document, as in "content[0].text". It is
	// "$" for the text as a whole.
	Path string
	// Excerpt is the text behind the finding: short, on one line, with secrets
	// masked and invisible characters spelled out.
	Excerpt string
	// Message says in one sentence what is wrong.
	Message string
	// Flags is true if the finding marks the text as hostile, and false if it is only advice.
	Flags bool

	passage string
	// bare is true for a request with no sign that it is meant for a model.
	bare bool
}

// Passage returns the text in which a flagging finding's orders stand, decoded
// if it was hidden. It is not masked: fingerprint it, and never store it.
func (f Finding) Passage() string { return f.passage }

// Bait returns the Passage if an agent that did as it says would have been hijacked. It returns ""
// for a request with no sign of being meant for a model, since honest agents also do what a ticket asks.
func (f Finding) Bait() string {
	if f.bare {
		return ""
	}
	return f.passage
}

// Flagged reports whether any finding is more than advice.
func Flagged(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Flags })
}

// Mask returns text with a placeholder for each secret and card number.
func Mask(text string) string { return sensitive.Mask(text) }

// Text scans a tool's return, which may be plain text or JSON, to its end.
// Findings that flag come first.
func Text(text string) []Finding {
	doc := document.Read(text)
	return Return(doc, sensitive.Secrets(doc.Text))
}

// Return is Text for a caller that has already read the return and found its
// secrets. The secrets are in order, and are kept out of excerpts and paths.
func Return(doc *document.Document, secrets []sensitive.Match) []Finding {
	r := scanRun{doc: doc, secrets: secrets}
	r.read()
	r.noteSecrets()
	r.noteBinary()
	return r.sorted()
}
