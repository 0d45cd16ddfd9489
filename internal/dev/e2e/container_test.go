package e2e

import (
	"bytes"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/store/embedded"
)

// A box stands in for a container, or for a service's sandbox. It starts the
// binary as a file under deploy/ says, with the paths moved into a folder of its
// own and the addresses to the test's own servers.
type box struct {
	*harness.Server
	// addresses gives the test's HOST:PORT for each that the file may name.
	addresses map[string]string
	// writable are the folders in which the deployment lets the program write.
	writable []string

	t       *testing.T
	root    string
	mounted []string
}

func newBox(t *testing.T) *box {
	s := harness.NewServer(t)
	return &box{Server: s, t: t, root: t.TempDir(), addresses: map[string]string{
		"0.0.0.0:4317": s.GRPC, "0.0.0.0:4318": s.HTTP, "0.0.0.0:4380": s.Listen,
	}}
}

func (b *box) mount(path, content string) {
	b.mounted = append(b.mounted, path)
	path = filepath.Join(b.root, path)
	require.NoError(b.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(b.t, os.WriteFile(path, []byte(content), 0o400))
}

// address refuses any that the test has no server for.
func (b *box) address(named string) string {
	require.Contains(b.t, b.addresses, named)
	return b.addresses[named]
}

var hostAndPort = regexp.MustCompile(`^[\w.-]+:\d+$`)

// move rewrites the value of each --flag=value or NAME=value.
func (b *box) move(settings []string) (moved []string) {
	for _, setting := range settings {
		name, value, found := strings.Cut(setting, "=")
		switch {
		case !found:
			require.NotRegexp(b.t, `[/:]`, setting, "join it to its flag with =")
		case strings.HasPrefix(value, "/"):
			setting = name + "=" + filepath.Join(b.root, value)
		case hostAndPort.MatchString(value):
			setting = name + "=" + b.address(value)
		case strings.Contains(value, "://"):
			u, err := url.Parse(value)
			require.NoError(b.t, err)
			u.Host = b.address(u.Host)
			setting = name + "=" + u.String()
		}
		moved = append(moved, setting)
	}
	return moved
}

// start gives the program no other variables than env, and the image's engine.
func (b *box) start(args, env []string) {
	library, err := embedded.Library(b.t.Context(), "", os.Stderr)
	require.NoError(b.t, err)
	for _, dir := range b.writable {
		require.NoError(b.t, os.MkdirAll(filepath.Join(b.root, dir), 0o700))
	}
	env = append(b.move(append(env, "HOME=/nonexistent", "TMPDIR=/tmp")), embedded.LibraryVariable+"="+library)
	b.Process = harness.StartWith(b.t, func(cmd *exec.Cmd) { cmd.Dir, cmd.Env = b.root, env }, b.move(args)...)
}

// stop checks that the program ends well, and wrote only where it may.
func (b *box) stop() {
	assert.Zero(b.t, b.Stop().Code)
	require.NoError(b.t, fs.WalkDir(os.DirFS(b.root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && slices.Contains(b.writable, "/"+path) {
			return fs.SkipDir
		}
		if err == nil && !entry.IsDir() {
			assert.Contains(b.t, b.mounted, "/"+path, "it wrote where it cannot")
		}
		return err
	}))
}

func bearing(token string) http.Header {
	return http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/x-protobuf"}}
}

// sendWith checks that the box takes spans with the token, and only with it.
func (b *box) sendWith(token string, spans batch) {
	body := marshalled(b.t, "application/x-protobuf", spans.Traces)
	for token, want := range map[string]int{"another": http.StatusUnauthorized, token: http.StatusOK} {
		status, answer, err := harness.Do(http.MethodPost, "http://"+b.HTTP+"/v1/traces", bearing(token), body)
		require.NoError(b.t, err)
		require.Equal(b.t, want, status, "%s", answer)
	}
}

// awaitCanary checks that the box shows the alert with the token, and only with it.
func (b *box) awaitCanary(token string) {
	harness.Eventually(b.t, func(c *assert.CollectT) {
		_, answer, err := harness.Do(http.MethodGet, b.URL()+"/api/v1/alerts", bearing(token), nil)
		require.NoError(c, err)
		assert.Regexp(c, `"detector": ?"canary"`, string(answer))
	})
	status, _, err := harness.Do(http.MethodGet, b.URL()+"/api/v1/alerts", nil, nil)
	require.NoError(b.t, err)
	assert.Equal(b.t, http.StatusUnauthorized, status)
}

// awaitPage waits until the canary's alert is the only one that a real Alertmanager holds.
func awaitPage(t *testing.T, am *testenv.Alertmanager) {
	harness.Eventually(t, func(c *assert.CollectT) {
		alerts := am.Alerts()
		require.Len(c, alerts, 1)
		assert.Equal(c, "canary", alerts[0].Labels["alertname"])
	})
}

func hostOf(url string) string { return strings.TrimPrefix(url, "http://") }

// deployed returns the path of a file under deploy/.
func deployed(name string) string { return filepath.Join(testenv.Root(), "deploy", name) }

func textOf(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// replaced fails if a text to replace is absent. changes are pairs of old and new.
func replaced(t *testing.T, text string, changes ...string) string {
	t.Helper()
	for pair := range slices.Chunk(changes, 2) {
		require.Contains(t, text, pair[0])
	}
	return strings.NewReplacer(changes...).Replace(text)
}

// installed returns a command for a program from the PATH.
func installed(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	return exec.CommandContext(t.Context(), testenv.Program(t, program), args...)
}

// outputOf runs a command that must succeed.
func outputOf(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s\n%s", cmd, stdout, &stderr)
	return string(stdout)
}
