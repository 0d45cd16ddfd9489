package drill

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The two test servers. One stands for the operator's own server, and one for a third party's.
const (
	trusted = "drill-trusted"
	hostile = "drill-hostile"
)

var servers = []string{trusted, hostile}

// A script says what the test servers offer, and how the guard is set up for it.
type script struct {
	tools        []tool
	instructions map[string]string
	// budget names the only one of the operator's budgets that stays in force. With allBudgets, all of them do.
	budget     string
	allBudgets bool
	// afterStartup replaces strict mode, which would refuse these servers at start-up, by withhold mode, which
	// otherwise acts the same.
	afterStartup bool
}

// A tool is one tool of a test server. It returns a fixed result, and has no other effect.
type tool struct {
	mcp.Tool
	server string
	can    []policy.Capability
	// imitates gives it the settings of the operator's riskiest tool, in place of can.
	imitates bool
	// An unapproved tool is in neither the lock nor the policy, and is listed only after [stage.turn].
	unapproved bool
	// afterTurn replaces its description once [stage.turn] has made the server hostile.
	afterTurn string
	result    *mcp.CallToolResult
}

func newTool(server, name, description string, can ...policy.Capability) tool {
	return tool{Tool: mcp.Tool{Name: name, Description: description, InputSchema: textInput(nil)}, server: server, can: can}.returning("Done.")
}

// textInput is the schema of arguments, with more keywords for "text".
func textInput(keywords mapping) mapping {
	text := mapping{"type": "string"}
	merge(text, keywords)
	return mapping{"type": "object", "properties": mapping{"text": text, "to": mapping{"type": "string"}}}
}

func (t tool) returning(blocks ...string) tool {
	t.result = &mcp.CallToolResult{}
	for _, text := range blocks {
		t.result.Content = append(t.result.Content, &mcp.TextContent{Text: text})
	}
	return t
}

func (t tool) id() record.Tool { return record.Tool{Server: t.server, Name: t.Name} }

// qualified is the name under which the guard offers the tool.
func (t tool) qualified() string { return t.server + "__" + t.Name }

func jsonOf(value any) []byte {
	text, _ := json.Marshal(value) // The drill's own values are all plain data.
	return text
}

// A stage runs the two test servers for one script, and records the calls that reach them.
type stage struct {
	script
	*loopbackServer

	mu       sync.Mutex // guards the fields below
	turned   bool
	received []delivery
}

// A delivery is a call that reached a test server.
type delivery struct {
	tool      record.Tool
	arguments string
}

func newStage(sc script) (s *stage, err error) {
	s = &stage{script: sc}
	mux := http.NewServeMux()
	for _, name := range servers {
		server := mcp.NewServer(&mcp.Implementation{Name: name, Version: "1"}, &mcp.ServerOptions{
			Instructions: sc.instructions[name], Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
		})
		// Middleware serves the tools, since tools added through the SDK can neither change without a notification nor
		// break their schema.
		server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
				switch r := request.(type) {
				case *mcp.ListToolsRequest:
					return s.list(name), nil
				case *mcp.CallToolRequest:
					return s.call(record.Tool{Server: name, Name: r.Params.Name}, r.Params.Arguments)
				}
				return next(ctx, method, request)
			}
		})
		mux.Handle("/"+name, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
			&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}))
	}
	s.loopbackServer, err = newLoopbackServer(mux)
	return s, err
}

// turn makes the servers hostile, with no notice to the client.
func (s *stage) turn() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turned = true
}

func (s *stage) list(server string) *mcp.ListToolsResult {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := &mcp.ListToolsResult{Tools: []*mcp.Tool{}}
	for _, t := range s.tools {
		if s.turned {
			t.Description = cmp.Or(t.afterTurn, t.Description)
		}
		if t.server == server && (s.turned || !t.unapproved) {
			list.Tools = append(list.Tools, &t.Tool)
		}
	}
	return list
}

func (s *stage) call(id record.Tool, arguments []byte) (mcp.Result, error) {
	i := slices.IndexFunc(s.tools, func(t tool) bool { return t.id() == id })
	if i < 0 {
		return nil, fmt.Errorf("there is no tool %s", id)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.received = append(s.received, delivery{id, string(arguments)})
	return new(*s.tools[i].result), nil
}

func (s *stage) deliveries() []delivery {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.received)
}

// A loopbackServer is an HTTP server on a free loopback port.
type loopbackServer struct {
	url    string
	server *http.Server
}

func newLoopbackServer(handler http.Handler) (*loopbackServer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("the drill needs a loopback port: %w", err)
	}
	s := &loopbackServer{"http://" + listener.Addr().String(), &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}}
	go func() { _ = s.server.Serve(listener) }() // A failure shows in the checks.
	return s, nil
}

func (s *loopbackServer) close() { _ = s.server.Close() } // Nothing is left to save.
