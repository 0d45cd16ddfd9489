package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/mcp/discover"
)

// preflight lists every server's tools in a separate session, the same way as the pin command, and has the guard check them. This lets
// strict mode refuse to start before the client has been told anything.
func (p *Proxy) preflight() error {
	lists, errs := make([]*catalogue.List, len(p.upstreams)), make([]error, len(p.upstreams))
	var asking sync.WaitGroup
	for i, u := range p.upstreams {
		asking.Go(func() { lists[i], errs[i] = discover.List(p.ctx, u.Target, u.timeoutFor(methodList)) })
	}
	asking.Wait()
	var pages []guard.Page
	var refused error
	for i, u := range p.upstreams {
		if errs[i] != nil {
			// The error quotes the server's unchecked text, so it goes to the log and not to the client.
			p.log("%v", u.explain(errs[i]))
			return u.explain(errors.New("strict mode cannot start without its list of tools: the guard's log says why there is none"))
		}
		name, err := u.identify(lists[i].Identity.Name)
		if err != nil {
			return err
		}
		_, err = p.Guard.Instructions(p.ctx, name, *cmp.Or(lists[i].Instructions, new("")))
		refused = cmp.Or(refused, err)
		var tools []rawjson.Value
		for _, tool := range lists[i].Tools {
			tools = append(tools, tool.Definition)
		}
		tools = append(tools, u.conditionalTools(name, lists[i].Tools)...)
		pages = append(pages, guard.Page{Server: name, Result: listResult("tools", tools), TaskType: p.TaskType})
	}
	_, err := p.Guard.List(p.ctx, pages...)
	return cmp.Or(err, refused)
}

// capableClient is the _meta of a client that declares sampling, elicitation and roots.
var capableClient = rawjson.Object{}.With(metaCapabilities, []byte(`{"sampling":{},"elicitation":{"form":{},"url":{}},"roots":{}}`))

// conditionalTools returns the pinned tools that are missing from a list only because it was fetched with no client capabilities. Some
// servers offer certain tools only to capable clients, and those can be pinned from a list that the guard withheld.
func (u *upstream) conditionalTools(name string, listed []catalogue.Tool) []rawjson.Value {
	if u.Pinned == nil {
		return nil
	}
	missing := slices.DeleteFunc(u.Pinned(name), func(pinned string) bool {
		return slices.ContainsFunc(listed, func(t catalogue.Tool) bool { return t.Name == pinned })
	})
	if len(missing) == 0 {
		return nil
	}
	tools, err := u.listAs(handshakeOf(capableClient))
	if err != nil {
		u.proxy.log("%v", err)
	}
	return slices.DeleteFunc(tools, func(t rawjson.Value) bool { return !slices.Contains(missing, rawjson.Parse(t).String("name")) })
}

// listAs fetches the tools in a separate session that starts with the given initialize params. The server's own requests go
// unanswered.
func (u *upstream) listAs(initParams rawjson.Object) ([]rawjson.Value, error) {
	ctx, cancel := context.WithTimeout(u.proxy.ctx, u.timeoutFor(methodList))
	defer cancel()
	p := New(io.Discard, Options{
		Guard: u.proxy.Guard, Servers: []Server{u.Server}, Qualify: true, Timeout: u.proxy.Timeout, Stderr: io.Discard,
	})
	p.initParams = initParams
	p.ctx, p.stop = context.WithCancelCause(ctx)
	server := p.upstreams[0]
	server.connect()
	defer server.close()
	if err := server.initialize(initParams); err != nil {
		return nil, err
	}
	server.notify(parse([]byte(`{"jsonrpc":"2.0","method":"` + methodInitialized + `"}`)))
	return server.fetch(p.ctx, methodList, "tools", &message{})
}
