package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/base/version"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

// assertRunsTheDemo runs it in an empty folder, as far as its first alert.
func assertRunsTheDemo(t *testing.T, program string, env ...string) {
	demo := harness.StartWith(t, func(cmd *exec.Cmd) { cmd.Path, cmd.Env = program, append(cmd.Env, env...) }, "demo")
	demo.Await("the first alert", func() bool { return strings.Contains(demo.Stdout(), "definition_drift") })
	assert.Zero(t, demo.Stop().Code)
	assertLeftNothing(t, demo)
}

func TestTheArchiveRunsWithNeitherGoNorNpm(t *testing.T) {
	t.Parallel()
	harness.Binary(t) // It compiles what the release links.
	out := t.TempDir()
	archive := strings.TrimSpace(outputOf(t,
		exec.Command(filepath.Join(testenv.Root(), "scripts", "release"), "-quick", "-version", "v1.2.3", "-out", out)))
	outputOf(t, installed(t, "tar", "-xzf", archive, "-C", out))
	folder := strings.TrimSuffix(archive, ".tar.gz")
	for _, sums := range []string{archive + ".sha256", filepath.Join(folder, "SHA256SUMS")} {
		check := installed(t, "sha256sum", "--check", "--strict", "--quiet", sums)
		check.Dir = filepath.Dir(sums)
		outputOf(t, check)
	}
	for _, name := range []string{"LICENSE", "NOTICE", "docs/operate/deploy.md", "deploy/systemd/toolvigil.service",
		"licenses/go/std/LICENSE", "licenses/engine/zstd.txt"} {
		assert.FileExists(t, filepath.Join(folder, name))
	}

	// The engine is found beside the program, even through a link on the PATH.
	bin, home := t.TempDir(), t.TempDir()
	program := filepath.Join(bin, "toolvigil")
	require.NoError(t, os.Symlink(filepath.Join(folder, "toolvigil"), program))
	assert.Equal(t, "toolvigil version v1.2.3\n", outputOf(t, exec.Command(program, "--version")))
	assertRunsTheDemo(t, program, "PATH="+bin, "HOME="+home, "XDG_CACHE_HOME="+home, "TOOLVIGIL_ENGINE_LIBRARY=")
	assert.Empty(t, filesUnder(t, home))
}

func TestGoInstallFromAGitURL(t *testing.T) {
	t.Parallel()
	harness.Binary(t) // It fetches the engine, and compiles the dependencies.
	repository, bin := t.TempDir(), t.TempDir()
	// With fixed dates, the same sources make the same commit, which Go has cached.
	env := []string{
		"GIT_CONFIG_GLOBAL=" + harness.File(t, "gitconfig", "[user]\nname = test\nemail = test@example.com\n"+
			"[url \"file://"+repository+"\"]\ninsteadOf = https://"+version.Module+"\n"),
		"GIT_ALLOW_PROTOCOL=file", "GIT_AUTHOR_DATE=2026-01-01T00:00:00Z", "GIT_COMMITTER_DATE=2026-01-01T00:00:00Z",
	}
	git := func(args ...string) string {
		cmd := installed(t, "git", append([]string{"--git-dir", repository, "--work-tree", testenv.Root()}, args...)...)
		cmd.Env = append(os.Environ(), env...)
		return outputOf(t, cmd)
	}
	git("init", "--initial-branch", "main")
	git("add", "--all")
	git("commit", "--message", "The sources under test")

	install := goIn(t, bin, "install", "-ldflags=-s -w", version.Module+"/cmd/toolvigil@main")
	install.Env = append(append(install.Env, env...), "GOBIN="+bin, "GOPRIVATE=github.com/toolvigil")
	outputOf(t, install)
	program := filepath.Join(bin, "toolvigil")
	assert.Equal(t, "toolvigil version v0.0.0-20260101000000-"+git("rev-parse", "HEAD")[:12]+"\n",
		outputOf(t, exec.Command(program, "--version")))
	assertRunsTheDemo(t, program)
}

func TestShellCompletion(t *testing.T) {
	t.Parallel()
	for _, shell := range []string{"zsh", "fish", "powershell"} {
		script := harness.Run(t, "completion", shell)
		assert.Zero(t, script.Code)
		assert.Contains(t, script.Stdout, "__complete", shell)
	}

	const library = "/usr/share/bash-completion/bash_completion"
	if _, err := os.Stat(library); err != nil {
		testenv.Missing(t, "needs bash-completion: "+err.Error())
	}
	// This is what bash does when Tab is pressed at the end of the line.
	const pressTab = `source ` + library + `; source <("$0" completion bash)
		COMP_WORDS=("$0" "$@"); COMP_CWORD=$#; COMP_LINE="${COMP_WORDS[*]}"; COMP_POINT=${#COMP_LINE}
		[[ $(complete -p toolvigil) =~ -F\ ([^ ]+) ]] && "${BASH_REMATCH[1]}"; echo "${COMPREPLY[@]}"`
	for typed, want := range map[string]string{"ser": "serve", "scan too": "tools",
		"serve --alertm": "--alertmanager", "serve --role d": "detector"} {
		bash := installed(t, "bash", append([]string{"-c", pressTab, harness.Binary(t)}, strings.Fields(typed)...)...)
		assert.Equal(t, want+"\n", outputOf(t, bash), typed)
	}
}
