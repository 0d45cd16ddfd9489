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

// Receive takes what the server sent, and returns once that has been dealt with.
func (u *upstream) Receive(raw []byte) {
	items := batch(raw)
	if items == nil {
		items = []rawjson.Value{raw}
	}
	for _, item := range items {
		if m := parse(item); m == nil || u.proxy.enforces() && m.ambiguous() {
			u.garbage(item)
		} else if u.note(m); m.method == "" {
			u.deliver(m)
		} else {
			u.relay(m)
		}
	}
}

func (u *upstream) note(m *message) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.spoke, u.noise = true, 0
	switch {
	case m.method == methodListChanged:
		u.changes++
	case m.method == methodProgress:
		u.sign = time.Now()
	case m.method == methodCancelled:
		u.questions = max(0, u.questions-1)
	case m.isRequest():
		u.questions++
	}
}

func (u *upstream) deliver(m *message) {
	w := u.take(m.id)
	if w == nil {
		u.unexpected(m)
		// A client might match it to a request all the same, and read it unchecked.
		if !u.proxy.enforces() && !u.proxy.Qualify {
			u.proxy.write(m.raw)
		}
		return
	}
	held := make(chan struct{})
	w.done <- outcome{response: m, turn: turn{held}}
	<-held
}

// unexpected logs a reply for which no request waits. If the server garbled an id, this is all
// that explains why the client then waits until its request times out.
func (u *upstream) unexpected(m *message) {
	u.mu.Lock()
	u.strays++
	strays := u.strays
	u.mu.Unlock()
	// A flood is logged at each doubling of its count.
	if strays <= loggedNoise || strays&(strays-1) == 0 {
		u.proxy.log("server %s sent a reply with the unknown id %s: no open request has it (%d so far)",
			u.label(), u.Quote(cmp.Or(string(m.id[:min(len(m.id), tailBytes)]), "null")), strays)
	}
}

// relay passes on a request or a notification. Ids of several servers may
// collide, so each gets another.
func (u *upstream) relay(m *message) {
	p := u.proxy
	switch {
	case p.Qualify && !m.isRequest() && m.meta().Get(metaSubscription) != nil && m.method != methodCancelled:
		u.relayWatched(m)
		return
	case p.Obeys && m.method == methodAcknowledged:
		m = p.acknowledged(m)
	case p.Qualify && m.isRequest():
		id, theirs := ownID(), m.id
		p.asked.Add(transport.IDKey(id), question{u, theirs, func(answer *message) { u.answer(answer.with("id", theirs)) }})
		m = m.with("id", id)
	case p.Qualify && m.method == methodCancelled:
		if w, _ := u.watchOf(m.params.Get("requestId")); w != nil {
			u.Fail(m.params.Get("requestId"), errors.New("it ended the subscription"))
		}
		for _, id := range p.asked.Keys() {
			if q, _ := p.asked.Peek(id); q.from == u && transport.IDKey(q.id) == transport.IDKey(m.params.Get("requestId")) {
				p.write(m.withParam("requestId", rawjson.Quote(id[len(`"`):])).raw)
			}
		}
		return
	}
	p.write(m.raw)
}

// brokenAnswer finds the id in what was meant to be a response.
var brokenAnswer = regexp.MustCompile(`^\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?"id"\s*:\s*(\d+|"[^"]*")|"jsonrpc"\s*:\s*"2.0"\s*,\s*"id"\s*:\s*(\d+|"[^"]*")\s*\}$`)

// garbage deals with output that is not protocol. Many honest servers print a
// banner or a log line there, so it is logged, and fatal only if it is all there is.
func (u *upstream) garbage(text []byte) {
	fmt.Fprintf(&u.output, "%s\n", text)
	u.mu.Lock()
	u.noise++
	noise, spoke := u.noise, u.spoke
	u.mu.Unlock()
	if noise <= loggedNoise {
		u.proxy.log("the server sent something that is not JSON-RPC: %s", u.Quote(string(text[:min(len(text), tailBytes)])))
	}
	if id := brokenAnswer.FindSubmatch(text); id != nil && !strings.Contains(string(text), `"method"`) {
		u.Fail([]byte(string(id[1])+string(id[2])), errors.New("its answer is not valid JSON-RPC"))
	}
	errNoise := errors.New("it prints text that is not JSON-RPC, and may not be an MCP server")
	if noise == maxNoise {
		u.Disconnect(errNoise)
	} else if noise == 1 && !spoke {
		time.AfterFunc(cmp.Or(u.proxy.Timeout, noiseTime), func() {
			u.mu.Lock()
			mute := !u.spoke && len(u.pending) > 0
			u.mu.Unlock()
			if mute {
				u.Disconnect(errNoise)
			}
		})
	}
}
