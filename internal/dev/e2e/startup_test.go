package e2e

import (
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
)

// assertRefused checks that a command ended with one line that mentions each of the texts.
func assertRefused(t *testing.T, result harness.Result, texts ...string) {
	t.Helper()
	assert.Equal(t, 2, result.Code)
	assert.Empty(t, result.Stdout)
	assert.Equal(t, 1, strings.Count(result.Stderr, "\n"), result.Stderr)
	for _, text := range texts {
		assert.Contains(t, result.Stderr, text)
	}
}

func TestATakenPortStopsStartUp(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--otlp-grpc", "--otlp-http", "--listen"} {
		t.Run(flag, func(t *testing.T) {
			taken, err := net.Listen("tcp", harness.FreeAddr(t))
			require.NoError(t, err)
			defer taken.Close()
			server := harness.NewServer(t, flag, taken.Addr().String())
			assertRefused(t, harness.Run(t, server.Args()...), taken.Addr().String(), "in use", flag)
		})
	}
}

func TestALockedDataFolderStopsStartUp(t *testing.T) {
	t.Parallel()
	first := harness.Serve(t)
	second := harness.NewServer(t, "--data-dir", first.DataDir)
	assertRefused(t, harness.Run(t, second.Args()...), first.DataDir, "in use")

	b := newBatch("unharmed")
	b.addCall("lookup")
	first.Send(b.seq())
	awaitWork(t, first, work{Invocations: 1})
}

func TestThePolicyInTheCurrentFolderIsUsedUnlessAnotherIsNamed(t *testing.T) {
	t.Parallel()
	nearby, other := harness.File(t, "toolvigil.yaml", "canaries: [dec*]\n"), harness.File(t, "other.yaml", "{}")
	beside := func(cmd *exec.Cmd) { cmd.Dir = filepath.Dir(nearby) }
	announced := func(server *harness.Server) string {
		process := harness.StartWith(t, beside, server.Args()...)
		process.Await("the announcement", func() bool { return strings.Contains(process.Stderr(), "Nobody will be paged") })
		return process.Stop().Stderr
	}
	configured := harness.NewServer(t)
	configured.Configure(map[string]any{"extensions::toolvigil_detection::policy": other})
	assert.Regexp(t, `Policy +toolvigil.yaml`, announced(harness.NewServer(t)))
	assert.Contains(t, announced(harness.NewServer(t, "--policy", other)), other)
	assert.Contains(t, announced(configured), other)

	call := newBatch("support")
	call.addCall("decoy")
	calls, _ := recording(t, call.seq())
	assert.Equal(t, 1, harness.StartWith(t, beside, "replay", calls, "--fail-on", "critical").Wait().Code)
	assert.Equal(t, 0, harness.StartWith(t, beside, "replay", calls, "--fail-on", "critical", "--policy", other).Wait().Code)
}

func TestAnExternalURLLetsNobodyActUnasked(t *testing.T) {
	t.Parallel()
	const public = "--external-url=https://toolvigil.example.com"
	for name, c := range map[string]struct {
		flags, env []string
		mayAct     bool
	}{
		"no token":          {flags: []string{public}},
		"the acting token":  {flags: []string{public}, env: []string{"TOOLVIGIL_ACT_TOKEN=acting"}, mayAct: true},
		"opted out":         {flags: []string{public, "--allow-unauthenticated"}, mayAct: true},
		"a URL on loopback": {flags: []string{"--external-url=http://localhost:8080"}, mayAct: true},
	} {
		t.Run(name, func(t *testing.T) {
			server := harness.NewServer(t, c.flags...)
			server.Env = c.env
			server.Start()
			run := func(command ...string) harness.Result {
				withEnv := func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, c.env...) }
				return harness.StartWith(t, withEnv, append(command, "--api", server.URL())...).Wait()
			}
			assert.Zero(t, run("status").Code)
			acted := run("expect-change", "--reason", "a deploy")
			assert.Equal(t, c.mayAct, acted.Code == 0, acted.Stderr)
			assert.Equal(t, !c.mayAct, strings.Contains(acted.Stderr, "--allow-unauthenticated"), acted.Stderr)
			assert.Equal(t, !c.mayAct, strings.Contains(server.Stderr(), "nobody can act"), server.Stderr())
		})
	}
}

func TestABadPolicyStopsStartUp(t *testing.T) {
	t.Parallel()
	for path, texts := range map[string][]string{
		harness.File(t, "toolvigil.yaml", "# Ours.\ncanary: [decoy]\n"): {"toolvigil.yaml:2:", `did you mean "canaries"`},
		harness.File(t, "toolvigil.yaml", "canaries:\n\t- decoy\n"):     {"toolvigil.yaml:2:", "tab"},
		filepath.Join(t.TempDir(), "absent.yaml"):                       {"absent.yaml", "no such file"},
	} {
		assertRefused(t, harness.Run(t, harness.NewServer(t, "--policy", path).Args()...), texts...)
	}
}
