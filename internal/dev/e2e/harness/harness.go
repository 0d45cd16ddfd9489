// Package harness drives the built toolvigil binary as a user would: through
// its flags, its ports and its signals. A package that uses it needs
//
//	func TestMain(m *testing.M) { harness.Main(m) }
package harness

import (
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/store/embedded"
)

const (
	// Patience is the timeout for every wait in a test. It is generous, since the benchmarks measure speed.
	Patience     = 3 * time.Minute
	pollInterval = 100 * time.Millisecond

	// BinaryVariable names a binary to test in place of a fresh build, such as a release.
	BinaryVariable = "TOOLVIGIL_TEST_BINARY"
)

var buildDir string

// Main runs the tests, and removes the binary that they built.
func Main(m *testing.M) {
	code := m.Run()
	if buildDir != "" {
		_ = os.RemoveAll(buildDir) // It is under the system's temporary folder.
	}
	os.Exit(code)
}

var build = sync.OnceValues(func() (binary string, err error) {
	// With the engine cached, no test waits for it or sees its download among the output.
	if _, err := embedded.Library(context.Background(), "", os.Stderr); err != nil {
		return "", err
	}
	if named := os.Getenv(BinaryVariable); named != "" {
		return filepath.Abs(named)
	}
	if buildDir, err = os.MkdirTemp("", "toolvigil-e2e-"); err != nil {
		return "", err
	}
	dependOnSources()
	binary = filepath.Join(buildDir, "toolvigil")
	cmd := exec.Command("go", "build", "-o", binary, "./cmd/toolvigil")
	cmd.Dir, cmd.Env = testenv.Root(), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return binary, nil
})

// dependOnSources reads every folder of the repository. go test records what a test opens, so this makes
// its cached result depend on the binary's sources, which the test does not import.
func dependOnSources() {
	_ = filepath.WalkDir(testenv.Root(), func(_ string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules") {
			return filepath.SkipDir
		}
		return nil
	})
}

// Binary returns the path of toolvigil, which is built once for all tests.
func Binary(t testing.TB) string {
	t.Helper()
	testenv.Slow(t, "build and run the toolvigil binary")
	binary, err := build()
	require.NoError(t, err)
	return binary
}

// Eventually repeats a check until it passes, or Patience runs out.
func Eventually(t testing.TB, check func(c *assert.CollectT), about ...any) {
	t.Helper()
	require.EventuallyWithT(t, check, Patience, pollInterval, about...)
}

// File writes a temporary file, and returns its path.
func File(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Ports come from below the range that the system hands to outgoing connections,
// which could otherwise take one while a server restarts.
const firstPort, portCount = 12_000, 18_000

var (
	portOffset = rand.Int32N(portCount)
	portsTaken atomic.Int32
)

// FreeAddr returns a loopback HOST:PORT that is free, and that no other test here gets.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range portCount {
		addr := fmt.Sprintf("127.0.0.1:%d", firstPort+(portOffset+portsTaken.Add(1))%portCount)
		if l, err := net.Listen("tcp", addr); err == nil {
			require.NoError(t, l.Close())
			return addr
		}
	}
	t.Fatal("no loopback port is free")
	return ""
}
