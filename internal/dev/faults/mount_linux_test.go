package faults

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

const (
	insideVariable = "TOOLVIGIL_TEST_OWN_MOUNTS"
	cannotMount    = "cannot mount a file system here"
)

// inOwnMounts reports whether the test may mount. If not, it runs the test again in
// a namespace of its own, which leaves no mount behind. A tmpfs needs no privilege there.
func inOwnMounts(t *testing.T) bool {
	if os.Getenv(insideVariable) != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$",
		fmt.Sprint("-seed=", *seed), fmt.Sprint("-long=", *long), fmt.Sprint("-patience=", *patience))
	cmd.Env = append(os.Environ(), insideVariable+"=1", harness.BinaryVariable+"="+harness.Binary(t))
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if os.Getuid() != 0 {
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		testenv.Missing(t, cannotMount+": "+err.Error())
	}
	t.Log("in its own namespace:\n| " + strings.ReplaceAll(string(output), "\n", "\n| "))
	require.NoError(t, err)
	if _, why, skipped := strings.Cut(string(output), cannotMount); skipped {
		why, _, _ = strings.Cut(why, "\n")
		testenv.Missing(t, cannotMount+why)
	}
	return false
}
