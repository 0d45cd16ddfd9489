package sensitive

import (
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
)

// element matches the text of the XML element that opens at text[at], if its name calls
// it a secret, as in <password>, or its last attribute does, as in <entry key="password">.
func element(text string, at int) Match {
	const longestTag = 256
	name := span(text, at+1, urlSafe|dot)
	if name < len(text) && text[name] == ':' {
		name = span(text, name+1, urlSafe|dot)
	}
	size := strings.IndexAny(text[name:min(len(text), name+longestTag)], "<>")
	if size < 0 || text[name+size] != '>' {
		return Match{}
	}
	class, attributes := classOfName(text[:name]), text[name:name+size]
	switch tag := text[at+1 : name]; {
	case tag == "pass":
		class = classPassword
	case tag == "value":
		class = classOfName(strings.TrimSuffix(strings.TrimRight(text[max(0, at-longestTag):at], " \t\r\n"), "</name>"))
	case tag == "string" || tag == "data": // A property list.
		if key, ok := strings.CutSuffix(strings.TrimRight(text[max(0, at-longestTag):at], " \t\r\n"), "</key>"); ok {
			class = classOfName(key)
		} else if tag == "string" && strings.HasPrefix(attributes, " name=") {
			class = classOfName(strings.TrimRight(attributes, `"'\`))
		}
	case class == "" && (strings.HasPrefix(attributes, " key=") || strings.HasPrefix(attributes, " name=")):
		class = classOfName(strings.TrimRight(attributes, `"'\`))
	}
	if class == "" || strings.HasSuffix(attributes, "/") {
		return Match{}
	}
	from, closer := name+size+1, "<"
	const openData = "<![CDATA["
	if rest := strings.TrimLeft(text[from:], " \t\r\n"); strings.HasPrefix(rest, openData) {
		from, closer = len(text)-len(rest)+len(openData), "]]>"
	}
	const longestValue = 8192
	inner, rest, closed := strings.Cut(text[from:min(len(text), from+longestValue)], closer)
	if strings.Contains(inner, openData) {
		return Match{}
	}
	value := strings.TrimSpace(inner)
	// Without a closing tag this is a manual's "<password>", unless the text was cut in the value.
	if closed && closer == "<" && !strings.HasPrefix(rest, "/") || !closed && kinds(inner)&stop != 0 ||
		strings.IndexByte(value, document.FieldEnd) >= 0 || value == "" || placeholder(value) || caption(value) ||
		class != classPassword && !plausible(class, value, true) {
		return Match{}
	}
	from += strings.Index(inner, value)
	return named(class, text, from, from+len(value))
}

// classOfPair returns the class of the setting whose text ends in "value", where the name comes
// first as a value of its own, as in `name: DB_PASSWORD, value: …` or `key="Password" value="…"`.
func classOfPair(text string) string {
	const furthest = 64
	text = text[max(0, len(text)-furthest):]
	for _, word := range [...]string{"value", "Value"} {
		if rest, ok := strings.CutSuffix(text, word); ok {
			name := strings.TrimRight(rest, " \t\r\n,\"'\\"+string(document.FieldEnd))
			before := strings.ToLower(name)
			if len(name) < len(rest) && (strings.Contains(before, "name") || strings.Contains(before, "key")) {
				return classOfName(name)
			}
		}
	}
	return ""
}

// quotedAfter matches a password in quotes that follows some words, as in SQL's IDENTIFIED BY 'x'.
func quotedAfter(words ...string) func(string, int, int) Match {
	return func(text string, _, after int) Match {
		for _, word := range words {
			if !strings.HasPrefix(text[after:], word) || strings.HasPrefix(text[after+len(word):], "`") {
				continue
			}
			if start, end, quoted := valueAt(text, after+len(word)); quoted && !isConstant(text[start:end]) &&
				plausible(classPassword, text[start:end], true) {
				return Match{classPassword, start, end}
			}
		}
		return Match{}
	}
}
