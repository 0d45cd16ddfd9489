package proxy

import (
	"context"
	"fmt"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
)

func listResult(member string, items []rawjson.Value) []byte {
	return rawjson.Object{{Name: member, Value: rawjson.Array(items...)}}.JSON()
}

// list relays one page of tools, prompts, resources or resource templates, after the guard has filtered it.
func (x *exchange) list(u *upstream, m *message) ([]byte, error) {
	cursor := m.params.String("cursor")
	u.mu.Lock()
	if m.method == methodList && cursor == "" {
		u.pagingFrom = u.changes
	}
	u.mu.Unlock()
	answer, err := x.forward(u, m)
	if err != nil {
		return nil, err
	} else if present(answer.Get("error")) {
		return answer.raw, nil
	}
	result := answer.Object.Object("result")
	name, err := x.serverName(u, claimedName(result))
	if err != nil {
		return nil, err
	}
	if m.method != methodList {
		shown, err := x.run.Read(x.traced(m), m.method, guard.Call{Server: name}, answer.Get("result"))
		if err != nil {
			return nil, err
		}
		return edited(answer, "result", shown), nil
	}
	shown, err := x.Guard.List(x.traced(m), guard.Page{Server: name, Cursor: cursor, Result: answer.Get("result"), TaskType: x.taskType(m)})
	if err != nil {
		return nil, err
	}
	if result.String("nextCursor") == "" {
		u.mu.Lock()
		u.listed = u.pagingFrom
		u.mu.Unlock()
	}
	return edited(answer, "result", shown[0]), nil
}

// staleness reports whether the server's tools have changed since the guard last checked them, and returns the number of changes.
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

// refresh fetches the tool list for the guard, if it has not seen the latest one. A client may call a tool from a cached list.
func (x *exchange) refresh(u *upstream, name string, m *message) error {
	if stale, _ := u.staleness(); !stale {
		return nil
	}
	x.releaseReader()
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

// fetch returns the items on every page of a list, on behalf of the given request. It stops just past the size limits of a catalogue,
// so that the guard sees the excess and quarantines the server.
func (u *upstream) fetch(ctx context.Context, method, member string, onBehalfOf *message) (items []rawjson.Value, err error) {
	var params rawjson.Object
	if onBehalfOf.stateless() {
		params = params.With("_meta", onBehalfOf.meta().Without("progressToken").JSON())
	}
	for size, seen := 0, map[string]bool{}; ; {
		var lock readerLock
		answer, err := u.await(ctx, &lock, u.post(request(method, params)))
		if lock.releaseReader(); err != nil {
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
