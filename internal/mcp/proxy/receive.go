package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/mcp/transport"
)

// Receive handles a message or a batch from the server, and returns once it has been passed on.
func (u *upstream) Receive(raw []byte) {
	items := batch(raw)
	if items == nil {
		items = []rawjson.Value{raw}
	}
	for _, item := range items {
		if m := parse(item); m == nil || u.proxy.enforces() && m.ambiguous() {
			u.handleInvalid(item)
		} else if u.recordActivity(m); m.method == "" {
			u.deliver(m)
		} else {
			u.relay(m)
		}
	}
}

func (u *upstream) recordActivity(m *message) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.sentJSONRPC, u.invalidLines = true, 0
	switch {
	case m.method == methodListChanged:
		u.changes++
	case m.method == methodProgress:
		u.lastProgress = time.Now()
	case m.method == methodCancelled:
		u.openRequests = max(0, u.openRequests-1)
	case m.isRequest():
		u.openRequests++
	}
}

func (u *upstream) deliver(m *message) {
	w := u.take(m.id)
	if w == nil {
		u.logUnmatched(m)
		// Only a guard in observe mode passes it on: a lenient client might match it to a request, and read it unchecked.
		if !u.proxy.enforces() && !u.proxy.Qualify {
			u.proxy.write(m.raw)
		}
		return
	}
	held := make(chan struct{})
	w.done <- outcome{response: m, readerLock: readerLock{held}}
	<-held
}

// logUnmatched logs a response for which no request waits. If the server garbled an id, this line is the only explanation of the
// timeout that follows.
func (u *upstream) logUnmatched(m *message) {
	u.mu.Lock()
	u.unmatched++
	unmatched := u.unmatched
	u.mu.Unlock()
	// After maxLogged responses, log only when the count reaches a power of two.
	if unmatched <= maxLogged || unmatched&(unmatched-1) == 0 {
		u.proxy.log("server %s sent a reply with the unknown id %s: no open request has it (%d so far)",
			u.label(), u.Quote(cmp.Or(string(m.id[:min(len(m.id), tailBytes)]), "null")), unmatched)
	}
}

// relay passes a server's request or notification to the client. With Qualify, a request gets a new id, because those of different
// servers may collide.
func (u *upstream) relay(m *message) {
	p := u.proxy
	switch {
	case p.Qualify && !m.isRequest() && m.meta().Get(metaSubscription) != nil && m.method != methodCancelled:
		u.relaySubscribed(m)
		return
	case p.Obeys && m.method == methodAcknowledged:
		m = p.acknowledgeToolChanges(m)
	case p.Qualify && m.isRequest():
		id, theirs := ownID(), m.id
		p.clientRequests.Add(transport.IDKey(id), clientRequest{u, theirs, func(answer *message) { u.answer(answer.with("id", theirs)) }})
		m = m.with("id", id)
	case p.Qualify && m.method == methodCancelled:
		if w, _ := u.findSubscription(m.params.Get("requestId")); w != nil {
			u.Fail(m.params.Get("requestId"), errors.New("it ended the subscription"))
		}
		for _, id := range p.clientRequests.Keys() {
			if q, _ := p.clientRequests.Peek(id); q.from == u && transport.IDKey(q.id) == transport.IDKey(m.params.Get("requestId")) {
				p.write(m.withParam("requestId", rawjson.Quote(id[len(`"`):])).raw)
			}
		}
		return
	}
	p.write(m.raw)
}

// malformedResponseID finds the id at the start or the end of a response that is not valid JSON, so that its request can fail at once.
var malformedResponseID = regexp.MustCompile(`^\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?"id"\s*:\s*(\d+|"[^"]*")` +
	`|"jsonrpc"\s*:\s*"2.0"\s*,\s*"id"\s*:\s*(\d+|"[^"]*")\s*\}$`)

// handleInvalid deals with output that is not JSON-RPC. Many honest servers print a banner or log lines among their messages, so such
// output is only logged, unless the server sends nothing else.
func (u *upstream) handleInvalid(text []byte) {
	fmt.Fprintf(&u.output, "%s\n", text)
	u.mu.Lock()
	u.invalidLines++
	invalidLines, sentJSONRPC := u.invalidLines, u.sentJSONRPC
	u.mu.Unlock()
	if invalidLines <= maxLogged {
		u.proxy.log("the server sent something that is not JSON-RPC: %s", u.Quote(string(text[:min(len(text), tailBytes)])))
	}
	if id := malformedResponseID.FindSubmatch(text); id != nil && !strings.Contains(string(text), `"method"`) {
		u.Fail([]byte(string(id[1])+string(id[2])), errors.New("its answer is not valid JSON-RPC"))
	}
	errNotMCP := errors.New("it prints text that is not JSON-RPC, and may not be an MCP server")
	if invalidLines == maxInvalidLines {
		u.Disconnect(errNotMCP)
	} else if invalidLines == 1 && !sentJSONRPC {
		time.AfterFunc(cmp.Or(u.proxy.Timeout, startupTime), func() {
			u.mu.Lock()
			mute := !u.sentJSONRPC && len(u.pending) > 0
			u.mu.Unlock()
			if mute {
				u.Disconnect(errNotMCP)
			}
		})
	}
}
