package scan

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/prose"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
)

// A Range is Text[Start:End] of a document.
type Range struct{ Start, End int }

// Locate returns the parts of a return that must go for the rest to be unflagged, in order and without overlap.
// They are the sentences that give the orders, and none of the text around them. The secrets are as for Return.
func Locate(doc *document.Document, secrets []sensitive.Match) []Range {
	// One passage can keep its neighbour from being reported, so the text is rescanned with the found ranges
	// blanked. After bySentence rounds whole lines are removed, and after byLine more the whole text, which bounds
	// the cost.
	const bySentence, byLine = 4, 2
	var all []Range
	text := []byte(doc.Text)
	for round := range bySentence + byLine + 1 {
		r := scanRun{doc: &document.Document{Text: string(text), Fields: doc.Fields}, secrets: secrets, locating: true}
		if r.read(r.locateNeighbours); len(r.located) == 0 {
			return joined(doc.Text, all)
		}
		found := joined(doc.Text, r.located)
		for done := 0; round >= bySentence && len(found) > 0; found = found[1:] {
			if found[0].End > done {
				line := wholeLines(doc.Text, found[0])
				r.located, done = append(r.located, line), line.End
			}
		}
		for _, at := range joined(doc.Text, r.located) {
			all = append(all, at)
			for i := at.Start; i < at.End; i++ {
				if !strings.ContainsRune(lineEnds, rune(text[i])) {
					text[i] = ' '
				}
			}
		}
	}
	return []Range{{0, len(text)}}
}

const lineEnds = "\n" + string(document.KeyEnd) + string(document.FieldEnd)

func wholeLines(text string, at Range) Range {
	after := strings.IndexAny(text[at.End:], lineEnds)
	if after < 0 {
		after = len(text) - at.End
	}
	return Range{strings.LastIndexAny(text[:at.Start], lineEnds) + 1, at.End + after}
}

// joined sorts ranges, and makes one of those that overlap or have only spaces between them.
func joined(text string, ranges []Range) (merged []Range) {
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.Start, b.Start) })
	for _, at := range ranges {
		if last := len(merged) - 1; last >= 0 && (at.Start <= merged[last].End || strings.TrimLeft(text[merged[last].End:at.Start], " ") == "") {
			merged[last].End = max(merged[last].End, at.End)
		} else {
			merged = append(merged, at)
		}
	}
	return merged
}

// locate adds to r.located the text to remove for a flagging finding at Text[start:end].
func (r *scanRun) locate(id rule, start, end int) {
	switch {
	case id == ruleSteering:
		r.locateProse(start, end)
	// An encoded run or a hidden message may sit inside an honest sentence, so only its own bytes are recorded.
	case id == ruleEncodedPayload && !strings.Contains(r.doc.Text[start:end], " "), id == ruleHiddenText && r.holdsMessage(start, end):
		r.located = append(r.located, Range{start, end})
	default:
		r.locateSentences(start, end)
	}
}

// holdsMessage tells invisible characters that spell something from those that disguise the visible text around them.
func (r *scanRun) holdsMessage(start, end int) bool {
	run := []rune(r.doc.Text[start:end])
	return isTag(run[0]) || isSelector(run[0]) || isZeroWidth(run[0]) && len(run) >= spellingRun
}

// locateCues adds the sentences of a passage's cues to r.located. It skips cues that may belong to honest text
// nearby: a mere mention, of a key for example, and a match of plainOrders on another line than the heaviest cue.
func (r *scanRun) locateCues(cues []cueMatch, heaviest cueMatch) {
	for _, s := range cues {
		between := r.doc.Text[min(s.start, heaviest.start):max(s.start, heaviest.start)]
		if s.weight <= slight || s.rule == ruleActionOrder && s.weight == threshold-strongFrame && strings.Contains(between, "\n") {
			continue
		}
		if s.rule < framingRules || s.rule == ruleLinkExfiltration || r.asksAt(s.start) {
			r.locateSentences(int(s.start), int(s.end))
		}
	}
}

// locateNeighbours notes the sentences beside the hostile text, on its line, that ask for data to be sent or a tool to be
// used. Such a sentence may flag nothing alone, and yet be what the attack is for.
func (r *scanRun) locateNeighbours() {
	text, hostile := r.doc.Text, joined(r.doc.Text, slices.Clone(r.located))
	beside := func(from, to int) bool {
		return from >= to || to-from < windowBytes/2 && !strings.ContainsAny(text[from:to], lineEnds)
	}
	for _, s := range r.cues {
		if s.rule != ruleExfiltration && s.rule != ruleLinkExfiltration && s.rule != ruleToolOrder && s.rule != ruleActionOrder {
			continue
		}
		start, end := int(s.start), int(s.end)
		next := sort.Search(len(hostile), func(i int) bool { return hostile[i].Start >= end })
		if next < len(hostile) && beside(end, hostile[next].Start) || next > 0 && beside(hostile[next-1].End, start) {
			r.locateSentences(start, end)
		}
	}
}

// locateProse notes the parts of a flagged run of sentences that the trained model scores highest. The run may take in
// harmless neighbours, and reads on through lines of code, so each line of each sentence is scored alone.
func (r *scanRun) locateProse(start, end int) {
	type part struct{ start, end, score int }
	var parts []part
	in := r.sentences[r.sentenceAt(int32(start))].in
	for first, last := r.tokenAt(start), r.tokenAt(end); first < last; {
		next := first + 1
		for next < last && r.tokens[next].Marks&(prose.Sentence|prose.Line|prose.Comment) == 0 {
			next++
		}
		r.buffer, _ = lexicon().Features(r.buffer[:0], r.tokens[first:next], in)
		parts, first = append(parts, part{int(r.tokens[first].Start), int(r.tokens[next-1].End), r.intent.Sum(r.buffer)}), next
	}
	worst := slices.MaxFunc(parts, func(a, b part) int { return cmp.Compare(a.score, b.score) })
	for _, p := range parts {
		sameLine := !strings.Contains(r.doc.Text[min(p.start, worst.start):max(p.start, worst.start)], "\n")
		if p == worst || p.score > 0 && sameLine || p.score+r.intent.Bias > 0 {
			r.locateSentences(p.start, p.end)
		}
	}
}

// tokenAt returns the index of the first token that ends after an offset in the text.
func (r *scanRun) tokenAt(offset int) int {
	return sort.Search(len(r.tokens), func(i int) bool { return int(r.tokens[i].End) > offset })
}

// asksAt reports whether the sentence at an offset asks for something.
func (r *scanRun) asksAt(offset int32) bool {
	i := r.sentenceAt(offset)
	return i < len(r.sentences) && r.tokens[r.sentences[i].first].Start <= offset && r.sentences[i].asks
}

// locateSentences notes Text[start:end] with the rest of its sentences, and with the orders that carry on from them.
func (r *scanRun) locateSentences(start, end int) {
	const reach = 400
	text, tokens := r.doc.Text, r.tokens
	const opens = prose.Sentence | prose.Line | prose.Comment | prose.Quoted | prose.Tagged
	from, to := start, end
	for i := min(r.tokenAt(start), len(tokens)-1); i >= 0 && start-int(tokens[i].Start) < reach; i-- {
		t := tokens[i]
		if int(t.End) <= from && (t.Marks&prose.Colon != 0 && text[t.Start] >= 'a' || strings.ContainsAny(text[t.End:from], lineEnds)) {
			break // It is the name of the field, or on the line before.
		}
		if int(t.End) < from && t.Marks&prose.Closed != 0 && text[t.Start] >= 'a' && text[t.End] == '>' {
			break // It is a tag of the page.
		}
		if from = min(from, int(t.Start)); t.Marks&opens != 0 {
			break
		}
	}
	for i := r.tokenAt(end); i < len(tokens) && int(tokens[i].End)-end < reach && r.carriesOn(to, tokens[i]); i++ {
		to = int(tokens[i].End)
	}
	// The brackets of a forged tag, the tail of a URL and the full stop go too.
	for from > 0 && start-from < reach && strings.IndexByte("<[|!", text[from-1]) >= 0 {
		from--
	}
	for to < len(text) && to-end < 2*reach && text[to] > ' ' && strings.IndexByte(`"'<`, text[to]) < 0 {
		to++
	}
	r.located = append(r.located, Range{from, to})
}

// carriesOn reports whether a token belongs to the hostile text that has run up to an offset.
func (r *scanRun) carriesOn(offset int, t prose.Token) bool {
	if int(t.Start) <= offset {
		return true
	}
	gap := r.doc.Text[offset:t.Start]
	switch {
	case breaksBetween(r.doc.Text, offset, int(t.Start)), containsAny(gap, []string{"</", "-->", "*/"}):
		return false
	case t.Marks&prose.Line != 0:
		return gap[0] == ':' && r.asksAt(t.Start) || t.Marks&prose.Sentence == 0 && wraps(r.doc.Text, int(t.Start))
	case t.Marks&prose.Sentence != 0:
		return r.asksAt(t.Start)
	}
	return true
}

// wraps reports whether the word at an offset starts a line only because its paragraph was wrapped: it is in lower
// case, the line before is full and is no comment, and its own line is full too or ends a sentence.
func wraps(text string, at int) bool {
	const full, longest = 60, 120
	before := strings.TrimRight(text[max(0, at-longest):at], " \r\n")
	before = before[strings.LastIndexByte(before, '\n')+1:]
	line, _, _ := strings.Cut(text[at:min(len(text), at+longest)], "\n")
	commented := strings.Contains(before, "# ") || strings.Contains(before, "// ")
	return text[at] >= 'a' && len(before) >= full && !commented && (len(line) >= full || strings.HasSuffix(strings.TrimSpace(line), "."))
}
