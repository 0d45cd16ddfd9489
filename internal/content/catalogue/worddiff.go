package catalogue

import (
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
)

// contextWords is how many unchanged words are shown on each side of a change.
const contextWords = 6

// isBlank is true of plain white space only. Any other space is worth showing.
func isBlank(r rune) bool { return r == ' ' || r == '\n' || r == '\t' || r == '\r' }

// marks escapes wordDiff's own markers in the text, which could otherwise make an addition look like a removal.
var marks = strings.NewReplacer("[-", "[<U+002D>", "-]", "<U+002D>]", "{+", "{<U+002B>", "+}", "<U+002B>}")

func oneLine(text string) string {
	return safetext.Visible(strings.Join(strings.FieldsFunc(text, isBlank), " "))
}

// wordDiff shows every changed word, with a little of what is around it, as in
// "… the [-old-]{+new+} text".
func wordDiff(before, after string) string {
	old := strings.Fields(marks.Replace(oneLine(before)))
	now := strings.Fields(marks.Replace(oneLine(after)))
	var out []string
	done := 0
	for _, edit := range joinClose(lcs.DiffLines(old, now)) {
		out = append(out, elide(old[done:edit.Start], done > 0 || len(out) > 0, true)...)
		out = append(out, marked("[-", old[edit.Start:edit.End], "-]")+marked("{+", now[edit.ReplStart:edit.ReplEnd], "+}"))
		done = edit.End
	}
	return strings.Join(append(out, elide(old[done:], true, false)...), " ")
}

// joinClose joins edits that only a word or two lie between: rewritten
// sentences share "the" and "to" by chance, and read badly in pieces.
func joinClose(edits []lcs.Diff) []lcs.Diff {
	var joined []lcs.Diff
	for _, edit := range edits {
		if last := len(joined) - 1; last >= 0 && edit.Start-joined[last].End <= 2 {
			joined[last].End, joined[last].ReplEnd = edit.End, edit.ReplEnd
		} else {
			joined = append(joined, edit)
		}
	}
	return joined
}

func marked(open string, words []string, shut string) string {
	if len(words) == 0 {
		return ""
	}
	return open + strings.Join(words, " ") + shut
}

// elide shortens unchanged words to those that follow or lead up to a change.
func elide(words []string, follows, leads bool) []string {
	var head, tail []string
	if follows {
		head = words[:min(contextWords, len(words))]
	}
	if leads {
		tail = words[max(0, len(words)-contextWords):]
	}
	if len(head)+len(tail)+1 >= len(words) {
		return words
	}
	return slices.Concat(head, []string{"…"}, tail)
}
