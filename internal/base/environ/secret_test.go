package environ

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAChildGetsNoCredentialOfOurs(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(file, []byte("a-token-from-a-file\n"), 0o600))
	ours := []string{"COPY=https://user:a-token-from-a-file@example.com", "HEADER=Bearer exported"}
	for name, value := range map[string]string{
		IngestToken: "x", ActToken + "_FILE": file, "TOOLVIGIL_FINGERPRINT_KEY": "k", "TOOLVIGIL_CLICKHOUSE_PASSWORD": "p",
		"TOOLVIGIL_SLACK_URL": "https://hooks.example/1", "OTEL_EXPORTER_OTLP_HEADERS": "env=production,Authorization=Bearer%20exported",
		"OTEL_EXPORTER_OTLP_TRACES_HEADERS": "key=1", "OTEL_EXPORTER_OTLP_CLIENT_KEY": "/key.pem",
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "https://user:password@example.com",
	} {
		t.Setenv(name, value)
		ours = append(ours, name+"="+value)
	}
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://localhost:4318")
	theirs := []string{
		"NOTES_KEY=x", "NODE_ENV=production", "OUT=/srv/exported/files", "OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318",
		"OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20their-own",
	}
	assert.Equal(t, theirs, WithoutCredentials(append(ours, theirs...)))
}

func TestOurURLIsACredentialOnlyWithAUser(t *testing.T) {
	t.Setenv("TOOLVIGIL_API", "http://ann:pw123456@host")
	assert.Equal(t, []string{"A=b"}, WithoutCredentials([]string{"TOOLVIGIL_API=http://ann:pw123456@host", "COPY=pw123456", "A=b"}))
	t.Setenv("TOOLVIGIL_API", "http://host")
	assert.Len(t, WithoutCredentials([]string{"TOOLVIGIL_API=http://host"}), 1)
}
