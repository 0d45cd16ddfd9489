//go:build unix

package guardcmd

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const statelessSteps = `[
	{"method":"tools/list"},
	{"method":"tools/call","params":{"name":"new__primes","arguments":{}}},
	{"method":"tools/call","params":{"name":"new__greet","arguments":{}}},
	{"method":"prompts/list"},
	{"method":"prompts/get","params":{"name":"new__letter"}},
	{"method":"tools/call","params":{"name":"other__echo","arguments":{"message":"still here"}}}
]`

func TestRealStatelessServerInAConfiguration(t *testing.T) {
	t.Parallel()
	stateless, older := []string{"node", filepath.Join(peers(t), "stateless-server.js")}, nodeServer(t, everything)
	_, refusal := newWorkspace(t).toolvigil(hello, guarded("", stateless...)[1:]...)
	require.Regexp(t, `"id":1,"error".*2026-07-28`, refusal, "the server must have no handshake")

	for name, c := range map[string]struct {
		drive driver
		other []string
	}{
		"Go":                   {driveGo, older},
		"TypeScript":           {driveTypeScript("client.js"), older},
		"stateless TypeScript": {driveTypeScript("stateless-client.js"), stateless},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t)
			entry := func(command []string) any { return map[string]any{"command": command[0], "args": command[1:]} }
			config, err := json.Marshal(map[string]any{"mcpServers": map[string]any{"new": entry(stateless), "other": entry(c.other)}})
			require.NoError(t, err)
			w.write("servers.json", string(config))
			w.write("toolvigil.yaml", "tools: {new/*: {capabilities: []}, other/*: {capabilities: []}}")
			w.succeeds("pin", "--mcp-config", "servers.json")

			for _, mode := range []string{"observe", "strict"} {
				seen := c.drive(w, statelessSteps, []string{self, "guard", "--mode", mode, "--mcp-config", "servers.json"})
				answers := seen.Get("answers").Array()
				assert.Regexp(t, `new__primes.*other__`, answers[0].Raw)
				assert.Contains(t, answers[1].Raw, "[2,3,5]")
				assert.Equal(t, "Who are you?", seen.Get("asked.0.message").Str)
				assert.Equal(t, "Hello, stranger.", answers[2].Get("content.0.text").Str, answers[2].Raw)
				assert.Contains(t, answers[3].Raw, "new__letter")
				assert.Contains(t, answers[4].Raw, "Dear reader")
				if c.other[1] == older[1] {
					assert.Contains(t, answers[5].Raw, "still here")
				}
			}
			assert.Equal(t, "2026-07-28", w.spans("tools/call greet")[0]["mcp.protocol.version"])
		})
	}
}
