package query

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
)

const (
	// All is the value of a variable that is set to "All".
	All = "*"
	// NoEnvironment stands for an empty environment, which a picker could not show.
	NoEnvironment = "(none)"
)

// Spell returns a name as Grafana shows it and passes it back: in variables,
// labels, cells and links. Invisible characters become code points. So do
// commas, with which Grafana joins selections, and a name that would mean All.
func Spell(name string) string {
	if name == All {
		return "<U+002A>"
	}
	return strings.ReplaceAll(safetext.Visible(name), ",", "<U+002C>")
}

// SpellEnvironment is Spell for an environment.
func SpellEnvironment(name string) string { return cmp.Or(Spell(name), NoEnvironment) }

var codePoint = regexp.MustCompile(`<U\+([0-9A-F]{4,6})>`)

// Names returns the names that a selection may stand for, or nil for all of
// them. A name that really holds "<U+200B>" is spelt like one with that
// character, so both readings are returned.
func Names(selection []string) (names []string) {
	if slices.Contains(selection, All) {
		return nil
	}
	for _, spelt := range selection {
		if spelt == "" { // A variable with no options.
			continue
		}
		if names = append(names, spelt); spelt == NoEnvironment {
			names = append(names, "")
		}
		name := codePoint.ReplaceAllStringFunc(spelt, func(match string) string {
			n, _ := strconv.ParseInt(match[3:len(match)-1], 16, 32) // The pattern admits only what fits.
			return string(rune(n))
		})
		if name != spelt {
			names = append(names, name)
		}
	}
	return names
}
