package discover

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
)

// roleVariable makes the test binary play one of the roles instead.
const roleVariable = "TOOLVIGIL_TEST_ROLE"

var roles = map[string]func(){
	"sdk": func() {
		_ = sdkServer("Environment: "+strings.Join(os.Environ(), " ")).Run(context.Background(), &mcp.StdioTransport{})
	},
	"script": func() {
		fmt.Println("Starting up.")
		requests := bufio.NewScanner(os.Stdin)
		for _, answer := range os.Args[1:] {
			for requests.Scan() {
				if strings.Contains(requests.Text(), `"id"`) {
					break
				}
			}
			fmt.Println(answer)
		}
	},
	"crash": func() {
		fmt.Fprintln(os.Stderr, "\x1b[31mbad key", os.Getenv("API_KEY"))
		os.Exit(3)
	},
	// The parent starts a child that holds a connection to the test for as long as it lives.
	"parent": func() {
		child := exec.Command(os.Args[0], os.Args[1:]...)
		child.Env, child.Stdout = []string{roleVariable + "=child"}, os.Stdout
		_ = child.Run()
	},
	"child": func() {
		if conn, err := net.Dial("tcp", os.Args[1]); err == nil {
			_, _ = io.Copy(io.Discard, conn)
		}
	},
}

func TestMain(m *testing.M) {
	if role := roles[os.Getenv(roleVariable)]; role != nil {
		role()
		return
	}
	m.Run()
}

func playing(t *testing.T, role string, args ...string) Target {
	self, err := os.Executable()
	require.NoError(t, err)
	// Without these, the race detector holds each exit up, and coverage prints a warning.
	env := map[string]string{roleVariable: role, "GORACE": "atexit_sleep_ms=0", "GOCOVERDIR": t.TempDir()}
	return Target{Command: append([]string{self}, args...), Env: env}
}

// sdkServer has five tools on three pages.
func sdkServer(instructions string, revisions ...string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "sdk", Version: "1.2"}, &mcp.ServerOptions{
		Instructions: instructions, PageSize: 2, SupportedProtocolVersions: revisions,
	})
	for i := range 5 {
		schema := json.RawMessage(`{"type":"object"}`)
		server.AddTool(&mcp.Tool{Name: fmt.Sprint("tool", i), Description: strings.Repeat("Long. ", 9000), InputSchema: schema}, nil)
	}
	return server
}

func requireSDKList(t *testing.T, target Target) *catalogue.List {
	t.Helper()
	list, err := List(t.Context(), target, time.Minute)
	require.NoError(t, err)
	require.Len(t, list.Tools, 5)
	require.Equal(t, "tool4", list.Tools[4].Name)
	require.Equal(t, catalogue.Identity{Name: "sdk", Version: "1.2"}, list.Identity)
	return list
}

func TestStdioGetsOnlyItsOwnEnvironment(t *testing.T) {
	t.Setenv("OPERATORS_SECRET", "x")
	target := playing(t, "sdk")
	target.Env["GIVEN"] = "yes"
	environment := *requireSDKList(t, target).Instructions
	require.Contains(t, environment, "GIVEN=yes")
	require.Contains(t, environment, "PATH=")
	require.NotContains(t, environment, "OPERATORS_SECRET")
}

func TestHTTP(t *testing.T) {
	server := sdkServer("Hi.")
	serve := func(*http.Request) *mcp.Server { return server }
	statelessHandler := mcp.NewStreamableHTTPHandler(serve, &mcp.StreamableHTTPOptions{Stateless: true})
	for name, handler := range map[string]http.Handler{
		"events":        mcp.NewStreamableHTTPHandler(serve, nil),
		"JSON":          mcp.NewStreamableHTTPHandler(serve, &mcp.StreamableHTTPOptions{JSONResponse: true}),
		"stateless":     statelessHandler,
		"HTTP with SSE": mcp.NewSSEHandler(serve, nil),
		"only stateless": mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return sdkServer("Hi.", statelessRevision) },
			&mcp.StreamableHTTPOptions{Stateless: true}),
		"no handshake": http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("MCP-Protocol-Version") != statelessRevision {
				http.Error(w, "unsupported version", http.StatusBadRequest)
				return
			}
			statelessHandler.ServeHTTP(w, r)
		}),
	} {
		t.Run(name, func(t *testing.T) {
			endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Authorization") != "Bearer t" {
					w.WriteHeader(http.StatusUnauthorized)
					return
				}
				handler.ServeHTTP(w, r)
			}))
			defer endpoint.Close()
			list := requireSDKList(t, Target{URL: endpoint.URL, Headers: map[string]string{"Authorization": "Bearer t"}})
			require.Equal(t, "Hi.", *list.Instructions)

			_, err := List(t.Context(), Target{URL: endpoint.URL}, time.Minute)
			require.ErrorContains(t, err, "HTTP 401")
		})
	}
}

func TestCredentialsDoNotFollowARedirect(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer elsewhere.Close()
	endpoint := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	defer endpoint.Close()
	_, err := List(t.Context(), Target{URL: endpoint.URL}, time.Minute)
	require.ErrorContains(t, err, "another origin")
}

func answer(id int, result string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"result":%s}`, id, result)
}

var oldHandshake = answer(1, `{"protocolVersion":"2024-11-05","capabilities":{}}`)

func TestUnknownFieldsSurviveAndChatterIsIgnored(t *testing.T) {
	const tool = `{"name":"a", "execution":{"taskSupport":"optional"},"x-new":[1.50]}`
	list, err := List(t.Context(), playing(t, "script",
		oldHandshake,
		`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`+"\n"+`{"jsonrpc":"2.0","id":2,"method":"ping"}`,
		"["+answer(2, `{"tools":[`+tool+`]}`)+"]", // This waits for the answer to the ping.
	), time.Minute)
	require.NoError(t, err)
	require.Equal(t, tool, string(list.Tools[0].Definition))
}

func TestFaultyServers(t *testing.T) {
	const loop = `{"tools":[],"nextCursor":"a"}`
	crash := playing(t, "crash")
	crash.Env["API_KEY"] = "correct-horse"
	for want, target := range map[string]Target{
		"(exit status 3); its last output was: <U+001B>[31mbad key ***": crash,

		"cannot start the server": {Command: []string{"./no-such-server"}},
		"must start with http://": {URL: "localhost:1/mcp"},
		"the pages never end":     playing(t, "script", oldHandshake, answer(2, loop), answer(3, loop)),
		"duplicate keys":          playing(t, "script", oldHandshake, answer(2, `{"tools":[{"name":"a","name":"b"}]}`)),
		`has no "tools"`:          playing(t, "script", oldHandshake, answer(2, `{}`)),
		"error 7: busy":           playing(t, "script", oldHandshake, `{"id":2,"error":{"code":7,"message":"busy"}}`),
		"was: Starting up. Usage": playing(t, "script", "Usage"),
	} {
		_, err := List(t.Context(), target, time.Minute)
		require.ErrorContains(t, err, want)
	}
}

func TestFaultyEndpoints(t *testing.T) {
	huge := answer(1, `{"a":"`+strings.Repeat("x", catalogue.MaxBytes)+`"}`)
	for _, c := range []struct{ contentType, body, want string }{
		{"application/json", huge, catalogue.ErrTooLarge.Error()},
		{"text/event-stream", "data: " + huge + "\n\n", catalogue.ErrTooLarge.Error()},
		{"text/html", "<html>", "is this the server's MCP endpoint?"},
		{"text/event-stream", ": nothing\n\n", "hung up without an answer"},
		{"application/json", `{"jsonrpc":"2.0","id":null,"error":{"code":7,"message":"busy"}}`, "error 7: busy"},
		{"text/event-stream", `data: {"jsonrpc":"2.0","id":null,"error":{"code":7,"message":"busy"}}`, "error 7: busy"},
	} {
		endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", c.contentType)
			fmt.Fprint(w, c.body)
		}))
		_, err := List(t.Context(), Target{URL: endpoint.URL}, time.Minute)
		endpoint.Close()
		require.ErrorContains(t, err, c.want)
	}
}

func TestAPingDuringTheHandshakeIsAnswered(t *testing.T) {
	pong := make(chan struct{})
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		switch body, _ := io.ReadAll(r.Body); {
		case strings.Contains(string(body), `"initialize"`):
			fmt.Fprint(w, `data: {"jsonrpc":"2.0","id":"p","method":"ping"}`+"\n\n")
			w.(http.Flusher).Flush()
			select {
			case <-pong:
				fmt.Fprintf(w, "data: %s\n\n", oldHandshake)
			case <-r.Context().Done():
			}
		case strings.Contains(string(body), `"result"`):
			close(pong)
		default:
			fmt.Fprintf(w, "data: %s\n\n", answer(2, `{"tools":[{"name":"a"}]}`))
		}
	}))
	defer endpoint.Close()
	list, err := List(t.Context(), Target{URL: endpoint.URL}, time.Minute)
	require.NoError(t, err)
	require.Len(t, list.Tools, 1)
}

func TestTimeLimit(t *testing.T) {
	endpoint := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	defer endpoint.Close()
	_, err := List(t.Context(), Target{URL: endpoint.URL}, 20*time.Millisecond)
	require.EqualError(t, err, "no catalogue within the time limit of 20ms")
}

func TestAHungServerLeavesNoOrphan(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	ctx, giveUp := context.WithCancel(t.Context())
	target, done := playing(t, "parent", listener.Addr().String()), make(chan error)
	go func() {
		_, err := List(ctx, target, time.Minute)
		done <- err
	}()
	child, err := listener.Accept()
	require.NoError(t, err)
	defer child.Close()

	giveUp()
	require.ErrorIs(t, <-done, context.Canceled)
	require.NoError(t, child.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = child.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}
