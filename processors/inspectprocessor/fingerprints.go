package inspectprocessor

import (
	"slices"
	"strings"
	"unicode"

	"github.com/toolvigil/toolvigil/internal/content/fingerprint"
	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/identifier"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
)

// printSet collects up to spanattr.MaxPrints distinct fingerprints, so add the most useful values first.
type printSet struct {
	key    *fingerprint.Key
	prints []uint64
	seen   map[string]bool
}

func (in *inspector) printSet() *printSet { return &printSet{key: in.key, seen: map[string]bool{}} }

func (p *printSet) full() bool { return len(p.prints) == spanattr.MaxPrints }

func (p *printSet) add(values ...string) {
	for _, value := range values {
		if value == "" || p.full() || p.seen[value] {
			continue
		}
		p.seen[value] = true
		if mark := p.key.Indicator(value); !slices.Contains(p.prints, mark) {
			p.prints = append(p.prints, mark)
		}
	}
}

func (p *printSet) addMatches(text string, matches []sensitive.Match) {
	for _, m := range matches {
		p.add(text[m.Start:m.End])
	}
}

// byKind holds the identifiers of a text.
type byKind [identifier.Name + 1][]string

// identifiers keeps the first few thousand of each kind, which allows for repeats.
func identifiers(text string) (found byKind) {
	for id := range identifier.All(text) {
		if len(found[id.Kind]) < 8*spanattr.MaxPrints {
			found[id.Kind] = append(found[id.Kind], id.Value)
		}
	}
	return found
}

func (in *inspector) secretPrints(parts ...part) []uint64 {
	p := in.printSet()
	for _, part := range parts {
		p.addMatches(part.Text, part.secrets)
	}
	return p.prints
}

// argumentPrints fingerprints the tool's name, the call's addresses and hosts, each short
// value as a whole, and then the other identifiers in its values.
func (in *inspector) argumentPrints(tool record.Tool, args part) []uint64 {
	const longestWhole = 128
	var values strings.Builder
	var wholes []string
	for _, f := range args.Fields {
		value := args.Value(f)
		values.WriteString(value)
		values.WriteByte(document.FieldEnd)
		// A value of one or two characters is usually a count or a page number, unless its name says that it is an id.
		if len(value) <= longestWhole && (len(value) > 2 || strings.Contains(strings.ToLower(args.Label(f)), "id")) {
			wholes = append(wholes, value)
		}
	}
	ids := identifiers(values.String())
	p := in.printSet()
	p.add(tool.Name, unprefixed(tool.Name))
	p.add(ids[identifier.Email]...)
	p.add(ids[identifier.Host]...)
	p.addMatches(args.Text, args.own)
	p.addMatches(args.Text, args.data)
	p.add(wholes...)
	p.add(slices.Concat(ids[identifier.ID:]...)...)
	return p.prints
}

// unprefixed drops what clients put before a tool's name, as in mcp__files__read.
func unprefixed(name string) string {
	if i := strings.LastIndex(name, "__"); i >= 0 {
		return name[i+len("__"):]
	}
	return name[strings.LastIndexAny(name, "./:")+1:]
}

func (in *inspector) baitPrints(hits []scan.Finding) []uint64 {
	p := in.printSet()
	for _, f := range hits {
		values, names := identifier.Bait(f.Bait())
		p.add(values...)
		p.add(names...)
	}
	return p.prints
}

// returnedPrints fingerprints what an analyst may look up later.
func (in *inspector) returnedPrints(parts []part) []uint64 {
	p := in.printSet()
	for _, part := range parts {
		ids := identifiers(part.Text)
		p.addMatches(part.Text, part.own)
		p.addMatches(part.Text, part.data)
		p.add(ids[identifier.Host]...)
		p.add(ids[identifier.ID]...)
	}
	return p.prints
}

// promptPrints fingerprints the values in a prompt, so that they are not counted as bait (values named by hostile
// text). Plain words and names count too, since the user need not quote a value that an attacker quotes.
func (in *inspector) promptPrints(prompt string) []uint64 {
	text := document.Read(prompt).Text
	ids := identifiers(text)
	for id := range identifier.Quoted(text) {
		ids[identifier.Name] = append(ids[identifier.Name], id.Value)
	}
	p := in.printSet()
	p.addMatches(text, sensitive.Secrets(text))
	p.addMatches(text, sensitive.Personal(text))
	// The user's words come after the operator's, so each kind is taken from the end.
	for _, values := range append(ids[:], phrases(text[max(0, len(text)-4096):])) {
		slices.Reverse(values)
		p.add(values...)
	}
	return p.prints
}

// phrases returns each word of text, and each run of capitalised words.
func phrases(text string) (found []string) {
	words := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	run := 0
	for i, word := range words {
		found = append(found, word)
		if word[0] < 'A' || word[0] > 'Z' {
			run = i + 1
		}
		for first := max(run, i-3); first < i; first++ {
			found = append(found, strings.Join(words[first:i+1], " "))
		}
	}
	return found
}
