package catalogue

import (
	"net/url"
	"regexp"
)

const (
	// WithheldDir is the folder, beside the lock, in which a guard saves a catalogue that needs review.
	WithheldDir = "toolvigil.withheld"
	// InstructionsName stands for a server's instructions where a tool's name is expected.
	InstructionsName = "(instructions)"
)

var standIn = regexp.MustCompile(`^\((instructions\)$|(prompt|resource|template)\))`)

// IsTool is false for a name that stands for a server's instructions, or for an
// entry in its list of prompts, resources or templates. No lock has a pin for those.
func IsTool(name string) bool { return !standIn.MatchString(name) }

// WithheldFile returns the name of a server's file in WithheldDir.
func WithheldFile(server string) string { return url.QueryEscape(server) + ".json" }
