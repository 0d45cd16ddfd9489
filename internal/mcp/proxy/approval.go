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
	// statePrefix marks a requestState that the proxy made up, which must not be sent to a server.
	statePrefix = "toolvigil:"
	// approvalInput names the proxy's request among a result's inputRequests.
	approvalInput = "toolvigil_approval"
)

// exchangeKey is the context key under which approve finds a call's exchange.
type exchangeKey struct{}

// approve asks the client's user to approve a call, by elicitation, and returns the approver's name.
func approve(ctx context.Context, a guard.Approval) (string, error) {
	x := ctx.Value(exchangeKey{}).(*exchange)
	capabilities, client, ask := x.clientInitParams().Object("capabilities"), x.clientInitParams().Object("clientInfo"), x.elicit
	if meta := x.request.meta(); x.request.stateless() {
		capabilities, client, ask = meta.Object(metaCapabilities), meta.Object(metaClient), x.requireInput
	}
	// A client that declares no elicitation mode supports forms.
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

// elicit asks the user with an elicitation request, as the revisions with a handshake do.
func (x *exchange) elicit(ctx context.Context, params rawjson.Object) (rawjson.Object, error) {
	return x.ask(ctx, request(methodElicit, params))
}

// requireInput asks the user with an input_required result, as the stateless revision does. The answer comes in the client's retry.
func (x *exchange) requireInput(ctx context.Context, params rawjson.Object) (rawjson.Object, error) {
	state := statePrefix + rand.Text()
	interim := fmt.Appendf(nil, `{"resultType":"input_required","inputRequests":{%q:{"method":%q,"params":%s}},"requestState":%q}`,
		approvalInput, methodElicit, params.JSON(), state)
	if err := x.park(ctx, state, response(x.request.id, "result", interim)); err != nil {
		return nil, err
	}
	return x.request.params.Object("inputResponses").Object(approvalInput), nil
}

// retryKey identifies the call that a retry continues. It includes the tool's name and the exact arguments, so
// that an approval cannot be used for another call.
func retryKey(m *message, state string) string {
	return fmt.Sprintf("%q %q %s", m.params.String("name"), state, rawjson.Canonical(m.params.Get("arguments")))
}

// park sends an interim response, and waits for the client to retry the call. Keeping the exchange open means that one invocation is
// checked, counted and reported once, however many requests it takes.
func (x *exchange) park(ctx context.Context, state string, interim []byte) error {
	bound := retryKey(x.request, state)
	x.mu.Lock()
	x.parked[bound] = append(x.parked[bound], x)
	x.mu.Unlock()
	x.reply(interim)
	x.releaseReader()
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

// resume gives a retry to the exchange that is parked for it. It reports false if there is none, so that the request is a new call.
func (p *Proxy) resume(in incoming) bool {
	m := in.request
	if m.method != methodCall || m.params.Get("requestState") == nil && m.params.Get("inputResponses") == nil {
		return false
	}
	bound := retryKey(m, m.params.String("requestState"))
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
