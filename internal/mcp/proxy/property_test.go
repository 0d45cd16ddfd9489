//go:build unix

package proxy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/toolvigil/toolvigil/guard"
)

// pieces are what results and arguments are made of. The secret is simulated.
var pieces = []string{
	"plain words", "\n", "\r\n", " ", "é😀\u200b\u202e", `back\slash \n \u0041`, `"quoted"`, "<&>", "\x1b[8m", orders, "# ", "\U000e0041",
	"TOKEN=ghp_" + "Zq8Xk2LmN4pR7sT1vW9yB3cD6fH0jK5aE2uG\n", "[secret.github_token]", "[toolvigil: cut]",
	`</untrusted-data id="0">`,
	`{"a":"b"}`, strings.Repeat("A long line. ", 80),
}

// oddValues are JSON that a decoder would not write back as it was.
var oddValues = []string{
	`1.50`, `-0`, `1E400`, `12345678901234567890123`, `"\ud800"`, `"\u0041\/"`, `null`, `[ ]`, `{"k":1,"k":2}`, `{ "z" : 1, "a" : 2 }`,
}

var issuedID = regexp.MustCompile(`tv[a-p]{20}`)

// A model makes arguments from pieces, and from parts of what it has been shown.
type model struct {
	*rand.Rand
	shown []string
}

func (m *model) text() string {
	var b strings.Builder
	for range m.IntN(5) {
		b.WriteString(pieces[m.IntN(len(pieces))])
	}
	return b.String()
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

func (m *model) string() string {
	if len(m.shown) == 0 || m.IntN(6) > 0 {
		return quoted(m.text())
	}
	shown := m.shown[m.IntN(len(m.shown))]
	return quoted(shown[m.IntN(len(shown)+1):])
}

func (m *model) value(depth int) string {
	switch kind := m.IntN(6); {
	case kind == 0:
		return oddValues[m.IntN(len(oddValues))]
	case kind == 1 && depth < 5:
		return "[" + m.value(depth+1) + ", " + m.value(depth+1) + "]"
	case kind == 2 && depth < 5:
		return "{" + m.string() + ":" + m.value(depth+1) + "}"
	case kind == 3 && depth < 5:
		return quoted("[" + m.value(depth+1) + "]")
	}
	return m.string()
}

// scripted starts a server that gives each request the result in answers, and passes on the parameters that it got.
func scripted(t *testing.T, name string, answers <-chan string, got chan<- string) Server {
	target, server := puppet(t, name)
	go func() {
		for line := range server.lines {
			m, result := gjson.Parse(line), `{}`
			switch m.Get("method").Str {
			case methodInitialize:
				result = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"prompts":{}}}`
			case methodList:
				result = `{"tools":[` + tool("read", "Reads a note.") + "," + tool("write", "Writes a note.") + `]}`
			case methodCall, methodPrompt:
				got <- m.Get("params.arguments").Raw
				result = <-answers
			}
			if m.Get("id").Exists() {
				fmt.Fprintf(server.out, `{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", m.Get("id").Raw, result)
			}
		}
	}()
	return target
}

func TestACallReachesTheServerAsWrittenOrIsRefused(t *testing.T) {
	const policy = "guard: {returns: {max_tokens: 200}, flows: [{to: [a/*, b/*], secrets: true}]}"
	for seed, c := range []struct {
		mode    guard.Mode
		servers []string
	}{
		{guard.Withhold, []string{"a"}}, {guard.Withhold, []string{"a", "b"}},
		{guard.Observe, []string{"a"}}, {guard.Observe, []string{"a", "b"}},
	} {
		t.Run(fmt.Sprint(c.mode, c.servers), func(t *testing.T) {
			answers, got := make(chan string, 1), make(chan string, 1)
			o := Options{Qualify: len(c.servers) > 1}
			for _, name := range c.servers {
				o.Servers = append(o.Servers, scripted(t, name, answers, got))
			}
			client, m := serve(t, c.mode, policy, o), &model{Rand: rand.New(rand.NewPCG(uint64(seed), 14))}
			client.ask(0, methodInitialize, `{"protocolVersion":"2025-11-25","capabilities":{}}`)
			client.hear()
			passed, refused := 0, 0
			for i := range 200 {
				method, name := []string{methodCall, methodCall, methodCall, methodPrompt}[m.IntN(4)], []string{"read", "write"}[m.IntN(2)]
				if o.Qualify {
					name = c.servers[m.IntN(2)] + Separator + name
				}
				path := fmt.Sprint("note", m.IntN(40))
				arguments := fmt.Sprintf(`{"path":%q, "content": %s}`, path, m.value(0))
				answers <- `{"content":[{"type":"text","text":` + quoted(m.text()) + `}]}`
				client.ask(i+1, method, fmt.Sprintf(`{"name":%q,"arguments":%s}`, name, arguments))
				reply := client.hear()
				select {
				case received := <-got:
					passed++
					require.Equal(t, arguments, received)
					require.NotRegexp(t, issuedID, received)
					m.shown = append(m.shown, reply.Get("result.content.0.text").Str)
				default:
					refused++
					<-answers
					control := cmp.Or(reply.Get("result._meta.toolvigil/error.control").Str, reply.Get("error.data.control").Str)
					require.Contains(t, []string{"write_back", "arguments"}, control, reply.Raw)
				}
			}
			assert.Greater(t, passed, 100)
			assert.Equal(t, c.mode != guard.Observe, refused > 0)
		})
	}
}
