package catalogue

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	toolA = `{"name":"a","description":"Café."}`
	toolB = `{"name":"b","inputSchema":{"type":"object"}}`
	both  = `{"tools":[` + toolA + "," + toolB + `]}`
	page1 = `{"jsonrpc":"2.0","id":2,"result":{"tools":[` + toolA + `],"nextCursor":"2"}}`
	page2 = `{"jsonrpc":"2.0","id":3,"result":{"tools":[` + toolB + `],"nextCursor":null}}`
	hello = `{"jsonrpc":"2.0","id":1,"result":{"capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"},"instructions":"Hi."}}`
)

func TestListsAsPeopleSaveThem(t *testing.T) {
	for form, text := range map[string]string{
		"result":         both,
		"named result":   `{"name":"server",` + both[1:],
		"response":       `{"jsonrpc":"2.0","id":1,"result":` + both + `}`,
		"array":          "[" + toolA + ", " + toolB + "]",
		"a tool a line":  toolA + "\n" + toolB,
		"array of pages": "[" + page1 + "," + page2 + "]",
		"a page a line":  page1 + "\r\n" + page2 + "\r\n",
		"whole output":   hello + `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}` + page1 + page2,
		"event stream":   "event: message\r\ndata: " + page1 + "\r\n\r\n: ping\n\ndata: " + strings.Replace(page2, ",", ",\ndata: ", 1),
	} {
		list, err := Parse([]byte(text))
		require.NoError(t, err, form)
		require.Equal(t, []Tool{{"a", digestOf(t, toolA), []byte(toolA)}, {"b", digestOf(t, toolB), []byte(toolB)}}, list.Tools, form)
		require.Empty(t, list.Cursor, form)
		require.Equal(t, form == "whole output", list.Instructions != nil, form)
	}
}

func TestEmptyLists(t *testing.T) {
	for _, text := range []string{`[ ]`, `{"tools":[]}`, `{"tools":null}`} {
		list, err := Parse([]byte(text))
		require.NoError(t, err, text)
		require.Empty(t, list.Tools)
	}
}

func TestAToolCannotPassForSomethingElse(t *testing.T) {
	for _, disguise := range []string{`"tools":[]`, `"result":{"tools":[]}`, `"jsonrpc":"2.0"`} {
		for _, form := range []string{`[%s]`, `{"tools":[%s]}`} {
			list, err := Parse(fmt.Appendf(nil, form, `{"name":"a","inputSchema":{},`+disguise+`}`))
			require.NoError(t, err)
			require.Len(t, list.Tools, 1, disguise)
		}
	}
}

func repeated(n int, format string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, ",")
}

func TestLimitsAreExact(t *testing.T) {
	for want, c := range map[string]struct {
		limit int
		build func(n int) string
	}{
		"5000 tools": {MaxTools, func(n int) string { return repeated(n, `{"name":"t%d"}`) }},
		"256 bytes":  {MaxNameBytes, func(n int) string { return `{"name":"` + strings.Repeat("a", n) + `"}` }},
		"description is longer than the limit of 64 KiB": {MaxTextBytes, func(n int) string {
			return `{"name":"a","description":"` + strings.Repeat(`\n`, n) + `"}`
		}},
		"64 levels": {MaxDepth, func(n int) string {
			return `{"name":"a","x":` + strings.Repeat("[", n-1) + strings.Repeat("]", n-1) + `}`
		}},
		"2000 properties": {MaxProperties, func(n int) string { return `{"name":"a","x":{` + repeated(n, `"p%d":{}`) + `}}` }},
	} {
		_, err := Parse([]byte("[" + c.build(c.limit) + "]"))
		require.NoError(t, err, want)
		list, err := Parse([]byte("[" + c.build(c.limit+1) + "]"))
		require.ErrorContains(t, err, want)
		require.Nil(t, list)
	}
	_, err := Parse([]byte(`{"name":"a","icons":[{"src":"` + strings.Repeat("a", 2*MaxTextBytes) + `"}]}`))
	require.NoError(t, err, "no model reads an icon")
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "no tool list found",
		`{"mcpServers":{}}`:       "no tool list found",
		`[1]`:                     "no tool list found",
		hello:                     "no tool list found",
		`{"tools":{}}`:            `"tools" must be an array`,
		`{"tools":[7]}`:           "tool 1: a tool definition must be a JSON object",
		`[` + toolA + `,{"a":1}]`: `tool 2: it has no "name"`,
		`{"tools":[{"name":7}]}`:  `tool 1: it has no "name"`,
		both[:30]:                 "ends too soon",
		both + "x":                "not valid JSON",
		"{\"name\":\"caf\xe9\"}":  "invalid UTF-8",
		"{\"tools\":[\n{\"name\":\"a\",\"x\":{\"\\u001b\":1,\"\\u001b\":2}}]}": `line 2: duplicate key "<U+001B>"`,
		page1 + `{"jsonrpc":"2.0","id":3,"error":{"code":1,"message":"busy"}}`: "an error instead of tools",
	} {
		_, err := Parse([]byte(text))
		require.ErrorContains(t, err, want, "%q", text)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{both, hello + page1 + page2, "data: " + page2, "[" + toolA + "]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		list, err := Parse(data)
		if err != nil {
			requirePrintable(t, err.Error())
			return
		}
		// Whatever is accepted can be pinned, and read back without drift.
		if server, err := NewServer(list, Origin{}); err == nil {
			text, err := lockOf(map[string]*Server{"s": server}).Marshal()
			require.NoError(t, err)
			lock, err := ParseLock(text)
			require.NoError(t, err)
			require.Empty(t, DiffServer("s", lock.Servers["s"], server))
		}
	})
}
