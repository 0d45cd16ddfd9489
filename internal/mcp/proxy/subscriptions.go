package proxy

import (
	"context"
	"errors"
	"time"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/mcp/transport"
)

// A stateless server announces changes only on a subscriptions/listen request. With Qualify, the proxy keeps such a request open to
// each server, on the client's behalf.

const (
	wantsResources = "resourceSubscriptions"
	methodUpdated  = "notifications/resources/updated"
	// A subscription that ends is reopened with exponential backoff, from shortestPause to longestPause.
	shortestPause, longestPause = 100 * time.Millisecond, 30 * time.Second
)

// changingLists are the lists that a subscription can ask about.
var changingLists = []struct{ capability, filter, notice string }{
	{"tools", wantsToolChanges, methodListChanged},
	{"prompts", "promptsListChanged", "notifications/prompts/list_changed"},
	{"resources", "resourcesListChanged", "notifications/resources/list_changed"},
}

// A subscription is one subscriptions/listen of the proxy's to a server, which is sent again whenever it ends.
type subscription struct {
	params rawjson.Object
	// client is the id of the client's own subscription. It is nil if the client made the handshake.
	client []byte
	// first gets what the server agreed to at the first attempt, or nil if that failed.
	first chan rawjson.Object
	// reopened is set after the first attempt. The upstream's mutex guards it.
	reopened bool
}

// filterParams returns the params that carry a filter, in subscriptions/listen or in its acknowledgement.
func filterParams(filter rawjson.Object) rawjson.Object {
	return rawjson.Object{{Name: "notifications", Value: filter.JSON()}}
}

func (w *subscription) reportFirst(agreed rawjson.Object) {
	select {
	case w.first <- agreed:
	default:
	}
}

// keepSubscribed keeps a subscription open until the context ends or the server is disconnected.
func (u *upstream) keepSubscribed(ctx context.Context, params rawjson.Object, client []byte) *subscription {
	w := &subscription{params: params, client: client, first: make(chan rawjson.Object, 1)}
	open := func() *waiter {
		m := request(methodListen, w.params)
		u.mu.Lock()
		u.subscriptions[transport.IDKey(m.id)] = w
		u.mu.Unlock()
		return u.post(m)
	}
	// The first request goes out before any that the client sends next.
	go func(listening *waiter) {
		for wait := shortestPause; ; wait = min(2*wait, longestPause) {
			var lock readerLock
			id, opened := listening.request.id, time.Now()
			_, _ = u.await(ctx, &lock, listening) // However it ended, it is opened again.
			u.mu.Lock()
			delete(u.subscriptions, transport.IDKey(id))
			w.reopened = true
			u.mu.Unlock()
			lock.releaseReader()
			if w.reportFirst(nil); ctx.Err() != nil {
				u.enqueue(cancellation(id, "unsubscribed"))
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

func (u *upstream) findSubscription(id []byte) (w *subscription, reopened bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	w = u.subscriptions[transport.IDKey(id)]
	return w, w != nil && w.reopened
}

// relaySubscribed passes on a notification that came on a subscription, under the client's own subscription id.
func (u *upstream) relaySubscribed(m *message) {
	w, reopened := u.findSubscription(m.meta().Get(metaSubscription))
	if w == nil {
		return
	}
	if m.method != methodAcknowledged {
		u.proxy.write(onSubscription(w.client, m.method, m.params))
		return
	}
	if w.reportFirst(m.params.Object("notifications")); !reopened {
		return
	}
	// Anything may have changed while the subscription was closed, so the client is told that everything has.
	wanted := w.params.Object("notifications")
	for _, list := range changingLists {
		if wanted.Get(list.filter) != nil {
			u.recordActivity(&message{method: list.notice})
			u.proxy.write(onSubscription(w.client, list.notice, nil))
		}
	}
	for _, uri := range rawjson.Items(wanted.Get(wantsResources)) {
		u.proxy.write(onSubscription(w.client, methodUpdated, rawjson.Object{{Name: "uri", Value: uri}}))
	}
}

// declares reports whether a server has set a flag in a capability. A server that has not been initialised is assumed to have it.
func (u *upstream) declares(capability, flag string) bool {
	initResult := u.lastInitResult()
	return initResult == nil || string(initResult.Object("capabilities").Object(capability).Get(flag)) == "true"
}

// listFilter returns a subscription filter for those of the wanted lists whose changes the server announces.
func (u *upstream) listFilter(wanted func(filter string) bool) (filter rawjson.Object) {
	for _, list := range changingLists {
		if wanted(list.filter) && u.declares(list.capability, "listChanged") {
			filter = filter.With(list.filter, jsonTrue)
		}
	}
	return filter
}

// subscribeToLists subscribes to a stateless server's list changes, which an older server sends without being asked.
func (u *upstream) subscribeToLists() {
	if filter := u.listFilter(func(string) bool { return true }); filter != nil && u.isStateless() {
		u.keepSubscribed(u.proxy.ctx, filterParams(filter), nil)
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
	w := u.keepSubscribed(ctx, filterParams(filter), nil)
	x.releaseReader()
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

// listenAll splits a stateless client's subscription into one for each server, and acknowledges it itself.
func (x *exchange) listenAll(m *message) ([]byte, error) {
	wanted := m.params.Object("notifications")
	var agreed rawjson.Object
	if m.listensForTools() {
		agreed = agreed.With(wantsToolChanges, jsonTrue) // The guard can change the tool list even if no server does.
	}
	var all []rawjson.Value
	uris := map[*upstream][]rawjson.Value{}
	for _, uri := range rawjson.Items(wanted.Get(wantsResources)) {
		if u, err := x.owner(rawjson.String(uri)); err == nil && u.declares("resources", "subscribe") {
			uris[u], all = append(uris[u], uri), append(all, uri)
		}
	}
	filters := map[*upstream]rawjson.Object{}
	for _, u := range x.serversWith("") {
		filter := u.listFilter(func(name string) bool { return string(wanted.Get(name)) == "true" })
		if agreed = union(agreed, filter); uris[u] != nil {
			filter, agreed = filter.With(wantsResources, rawjson.Array(uris[u]...)), agreed.With(wantsResources, rawjson.Array(all...))
		}
		if filter != nil {
			filters[u] = filter
		}
	}
	x.write(onSubscription(m.id, methodAcknowledged, filterParams(agreed)))
	for u, filter := range filters {
		u.keepSubscribed(x.ctx, m.params.With("notifications", filter.JSON()), m.id)
	}
	x.releaseReader()
	<-x.ctx.Done()
	return nil, context.Cause(x.ctx)
}
