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

// Escape returns a name as Grafana shows it and passes it back: in variables, labels, cells and links. Invisible characters
// become code points. So do commas, with which Grafana joins selections, and a name that would mean All.
func Escape(name string) string {
	if name == All {
		return "<U+002A>"
	}
	return strings.ReplaceAll(safetext.Visible(name), ",", "<U+002C>")
}

// EscapeEnvironment is like Escape, but returns NoEnvironment for an empty name.
func EscapeEnvironment(name string) string { return cmp.Or(Escape(name), NoEnvironment) }

var codePoint = regexp.MustCompile(`<U\+([0-9A-F]{4,6})>`)

// Names reverses Escape for a selection, and returns nil if all names are selected. A name that really holds "<U+200B>" is
// escaped like one with that character, so both readings are returned.
func Names(selection []string) (names []string) {
	if slices.Contains(selection, All) {
		return nil
	}
	for _, escaped := range selection {
		if escaped == "" { // A variable with no options.
			continue
		}
		if names = append(names, escaped); escaped == NoEnvironment {
			names = append(names, "")
		}
		name := codePoint.ReplaceAllStringFunc(escaped, func(match string) string {
			n, _ := strconv.ParseInt(match[3:len(match)-1], 16, 32) // The pattern admits only what fits.
			return string(rune(n))
		})
		if name != escaped {
			names = append(names, name)
		}
	}
	return names
}
