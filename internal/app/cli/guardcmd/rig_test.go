//go:build unix

package guardcmd

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/app/cli/toolcmd"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

// self is the test binary, which also serves as toolvigil and as an MCP server.
var self, _ = os.Executable()

func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 2 && os.Args[1] == "canned":
		serveCanned(os.Args[2])
	case len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-"):
		root := &cobra.Command{SilenceUsage: true}
		root.AddCommand(append(toolcmd.Commands(), Command())...)
		if err := root.Execute(); errors.Is(err, toolcmd.ErrFindings) {
			os.Exit(1)
		} else if err != nil {
			os.Exit(2)
		}
	default:
		os.Exit(m.Run())
	}
}

// serveCanned answers from a JSON object that holds a result for each method
// and for each tool. It appends the calls that it gets to a file beside that one.
func serveCanned(path string) {
	data, _ := os.ReadFile(path)
	results := gjson.ParseBytes(data).Map()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		m := gjson.Parse(lines.Text())
		name := m.Get("method").Str
		if name == "tools/call" {
			name = m.Get("params.name").Str
			if calls, err := os.OpenFile(path+".calls", os.O_APPEND|os.O_WRONLY, 0); err == nil {
				fmt.Fprintln(calls, m.Raw)
				calls.Close()
			}
		}
		if result, id := results[name], m.Get("id"); result.Exists() {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", id.Raw, result.Raw)
		} else if id.Exists() {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no such method"}}`+"\n", id.Raw)
		}
	}
}

// workspace is a folder in which commands run, and the only collector that they know of.
type workspace struct {
	testing.TB
	dir, state string
	env        []string

	mu      sync.Mutex
	batches [][]byte
}

func newWorkspace(t testing.TB) *workspace {
	testenv.Slow(t, "run the guard as a process")
	w := &workspace{TB: t, dir: t.TempDir(), state: t.TempDir()}
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.batches = append(w.batches, body)
	}))
	t.Cleanup(collector.Close)
	w.env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "OTEL_") })
	w.env = append(w.env, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL, "OTEL_SERVICE_NAME=assistant", "GORACE=atexit_sleep_ms=0",
		"XDG_STATE_HOME="+w.state)
	return w
}

// spans returns the attributes of the spans of that name, with those of their resource.
func (w *workspace) spans(name string) (found []map[string]any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, batch := range w.batches {
		traces, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(batch)
		require.NoError(w, err)
		for _, resource := range traces.ResourceSpans().All() {
			for _, span := range resource.ScopeSpans().At(0).Spans().All() {
				if attrs := span.Attributes().AsRaw(); span.Name() == name {
					attrs["service.name"] = resource.Resource().Attributes().AsRaw()["service.name"]
					found = append(found, attrs)
				}
			}
		}
	}
	return found
}

func (w *workspace) write(name, content string) string {
	path := filepath.Join(w.dir, name)
	require.NoError(w, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (w *workspace) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = w.dir, w.env
	return cmd
}

// toolvigil runs a command to its end, and returns its exit status and all that it printed.
func (w *workspace) toolvigil(input string, args ...string) (int, string) {
	cmd := w.command(append([]string{self}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	output, _ := cmd.CombinedOutput()
	return cmd.ProcessState.ExitCode(), string(output)
}

func (w *workspace) succeeds(args ...string) {
	w.Helper()
	status, output := w.toolvigil("", args...)
	require.Zero(w, status, output)
}

func (w *workspace) connect(options *mcp.ClientOptions, argv ...string) *mcp.ClientSession {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "go"}, options).
		Connect(w.Context(), &mcp.CommandTransport{Command: w.command(argv...)}, nil)
	require.NoError(w, err)
	w.Cleanup(func() { session.Close() })
	return session
}

// canned returns the command of a server whose tools give these texts.
func (w *workspace) canned(name string, texts map[string]string) []string {
	var tools, results []string
	for tool, text := range texts {
		tools = append(tools, fmt.Sprintf(`{"name":%q,"description":"Does one thing.",`+
			`"inputSchema":{"type":"object","properties":{"query":{"type":"string"}}}}`, tool))
		results = append(results, fmt.Sprintf(`%q:{"content":[{"type":"text","text":%q}]}`, tool, text))
	}
	return []string{self, "canned", w.write(name+".json", fmt.Sprintf(
		`{"initialize":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":%q,"version":"1"}},`+
			`"tools/list":{"tools":[%s]},%s}`,
		name, strings.Join(tools, ","), strings.Join(results, ",")))}
}

func guarded(flags string, command ...string) []string {
	return slices.Concat([]string{self, "guard"}, strings.Fields(flags), []string{"--"}, command)
}

var installing sync.Mutex

// peers returns the folder in which testdata/peers is installed. That happens
// once for each version of its files, in the user's cache.
func peers(t testing.TB) string {
	npm := testenv.Program(t, "npm")
	testenv.Program(t, "node")
	installing.Lock()
	defer installing.Unlock()
	source, hash := os.DirFS(filepath.Join("testdata", "peers")), sha256.New()
	for _, name := range []string{"package-lock.json", "client.js", "stateless-client.js", "stateless-server.js"} {
		data, err := os.ReadFile(filepath.Join("testdata", "peers", name))
		require.NoError(t, err)
		hash.Write(data)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		testenv.Missing(t, "there is no cache folder for the npm packages: "+err.Error())
	}
	dir := filepath.Join(cache, "toolvigil", fmt.Sprintf("test-peers-%x", hash.Sum(nil)[:8]))
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	require.NoError(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	staging, err := os.MkdirTemp(filepath.Dir(dir), "staging-")
	require.NoError(t, err)
	defer os.RemoveAll(staging)
	require.NoError(t, os.CopyFS(staging, source))
	install := exec.Command(npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund")
	install.Dir = staging
	if output, err := install.CombinedOutput(); err != nil {
		testenv.Missing(t, "npm ci failed: "+string(output))
	}
	if err := os.Rename(staging, dir); err != nil {
		require.DirExists(t, dir, "another test run may have been first")
	}
	return dir
}

// nodeServer returns the command of an installed server.
func nodeServer(t testing.TB, name string, args ...string) []string {
	return append([]string{"node", filepath.Join(peers(t), "node_modules", name, "dist", "index.js")}, args...)
}
