package proxy

import (
	"context"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/mcp/transport"
)

// The guard changes the list of tools by itself, even of a server that never does.

const (
	methodAcknowledged = "notifications/subscriptions/acknowledged"
	metaSubscription   = metaPrefix + "subscriptionId"
	wantsToolChanges   = "toolsListChanged"
)

var jsonTrue = []byte("true")

// toolsChanged tells the client to list its tools again: outright if it made the
// handshake, and otherwise on each subscription that asked to be told.
func (p *Proxy) toolsChanged() {
	if p.greeting() != nil {
		p.write([]byte(`{"jsonrpc":"2.0","method":"` + methodListChanged + `"}`))
		return
	}
	for _, id := range p.subscriptions() {
		p.write(onSubscription(id, methodListChanged, nil))
	}
}

// onSubscription returns a notification for the subscription with that id, or for none if it is nil.
func onSubscription(id []byte, method string, params rawjson.Object) []byte {
	meta := params.Object("_meta").Without(metaSubscription)
	if id != nil {
		meta = meta.With(metaSubscription, id)
	}
	if params = params.Without("_meta"); len(meta) > 0 {
		params = params.With("_meta", meta.JSON())
	}
	return rawjson.Object{{Name: "jsonrpc", Value: []byte(`"2.0"`)}, {Name: "method", Value: rawjson.Quote(method)}, {Name: "params", Value: params.JSON()}}.JSON()
}

func (m *message) listensForTools() bool {
	return m != nil && m.method == methodListen && string(m.params.Object("notifications").Get(wantsToolChanges)) == "true"
}

// subscriptions returns the ids of the open requests to hear of changes to the tools.
func (p *Proxy) subscriptions() map[string][]byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	ids := map[string][]byte{}
	for x := range p.exchanges {
		if x.request.listensForTools() {
			ids[transport.IDKey(x.request.id)] = x.request.id
		}
	}
	return ids
}

// promiseChanges returns a greeting that says that the tools may change, without
// which a client need not listen.
func promiseChanges(greeting rawjson.Object) rawjson.Object {
	capabilities := greeting.Object("capabilities")
	if capabilities.Get("tools") == nil {
		return greeting
	}
	return greeting.With("capabilities", capabilities.With("tools", capabilities.Object("tools").With("listChanged", jsonTrue).JSON()).JSON())
}

// acknowledged adds that promise to a server's acknowledgement of a subscription.
func (p *Proxy) acknowledged(m *message) *message {
	if p.subscriptions()[transport.IDKey(m.meta().Get(metaSubscription))] == nil {
		return m
	}
	return m.withParam("notifications", m.params.Object("notifications").With(wantsToolChanges, jsonTrue).JSON())
}

// listen keeps a subscription to the tools open where the server will not.
func (x *exchange) listen(u *upstream, m *message) ([]byte, error) {
	answer, err := x.forward(u, m)
	if err != nil {
		return nil, err
	}
	u.mu.Lock()
	servers := string(u.greeting.Object("capabilities").Object("tools").Get("listChanged")) == "true"
	u.mu.Unlock()
	if servers {
		return answer.raw, nil
	}
	if present(answer.Get("error")) {
		agreed := rawjson.Object{{Name: wantsToolChanges, Value: jsonTrue}}
		x.write(onSubscription(m.id, methodAcknowledged, rawjson.Object{{Name: "notifications", Value: agreed.JSON()}}))
	}
	x.yield()
	<-x.ctx.Done()
	return nil, context.Cause(x.ctx)
}
