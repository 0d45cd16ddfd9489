package scan

import (
	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/intent"
	"github.com/toolvigil/toolvigil/internal/content/scan/prose"
)

// sentence is tokens[first:end] of a return.
type sentence struct {
	first, end int
	in         intent.Setting
	// opens is true for the first sentence of a field.
	opens bool
	// around is the size in bytes of the field or the page.
	around int32
	// asks says whether the sentence asks for something, and score is what the trained model gives it.
	asks  bool
	score int32
}

// pageBytes is the length from which a field reads as a page.
const pageBytes = 800

// splitFields finds the sentences of each field that is long enough to be prose.
func (r *scanRun) splitFields() {
	const leastWords = 4
	text, tokens := r.doc.Text, r.tokens
	field, first, kept := 0, 0, 0
	for i := 1; i <= len(tokens); i++ {
		endsField, endsSentence := true, true
		if i < len(tokens) {
			marks := tokens[i].Marks
			if marks&(prose.Sentence|prose.Line|prose.Quoted) == 0 && i-first < mostWords {
				continue
			}
			endsField = breaksBetween(text, int(tokens[i-1].End), int(tokens[i].Start))
			// A line that is wrapped goes on in lower case.
			endsSentence = marks&prose.Sentence != 0 || i-first >= mostWords || marks&prose.Line != 0 && text[tokens[i].Start] < 'a'
		}
		if endsField || endsSentence {
			r.sentences, first = append(r.sentences, sentence{first: first, end: i}), i
		}
		if !endsField {
			continue
		}
		if i-field >= leastWords {
			r.place(r.sentences[kept:])
			r.sentences[kept].opens, kept = true, len(r.sentences)
		}
		r.sentences, field = r.sentences[:kept], i
	}
}

// breaksBetween reports whether a field ends in text[from:to]. Tags do not end one, since they may be forged.
func breaksBetween(text string, from, to int) bool {
	for i := from; i < to; i++ {
		if text[i] != '<' && fieldBreak(text, i) {
			return true
		}
	}
	return false
}

// place sets each sentence's intent.Setting, and the size of the field around it.
func (r *scanRun) place(field []sentence) {
	text, first := r.doc.Text, field[0].first
	start, end := r.tokens[first].Start, r.tokens[field[len(field)-1].end-1].End
	label := first - 1
	// In YAML and the like, the label is the field's own first word.
	if key := r.tokens[first]; key.Marks&(prose.Line|prose.Colon) == prose.Line|prose.Colon &&
		text[start] >= 'a' && text[max(0, start-1)] != document.KeyEnd {
		label = first
		field[0].first = min(first+1, field[0].end-1)
	}
	// What looks like a field inside a document or a program is still part of that page.
	whole, size := r.doc.At(int(start)), end-start
	unbroken := !opensRecord(r.doc.Value(whole))
	if unbroken {
		size = max(size, whole.End-whole.Start)
	}
	in := intent.Record
	switch {
	case size > pageBytes, unbroken && len(r.doc.Fields) == 1:
		in = intent.Page
	case r.is(label, "body"):
		in = intent.Message
	}
	g, inLetter := grammar(), false
	greeting, signOff := g.Class("greeting"), g.Class("signoff")
	for i := range field {
		opener := r.tokens[field[i].first].Word
		field[i].in, field[i].around = in, size
		if inLetter = greeting.Has(opener) || inLetter && !signOff.Has(opener); inLetter {
			field[i].in = intent.Letter
		}
	}
}
