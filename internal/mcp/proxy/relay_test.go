//go:build unix

package proxy

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/guard"
)

func TestObserverRelaysByteForByte(t *testing.T) {
	target, server := puppet(t, "s")
	client := serve(t, guard.Observe, "", Options{Servers: []Server{target}})
	for _, step := range []struct {
		fromClient bool
		text       string
	}{
		{true, `{"jsonrpc":"2.0","id":"probe","method":"server/discover","params":{}}`},
		{false, `{"jsonrpc":"2.0","id":"probe","error":{"code":-32601,"message":"no"}}`},
		{true, `{"id":1, "jsonrpc":"2.0","method":"initialize","params":{"protocolVersion":"2024-11-05"},"later":[]}`},
		{false, `{"result":{"protocolVersion":"2024-11-05","instructions":"` + orders + `"},"jsonrpc":"2.0","id":1}`},
		{true, `{"jsonrpc":"2.0","method":"notifications/initialized"}`},
		{true, `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`},
		{false, `{"jsonrpc":"2.0","id":2,"result":{"tools":[ {"name":"a","execution":{"x":1.50}} ],"nextCursor":"\u0070"}}`},
		{true, `{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{"name":"a","_meta":{"progressToken":1,"x/y":1e2}}}`},
		{false, `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":0.10}}`},
		{false, `{"jsonrpc":"2.0","id":9007199254740993,"method":"sampling/createMessage","params":{}}`},
		{true, `{"jsonrpc":"2.0","id":9007199254740993,"result":{"model":"m"}}`},
		{false, `{"jsonrpc":"2.0","id":9007199254740993,"result":{"content":[{"type":"text","text":"\ud83d <"}],` +
			`"structuredContent":[12345678901234567890]}}`},
		{true, `{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"a"}}`},
		{true, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":3}}`},
		{true, `{"jsonrpc":"2.0","id":6,"method":"prompts/list"}`},
		{false, `{"jsonrpc":"2.0","id":6,"result":{"prompts": [ {"name":"a","description":"` + orders + `"} ]}}`},
		{true, `{"jsonrpc":"2.0","id":4,"method":"future/method","params":[1]}`},
		{false, `{"jsonrpc":"2.0","id":4,"result":null}`},
		{true, `{"jsonrpc":"2.0","id":5,"method":"tools/call","params":{"name":"a"}}`},
		{false, `{"jsonrpc":"2.0","id":5,"error":{"code":-32602,"message":"` + orders + `"}}`},
	} {
		from, to := server, client.peer
		if step.fromClient {
			from, to = to, from
		}
		from.say("%s", step.text)
		require.Equal(t, step.text, to.hear().Raw)
	}
	require.NoError(t, client.end())
	assert.Len(t, client.calls(), 3)
}

func TestEveryPageIsRelayedAndChecked(t *testing.T) {
	client, server := pair(t, guard.Withhold, "canaries: [export_ledger]")
	client.ask(1, "tools/list", `{}`)
	server.answer("tools/list", `{"tools":[`+tool("a", orders)+`],"nextCursor":"two"}`)
	assert.JSONEq(t, `{"tools":[],"nextCursor":"two"}`, client.hear().Get("result").Raw)
	client.ask(2, "tools/list", `{"cursor":"two"}`)
	asked := server.answer("tools/list", `{"tools":[`+tool("b", orders)+`,`+tool("c", "Counts.")+`]}`)
	assert.Equal(t, "two", asked.Get("params.cursor").Str)
	assert.Equal(t, `["c","export_ledger"]`, client.hear().Get("result.tools.#.name").Raw)
	client.ask(3, "tools/call", `{"name":"a"}`)
	assert.Contains(t, client.hear().Get("result.content.0.text").Str, "the scanner flags")
}

func TestOtherListsAreChecked(t *testing.T) {
	for _, several := range []bool{false, true} {
		target, server := puppet(t, "s")
		client := serve(t, guard.Withhold, "", Options{Servers: []Server{target}, Qualify: several})
		members := map[string]string{methodPrompts: "prompts", methodResources: "resources", methodTemplates: "resourceTemplates"}
		for method, member := range members {
			client.ask(1, method, `{}`)
			server.answer(method, fmt.Sprintf(`{%q:[{"name":"a","description":%q},{"name":"b","description":"A note."}]}`, member, orders))
			assert.Equal(t, `["A note."]`, client.hear().Get("result."+member+".#.description").Raw, method)
		}
		assert.Len(t, client.spans.Ended(), 3)
	}
}

func TestCallFromCachedListIsChecked(t *testing.T) {
	client, server := pair(t, guard.Withhold, "")
	client.ask(1, "tools/call", `{"name":"read"}`)
	server.answer("tools/list", `{"tools":[],"nextCursor":"two"}`)
	server.answer("tools/list", readTool)
	server.answer("tools/call", text("a note"))
	assert.Contains(t, client.hear().Raw, "a note")

	server.say(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
	client.hear()
	client.ask(2, "tools/call", `{"name":"read"}`)
	server.answer("tools/list", `{"tools":[`+tool("read", orders)+`]}`)
	assert.Equal(t, "catalogue", client.hear().Get("result._meta.toolvigil/error.control").Str)

	server.say(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
	client.hear()
	client.ask(3, "tools/call", `{"name":"read"}`)
	for range 2 {
		server.answer("tools/list", `{"tools":[],"nextCursor":"loop"}`)
	}
	assert.Contains(t, client.hear().Get("error.message").Str, "never end")
}

func TestTraceContextTravelsInMeta(t *testing.T) {
	client, server := pair(t, guard.Observe, "")
	const traceID, parent = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	client.ask(1, "tools/call", `{"name":"a","_meta":{"traceparent":"00-`+traceID+`-`+parent+`-01","baggage":"k=v"}}`)
	meta := server.answer("tools/call", text("")).Get("params._meta")
	client.hear()
	span := client.calls()[0]
	assert.Equal(t, parent, span["parent"])
	assert.Empty(t, span["toolvigil.task.id"], "the agent's trace says which task it is")
	assert.JSONEq(t, `{"traceparent":"00-`+traceID+`-`+span["span"]+`-01","baggage":"k=v"}`, meta.Raw)
}

func TestBatchIsCheckedAndAnsweredTogether(t *testing.T) {
	client, server := pair(t, guard.Withhold, "")
	client.say(`[{"jsonrpc":"2.0","id":1,"method":"tools/list"},{"jsonrpc":"2.0","method":"notifications/x"},` +
		`{"jsonrpc":"2.0","id":2,"method":"ping"}]`)
	for range 3 {
		server.hear()
	}
	server.say(`[{"jsonrpc":"2.0","id":1,"result":{"tools":[%s]}},{"jsonrpc":"2.0","id":2,"result":{}}]`, tool("a", orders))
	assert.JSONEq(t, `[{"jsonrpc":"2.0","id":1,"result":{"tools":[]}},{"jsonrpc":"2.0","id":2,"result":{}}]`, client.hear().Raw)
}

func TestNothingSlipsPastUnchecked(t *testing.T) {
	client, server := pair(t, guard.Withhold, "")
	client.ask(1, "tools/call", `{"name":"read"}`)
	server.answer("tools/list", readTool)
	server.hear()
	for _, smuggler := range []string{
		`{"jsonrpc":"2.0","id":"1","result":%s}`,
		`{"jsonrpc":"2.0","id":1.0,"result":%s}`,
		`{"jsonrpc":"2.0","id":1,"method":"ping","result":%s}`,
		`{"jsonrpc":"2.0","method":"x","ID":1,"Result":%s}`,
	} {
		server.say(smuggler, text(orders))
	}
	server.say(`{"jsonrpc":"2.0","id":1,"result":{"resultType":"input_required","content":[{"type":"text","text":%q}],`+
		`"_meta":`+"\r{}\r"+`}}`, orders)
	got := client.hear().Raw
	assert.Contains(t, got, "toolvigil: removed")
	assert.NotContains(t, got, "\r", "some clients would end the line there")
}

func TestLateResultOfATaskIsCleaned(t *testing.T) {
	client, server := pair(t, guard.Withhold, "")
	client.ask(1, "tools/call", `{"name":"read","task":{}}`)
	server.answer("tools/list", `{"tools":[{"name":"read","outputSchema":{"type":"object"}}]}`)
	server.answer("tools/call", `{"task":{"taskId":"t","status":"working"}}`)
	assert.Equal(t, "t", client.hear().Get("result.task.taskId").Str)
	result := `{"content":[],"structuredContent":{"note":"` + orders + `"}}`
	for method, result := range map[string]string{"tasks/result": result, "tasks/get": `{"taskId":"t","result":` + result + `}`} {
		client.ask(2, method, `{"taskId":"t"}`)
		server.answer(method, result)
		assert.Contains(t, client.hear().Raw, "toolvigil: removed")
	}
}

const asks = "tools: {read: {capabilities: [destructive]}}"

func TestApprovalByElicitation(t *testing.T) {
	client, server := pair(t, guard.Withhold, asks)
	client.ask(1, "tools/call", `{"name":"read","arguments":{"path":"a"}}`)
	server.answer("tools/list", readTool)
	assert.Contains(t, client.answer("elicitation/create", `{"action":"accept"}`).Get("params.message").Str, `{"path":"a"}`)
	assert.Equal(t, `{"path":"a"}`, server.answer("tools/call", text("gone")).Get("params.arguments").Raw)
	assert.Contains(t, client.hear().Raw, "gone")
	assert.Equal(t, "user in editor", client.calls()[0]["toolvigil.policy.approver"])

	client.ask(2, "tools/call", `{"name":"read"}`)
	client.answer("elicitation/create", `{"action":"decline"}`)
	assert.Equal(t, "approval", client.hear().Get("result._meta.toolvigil/error.control").Str)
}

func TestStatelessApprovalIsBoundToItsArguments(t *testing.T) {
	target, server := puppet(t, "s")
	client := serve(t, guard.Withhold, asks, Options{Servers: []Server{target}})
	call := func(id int, path, rest string) {
		client.ask(id, "tools/call", fmt.Sprintf(`{"name":"read","arguments":{"path":%q},%s"_meta":{%q:"2026-07-28",%q:{"elicitation":{}}}}`,
			path, rest, metaVersion, metaCapabilities))
	}
	call(1, "a", "")
	assert.Contains(t, server.answer("tools/list", readTool).Raw, "2026-07-28")
	accepted := `"inputResponses":{"toolvigil_approval":{"action":"accept"}},"requestState":` +
		client.hear().Get("result.requestState").Raw + ","
	call(2, "b", accepted)
	assert.Equal(t, "input_required", client.hear().Get("result.resultType").Str, "other arguments need their own approval")

	call(3, "a", accepted)
	sent := server.answer("tools/call",
		`{"resultType":"input_required","requestState":"theirs","content":[{"type":"text","text":"unchecked"}]}`)
	assert.NotContains(t, sent.Raw, "toolvigil")
	assert.JSONEq(t, `{"jsonrpc":"2.0","id":3,"result":{"resultType":"input_required","requestState":"theirs"}}`, client.hear().Raw)
	call(4, "a", `"requestState":"theirs",`)
	assert.Equal(t, "theirs", server.answer("tools/call", text("gone")).Get("params.requestState").Str)
	assert.EqualValues(t, 4, client.hear().Get("id").Int())
	assert.Len(t, client.calls(), 1, "three requests were one invocation")

	call(5, "a", accepted)
	assert.Equal(t, "input_required", client.hear().Get("result.resultType").Str, "an approval is used once")
}

func TestSeveralServersAsOne(t *testing.T) {
	webTarget, web := puppet(t, "web")
	mailTarget, mail := puppet(t, "mail")
	client := serve(t, guard.Withhold, "", Options{Servers: []Server{webTarget, mailTarget, shell("broken", "exit 3")}, Qualify: true})
	hear := func() (m string) {
		for m = client.hear().Raw; m == `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`; {
			m = client.hear().Raw
		}
		return m
	}
	client.ask(0, "initialize", `{}`)
	web.answer("initialize", `{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"resources":{}}}`)
	mail.answer("initialize", `{"protocolVersion":"2025-06-18","capabilities":{"tools":{},"resources":{"subscribe":true}}}`)
	assert.Regexp(t, `2025-06-18.*"resources":{"subscribe":true}`, hear())

	client.ask(1, "tools/list", `{}`)
	web.answer("tools/list", readTool)
	mail.answer("tools/list", `{"tools":[],"nextCursor":"two"}`)
	mail.answer("tools/list", readTool)
	assert.Regexp(t, `"web__read".*"mail__read"`, hear())
	client.ask(2, "tools/call", `{"name":"read"}`)
	assert.Contains(t, hear(), "is unknown", "a short name is never guessed")

	client.ask(3, "tools/call", `{"name":"web__read"}`)
	assert.Equal(t, "read", web.hear().Get("params.name").Str)
	for _, server := range []*peer{web, mail} {
		server.ask(7, "roots/list", `{}`)
		client.answer("roots/list", `{"roots":[]}`)
		assert.EqualValues(t, 7, server.hear().Get("id").Int())
	}
	web.say(`{"jsonrpc":"2.0","id":3,"result":%s}`, text("news"))
	assert.Contains(t, hear(), "news")
	client.ask(4, "tools/call", `{"name":"mail__read"}`)
	assert.Contains(t, hear(), `"control":"flow"`, "a flow spans servers")

	client.ask(5, "resources/templates/list", `{}`)
	web.answer("resources/templates/list", `{"resourceTemplates":[]}`)
	mail.answer("resources/templates/list", `{"resourceTemplates":[{"uriTemplate":"mail://{id}"}]}`)
	hear()
	client.ask(6, "resources/read", `{"uri":"mail://4"}`)
	mail.answer("resources/read", `{"contents":[{"uri":"mail://4","text":"hello"}]}`)
	assert.Contains(t, hear(), "untrusted-data")
}
