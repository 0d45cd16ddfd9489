package policy

import (
	"fmt"
	"regexp"
)

// Inspect says what is looked for in content, and what is kept of it.
type Inspect struct {
	AuditArguments *bool                 `yaml:"audit_arguments" doc:"False stops keeping the masked arguments of tools that write or send."`
	Patterns       map[DataClass]Pattern `yaml:"patterns" doc:"Your own classes of data, such as customer ids, each with a regular expression in RE2 syntax."`
	Secrets        map[DataClass]Pattern `yaml:"secrets" doc:"Your own kinds of secret, each with a regular expression in RE2 syntax. Matches are masked."`
}

// DataClass is the operator's name for a kind of data.
type DataClass string

var dataClass = regexp.MustCompile(`^[a-z][a-z0-9_]{0,39}$`)

// Validate allows only names that are safe as a label, and that cannot be mistaken
// for the built-in classes of secret, which start with "secret.".
func (c DataClass) Validate() error {
	if !dataClass.MatchString(string(c)) {
		return fmt.Errorf("%q cannot name a class of data: use up to 40 lower-case letters, digits and underscores, such as customer_id", c)
	}
	return nil
}

// Pattern is a regular expression.
type Pattern string

// Compile rejects an expression that is invalid or that any text would match.
func (p Pattern) Compile() (*regexp.Regexp, error) {
	re, err := regexp.Compile(string(p))
	if err != nil {
		return nil, fmt.Errorf("%w (patterns use RE2 syntax)", err)
	}
	if re.MatchString("") {
		return nil, fmt.Errorf("the pattern %q matches empty text: make it require at least one character", string(p))
	}
	return re, nil
}

// Validate reports what Compile would.
func (p Pattern) Validate() error {
	_, err := p.Compile()
	return err
}
