package returns

import (
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Occurrences finds the known secrets in text by value, whether or not a name such as "password" is beside them.
func Occurrences(text string, known []string) []sensitive.Match {
	if text != "" && slices.Contains(known, text) {
		return []sensitive.Match{{Class: record.SecretClass + "credential", End: len(text)}}
	}
	// Anything shorter turns up by chance inside other words.
	const shortest = 6
	known = slices.DeleteFunc(slices.Clone(known), func(s string) bool { return len(s) > len(text) || len(s) < shortest })
	return sensitive.Merge(sensitive.Occurrences(text, known))
}

// ordinaryWord matches a word, or an identifier of up to three words, such as "postgres", "db_admin" or "changeMe".
var ordinaryWord = regexp.MustCompile(`^` + word + `(?:[_.-]` + word + `|[A-Z][a-z]{1,11}){0,2}$`)

const word = `(?:[A-Za-z][a-z]{1,11}|[A-Z]{2,12})`

// noteSecrets records the found secrets in r.Secrets, r.Distinctive and r.words, which decide where else they are
// masked.
func (r *Return) noteSecrets(found []sensitive.Match) {
	doc, seen := r.Document, map[string]bool{}
	r.words = map[string][]string{}
	for _, m := range found {
		secret := doc.Text[m.Start:m.End]
		ordinary := ordinaryWord.MatchString(secret)
		if !seen[secret] {
			if seen[secret], r.Secrets = true, append(r.Secrets, secret); !ordinary {
				r.Distinctive = append(r.Distinctive, secret)
			}
		}
		// A multi-line value needs no entry: it has the secret's label, such as "password=", so mask detects the
		// secret again.
		if f := doc.At(m.Start); ordinary && !strings.Contains(strings.TrimSpace(doc.Value(f)), "\n") {
			if name := doc.Name(f); !slices.Contains(r.words[name], secret) {
				r.words[name] = append(r.words[name], secret)
			}
		}
	}
}

// mask returns a function that puts a placeholder in place of each secret. It must be given the strings of the result
// in order, since it takes the one before a value for that value's name.
func (r *Return) mask(id markerID) func(string) string {
	previous := ""
	return func(text string) string {
		found := r.secrets(text)
		words := slices.DeleteFunc(slices.Concat(r.words[previous], r.words[""]), func(w string) bool {
			return slices.ContainsFunc(found, func(m sensitive.Match) bool { return text[m.Start:m.End] == w })
		})
		previous = document.Plain(text).Text
		found = sensitive.Merge(found, Occurrences(text, r.Distinctive), Occurrences(text, words))
		for i := range found {
			found[i].Class += " id=" + string(id)
		}
		return sensitive.Replace(text, 0, len(text), found)
	}
}
