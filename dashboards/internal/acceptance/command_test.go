package acceptance

import (
	"debug/buildinfo"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
)

func read(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

func TestTheCommandWritesAProvisioningFolder(t *testing.T) {
	dir := t.TempDir()
	result := harness.Run(t, "grafana", dir, "--url", "https://toolvigil.example.com/$x")
	require.Zero(t, result.Code)
	assert.Len(t, strings.Split(strings.TrimSpace(result.Stdout), "\n"), 9)
	assert.Contains(t, read(t, dir, "datasources/toolvigil.yaml"), "url: https://toolvigil.example.com/$$x\n")
	assert.Contains(t, read(t, dir, "dashboards/toolvigil.yaml"), "path: "+dir+"/dashboards/toolvigil\n")
	assert.Equal(t, read(t, "../../provisioning/plugin/dashboards/toolvigil/fleet.json"), read(t, dir, "dashboards/toolvigil/fleet.json"))
	assert.FileExists(t, filepath.Join(dir, "alerting/toolvigil.yaml"))

	// The sources share a folder without a clash.
	require.Zero(t, harness.Run(t, "grafana", dir, "--source", "prometheus").Code)
	require.Zero(t, harness.Run(t, "grafana", dir, "--source", "clickhouse", "--url", "https://[::1]:8443", "--grafana-dir",
		"/provisioning", "--no-alert-rules").Code)
	for _, want := range []string{"host: ::1\n", "port: 8443\n", "secure: true\n", "password: $TOOLVIGIL_READER_PASSWORD\n"} {
		assert.Contains(t, read(t, dir, "datasources/toolvigil-clickhouse.yaml"), want)
	}
	assert.Contains(t, read(t, dir, "dashboards/toolvigil-clickhouse.yaml"), "path: /provisioning/dashboards/toolvigil-clickhouse\n")
	assert.NoFileExists(t, filepath.Join(dir, "alerting/toolvigil-clickhouse.yaml"))
}

func TestTheCommandKeepsEdits(t *testing.T) {
	dir := t.TempDir()
	require.Zero(t, harness.Run(t, "grafana", dir).Code)
	require.Zero(t, harness.Run(t, "grafana", dir).Code, "a second run changes nothing")

	edited := filepath.Join(dir, "datasources/toolvigil.yaml")
	require.NoError(t, os.WriteFile(edited, []byte("mine"), 0o600))
	result := harness.Run(t, "grafana", dir)
	assert.Equal(t, 2, result.Code)
	assert.Contains(t, result.Stderr, "--force")
	assert.Equal(t, "mine", read(t, edited))

	require.Zero(t, harness.Run(t, "grafana", dir, "--force").Code)
	assert.Contains(t, read(t, edited), "apiVersion: 1")
}

func TestTheCommandRefusesBadFlags(t *testing.T) {
	for want, flags := range map[string][]string{
		"unknown --source":    {"--source", "loki"},
		"must be like":        {"--url", "localhost:4380"},
		"no user or password": {"--url", "http://me:secret@localhost:4380"},
		"needs the port":      {"--source", "clickhouse", "--url", "http://localhost"},
		"does not apply":      {"--source", "prometheus", "--url", "http://localhost:9090"},
	} {
		dir := filepath.Join(t.TempDir(), "out")
		result := harness.Run(t, append([]string{"grafana", dir}, flags...)...)
		assert.Equal(t, 2, result.Code, want)
		assert.Contains(t, result.Stderr, want)
		assert.NoDirExists(t, dir)
	}
}

func TestToolvigilLinksNoGrafanaSDK(t *testing.T) {
	info, err := buildinfo.ReadFile(harness.Binary(t))
	require.NoError(t, err)
	require.NotEmpty(t, info.Deps)
	for _, module := range info.Deps {
		assert.NotContains(t, module.Path, "github.com/grafana/grafana")
	}
}
