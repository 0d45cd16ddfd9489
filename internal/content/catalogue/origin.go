package catalogue

import (
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
)

// Masked returns the origin without the secrets that the scanner knows. Masking twice
// changes nothing, so a lock that holds a secret still matches its server once it is masked.
func (o Origin) Masked() Origin {
	o.URL, o.Command = sensitive.Mask(o.URL), slices.Clone(o.Command)
	// Some arguments are secrets only for what comes before them, as in curl -u USER:PASSWORD.
	// The scanner reads such a list as it does one in JSON.
	const gap = string(document.FieldEnd)
	for i, argument := range o.Command {
		o.Command[i] = sensitive.Mask(argument)
	}
	line := strings.Join(o.Command, gap) + gap
	secrets, start := sensitive.Secrets(line), 0
	for i, argument := range o.Command {
		end := start + len(argument)
		o.Command[i], start = sensitive.Replace(line, start, end, secrets), end+len(gap)
	}
	return o
}

// SamePlace reports whether two origins have the same command and URL.
func (o Origin) SamePlace(other Origin) bool {
	return o.URL == other.URL && slices.Equal(o.Command, other.Command)
}
