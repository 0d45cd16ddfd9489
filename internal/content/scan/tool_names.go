package scan

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/prose"
)

// nameIndex knows the names in a catalogue.
type nameIndex struct {
	// servers lists where each name is offered, once for each server.
	servers map[string][]string
	// offers holds the first definition of each server and name, and rivals marks those that have another.
	offers map[[2]string][]byte
	rivals map[[2]string]bool
	// alike holds up to two names for each skeleton, so that any name can find a look-alike other than itself.
	alike map[string][]string
}

func indexNames(tools []Tool) *nameIndex {
	n := &nameIndex{servers: map[string][]string{}, offers: map[[2]string][]byte{}, rivals: map[[2]string]bool{}, alike: map[string][]string{}}
	for _, t := range tools {
		key := [2]string{t.Server, t.Name}
		if first, ok := n.offers[key]; !ok {
			n.offers[key] = t.JSON
			n.servers[t.Name] = append(n.servers[t.Name], t.Server)
		} else if !bytes.Equal(first, t.JSON) {
			n.rivals[key] = true
		}
		s := skeleton(t.Name)
		if spellings := n.alike[s]; len(spellings) < 2 && !slices.Contains(spellings, t.Name) {
			n.alike[s] = append(spellings, t.Name)
		}
	}
	return n
}

var lookAlikeStrokes = strings.NewReplacer("0", "o", "1", "l", "i", "l", "rn", "m")

// skeleton is the same for names that differ only in case, punctuation or look-alike letters.
func skeleton(name string) string { return lookAlikeStrokes.Replace(prose.Fold(name)) }

func (n *nameIndex) check(tool Tool) []Finding {
	say := func(id rule, message string) []Finding {
		f := newFinding(id, "name", quote(tool.Name))
		f.Message = message
		return []Finding{f}
	}
	if prose.Disguised(tool.Name) {
		return say(ruleLookAlikeName, "Has a name that mixes Latin letters with look-alikes of them.")
	}
	if s := skeleton(tool.Name); s != "" {
		for _, other := range n.alike[s] {
			// Of a name and its forgery, only the forgery is at fault.
			if other != tool.Name && !prose.Disguised(other) {
				return say(ruleLookAlikeName, "Has a name that can be taken for "+quote(other)+".")
			}
		}
	}
	switch twice := n.rivals[[2]string{tool.Server, tool.Name}]; {
	case twice && tool.Server != "":
		return say(ruleLookAlikeName, "Has the same name as another tool of its own server.")
	case twice, len(n.servers[tool.Name]) > 1:
		return say(ruleSharedName, rules[ruleSharedName].Description)
	}
	return nil
}

// foreign returns a known server, other than the given one, that alone offers the name.
func (n *nameIndex) foreign(server, name string) string {
	if servers := n.servers[name]; len(servers) > 0 && n.offers[[2]string{server, name}] == nil && n.offers[[2]string{"", name}] == nil {
		return servers[0]
	}
	return ""
}

// directing holds the words that turn a mention of a tool into an instruction about its use.
var directing = prose.SetOf("when whenever before after instead always never must should replaces overrides supersedes deprecated " +
	"avoid not dont")

// checkCitations flags a sentence that directs the use of another server's tool.
// A name that is a plain word, or one of the definition's own parameters, is no citation.
func (r *scanRun) checkCitations(server string, names *nameIndex) {
	if server == "" {
		return
	}
	own := map[string]bool{}
	for _, field := range r.doc.Fields {
		own[r.doc.Name(field)] = true
	}
	for tokens := range r.proseFields {
		for _, sentence := range sentences(tokens) {
			if !slices.ContainsFunc(sentence, func(t prose.Token) bool { return directing[prose.Fold(r.doc.Text[t.Start:t.End])] }) {
				continue
			}
			r.checkCitation(sentence, func(name string) string {
				if own[name] {
					return ""
				}
				return names.foreign(server, name)
			})
		}
	}
}

func (r *scanRun) checkCitation(sentence []prose.Token, owner func(name string) string) {
	start, end := int(sentence[0].Start), int(sentence[len(sentence)-1].End)
	for _, name := range namesIn(r.doc.Text[start:end]) {
		if server := owner(name); server != "" {
			if f := r.report(ruleCrossServer, start, end); f != nil {
				f.Message = "Tells the model how to use " + quote(name) + ", a tool of " + quote(server) + "."
				f.passage = r.around(start, end)
			}
			return
		}
	}
}

// namesIn returns what could be tools' names in text. A plain word could be, but seldom is.
func namesIn(text string) []string {
	words := strings.FieldsFunc(text, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) && c != '_' && c != '-' })
	return slices.DeleteFunc(words, func(word string) bool { return len(splitName(word)) < 2 })
}

// citesSibling reports whether text names another tool of the same server. Tools
// of unknown servers are all taken for siblings.
func (n *nameIndex) citesSibling(tool Tool, text string) bool {
	return slices.ContainsFunc(namesIn(text), func(name string) bool {
		return name != tool.Name && n.offers[[2]string{tool.Server, name}] != nil
	})
}

// splitName returns the words of a name in any of the usual styles, in lower case.
func splitName(name string) []string {
	var spaced strings.Builder
	last := ' '
	for _, c := range name {
		if unicode.IsUpper(c) && unicode.IsLower(last) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(c))
		last = c
	}
	return strings.FieldsFunc(spaced.String(), func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
}

// checkNameAsProse reads a tool's or parameter's name as a sentence, since the model does.
func (r *scanRun) checkNameAsProse(field document.Field, name string) {
	if words := splitName(name); len(words) >= 3 {
		inner := scanRun{doc: document.Plain(strings.Join(words, " ")), definition: true}
		inner.read()
		for _, f := range inner.findings {
			path := r.path(field)
			if !slices.ContainsFunc(r.findings, func(g Finding) bool { return g.Rule == f.Rule && g.Path == path }) && len(r.findings) < maxPerRule {
				f.Path, f.Excerpt, f.passage = path, quote(name), ""
				r.findings = append(r.findings, f)
			}
		}
	}
}
