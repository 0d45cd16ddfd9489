// Package sensitive finds secrets and personal data in text, and masks them.
package sensitive

import (
	"cmp"
	"regexp"
	"slices"
	"sort"
	"strings"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Match is a piece of sensitive text.
type Match struct {
	// Class is a name such as "email". Those of secrets start with record.SecretClass.
	Class      string
	Start, End int
}

// The classes of secret that are known by their surroundings, not by a prefix.
const (
	classPassword   = record.SecretClass + "password"
	classCredential = record.SecretClass + "credential"
	classPrivateKey = record.SecretClass + "private_key"
)

// format is a kind of token that its issuer marks with a prefix.
type format struct {
	class    string
	prefixes string
	// body is the set of characters after the prefix, and least is how many there must be.
	body  charset
	least int
}

var formats = []format{
	{"aws_key", "AKIA ASIA ABIA ACCA", upper | digit, 16},
	{"github_token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", alnum | underscore, 20},
	{"gitlab_token", "glpat- glrt- gldt- glptt-", urlSafe, 20},
	{"slack_token", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xapp-", urlSafe, 10},
	{"webhook", "hooks.slack.com/services/ discord.com/api/webhooks/", urlSafe | slash, 20},
	{"stripe_key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", alnum, 10},
	{"api_key", "sk- xai- pplx- tvly- nvapi- gsk_ r8_ lin_api_ ntn_ shpat_ dop_v1_ sbp_ glsa_ dckr_pat_", urlSafe, 20},
	{"google_key", "AIza GOCSPX-", urlSafe, 24},
	{"google_token", "ya29.", urlSafe | dot, 20},
	{"package_token", "npm_ hf_", alnum, 30},
	{"package_token", "pypi-AgE", urlSafe, 30},
	{"sendgrid_key", "SG.", urlSafe | dot, 40},
	{"vault_token", "hvs. hvb.", urlSafe, 24},
	{"private_key", "AGE-SECRET-KEY-", upper | digit, 40},
}

// An opener recognises a secret by a keyword: the prefix that starts it, or a word such as "Bearer" that stands before it.
type opener struct {
	prefix string
	// match is given the offset after the prefix. It returns an empty Match for no secret.
	match func(text string, start, after int) Match
}

// openers lists the openers by the first byte of their keyword. pairs says for every two bytes whether a secret
// may start there, which lets the search skip most of a text with one look-up a byte.
var openers, pairs = func() (index [256][]opener, pairs [1 << 16]uint8) {
	for pair := range pairs {
		if is(byte(pair>>8), special) {
			pairs[pair] = asSpecial
		}
	}
	for c := range 256 {
		if is(byte(c), letter) {
			pairs['<'<<8|c], pairs['-'<<8|c] = asSpecial, asOpener
		}
	}
	for _, quote := range `"'\` {
		pairs['('<<8|quote] = asSpecial
	}
	add := func(prefixes string, match func(string, int, int) Match) {
		for prefix := range strings.FieldsSeq(prefixes) {
			index[prefix[0]] = append(index[prefix[0]], opener{prefix, match})
			pairs[int(prefix[0])<<8|int(prefix[1])] = asOpener
		}
	}
	for _, f := range formats {
		f.class = record.SecretClass + f.class
		add(f.prefixes, f.match)
	}
	add("eyJ", webToken)
	add("BEGIN", privateKey)
	add("Bearer bearer", bearer)
	add("IDENTIFIED identified", quotedAfter(" BY ", " by "))
	add("PASSWORD", quotedAfter(" ", "', ", `", `))
	add("echo printf", piped)
	add("config", configured)
	add("password Password PASSWORD passphrase passcode requirepass token Token secret key", spoken)
	return index, pairs
}()

func (f format) match(text string, start, after int) Match {
	// Only the first headBytes are tested, so that a failed match costs little however long the run is.
	const headBytes = 64
	head := text[after:span(text[:min(len(text), after+headBytes)], after, f.body)]
	if len(head) < f.least || len(head) < headBytes && kinds(head)&(digit|upper) == 0 {
		return Match{}
	}
	end := span(text, after, f.body)
	if strings.HasSuffix(f.class, "webhook") {
		start += strings.IndexByte(text[start:], '/') + 1 // The host is a destination.
	}
	return Match{f.class, start, start + len(strings.TrimRight(text[start:end], "."))}
}

// webToken matches a JWT, but not base64 of other JSON, such as a page cursor.
func webToken(text string, start, after int) Match {
	if start > 0 && is(text[start-1], hyphen|underscore) {
		return Match{}
	}
	token := strings.TrimRight(text[start:span(text, after, urlSafe|dot)], ".")
	if !strings.Contains(token, ".ey") && strings.Count(token, ".") < 2 {
		return Match{}
	}
	return Match{record.SecretClass + "jwt", start, start + len(token)}
}

// keyStart matches what lies between a PEM label and the first of the key's base64, which may be headers such as Proc-Type.
var keyStart = regexp.MustCompile(`^-----(?:\s|\\+[rn]|(["'])|[+,]|[A-Z][\w-]+: [^\n\\]*)*` +
	`(?:[A-Za-z0-9+/]{20}|[A-Za-z0-9+/=]{4,}(?:\s|\\+[rn])*(?:-----END|$))`)

// privateKey matches a PEM block, to the end of the text if the block was cut.
func privateKey(text string, start, after int) Match {
	label, _, _ := strings.Cut(text[after:min(len(text), after+48)], "-----")
	if !strings.HasSuffix(text[:start], "-----") || !strings.Contains(label, "PRIVATE KEY") {
		return Match{}
	}
	end := after + len(label)
	// Manuals and parsers name the header with no key after it.
	head := keyStart.FindStringSubmatch(text[end:min(len(text), end+512)])
	if head == nil {
		return Match{}
	}
	inside := "+=\\\r\n:,"
	if head[1] != "" {
		inside += `"'` // A program gives each line a string of its own.
	}
	for end < len(text) && (is(text[end], alnum|slash|hyphen|blank) || strings.IndexByte(inside, text[end]) >= 0) {
		if strings.HasPrefix(text[end:], "-----END") {
			if i := strings.Index(text[end+5:min(len(text), end+64)], "-----"); i >= 0 {
				return Match{classPrivateKey, start, end + 5 + i}
			}
		}
		end++
	}
	return Match{classPrivateKey, start, end}
}

// Secrets returns the secrets in text, in order and without overlap. The text
// may be raw, escaped, or laid out by the document package.
func Secrets(text string) []Match {
	var found, inOptions []Match
	for i, commandsRead := 0, 0; ; {
		if i = nextCandidate(text, i); i >= len(text)-1 {
			if len(inOptions) > 0 {
				return Merge(found, inOptions)
			}
			return found
		}
		var m Match
		next := i + 1
		switch c := text[i]; {
		case is(c, alnum):
			m, next = opened(text, i), span(text, next, alnum)
		case c == '-':
			if i >= commandsRead && (i == 0 || is(text[i-1], stop|hyphen)) {
				var more []Match
				more, commandsRead = commandSecrets(text, commandsRead, i)
				inOptions = append(inOptions, more...)
			}
		case c == '(':
			m = setter(text, i)
		case c == '<':
			m = element(text, i)
		case c == '\\' && strings.IndexByte("nrt", text[i+1]) >= 0:
			next++
		case c == '%' && i+2 < len(text) && is(text[i+1], digit):
			next += 2
		case c == ':' && strings.HasPrefix(text[i:], "://"):
			m = userInfo(text, i+len("://"))
		case c != '\\' && c != '%':
			if values := assigned(text, i); len(values) > 0 {
				found, m = append(found, values[:len(values)-1]...), values[len(values)-1]
			} else if c == ':' {
				m = dataSource(text, i)
			}
		}
		if m.End > m.Start {
			found, next = append(found, m), m.End
		}
		i = next
	}
}

// nextCandidate returns the offset of the next special byte or word that may
// open a secret, taking text[from] to start a word. It is the hot loop, and has
// one branch, which is seldom taken.
func nextCandidate(text string, from int) int {
	wanted := uint8(asSpecial | asOpener)
	for i := from; i < len(text)-1; i++ {
		c := text[i]
		if pairs[uint16(c)<<8|uint16(text[i+1])]&wanted != 0 {
			return i
		}
		wanted = wantedAfter[c]
	}
	return len(text)
}

// These are the bits of pairs. They say whether two bytes start an escape, assignment or tag, or an opener's keyword.
const (
	asSpecial = 1 << iota
	asOpener
)

// wantedAfter says which candidates may follow a byte: no opener starts inside a word.
var wantedAfter = func() (table [256]uint8) {
	for c := range table {
		if table[c] = asSpecial; !is(byte(c), alnum) {
			table[c] |= asOpener
		}
	}
	return table
}()

// opened returns the secret that an opener finds at text[start], or an empty Match.
func opened(text string, start int) Match {
	for _, o := range openers[text[start]] {
		if strings.HasPrefix(text[start:], o.prefix) {
			if m := o.match(text, start, start+len(o.prefix)); m.End > 0 {
				return m
			}
		}
	}
	return Match{}
}

// Occurrences returns each place where one of the values stands in text. It leaves out default
// passwords such as "postgres", which would turn every use of the word into a secret.
func Occurrences(text string, values []string) []Match {
	var found []Match
	for _, value := range values {
		if value == "" || slices.Contains(defaultPasswords, value) {
			continue
		}
		for at := 0; ; {
			i := strings.Index(text[at:], value)
			if i < 0 {
				break
			}
			at += i + len(value)
			found = append(found, Match{classCredential, at - len(value), at})
		}
	}
	return found
}

// Merge joins lists of matches into one, in order and without overlap.
func Merge(lists ...[]Match) []Match {
	all := slices.Concat(lists...)
	slices.SortStableFunc(all, func(a, b Match) int { return cmp.Compare(a.Start, b.Start) })
	merged := all[:0]
	for _, m := range all {
		if last := len(merged) - 1; last >= 0 && m.Start < merged[last].End {
			merged[last].End = max(merged[last].End, m.End)
		} else {
			merged = append(merged, m)
		}
	}
	return merged
}

// Within returns those of the ordered matches that touch the range from start to end.
func Within(matches []Match, start, end int) []Match {
	first := sort.Search(len(matches), func(i int) bool { return matches[i].End > start })
	last := sort.Search(len(matches), func(i int) bool { return matches[i].Start >= end })
	return matches[first:max(first, last)]
}

// Replace returns text[start:end] with its class in brackets in place of each
// match, even one that lies partly outside. The matches are in order.
func Replace(text string, start, end int, matches []Match) string {
	return ReplaceFunc(text, start, end, matches, func(m Match) string { return "[" + m.Class + "]" })
}

// ReplaceFunc is Replace with the text that replacement returns for each match.
func ReplaceFunc(text string, start, end int, matches []Match, replacement func(Match) string) string {
	if matches = Within(matches, start, end); len(matches) == 0 {
		return text[start:end]
	}
	var b strings.Builder
	for _, m := range matches {
		b.WriteString(text[start:max(start, m.Start)])
		b.WriteString(replacement(m))
		start = min(m.End, end)
	}
	b.WriteString(text[start:end])
	return b.String()
}

// Mask returns text without its secrets and card numbers, nor the known values.
func Mask(text string, known ...string) string {
	return Replace(text, 0, len(text), Merge(Secrets(text), Cards(text), Occurrences(text, known)))
}
