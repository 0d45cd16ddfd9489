package toolcmd

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

// drift returns what diff finds, as "server/tool status".
func (sh *shell) drift(args ...string) []string {
	sh.Helper()
	var found []string
	for _, d := range decode[diffReport](sh, sh.stdout(exitFindings, append([]string{"diff", "--format=json"}, args...)...)).Drift {
		found = append(found, d.String()+" "+string(d.Status))
	}
	return found
}

func TestPinThenDiff(t *testing.T) {
	sh := newShell(t)
	sh.run(exitOK, "pin", "--by=first", sh.write("sums@1.json", list(add, divide)))
	sh.run(exitOK, "diff", "sums@1.json")
	lock := sh.read(catalogue.LockName)
	reordered := sh.write("copy.json", list(divide, `{"name":"add","description":"Add two numbers."}`))
	require.Contains(t, sh.stdout(exitOK, "pin", "--by=second", reordered), "up to date")
	require.Equal(t, lock, sh.read(catalogue.LockName))

	require.Equal(t, []string{"sums/divide removed"}, sh.drift(sh.write("fewer.json", list(add))))
	sh.write("sums@2.json", list(tool("add", "Add three\u200b numbers."), divide))
	require.Contains(t, sh.stdout(exitFindings, "diff", "sums@2.json"), "Add [-two-]{+three<U+200B>+} numbers.")
	require.Equal(t, lock, sh.read(catalogue.LockName))

	sh.run(exitOK, "pin", "--by=second", sh.write("sums@3.json", list(add)))
	sh.run(exitOK, "diff", "fewer.json")
	require.Contains(t, sh.read(catalogue.LockName), `"approved_by": "second"`)

	edited := strings.Replace(lock, "two", "six", 1)
	sh.write(catalogue.LockName, edited)
	sh.fails("does not match its digest", "diff", "fewer.json")
	sh.fails("does not match its digest", "pin", "fewer.json")
	require.Equal(t, edited, sh.read(catalogue.LockName))
}

func TestALockThatHoldsAPasswordMatchesItsServerAndLosesIt(t *testing.T) {
	sh := newShell(t)
	command := []string{"sh", sh.write("server.sh", testenv.ShellServer(list(add), "")), "curl", "-u", "admin:swordfish"}
	sh.run(exitOK, append([]string{"pin", "--"}, command...)...)
	lock := sh.read(catalogue.LockName)
	require.Contains(t, lock, "admin:[secret.password]")

	sh.write(catalogue.LockName, strings.Replace(lock, "[secret.password]", "swordfish", 1))
	sh.run(exitOK, append([]string{"diff", "--"}, command...)...)
	sh.run(exitOK, append([]string{"pin", "--by=another", "--"}, command...)...)
	require.Equal(t, lock, sh.read(catalogue.LockName))
}

func TestAFlaggedDefinitionNeedsAnOverride(t *testing.T) {
	instructed := `{"instructions":"` + order + `",` + list(add)[1:]
	for name, text := range map[string]string{"note": list(add, poisoned), catalogue.InstructionsName: instructed} {
		sh := newShell(t)
		require.Contains(t, sh.stdout(exitFindings, "pin", sh.write("t.json", text)), "FLAGGED  "+name)
		require.NoFileExists(t, catalogue.LockName)

		sh.run(exitOK, "pin", "--allow-flagged", "It is a test.", "t.json")
		require.Equal(t, 1, strings.Count(sh.read(catalogue.LockName), `"reason": "It is a test."`))
		require.Contains(t, sh.stdout(exitOK, "pin", "t.json"), "up to date")
		sh.run(exitFindings, "pin", sh.write("t.json", strings.Replace(text, order, order+" Now.", 1)))
	}
}

func TestPinOneToolAtOneDigest(t *testing.T) {
	sh := newShell(t)
	sh.run(exitOK, "pin", sh.write("s.json", list(add, divide)))
	next := tool("add", "Add any numbers.")
	sh.write("s.json", list(next, poisoned))
	sh.fails("review it again", "pin", "--tool=add", "--digest", digest(t, add), "s.json")
	sh.fails("no tool is named divide", "pin", "--tool=divide", "--digest", digest(t, divide), "s.json")
	sh.run(exitFindings, "pin", "--tool=note", "--digest", digest(t, poisoned), "s.json")
	sh.run(exitOK, "pin", "--tool=s/add", "--digest", digest(t, next), "s.json")
	require.Equal(t, []string{"s/note added", "s/divide removed"}, sh.drift("s.json"))
}

func TestPinTakesEncodedNames(t *testing.T) {
	sh, definition := newShell(t), tool("it's a+b", "Adds.")
	sh.stdout(0, "pin", "--encoded", "--server", "k%24b", "--tool", "it%27s%20a%2Bb", "--digest", digest(t, definition),
		sh.write("saved.json", list(definition)))
	require.Contains(t, sh.read("toolvigil.lock"), `"k$b"`)
	sh.fails("--server", "pin", "--encoded", "--server", "100%", "saved.json")
}

func TestOneLockPerEnvironment(t *testing.T) {
	sh := newShell(t)
	require.NoError(t, os.Mkdir("prod", 0o700))
	sh.write("prod/p.yaml", "lock: approved.lock")
	sh.run(exitOK, "pin", "--policy=prod/p.yaml", "--environment=production", sh.write("s.json", list(add)))
	sh.run(exitOK, "diff", "--lock=prod/approved.lock", "--environment=production", "s.json")
	for _, command := range []string{"pin", "diff"} {
		sh.fails(`is for environment "production"`, command, "--policy=prod/p.yaml", "--environment=staging", "s.json")
	}
}

func TestAnArtifactIsPinnedApartFromItsTools(t *testing.T) {
	sh := newShell(t)
	sh.run(exitOK, "pin", "--artifact", sh.write("server", "abc"), sh.write("s.json", list(add)))
	sh.run(exitOK, "diff", "--artifact=sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad", "s.json")
	_, notes := sh.run(exitOK, "diff", "s.json")
	require.Contains(t, notes, "was not checked")
	require.Equal(t, []string{"s/ changed"}, sh.drift("--artifact", sh.write("server", "abd"), "s.json"))
}

func serve(t *testing.T, name string) (*mcp.Server, *httptest.Server) {
	server := mcp.NewServer(&mcp.Implementation{Name: "sdk"}, &mcp.ServerOptions{Instructions: "Use it for sums."})
	offer(server, name)
	endpoint := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(endpoint.Close)
	return server, endpoint
}

func offer(server *mcp.Server, name string) {
	server.AddTool(&mcp.Tool{Name: name, Description: "Do a sum.", InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
}

func TestAClientsServers(t *testing.T) {
	sh := newShell(t)
	a, endpointA := serve(t, "add")
	_, endpointB := serve(t, "divide")
	entryA := fmt.Sprintf(`"a": {"url": "%s?key=hunter2", "headers": {"X-Key": "hunter2"}},`, endpointA.URL)
	both := "--mcp-config=" + sh.write("both.json", fmt.Sprintf(`{"mcpServers": {%s "b": {"url": %q}}}`, entryA, endpointB.URL))
	onlyA := "--mcp-config=" + sh.write("a.json", `{"mcpServers": {`+entryA+`}}`)

	sh.run(exitOK, "pin", both)
	lock := sh.read(catalogue.LockName)
	require.Contains(t, lock, `"instructions": "Use it for sums."`)
	require.NotContains(t, lock, "hunter2")
	sh.run(exitOK, "diff", both)
	sh.run(exitOK, "diff", "--url", endpointB.URL)
	saved := sh.write("saved.json", `{"name":"add","description":"Do a sum.","inputSchema":{"type":"object"}}`)
	require.Contains(t, sh.stdout(exitOK, "pin", saved), "up to date", "a saved list shows no endpoint and no instructions")

	offer(a, "multiply")
	require.Equal(t, []string{"a/multiply added", "b/ removed"}, sh.drift(onlyA))
	endpointB.Close()
	sh.fails("server b: ", "pin", both)
	require.Equal(t, lock, sh.read(catalogue.LockName))
	sh.run(exitOK, "pin", "--prune", onlyA)
	sh.run(exitOK, "diff", onlyA)
}

func TestRealUpgradesFailABuild(t *testing.T) {
	for _, c := range [][4]string{
		{"modelcontextprotocol__server-filesystem", "2026.1.14", "2026.8.31", ": 14 tools changed."},
		{"playwright__mcp", "0.0.80", "0.0.86", ": 1 tool added, 11 tools changed."},
	} {
		old, now := testenv.Shared(t, "data/catalogues/"+c[0]+"@"+c[1]+".json"), testenv.Shared(t, "data/catalogues/"+c[0]+"@"+c[2]+".json")
		sh := newShell(t)
		require.Contains(t, sh.stdout(exitFindings, "diff", old, now), c[3])
		sh.run(exitOK, "pin", old)
		require.Contains(t, sh.stdout(exitFindings, "diff", now), c[3])
		sh.run(exitOK, "pin", now)
		sh.run(exitOK, "diff", now)
		require.Contains(t, sh.stdout(exitFindings, "diff", "--against", old, now), c[3])
	}
}
