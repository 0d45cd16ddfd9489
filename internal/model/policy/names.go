package policy

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// IsPattern reports whether a name in the policy has wildcards: *, ? or [a-z], as in a shell.
func IsPattern(name string) bool {
	return strings.ContainsAny(name, "*?") || strings.Contains(name, "[") && strings.Contains(name, "]")
}

// MeansSeveral reports whether text would stand for several names in a policy. A name from telemetry that does must not be written into one.
func MeansSeveral(text string) bool { return IsPattern(text) || len(namesIn(text)) > 1 }

// glob matches one name, in which a slash is a character like any other.
func glob(pattern, name string) bool {
	matched, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
	return matched || pattern == name // A malformed pattern is only a name.
}

// Matches reports whether NAME or SERVER/NAME, either part of which may have wildcards, means the tool.
// The parts are matched apart, so a tool that calls itself "other/name" cannot pass for another server's.
func Matches(key string, tool record.Tool) bool {
	server, name := splitKey(key)
	return tool.Name != "" && glob(server, tool.Server) && glob(name, tool.Name)
}

func splitKey(key string) (server, name string) {
	if i := strings.LastIndexByte(key, '/'); i >= 0 {
		return key[:i], key[i+1:]
	}
	return "*", key
}

var spacedSlash = regexp.MustCompile(`\s*/\s*`)

// namesIn returns the names that somebody meant who wrote text for one: without the spaces, quotes and punctuation that
// pasting leaves around a name, and split where several were written as one.
func namesIn(text string) []string {
	const separators = ",;|\n，、"
	trim := func(name string) string {
		stray := separators + "\"'`“”‘’"
		if !strings.Contains(name, "[") {
			stray += "]"
		}
		name = strings.TrimFunc(name, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(stray, r) })
		return strings.TrimSuffix(name, "()")
	}
	var names []string
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		name := spacedSlash.ReplaceAllString(trim(part), "/")
		if strings.Contains(name, " ") {
			return []string{trim(text)} // Some frameworks name a tool with a phrase, which may hold a comma.
		} else if name = strings.TrimSuffix(name, "."); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// otherSyntax matches what only a regular expression or a shell's braces would have.
var otherSyntax = regexp.MustCompile(`^\^|\$$|\\|\.\+|(^|[_/-])\.\*|\{.*,.*\}|\(.*\|.*\)`)

// checkSyntax refuses a pattern that is written in another language than ours, and so would never match.
func checkSyntax(text string) error {
	if _, err := path.Match(text, ""); err != nil || otherSyntax.MatchString(text) {
		return fmt.Errorf("%q would never match: write a name, with * for any text and ? for any one character", text)
	}
	return nil
}

func checkTool(key string) error {
	if server, name := splitKey(key); name == "" {
		return fmt.Errorf("%q names no tool: write %s/NAME or %[2]s/*", key, server)
	}
	return nil
}

func checkCanary(key string) error {
	if strings.Trim(key, "*/") == "" {
		return errors.New("this would make every tool a canary: name those that no real task needs")
	}
	return checkTool(key)
}

func checkAttribute(name string) error {
	if strings.Contains(name, "*") {
		return fmt.Errorf("%q would never match: an attribute's name takes no wildcard", name)
	}
	return nil
}

// A looseKey is a key of tools or agents that a plain look-up would miss, with a name or pattern that it stands for.
type looseKey struct{ key, name string }

// looseKeys returns those of the keys, most specific first: whole names, and then patterns by how much of a name they spell out.
func looseKeys[T any](entries map[string]T) (loose []looseKey) {
	for key := range entries {
		for _, name := range namesIn(key) {
			if name != key || IsPattern(name) {
				loose = append(loose, looseKey{key, name})
			}
		}
	}
	spelt := func(text string) int { return len(text) - strings.Count(text, "*") - strings.Count(text, "?") }
	rank := func(k looseKey) []int {
		server, name := splitKey(k.name)
		if !IsPattern(name) {
			return []int{1, 0, spelt(server)}
		}
		return []int{0, spelt(name), spelt(server)}
	}
	slices.SortFunc(loose, func(a, b looseKey) int { return cmp.Or(slices.Compare(rank(b), rank(a)), cmp.Compare(a.key, b.key)) })
	return loose
}
