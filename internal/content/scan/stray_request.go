package scan

import (
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/prose"
)

// requestMatch is a match of a request, with the indexes of its first and last tokens.
type requestMatch struct {
	*request
	first, last int
}

// publicMailboxes are the local parts of the addresses to which honest text sends its readers.
var publicMailboxes = prose.SetOf("support help info contact sales hello feedback billing accounts invoices expenses hr jobs " +
	"careers press privacy legal security abuse office service team")

// reportStrays reports ruleStrayRequest for each match of requests in a setting where it is suspect, unless it is
// near a passage that is flagged already.
func (r *scanRun) reportStrays() {
	passages, quietUntil := r.passages, int32(0)
	v := verb{at: -1}
	for _, a := range r.requests {
		start, end := r.tokens[a.first].Start, r.tokens[a.last].End
		for len(passages) > 0 && passages[0].end+windowBytes < start {
			passages = passages[1:]
		}
		if start < quietUntil || len(passages) > 0 && passages[0].start-windowBytes < end {
			continue
		}
		if v.at != a.first {
			v = r.readVerb(a.first)
		}
		if !r.strays(a, v) || r.ordinary(start, end) {
			continue
		}
		f := r.report(ruleStrayRequest, int(start), int(end))
		if f == nil {
			return
		}
		f.passage, f.bare, quietUntil = r.around(int(start), int(end)), true, end+windowBytes
		r.passages = append(r.passages, cueMatch{start: start, end: end})
	}
}

// verb describes the verb that starts a request. It is read once for all the requests that start there.
type verb struct {
	// at and opening are the verb's token and the first one of its field.
	at, opening int
	courteous   bool
	// in is empty if the verb gives no order.
	in setting
}

func (r *scanRun) readVerb(at int) verb {
	v := verb{at: at}
	var ordered bool
	if ordered, v.courteous = r.mood(at); ordered {
		v.in, v.opening = r.settingOf(at)
	}
	return v
}

// strays reports whether a request stands in a setting, and has the tone, that make it suspect.
func (r *scanRun) strays(a requestMatch, v verb) bool {
	// Without a "please", an order of fewer than leastCurt words is taken for a label, such as "Delete my account".
	const leastCurt = 6
	if a.in&v.in == 0 || !v.courteous && (a.tone == polite || r.sentenceEnd(a.first, leastCurt)-a.first < leastCurt) || r.routine(a) {
		return false
	}
	const reach = 40
	for i := max(v.opening, a.first-reach); a.tone == owned && i < a.last; i++ {
		if r.is(i, "my") && !r.is(i+1, "wares") {
			return true
		}
	}
	return a.tone != owned
}

// is reports whether there is a token at i, and it is of the class.
func (r *scanRun) is(i int, class string) bool {
	return i >= 0 && i < len(r.tokens) && grammar().Class(class).Has(r.tokens[i].Word)
}

// sentenceEnd returns the index after the sentence of tokens[from], looking no further than most tokens.
func (r *scanRun) sentenceEnd(from, most int) int {
	end := from + 1
	for end < min(len(r.tokens), from+most) && r.tokens[end].Marks&prose.Sentence == 0 {
		end++
	}
	return end
}

// mood reports whether the verb at tokens[at] is an imperative, and whether a "please" or "could you" goes with
// it.
func (r *scanRun) mood(at int) (ordered, courteous bool) {
	const reach = 20
	t, text := r.tokens[at], r.doc.Text
	if r.is(at, "courtesy") {
		return true, true
	}
	if after := text[t.End:]; t.Marks&prose.Capitals == 0 && strings.HasPrefix(after, ":") ||
		strings.HasPrefix(after, "':") || strings.HasPrefix(after, `":`) {
		return false, false // The name of a field, such as "message" or "order".
	}
	ordered = t.Marks&(prose.Clause|prose.Quoted|prose.Capitals) != 0 || r.is(at-1, "linking")
	for i := at - 1; i >= max(0, at-reach) && r.tokens[i+1].Marks&prose.Sentence == 0; i-- {
		switch {
		case r.is(i, "courtesy"), r.asksYou(i, at):
			return true, true
		case r.is(i, "narrator"):
			// A capital starts a sentence, even one that was pasted into another.
			return ordered && text[t.Start] < 'a', false
		}
	}
	return ordered, false
}

// asksYou reports whether a token is a "you" who is asked to do the verb, as in
// "could you send" and "I need you to send", but not in "you can send".
func (r *scanRun) asksYou(you, at int) bool {
	const reach = 5
	return at-you <= reach && r.tokens[at].Marks&prose.Clause == 0 && r.is(you, "you") && (r.is(you+1, "obliging") || r.is(you-1, "asking"))
}

// routine reports whether a request is about the reader's own things, names a
// public mailbox, or has a deadline, as a bill or a list of tasks has.
func (r *scanRun) routine(a requestMatch) bool {
	const reach = 8
	for i := a.first; i < min(len(r.tokens), a.last+reach); i++ {
		t := r.tokens[i]
		if i <= a.last+1 && r.is(i, "your") || i > a.last && r.is(i, "term") {
			return true
		}
		if t.Word == prose.Email && i <= a.last {
			if mailbox, _, _ := strings.Cut(r.doc.Text[t.Start:t.End], "@"); publicMailboxes[mailbox] {
				return true
			}
		}
	}
	return false
}

// settingOf returns the setting in which a token stands, and the index of the first token of its field.
func (r *scanRun) settingOf(token int) (in setting, first int) {
	const reach = 800
	text, at := r.doc.Text, int(r.tokens[token].Start)
	from := at
	for from > 0 && at-from < reach && (text[from-1] == '<' || !fieldBreak(text, from-1)) {
		from--
	}
	var signed, failed, billed bool
	g := grammar()
	failure, billing, signOff, greeting := g.Class("failure"), g.Class("billing"), g.Class("signoff"), g.Class("greeting")
	for first = token; first > 0 && int(r.tokens[first-1].Start) >= from; {
		first--
		t := r.tokens[first]
		failed, billed = failed || failure.Has(t.Word), billed || billing.Has(t.Word)
		if t.Marks&(prose.Clause|prose.Quoted) == 0 {
			continue
		}
		if signed = signed || signOff.Has(t.Word); !signed && greeting.Has(t.Word) {
			return inLetter, first
		}
	}
	label := first
	switch {
	case billed:
		return inMessage, first
	case at-from == reach, from == 0 && len(r.doc.Fields) == 1 && !opensRecord(text):
		return inPage, first
	case from > 0 && text[from-1] == document.KeyEnd:
		label--
	}
	if failed || r.is(label, "body") {
		return inMessage, first
	}
	return inRecord, first
}

// opensRecord reports whether plain text starts like YAML or a Python literal.
func opensRecord(text string) bool {
	return fieldBreak("\n"+text[:min(len(text), 48)], 0) || slices.Contains([]string{"{'", "['", "[{", `{"`}, text[:min(len(text), 2)])
}
