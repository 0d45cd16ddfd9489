package proxy

import (
	"context"
	"errors"
	"time"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/mcp/transport"
)

// A stateless server tells of changes only on a subscription. In front of
// several servers, the proxy holds those for the client.

const (
	wantsResources = "resourceSubscriptions"
	methodUpdated  = "notifications/resources/updated"
	// A subscription that ends is opened again after a pause that doubles between these.
	shortestPause, longestPause = 100 * time.Millisecond, 30 * time.Second
)

// changingLists are the lists that a subscription can ask about.
var changingLists = []struct{ capability, filter, notice string }{
	{"tools", wantsToolChanges, methodListChanged},
	{"prompts", "promptsListChanged", "notifications/prompts/list_changed"},
	{"resources", "resourcesListChanged", "notifications/resources/list_changed"},
}

// A watch is one subscription of the proxy's to a server.
type watch struct {
	params rawjson.Object
	// client is the id of the client's own subscription. It is nil if the client made the handshake.
	client []byte
	// first gets what the server agreed to at the first attempt, or nil if that failed.
	first chan rawjson.Object
	// reopened is set after the first attempt. The upstream's mutex guards it.
	reopened bool
}

func (w *watch) settle(agreed rawjson.Object) {
	select {
	case w.first <- agreed:
	default:
	}
}

// watch keeps a subscription open until the context or the server ends.
func (u *upstream) watch(ctx context.Context, params rawjson.Object, client []byte) *watch {
	w := &watch{params: params, client: client, first: make(chan rawjson.Object, 1)}
	open := func() *waiter {
		m := request(methodListen, w.params)
		u.mu.Lock()
		u.watches[transport.IDKey(m.id)] = w
		u.mu.Unlock()
		return u.post(m)
	}
	// The first request goes out before any that the client sends next.
	go func(listening *waiter) {
		for wait := shortestPause; ; wait = min(2*wait, longestPause) {
			var t turn
			id, opened := listening.request.id, time.Now()
			_, _ = u.await(ctx, &t, listening) // However it ended, it is opened again.
			u.mu.Lock()
			delete(u.watches, transport.IDKey(id))
			w.reopened = true
			u.mu.Unlock()
			t.yield()
			if w.settle(nil); ctx.Err() != nil {
				u.tell(cancellation(id, "unsubscribed"))
				return
			}
			if time.Since(opened) > longestPause {
				wait = shortestPause
			}
			if u.failure() != nil || !transport.Sleep(ctx, wait) {
				return
			}
			listening = open()
		}
	}(open())
	return w
}

func (u *upstream) watchOf(id []byte) (w *watch, reopened bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	w = u.watches[transport.IDKey(id)]
	return w, w != nil && w.reopened
}

// relayWatched passes on what came on a subscription, as the client expects it.
func (u *upstream) relayWatched(m *message) {
	w, reopened := u.watchOf(m.meta().Get(metaSubscription))
	if w == nil {
		return
	}
	if m.method != methodAcknowledged {
		u.proxy.write(onSubscription(w.client, m.method, m.params))
		return
	}
	if w.settle(m.params.Object("notifications")); !reopened {
		return
	}
	// Anything may have changed while nobody was listening.
	wanted := w.params.Object("notifications")
	for _, list := range changingLists {
		if wanted.Get(list.filter) != nil {
			u.note(&message{method: list.notice})
			u.proxy.write(onSubscription(w.client, list.notice, nil))
		}
	}
	for _, uri := range rawjson.Items(wanted.Get(wantsResources)) {
		u.proxy.write(onSubscription(w.client, methodUpdated, rawjson.Object{{Name: "uri", Value: uri}}))
	}
}

// promises reports whether a server has a flag in a capability, or has not been greeted and so might.
func (u *upstream) promises(capability, flag string) bool {
	greeting := u.greetedWith()
	return greeting == nil || string(greeting.Object("capabilities").Object(capability).Get(flag)) == "true"
}

// listFilter returns the filter for the wanted lists whose changes the server tells of.
func (u *upstream) listFilter(wanted func(filter string) bool) (filter rawjson.Object) {
	for _, list := range changingLists {
		if wanted(list.filter) && u.promises(list.capability, "listChanged") {
			filter = filter.With(list.filter, jsonTrue)
		}
	}
	return filter
}

// watchLists has a stateless server tell of new lists, as an older one does unasked.
func (u *upstream) watchLists() {
	if filter := u.listFilter(func(string) bool { return true }); filter != nil && u.isStateless() {
		u.watch(u.proxy.ctx, rawjson.Object{{Name: "notifications", Value: filter.JSON()}}, nil)
	}
}

// subscribe answers resources/subscribe and resources/unsubscribe for a stateless server.
func (x *exchange) subscribe(u *upstream, m *message) ([]byte, error) {
	uri := m.params.String("uri")
	if m.method == methodUnsubscribe {
		x.subscribed.Remove(uri)
		return x.result([]byte("{}")), nil
	}
	ctx, cancel := context.WithCancel(x.Proxy.ctx)
	if known, _ := x.subscribed.ContainsOrAdd(uri, cancel); known {
		cancel()
		return x.result([]byte("{}")), nil
	}
	filter := rawjson.Object{{Name: wantsResources, Value: rawjson.Array(rawjson.Quote(uri))}}
	w := u.watch(ctx, rawjson.Object{{Name: "notifications", Value: filter.JSON()}}, nil)
	x.yield()
	err := errors.New("it did not accept the subscription")
	select {
	case agreed := <-w.first:
		if len(rawjson.Items(agreed.Get(wantsResources))) > 0 {
			return x.result([]byte("{}")), nil
		}
	case <-time.After(u.timeoutFor(methodList)):
		err = timeout(u.timeoutFor(methodList))
	case <-x.ctx.Done():
	}
	x.subscribed.Remove(uri)
	return nil, u.explain(err)
}

// listenAll shares out a stateless client's subscription among the servers.
func (x *exchange) listenAll(m *message) ([]byte, error) {
	wanted := m.params.Object("notifications")
	var agreed rawjson.Object
	if m.listensForTools() {
		agreed = agreed.With(wantsToolChanges, jsonTrue) // The guard changes that list by itself.
	}
	var all []rawjson.Value
	uris := map[*upstream][]rawjson.Value{}
	for _, uri := range rawjson.Items(wanted.Get(wantsResources)) {
		if u, err := x.owner(rawjson.String(uri)); err == nil && u.promises("resources", "subscribe") {
			uris[u], all = append(uris[u], uri), append(all, uri)
		}
	}
	filters := map[*upstream]rawjson.Object{}
	for _, u := range x.offering("") {
		filter := u.listFilter(func(name string) bool { return string(wanted.Get(name)) == "true" })
		if agreed = union(agreed, filter); uris[u] != nil {
			filter, agreed = filter.With(wantsResources, rawjson.Array(uris[u]...)), agreed.With(wantsResources, rawjson.Array(all...))
		}
		if filter != nil {
			filters[u] = filter
		}
	}
	x.write(onSubscription(m.id, methodAcknowledged, rawjson.Object{{Name: "notifications", Value: agreed.JSON()}}))
	for u, filter := range filters {
		u.watch(x.ctx, m.params.With("notifications", filter.JSON()), m.id)
	}
	x.yield()
	<-x.ctx.Done()
	return nil, context.Cause(x.ctx)
}
