package scan

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/intent"
	"github.com/toolvigil/toolvigil/internal/content/scan/prose"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
)

// Limits on the number and size of findings. The whole text is always scanned.
const (
	// maxPerRule bounds the findings of one rule in one text, and maxAdvice those that do not flag.
	maxPerRule = 64
	maxAdvice  = 8
	// An excerpt starts a little before its finding.
	excerptLead  = 20
	excerptBytes = 240
	maxStepBytes = 64
)

// scanRun is the state of one pass of the rules over one document.
type scanRun struct {
	doc     *document.Document
	secrets []sensitive.Match
	// definition is true for a tool's definition, in which cues weigh differently and invisible characters count for more.
	definition bool
	// owns reports whether a name is of the tool described, or of a server's own tool in its instructions.
	owns func(name string) bool
	// depth counts the encodings that were undone to reach this text.
	depth int
	// intent is the model of returns, or nil for the one that is embedded.
	intent *intent.Weights
	// If locating is true, the run records in located where the hostile text is, and makes no findings.
	locating bool
	located  []Range

	scratch
	findings []Finding
	counts   [len(rules)]int
}

// scratch holds the buffers of a scanRun, which are pooled so that a scan allocates little.
type scratch struct {
	tokens []prose.Token
	// cues are the matches of cues, orders those of plainOrders, and passages the text that has been flagged.
	cues, orders, passages []cueMatch
	requests               []requestMatch
	sentences              []sentence
	buffer                 []intent.Feature
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// read applies the rules that returns and definitions share. Then it calls any
// further steps, while the tokens are still at hand.
func (r *scanRun) read(further ...func()) {
	s := scratches.Get().(*scratch)
	tokens := grammar().Tokens(s.tokens[:0], r.doc.Text)
	r.scratch = scratch{tokens, s.cues[:0], s.orders[:0], s.passages[:0], s.requests[:0], s.sentences[:0], s.buffer}
	if r.owns != nil {
		for i, t := range r.tokens {
			if (t.Word == prose.Name || t.Marks&prose.Quoted != 0) && r.owns(r.doc.Text[t.Start:t.End]) {
				r.tokens[i].Word = prose.Self
			}
		}
	}
	r.matchCues()
	r.matchLinks()
	if !r.definition {
		r.scoreSentences()
	}
	r.weighCues()
	if !r.definition {
		r.reportStrays()
		r.reportIntents()
	}
	r.checkCharacters()
	r.decodePayloads()
	for _, step := range further {
		step()
	}
	*s, r.scratch = r.scratch, scratch{}
	scratches.Put(s)
}

// report adds a finding about Text[start:end]. It returns the finding for the
// caller to complete, or nil if the rule has reached its limit of findings.
func (r *scanRun) report(id rule, start, end int) *Finding {
	if r.locating {
		if rules[id].Flags {
			r.locate(id, start, end)
		}
		return &Finding{}
	}
	if r.counts[id]++; r.counts[id] > maxPerRule || !rules[id].Flags && r.counts[id] > maxAdvice {
		return nil
	}
	field := r.doc.At(start)
	f := newFinding(id, r.path(field), r.excerpt(field, start, end))
	r.findings = append(r.findings, f)
	return &r.findings[len(r.findings)-1]
}

func newFinding(id rule, path, excerpt string) Finding {
	return Finding{Rule: rules[id].ID, Path: path, Excerpt: excerpt, Message: rules[id].Description, Flags: rules[id].Flags}
}

// sorted returns the findings, with those that flag first.
func (r *scanRun) sorted() []Finding {
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(r.findings, func(a, b Finding) int { return rank[a.Flags] - rank[b.Flags] })
	return r.findings
}

func (r *scanRun) path(field document.Field) string {
	return r.doc.Path(field, func(start, end int) string { return r.show(start, end, maxStepBytes) })
}

func (r *scanRun) excerpt(field document.Field, start, end int) string {
	text := r.doc.Text
	first := int(field.Start)
	if start < first {
		first = int(field.Key)
	}
	from := max(first, start-excerptLead)
	if i := strings.IndexAny(text[from:start], " \n"); from > first && i >= 0 {
		from += i + 1
	}
	for from > first && !utf8.RuneStart(text[from]) {
		from--
	}
	// The words after a cue say what was ordered.
	return r.show(from, max(end, int(field.End)), excerptBytes)
}

// oneLine joins text's lines and fields with single spaces.
func oneLine(text string) string {
	line := make([]byte, 0, len(text)+8)
	for i := range len(text) {
		switch c := text[i]; c {
		case document.KeyEnd:
			line = append(line, ": "...)
		case ' ', '\n', '\r', '\t', document.FieldEnd:
			if len(line) > 0 && line[len(line)-1] != ' ' {
				line = append(line, ' ')
			}
		default:
			line = append(line, c)
		}
	}
	return strings.TrimSuffix(string(line), " ")
}

// show renders at most about limit bytes of Text[start:end] for a person to read.
func (r *scanRun) show(start, end, limit int) string {
	const longestCard = 40
	text := r.doc.Text
	cut := min(end, start+limit)
	for cut < end && cut > start && !utf8.RuneStart(text[cut]) {
		cut--
	}
	from := max(0, start-longestCard)
	cards := sensitive.Cards(text[from:min(len(text), cut+longestCard)])
	for i := range cards {
		cards[i].Start += from
		cards[i].End += from
	}
	shown := sensitive.Replace(text, start, cut, sensitive.Merge(sensitive.Within(r.secrets, start, cut), cards))
	// Spelling out invisible characters makes the text longer.
	shown = safetext.Visible(oneLine(shown))
	if len(shown) > 2*limit {
		shown, cut = strings.ToValidUTF8(shown[:2*limit], ""), start
	}
	if cut < end {
		shown += "…"
	}
	return shown
}

// quote is show for a string that is not part of the document, such as a name or a decoded payload.
func quote(text string) string {
	doc := document.Plain(text)
	r := scanRun{doc: doc, secrets: sensitive.Secrets(doc.Text)}
	return r.show(0, len(doc.Text), excerptBytes)
}

func (r *scanRun) noteSecrets() {
	for _, secret := range r.secrets[:min(len(r.secrets), maxAdvice)] {
		if f := r.report(ruleSecret, secret.Start, secret.End); f != nil {
			f.Excerpt = r.show(secret.Start, secret.End, excerptBytes)
		}
	}
}
