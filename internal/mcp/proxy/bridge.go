package proxy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
)

// The bridge lets a client that made the handshake use a stateless server.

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

// withEnvelope adds to a request what the client said once, in its handshake and
// in logging/setLevel. Tasks are left out, as the two kinds of revision differ on them.
func withEnvelope(m *message, hello rawjson.Object, logLevel []byte) *message {
	capabilities := hello.Object("capabilities").Without("tasks")
	if extensions := capabilities.Object("extensions"); extensions != nil {
		capabilities = capabilities.With("extensions", extensions.Without(tasksExtension).JSON())
	}
	meta := m.meta().With(metaVersion, rawjson.Quote(statelessRevision)).With(metaCapabilities, capabilities.JSON())
	if client := hello.Get("clientInfo"); client != nil {
		meta = meta.With(metaClient, client)
	}
	if logLevel != nil {
		meta = meta.With(metaLogLevel, logLevel)
	}
	return m.with("params", m.params.Without("task").With("_meta", meta.JSON()).JSON())
}

func (p *Proxy) envelop(m *message) *message {
	p.mu.Lock()
	hello, logLevel := p.hello, p.logLevel
	p.mu.Unlock()
	return withEnvelope(m, hello, logLevel)
}

// bridge sends a request until the server has all the input that it wants, and
// returns the last answer under the client's id.
func (x *exchange) bridge(u *upstream, m *message) (*message, error) {
	sent := m
	for round := range maxRounds {
		answer, err := u.await(x.ctx, &x.turn, u.post(sent))
		if err != nil {
			// The client's own cancellation names only the first request.
			if round > 0 && x.ctx.Err() != nil {
				u.tell(cancellation(sent.id, "cancelled"))
			}
			return nil, err
		}
		result := answer.Object.Object("result")
		if result.String("resultType") != "input_required" {
			if result != nil {
				answer = answer.with("result", spelledOut(result.Without("resultType", "ttlMs", "cacheScope")).JSON())
			}
			return answer.with("id", m.id), nil
		}
		params := m.params.Without("inputResponses", "requestState")
		if responses, err := x.gather(result.Object("inputRequests")); err != nil {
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

// gather puts a server's questions to the client, one at a time.
func (x *exchange) gather(questions rawjson.Object) (responses rawjson.Object, err error) {
	for _, q := range questions {
		method, params := rawjson.Parse(q.Value).String("method"), rawjson.Parse(q.Value).Object("params")
		if !slices.Contains(inputMethods, method) {
			return nil, errors.New("it asks for a kind of input that the protocol does not have")
		}
		if method == methodElicit && params.String("mode") == "url" {
			params = params.With("elicitationId", ownID()) // Only the older revision has it, and requires it.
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

// With a handshake, structured content and its schema can only be objects, and
// clients refuse a whole result or list for one that is not. Such content is
// spelled out as text before the guard cleans it, and dropped only afterwards.

func hasBareData(result rawjson.Object) bool {
	data := result.Get("structuredContent")
	return data != nil && rawjson.Kind(data) != '{'
}

func spelledOut(result rawjson.Object) rawjson.Object {
	if !hasBareData(result) {
		return result
	}
	blocks := rawjson.Items(result.Get("content"))
	if slices.ContainsFunc(blocks, func(b rawjson.Value) bool { return rawjson.Parse(b).String("type") == "text" }) {
		return result
	}
	block := fmt.Appendf(nil, `{"type":"text","text":%s}`, rawjson.Quote(string(result.Get("structuredContent"))))
	return result.With("content", rawjson.Array(append(blocks, block)...))
}

func withoutBareData(result []byte) []byte {
	if object := rawjson.Parse(result); hasBareData(object) {
		return object.Without("structuredContent").JSON()
	}
	return result
}

func withoutBareSchema(definition []byte) []byte {
	if tool := rawjson.Parse(definition); tool.Get("outputSchema") != nil && tool.Object("outputSchema").String("type") != "object" {
		return tool.Without("outputSchema").JSON()
	}
	return definition
}
