// Package statedir finds the folder in which guards keep what must outlive them.
package statedir

import (
	"errors"
	"os"
	"path/filepath"
)

// ErrNone explains why there is no state folder.
var ErrNone = errors.New("there is no home folder: set XDG_STATE_HOME, or give a state folder")

// Or returns the given folder, or else the user's default one, or "" if there is none.
func Or(dir string) string {
	if dir != "" {
		return dir
	}
	if state := os.Getenv("XDG_STATE_HOME"); state != "" {
		return filepath.Join(state, "toolvigil")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".local", "state", "toolvigil")
	}
	return ""
}
