package policy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

func parse(t *testing.T, text string) *Policy {
	t.Helper()
	p, err := Parse("p.yaml", []byte(text))
	require.NoError(t, err)
	return p
}

func TestNothingIsAValidPolicy(t *testing.T) {
	for _, text := range []string{"", "\n", "# Nothing yet.\n", "---\n", "canaries:\n", "---\n...\n"} {
		require.Equal(t, &Policy{}, parse(t, text), "%q", text)
	}
	p, err := Load("")
	require.NoError(t, err)
	require.Equal(t, &Policy{}, p)
}

func TestErrorsNameTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"# Hello.\ncanary: [a]":                    `p.yaml:2: unknown key "canary" (did you mean "canaries"?)`,
		"Canaries: [a]":                            `(did you mean "canaries"?)`,
		"zzzzzzzzzzzzzzzzzz: 1":                    "use one of: agents,",
		"canaries: a":                              `p.yaml:1: "canaries" must be a list`,
		"canaries:\n  - a\n  -\n":                  `p.yaml:3: "canaries" has an empty item`,
		"canaries: [{a: b}]":                       `an item of "canaries" must be text`,
		"- a":                                      `p.yaml:1: the policy must be a set of "key: value" lines`,
		"lock: a\nlock: b":                         `p.yaml:2: mapping key "lock" already defined`,
		"lock: a\n---\nlock: b":                    "a policy is one YAML document",
		"tools:\n  a:\n    capabilities: [writes]": `p.yaml:3: unknown capability "writes"`,
		"tools: {a: {max_return_tokens: -1}}":      "must be a whole number",
		"tools: {a: {max_return_tokens: 2.5}}":     "must be a whole number",
		"tools: {a: {max_return_tokens: '20'}}":    "without quotes",
		"inspect: {audit_arguments: perhaps}":      "must be true or false",
		"tools:\n\ta: {}":                          "p.yaml:2: a tab indents this line",
		"lock: a\ncanaries:\u00a0[b]\ntools: {}":   "p.yaml:2: a no-break space",
		"```yaml\nlock: a\n```":                    "p.yaml:1: a Markdown fence",
		"lock: a\ncanaries: [caf\xe9]":             "p.yaml:2: the text is not UTF-8",
		"egress:\n  allow: [*.example.com]":        "p.yaml:2: text that starts with * needs quotes",
		"canaries: [a\u200b]":                      "a<U+200B> has an invisible character",
		"canaries:\n  - “export”":                  "p.yaml:2: “export” has curly quotes",
	} {
		_, err := Parse("p.yaml", []byte(text))
		require.ErrorContains(t, err, want, "%q", text)
		require.NotContains(t, err.Error(), "\n")
	}
}

func TestQuotesKeepAnOddName(t *testing.T) {
	require.Equal(t, Canaries{"a\u200b"}, parse(t, `canaries: ["a\u200b"]`).Canaries)
}

func TestAnchorsAndMerges(t *testing.T) {
	p := parse(t, "tools:\n  a: &writer {capabilities: [write]}\n  b: *writer\n  c: {<<: *writer, max_return_tokens: 9}")
	for _, name := range []string{"a", "b", "c"} {
		require.Equal(t, record.Declared|record.Write, p.Capabilities(record.Tool{Name: name}))
	}
	_, err := Parse("p.yaml", []byte("agents:\n  a: &team {team: x}\ntools:\n  b: {<<: *team}"))
	require.ErrorContains(t, err, `unknown key "team"`)
}

func TestLoadReadsWhatEditorsSave(t *testing.T) {
	const text = "canaries:\n  - café\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	path := filepath.Join(t.TempDir(), "p.yaml")
	for _, saved := range []string{"\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), string(wide)} {
		require.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
		p, err := Load(path)
		require.NoError(t, err)
		require.Equal(t, Canaries{"café"}, p.Canaries)
	}
	_, err := Load(path + ".gone")
	require.ErrorIs(t, err, os.ErrNotExist)
}

func FuzzParse(f *testing.F) {
	f.Add("canaries: [a]\ntools:\n  a: &x {capabilities: [write]}\n  b: {<<: *x}\nsuppress:\n  - rule: r\n")
	f.Add("detectors: {egress: {enabled: false}}\n---\n")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Parse("p.yaml", []byte(text)); err != nil {
			require.True(t, strings.HasPrefix(err.Error(), "p.yaml:"), err)
			require.NotContains(t, err.Error(), "\n")
		}
	})
}
