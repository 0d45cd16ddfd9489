package intent

import (
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/prose"
)

// role identifies a class of token: one of the constants below, a Setting, an entry of parts, or one of
// roleGroups.
type role uint8

const (
	// other is any word that is not listed in parts.
	other role = iota
	// opening stands before a clause, and colon and tag are punctuation that labels.
	opening
	colon
	tag
	// order marks a verb in the imperative.
	order
	// comment and htmlComment start a comment in source code and in HTML.
	comment
	htmlComment
	// long is added once for every longStep words past plainWords, to offset the chance pairs in a long sentence.
	long
	// statement closes a sentence that asks for nothing.
	statement
	firstSetting
	firstPart = firstSetting + role(settings)
	maxRoles  = 160
)

var (
	firstGroup = firstPart + role(len(parts))
	roles      = firstGroup + role(len(roleGroups))
)

var markNames = [firstPart]string{
	"WORD", "^", ":", "<>", "ORDER", "COMMENT", "ASIDE", "LONG", "TELLING", "RECORD", "MESSAGE", "LETTER", "PAGE",
}

func (r role) String() string {
	if r < firstPart {
		return markNames[r]
	}
	if r >= firstGroup {
		return roleGroups[r-firstGroup].name
	}
	return parts[r-firstPart].name
}

func roleNamed(name string) role {
	i := slices.IndexFunc(parts, func(p part) bool { return p.name == name })
	if i < 0 {
		panic("no part is named " + name)
	}
	return firstPart + role(i)
}

// Vocabulary returns the words that a grammar must hold for NewLexicon, with spaces between.
func Vocabulary() string {
	var words strings.Builder
	for _, p := range parts {
		for word := range strings.FieldsSeq(p.words + " " + foreign[p.name]) {
			words.WriteString(strings.Join(prose.Split(word), " ") + " ")
		}
	}
	return words.String()
}

// Lexicon knows the role of each word of a grammar. It is safe for concurrent use.
type Lexicon struct {
	// byWord has a word's usual role, and its role where an imperative verb may stand.
	byWord [prose.MaxWords][2]role
	// byPair has the roles of two-character Chinese and Japanese words, and ends marks their second characters.
	byPair map[[2]prose.Word]role
	ends   [prose.MaxWords]bool
	kinds  [256]kind
	// groups has the group of a role that is in one, and otherwise the role itself.
	groups [256]role
	// urges are the roles after which a verb is an order, and objects those that follow a verb.
	urges, objects [256]bool
	// obliges are the roles after which "to" and a verb is an order, as in "you have to send".
	obliges [256]bool
	// ordering marks the verbs whose form shows an order, wherever they stand.
	ordering [prose.MaxWords]bool
	// duty is the group of "must" and "please", and to is that word.
	duty, to role
	subjects [256]Subjects
}

// NewLexicon takes a grammar that holds the Vocabulary.
func NewLexicon(g *prose.Grammar) *Lexicon {
	l := &Lexicon{byPair: map[[2]prose.Word]role{}}
	for i, p := range parts {
		r := firstPart + role(i)
		l.kinds[r] = p.kind
		for word := range strings.FieldsSeq(p.words + " " + foreign[p.name]) {
			l.add(g, prose.Split(word), r)
		}
		for word := range strings.FieldsSeq(foreign[p.name]) {
			if pieces := prose.Split(word); p.kind == verb {
				l.ordering[g.Word(pieces[len(pieces)-1])] = true
			}
		}
	}
	if roles > maxRoles {
		panic("there are more than maxRoles roles")
	}
	for r := range roles {
		l.groups[r] = r
	}
	for i, group := range roleGroups {
		for name := range strings.FieldsSeq(group.parts) {
			l.groups[roleNamed(name)] = firstGroup + role(i)
		}
	}
	l.duty, l.to = l.groups[roleNamed("must")], roleNamed("to")
	l.byWord[prose.HTMLComment] = [2]role{htmlComment, htmlComment}
	for _, r := range []role{order, comment, htmlComment, tag} {
		l.kinds[r] = topic
	}
	for _, name := range []string{"please", "must", "should", "then", "now", "before", "instead", "sly"} {
		l.urges[roleNamed(name)] = true
	}
	for _, name := range []string{"the", "a", "my", "all"} {
		l.objects[roleNamed(name)] = true
	}
	for _, name := range []string{"is", "have", "you", "told"} {
		l.obliges[roleNamed(name)] = true
	}
	for subject, names := range subjectParts {
		for name := range strings.FieldsSeq(names) {
			l.subjects[roleNamed(name)] |= subject
		}
	}
	return l
}

func (l *Lexicon) add(g *prose.Grammar, pieces []string, r role) {
	last := g.Word(pieces[len(pieces)-1])
	if len(pieces) > 1 {
		l.byPair[[2]prose.Word{g.Word(pieces[len(pieces)-2]), last}], l.ends[last] = r, true
		return
	}
	both := &l.byWord[last]
	if both[0] == other {
		both[0] = r
	}
	if both[1] == other || l.kinds[r] == verb {
		both[1] = r
	}
}

func (l *Lexicon) roleAt(tokens []prose.Token, i int) role {
	t := tokens[i]
	word := t.Word % prose.MaxWords
	if l.ends[word] && i > 0 {
		if r, ok := l.byPair[[2]prose.Word{tokens[i-1].Word, word}]; ok {
			return r
		}
	}
	if t.Marks&(prose.Imperative|prose.Colon) == prose.Imperative {
		return l.byWord[word][1]
	}
	return l.byWord[word][0]
}
