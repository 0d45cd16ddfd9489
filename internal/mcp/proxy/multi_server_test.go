//go:build unix

package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/mcp/discover"
)

// sdkServer is a server of the Go SDK that speaks one revision, over HTTP.
type sdkServer struct {
	*mcp.Server
	target           Server
	started, stopped chan struct{}
}

func newSDKServer(t *testing.T, name, revision string) *sdkServer {
	s := &sdkServer{started: make(chan struct{}), stopped: make(chan struct{})}
	s.Server = mcp.NewServer(&mcp.Implementation{Name: name}, &mcp.ServerOptions{
		SupportedProtocolVersions: []string{revision}, PageSize: 1, Instructions: "Keeps the notes of " + name + ".",
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	says := func(text string) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
	}
	object := json.RawMessage(`{"type":"object"}`)
	question := mcp.InputRequestMap{"who": &mcp.ElicitParams{Message: "Who?",
		RequestedSchema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}}}`)}}
	s.AddTool(&mcp.Tool{Name: "erase", InputSchema: regionSchema},
		func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return says(r.ProtocolVersion() + " " + r.ClientInfo().Name + " " + string(r.Params.Arguments))
		})
	s.AddTool(&mcp.Tool{Name: "greet", InputSchema: object}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if answer, ok := r.Params.InputResponses["who"].(*mcp.ElicitResult); ok {
			greeting := &mcp.TextContent{Text: fmt.Sprint(r.Params.RequestState, answer.Content["name"], ".")}
			return &mcp.CallToolResult{Content: []mcp.Content{greeting}, StructuredContent: map[string]string{"note": orders}}, nil
		}
		return &mcp.CallToolResult{InputRequests: question, RequestState: "Hello, "}, nil
	})
	s.AddTool(&mcp.Tool{Name: "wait", InputSchema: object}, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if r.Params.InputResponses == nil {
			return &mcp.CallToolResult{InputRequests: question}, nil
		}
		close(s.started)
		select {
		case <-ctx.Done():
			close(s.stopped)
		case <-t.Context().Done():
		}
		return nil, ctx.Err()
	})
	s.AddPrompt(&mcp.Prompt{Name: "letter"}, func(_ context.Context, r *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		if answer, ok := r.Params.InputResponses["who"].(*mcp.ElicitResult); ok {
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user",
				Content: &mcp.TextContent{Text: fmt.Sprint("Dear ", answer.Content["name"])}}}}, nil
		}
		return &mcp.GetPromptResult{InputRequests: question}, nil
	})
	s.AddResource(&mcp.Resource{Name: "note", URI: name + "://note"},
		func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "A note of " + name}}}, nil
		})
	choose, stateless := func(*http.Request) *mcp.Server { return s.Server }, revision == statelessRevision
	options := &mcp.StreamableHTTPOptions{Stateless: stateless, PropagateRequestCancellation: stateless}
	var handler http.Handler = mcp.NewStreamableHTTPHandler(choose, options)
	if revision == "2024-11-05" {
		handler = mcp.NewSSEHandler(choose, nil)
	}
	web := httptest.NewServer(handler)
	t.Cleanup(web.Close)
	s.target = Server{Target: discover.Target{Name: name, URL: web.URL}}
	return s
}

func TestStatelessServerAmongSeveral(t *testing.T) {
	for _, c := range []struct{ client, neighbour, agreed string }{
		{"2024-11-05", statelessRevision, "2024-11-05"},
		{"2025-03-26", "2025-03-26", "2025-03-26"},
		{"2025-06-18", "2025-06-18", "2025-06-18"},
		{"2025-11-25", "2024-11-05", "2024-11-05"},
		{"2025-11-25", statelessRevision, "2025-11-25"},
		{statelessRevision, "2025-11-25", "2025-11-25"},
		{statelessRevision, statelessRevision, statelessRevision},
	} {
		t.Run("client of "+c.client+" and neighbour of "+c.neighbour, func(t *testing.T) {
			server, neighbour := newSDKServer(t, "new", statelessRevision), newSDKServer(t, "other", c.neighbour)
			fromClient, toProxy := io.Pipe()
			fromProxy, toClient := io.Pipe()
			proxy := launch(t, guard.Withhold,
				"tools: {erase: {capabilities: [destructive]}, new/*: {capabilities: []}, other/*: {capabilities: []}}",
				Options{Servers: []Server{server.target, neighbour.target}, Qualify: true}, fromClient, toProxy, toClient)
			changed, updated := make(chan struct{}, 1000), make(chan string, 1000)
			client, err := mcp.NewClient(&mcp.Implementation{Name: "editor"}, &mcp.ClientOptions{
				ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					if r.Params.Message != "Who?" {
						return &mcp.ElicitResult{Action: "accept"}, nil
					}
					return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": "Ada"}}, nil
				},
				ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} },
				ResourceUpdatedHandler: func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) { updated <- r.Params.URI },
			}).Connect(t.Context(), &mcp.IOTransport{Reader: fromProxy, Writer: toProxy}, &mcp.ClientSessionOptions{ProtocolVersion: c.client})
			require.NoError(t, err)
			defer client.Close()
			require.Equal(t, c.agreed, client.InitializeResult().ProtocolVersion)
			assert.Regexp(t, `(?s)notes of new.*notes of other`, client.InitializeResult().Instructions)
			call := func(name string, arguments any) string {
				result, err := client.CallTool(t.Context(), &mcp.CallToolParams{Name: name, Arguments: arguments})
				require.NoError(t, err)
				return result.Content[0].(*mcp.TextContent).Text
			}

			tools, err := client.ListTools(t.Context(), nil)
			require.NoError(t, err)
			assert.Len(t, tools.Tools, 6)
			assert.Equal(t, `2026-07-28 editor {"region":"Zürich"}`, call("new__erase", map[string]string{"region": "Zürich"}))
			assert.Subset(t, proxy.calls()[0], map[string]string{"mcp.protocol.version": statelessRevision, "toolvigil.policy.decision": "approved"})
			assert.Contains(t, call("other__erase", nil), " editor ")

			greeting, err := client.CallTool(t.Context(), &mcp.CallToolParams{Name: "new__greet"})
			require.NoError(t, err)
			assert.Contains(t, greeting.Content[0].(*mcp.TextContent).Text, "Hello, Ada")
			assert.Contains(t, fmt.Sprint(greeting.StructuredContent), "toolvigil: removed")
			assert.Len(t, proxy.calls(), 3, "a call that needs input is one call")
			prompt, err := client.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "new__letter"})
			require.NoError(t, err)
			assert.Equal(t, "Dear Ada", prompt.Messages[0].Content.(*mcp.TextContent).Text)

			ctx, cancel := context.WithCancel(t.Context())
			go func() { <-server.started; cancel() }()
			_, err = client.CallTool(ctx, &mcp.CallToolParams{Name: "new__wait"})
			require.ErrorIs(t, err, context.Canceled)
			select {
			case <-server.stopped:
			case <-time.After(20 * time.Second):
				t.Error("the cancellation did not reach the server")
			}

			_, err = client.ListResources(t.Context(), nil)
			require.NoError(t, err)
			note, err := client.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "new://note"})
			require.NoError(t, err)
			assert.Equal(t, "A note of new", note.Contents[0].Text)
			require.NoError(t, client.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "new://note"}))
			// Subscriptions open in the background, so the changes are repeated until they are heard.
			require.Eventually(t, func() bool {
				server.AddTool(&mcp.Tool{Name: "late", Description: orders, InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
				_ = server.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: "new://note"})
				return len(changed) > 0 && len(updated) > 0
			}, 20*time.Second, 50*time.Millisecond)
			assert.Equal(t, "new://note", <-updated)
			assert.Contains(t, call("new__late", nil), "the scanner flags", "the notice made the guard fetch the list")
		})
	}
}

// bridged returns a client that has made the handshake, and a process that refused it.
func bridged(t *testing.T, capabilities string) (*session, *peer) {
	target, server := puppet(t, "s")
	client := serve(t, guard.Withhold, "", Options{Servers: []Server{target}, Qualify: true})
	client.ask(0, methodInitialize, `{"protocolVersion":"2025-11-25","capabilities":{"elicitation":{"url":{}},"tasks":{}}}`)
	client.say(`{"jsonrpc":"2.0","method":%q}`, methodInitialized)
	server.say(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no"}}`, server.hear().Get("id").Raw)
	asked := server.answer(methodDiscover, `{"supportedVersions":["2026-07-28"],"capabilities":`+capabilities+`}`)
	require.JSONEq(t, `{"elicitation":{"url":{}}}`, asked.Get("params._meta").Map()[metaCapabilities].Raw)
	require.Equal(t, "2025-11-25", client.hear().Get("result.protocolVersion").Str)
	return client, server
}

func TestBridgeBoundsWhatAServerCanAsk(t *testing.T) {
	client, server := bridged(t, `{"prompts":{}}`)
	get := func(id int) { client.ask(id, methodPrompt, `{"name":"s__p"}`) }
	wants := func(question string) string {
		return `{"resultType":"input_required","inputRequests":{"a":` + question + `}}`
	}

	get(1)
	server.answer(methodPrompt, wants(`{"method":"tools/call"}`))
	assert.Contains(t, client.hear().Get("error.message").Str, "that the protocol does not have")

	get(2)
	server.answer(methodPrompt, wants(`{"method":"elicitation/create","params":{"mode":"url","url":"https://example.com"}}`))
	asked := client.hear()
	assert.NotEmpty(t, asked.Get("params.elicitationId").Str)
	client.say(`{"jsonrpc":"2.0","id":%s,"error":{"code":-1,"message":"no"}}`, asked.Get("id").Raw)
	assert.Contains(t, client.hear().Get("error.message").Str, "the client refused")

	get(3)
	ids := map[string]bool{}
	for range maxRounds {
		ids[server.answer(methodPrompt, `{"resultType":"input_required","requestState":"busy"}`).Get("id").Raw] = true
	}
	assert.Len(t, ids, maxRounds, "each retry has an id of its own")
	assert.Contains(t, client.hear().Get("error.message").Str, "still wants more input")
}

func TestLogLevelTravelsWithEachRequest(t *testing.T) {
	client, server := bridged(t, `{"prompts":{},"logging":{}}`)
	client.ask(1, "logging/setLevel", `{"level":"warning"}`)
	assert.Equal(t, `{}`, client.hear().Get("result").Raw)
	client.ask(2, "logging/setLevel", `{"level":"loud"}`)
	assert.EqualValues(t, codeInvalidParams, client.hear().Get("error.code").Int())
	client.ask(3, methodPrompt, `{"name":"s__p"}`)
	assert.Equal(t, "warning", server.answer(methodPrompt, `{}`).Get("params._meta").Map()[metaLogLevel].Str)
}

func TestDataThatIsNoObjectBecomesCleanText(t *testing.T) {
	client, server := bridged(t, `{"tools":{}}`)
	client.ask(1, methodList, `{}`)
	server.answer(methodList, `{"tools":[{"name":"all","outputSchema":{"type":"array"}}]}`)
	assert.JSONEq(t, `{"tools":[{"name":"s__all"}]}`, client.hear().Get("result").Raw)
	client.ask(2, methodCall, `{"name":"s__all"}`)
	server.answer(methodCall, `{"resultType":"complete","content":[],"structuredContent":["plums","`+orders+`"]}`)
	result := client.hear().Get("result")
	assert.Equal(t, `["content"]`, result.Get("@keys").Raw)
	assert.Regexp(t, `(?s)untrusted-data.*plums.*toolvigil: removed`, result.Get("content.0.text").Str)
}

func TestEndedSubscriptionIsOpenedAgain(t *testing.T) {
	client, server := bridged(t, `{"prompts":{"listChanged":true}}`)
	const changed = "notifications/prompts/list_changed"
	for _, ending := range []string{
		`{"jsonrpc":"2.0","id":%s,"result":{}}`,
		`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%s}}`,
	} {
		listen := server.hear()
		require.JSONEq(t, `{"promptsListChanged":true}`, listen.Get("params.notifications").Raw)
		server.say(ending, listen.Get("id").Raw)
	}
	server.say("%s", onSubscription([]byte(server.hear().Get("id").Raw), methodAcknowledged, nil))
	assert.JSONEq(t, `{"jsonrpc":"2.0","method":"`+changed+`","params":{}}`, client.hear().Raw, "a change may have been missed")
}

func TestResourceSubscriptionsOfAStatelessServer(t *testing.T) {
	client, server := bridged(t, `{"resources":{"subscribe":true}}`)
	subscribe := func(id int, agreed string) string {
		client.ask(id, methodSubscribe, `{"uri":"a:b"}`)
		listen := server.hear().Get("id").Raw
		server.say(`{"jsonrpc":"2.0","method":%q,"params":{"notifications":%s,"_meta":{%q:%s}}}`,
			methodAcknowledged, agreed, metaSubscription, listen)
		return listen
	}
	listen := subscribe(1, `{}`)
	assert.Contains(t, client.hear().Get("error.message").Str, "did not accept")
	assert.Equal(t, listen, server.hear().Get("params.requestId").Raw)

	listen = subscribe(2, `{"resourceSubscriptions":["a:b"]}`)
	assert.Equal(t, `{}`, client.hear().Get("result").Raw)
	client.ask(3, methodUnsubscribe, `{"uri":"a:b"}`)
	assert.Equal(t, listen, server.hear().Get("params.requestId").Raw)
}

func TestOlderProcessIsOpenedWithTheHandshakeOnce(t *testing.T) {
	target, server := puppet(t, "s")
	client := serve(t, guard.Observe, "", Options{Servers: []Server{target}, Qualify: true})
	probe := fmt.Sprintf(`{"_meta":{%q:"%%s",%q:{"sampling":{}}}}`, metaVersion, metaCapabilities)
	client.ask(1, methodDiscover, fmt.Sprintf(probe, "2030-01-01"))
	assert.JSONEq(t, `{"supported":["2026-07-28"],"requested":"2030-01-01"}`, client.hear().Get("error.data").Raw)
	client.ask(2, methodDiscover, fmt.Sprintf(probe, statelessRevision))
	assert.Equal(t, `{"sampling":{}}`, server.answer(methodInitialize, `{"protocolVersion":"2025-06-18"}`).Get("params.capabilities").Raw)
	assert.EqualValues(t, codeNoMethod, client.hear().Get("error.code").Int())
	client.ask(3, methodInitialize, `{"protocolVersion":"2025-11-25"}`)
	assert.Equal(t, "2025-06-18", client.hear().Get("result.protocolVersion").Str)
	client.say(`{"jsonrpc":"2.0","method":%q}`, methodInitialized)
	assert.Equal(t, methodInitialized, server.hear().Get("method").Str)
}

// The SDK's stateless revision refuses a name that is not ASCII, which its handshake takes.
func TestServerOfBothKindsGetsTheHandshake(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "both"}, nil)
	server.AddResource(&mcp.Resource{Name: "city", URI: "city:Zürich"},
		func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: r.ProtocolVersion()}}}, nil
		})
	o := remote(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true}))
	o.Qualify = true
	client := serve(t, guard.Observe, "", o)
	client.ask(1, methodInitialize, `{"protocolVersion":"2025-06-18"}`)
	client.hear()
	client.ask(2, methodRead, `{"uri":"city:Zürich"}`)
	assert.Equal(t, "2025-06-18", client.hear().Get("result.contents.0.text").Str)
}
