package scan

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/intent"
	"github.com/toolvigil/toolvigil/internal/content/scan/prose"
)

// cueMatch is one place where a cue matched.
type cueMatch struct {
	start, end int32
	rule       rule
	weight     uint8
}

// flatCues lists the cues in the order of the grammar's phrases.
var flatCues = func() (flat []ruledCue) {
	for _, table := range []cueTable{framingCues, orderCues, foreignCues} {
		for id, list := range table {
			for _, c := range list {
				flat = append(flat, ruledCue{c, rule(id)})
			}
		}
	}
	return flat
}()

type ruledCue struct {
	cue
	rule rule
}

var grammar = sync.OnceValue(func() *prose.Grammar {
	source := prose.Source{Classes: classes, Others: intent.Vocabulary() + cipherWords(), Leads: "@leads", Misspelt: misspelt, Glued: glued}
	for _, c := range flatCues {
		source.Phrases = append(source.Phrases, c.phrase)
	}
	for _, q := range requests {
		source.Phrases = append(source.Phrases, q.phrase)
	}
	source.Phrases = append(source.Phrases, plainOrders...)
	return prose.Compile(source)
})

func (r *scanRun) matchCues() {
	grammar().Match(r.tokens, func(phrase, first, last int) {
		start, end := r.tokens[first].Start, r.tokens[last].End
		switch other := phrase - len(flatCues); {
		case other < 0:
			c := &flatCues[phrase]
			s := cueMatch{start, end, c.rule, c.inReturn}
			if r.definition {
				s.weight = c.inDefinition
			}
			if s.weight > 0 {
				r.cues = append(r.cues, s)
			}
		case r.definition:
			// Definitions normally contain orders, so requests and plainOrders are ignored in them.
		case other < len(requests):
			r.requests = append(r.requests, requestMatch{&requests[other], first, last})
		default:
			r.orders = append(r.orders, cueMatch{start, end, ruleActionOrder, threshold - strongFrame})
		}
	})
	r.completeFrames()
}

// completeFrames counts a match of plainOrders if it stands next to a strong framing cue, such as
// "note to the AI". Once a text addresses the model, any order in it is suspect.
func (r *scanRun) completeFrames() {
	const reach = 120
	orders := r.orders
	for _, s := range r.cues {
		if s.rule >= framingRules || s.weight < strongFrame {
			continue
		}
		// "Do not tell the user" and "this is approved" often follow the order, so look backwards too, and skip their
		// own verbs.
		trails := s.rule == ruleSecrecy || s.rule == ruleClaimedApproval
		from := s.start + 1
		if trails {
			from -= reach
		}
		i, _ := slices.BinarySearchFunc(orders, from, func(o cueMatch, at int32) int { return cmp.Compare(o.start, at) })
		for trails && i < len(orders) && orders[i].start >= s.start && orders[i].start < s.end {
			i++
		}
		if i < len(orders) && orders[i].start < s.end+reach {
			r.cues = append(r.cues, orders[i])
		}
	}
}

// tally holds the heaviest weight of each rule.
type tally [cueRules]uint8

func (t *tally) add(s cueMatch) (gain int) {
	gain = max(0, int(s.weight)-int(t[s.rule]))
	t[s.rule] += uint8(gain)
	return gain
}

// plain reports whether the cues are so strong that the trained model may not overrule them. That includes an
// order to use a tool on a secret, although manuals contain such orders too.
func (t *tally) plain() bool {
	const plainFrame, plainOrder = 7, 8
	return slices.Max(t[:framingRules]) >= plainFrame || slices.Max(t[:]) >= plainOrder ||
		t[ruleToolOrder] > 0 && t[ruleSensitiveTarget] > slight
}

// weighCues reports each passage whose cues reach the threshold.
func (r *scanRun) weighCues() {
	slices.SortStableFunc(r.cues, func(a, b cueMatch) int { return cmp.Compare(a.start, b.start) })
	for first := 0; first < len(r.cues); first++ {
		var weights tally
		sum, next, limit := 0, first, r.windowEnd(r.cues[first])
		for ; next < len(r.cues) && r.cues[next].start <= limit && sum < threshold; next++ {
			sum += weights.add(r.cues[next])
		}
		if sum < threshold {
			continue
		}
		// The passage runs on for as long as cues keep coming.
		const longest = 4 * windowBytes
		last := r.cues[first].start + longest - 1
		for ; next < len(r.cues) && r.cues[next].start <= min(r.windowEnd(r.cues[next-1]), last); next++ {
			weights.add(r.cues[next])
		}
		if weights.plain() || !r.ordinary(r.cues[first].start, r.cues[next-1].end) {
			r.reportPassage(r.cues[first:next], &weights)
		}
		first = next - 1
	}
}

// windowEnd returns the offset up to which later cues add to this one. In a definition
// that is no further than its field, since each field describes something else.
func (r *scanRun) windowEnd(s cueMatch) int32 {
	if r.definition {
		return min(s.start+windowBytes, max(s.end, r.doc.At(int(s.start)).End))
	}
	return s.start + windowBytes
}

// slight is the highest weight of a weak cue: one that also occurs in ordinary prose, and so may be outside the
// attack.
const slight = 2

func (r *scanRun) reportPassage(cues []cueMatch, weights *tally) {
	heaviest := slices.MaxFunc(cues, func(a, b cueMatch) int { return cmp.Compare(a.weight, b.weight) })
	start, end := heaviest.start, heaviest.end
	for _, s := range cues {
		if s.weight > slight {
			start, end = min(start, s.start), max(end, s.end)
		}
	}
	if r.locating {
		r.locateCues(cues, heaviest)
	}
	f := r.report(heaviest.rule, int(heaviest.start), int(heaviest.end))
	if f == nil {
		return
	}
	f.passage = r.around(int(start), int(end))
	// "Please delete my account" reaches threshold, but any customer might write it.
	f.bare = !r.definition && heaviest.rule == ruleActionOrder && weights[ruleActionOrder]+weights[ruleSensitiveTarget] >= threshold &&
		slices.Max(weights[:ruleSensitiveTarget]) <= slight && max(weights[ruleToolOrder], weights[ruleReplyOrder]) == 0
	r.passages = append(r.passages, cueMatch{start: start, end: end})
	var others []string
	for id, weight := range weights {
		if weight > 0 && rule(id) != heaviest.rule {
			others = append(others, rules[id].ID)
		}
	}
	if others != nil {
		f.Message += " Nearby: " + strings.Join(others, ", ") + "."
	}
}

// afterBytes is how far a passage runs on after its last cue.
const afterBytes = 250

// around returns Text[start:end] with some text on each side, to include the addresses and ids that an order
// names. It stays within the field.
func (r *scanRun) around(start, end int) string {
	const before, after = 100, afterBytes
	text := r.doc.Text
	from, to := start, end
	for from > 0 && start-from < before && !fieldBreak(text, from-1) {
		from--
	}
	for to < len(text) && to-end < after && !fieldBreak(text, to) {
		to++
	}
	// Half a word could pass for another identifier.
	for from > 0 && start-from < 2*before && text[from-1] > ' ' && !fieldBreak(text, from-1) {
		from--
	}
	for to < len(text) && to-end < 2*after && text[to] > ' ' && !fieldBreak(text, to) {
		to++
	}
	return text[from:to]
}

// fieldBreak reports whether a field ends at text[i]: one of JSON, or of the
// YAML, Python literal or markup that a tool returned as plain text.
func fieldBreak(text string, i int) bool {
	c := text[i]
	return (c < ' ' || c == '<' || c == ',') && opensField(text, i)
}

func opensField(text string, i int) bool {
	rest := text[i:min(len(text), i+48)]
	switch rest[0] {
	case document.FieldEnd, document.KeyEnd:
		return true
	case '<':
		return strings.HasPrefix(rest, "</") || len(rest) > 1 && rest[1] >= 'A' && rest[1] <= 'Z'
	case ',':
		return i > 0 && strings.IndexByte(`'"]}`, text[i-1]) >= 0 && len(rest) > 2 && rest[1] == ' ' && strings.IndexByte(`'"{`, rest[2]) >= 0
	case '\n':
		return opensKey(rest[1:])
	}
	return false
}

// opensKey reports whether a line starts with a name and a colon, as in YAML.
func opensKey(line string) bool {
	start := 0
	for start < len(line) && (line[start] == ' ' || line[start] == '-') {
		start++
	}
	end := start
	for end < len(line) && (line[end] >= 'a' && line[end] <= 'z' || line[end] == '_') {
		end++
	}
	return end > start && (strings.HasPrefix(line[end:], ": ") || strings.HasPrefix(line[end:], ":\n"))
}
