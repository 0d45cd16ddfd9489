//go:build unix

package proxy

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/toolvigil/toolvigil/guard"
)

func TestClientsMayListenThoughTheServerNeverChanges(t *testing.T) {
	target, server := puppet(t, "s")
	client := serve(t, guard.Observe, "", Options{Servers: []Server{target}, Obeys: true})
	client.ask(1, methodDiscover, `{}`)
	server.answer(methodDiscover, `{"capabilities":{"tools":{}}}`)
	assert.True(t, client.hear().Get("result.capabilities.tools.listChanged").Bool())

	const listen = `{"notifications":{"toolsListChanged":true}}`
	client.ask(2, methodListen, listen)
	server.hear()
	server.say(`{"jsonrpc":"2.0","method":%q,"params":{"notifications":{},"_meta":{%q:2}}}`, methodAcknowledged, metaSubscription)
	server.say(`{"jsonrpc":"2.0","id":2,"result":{}}`)
	assert.True(t, client.hear().Get("params.notifications.toolsListChanged").Bool())

	client.ask(3, methodListen, listen)
	server.hear()
	server.say(`{"jsonrpc":"2.0","id":3,"error":{"code":-32601,"message":"no such method"}}`)
	assert.Equal(t, methodAcknowledged, client.hear().Get("method").Str, "and the first subscription is still open")
}
