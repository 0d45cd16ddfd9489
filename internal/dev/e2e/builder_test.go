package e2e

import (
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/base/version"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

func TestTheManifestHasTheDistributionsComponents(t *testing.T) {
	t.Parallel()
	text, required := textOf(t, deployed("builder/manifest.yaml")), textOf(t, filepath.Join(testenv.Root(), "go.mod"))
	var listed, built []string
	for _, entry := range regexp.MustCompile(`gomod: ((\S+) \S+)(?:\s+import: (\S+))?`).FindAllStringSubmatch(text, -1) {
		if entry[2] == version.Module {
			listed = append(listed, entry[3])
			continue
		}
		assert.Contains(t, required, "\t"+entry[1]+"\n", "go.mod has another version")
		if !strings.Contains(entry[2], "/confmap/provider/") {
			listed = append(listed, entry[2])
		}
	}
	components := textOf(t, filepath.Join(testenv.Root(), "collector", "components.go"))
	for _, path := range regexp.MustCompile(`(?m)^\t"(\S+/\S+)"$`).FindAllStringSubmatch(components, -1) {
		if !regexp.MustCompile(`/internal/|/otelcol$|/service/`).MatchString(path[1]) {
			built = append(built, path[1])
		}
	}
	require.NotEmpty(t, built)
	assert.ElementsMatch(t, built, listed)
}

// goIn runs the go command so that it shares compiled packages with the build of the binary.
func goIn(t *testing.T, dir string, args ...string) *exec.Cmd {
	cmd := installed(t, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0")
	return cmd
}

func TestOurComponentsPageFromAStrangersCollector(t *testing.T) {
	t.Parallel()
	harness.Binary(t) // It fetches the engine, and compiles most of what follows.
	dir, text := t.TempDir(), textOf(t, deployed("builder/manifest.yaml"))
	builder := regexp.MustCompile(`go run (\S+)`).FindStringSubmatch(text)[1]
	manifest := harness.File(t, "manifest.yaml", replaced(t, text, "=> ..", "=> "+testenv.Root()))
	// The builder's own last step is this build with -trimpath, which would compile every dependency again.
	outputOf(t, goIn(t, dir, "run", builder, "--config", manifest, "--skip-compilation", "--skip-strict-versioning=false"))
	program := filepath.Join(dir, "otelcol")
	outputOf(t, goIn(t, filepath.Join(dir, "_build"), "build", "-ldflags=-s -w", "-o", program))

	s, am := harness.NewServer(t), testenv.StartAlertmanager(t)
	_, metricsPort, err := net.SplitHostPort(harness.FreeAddr(t))
	require.NoError(t, err)
	config := harness.File(t, "config.yaml", replaced(t, textOf(t, deployed("builder/config.yaml")),
		"127.0.0.1:4317", s.GRPC, "127.0.0.1:4318", s.HTTP, "127.0.0.1:4380", s.Listen, "http://127.0.0.1:9093", am.URL, "8888", metricsPort))
	s.Process = harness.StartWith(t, func(cmd *exec.Cmd) {
		cmd.Path, cmd.Env = program, append(cmd.Env, "TOOLVIGIL_DATA_DIR="+s.DataDir, sharedKey)
	}, "--config", config)
	awaitStatus(s, "/readyz", http.StatusOK)

	spans := canaryCall("support", "decoy")
	spans.addChat(120, 7)
	s.Send(spans.seq())
	awaitWork(t, s, work{Invocations: 1, ModelCalls: 1, InputTokens: 120})
	awaitPage(t, am)
	assert.Zero(t, s.Stop().Code)
}
