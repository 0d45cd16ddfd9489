package proxy

import (
	"cmp"
	"context"
	"fmt"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
)

func listResult(member string, items []rawjson.Value) []byte {
	return rawjson.Object{{Name: member, Value: rawjson.Array(items...)}}.JSON()
}

// expectGreeting makes requests that need the server's name wait until done is called.
func (u *upstream) expectGreeting() (done func()) {
	greeted := make(chan struct{})
	u.mu.Lock()
	defer u.mu.Unlock()
	u.greeted = greeted
	return func() { close(greeted) }
}

// greetedWith returns the server's greeting, or nil if there has been none.
func (u *upstream) greetedWith() rawjson.Object {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.greeting
}

func (u *upstream) revision() string {
	if u.isStateless() {
		return statelessRevision
	}
	return u.greetedWith().String("protocolVersion")
}

// offers reports whether a server is up, and has not said that it lacks a capability.
func (u *upstream) offers(capability string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.err == nil && (u.greeting == nil || capability == "" || u.greeting.Object("capabilities").Get(capability) != nil)
}

// ready returns the server's name, once any greeting is over.
func (x *exchange) ready(u *upstream, claimed string) (string, error) {
	u.mu.Lock()
	greeted := u.greeted
	u.mu.Unlock()
	select {
	case <-greeted:
	default:
		x.yield()
		<-greeted
	}
	return u.identify(claimed)
}

func claimedName(result rawjson.Object) string {
	return cmp.Or(result.Object("serverInfo").String("name"), result.Object("_meta").Object(metaServer).String("name"))
}

func (x *exchange) greet(u *upstream, m *message) ([]byte, error) {
	defer u.expectGreeting()()
	answer, err := x.forward(u, m)
	if err != nil {
		return nil, err
	}
	result := answer.Object.Object("result")
	if result == nil {
		return answer.raw, nil
	}
	instructions, err := x.greeted(u, m, result)
	switch {
	case err != nil:
		return nil, err
	case !x.enforces() && !x.Obeys:
		return answer.raw, nil
	case instructions == "":
		result = result.Without("instructions")
	default:
		result = result.With("instructions", rawjson.Quote(instructions))
	}
	if x.Obeys {
		result = promiseChanges(result)
	}
	return edited(answer, "result", result.JSON()), nil
}

// greeted takes in a server's greeting, and returns the instructions that the model may see.
func (x *exchange) greeted(u *upstream, m *message, result rawjson.Object) (string, error) {
	name, err := u.identify(claimedName(result))
	if err != nil {
		return "", err
	}
	u.mu.Lock()
	u.greeting = result
	u.mu.Unlock()
	return x.Guard.Instructions(x.traced(m), name, result.String("instructions"))
}

// list relays one page of tools.
func (x *exchange) list(u *upstream, m *message) ([]byte, error) {
	cursor := m.params.String("cursor")
	u.mu.Lock()
	if cursor == "" {
		u.paging = u.changes
	}
	u.mu.Unlock()
	answer, err := x.forward(u, m)
	if err != nil {
		return nil, err
	} else if present(answer.Get("error")) {
		return answer.raw, nil
	}
	result := answer.Object.Object("result")
	name, err := x.ready(u, claimedName(result))
	if err != nil {
		return nil, err
	}
	shown, err := x.Guard.List(x.traced(m), guard.Page{Server: name, Cursor: cursor, Result: answer.Get("result"), TaskType: x.taskType(m)})
	if err != nil {
		return nil, err
	}
	if result.String("nextCursor") == "" {
		u.mu.Lock()
		u.listed = u.paging
		u.mu.Unlock()
	}
	return edited(answer, "result", shown[0]), nil
}

// listOffers relays one page of prompts, resources or templates.
func (x *exchange) listOffers(u *upstream, m *message) ([]byte, error) {
	answer, err := x.forward(u, m)
	if err != nil {
		return nil, err
	} else if present(answer.Get("error")) {
		return answer.raw, nil
	}
	name, err := x.ready(u, claimedName(answer.Object.Object("result")))
	if err != nil {
		return nil, err
	}
	shown, err := x.run.Read(x.traced(m), m.method, guard.Call{Server: name}, answer.Get("result"))
	if err != nil {
		return nil, err
	}
	return edited(answer, "result", shown), nil
}

// staleness reports whether the guard lacks the server's latest list, and which that is.
func (u *upstream) staleness() (stale bool, changes int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.listed != u.changes, u.changes
}

func (u *upstream) markListed(changes int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.listed = changes
}

// refresh fetches the server's list if the client is calling from a cached one.
func (x *exchange) refresh(u *upstream, name string, m *message) error {
	if stale, _ := u.staleness(); !stale {
		return nil
	}
	x.yield()
	u.fetching.Lock()
	defer u.fetching.Unlock()
	stale, changes := u.staleness()
	if !stale {
		return nil
	}
	tools, err := u.fetch(x.ctx, methodList, "tools", m)
	if err != nil {
		return err
	}
	if _, err := x.Guard.List(x.traced(m), guard.Page{Server: name, Result: listResult("tools", tools), TaskType: x.taskType(m)}); err != nil {
		return err
	}
	u.markListed(changes)
	return nil
}

// fetch returns every page of a list, on behalf of the given request. It stops
// just past the limits on a catalogue, for which the guard quarantines it.
func (u *upstream) fetch(ctx context.Context, method, member string, behalf *message) (items []rawjson.Value, err error) {
	var params rawjson.Object
	if behalf.stateless() {
		params = params.With("_meta", behalf.meta().Without("progressToken").JSON())
	}
	for size, seen := 0, map[string]bool{}; ; {
		var t turn
		answer, err := u.await(ctx, &t, u.post(request(method, params)))
		if t.yield(); err != nil {
			return nil, err
		}
		result := answer.Object.Object("result")
		if code := string(answer.Object.Object("error").Get("code")); code == fmt.Sprint(codeNoMethod) {
			return items, nil
		} else if result == nil {
			return nil, u.explain(fmt.Errorf("%s failed with error %.16s", method, code))
		}
		items, size = append(items, rawjson.Items(result.Get(member))...), size+len(result.Get(member))
		cursor := result.String("nextCursor")
		switch {
		case cursor == "", size > catalogue.MaxBytes, len(items) > catalogue.MaxTools:
			return items, nil
		case seen[cursor], len(seen) == catalogue.MaxTools:
			return nil, u.explain(fmt.Errorf("the pages of %s never end", method))
		}
		seen[cursor], params = true, params.With("cursor", rawjson.Quote(cursor))
	}
}
