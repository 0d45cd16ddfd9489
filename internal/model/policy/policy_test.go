package policy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

func TestIsCanary(t *testing.T) {
	p := parse(t, "canaries: [export, crm/dump]")
	for tool, want := range map[record.Tool]bool{
		{Name: "export"}:                true,
		{Server: "any", Name: "export"}: true,
		{Server: "crm", Name: "dump"}:   true,
		{Name: "dump"}:                  true,
		{Server: "db", Name: "dump"}:    false,
		{Name: "export_all"}:            false,
		{Server: "crm"}:                 false,
	} {
		require.Equal(t, want, p.IsCanary(tool), tool)
	}
}

func TestTheMostSpecificCapabilitiesWin(t *testing.T) {
	p := parse(t, `
tools:
  mail/*: {capabilities: [private]}
  send: {capabilities: [write]}
  mail/send: {capabilities: [external, write]}
  mail/ping: {capabilities: []}
  mail/read: {max_return_tokens: 10}
`)
	for tool, want := range map[record.Tool]record.Capabilities{
		{Server: "mail", Name: "send"}: record.Declared | record.External | record.Write,
		{Server: "chat", Name: "send"}: record.Declared | record.Write,
		{Server: "mail", Name: "ping"}: record.Declared,
		{Server: "mail", Name: "read"}: record.Declared | record.Private,
		{Server: "chat", Name: "read"}: 0,
	} {
		require.Equal(t, want, p.Capabilities(tool), tool)
	}
}

func TestASuppressionCoversOneRuleOnOneVersionOfOneTool(t *testing.T) {
	digest := "tv1:" + strings.Repeat("a", 64)
	p := parse(t, "suppress: [{rule: secrecy, tool: notes/add, digest: '"+digest+"', reason: Reviewed.}]")
	tool := record.Tool{Server: "notes", Name: "add"}
	covers := func(rule string, tool record.Tool, digest string) bool {
		_, ok := p.Suppressed(rule, tool, digest)
		return ok
	}
	reason, _ := p.Suppressed("secrecy", tool, digest)
	require.Equal(t, "Reviewed.", reason)
	require.True(t, covers("secrecy", record.Tool{Name: "add"}, digest), "no server is known")
	require.False(t, covers("override", tool, digest), "another rule")
	require.False(t, covers("secrecy", record.Tool{Server: "notes", Name: "list"}, digest), "another tool")
	require.False(t, covers("secrecy", record.Tool{Server: "sums", Name: "add"}, digest), "another server")
	require.False(t, covers("secrecy", tool, "tv1:"+strings.Repeat("b", 64)), "another version")
}

func TestASuppressionNeedsEveryKey(t *testing.T) {
	for keys, want := range map[string]string{
		"tool: t, digest: d, reason: r":                  `p.yaml:2: a suppression has no "rule"`,
		"rule: r, digest: d, reason: r":                  `no "tool"`,
		"rule: r, tool: t, reason: r":                    `no "digest"`,
		"rule: r, tool: t, digest: d, reason: ' '":       `no "reason"`,
		"rule: r, tool: t, digest: 'tv1:abc', reason: r": "must be whole",
	} {
		_, err := Parse("p.yaml", []byte("suppress:\n  - {"+keys+"}"))
		require.ErrorContains(t, err, want)
	}
}
