package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

// composition is compose.yaml as Compose resolves it.
type composition struct {
	Services map[string]struct {
		Build       struct{ Context, Dockerfile, Target string }
		Command     []string
		Environment map[string]string
		Ports       []struct {
			HostIP string `json:"host_ip"`
		}
		Secrets []struct{ Source, Target string }
		Tmpfs   []string
		Volumes []struct{ Type, Source, Target string }
	}
	Secrets map[string]struct{ File string }
}

// compose follows the steps at the top of compose.yaml in a copy of deploy/, short of `up`.
func compose(t *testing.T, clickHousePassword string) (c composition) {
	dir := filepath.Join(t.TempDir(), "deploy", "compose")
	require.NoError(t, os.CopyFS(filepath.Dir(dir), os.DirFS(deployed("."))))
	// The developer may have run it in the checkout.
	require.NoError(t, os.RemoveAll(filepath.Join(dir, ".env")))
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "secrets")))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "secrets"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "secrets", "clickhouse-password"), []byte(clickHousePassword), 0o644))
	// Through the shell, as a file that a parallel test's fork still holds open cannot be executed.
	outputOf(t, exec.Command("sh", filepath.Join(dir, "make-secrets")))
	folder, err := os.Stat(filepath.Join(dir, "secrets"))
	require.NoError(t, err)
	assert.EqualValues(t, 0o700, folder.Mode().Perm())

	config := installed(t, "docker-compose", "config", "--format", "json")
	config.Dir, config.Env = dir, []string{"HOME=" + t.TempDir()}
	require.NoError(t, json.Unmarshal([]byte(outputOf(t, config)), &c))
	return c
}

func (c composition) secret(t *testing.T, name string) string { return textOf(t, c.Secrets[name].File) }

// box has the files and the volumes of one service.
func (c composition) box(t *testing.T, name string) *box {
	b, service := newBox(t), c.Services[name]
	b.writable = service.Tmpfs
	for _, secret := range service.Secrets {
		b.mount(secret.Target, c.secret(t, secret.Source))
	}
	for _, volume := range service.Volumes {
		if volume.Type == "volume" {
			b.writable = append(b.writable, volume.Target)
			continue
		}
		for path, content := range filesUnder(t, volume.Source) {
			b.mount(volume.Target+strings.TrimPrefix(path, volume.Source), content)
		}
	}
	return b
}

func TestComposePagesAndIsWatched(t *testing.T) {
	t.Parallel()
	db, am := newDatabase(t), testenv.StartAlertmanager(t)
	c := compose(t, db.Auth.Password)
	for name, service := range c.Services {
		for _, port := range service.Ports {
			assert.Equal(t, "127.0.0.1", port.HostIP, name)
		}
		if build := service.Build; build.Target != "" {
			assert.Contains(t, textOf(t, filepath.Join(build.Context, build.Dockerfile)), " AS "+build.Target+"\n")
		}
		c.box(t, name) // Whatever it mounts must exist.
	}
	assert.Equal(t, db.Auth.Username, c.Services["clickhouse"].Environment["CLICKHOUSE_USER"])

	b := c.box(t, "toolvigil")
	b.addresses["clickhouse:9000"], b.addresses["alertmanager:9093"], b.addresses["localhost:4380"] = db.relay().Addr, hostOf(am.URL), b.Listen
	var env []string
	for name, value := range c.Services["toolvigil"].Environment {
		env = append(env, name+"="+value)
	}
	b.start(c.Services["toolvigil"].Command, env)
	awaitStatus(b.Server, "/readyz", http.StatusOK)
	spans := canaryCall("support", "decoy")
	spans.addCall("nameless").SetSpanID([8]byte{}) // It is set aside, which has a metric.
	b.sendWith(c.secret(t, "ingest-token"), spans)
	b.awaitCanary(c.secret(t, "read-token"))
	awaitPage(t, am)

	t.Run("Prometheus finds every series that the health rules name", func(t *testing.T) {
		watcher := c.box(t, "prometheus")
		config := replaced(t, textOf(t, filepath.Join(watcher.root, "/etc/prometheus/prometheus.yml")),
			"/etc/", watcher.root+"/etc/", "/run/", watcher.root+"/run/", "30s", "1s",
			"toolvigil:4380", b.Listen, "alertmanager:9093", hostOf(am.URL))
		awaitTheRulesSeries(t, config)
	})
	b.stop()
}
