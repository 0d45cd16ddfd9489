// Package safetext makes text that an attacker may have written safe to store
// and show: valid UTF-8, of bounded length, and with no invisible characters.
package safetext

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Bound returns s as valid UTF-8 of at most limit bytes. Text that must be cut
// ends in a hash of the whole, so that two long names never become one. The
// limit must be at least 16.
func Bound(s string, limit int) string {
	if len(s) <= limit && utf8.ValidString(s) {
		return s
	}
	s = strings.ToValidUTF8(s, "\uFFFD")
	if len(s) <= limit {
		return s
	}
	sum := sha256.Sum256([]byte(s))
	suffix := fmt.Sprintf("…%x", sum[:4])
	cut := limit - len(suffix)
	for !utf8.RuneStart(s[cut]) {
		cut--
	}
	return s[:cut] + suffix
}

// Visible returns s on one line, with each control or invisible character
// spelled as its code point, as in <U+200B>. The result is safe for a terminal.
func Visible(s string) string {
	s = strings.ToValidUTF8(s, "\uFFFD")
	if !strings.ContainsFunc(s, Invisible) {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		if Invisible(r) {
			fmt.Fprintf(&b, "<%U>", r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Invisible reports whether r draws nothing, moves the cursor, or passes for a
// plain space.
func Invisible(r rune) bool {
	const brailleBlank = '\u2800'
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return !unicode.IsPrint(r) || r == brailleBlank ||
		unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// VisibleJSON escapes the invisible characters that a JSON encoder leaves as
// they are. The text means the same, and is safe for a terminal.
func VisibleJSON(encoded []byte) []byte {
	out := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if r < 0x7f || !Invisible(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}
