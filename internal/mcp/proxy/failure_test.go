//go:build unix

package proxy

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/mcp/discover"
)

func TestBrokenServerGivesAnErrorAndLeavesNoOrphan(t *testing.T) {
	for name, c := range map[string]struct {
		script, want string
		timeout      time.Duration
	}{
		"crashed":       {`read _; echo "out of memory" >&2; exit 3`, `ended unexpectedly \(exit status 3\).*out of memory`, 0},
		"dead at start": {`exit 4`, `exit status 4`, 0},
		"hung":          {`wait`, `no answer or progress in 1s`, time.Second},
		"mute banner":   {`echo "Usage: server FOLDER"; wait`, `Usage: server FOLDER`, time.Second},
		"flood":         {`yes`, `not JSON-RPC`, 0},
		"broken answer": {`read _; echo '{"jsonrpc":"2.0","id":1,"result":{"a":NaN}}'; wait`, `not valid JSON-RPC`, 0},
		"closed output": {`exec >&-; wait`, `closed its output`, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The server and a child that ignores SIGTERM hold this pipe open for as long as either lives.
			path := filepath.Join(t.TempDir(), "alive")
			require.NoError(t, syscall.Mkfifo(path, 0o600))
			server := shell("s", `exec 3>"$1"; trap "" TERM; sleep 600 >&- 2>&- & `+c.script, path)
			client := serve(t, guard.Observe, "", Options{Servers: []Server{server}, Timeout: c.timeout})
			alive, err := os.Open(path)
			require.NoError(t, err)
			defer alive.Close()

			client.ask(1, "initialize", `{}`)
			assert.Regexp(t, `^toolvigil guard: server s: .*`+c.want, client.hear().Get("error.message").Str)
			_ = client.end()
			_, more := <-client.lines
			assert.False(t, more, "standard output carries only protocol")
			_ = alive.SetReadDeadline(time.Now().Add(10 * time.Second))
			_, err = io.ReadAll(alive)
			assert.NoError(t, err, "a process is left")
		})
	}
}

func TestMissingProgram(t *testing.T) {
	server := Server{Target: discover.Target{Name: "s", Command: []string{filepath.Join(t.TempDir(), "missing")}}}
	client := serve(t, guard.Observe, "", Options{Servers: []Server{server}})
	client.ask(1, "initialize", `{}`)
	assert.Contains(t, client.hear().Get("error.message").Str, "cannot start it")
	assert.ErrorContains(t, client.end(), "cannot start it")
}

func TestLogLinesOnOutputDoNoHarm(t *testing.T) {
	client, server := pair(t, guard.Observe, "")
	client.ask(1, "ping", `{}`)
	server.say(`{"level":"info","error":"none"}`)
	server.say(`[info] pong`)
	server.answer("ping", `{}`)
	assert.Equal(t, `{"jsonrpc":"2.0","id":1,"result":{}}`, client.hear().Raw)
}

func TestRequestsFinishAfterTheClientsInputEnds(t *testing.T) {
	client, server := pair(t, guard.Observe, "")
	client.ask(1, "ping", `{}`)
	client.out.Close()
	server.answer("ping", `{}`)
	assert.EqualValues(t, 1, client.hear().Get("id").Int())
	assert.NoError(t, client.end())
}

func TestAReplyWithAnUnknownIDIsLoggedAtOnce(t *testing.T) {
	for _, mode := range []guard.Mode{guard.Observe, guard.Withhold} {
		read, written := io.Pipe()
		log := newPeer(t, read, nil)
		target, server := puppet(t, "s")
		client := serve(t, mode, "", Options{Servers: []Server{target}, Stderr: written})
		client.ask(7, "ping", `{}`)
		server.hear()
		server.say(`{"jsonrpc":"2.0","id":"7","result":{"private":"words"}}`)
		select {
		case logged := <-log.lines:
			assert.Contains(t, logged, `server s sent a reply with the unknown id "7"`)
			assert.NotContains(t, logged, "words")
		case <-time.After(30 * time.Second):
			t.Fatal("nothing was logged")
		}
	}
}

func TestTheLogMasksSecrets(t *testing.T) {
	var log strings.Builder
	token := "ghp_" + strings.Repeat("aB3x9Q", 6)
	(&Proxy{Options: Options{Stderr: &log}}).log("server %s has gone", token)
	assert.Contains(t, log.String(), "has gone")
	assert.NotContains(t, log.String(), token)
}
