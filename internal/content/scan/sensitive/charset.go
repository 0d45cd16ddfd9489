package sensitive

import "github.com/toolvigil/toolvigil/internal/content/scan/document"

// charset is a set of kinds of byte.
type charset uint16

const (
	lower charset = 1 << iota
	upper
	digit
	underscore
	hyphen
	dot
	slash
	blank
	// special bytes may start an escape or an assignment.
	special
	// stop bytes end a value that has no quotes.
	stop
	other

	letter  = lower | upper
	alnum   = letter | digit
	urlSafe = alnum | underscore | hyphen
)

var charsets = func() (table [256]charset) {
	for set, chars := range map[charset]string{
		lower: "abcdefghijklmnopqrstuvwxyz", upper: "ABCDEFGHIJKLMNOPQRSTUVWXYZ", digit: "0123456789",
		underscore: "_", hyphen: "-", dot: ".", slash: "/", blank: " \t",
		special: `\%:=` + string(document.KeyEnd),
		stop:    " \t\r\n\"'`" + string(document.KeyEnd) + string(document.FieldEnd),
	} {
		for _, c := range []byte(chars) {
			table[c] |= set
		}
	}
	for c, set := range table {
		if set&^(special|stop) == 0 {
			table[c] |= other
		}
	}
	return table
}()

func is(c byte, set charset) bool { return charsets[c]&set != 0 }

// span returns the offset after the run of the set's bytes that starts at from.
func span(text string, from int, set charset) int {
	for from < len(text) && is(text[from], set) {
		from++
	}
	return from
}

// spanUntil returns the offset of the first of the set's bytes from text[from] on, or the length of text.
func spanUntil(text string, from int, set charset) int {
	for from < len(text) && !is(text[from], set) {
		from++
	}
	return from
}

// kinds returns every kind of byte in text.
func kinds(text string) (set charset) {
	for i := range len(text) {
		set |= charsets[text[i]]
	}
	return set
}
