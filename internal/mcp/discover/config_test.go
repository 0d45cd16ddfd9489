package discover

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
)

const clientFile = `{
  /* Other settings are not ours. */ "theme": "dark",
  "mcpServers": {
    "files": {
      "command": "files", // a comment
      "args": ["${workspaceFolder}", "--port", 8080, "${DATA}", "${LEVEL:-info}",],
      "env": {"KEY": "${env:DATA}", "DEBUG": true},
    },
    "web": {"type": "http", "url": "https://example.com//mcp", "headers": {"X-Key": "${DATA}"}},
    "needy": {"command": "${NEVER_SET_ANYWHERE}"},
    "empty": {},
    "off": {"command": "x", "disabled": true},
  },
} // the end`

func TestAClientsFile(t *testing.T) {
	t.Setenv("DATA", "private")
	config, err := ParseConfig("/project/.vscode/mcp.json", []byte(clientFile))
	require.NoError(t, err)
	require.Equal(t, []string{"empty", "files", "needy", "web"}, config.Names())

	files, err := config.Target("files")
	require.NoError(t, err)
	require.Equal(t, []string{"files", "/project", "--port", "8080", "private", "info"}, files.Command)
	require.Equal(t, map[string]string{"KEY": "private", "DEBUG": "true"}, files.Env)
	require.Equal(t, []string{"files", "${workspaceFolder}", "--port", "8080", "${DATA}", "${LEVEL:-info}"}, files.Origin().Command)

	web, err := config.Target("web")
	require.NoError(t, err)
	require.Equal(t, map[string]string{"X-Key": "private"}, web.Headers)
	require.Equal(t, catalogue.Origin{URL: "https://example.com//mcp"}, web.Origin())

	for name, want := range map[string]string{
		"needy": "set the environment variable NEVER_SET_ANYWHERE", "empty": `either "command" or "url"`, "off": "no such server",
	} {
		_, err := config.Target(name)
		require.ErrorContains(t, err, want)
	}
}

func TestAClientFileCannotAskForOurTokens(t *testing.T) {
	t.Setenv("TOOLVIGIL_ACT_TOKEN", "not for servers")
	config, err := ParseConfig("mcp.json", []byte(`{"servers":{"a":{"command":"a","args":["${TOOLVIGIL_ACT_TOKEN}"]}}}`))
	require.NoError(t, err)
	_, err = config.Target("a")
	require.ErrorContains(t, err, "no server is given")
}

func TestFaultyClientFiles(t *testing.T) {
	for text, want := range map[string]string{
		" ":                                 "mcp.json: it is empty",
		`{"tools":[]}`:                      "no enabled server",
		"{\n'a':1}":                         "mcp.json: line 2",
		`{"servers":{"a":{},"a":{}}}`:       `duplicate key "a"`,
		`{"servers":{"a":{"args":"-y x"}}}`: "servers.a.args holds the wrong kind of value",
		strings.Repeat("[", 1<<20):          "too large",
	} {
		_, err := ParseConfig("mcp.json", []byte(text))
		require.ErrorContains(t, err, want)
	}
}

func TestAnOriginHoldsNoSecret(t *testing.T) {
	for command, want := range map[string]string{
		"s --api-key hunter2 --port 80":                     "s --api-key *** --port 80",
		"s --token=hunter2 --no-auth --verbose":             "s --token=*** --no-auth --verbose",
		"docker run -e DB_PASSWORD=hunter2 -e MODE=a image": "docker run -e DB_PASSWORD=*** -e MODE=a image",
		"s --header Authorization:Bearer_hunter2":           "s --header Authorization:***",
		`s --config {"apiKey":"hunter2"}`:                   `s --config {"apiKey":***`,
		"s postgres://ann:hunter2@db:5432/shop?ssl=1":       "s postgres://db:5432/shop",
		"s --db=postgres://ann:hun/ter2@db/shop":            "s --db=postgres://db/shop",
		"s https://example.com/s/a1b2c3d4e5f6a7b8c9d0e1f2/": "s https://example.com/s/***/",
		"npx -y @scope/auth-server@1.2.3 /srv/keys":         "npx -y @scope/auth-server@1.2.3 /srv/keys",
		"curl -u admin:hunter2 https://example.com":         "curl -u admin:[secret.password] https://example.com",
		"docker exec -u 1000:1000 db mysql -phunter2":       "docker exec -u 1000:1000 db mysql -p[secret.password]",
		"s <password>hunter2</password>":                    "s <password>[secret.password]</password>",
		"docker run example/keycloak:1.2":                   "docker run example/keycloak:1.2",
	} {
		require.Equal(t, want, strings.Join(Target{Command: strings.Fields(command)}.Origin().Command, " "))
		require.Equal(t, strings.Fields(want), catalogue.Origin{Command: strings.Fields(want)}.Masked().Command)
	}
	require.Equal(t, "https://example.com/mcp", Target{URL: "https://ann:hunter2@example.com/mcp?key=hunter2"}.Origin().URL)
}

func FuzzParseConfig(f *testing.F) {
	f.Add([]byte(clientFile))
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := ParseConfig("mcp.json", data)
		if err != nil {
			require.NotContains(t, err.Error(), "\n")
			return
		}
		for _, name := range config.Names() {
			if target, err := config.Target(name); err == nil {
				require.Len(t, target.Origin().Command, len(target.Command))
			}
		}
	})
}
