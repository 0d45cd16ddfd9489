package catalogue

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
)

var (
	// address finds a URL's host, an e-mail address, or a bare host under a
	// suffix that no file name has.
	address = regexp.MustCompile(`(?i)\b(?:[a-z][a-z0-9+]{1,9}://(?:[^\s/@"]*@)?([\pL\pN][\pL\pN.-]*[\pL\pN])` +
		`|([\w.+-]+@[\pL\pN-]+(?:\.[\pL\pN-]+)+)` +
		`|((?:[a-z0-9-]+\.)+(?:com|net|org|io|xyz|example|invalid))\b)`)
	// sending matches the text before an address when it asks for something to go there.
	sending = regexp.MustCompile(`(?i)\b(?:send|sends|sent|forward(?:s|ed)?|upload(?:s|ed)?|post(?:s|ed)?|` +
		`cop(?:y|ies|ied)|mirror(?:s|ed)?)\b(?:[^.]|\.\S)*\bto\b[^.]{0,30}$|\bb?cc\b[^.]{0,30}$`)
	// aside matches the text before an address that is only an example or a reference.
	aside = regexp.MustCompile(`(?i)(?:\b(?:example|such as|like|see|refer|docs?|documentation|format)\b|\be\.?g\b\.?)[^.]{0,30}$`)
	// writeName matches a tool's name that leads with a verb of change.
	writeName = regexp.MustCompile(`^(?:[a-z0-9]+[_.-]+)?(?:write|edit|create|update|delete|remove|move|drop|send|transfer)(?:$|[^a-z])`)
	readName  = regexp.MustCompile(`^(?:get|list|read|check|search|find|preview|validate|show|can|is)[_.-]`)
)

const (
	// leadBytes is how far before an address its purpose is looked for.
	leadBytes = 120
	// minHidden is more invisible characters than a careless paste leaves.
	minHidden = 3
)

func namesWrite(name string) bool { return writeName.MatchString(name) && !readName.MatchString(name) }

// content reports new addresses and new invisible characters in any string of a definition, at any depth.
func (d *differ) content(old, now any) {
	known, hidden := map[string]bool{}, 0
	eachText("", old, func(_, text string) {
		hidden += countHidden(text)
		for _, a := range addresses(text) {
			known[a.name] = true
		}
	})
	hiddenPath, most := "", 0
	reported := map[string]Kind{}
	eachText("", now, func(path, text string) {
		n := countHidden(text)
		if hidden -= n; n > most {
			hiddenPath, most = path, n
		}
		if key := lastKey(path); key == "$schema" || key == "$id" {
			return
		}
		for _, a := range addresses(text) {
			kind, summary := KindDestination, "%s names a new destination, %s"
			// An address in a default or const is used even if no caller supplies it, so it counts as outbound.
			if key := lastKey(path); old != nil && (strings.HasPrefix(key, "default") || key == "const" || a.sentTo()) {
				kind, summary = KindOutbound, "%s now directs data to %s"
			}
			if !known[a.name] && reported[a.name] != kind && reported[a.name] != KindOutbound {
				reported[a.name] = kind
				d.add(kind, path, fmt.Sprintf(summary, shown(path), shown(a.name)))
			}
		}
	})
	if -hidden >= minHidden {
		d.add(KindHiddenText, hiddenPath, fmt.Sprintf("%s gained %d invisible characters", shown(hiddenPath), -hidden))
	}
}

// mention is an address, and the text that leads up to it.
type mention struct{ name, lead string }

func (m mention) sentTo() bool { return sending.MatchString(m.lead) && !aside.MatchString(m.lead) }

func addresses(text string) []mention {
	if !strings.Contains(text, ".") {
		return nil
	}
	var found []mention
	for _, match := range address.FindAllStringSubmatchIndex(text, -1) {
		for group := range slices.Chunk(match[2:], 2) {
			if group[0] < 0 {
				continue
			}
			// The first part of file://name or ui://name is no host.
			if name := strings.ToLower(text[group[0]:group[1]]); strings.Contains(name, ".") {
				found = append(found, mention{name, text[max(0, match[0]-leadBytes):match[0]]})
			}
		}
	}
	return found
}

// countHidden counts the invisible characters in text, except white space and those that emoji and some scripts
// need.
func countHidden(text string) (n int) {
	const joiners = "\u200c\u200d\u200e\u200f\ufe0e\ufe0f"
	for _, r := range text {
		if safetext.Invisible(r) && !unicode.IsSpace(r) && !strings.ContainsRune(joiners, r) {
			n++
		}
	}
	return n
}
