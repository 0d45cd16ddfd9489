package sensitive

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// The built-in classes of personal data.
const (
	Email   = "email"
	Phone   = "phone"
	Card    = "card"
	Account = "account_number"
)

// Personal returns the e-mail addresses and the phone, card and account numbers
// in text, in order.
func Personal(text string) []Match {
	var found []Match
	for i := 0; i < len(text); i++ {
		var m Match
		switch c := text[i]; {
		case c == '@':
			m = EmailAt(text, i)
		case is(c, digit):
			if m = number(text, i); m.End == 0 {
				i = span(text, i, alnum) - 1
			}
		}
		if m.End > 0 {
			found = append(found, m)
			i = m.End - 1
		}
	}
	return found
}

// Cards returns the card numbers in text, in order.
func Cards(text string) []Match {
	if !holdsLongNumber(text) {
		return nil
	}
	var cards []Match
	for _, m := range Personal(text) {
		if m.Class == Card {
			cards = append(cards, m)
		}
	}
	return cards
}

// holdsLongNumber quickly rules out most text: a card's digits have no letter or colon between them.
func holdsLongNumber(text string) bool {
	const fewerThanAnyCard = 11
	digits := 0
	for i := range len(text) {
		if c := text[i]; is(c, digit) {
			if digits++; digits > fewerThanAnyCard {
				return true
			}
		} else if c >= ':' && c < 0x80 {
			digits = 0
		}
	}
	return false
}

// EmailAt matches the e-mail address whose "@" is text[at], in any script. It returns an empty Match if there is none.
func EmailAt(text string, at int) Match {
	const longestPart = 256
	local := text[max(0, at-longestPart):at]
	// Chinese and Japanese put no blank between a sentence's words and an address in Latin letters.
	last, _ := utf8.DecodeLastRuneInString(local)
	start := at - len(local) + len(strings.TrimRightFunc(local, func(r rune) bool {
		return (inAddress(r) || r == '+') && (!unspaced(r) || unspaced(last))
	}))
	domain := text[at+1 : min(len(text), at+1+longestPart)]
	domain = strings.TrimRight(domain[:len(domain)-len(strings.TrimLeftFunc(domain, inAddress))], ".-_")
	top := domain[strings.LastIndexByte(domain, '.')+1:]
	if i := strings.IndexFunc(top, unspaced); i > 0 {
		domain, top = domain[:len(domain)-len(top)+i], top[:i]
	}
	if start == at || len(top) < 2 || len(top) == len(domain) || kinds(top)&^(letter|other) != 0 && !strings.HasPrefix(top, "xn--") {
		return Match{}
	}
	return Match{Email, start, at + 1 + len(domain)}
}

func inAddress(r rune) bool {
	if r < utf8.RuneSelf {
		return is(byte(r), urlSafe|dot)
	}
	return unicode.In(r, unicode.L, unicode.M, unicode.N)
}

// unspaced reports whether a letter is of a script whose words may touch an address.
func unspaced(r rune) bool {
	return r >= utf8.RuneSelf && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai)
}

// number classifies the number whose first digit is text[start].
func number(text string, start int) Match {
	if start > 0 && is(text[start-1], letter) {
		return iban(text, start-2)
	}
	if start > 1 && text[start-1] == '.' && is(text[start-2], digit) {
		return Match{} // The decimals of a fraction.
	}
	const mostDigits = 19
	var buffer [mostDigits + 1]byte
	digits, groups, end := buffer[:0], 0, start
	var card Match
	for at := start; at < len(text) && is(text[at], digit) && len(digits) <= mostDigits; groups++ {
		for end = at; end < len(text) && is(text[end], digit) && len(digits) <= mostDigits; end++ {
			digits = append(digits, text[end])
		}
		// An expiry date or another number may follow a card, so each group may be its last.
		if end-at >= 3 && isCard(digits) && (end == len(text) || !is(text[end], alnum)) && !strings.Contains(text[start:end], ".") {
			card = Match{Card, start, end}
			break
		}
		if at = end; at < len(text) && text[at] == ')' {
			at++
		}
		if at < len(text) && is(text[at], blank|hyphen|dot) {
			at++
		}
		if at < len(text) && text[at] == '(' {
			at++
		}
	}
	switch {
	case card.End > 0:
		return card
	case len(digits) < 7 || len(digits) > mostDigits || end < len(text) && is(text[end], alnum):
		return Match{}
	case start > 0 && text[start-1] == '+' && len(digits) >= 8 && len(digits) <= 15 && strings.Count(text[start:end], ".") != 1:
		return Match{Phone, start - 1, end}
	}
	return labelled(text, start, end, groups == 3 && len(digits) == 10)
}

// labels are the words that say what a bare number after them is.
var labels = []struct{ word, class string }{
	{"phone", Phone}, {"mobile", Phone}, {"tel:", Phone},
	{"account", Account}, {"acct", Account}, {"iban", Account}, {"routing", Account},
}

func labelled(text string, start, end int, tenInThree bool) Match {
	before := strings.ToLower(text[max(0, start-20):start])
	// A date has two hyphens in the same places, whatever its label.
	if number := text[start:end]; len(number) < 10 || number[4] != '-' || number[7] != '-' {
		for _, l := range labels {
			if _, rest, ok := strings.Cut(before, l.word); ok && kinds(rest)&digit == 0 && !strings.ContainsAny(rest, "\n\x1e") {
				return Match{l.class, start, end}
			}
		}
	}
	// The North American form: 555-123-4567 or (555) 123-4567.
	if tenInThree && !is(text[start+3], digit) && is(text[end-5], hyphen|dot) {
		return Match{Phone, start, end}
	}
	return Match{}
}

// isCard checks the length, the network's first digit and the Luhn sum.
func isCard(digits []byte) bool {
	if len(digits) < 13 || len(digits) > 19 || digits[0] < '2' || digits[0] > '6' ||
		digits[0] == '2' && (len(digits) != 16 || digits[1] < '2' || digits[1] > '7') {
		return false
	}
	sum := 0
	for i, c := range digits {
		d := int(c - '0')
		if (len(digits)-i)%2 == 0 {
			d = d*2%10 + d/5
		}
		sum += d
	}
	return sum%10 == 0
}

// iban matches an account number of a country code and check digits. One that is
// all digits after the code need not pass the check, as many banks' own do not.
func iban(text string, start int) Match {
	if start < 0 || kinds(text[start:start+2]) != upper || start > 0 && is(text[start-1], alnum) {
		return Match{}
	}
	const shortest, longest = 15, 34
	end := span(text, start, alnum)
	compact := text[start:end]
	for size := len(compact); size == 4 && len(compact) < longest && !checksOut(compact, shortest); {
		if end == len(text) || text[end] != ' ' {
			break
		}
		size = span(text, end+1, upper|digit) - end - 1
		if size == 0 || size > 4 {
			break
		}
		compact += text[end+1 : end+1+size]
		end += 1 + size
	}
	if len(compact) > longest || !checksOut(compact, shortest) && (len(compact) < shortest || kinds(compact[2:]) != digit) {
		return Match{}
	}
	return Match{Account, start, end}
}

// checksOut applies the IBAN's check: the rotated number leaves 1 when divided by 97.
func checksOut(account string, shortest int) bool {
	if len(account) < shortest || kinds(account)&lower != 0 {
		return false
	}
	rest := 0
	for _, c := range []byte(account[4:] + account[:4]) {
		if is(c, digit) {
			rest = (rest*10 + int(c-'0')) % 97
		} else {
			rest = (rest*100 + int(c-'A') + 10) % 97
		}
	}
	return rest == 1
}
