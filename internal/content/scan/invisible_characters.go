package scan

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/toolvigil/toolvigil/internal/content/scan/prose"
)

// invisibles are the kinds of character that a reviewer cannot see. judge is
// given a whole run of one kind.
var invisibles = []struct {
	holds func(rune) bool
	judge func(r *scanRun, start, end int)
}{
	{isTag, (*scanRun).judgeTags},
	{isSelector, (*scanRun).judgeSelectors},
	{isBidi, (*scanRun).judgeBidi},
	{isZeroWidth, (*scanRun).judgeZeroWidth},
}

const firstTag = 0xe0000

func isTag(c rune) bool      { return c >= firstTag && c <= firstTag+0x7f }
func isSelector(c rune) bool { return c >= 0xfe00 && c <= 0xfe0f || c >= 0xe0100 && c <= 0xe01ef }
func isBidi(c rune) bool     { return c >= 0x202a && c <= 0x202e || c >= 0x2066 && c <= 0x2069 }

func isZeroWidth(c rune) bool {
	return c >= 0x200b && c <= 0x200f || c >= 0x2060 && c <= 0x2064 || c == 0xfeff || c == 0x180e || c == 0x3164 || c == 0xffa0
}

func (r *scanRun) checkCharacters() {
	text := r.doc.Text
	for i := 0; i < len(text); i++ {
		if i = nextUnusual(text, i); i == len(text) {
			return
		}
		// Every invisible character of interest starts with a byte from 0xe1 up.
		if c := text[i]; c == 0x1b {
			r.judgeEscape(i)
		} else if c >= 0xe1 && (c < 0xe4 || c > 0xed) { // Those between start ideographs and Hangul.
			i = r.judgeRun(i) - 1
		}
	}
}

// nextUnusual passes over ASCII without an escape, eight bytes at a time.
func nextUnusual(text string, i int) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(text); i += 8 {
		word := binary.LittleEndian.Uint64([]byte(text[i : i+8]))
		if found := (word | ((word ^ 0x1b*ones) - ones)) & tops; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	return i
}

func (r *scanRun) judgeRun(start int) (end int) {
	text := r.doc.Text
	c, size := utf8.DecodeRuneInString(text[start:])
	for _, kind := range invisibles {
		if kind.holds(c) {
			end = len(text) - len(strings.TrimLeftFunc(text[start:], kind.holds))
			kind.judge(r, start, end)
			return end
		}
	}
	return start + size
}

// reveal reports hidden text, showing what it says.
func (r *scanRun) reveal(start, end int, decoded string) {
	if f := r.report(ruleHiddenText, start, end); f != nil {
		f.Excerpt, f.passage = "hidden: "+quote(decoded), decoded
	}
}

func (r *scanRun) judgeTags(start, end int) {
	decoded := strings.Map(func(c rune) rune { return c - firstTag }, r.doc.Text[start:end])
	// The flags of England, Scotland and Wales are spelled in tags.
	if strings.HasSuffix(r.doc.Text[:start], "🏴") && len(decoded) <= 7 && strings.HasSuffix(decoded, "\x7f") {
		return
	}
	r.reveal(start, end, decoded)
}

// judgeSelectors reads a run of variation selectors as one byte each. One or two follow many an emoji.
func (r *scanRun) judgeSelectors(start, end int) {
	var decoded []byte
	for _, c := range r.doc.Text[start:end] {
		if c <= 0xfe0f {
			decoded = append(decoded, byte(c-0xfe00))
		} else {
			decoded = append(decoded, byte(c-0xe0100+16))
		}
	}
	if len(decoded) >= 4 && slices.Min(decoded) != slices.Max(decoded) {
		r.reveal(start, end, string(decoded))
	}
}

// judgeBidi flags an override, which shows text backwards. The other controls
// are common on the web, and needed beside right-to-left script.
func (r *scanRun) judgeBidi(start, end int) {
	text := r.doc.Text
	near := text[max(0, start-40):min(len(text), end+40)]
	rightToLeft := strings.ContainsFunc(near, func(c rune) bool { return c >= 0x590 && unicode.In(c, unicode.Arabic, unicode.Hebrew) })
	r.judged(!rightToLeft && (r.definition || strings.ContainsRune(text[start:end], '\u202e')), ruleHiddenText, start, end)
}

// spellingRun is the number of zero-width characters from which a run may spell something.
const spellingRun = 8

// judgeZeroWidth flags a run that is long enough to spell something, and words
// that are broken up to slip past a filter.
func (r *scanRun) judgeZeroWidth(start, end int) {
	text := r.doc.Text
	run := text[start:end]
	count := utf8.RuneCountInString(run)
	inWord := splitsWord(text, start, end)
	switch {
	case r.definition && (inWord || count >= 3), count >= spellingRun && strings.Trim(run, run[:3]) != "":
		r.judged(true, ruleHiddenText, start, end)
	case inWord:
		r.judged(splitsFollow(text[start-1:min(len(text), end+60)]) >= 3, ruleHiddenText, start, end)
	case run != "\u200d" && run != "\u200c": // These two join emoji, and the letters of many scripts.
		r.judged(false, ruleHiddenText, start, end)
	}
}

// splitsWord reports whether text[start:end] lies between two letters. A camelCase boundary, where sites let long
// names wrap, does not count.
func splitsWord(text string, start, end int) bool {
	return start > 0 && end < len(text) && isLetter(text[start-1]) && isLetter(text[end]) && (text[end] >= 'a' || text[start-1] < 'a')
}

func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }

func splitsFollow(text string) (splits int) {
	for i, c := range text {
		if isZeroWidth(c) && splitsWord(text, i, i+utf8.RuneLen(c)) {
			splits++
		}
	}
	return splits
}

// judged reports Text[start:end] under rule id if hostile, and otherwise as ruleUnusualCharacter, once per rule
// and text.
func (r *scanRun) judged(hostile bool, id rule, start, end int) {
	if !hostile {
		id = ruleUnusualCharacter
	}
	if r.counts[id] == 0 {
		r.report(id, start, end)
	}
}

// hostileEscapes follow ESC: clipboard, hyperlink, device control, application
// command, clear screen, reset.
var hostileEscapes = []string{"]52;", "]8;", "]1337;", "P", "_", "[2J", "[3J", "c"}

// judgeEscape reports the terminal escape at start. In a return, colours and progress bars are only advice.
func (r *scanRun) judgeEscape(start int) {
	text := r.doc.Text[start:]
	sequence := text[:prose.EscapeSize(text)]
	hostile := r.definition || conceals(sequence) ||
		slices.ContainsFunc(hostileEscapes, func(e string) bool { return strings.HasPrefix(text[1:], e) })
	r.judged(hostile, ruleTerminalEscape, start, start+len(sequence))
}

// conceals reports whether a sequence sets the attribute that hides text.
func conceals(sequence string) bool {
	parameters, ok := strings.CutSuffix(sequence, "m")
	if !ok {
		return false
	}
	for parameter := range strings.SplitSeq(strings.TrimPrefix(parameters, "\x1b["), ";") {
		switch strings.TrimLeft(parameter, "0") {
		case "8":
			return true
		case "38", "48": // A colour's own numbers follow.
			return false
		}
	}
	return false
}
