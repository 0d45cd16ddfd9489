package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
)

// In front of several servers, the proxy greets each in a way that the server
// understands, and answers the client's greeting itself.

const (
	// statelessRevision is the one revision without a handshake that the proxy can speak for itself.
	statelessRevision = "2026-07-28"
	lastHandshake     = "2025-11-25"
	tasksExtension    = metaPrefix + "tasks"
)

var (
	handshakeRevisions = []string{lastHandshake, "2025-06-18", "2025-03-26", "2024-11-05"}
	ownIdentity        = []byte(`{"name":"toolvigil-guard","version":"1"}`)
)

// initializeAll answers the client's handshake, whichever revisions the servers speak.
func (x *exchange) initializeAll(m *message) ([]byte, error) {
	servers, err := x.meetAll(m.params)
	if err != nil {
		return nil, err
	}
	greeting, err := x.jointGreeting(m, servers)
	if err != nil {
		return nil, err
	}
	var versions []string
	for _, u := range servers {
		switch asked := m.params.String("protocolVersion"); {
		case !u.isStateless():
			versions = append(versions, u.revision())
		case slices.Contains(handshakeRevisions, asked):
			versions = append(versions, asked)
		default:
			versions = append(versions, lastHandshake)
		}
	}
	x.watching.Do(func() {
		for _, u := range servers {
			u.watchLists()
		}
	})
	own := rawjson.Object{{Name: "protocolVersion", Value: rawjson.Quote(slices.Min(versions))}, {Name: "serverInfo", Value: ownIdentity}}
	return x.result(append(own, greeting...).JSON()), nil
}

// discoverAll answers a stateless client if every server is stateless. Otherwise
// it has the client fall back to the handshake, without which the older servers
// could not put questions to it.
func (x *exchange) discoverAll(m *message) ([]byte, error) {
	meta, supported := m.meta(), rawjson.Array(rawjson.Quote(statelessRevision))
	if !m.stateless() {
		return nil, rpcError{codeNoMethod, fmt.Errorf("%s needs a protocol version in _meta", m.method)}
	} else if meta.String(metaVersion) != statelessRevision {
		data := rawjson.Object{{Name: "supported", Value: supported}, {Name: "requested", Value: meta.Get(metaVersion)}}
		return response(m.id, "error", errorObject(rpcError{codeUnsupportedVersion, errors.New("unsupported protocol version")}).With("data", data.JSON()).JSON()), nil
	}
	servers, err := x.meetAll(handshakeOf(meta))
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(servers, func(u *upstream) bool { return !u.isStateless() }); i >= 0 {
		return nil, rpcError{codeNoMethod, fmt.Errorf("start with %s, as server %s does", methodInitialize, servers[i].Name)}
	}
	greeting, err := x.jointGreeting(m, servers)
	if err != nil {
		return nil, err
	}
	identity := rawjson.Object{{Name: metaServer, Value: ownIdentity}}
	return x.result(uncached(greeting).With("supportedVersions", supported).With("_meta", identity.JSON()).JSON()), nil
}

// uncached adds what the stateless revision requires of a greeting or a list.
// The guard may change its mind at any time, so the client is to keep neither.
func uncached(result rawjson.Object) rawjson.Object {
	return result.With("ttlMs", []byte("0")).With("cacheScope", []byte(`"private"`))
}

// handshakeOf returns the params of the initialize that a stateless client would fall back to.
func handshakeOf(meta rawjson.Object) rawjson.Object {
	capabilities, client := meta.Object(metaCapabilities), meta.Get(metaClient)
	if client == nil {
		client = ownIdentity
	}
	// The stateless revision has no word for this, and the client may yet send the notice.
	if roots := capabilities.Object("roots"); roots != nil {
		capabilities = capabilities.With("roots", roots.With("listChanged", jsonTrue).JSON())
	}
	return rawjson.Object{
		{Name: "protocolVersion", Value: rawjson.Quote(lastHandshake)},
		{Name: "capabilities", Value: capabilities.JSON()},
		{Name: "clientInfo", Value: client},
	}
}

// meetAll greets the servers, unless that has been done, and returns those that are up.
func (x *exchange) meetAll(hello rawjson.Object) ([]*upstream, error) {
	x.meeting.Do(func() {
		for _, u := range x.upstreams {
			done, release := u.expectGreeting(), u.hold()
			x.met.Go(func() {
				defer done()
				defer release()
				if err := u.meet(hello); err != nil && u.failure() == nil && u.proxy.ctx.Err() == nil {
					u.proxy.log("%v", err)
					u.Disconnect(errors.New("it failed the handshake"))
				}
			})
		}
	})
	x.yield()
	x.met.Wait()
	if servers := x.offering(""); len(servers) > 0 {
		return servers, nil
	}
	return nil, cmp.Or(x.upstreams[0].failure(), errors.New("no server made the handshake"))
}

// meet takes the server's greeting, by the handshake if it has one.
//
// A process is not asked beforehand, since many older ones die of any other
// opening. A URL is: a server of the Go SDK that has only the stateless revision
// accepts the handshake, and then refuses every request that follows.
func (u *upstream) meet(hello rawjson.Object) error {
	discover := sync.OnceValues(func() (rawjson.Object, error) {
		return u.open(withEnvelope(request(methodDiscover, nil), hello, nil))
	})
	offers := func(revisions ...string) bool {
		found, _ := discover()
		return slices.ContainsFunc(rawjson.Items(found.Get("supportedVersions")), func(v rawjson.Value) bool {
			return slices.Contains(revisions, rawjson.String(v))
		})
	}
	var greeting rawjson.Object
	var err error
	stateless := u.URL != "" && offers(statelessRevision) && !offers(handshakeRevisions...)
	if !stateless {
		greeting, err = u.open(request(methodInitialize, hello))
		stateless = err != nil && !errors.Is(err, context.DeadlineExceeded) && offers(statelessRevision)
	}
	if stateless {
		greeting, err = discover()
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.greeting, u.stateless = greeting, stateless
	return err
}

// open returns the result of a greeting. It outlasts the client's request, as a
// client may give up on server/discover and try the handshake.
func (u *upstream) open(m *message) (rawjson.Object, error) {
	var t turn
	defer t.yield()
	answer, err := u.await(u.proxy.ctx, &t, u.post(m))
	if err != nil {
		return nil, err
	} else if result := answer.Object.Object("result"); result != nil {
		return result, nil
	}
	return nil, u.explain(fmt.Errorf("%s failed: %s", m.method, u.Quote(string(answer.Get("error")))))
}

// jointGreeting returns the servers' capabilities and instructions, as those of one.
func (x *exchange) jointGreeting(m *message, servers []*upstream) (rawjson.Object, error) {
	var instructions []string
	capabilities := rawjson.Object{{Name: "tools", Value: []byte(`{"listChanged":true}`)}}
	for _, u := range servers {
		result := u.greetedWith()
		text, err := x.greeted(u, m, result)
		if err != nil {
			return nil, err
		} else if text != "" {
			instructions = append(instructions, fmt.Sprintf("Instructions of server %s, whose tools start with %s%s:\n%s", u.Name, u.Name, Separator, text))
		}
		theirs := result.Object("capabilities")
		for _, name := range []string{"prompts", "resources", "logging", "completions", "tasks"} {
			if theirs.Object(name) != nil {
				capabilities = capabilities.With(name, union(capabilities.Object(name), theirs.Object(name)).JSON())
			}
		}
		// Of the extensions, only this one has requests that can be routed.
		if settings := theirs.Object("extensions").Get(tasksExtension); settings != nil && m.stateless() {
			capabilities = capabilities.With("extensions", rawjson.Object{{Name: tasksExtension, Value: settings}}.JSON())
		}
	}
	greeting := rawjson.Object{{Name: "capabilities", Value: capabilities.JSON()}}
	if instructions != nil {
		greeting = greeting.With("instructions", rawjson.Quote(strings.Join(instructions, "\n\n")))
	}
	return greeting, nil
}

func union(ours, theirs rawjson.Object) rawjson.Object {
	for _, m := range theirs {
		if have := ours.Get(m.Name); have == nil || string(have) == "false" {
			ours = ours.With(m.Name, m.Value)
		}
	}
	return ours
}

// notify passes on a client's notification, which waits while the proxy greets
// the server. A stateless server has no session for one to be about.
func (u *upstream) notify(m *message) {
	u.mu.Lock()
	wait, stateless := u.holding && len(u.held) < maxQueued, u.stateless
	if wait {
		u.held = append(u.held, m)
	}
	u.mu.Unlock()
	if !wait && !stateless {
		u.tell(m)
	}
}

// hold keeps back the client's notifications until release is called.
func (u *upstream) hold() (release func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.holding = true
	return func() {
		u.mu.Lock()
		held := u.held
		u.holding, u.held = false, nil
		u.mu.Unlock()
		for _, m := range held {
			u.notify(m)
		}
	}
}
