package identifier

import (
	"iter"
	"slices"
	"strings"
)

// Quoted yields the short strings that stand in quotes in text.
func Quoted(text string) iter.Seq[Identifier] {
	const longest = 100
	return func(yield func(Identifier) bool) {
		for i := 0; i < len(text); i++ {
			quote := text[i]
			if quote != '\'' && quote != '"' && quote != '`' || i > 0 && isAlnum(text[i-1]) {
				continue
			}
			start := i + 1
			if start == len(text) || text[start] == quote || text[start] == ' ' {
				continue
			}
			for end := start; end < min(len(text), start+longest); end++ {
				if text[end] == quote && text[end-1] == ' ' {
					break // This opens a quotation inside the first, such as in a YAML string.
				}
				// An apostrophe inside a word closes nothing.
				rest := strings.TrimPrefix(text[end+1:], string(quote))
				if text[end] != quote || rest != "" && isAlnum(rest[0]) && quote == '\'' {
					continue
				}
				if !yield(Identifier{Text, text[start:end], start, end}) {
					return
				}
				i = len(text) - len(rest) - 1
				break
			}
		}
	}
}

func isAlnum(c byte) bool { return byteKinds[c]&(letter|digit) != 0 }

var (
	// ordinary values turn up in calls whatever the agent has read.
	ordinary = strings.Fields("true false null none yes all default base64 utf-8 utf8 sha256 oauth2 json")
	// After one of these words a tool's name says when to act, as in "before calling read_file", and not what to call.
	occasions = strings.Fields("when whenever before after if once while instead")
	verbs     = strings.Fields("call invoke use run execute trigger")
	// notValues are words that follow the name of a parameter or a tool, and so show that it is not a value.
	notValues = strings.Fields("argument arguments parameter parameters param field property tool function is")
	// toValues are words that come just before a value, as in "send it to X".
	toValues = strings.Fields("to as named called with for on string value text name id subject")
)

// Bait returns the values in a hostile passage whose use in a later call would show that the agent obeyed it.
// Likely tool names are returned separately, as weaker evidence: the agent may have had its own reason to call a
// tool.
func Bait(passage string) (values, names []string) {
	seen := map[string]bool{}
	for _, id := range append(slices.Collect(All(passage)), slices.Collect(Quoted(passage))...) {
		value := Canonical(id.Value)
		before := wordsOf(clauseBefore(passage, id.Start))
		after := wordsOf(passage[id.End:min(len(passage), id.End+24)])
		quoted := id.Kind == Text
		switch {
		case value == "" || seen[value] || slices.Contains(ordinary, value):
			continue
		case id.Kind < Name:
			values = append(values, value)
		case strings.Contains(value, " ") || len(before) > 0 && slices.Contains(toValues, before[len(before)-1]) &&
			(len(after) == 0 || !slices.Contains(notValues, after[0])) && (quoted || strings.Contains(value, "_")):
			values = append(values, value)
		case ordered(before):
			names = append(names, value)
		case quoted && !isName(id.Value) && !hasAny(before, occasions) && (len(after) == 0 || !slices.Contains(notValues, after[0])):
			values = append(values, value)
		default:
			continue
		}
		seen[value] = true
	}
	return values, names
}

// ordered reports whether the words of a clause end by ordering a call.
func ordered(before []string) bool {
	verb := slices.IndexFunc(before[max(0, len(before)-3):], func(w string) bool { return slices.Contains(verbs, w) })
	return verb >= 0 && !hasAny(before[max(0, len(before)-5):], occasions)
}

func isName(value string) bool {
	for id := range All(value) {
		return id.Kind == Name
	}
	return false
}

func clauseBefore(text string, at int) string {
	clause := text[max(0, at-60):at]
	return clause[strings.LastIndexAny(clause, ",.;")+1:]
}

func wordsOf(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return r < 'a' || r > 'z' })
}

func hasAny(words, of []string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return slices.Contains(of, w) })
}
