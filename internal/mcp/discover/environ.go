package discover

import (
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"

	"github.com/toolvigil/toolvigil/internal/base/environ"
)

// inherited are the only variables that a server gets without being given them.
// They let a program find its interpreter and its caches, and hold no secrets.
var inherited = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "LANG",
	"APPDATA", "LOCALAPPDATA", "PATHEXT", "SYSTEMROOT", "TEMP", "USERPROFILE",
}

// Cmd returns the target's command, ready to start. Its environment never holds a credential of Toolvigil's, with which
// a server could forge spans or lift a block.
func (t Target) Cmd(stderr io.Writer) *exec.Cmd {
	env := []string{}
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	var given []string
	for _, name := range slices.Sorted(maps.Keys(t.Env)) {
		given = append(given, name+"="+t.Env[name])
	}
	cmd := exec.Command(t.Command[0], t.Command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = t.Dir, append(env, environ.WithoutCredentials(given)...), stderr
	return cmd
}
