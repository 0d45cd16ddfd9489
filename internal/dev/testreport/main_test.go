package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// goTest runs the real `go test -json` on a module with a package for each of the given bodies of a test.
func goTest(t *testing.T, bodies map[string]string) []byte {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module sample\ngo 1.22\n"), 0o600))
	for name, body := range bodies {
		source := "package p\nimport (\"os\"; \"testing\")\nvar _ = os.Exit\nfunc TestIt(t *testing.T) {\n" + body + "\n}\n"
		require.NoError(t, os.Mkdir(filepath.Join(dir, name), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name, "p_test.go"), []byte(source), 0o600))
	}
	cmd := exec.CommandContext(t.Context(), "go", "test", "-json", "-vet=off", "./...")
	cmd.Dir = dir
	events, _ := cmd.Output() // Some of the tests are meant to fail.
	return events
}

func TestSkipsAreListedWithTheirReasons(t *testing.T) {
	events := goTest(t, map[string]string{"good": `t.Log("chatter")
		t.Run("helm", func(t *testing.T) { t.Log("looking"); t.Skip("needs helm") })
		for range 5 { t.Run("slow", func(t *testing.T) { t.Skip("too slow") }) }`})
	var out strings.Builder
	report(&out, bytes.NewReader(events), false)
	first, rest, _ := strings.Cut(out.String(), "\n")
	assert.Regexp(t, `^ok\s+sample/good`, first)
	assert.Equal(t, `
Skipped: needs helm
  sample/good: TestIt/helm

Skipped: too slow
  sample/good: TestIt/slow, TestIt/slow#01, TestIt/slow#02, and 2 more (-v lists them)

1 passed, 0 failed, 6 skipped
`, rest)

	report(&out, bytes.NewReader(events), true)
	assert.Contains(t, out.String(), "chatter")
	assert.Contains(t, out.String(), "--- SKIP: TestIt/slow#04")
}

func TestEveryKindOfFailureIsShownAndCounted(t *testing.T) {
	events := goTest(t, map[string]string{
		"wrong":  `t.Log("the set-up"); t.Error("first line\nsecond line")`,
		"exits":  `t.Log("last words"); os.Exit(3)`,
		"broken": `undeclared()`,
	})
	var out strings.Builder
	report(&out, bytes.NewReader(events), false)
	for _, text := range []string{"the set-up", "second line", "--- FAIL: TestIt", "last words", "undefined: undeclared"} {
		assert.Contains(t, out.String(), text)
	}
	assert.True(t, strings.HasSuffix(out.String(), "\n0 passed, 3 failed, 0 skipped\n"), out.String())
}
