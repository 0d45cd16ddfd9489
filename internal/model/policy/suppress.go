package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Suppression accepts one rule's findings on one version of one definition.
type Suppression struct {
	Rule   string `yaml:"rule" doc:"The rule id." required:"true"`
	Tool   string `yaml:"tool" doc:"The tool, as NAME or SERVER/NAME." required:"true"`
	Digest string `yaml:"digest" doc:"The definition's digest. The suppression lapses when the definition changes." required:"true"`
	Reason string `yaml:"reason" doc:"Why the finding is acceptable." required:"true"`
}

// wholeDigest matches a digest with any algorithm as its prefix, so that a policy still loads if the algorithm changes.
var wholeDigest = regexp.MustCompile(`^[a-z0-9]+:[0-9a-f]{64}$`)

// Validate requires all four keys, so that a suppression can never hide findings that nobody has reviewed.
func (s Suppression) Validate() error {
	for _, key := range [][2]string{{"rule", s.Rule}, {"tool", s.Tool}, {"digest", s.Digest}, {"reason", s.Reason}} {
		if strings.TrimSpace(key[1]) == "" {
			return fmt.Errorf("a suppression has no %q: it needs rule, tool, digest and reason", key[0])
		}
	}
	if !wholeDigest.MatchString(s.Digest) {
		return errors.New(`a suppression's "digest" must be whole, as toolvigil scan tools prints it`)
	}
	return nil
}

// Names reports whether the suppression is about the tool, in any version.
// Where no server is known, SERVER/NAME matches by name alone.
func (s Suppression) Names(tool record.Tool) bool {
	return tool.Is(s.Tool) || slices.ContainsFunc(namesIn(s.Tool), func(key string) bool { return tool.Is(key) || Matches(key, tool) })
}

// Suppressed returns the reason for which a rule's findings on this version of
// a tool were accepted, if they were.
func (p *Policy) Suppressed(rule string, tool record.Tool, digest string) (reason string, ok bool) {
	i := slices.IndexFunc(p.Suppress, func(s Suppression) bool {
		return s.Rule == rule && s.Digest == digest && s.Names(tool)
	})
	if i < 0 {
		return "", false
	}
	return p.Suppress[i].Reason, true
}
