package proxy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/mcp/transport"
	"github.com/toolvigil/toolvigil/schemas"
)

// handle returns the response to the client's request.
func (x *exchange) handle() ([]byte, error) {
	m := x.request
	if x.Qualify {
		return x.handleAggregated(m)
	}
	u := x.upstreams[0]
	switch m.method {
	case methodInitialize, methodDiscover:
		return x.relayInit(u, m)
	case methodList, methodPrompts, methodResources, methodTemplates:
		return x.list(u, m)
	}
	if x.Obeys && m.listensForTools() {
		return x.listen(u, m)
	}
	return x.handleFor(u, m)
}

// handleFor deals with a request that is for one server, under that server's own names.
func (x *exchange) handleFor(u *upstream, m *message) ([]byte, error) {
	if m.method == methodCall {
		return x.call(u, m)
	}
	if err := x.Guard.CheckParams(m.Get("params")); err != nil {
		return nil, err
	}
	switch m.method {
	case methodRead, methodPrompt, methodTaskResult, methodTaskGet:
		return x.read(u, m)
	}
	answer, err := x.forward(u, m)
	if err != nil {
		return nil, err
	}
	return answer.raw, nil
}

// edited returns the response with one member set to value, or its original bytes if that changes nothing.
func edited(answer *message, member string, value []byte) []byte {
	if bytes.Equal(answer.Get(member), value) {
		return answer.raw
	}
	return answer.With(member, value).JSON()
}

// rpcErrorFor returns the JSON-RPC error for a request that the proxy ends itself.
func rpcErrorFor(err error) rawjson.Object {
	result := guard.ErrorResult(err)
	if result == nil {
		return errorObject(err)
	}
	return errorObject(rpcError{codeRefused, err}).With("data", rawjson.Parse(result).Object("_meta").Get("toolvigil/error"))
}

// carrier reads and writes trace context in _meta.
type carrier struct{ rawjson.Object }

func (c *carrier) Get(name string) string { return c.String(name) }
func (c *carrier) Set(name, value string) { c.Object = c.With(name, rawjson.Quote(value)) }
func (c *carrier) Keys() []string         { return nil }

// traced returns the exchange's context with the trace context from the request's _meta, if it has one.
func (x *exchange) traced(m *message) context.Context {
	return propagation.TraceContext{}.Extract(x.ctx, &carrier{m.meta()})
}

// withTraceParent makes the guard's span the parent of the server's. In observe mode, it adds no trace context where the client sent
// none.
func (x *exchange) withTraceParent(ctx context.Context, m *message) *message {
	meta := &carrier{m.meta()}
	if !trace.SpanFromContext(ctx).IsRecording() || !x.enforces() && meta.Get("traceparent") == "" {
		return m
	}
	propagation.TraceContext{}.Inject(ctx, meta)
	return m.withParam("_meta", meta.JSON())
}

func (x *exchange) taskType(m *message) string {
	return cmp.Or(x.TaskType, m.meta().String(schemas.AttrTaskType))
}

// describe returns what the guard needs to know of a request.
func (x *exchange) describe(u *upstream, server string, m *message) guard.Call {
	meta, network := m.meta(), "pipe"
	if u.URL != "" {
		network = "tcp"
	}
	const longest = 256
	text := func(key, value string) attribute.KeyValue {
		return attribute.String(key, strings.ToValidUTF8(value[:min(len(value), longest)], ""))
	}
	c := guard.Call{Server: server, TaskID: meta.String(schemas.AttrTaskID), TaskType: x.taskType(m)}
	requestID := strings.TrimPrefix(transport.IDKey(m.id), `"`)
	c.Attributes = []attribute.KeyValue{text("jsonrpc.request.id", requestID), text("network.transport", network)}
	if version := cmp.Or(meta.String(metaVersion), u.revision()); version != "" {
		c.Attributes = append(c.Attributes, text("mcp.protocol.version", version))
	}
	// Codex and Claude Code send the model's id for the call, by which their own log events are matched.
	if id := cmp.Or(meta.String("callId"), meta.String("claudecode/toolUseId")); id != "" {
		c.Attributes = append(c.Attributes, text("gen_ai.tool.call.id", id))
	}
	return c
}

// A task records the call that started an MCP task, so that a result fetched later is checked as that tool's.
type task struct {
	server *upstream
	tool   string
}

// call runs a tools/call under the guard, and returns the response for the client.
func (x *exchange) call(u *upstream, m *message) ([]byte, error) {
	server, err := x.serverName(u, "")
	if err != nil {
		return nil, err
	}
	// Even in observe mode the guard needs the list, to tell whether a tool's digest is blocked.
	if x.enforces() || x.Obeys {
		if err := x.refresh(u, server, m); err != nil && x.enforces() {
			return nil, err
		}
	}
	c := x.describe(u, server, m)
	c.Tool, c.Arguments = m.params.String("name"), m.params.Get("arguments")
	// The server must get exactly the name and arguments that were checked, with no duplicate or differently cased
	// member.
	checked := func(m *message) *message {
		params := m.params.With("name", rawjson.Quote(c.Tool))
		if strings.HasPrefix(params.String("requestState"), statePrefix) {
			params = params.Without("requestState", "inputResponses")
		}
		if !x.enforces() && !x.Qualify {
			return m
		} else if c.Arguments == nil {
			return m.with("params", params.Without("arguments").JSON())
		}
		return m.with("params", params.With("arguments", c.Arguments).JSON())
	}
	var answer *message
	result, err := x.run.Call(context.WithValue(x.traced(m), exchangeKey{}, x), c, func(ctx context.Context) (json.RawMessage, error) {
		for {
			sent := x.request
			var err error
			if answer, err = x.forward(u, x.withTraceParent(ctx, checked(sent))); err != nil {
				return nil, err
			} else if present(answer.Get("error")) {
				return nil, &guard.ServerError{JSON: answer.Get("error")}
			}
			interim := x.interim(sent, answer)
			if interim == nil {
				return answer.Get("result"), nil
			}
			wait, cancel := context.WithTimeout(ctx, u.timeoutFor(methodCall))
			err = x.park(wait, answer.Object.Object("result").String("requestState"), interim)
			if cancel(); err != nil {
				return nil, err
			}
		}
	})
	if failure, ok := errors.AsType[*guard.ServerError](err); ok {
		return edited(answer, "error", failure.JSON), nil
	}
	switch refused := guard.ErrorResult(err); {
	// A refusal is normally a tool result, but a client that asked for an MCP task can read only a task or an error.
	case refused != nil && m.params.Get("task") == nil:
		return x.result(refused), nil
	case err != nil:
		return nil, err
	case answer == nil:
		return x.result(result), nil
	case u.bridges(m):
		result = withoutNonObjectContent(result)
	}
	if bytes.Contains(result, []byte(`"taskId"`)) {
		handle := rawjson.Parse(result)
		id := cmp.Or(handle.String("taskId"), handle.Object("task").String("taskId"))
		x.tasks.ContainsOrAdd(id, task{u, c.Tool})
	}
	return edited(answer, "result", result), nil
}

// interim returns the response to relay if the server asks for more input, and nil if it has given its final answer. An enforcing
// guard strips content from an interim result, because that content is not checked.
func (x *exchange) interim(sent, answer *message) []byte {
	if !sent.stateless() {
		return nil
	}
	result := answer.Object.Object("result")
	if result.String("resultType") != "input_required" {
		return nil
	} else if !x.enforces() {
		return answer.raw
	}
	return answer.With("result", result.Without("content", "structuredContent", "contents", "messages", "description").JSON()).JSON()
}

// read relays a request for a resource, a prompt or a task's result, and has the guard check what the model will be given.
func (x *exchange) read(u *upstream, m *message) ([]byte, error) {
	server, err := x.serverName(u, "")
	if err != nil {
		return nil, err
	}
	answer, err := x.forward(u, m)
	if err != nil {
		return nil, err
	}
	if interim := x.interim(m, answer); interim != nil {
		return interim, nil
	}
	from, member := x.describe(u, server, m), "result"
	if present(answer.Get("error")) {
		member = "error"
	} else if t, ok := x.tasks.Get(m.params.String("taskId")); ok && t.server == u {
		from.Tool = t.tool
	}
	value := answer.Get(member)
	// A task's status holds its result once there is one.
	var status rawjson.Object
	if m.method == methodTaskGet && member == "result" {
		if status = rawjson.Parse(value); !present(status.Get("result")) {
			return answer.raw, nil
		}
		value = status.Get("result")
	}
	if value, err = x.run.Read(x.traced(m), m.method, from, value); err != nil {
		return nil, err
	}
	if status != nil && x.enforces() {
		value = status.With("result", value).JSON()
	} else if status != nil {
		return answer.raw, nil
	}
	return edited(answer, member, value), nil
}
