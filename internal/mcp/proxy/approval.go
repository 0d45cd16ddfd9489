package proxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/base/rawjson"
)

const (
	// statePrefix starts a requestState of the proxy's, which no server is sent.
	statePrefix = "toolvigil:"
	// approvalInput names the proxy's request among a result's inputRequests.
	approvalInput = "toolvigil_approval"
)

// exchangeKey finds the exchange in a call's context.
type exchangeKey struct{}

// approve asks the client's user, by elicitation.
func approve(ctx context.Context, a guard.Approval) (string, error) {
	x := ctx.Value(exchangeKey{}).(*exchange)
	capabilities, client, ask := x.greeting().Object("capabilities"), x.greeting().Object("clientInfo"), x.elicit
	if meta := x.request.meta(); x.request.stateless() {
		capabilities, client, ask = meta.Object(metaCapabilities), meta.Object(metaClient), x.requireInput
	}
	// A client that names no mode has forms.
	if modes := capabilities.Object("elicitation"); modes == nil || modes.Get("url") != nil && modes.Get("form") == nil {
		return "", errors.New("the client cannot ask its user (it lacks elicitation)")
	}
	answer, err := ask(ctx, rawjson.Object{
		{Name: "message", Value: rawjson.Quote(a.String())},
		{Name: "requestedSchema", Value: []byte(`{"type":"object","properties":{}}`)},
	})
	switch {
	case err != nil:
		return "", err
	case answer.String("action") != "accept":
		return "", errors.New("the user did not give it")
	}
	return cmp.Or(x.User, "user") + " in " + cmp.Or(client.String("name"), "the client"), nil
}

// elicit asks by a request, as the revisions with a handshake do.
func (x *exchange) elicit(ctx context.Context, params rawjson.Object) (rawjson.Object, error) {
	return x.ask(ctx, request(methodElicit, params))
}

// requireInput asks by an interim result, as the stateless revision does.
func (x *exchange) requireInput(ctx context.Context, params rawjson.Object) (rawjson.Object, error) {
	state := statePrefix + rand.Text()
	interim := fmt.Appendf(nil, `{"resultType":"input_required","inputRequests":{%q:{"method":%q,"params":%s}},"requestState":%q}`,
		approvalInput, methodElicit, params.JSON(), state)
	if err := x.park(ctx, state, response(x.request.id, "result", interim)); err != nil {
		return nil, err
	}
	return x.request.params.Object("inputResponses").Object(approvalInput), nil
}

// binding ties a retry to the tool and the exact arguments of the call that it continues.
func binding(m *message, state string) string {
	return fmt.Sprintf("%q %q %s", m.params.String("name"), state, rawjson.Canonical(m.params.Get("arguments")))
}

// park sends an interim response, and waits for the client to retry the call.
// So one invocation is checked, counted and reported once, however many requests it takes.
func (x *exchange) park(ctx context.Context, state string, interim []byte) error {
	bound := binding(x.request, state)
	x.mu.Lock()
	x.parked[bound] = append(x.parked[bound], x)
	x.mu.Unlock()
	x.reply(interim)
	x.yield()
	select {
	case <-x.retries:
		return nil
	case <-ctx.Done():
		x.mu.Lock()
		defer x.mu.Unlock()
		x.unpark(bound, x)
		return context.Cause(ctx)
	}
}

func (p *Proxy) unpark(bound string, x *exchange) {
	if p.parked[bound] = slices.DeleteFunc(p.parked[bound], func(other *exchange) bool { return other == x }); len(p.parked[bound]) == 0 {
		delete(p.parked, bound)
	}
}

// resume gives a retry to the exchange that waits for it. Any other is a new call.
func (p *Proxy) resume(in incoming) bool {
	m := in.request
	if m.method != methodCall || m.params.Get("requestState") == nil && m.params.Get("inputResponses") == nil {
		return false
	}
	bound := binding(m, m.params.String("requestState"))
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.parked[bound]) == 0 {
		return false
	}
	x := p.parked[bound][0]
	p.unpark(bound, x)
	x.incoming = in
	x.retries <- struct{}{}
	return true
}
