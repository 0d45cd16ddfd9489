package proxy

import (
	"context"
	"fmt"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/mcp/transport"
)

// The guard may hide or restore a tool at any time. This file makes sure that the client hears of it, even if the server itself never
// announces changes to its tools.

const (
	methodAcknowledged = "notifications/subscriptions/acknowledged"
	metaSubscription   = metaPrefix + "subscriptionId"
	wantsToolChanges   = "toolsListChanged"
)

var jsonTrue = []byte("true")

// toolsChanged tells the client to list its tools again. A stateless client is told on each subscription that asked for this.
func (p *Proxy) toolsChanged() {
	if p.clientInitParams() != nil {
		p.write([]byte(`{"jsonrpc":"2.0","method":"` + methodListChanged + `"}`))
		return
	}
	for _, id := range p.toolSubscriptions() {
		p.write(onSubscription(id, methodListChanged, nil))
	}
}

// onSubscription returns a notification that is marked with a subscription's id, or unmarked if the id is nil.
func onSubscription(id []byte, method string, params rawjson.Object) []byte {
	meta := params.Object("_meta").Without(metaSubscription)
	if id != nil {
		meta = meta.With(metaSubscription, id)
	}
	if params = params.Without("_meta"); len(meta) > 0 {
		params = params.With("_meta", meta.JSON())
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","method":%s,"params":%s}`, rawjson.Quote(method), params.JSON())
}

func (m *message) listensForTools() bool {
	return m != nil && m.method == methodListen && string(m.params.Object("notifications").Get(wantsToolChanges)) == "true"
}

// toolSubscriptions returns the ids of the client's open subscriptions to changes in the tool list.
func (p *Proxy) toolSubscriptions() map[string][]byte {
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

// declareListChanged sets tools.listChanged in an init result. Without it a client may ignore changes to the list.
func declareListChanged(initResult rawjson.Object) rawjson.Object {
	capabilities := initResult.Object("capabilities")
	if capabilities.Get("tools") == nil {
		return initResult
	}
	tools := capabilities.Object("tools").With("listChanged", jsonTrue)
	return initResult.With("capabilities", capabilities.With("tools", tools.JSON()).JSON())
}

// acknowledgeToolChanges adds toolsListChanged to a server's acknowledgement of a subscription, if the client asked for it.
func (p *Proxy) acknowledgeToolChanges(m *message) *message {
	if p.toolSubscriptions()[transport.IDKey(m.meta().Get(metaSubscription))] == nil {
		return m
	}
	return m.withParam("notifications", m.params.Object("notifications").With(wantsToolChanges, jsonTrue).JSON())
}

// listen relays a subscription to changes in the tool list. If the server announces none, and so ends or refuses the subscription, the
// proxy keeps it open for the guard's own changes.
func (x *exchange) listen(u *upstream, m *message) ([]byte, error) {
	answer, err := x.forward(u, m)
	if err != nil {
		return nil, err
	}
	if string(u.lastInitResult().Object("capabilities").Object("tools").Get("listChanged")) == "true" {
		return answer.raw, nil
	}
	if present(answer.Get("error")) {
		agreed := rawjson.Object{{Name: wantsToolChanges, Value: jsonTrue}}
		x.write(onSubscription(m.id, methodAcknowledged, filterParams(agreed)))
	}
	x.releaseReader()
	<-x.ctx.Done()
	return nil, context.Cause(x.ctx)
}
