//go:build unix

package guardcmd

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAGuardThatHasEnforcedDoesNotFallBackUnasked(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	server := w.canned("notes", map[string]string{"read": "a note"})
	starts := func(flags string, want int, says string) {
		t.Helper()
		status, output := w.toolvigil(hello, guarded(flags, server...)[1:]...)
		assert.Equal(t, want, status, output)
		assert.Contains(t, output, says)
	}
	remove := func(name string) { require.NoError(t, os.Remove(filepath.Join(w.dir, name))) }
	starts("", 0, "mode observe")

	w.write("toolvigil.yaml", "guard: {mode: withhold}")
	starts("", 0, "mode withhold")
	w.write("toolvigil.yaml", "")
	starts("", 2, "has enforced in mode withhold")

	w.succeeds(append([]string{"pin", "--"}, server...)...)
	starts("", 0, "mode strict")
	remove("toolvigil.yaml")
	starts("", 2, "toolvigil.yaml, which is gone")

	w.write("toolvigil.yaml", "")
	remove("toolvigil.lock")
	for _, flags := range []string{"", "--mode withhold", "--policy ./toolvigil.yaml"} {
		starts(flags, 2, "toolvigil.lock, and has none")
	}
	starts("--mode observe", 0, "mode observe")
	starts("", 2, "--mode observe")

	w.dir = t.TempDir()
	starts("", 0, "mode observe")
}
