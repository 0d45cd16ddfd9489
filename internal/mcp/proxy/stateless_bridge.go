package proxy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
)

// This file translates between a client that made the initialize handshake and a server that has only the stateless revision.

// maxRounds bounds the times that a server may send one request back for more input.
const maxRounds = 10

// inputMethods are the requests that a server may put in an interim result.
var inputMethods = []string{methodElicit, "sampling/createMessage", "roots/list"}

func (u *upstream) isStateless() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.stateless
}

// bridges reports whether a request has to be translated for the server.
func (u *upstream) bridges(m *message) bool { return u.isStateless() && !m.stateless() }

// withClientMeta adds to a request's _meta what the client said only once, in its handshake and in logging/setLevel. MCP tasks are
// left out, because they work differently in the two revisions.
func withClientMeta(m *message, initParams rawjson.Object, logLevel []byte) *message {
	capabilities := initParams.Object("capabilities").Without("tasks")
	if extensions := capabilities.Object("extensions"); extensions != nil {
		capabilities = capabilities.With("extensions", extensions.Without(tasksExtension).JSON())
	}
	meta := m.meta().With(metaVersion, rawjson.Quote(statelessRevision)).With(metaCapabilities, capabilities.JSON())
	if client := initParams.Get("clientInfo"); client != nil {
		meta = meta.With(metaClient, client)
	}
	if logLevel != nil {
		meta = meta.With(metaLogLevel, logLevel)
	}
	return m.with("params", m.params.Without("task").With("_meta", meta.JSON()).JSON())
}

func (p *Proxy) addClientMeta(m *message) *message {
	p.mu.Lock()
	initParams, logLevel := p.initParams, p.logLevel
	p.mu.Unlock()
	return withClientMeta(m, initParams, logLevel)
}

// bridge sends a request until the server has all the input that it wants, and
// returns the last answer under the client's id.
func (x *exchange) bridge(u *upstream, m *message) (*message, error) {
	sent := m
	for round := range maxRounds {
		answer, err := u.await(x.ctx, &x.readerLock, u.post(sent))
		if err != nil {
			// The client's own cancellation names only the first request.
			if round > 0 && x.ctx.Err() != nil {
				u.enqueue(cancellation(sent.id, "cancelled"))
			}
			return nil, err
		}
		result := answer.Object.Object("result")
		if result.String("resultType") != "input_required" {
			if result != nil {
				answer = answer.with("result", withTextFallback(result.Without("resultType", "ttlMs", "cacheScope")).JSON())
			}
			return answer.with("id", m.id), nil
		}
		params := m.params.Without("inputResponses", "requestState")
		if responses, err := x.collectInputs(result.Object("inputRequests")); err != nil {
			return nil, u.explain(err)
		} else if responses != nil {
			params = params.With("inputResponses", responses.JSON())
		}
		if state := result.Get("requestState"); present(state) {
			params = params.With("requestState", state)
		}
		sent = request(m.method, params)
	}
	return nil, u.explain(fmt.Errorf("it still wants more input after %d requests", maxRounds))
}

// collectInputs sends the client each request in a server's input_required result, one at a time, and returns the responses.
func (x *exchange) collectInputs(inputRequests rawjson.Object) (responses rawjson.Object, err error) {
	for _, q := range inputRequests {
		method, params := rawjson.Parse(q.Value).String("method"), rawjson.Parse(q.Value).Object("params")
		if !slices.Contains(inputMethods, method) {
			return nil, errors.New("it asks for a kind of input that the protocol does not have")
		}
		if method == methodElicit && params.String("mode") == "url" {
			params = params.With("elicitationId", ownID()) // Required by the revisions with a handshake only.
		}
		result, err := x.ask(x.ctx, request(method, params))
		if err != nil {
			return nil, err
		} else if result == nil {
			return nil, fmt.Errorf("it needs an answer to %s, which the client refused", method)
		}
		responses = append(responses, rawjson.Member{Name: q.Name, Value: result.JSON()})
	}
	return responses, nil
}

// In the revisions with a handshake, structuredContent and outputSchema must be objects, and clients refuse a whole result or list
// otherwise. So other structured content is copied into a text block before the guard checks the result, and removed afterwards.

func hasNonObjectContent(result rawjson.Object) bool {
	data := result.Get("structuredContent")
	return data != nil && rawjson.Kind(data) != '{'
}

func withTextFallback(result rawjson.Object) rawjson.Object {
	if !hasNonObjectContent(result) {
		return result
	}
	blocks := rawjson.Items(result.Get("content"))
	if slices.ContainsFunc(blocks, func(b rawjson.Value) bool { return rawjson.Parse(b).String("type") == "text" }) {
		return result
	}
	block := fmt.Appendf(nil, `{"type":"text","text":%s}`, rawjson.Quote(string(result.Get("structuredContent"))))
	return result.With("content", rawjson.Array(append(blocks, block)...))
}

func withoutNonObjectContent(result []byte) []byte {
	if object := rawjson.Parse(result); hasNonObjectContent(object) {
		return object.Without("structuredContent").JSON()
	}
	return result
}

func withoutNonObjectSchema(definition []byte) []byte {
	if tool := rawjson.Parse(definition); tool.Get("outputSchema") != nil && tool.Object("outputSchema").String("type") != "object" {
		return tool.Without("outputSchema").JSON()
	}
	return definition
}
