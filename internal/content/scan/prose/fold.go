package prose

import (
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// lookAlikes pairs letters of other scripts with the Latin letters that they pass for.
var lookAlikes = func() map[rune]rune {
	pairs := []rune("аaвbеeкkмmнhоoрpсcтtуyхxіiјjѕsԁdһhԛqԝwӏl" + // Cyrillic
		"αaβbεeιiκkνvοoρpτtυuχxηnζzμm" + // Greek
		"ıiɑaɡgօoոnսuᴀaʙbᴄcᴅdᴇeɢgʜhɪiᴊjᴋkʟlᴍmɴnᴏoᴘpʀrꜱsᴛtᴜuᴠvᴡwʏy")
	table := map[rune]rune{}
	for i := 0; i < len(pairs); i += 2 {
		table[pairs[i]] = pairs[i+1]
	}
	return table
}()

// What fold returns for characters that are not letters or digits.
const (
	ignorable = -1 - iota // draws nothing, or only marks the letter before it
	separator
)

// foldTable covers the characters up to the CJK ideographs, where nearly all text is.
var foldTable = sync.OnceValue(func() *[0x3400]rune {
	table := new([0x3400]rune)
	for r := range table {
		table[r] = foldSlowly(rune(r))
	}
	return table
})

// fold returns the plain lower-case letter or digit that r passes for.
func fold(r rune) rune {
	if table := foldTable(); int(r) < len(table) {
		return table[r]
	}
	if r <= 0x9fff || r >= 0xac00 && r <= 0xd7a3 { // Ideographs and Hangul.
		return r
	}
	return foldSlowly(r)
}

func foldSlowly(r rune) rune {
	if unicode.In(r, unicode.Cf, unicode.Mn, unicode.Mc, unicode.Other_Default_Ignorable_Code_Point) {
		return ignorable
	}
	if !unicode.IsLetter(r) && !unicode.IsDigit(r) && (r < 'Ⓐ' || r > 'ⓩ') {
		return separator
	}
	var buffer [utf8.UTFMax]byte
	if parts := norm.NFKD.Properties(utf8.AppendRune(buffer[:0], r)).Decomposition(); len(parts) > 0 {
		r, _ = utf8.DecodeRune(parts)
	}
	r = unicode.ToLower(r)
	if latin, ok := lookAlikes[r]; ok {
		return latin
	}
	return r
}

// standsAlone reports whether r is of a script that writes no spaces, so that
// each character is taken as a word.
func standsAlone(r rune) bool { return r >= 0x3040 && r <= 0x9fff }

// Split returns the tokens that a word is read as: itself, or each of its characters.
func Split(word string) []string {
	if first, _ := utf8.DecodeRuneInString(word); standsAlone(first) {
		return strings.Split(word, "")
	}
	return []string{word}
}

// Fold reduces text to the plain lower-case letters and digits that it passes
// for, without accents, punctuation or invisible characters.
func Fold(text string) string {
	return strings.Map(func(r rune) rune { return max(fold(r), -1) }, text)
}

// Disguised reports whether a word mixes Latin letters with look-alikes of them.
func Disguised(word string) bool {
	var latin, alike bool
	for _, r := range word {
		switch folded := fold(r); {
		case folded < 'a':
		case r < utf8.RuneSelf:
			latin = true
		case folded > 'z':
			return false
		default:
			// An accent is no disguise.
			alike = alike || !unicode.Is(unicode.Latin, r) || r >= 0xff00 || r >= 0x250 && r < 0x1e00
		}
	}
	return latin && alike
}
