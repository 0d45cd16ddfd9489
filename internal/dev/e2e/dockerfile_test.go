package e2e

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

// instruction returns what follows a keyword in the Dockerfile's last stage.
func instruction(t *testing.T, keyword string) string {
	stages := strings.Split(textOf(t, deployed("Dockerfile")), "\nFROM ")
	match := regexp.MustCompile(`(?m)^` + keyword + ` (.*)$`).FindStringSubmatch(stages[len(stages)-1])
	require.NotNil(t, match, keyword)
	return match[1]
}

func execForm(t *testing.T, keyword string) (words []string) {
	require.NoError(t, json.Unmarshal([]byte(instruction(t, keyword)), &words))
	return words
}

func TestTheImagesCommandAndHealthCheck(t *testing.T) {
	t.Parallel()
	assert.Regexp(t, `^[1-9]\d*:[1-9]\d*$`, instruction(t, "USER"), "Kubernetes can tell only from a number that it is not root")
	b := newBox(t)
	b.writable = []string{instruction(t, "VOLUME")}
	_, port, err := net.SplitHostPort(b.Listen)
	require.NoError(t, err)
	check := execForm(t, "HEALTHCHECK .* CMD")
	check[len(check)-1] = replaced(t, check[len(check)-1], "/dev/tcp/127.0.0.1/4380", "/dev/tcp/127.0.0.1/"+port)
	healthy := func() bool { return installed(t, check[0], check[1:]...).Run() == nil }

	b.start(execForm(t, "CMD"), []string{"TOOLVIGIL_INGEST_TOKEN=ingest", "TOOLVIGIL_READ_TOKEN=read"})
	b.Await("the health check", healthy)
	b.sendWith("ingest", canaryCall("support", "decoy"))
	b.awaitCanary("read")
	b.stop()
	assert.False(t, healthy())
}

func TestTheBuildContextHasTheSourcesAndNoSecrets(t *testing.T) {
	t.Parallel()
	root := testenv.Root()
	patterns, err := ignorefile.ReadAll(strings.NewReader(textOf(t, filepath.Join(root, ".dockerignore"))))
	require.NoError(t, err)
	matcher, err := patternmatcher.New(patterns)
	require.NoError(t, err)
	ignored := func(path string) bool {
		matches, err := matcher.MatchesOrParentMatches(path)
		require.NoError(t, err)
		return matches
	}

	const format = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{println .}}{{end}}` +
		`{{range .EmbedFiles}}{{$.Dir}}/{{println .}}{{end}}{{end}}`
	list := installed(t, "go", "list", "-deps", "-f", format, "./cmd/toolvigil", "./internal/dev/release",
		"./dashboards/cmd/package", "./dashboards/plugin/pkg")
	list.Dir, list.Env = root, append(os.Environ(), "CGO_ENABLED=0", "PWD="+root)
	sources := strings.Fields(strings.ReplaceAll(outputOf(t, list), root+"/", ""))
	require.Contains(t, sources, "collector/config.yaml")
	for _, path := range slices.Concat(sources,
		[]string{"go.mod", "go.sum", "LICENSE", "NOTICE", "README.md", "scripts/release", "dashboards/plugin/package-lock.json"}) {
		assert.False(t, ignored(path), path)
	}
	for _, path := range []string{"deploy/compose/secrets/act-token", "deploy/compose/.env", ".git/config", "data/fingerprint.key"} {
		assert.True(t, ignored(path), path)
	}
}
