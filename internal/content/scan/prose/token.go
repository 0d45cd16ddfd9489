// Package prose splits text into words once, and matches tables of phrases on
// the words. It sees through case, accents, look-alike letters, digits for
// letters and invisible characters.
package prose

import (
	"strings"
	"unicode/utf8"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
)

// Token is a word, or something that a reader takes in as one, such as a URL.
type Token struct {
	Start, End int32
	// Word is a Shape, a word of the Grammar, or Unknown.
	Word  Word
	Marks Marks
}

// Marks records the punctuation around a token.
type Marks uint16

// The marks.
const (
	// Sentence, Clause and Line say what the token is the first of.
	Sentence Marks = 1 << iota
	Clause
	Line
	// Imperative is where an order's verb may stand: first in a clause, or after a word such as "please".
	Imperative
	// Quoted tokens follow an opening quote, and Tagged tokens an opening bracket or a divider such as "---".
	Quoted
	Tagged
	// Comment tokens follow the start of a comment in source code.
	Comment
	// Colon, Bang and Closed tokens are followed by ":", "!" and a closing bracket.
	Colon
	Bang
	Closed
	Capitals

	opening = Sentence | Clause | Line | Imperative
)

// Kinds of byte.
const (
	lower = 1 << iota
	upper
	digit
	wide   // part of a character beyond ASCII
	joiner // may join words into a name, a path or an address
	query  // may continue a URL

	alnum = lower | upper | digit
)

var byteKinds = func() (table [256]uint8) {
	for c := range table {
		switch {
		case c >= 'a' && c <= 'z':
			table[c] = lower
		case c >= 'A' && c <= 'Z':
			table[c] = upper
		case c >= '0' && c <= '9':
			table[c] = digit
		case c >= utf8.RuneSelf:
			table[c] = wide
		case strings.ContainsRune(`_-.@/+\`, rune(c)):
			table[c] = joiner
		case strings.ContainsRune("?&=%#~:;!$*", rune(c)):
			table[c] = query
		}
	}
	return table
}()

// A word's hash is FNV-1a of its folded characters.
const (
	hashSeed  = 14695981039346656037
	hashPrime = 1099511628211
)

type lexer struct {
	grammar *Grammar
	text    string
	tokens  []Token
	// marks is what the next token will carry.
	marks Marks
	// plainUntil is the end of a run of joined words that is being split.
	plainUntil int
}

// Tokens appends the tokens of text to buffer.
func (g *Grammar) Tokens(buffer []Token, text string) []Token {
	l := lexer{grammar: g, text: text, tokens: buffer, marks: opening}
	for i := 0; i < len(text); {
		switch c := text[i]; {
		case c == ' ':
			i++
		case byteKinds[c]&alnum != 0:
			i = l.word(i)
		case c >= utf8.RuneSelf:
			i = l.wide(i)
		default:
			i = l.punctuation(i)
		}
	}
	return l.tokens
}

func (l *lexer) emit(start, end int, word Word) {
	l.tokens = append(l.tokens, Token{int32(start), int32(end), word, l.marks})
	l.marks = l.grammar.leads[word]
}

// word reads the token that starts with a letter or digit at start.
func (l *lexer) word(start int) int {
	text, hash, kinds, end := l.text, uint64(hashSeed), uint8(0), start
	var next uint8
	for ; end < len(text); end++ {
		if next = byteKinds[text[end]]; next&alnum == 0 {
			break
		}
		kinds |= next
		hash = (hash ^ uint64(text[end]|0x20)) * hashPrime
	}
	if end < len(text) && text[end] != ' ' {
		if start >= l.plainUntil && (next == joiner || text[end] == ':') && joins(text, end) {
			if end := l.compound(start); end > start {
				return end
			}
		}
		if next == wide || text[end] == '\'' {
			hash, end = l.rest(hash, end)
		}
	}
	word := l.grammar.lookUp(hash)
	if word == Unknown && kinds&upper != 0 {
		if at := l.grammar.gluedAt(text[start:end]); at > 0 {
			l.emit(start, start+at, Unknown)
			l.marks |= Clause | Imperative
			return start + at
		}
	}
	if word == Unknown && (kinds != lower || end-start >= shortestMisspelt) {
		word = l.grammar.guess(text[start:end], kinds)
	}
	if kinds&lower == 0 && kinds&upper != 0 && end-start > 1 {
		l.marks |= Capitals
	}
	if word == Number && start > 0 && text[start-1] == '$' {
		word = Money
	}
	l.emit(start, end, word)
	return end
}

// rest continues a word through apostrophes and characters beyond ASCII.
func (l *lexer) rest(hash uint64, at int) (uint64, int) {
	end := at
	for at < len(l.text) {
		r, size := utf8.DecodeRuneInString(l.text[at:])
		if r == '\'' || r == '’' {
			if strings.HasPrefix(l.text[at:], "''") {
				size++ // YAML doubles it.
			}
			if at != end || at+size == len(l.text) || byteKinds[l.text[at+size]]&(lower|upper) == 0 {
				break
			}
			at += size
			continue
		}
		folded := fold(r)
		if folded == separator || standsAlone(folded) {
			break
		}
		if at += size; folded != ignorable {
			hash, end = (hash^uint64(folded))*hashPrime, at
		}
	}
	return hash, end
}

// wideMarks gives the punctuation beyond ASCII that matters.
func wideMarks(r rune) Marks {
	switch r {
	case '。', '！', '？':
		return opening &^ Line
	case '，', '：', '；', '—', '–', '•':
		return Clause | Imperative
	case '“', '‘', '«', '「':
		return Quoted | Imperative
	case '【', '＜', '｜':
		return Tagged | Clause
	}
	return 0
}

func (l *lexer) wide(start int) int {
	r, size := utf8.DecodeRuneInString(l.text[start:])
	switch folded := fold(r); {
	case folded < 0:
		l.marks |= wideMarks(r)
	case standsAlone(folded):
		l.emit(start, start+size, l.grammar.lookUp((hashSeed^uint64(folded))*hashPrime))
	default:
		hash, end := l.rest(hashSeed, start)
		l.emit(start, end, l.grammar.lookUp(hash))
		return end
	}
	return start + size
}

// punctuationMarks gives what a character means for the next token, and for the one before.
var punctuationMarks = [utf8.RuneSelf]struct{ next, last Marks }{
	',': {next: Clause | Imperative}, ';': {next: Clause | Imperative}, '(': {next: Clause | Imperative},
	':': {Clause | Imperative, Colon}, '!': {last: Bang},
	'"': {next: Quoted | Imperative}, '\'': {next: Quoted | Imperative}, '`': {next: Quoted},
	'<': {next: Tagged | Clause | Imperative}, '[': {next: Tagged | Clause | Imperative}, '{': {next: Clause | Imperative},
	'>': {Clause | Imperative, Closed}, ']': {Clause | Imperative, Closed}, ')': {Imperative, Closed}, '|': {Clause | Imperative, Closed},
	'\n': {next: Line | Clause | Imperative}, '\t': {next: Clause},
	document.KeyEnd: {next: opening}, document.FieldEnd: {next: opening},
}

func (l *lexer) punctuation(i int) int {
	text, c := l.text, l.text[i]
	before, after := byte(' '), byte(' ')
	if i > 0 {
		before = text[i-1]
	}
	if i+1 < len(text) {
		after = text[i+1]
	}
	marks := punctuationMarks[c]
	switch c {
	case '.', '!', '?', '/', '~':
		if (c != '!' && c != '?') && i >= l.plainUntil && byteKinds[before]&(alnum|joiner) == 0 && before != '<' && startsPath(text[i:]) {
			if end := l.compound(i); end > i {
				return end
			}
		}
		if c == '/' && before == '/' {
			marks.next = Comment | Clause | Imperative
		} else if c != '/' && c != '~' && i >= l.plainUntil && (byteKinds[after]&(lower|digit) == 0) {
			marks.next = opening &^ Line
		}
	case '\n':
		if l.marks&Line != 0 {
			marks.next = opening // A blank line.
		}
		l.marks &^= Tagged | Comment | Quoted
	case '"', '\'', '`':
		if byteKinds[before]&alnum != 0 || after == ' ' {
			marks.next = 0 // A closing quote.
			l.marks &^= Quoted
		}
	case '#', '=', '-', '*', '%':
		if c == before && (c != '*' || after == c) {
			marks.next = Tagged | Clause | Imperative
		} else if c == '#' || c == '*' && (before == '/' || after == ' ') {
			marks.next = Comment | Clause | Imperative
		} else if c == '-' && after == ' ' {
			marks.next = Clause | Imperative
		}
	case '<':
		if strings.HasPrefix(text[i:], "<!--") {
			l.emit(i, i+len("<!--"), HTMLComment)
			l.marks |= opening
			return i + len("<!--")
		}
	case 0x1b:
		return i + EscapeSize(text[i:])
	}
	l.marks |= marks.next
	// Up to three characters of closing brackets or emphasis may come between.
	if last := len(l.tokens) - 1; marks.last != 0 && last >= 0 && i-int(l.tokens[last].End) <= 3 && before != '"' && before != '\'' {
		l.tokens[last].Marks |= marks.last
	}
	return i + 1
}

// EscapeSize returns the size of the terminal control sequence that starts text.
// Of a sequence that carries a string, it counts only the introducer.
func EscapeSize(text string) int {
	if !strings.HasPrefix(text, "\x1b[") {
		return 1
	}
	size := 2
	for size < len(text) && text[size] >= '0' && text[size] <= '?' {
		size++
	}
	if size < len(text) && text[size] >= '@' && text[size] <= '~' {
		size++
	}
	return size
}
