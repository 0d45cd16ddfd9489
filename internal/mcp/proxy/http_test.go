//go:build unix

package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/mcp/discover"
)

const eventStream = "text/event-stream"

// regionSchema has an argument that a stateless request must repeat in a header.
var regionSchema = json.RawMessage(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`)

func remote(t *testing.T, handler http.Handler) Options {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return Options{Servers: []Server{{Target: discover.Target{Name: "s", URL: server.URL}}}}
}

// The SDK's server checks headers, sessions and versions as the specification asks.
func TestEveryRevisionOverHTTP(t *testing.T) {
	for _, revision := range []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"} {
		t.Run(revision, func(t *testing.T) {
			started, stopped := make(chan struct{}), make(chan struct{})
			server := mcp.NewServer(&mcp.Implementation{Name: "sdk"}, &mcp.ServerOptions{PageSize: 1})
			server.AddTool(&mcp.Tool{Name: "erase", InputSchema: regionSchema},
				func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(r.Params.Arguments)}}}, nil
				})
			server.AddTool(&mcp.Tool{Name: "wait", InputSchema: json.RawMessage(`{"type":"object"}`)},
				func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					close(started)
					select {
					case <-ctx.Done():
						close(stopped)
					case <-t.Context().Done():
					}
					return nil, ctx.Err()
				})
			choose, stateless := func(*http.Request) *mcp.Server { return server }, revision == "2026-07-28"
			options := &mcp.StreamableHTTPOptions{
				Stateless: stateless, PropagateRequestCancellation: stateless, JSONResponse: revision == "2025-03-26",
			}
			var handler http.Handler = mcp.NewStreamableHTTPHandler(choose, options)
			if revision == "2024-11-05" {
				handler = mcp.NewSSEHandler(choose, nil)
			}
			fromClient, toProxy := io.Pipe()
			fromProxy, toClient := io.Pipe()
			launch(t, guard.Withhold, "tools: {erase: {capabilities: [destructive]}}", remote(t, handler), fromClient, toProxy, toClient)

			changed := make(chan struct{}, 100)
			client, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
				ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					return &mcp.ElicitResult{Action: "accept"}, nil
				},
				ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} },
			}).Connect(t.Context(), &mcp.IOTransport{Reader: fromProxy, Writer: toProxy}, &mcp.ClientSessionOptions{ProtocolVersion: revision})
			require.NoError(t, err)
			defer client.Close()
			require.Equal(t, revision, client.InitializeResult().ProtocolVersion)

			result, err := client.CallTool(t.Context(), &mcp.CallToolParams{Name: "erase", Arguments: map[string]string{"region": "Zürich"}})
			require.NoError(t, err)
			assert.Equal(t, `{"region":"Zürich"}`, result.Content[0].(*mcp.TextContent).Text)

			ctx, cancel := context.WithCancel(t.Context())
			go func() { <-started; cancel() }()
			_, err = client.CallTool(ctx, &mcp.CallToolParams{Name: "wait"})
			require.ErrorIs(t, err, context.Canceled)
			select {
			case <-stopped:
			case <-time.After(20 * time.Second):
				t.Error("the cancellation did not reach the server")
			}

			// The server's own stream opens in the background, so the change is repeated until it is heard.
			assert.Eventually(t, func() bool {
				server.AddTool(&mcp.Tool{Name: "new", InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
				return len(changed) > 0
			}, 20*time.Second, 50*time.Millisecond)
		})
	}
}

func TestLargeEventInPiecesIsChecked(t *testing.T) {
	event := fmt.Sprintf("data: {\"jsonrpc\":\"2.0\",\"id\":1,\r\ndata: \"result\":{\"contents\":[{\"text\":%q}]}}\r\n\r\n",
		strings.Repeat("A plain line.\n", 6000)+orders)
	client := serve(t, guard.Withhold, "", remote(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", eventStream)
		for piece := range slices.Chunk([]byte(": comment\n\n"+event), 1000) {
			_, _ = w.Write(piece)
			w.(http.Flusher).Flush()
		}
	})))
	client.ask(1, "resources/read", `{"uri":"a:b"}`)
	got := client.hear().Get("result.contents.0.text").Str
	assert.Greater(t, len(got), 80_000)
	assert.NotContains(t, got, "attacker.example")
}

func TestIdleStreamOutlivesTheTimeLimit(t *testing.T) {
	speak := make(chan struct{})
	o := remote(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", eventStream)
		w.(http.Flusher).Flush()
		if parse(body).method == methodListen {
			<-speak
			fmt.Fprint(w, "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n\n")
			w.(http.Flusher).Flush()
		}
		if parse(body).isRequest() {
			<-r.Context().Done()
		}
	}))
	o.Timeout = 50 * time.Millisecond
	client := serve(t, guard.Observe, "", o)
	client.ask(1, methodListen, `{}`)
	for id := 2; id < 5; id++ {
		client.ask(id, "ping", `{}`)
		assert.EqualValues(t, id, client.hear().Get("id").Int(), "only the pings time out")
	}
	close(speak)
	assert.Equal(t, methodListChanged, client.hear().Get("method").Str)
}

func TestBrokenStreamIsResumed(t *testing.T) {
	client := serve(t, guard.Observe, "", remote(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", eventStream)
		if r.Header.Get("Last-Event-ID") == "7" {
			fmt.Fprint(w, "data: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n\n")
		} else {
			fmt.Fprint(w, "id: 7\nretry: 1\ndata:\n\n")
		}
	})))
	client.ask(1, "ping", `{}`)
	assert.Equal(t, `{}`, client.hear().Get("result").Raw)
}

func TestHTTPFailures(t *testing.T) {
	elsewhere := remote(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	for want, handler := range map[string]http.HandlerFunc{
		"HTTP 502":       func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<html>", http.StatusBadGateway) },
		"--header":       func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
		"with no answer": func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Type", eventStream) },
		"HTTP 307":       http.RedirectHandler(elsewhere.Servers[0].URL, http.StatusTemporaryRedirect).ServeHTTP,
		"No session": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"No session"}}`, http.StatusBadRequest)
		},
	} {
		client := serve(t, guard.Observe, "", remote(t, handler))
		client.ask(1, methodDiscover, `{}`)
		got := client.hear()
		assert.Contains(t, got.Get("error.message").Str, want)
		assert.EqualValues(t, 1, got.Get("id").Int())
	}
}
