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

// An "init result" is a server's answer to initialize or, in the stateless revision, to server/discover. With one server the proxy
// relays it. With Qualify, the proxy initialises each server in a revision that the server speaks, and answers the client itself.

const (
	// statelessRevision is the only revision without a handshake that the proxy implements, as opposed to relaying.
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
	servers, err := x.initializeServers(m.params)
	if err != nil {
		return nil, err
	}
	initResult, err := x.mergeInitResults(m, servers)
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
	x.subscribeOnce.Do(func() {
		for _, u := range servers {
			u.subscribeToLists()
		}
	})
	own := rawjson.Object{{Name: "protocolVersion", Value: rawjson.Quote(slices.Min(versions))}, {Name: "serverInfo", Value: ownIdentity}}
	return x.result(append(own, initResult...).JSON()), nil
}

// discoverAll answers a stateless client's server/discover if every server is stateless. Otherwise its error makes the client fall
// back to initialize, without which the older servers could not send it requests such as elicitation.
func (x *exchange) discoverAll(m *message) ([]byte, error) {
	meta, supported := m.meta(), rawjson.Array(rawjson.Quote(statelessRevision))
	if !m.stateless() {
		return nil, rpcError{codeNoMethod, fmt.Errorf("%s needs a protocol version in _meta", m.method)}
	} else if meta.String(metaVersion) != statelessRevision {
		data := rawjson.Object{{Name: "supported", Value: supported}, {Name: "requested", Value: meta.Get(metaVersion)}}
		failure := errorObject(rpcError{codeUnsupportedVersion, errors.New("unsupported protocol version")})
		return response(m.id, "error", failure.With("data", data.JSON()).JSON()), nil
	}
	servers, err := x.initializeServers(handshakeOf(meta))
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(servers, func(u *upstream) bool { return !u.isStateless() }); i >= 0 {
		return nil, rpcError{codeNoMethod, fmt.Errorf("start with %s, as server %s does", methodInitialize, servers[i].Name)}
	}
	initResult, err := x.mergeInitResults(m, servers)
	if err != nil {
		return nil, err
	}
	identity := rawjson.Object{{Name: metaServer, Value: ownIdentity}}
	return x.result(withNoCache(initResult).With("supportedVersions", supported).With("_meta", identity.JSON()).JSON()), nil
}

// withNoCache adds the cache fields that the stateless revision requires of an init result or a list. They forbid caching, because the
// guard may hide a tool at any time.
func withNoCache(result rawjson.Object) rawjson.Object {
	return result.With("ttlMs", []byte("0")).With("cacheScope", []byte(`"private"`))
}

// handshakeOf returns the params of the initialize that a stateless client would fall back to.
func handshakeOf(meta rawjson.Object) rawjson.Object {
	capabilities, client := meta.Object(metaCapabilities), meta.Get(metaClient)
	if client == nil {
		client = ownIdentity
	}
	// The stateless revision cannot declare roots.listChanged, and the client may still send that notification.
	if roots := capabilities.Object("roots"); roots != nil {
		capabilities = capabilities.With("roots", roots.With("listChanged", jsonTrue).JSON())
	}
	return rawjson.Object{
		{Name: "protocolVersion", Value: rawjson.Quote(lastHandshake)},
		{Name: "capabilities", Value: capabilities.JSON()},
		{Name: "clientInfo", Value: client},
	}
}

// initializeServers initialises the servers, unless that has been done, and returns those that are up.
func (x *exchange) initializeServers(initParams rawjson.Object) ([]*upstream, error) {
	x.initOnce.Do(func() {
		for _, u := range x.upstreams {
			done, release := u.beginInit(), u.hold()
			x.initializing.Go(func() {
				defer done()
				defer release()
				if err := u.initialize(initParams); err != nil && u.failure() == nil && u.proxy.ctx.Err() == nil {
					u.proxy.log("%v", err)
					u.Disconnect(errors.New("it failed the handshake"))
				}
			})
		}
	})
	x.releaseReader()
	x.initializing.Wait()
	if servers := x.serversWith(""); len(servers) > 0 {
		return servers, nil
	}
	return nil, cmp.Or(x.upstreams[0].failure(), errors.New("no server made the handshake"))
}

// initialize gets the server's init result, by the handshake if the server has one. A command gets initialize first, because many
// older servers exit on any other first request. A URL gets server/discover first, because a stateless-only server built on the Go SDK
// accepts the handshake and then refuses every later request.
func (u *upstream) initialize(initParams rawjson.Object) error {
	discover := sync.OnceValues(func() (rawjson.Object, error) {
		return u.requestInit(withClientMeta(request(methodDiscover, nil), initParams, nil))
	})
	offers := func(revisions ...string) bool {
		found, _ := discover()
		return slices.ContainsFunc(rawjson.Items(found.Get("supportedVersions")), func(v rawjson.Value) bool {
			return slices.Contains(revisions, rawjson.String(v))
		})
	}
	var initResult rawjson.Object
	var err error
	stateless := u.URL != "" && offers(statelessRevision) && !offers(handshakeRevisions...)
	if !stateless {
		initResult, err = u.requestInit(request(methodInitialize, initParams))
		stateless = err != nil && !errors.Is(err, context.DeadlineExceeded) && offers(statelessRevision)
	}
	if stateless {
		initResult, err = discover()
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.initResult, u.stateless = initResult, stateless
	return err
}

// requestInit sends initialize or server/discover, and returns the result. It is not cancelled with the client's request, because a
// client may give up on server/discover and try the handshake.
func (u *upstream) requestInit(m *message) (rawjson.Object, error) {
	var lock readerLock
	defer lock.releaseReader()
	answer, err := u.await(u.proxy.ctx, &lock, u.post(m))
	if err != nil {
		return nil, err
	} else if result := answer.Object.Object("result"); result != nil {
		return result, nil
	}
	return nil, u.explain(fmt.Errorf("%s failed: %s", m.method, u.Quote(string(answer.Get("error")))))
}

// mergeInitResults merges the servers' capabilities and instructions into one init result.
func (x *exchange) mergeInitResults(m *message, servers []*upstream) (rawjson.Object, error) {
	var instructions []string
	capabilities := rawjson.Object{{Name: "tools", Value: []byte(`{"listChanged":true}`)}}
	for _, u := range servers {
		result := u.lastInitResult()
		text, err := x.checkInitResult(u, m, result)
		if err != nil {
			return nil, err
		} else if text != "" {
			heading := fmt.Sprintf("Instructions of server %s, whose tools start with %s%s:\n", u.Name, u.Name, Separator)
			instructions = append(instructions, heading+text)
		}
		theirs := result.Object("capabilities")
		for _, name := range []string{"prompts", "resources", "logging", "completions", "tasks"} {
			if theirs.Object(name) != nil {
				capabilities = capabilities.With(name, union(capabilities.Object(name), theirs.Object(name)).JSON())
			}
		}
		// Only the tasks extension is passed on, since the requests of the others cannot be routed to a server.
		if settings := theirs.Object("extensions").Get(tasksExtension); settings != nil && m.stateless() {
			capabilities = capabilities.With("extensions", rawjson.Object{{Name: tasksExtension, Value: settings}}.JSON())
		}
	}
	initResult := rawjson.Object{{Name: "capabilities", Value: capabilities.JSON()}}
	if instructions != nil {
		initResult = initResult.With("instructions", rawjson.Quote(strings.Join(instructions, "\n\n")))
	}
	return initResult, nil
}

// union adds to ours each member of theirs that ours lacks or has as false.
func union(ours, theirs rawjson.Object) rawjson.Object {
	for _, m := range theirs {
		if have := ours.Get(m.Name); have == nil || string(have) == "false" {
			ours = ours.With(m.Name, m.Value)
		}
	}
	return ours
}

// notify passes on a client's notification, holding it back while the proxy initialises the server. A stateless server gets none,
// since it has no session for one to be about.
func (u *upstream) notify(m *message) {
	u.mu.Lock()
	wait, stateless := u.holding && len(u.held) < maxQueued, u.stateless
	if wait {
		u.held = append(u.held, m)
	}
	u.mu.Unlock()
	if !wait && !stateless {
		u.enqueue(m)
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

// beginInit makes requests that need the server's name wait until done is called.
func (u *upstream) beginInit() (done func()) {
	initDone := make(chan struct{})
	u.mu.Lock()
	defer u.mu.Unlock()
	u.initDone = initDone
	return func() { close(initDone) }
}

// lastInitResult returns the server's init result, or nil if it has not been initialised.
func (u *upstream) lastInitResult() rawjson.Object {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.initResult
}

func (u *upstream) revision() string {
	if u.isStateless() {
		return statelessRevision
	}
	return u.lastInitResult().String("protocolVersion")
}

// hasCapability reports whether a server is up, and has not said that it lacks the capability. For "", being up is enough.
func (u *upstream) hasCapability(capability string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.err == nil && (u.initResult == nil || capability == "" || u.initResult.Object("capabilities").Get(capability) != nil)
}

// serverName returns the server's name, after waiting for any initialisation that is under way.
func (x *exchange) serverName(u *upstream, claimed string) (string, error) {
	u.mu.Lock()
	initDone := u.initDone
	u.mu.Unlock()
	select {
	case <-initDone:
	default:
		x.releaseReader()
		<-initDone
	}
	return u.identify(claimed)
}

func claimedName(result rawjson.Object) string {
	return cmp.Or(result.Object("serverInfo").String("name"), result.Object("_meta").Object(metaServer).String("name"))
}

// relayInit relays initialize or server/discover to the only server, and has the guard check the instructions in its result.
func (x *exchange) relayInit(u *upstream, m *message) ([]byte, error) {
	defer u.beginInit()()
	answer, err := x.forward(u, m)
	if err != nil {
		return nil, err
	}
	result := answer.Object.Object("result")
	if result == nil {
		return answer.raw, nil
	}
	instructions, err := x.checkInitResult(u, m, result)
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
		result = declareListChanged(result)
	}
	return edited(answer, "result", result.JSON()), nil
}

// checkInitResult records a server's init result, and returns the instructions that the model may see.
func (x *exchange) checkInitResult(u *upstream, m *message, result rawjson.Object) (string, error) {
	name, err := u.identify(claimedName(result))
	if err != nil {
		return "", err
	}
	u.mu.Lock()
	u.initResult = result
	u.mu.Unlock()
	return x.Guard.Instructions(x.traced(m), name, result.String("instructions"))
}
