package inspectprocessor

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// settings is a policy with its patterns compiled.
type settings struct {
	policy                  *policy.Policy
	classes, secretPatterns []pattern
}

type pattern struct {
	class string
	re    *regexp.Regexp
}

func loadSettings(path string) (*settings, error) {
	p, err := policy.Load(path)
	if err != nil {
		return nil, err
	}
	set := &settings{policy: p}
	if set.classes, err = compile("", p.Inspect.Patterns); err == nil {
		set.secretPatterns, err = compile(record.SecretClass, p.Inspect.Secrets)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return set, nil
}

func compile(prefix string, sources map[policy.DataClass]policy.Pattern) ([]pattern, error) {
	var patterns []pattern
	for _, class := range slices.Sorted(maps.Keys(sources)) {
		re, err := sources[class].Compile()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", class, err)
		}
		patterns = append(patterns, pattern{prefix + string(class), re})
	}
	return patterns, nil
}

func find(patterns []pattern, text string) (found []sensitive.Match) {
	for _, p := range patterns {
		for _, at := range p.re.FindAllStringIndex(text, -1) {
			found = append(found, sensitive.Match{Class: p.class, Start: at[0], End: at[1]})
		}
	}
	return found
}

// secrets returns the secrets of built-in kinds and of the operator's, in order.
func (s *settings) secrets(text string) []sensitive.Match {
	if len(s.secretPatterns) == 0 {
		return sensitive.Secrets(text)
	}
	return sensitive.Merge(find(s.secretPatterns, text), sensitive.Secrets(text))
}

// mask replaces the secrets and card numbers in text, and any of the known secret values.
func (s *settings) mask(text string, known []string) string {
	hidden := sensitive.Merge(s.secrets(text), sensitive.Cards(text), sensitive.Occurrences(text, known))
	return sensitive.Replace(text, 0, len(text), hidden)
}

// audits reports whether a masked copy of the tool's arguments is kept.
func (s *settings) audits(tool record.Tool) bool {
	if on := s.policy.Inspect.AuditArguments; on != nil && !*on {
		return false
	}
	return s.policy.Capabilities(tool).Any(record.Write | record.Destructive | record.External)
}
