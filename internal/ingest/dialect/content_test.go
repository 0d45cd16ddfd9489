package dialect

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

func TestResultsAreUnwrappedAndLoseNoText(t *testing.T) {
	const unknown = -1
	long := strings.Repeat("x", 100)
	for _, c := range []struct {
		about, sent, text string
		size              int64
	}{
		{"quoted", `"caf\u00e9\n"`, "café\n", 6},
		{"quoted twice is quoted text", `"\"a\""`, `"a"`, 3},
		{"empty", `""`, "", 0},
		{"text that starts like JSON", "[INFO] the index is being rebuilt, please wait...",
			"[INFO] the index is being rebuilt, please wait...", 49},
		{"blocks", `{"content":[{"type":"text","text":"ab"},{"type":"image","data":"AAAA"},{"type":"text","text":"c"}]}`, "ab\nc", 7},
		{"structured copy", `{"content":[{"type":"text","text":"{\"a\":1}"}],"structuredContent":{"a":1}}`, `{"a":1}`, 7},
		{"structured only", `{"content":[],"structuredContent":{"a":1}}`, `{"a":1}`, 7},
		{"structured differs", `{"content":[{"type":"text","text":"ok"}],"structuredContent":"obey"}`, "ok\n\"obey\"", 2},
		{"bulk hidden in structured content", `{"content":[{"type":"text","text":"ok"}],"structuredContent":"` + long + `"}`, "ok\n\"" +
			long + `"`, 104},
		{"text beside the content", `{"content":[{"type":"text","text":"ok"}],"_meta":{"n":"obey"}}`, "ok\n\"_meta\":{\"n\":\"obey\"}", 2},
		{"a second content", `{"content":[],"content":"obey"}`, `"content":"obey"`, 16},
		{"resource link", `[{"type":"resource_link","name":"obey"}]`, `"name":"obey"`, 13},
		{"another dialect's envelope is data", `{"output":"a","kwargs":"obey"}`, `{"output":"a","kwargs":"obey"}`, 30},
		{"cut JSON", `{"text":"` + long, `{"text":"` + long, unknown},
		{"cut string", `"a\n` + long, "a\n" + long, unknown},
		{"a tool cannot hide its size behind a note", "abc[truncated]", "abc[truncated]", 14},
		{"placeholder", "[REDACTED]", "", unknown},
	} {
		t.Run(c.about, func(t *testing.T) {
			got := call(attrs{"gen_ai.tool.call.result": c.sent}).read(t)
			require.Equal(t, c.text, got.Content.Result)
			require.Equal(t, record.Count{N: max(c.size, 0), Known: c.size != unknown}, got.ReturnBytes)
			require.Equal(t, c.about != "placeholder", got.HasResult)
			require.Equal(t, record.Unknown, got.Truncated, "a cut in the telemetry says nothing of what the model got")
		})
	}
}

func TestPromptsHoldOnlyWhatPeopleWrote(t *testing.T) {
	const kind = "openinference.span.kind"
	messages := func(text string) sample { return chat(attrs{"gen_ai.input.messages": text}) }
	for _, c := range []struct {
		about string
		in    sample
		want  string
	}{
		{"roles", messages(`[{"role":"system","content":"s"},{"role":"user","content":"u"},{"role":"assistant","content":"x"},` +
			`{"role":"tool","content":"x"}]`), "s\nu"},
		{"a tool result in a user message", messages(`[{"role":"user","content":[{"type":"tool_result","content":"x"},` +
			`{"toolResult":{"text":"x"}},{"type":"text","text":"u"}]}]`), "u"},
		{"a Responses API item",
			messages(`[{"role":"user","content":[{"type":"input_text","text":"u"}]},{"type":"function_call_output","output":"x"}]`), "u"},
		{"cut history", messages(`[{"role":"user","parts":[{"type":"text","content":"u"}]},{"role":"tool","parts":[{"ty`), "u"},
		{"a model's untagged input", messages("Observation: x"), ""},
		{"system instructions", chat(attrs{"gen_ai.system_instructions": `[{"type":"text","content":"s"}]`,
			"gen_ai.input.messages": `[{"role":"user","content":"u"}]`}), "u\ns"},
		{"system instructions alone", chat(attrs{"gen_ai.system_instructions": "s"}), ""},
		{"flattened", sample{attrs: attrs{
			kind: "LLM", "llm.input_messages.10.message.role": "user", "llm.input_messages.10.message.content": "b",
			"llm.input_messages.2.message.role": "user", "llm.input_messages.2.message.contents.0.message_content.text": "a",
			"llm.input_messages.3.message.role": "tool", "llm.input_messages.3.message.content": "x",
		}}, "a\nb"},
		{"a run's input of any shape", sample{attrs: attrs{kind: "AGENT", "input.value": `{"ticket":"u"}`}}, `{"ticket":"u"}`},
		{"a run that resumes from a tool",
			sample{attrs: attrs{kind: "AGENT", "input.value": `{"messages":[{"type":"tool","content":"x"}]}`}}, ""},
		{"outer chain", sample{root: true, attrs: attrs{kind: "CHAIN", "input.value": `{"messages":[["user","u"],["ai","x"]]}`}}, "u"},
		{"inner chain", sample{attrs: attrs{kind: "CHAIN", "input.value": "x"}}, ""},
	} {
		t.Run(c.about, func(t *testing.T) { require.Equal(t, c.want, c.in.read(t).Content.Prompt) })
	}
}

func toolset(t *testing.T, s sample) (set record.Toolset) {
	t.Helper()
	if text := s.read(t).ToolsetJSON; text != "" {
		require.NoError(t, json.Unmarshal([]byte(text), &set))
	}
	return set
}

func TestDefinitionsTakeMCPsShape(t *testing.T) {
	const (
		schema = `{"type": "object", "maximum": 1.50}`
		rest   = `"name":"t","description":"a <b>",`
		want   = `{` + rest + `"inputSchema":` + schema + `}`
		nested = `{"type":"function","function":{` + rest + `"parameters":` + schema + `}}`
		entry  = `{` + rest + `"inputSchema":` + schema + `,"execution":{}}`
	)
	for _, c := range []struct {
		source string
		in     sample
		text   string
	}{
		{definitionsKey, chat(attrs{definitionsKey: `[{"type":"function",` + rest + `"parameters":` + schema + `}]`}), want},
		{definitionsKey + "#function", chat(attrs{definitionsKey: "[" + nested + "]"}), want},
		{definitionsKey + "#functionDeclarations",
			chat(attrs{definitionsKey: `[{"functionDeclarations":[{` + rest + `"parametersJsonSchema":` + schema + `}]}]`}), want},
		{"ai.prompt.tools", chat(attrs{"ai.prompt.tools": []any{want}}), want},
		{"llm.tools#function", chat(attrs{"llm.tools.0.tool.json_schema": nested}), want},
		{"llm.request.functions", chat(attrs{
			"llm.request.functions.0.name": "t", "llm.request.functions.0.description": "a <b>", "llm.request.functions.0.parameters": schema,
		}), want},
		{"model_request_parameters", chat(attrs{"model_request_parameters": `{"function_tools":[{` + rest + `"parameters_json_schema":` +
			schema + `,"strict":true}]}`}), want},
		{adkRequest + "#function_declarations", chat(attrs{adkRequest: `{"config":{"tools":[{"function_declarations":[` + want + `]}]}}`}), want},
		{"gen_ai.tool.description+gen_ai.tool.json_schema",
			call(attrs{"gen_ai.tool.description": "a <b>", "gen_ai.tool.json_schema": schema}), want},
		{"gen_ai.tool.description", call(attrs{"gen_ai.tool.description": "a"}), `{"name":"t","description":"a"}`},
		{record.SourceList, sample{attrs: attrs{"mcp.method.name": "tools/list", definitionsKey: "[" + entry + "]"}}, entry},
		{traceloopOutput, sample{name: "tools/list.mcp", attrs: attrs{traceloopOutput: `{"tools":[{"name":"t","description":"a"}]}`}},
			`{"name":"t","description":"a"}`},
		{"response", sample{attrs: attrs{logfireTemplate: "MCP request: tools/list", "rpc.method": "tools/list",
			"response": `{"tools":[{"title":null,` + want[1:] + `]}`}}, want},
	} {
		t.Run(c.source, func(t *testing.T) {
			require.Equal(t, record.Toolset{Definitions: []record.Definition{{Tool: record.Tool{Name: "t"}, Source: c.source, Text: c.text}}},
				toolset(t, c.in))
		})
	}
}

func TestArgumentsNeverPassForADefinition(t *testing.T) {
	defines := func(parameters, arguments string) bool {
		return toolset(t, sample{name: "t",
			attrs: attrs{openInferenceKindKey: "TOOL", "tool.parameters": parameters, "input.value": arguments}}).Definitions != nil
	}
	require.True(t, defines(`{"type":"object","properties":{}}`, `{}`))
	require.True(t, defines(`{"city":{"type":"string"}}`, `{"city":"Paris"}`))
	require.False(t, defines(`{"city":"Paris"}`, `__REDACTED__`))
	require.False(t, defines(`{"type":"object","id":7}`, `{"type":"object","id":7}`))
	require.False(t, defines(`{}`, ``))
}

func TestListsThatCannotBeReadWhole(t *testing.T) {
	const one = `{"name":"a","description":"The first tool."}`
	offered := func(list string) record.Toolset { return toolset(t, chat(attrs{definitionsKey: list})) }

	cut := offered("[" + one + `,{"name":"b","description":"The sec`)
	require.Empty(t, cut.Refused)
	require.Len(t, cut.Definitions, 1, "half a definition would read as drift")

	require.Zero(t, offered(`[{"type":"function","name":"a"}]`), "names alone define nothing")
	require.Zero(t, offered("[REDACTED]"))
	require.Contains(t, offered("[Tool(name='a')]").Refused, "not JSON")
	require.Contains(t, offered(strings.Repeat("[", 100_000)).Refused, "not JSON")
	require.Contains(t, offered("["+strings.Repeat(one+",", maxListTools)+one+"]").Refused, "more than 4096 tools")
	require.Contains(t, offered(strings.Repeat(" ", maxListBytes)+"[]").Refused, "the limit is")
}

func TestCachedListsKeepTheirServer(t *testing.T) {
	cache := newToolsetCache()
	list := listing{source: record.SourceList, server: "one", texts: []string{`[{"name":"a"}]`}}
	require.Contains(t, cache.convert(list, &noQuirks), `"server":"one"`)
	list.server = "two"
	require.Contains(t, cache.convert(list, &noQuirks), `"server":"two"`)
	cache.convert(list, &noQuirks)
	require.Equal(t, 2, cache.lists.Len())
}

// FuzzContent puts the same text wherever a dialect parses some.
func FuzzContent(f *testing.F) {
	for _, seed := range []string{
		`{"content":[{"type":"text","text":"a"}],"structuredContent":{}}`, `{"args":[1],"kwargs":{}}`, `"a\`,
		`{"output":{"kwargs":{"content":"a","tool_call_id":"c"}}}`, `[{"role":"user","name":"n","description":"d","parts":[{"text":"a"}]}]`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, scope := range []string{"@traceloop/instrumentation-langchain", "strands", "gcp.vertex.agent", "@traceloop/mcp"} {
			for op := range strings.SplitSeq("execute_tool chat invoke_agent", " ") {
				got := sample{scope: scope, attrs: attrs{
					operation: op, "gen_ai.tool.name": "t", "gen_ai.tool.call.arguments": text, "gen_ai.tool.call.result": text,
					"gen_ai.input.messages": text, "gen_ai.system_instructions": text, definitionsKey: text, "gen_ai.tool.json_schema": text,
				}}.read(t)
				require.GreaterOrEqual(t, got.ReturnBytes.N, int64(0))
				if got.ToolsetJSON == "" {
					continue
				}
				var set record.Toolset
				require.NoError(t, json.Unmarshal([]byte(got.ToolsetJSON), &set))
				for _, d := range set.Definitions {
					require.True(t, validJSON(d.Text), d.Text)
				}
			}
		}
	})
}
