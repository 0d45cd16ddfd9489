package proxy

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
)

// These are the methods that the proxy inspects. Any other is relayed as it is.
const (
	methodInitialize  = "initialize"
	methodDiscover    = "server/discover"
	methodInitialized = "notifications/initialized"
	methodCancelled   = "notifications/cancelled"
	methodProgress    = "notifications/progress"
	methodListChanged = "notifications/tools/list_changed"
	methodList        = "tools/list"
	methodCall        = "tools/call"
	methodRead        = "resources/read"
	methodPrompt      = "prompts/get"
	methodPrompts     = "prompts/list"
	methodResources   = "resources/list"
	methodTemplates   = "resources/templates/list"
	methodSubscribe   = "resources/subscribe"
	methodUnsubscribe = "resources/unsubscribe"
	methodTaskResult  = "tasks/result"
	methodTaskGet     = "tasks/get"
	methodListen      = "subscriptions/listen"
	methodElicit      = "elicitation/create"
)

// These keys in a request's _meta replace the handshake from revision 2026-07-28 on.
const (
	metaPrefix       = "io.modelcontextprotocol/"
	metaVersion      = metaPrefix + "protocolVersion"
	metaClient       = metaPrefix + "clientInfo"
	metaCapabilities = metaPrefix + "clientCapabilities"
	metaServer       = metaPrefix + "serverInfo"
	metaLogLevel     = metaPrefix + "logLevel"
)

// These are JSON-RPC error codes. The guard's own, codeRefused, lies outside the range that JSON-RPC reserves.
const (
	codeParse              = -32700
	codeNoMethod           = -32601
	codeInvalidParams      = -32602
	codeInternal           = -32603
	codeUnsupportedVersion = -32022
	codeRefused            = -31000
)

// maxMessageBytes bounds the memory that one message can take.
const maxMessageBytes = 64 << 20

// message is one JSON-RPC message, and the text that it came as.
type message struct {
	rawjson.Object
	raw    []byte
	id     []byte
	method string
	params rawjson.Object
}

// parse returns nil for anything but a request, a notification or a response.
func parse(raw []byte) *message {
	if !rawjson.Valid(raw) {
		return nil
	}
	return newMessage(rawjson.Parse(raw), raw)
}

// batch returns the members of a batch, and nil for anything else.
func batch(raw []byte) []rawjson.Value {
	if rawjson.Kind(raw) != '[' || !rawjson.Valid(raw) {
		return nil
	}
	return rawjson.Items(raw)
}

func newMessage(object rawjson.Object, raw []byte) *message {
	m := &message{Object: object, raw: raw, id: object.Get("id"), method: object.String("method"), params: object.Object("params")}
	if m.method == "" && object.Get("result") == nil && object.Get("error") == nil || object.Get("jsonrpc") == nil && m.id == nil {
		return nil
	}
	return m
}

func (m *message) isRequest() bool { return m.method != "" && m.id != nil }

func (m *message) meta() rawjson.Object { return m.params.Object("_meta") }

// stateless reports whether a request is of a revision that has no handshake.
func (m *message) stateless() bool { return m.meta().Get(metaVersion) != nil }

// with returns a copy of the message that has one member changed.
func (m *message) with(name string, value []byte) *message {
	object := m.With(name, value)
	return newMessage(object, object.JSON())
}

func (m *message) withParam(name string, value []byte) *message {
	return m.with("params", m.params.With(name, value).JSON())
}

var envelopeNames = []string{"jsonrpc", "id", "method", "params", "result", "error"}

// ambiguous reports whether two parsers could read the message differently: it repeats a member, spells one in another case, or is
// both a request and a response, or both a result and an error.
func (m *message) ambiguous() bool {
	seen := map[string]bool{}
	for _, member := range m.Object {
		i := slices.IndexFunc(envelopeNames, func(name string) bool { return strings.EqualFold(name, member.Name) })
		if i >= 0 && (envelopeNames[i] != member.Name || seen[member.Name]) {
			return true
		}
		seen[member.Name] = true
	}
	return seen["method"] && (seen["result"] || seen["error"]) || present(m.Get("result")) && present(m.Get("error"))
}

// present reports whether a member exists and is not null. Some servers write null for whichever of result and error does not apply.
func present(value []byte) bool { return value != nil && rawjson.Kind(value) != 'n' }

// ownID returns an id that no peer uses, or can guess.
func ownID() []byte { return rawjson.Quote("toolvigil-" + rand.Text()) }

func request(method string, params rawjson.Object) *message {
	return parse(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, ownID(), method, params.JSON()))
}

func cancellation(id []byte, reason string) *message {
	return parse(fmt.Appendf(nil, `{"jsonrpc":"2.0","method":%q,"params":{"requestId":%s,"reason":%q}}`, methodCancelled, id, reason))
}

func response(id []byte, member string, value []byte) []byte {
	return slices.Concat([]byte(`{"jsonrpc":"2.0","id":`), id, []byte(`,"`+member+`":`), value, []byte("}"))
}

// rpcError is an error with the code under which the client gets it.
type rpcError struct {
	code int
	error
}

func errorObject(err error) rawjson.Object {
	code := codeInternal
	if coded, ok := errors.AsType[rpcError](err); ok {
		code = coded.code
	}
	return rawjson.Object{{Name: "code", Value: fmt.Append(nil, code)}}.With("message", rawjson.Quote("toolvigil guard: "+err.Error()))
}
