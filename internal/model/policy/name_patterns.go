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

// MeansSeveral reports whether text would stand for several names in a policy. Such a name from telemetry must not be
// written into a policy, where it would match other tools.
func MeansSeveral(text string) bool { return IsPattern(text) || len(namesIn(text)) > 1 }

// glob reports whether a name fits a pattern. Unlike in a path, a wildcard also matches a slash.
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

var (
	spacedSlash = regexp.MustCompile(`\s*/\s*`)
	// httpRoute matches the name of a tool that is generated from an HTTP API, such as "GET /users/".
	httpRoute = regexp.MustCompile(`^(GET|POST|PUT|PATCH|DELETE) /`)
)

// namesIn returns the names in one entry of a policy. It drops the spaces, quotes and
// punctuation that pasting leaves around a name, and splits an entry that lists several.
// Spaces alone separate names only if each has an underscore or a slash, as in
// "dump_ledger wipe_all", because some frameworks name a tool with a phrase.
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
		words := strings.Fields(spacedSlash.ReplaceAllString(trim(part), "/"))
		plainWord := slices.ContainsFunc(words, func(word string) bool { return !strings.ContainsAny(word, "_/") })
		if len(words) > 1 && plainWord || httpRoute.MatchString(part) {
			return []string{trim(text)} // A phrase is one name, even if it holds a comma.
		}
		for _, word := range words {
			if name := strings.TrimSuffix(trim(word), "."); name != "" {
				names = append(names, name)
			}
		}
	}
	return names
}

// otherSyntax matches what only a regular expression or a shell's braces would have.
var otherSyntax = regexp.MustCompile(`^\^|\\[.dwsDWS]([+*?{]|$)|\\\.|\.\+|\.\*\$$|(^|[_/-])\.\*|\{.*,.*\}|\(.*\|.*\)`)

// literalInName removes what path.Match would refuse although a real name may hold it, as in tags[].
var literalInName = strings.NewReplacer("[]", "", `\`, "")

// checkSyntax refuses a malformed pattern and a regular expression, since neither would ever match.
func checkSyntax(text string) error {
	if _, err := path.Match(literalInName.Replace(text), ""); err != nil || otherSyntax.MatchString(text) {
		return fmt.Errorf("%q would never match: write a name, with * for any text and ? for any one character", text)
	}
	return nil
}

func checkTool(key string) error {
	if server, name := splitKey(key); name == "" && !httpRoute.MatchString(key) {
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

// A keyPattern pairs a key of "tools" or "agents" that a map look-up would miss with one name or pattern that the key holds.
type keyPattern struct{ key, pattern string }

// keyPatterns returns the keys that are not plain names, most specific first:
// whole names, and then patterns by how many of their characters are not wildcards.
func keyPatterns[T any](entries map[string]T) (patterns []keyPattern) {
	for key := range entries {
		for _, name := range namesIn(key) {
			if name != key || IsPattern(name) {
				patterns = append(patterns, keyPattern{key, name})
			}
		}
	}
	literals := func(text string) int { return len(text) - strings.Count(text, "*") - strings.Count(text, "?") }
	rank := func(k keyPattern) []int {
		server, name := splitKey(k.pattern)
		if !IsPattern(name) {
			return []int{1, 0, literals(server)}
		}
		return []int{0, literals(name), literals(server)}
	}
	slices.SortFunc(patterns, func(a, b keyPattern) int {
		return cmp.Or(slices.Compare(rank(b), rank(a)), cmp.Compare(a.key, b.key))
	})
	return patterns
}
