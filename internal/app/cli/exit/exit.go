// Package exit defines the exit statuses that all commands share.
package exit

import "errors"

// The exit statuses.
const (
	OK       = 0
	Findings = 1
	BadInput = 2
	// Interrupted is the shell's status for Ctrl-C, for a command that had not finished.
	Interrupted = 130
)

// ErrFindings is returned by a command that ran well and has already printed
// what it found. Any other error is printed, and exits with BadInput.
var ErrFindings = errors.New("findings")
