package environ

import (
	"errors"
	"os"
	"path/filepath"
)

// ErrNoStateDir is the error to report when StateDir returns "".
var ErrNoStateDir = errors.New("there is no home folder: set XDG_STATE_HOME, or give a state folder")

// StateDir returns the given folder, or else the user's default one, or "" if there is none.
func StateDir(dir string) string {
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
