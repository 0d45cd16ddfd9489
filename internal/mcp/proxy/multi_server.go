package proxy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/model/blocking"
)

// Separator joins a server's name to that of its tool or prompt.
const Separator = blocking.Separator

// CheckName rejects a server's name if a qualified name could be read in two ways.
func CheckName(name string) error {
	if name == "" || strings.Contains(name, Separator) || strings.HasSuffix(name, "_") || strings.Contains(name, "/") {
		return fmt.Errorf("%q cannot qualify a tool's name: rename the server, without / or %s and with no _ at the end", name, Separator)
	}
	return nil
}

// merged gives, for each list that is joined across servers, the capability that a server needs and the member that holds the items.
var merged = map[string]struct{ capability, member string }{
	methodList:      {"tools", "tools"},
	methodPrompts:   {"prompts", "prompts"},
	methodResources: {"resources", "resources"},
	methodTemplates: {"resources", "resourceTemplates"},
	"tasks/list":    {"tasks", "tasks"},
}

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// handleAggregated answers a request when several servers are presented as one.
func (x *exchange) handleAggregated(m *message) ([]byte, error) {
	switch m.method {
	case methodInitialize:
		return x.initializeAll(m)
	case methodDiscover:
		return x.discoverAll(m)
	case "ping":
		return x.result([]byte("{}")), nil
	}
	x.awaitInit()
	switch _, list := merged[m.method]; {
	case list:
		return x.merge(m)
	case m.method == "logging/setLevel":
		return x.setLevel(m)
	case m.method == methodListen && m.stateless():
		return x.listenAll(m)
	}
	u, m, err := x.route(m)
	if err != nil {
		return nil, err
	}
	if u.bridges(m) && (m.method == methodSubscribe || m.method == methodUnsubscribe) {
		return x.subscribe(u, m)
	}
	return x.handleFor(u, m)
}

func (p *Proxy) serversWith(capability string) []*upstream {
	return slices.DeleteFunc(slices.Clone(p.upstreams), func(u *upstream) bool { return !u.hasCapability(capability) })
}

// awaitInit waits until every server's initialisation has ended, so that its revision and capabilities are known.
func (x *exchange) awaitInit() {
	for _, u := range x.upstreams {
		_, _ = x.serverName(u, "") // An error here is reported by the requests that go to that server.
	}
}

// setLevel handles logging/setLevel. It forwards the level to the servers with a handshake, and keeps it for the
// _meta of each request to a stateless one.
func (x *exchange) setLevel(m *message) ([]byte, error) {
	level := m.params.String("level")
	// A stateless server would refuse every request that carried an unknown level.
	if !slices.Contains(logLevels, level) {
		return nil, rpcError{codeInvalidParams, fmt.Errorf("the level must be one of %s", strings.Join(logLevels, ", "))}
	}
	x.mu.Lock()
	x.logLevel = rawjson.Quote(level)
	x.mu.Unlock()
	var asking sync.WaitGroup
	for _, u := range slices.DeleteFunc(x.serversWith("logging"), (*upstream).isStateless) {
		w := u.post(request(m.method, m.params))
		asking.Go(func() {
			var lock readerLock
			defer lock.releaseReader()
			if answer, err := u.await(x.ctx, &lock, w); err != nil {
				x.log("%v", err)
			} else if present(answer.Get("error")) {
				x.log("server %s: %s failed: %s", u.Name, m.method, u.Quote(string(answer.Get("error"))))
			}
		})
	}
	x.releaseReader()
	asking.Wait()
	return x.result([]byte("{}")), nil
}

// merge answers a list request with the items of every server's pages, joined in a single page.
func (x *exchange) merge(m *message) ([]byte, error) {
	x.releaseReader()
	kind := merged[m.method]
	servers := x.serversWith(kind.capability)
	lists, changes := make([][]rawjson.Value, len(servers)), make([]int, len(servers))
	var asking sync.WaitGroup
	for i, u := range servers {
		asking.Go(func() {
			_, err := x.serverName(u, "")
			if _, changes[i] = u.staleness(); err == nil {
				lists[i], err = u.fetch(x.ctx, m.method, kind.member, m)
			}
			if err != nil {
				changes[i] = -1
				x.log("%v", err)
			}
		})
	}
	asking.Wait()
	switch m.method {
	case methodPrompts, methodResources, methodTemplates:
		for i, u := range servers {
			shown, err := x.run.Read(x.traced(m), m.method, guard.Call{Server: u.Name}, listResult(kind.member, lists[i]))
			if err != nil {
				return nil, err
			}
			lists[i] = rawjson.Items(rawjson.Parse(shown).Get(kind.member))
		}
	case methodList:
		var pages []guard.Page
		for i, u := range servers {
			pages = append(pages, guard.Page{Server: u.Name, Result: listResult(kind.member, lists[i]), TaskType: x.taskType(m)})
		}
		shown, err := x.Guard.List(x.traced(m), pages...)
		if err != nil {
			return nil, err
		}
		for i, u := range servers {
			lists[i] = rawjson.Items(rawjson.Parse(shown[i]).Get(kind.member))
			u.markListed(changes[i])
		}
	}
	var all []rawjson.Value
	for i, u := range servers {
		for _, item := range lists[i] {
			if m.method == methodList && u.bridges(m) {
				item = withoutNonObjectSchema(item)
			}
			all = append(all, x.registerItem(u, kind.capability, item))
		}
	}
	if m.stateless() {
		return x.result(withNoCache(rawjson.Parse(listResult(kind.member, all))).JSON()), nil
	}
	return x.result(listResult(kind.member, all)), nil
}

// registerItem prefixes the name of a tool or prompt with its server's, or records which server owns a resource's URI. The first
// server to list a URI keeps it.
func (p *Proxy) registerItem(u *upstream, capability string, item []byte) []byte {
	object := rawjson.Parse(item)
	switch capability {
	case "tools", "prompts":
		return object.With("name", rawjson.Quote(u.Name+Separator+object.String("name"))).JSON()
	case "resources":
		prefix, _, _ := strings.Cut(object.String("uriTemplate"), "{")
		p.owners.ContainsOrAdd(cmp.Or(object.String("uri"), prefix), u)
	}
	return item
}

// route finds the server for a request, and returns the request with that server's own names. It refuses a name that has no server
// prefix, and never guesses.
func (x *exchange) route(m *message) (*upstream, *message, error) {
	ref := m.params.Object("ref")
	switch uri := cmp.Or(m.params.String("uri"), ref.String("uri")); {
	case m.method == methodCall, m.method == methodPrompt:
		u, name, err := x.unqualify(m.params.String("name"))
		return u, m.withParam("name", name), err
	case ref.Get("name") != nil:
		u, name, err := x.unqualify(ref.String("name"))
		return u, m.withParam("ref", ref.With("name", name).JSON()), err
	case uri != "":
		u, err := x.owner(uri)
		return u, m, err
	}
	if t, ok := x.tasks.Get(m.params.String("taskId")); ok {
		return t.server, m, nil
	}
	return nil, nil, rpcError{codeNoMethod, fmt.Errorf("no one server can be chosen for %s", m.method)}
}

func (p *Proxy) unqualify(qualified string) (*upstream, []byte, error) {
	server, name, ok := strings.Cut(qualified, Separator)
	i := slices.IndexFunc(p.upstreams, func(u *upstream) bool { return u.Name == server })
	if !ok || i < 0 {
		err := fmt.Errorf("%q is unknown: use a name from the list, such as SERVER%sNAME", qualified, Separator)
		return nil, []byte(`""`), rpcError{codeInvalidParams, err}
	}
	return p.upstreams[i], rawjson.Quote(name), nil
}

// owner returns the server that listed a URI, or the longest prefix of it. Failing that, it returns the only server that has
// resources.
func (p *Proxy) owner(uri string) (*upstream, error) {
	best := ""
	for _, prefix := range p.owners.Keys() {
		if strings.HasPrefix(uri, prefix) && len(prefix) > len(best) {
			best = prefix
		}
	}
	if u, ok := p.owners.Get(best); ok {
		return u, nil
	}
	if servers := p.serversWith("resources"); len(servers) == 1 {
		return servers[0], nil
	}
	return nil, rpcError{codeInvalidParams, fmt.Errorf("no server has listed %q: list the resources and their templates first", uri)}
}
