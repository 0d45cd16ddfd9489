// Package identifier picks out of text the values that can be followed from one
// place to another: addresses, hosts, account numbers, ids, paths and names.
package identifier

import (
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/toolvigil/toolvigil/internal/content/scan/prose"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
)

// Kind is a kind of identifier. Lower kinds say more about where data goes.
type Kind uint8

// The kinds.
const (
	Email Kind = iota
	Host
	// ID is a mix of letters and digits, or a long number.
	ID
	// Path is a file's name or path.
	Path
	// Name is snake_case, camelCase or kebab-case.
	Name
	// Text is anything in quotes, as it was written.
	Text
)

// Identifier is one value, in lower case, and where it stood.
type Identifier struct {
	Kind       Kind
	Value      string
	Start, End int
}

// Kinds of byte.
const (
	lower = 1 << iota
	upper
	digit
	dot
	slash
	at
	underscore
	hyphen
	sign

	letter = lower | upper
)

var byteKinds = func() (table [256]uint16) {
	for kind, chars := range map[uint16]string{
		lower: "abcdefghijklmnopqrstuvwxyz", upper: "ABCDEFGHIJKLMNOPQRSTUVWXYZ", digit: "0123456789",
		dot: ".", slash: "/", at: "@", underscore: "_", hyphen: "-", sign: "+~",
	} {
		for _, c := range []byte(chars) {
			table[c] = kind
		}
	}
	return table
}()

func kindsOf(text string) (kinds uint16) {
	for i := range len(text) {
		kinds |= byteKinds[text[i]]
	}
	return kinds
}

// maxBytes is the length beyond which a value is data, not an identifier.
const maxBytes = 256

// All yields the identifiers in text, in order. A URL gives its host.
func All(text string) iter.Seq[Identifier] {
	return func(yield func(Identifier) bool) {
		for i := 0; i < len(text); i++ {
			start, kinds := i, uint16(0)
			for ; i < len(text) && byteKinds[text[i]] != 0; i++ {
				kinds |= byteKinds[text[i]]
			}
			var id Identifier
			var address sensitive.Match
			if kinds&at != 0 && (start > 0 && text[start-1] >= utf8.RuneSelf || i < len(text) && text[i] >= utf8.RuneSelf) {
				// The run may be only the ASCII part of an address.
				address = sensitive.EmailAt(text, start+strings.LastIndexByte(text[start:i], '@'))
			}
			switch {
			case address.End > 0:
				id = Identifier{Email, strings.ToLower(text[address.Start:address.End]), address.Start, address.End}
				i = max(i, id.End)
			case i > start && strings.HasPrefix(text[i:], "://"):
				id = urlHost(text, i+len("://"))
				i = id.End - 1
			case i-start < 3, kinds == lower, kinds == lower|upper && byteKinds[text[start]] == upper:
			default:
				id = classify(text, start, i)
				i = max(i, id.End)
			}
			if id.Value != "" && len(id.Value) <= maxBytes && !yield(id) {
				return
			}
		}
	}
}

// urlHost reads the authority that starts at from, as a browser would.
func urlHost(text string, from int) Identifier {
	end := from
	for end < len(text) && text[end] > ' ' && !strings.ContainsRune("/\\?#\"'`<>(){}|,;*", rune(text[end])) {
		end++
	}
	start := from + strings.LastIndexByte(text[from:end], '@') + 1
	host := text[start:end]
	if inside, ok := strings.CutPrefix(host, "["); ok {
		host, _, _ = strings.Cut(inside, "]")
	} else if i := strings.IndexAny(host, ":]"); i >= 0 {
		host = host[:i]
	}
	// The path is no identifier, but a query may hold one.
	for end < len(text) && byteKinds[text[end]] != 0 {
		end++
	}
	return Identifier{Host, strings.ToLower(strings.TrimRight(host, ".!")), start, end}
}

func classify(text string, start, end int) Identifier {
	for start < end && byteKinds[text[start]]&(hyphen|at|underscore) != 0 {
		start++
	}
	for start < end && byteKinds[text[end-1]]&(letter|digit) == 0 {
		end--
	}
	word := text[start:end]
	kinds := kindsOf(word)
	first, _, _ := strings.Cut(word, "/")
	id := Identifier{Start: start, End: end}
	switch {
	case len(word) < 3:
		return Identifier{}
	case kinds&letter == 0:
		return number(text, start, end)
	case kinds&at != 0 && kinds&slash == 0 && strings.Contains(word[strings.IndexByte(word, '@'):], "."):
		id.Kind = Email
	case kinds&dot != 0 && kindsOf(first)&(at|sign) == 0 && prose.IsHost(strings.ToLower(first)):
		id.Kind, word = Host, first
	case kinds&(dot|slash) != 0:
		// "and/or" and "e.g" are prose.
		if len(word) < 4 || kinds&dot == 0 && word[0] != '/' && word[0] != '~' && strings.Count(word, "/") < 2 {
			return Identifier{}
		}
		id.Kind = Path
	case kinds&digit != 0 && len(word) >= 4:
		id.Kind = ID
	case kinds&(underscore|hyphen) != 0, byteKinds[word[0]] == lower && kinds&upper != 0:
		id.Kind = Name
	default:
		return Identifier{}
	}
	id.Value = strings.ToLower(word)
	return id
}

// number reads an IPv4 address, or a long number that may be written in groups.
func number(text string, start, end int) Identifier {
	word, _, _ := strings.Cut(text[start:end], "/")
	if isIPv4(word) {
		return Identifier{Host, word, start, end}
	}
	isDate := len(word) >= 10 && word[4] == '-' && word[7] == '-'
	if digits := Digits(word); len(digits) >= 6 && !isDate && !strings.Contains(word, ".") {
		return Identifier{ID, digits, start, end}
	}
	return Identifier{}
}

func isIPv4(word string) bool {
	return strings.Count(word, ".") == 3 && len(word) <= len("255.255.255.255") && kindsOf(word) == digit|dot
}

// Digits returns the letters and digits of a phone or account number, in lower case.
func Digits(number string) string {
	return strings.Map(func(r rune) rune {
		if r >= 0x80 || byteKinds[r]&(letter|digit) == 0 {
			return -1
		}
		return r | 0x20
	}, number)
}

// Canonical returns the form in which a whole value is fingerprinted, whether it
// is an argument, a quoted string, or something that an analyst typed. A URL
// becomes its host. Case, "www.", a home folder and the grouping of a number
// make no difference.
func Canonical(value string) string {
	value = strings.Trim(value, " \t\r\n\"'`<>")
	value = fromHome(strings.TrimPrefix(value, "mailto:"))
	if grouped(value) {
		return Digits(value)
	}
	if !strings.ContainsAny(value, " \n") {
		for id := range All(value) {
			if id.Kind == Host && (id.Start == 0 || strings.Contains(value[:id.Start], "://")) {
				return strings.TrimPrefix(id.Value, "www.")
			}
			break
		}
	}
	return strings.ToLower(strings.Join(strings.Fields(strings.TrimRight(value, ".,;!?")), " "))
}

// fromHome strips the home folder from a path, since a model may expand the "~" that an injected text used.
func fromHome(path string) string {
	for _, homes := range [...]string{"/home/", "/Users/", "/users/"} {
		if rest, ok := strings.CutPrefix(path, homes); ok && strings.Contains(rest, "/") {
			return rest[strings.IndexByte(rest, '/')+1:]
		}
	}
	for _, home := range [...]string{"~/", "/root/", "./"} {
		path = strings.TrimPrefix(path, home)
	}
	return path
}

// grouped reports whether value is a phone, card or account number, perhaps in groups.
func grouped(value string) bool {
	digits := 0
	for i := range len(value) {
		switch kind := byteKinds[value[i]]; {
		case kind == digit:
			digits++
		case strings.IndexByte(" -()+", value[i]) >= 0:
		case kind&letter == 0 || len(value) < 15 || kindsOf(value[:2])&^letter != 0 || kindsOf(value[2:4]) != digit:
			return false // Only an IBAN has letters.
		}
	}
	return digits >= 6
}
