package faults

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/schemas"
)

// The kinds of span, as gen_ai.operation.name has them.
const (
	run  = "invoke_agent"
	chat = "chat"
	call = "execute_tool"
)

// A span's number is its id, and also its tokens or its return's size, so that
// a sum tells a lost span from a doubled one.
type span struct {
	number uint64
	// root is the number of the task's run span.
	root        uint64
	kind        string
	agent, tool string
	end         time.Time
	extra       map[string]any
}

// A ledger numbers spans, and remembers what the store must come to hold.
type ledger struct {
	mu    sync.Mutex // guards the fields below
	last  uint64
	spans []span
	due   []alert
}

type alert struct{ Detector, Agent string }

// numbers reserves n numbers, and returns the first.
func (l *ledger) numbers(n int) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last += uint64(n)
	return l.last - uint64(n) + 1
}

// unrecorded makes a task's spans: a model call, a call of each tool, and last the root.
func (l *ledger) unrecorded(agent string, end time.Time, tools ...string) []span {
	root := l.numbers(len(tools) + 2)
	spans := []span{{number: root + 1, root: root, kind: chat, agent: agent, end: end}}
	for i, tool := range tools {
		spans = append(spans, span{number: root + 2 + uint64(i), root: root, kind: call, agent: agent, tool: tool, end: end})
	}
	return append(spans, span{number: root, root: root, kind: run, agent: agent, end: end})
}

func (l *ledger) record(spans []span, due ...alert) []span {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spans, l.due = append(l.spans, spans...), append(l.due, due...)
	return spans
}

func (l *ledger) contents() ([]span, []alert) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.spans), slices.Clone(l.due)
}

// everyday makes ordinary tasks, with their spans out of order.
func (l *ledger) everyday(random *rand.Rand, agent string, end time.Time, tasks int) (spans []span) {
	for range tasks {
		tools := make([]string, 1+random.IntN(3))
		for i := range tools {
			tools[i] = fmt.Sprint("tool_", random.IntN(4))
		}
		spans = append(spans, l.unrecorded(agent, end, tools...)...)
	}
	random.Shuffle(len(spans), func(i, j int) { spans[i], spans[j] = spans[j], spans[i] })
	return l.record(spans)
}

// canary makes a task that must raise a fact alert.
func (l *ledger) canary(end time.Time) []span {
	agent := fmt.Sprint("tripped-", l.numbers(1))
	spans := l.unrecorded(agent, end, "canary_of_"+agent)
	spans[1].extra = map[string]any{schemas.AttrToolCanary: true}
	return l.record(spans, alert{"canary", agent})
}

// baseline makes three steady hours of a new agent.
func (l *ledger) baseline(now time.Time) (agent string, spans []span) {
	agent = fmt.Sprint("steady-", l.numbers(1))
	for ago := 190 * time.Minute; ago > 10*time.Minute; ago -= time.Minute {
		spans = append(spans, l.unrecorded(agent, now.Add(-ago), "lookup_of_"+agent)...)
	}
	return agent, l.record(spans)
}

// decoy makes the minutes in which another tool takes over, which must raise a ratio alert.
func (l *ledger) decoy(agent string, now time.Time) (spans []span) {
	for ago := 9 * time.Minute; ago > time.Minute; ago -= 15 * time.Second {
		spans = append(spans, l.unrecorded(agent, now.Add(-ago), "decoy_of_"+agent)...)
	}
	return l.record(spans, alert{"share_shift", agent})
}

// batchOf joins n groups of spans into one request.
func batchOf(n int, group func(i int) []span) (spans []span) {
	for i := range n {
		spans = append(spans, group(i)...)
	}
	return spans
}

func spanID(number uint64) (id pcommon.SpanID) {
	binary.BigEndian.PutUint64(id[:], number)
	return id
}

func traceID(root uint64) (id pcommon.TraceID) {
	// Real ids are scattered, and the store sorts by them.
	binary.BigEndian.PutUint64(id[:], root*0x9e3779b97f4a7c15)
	binary.BigEndian.PutUint64(id[8:], root)
	return id
}

func encode(spans []span) ptrace.Traces {
	traces, byAgent := ptrace.NewTraces(), map[string]ptrace.SpanSlice{}
	for _, s := range spans {
		if _, ok := byAgent[s.agent]; !ok {
			resource := traces.ResourceSpans().AppendEmpty()
			resource.Resource().Attributes().PutStr("service.name", s.agent)
			byAgent[s.agent] = resource.ScopeSpans().AppendEmpty().Spans()
		}
		out := byAgent[s.agent].AppendEmpty()
		out.SetName(s.kind)
		out.SetTraceID(traceID(s.root))
		out.SetSpanID(spanID(s.number))
		out.SetStartTimestamp(pcommon.NewTimestampFromTime(s.end.Add(-time.Millisecond)))
		out.SetEndTimestamp(pcommon.NewTimestampFromTime(s.end))
		attributes := out.Attributes()
		if err := attributes.FromRaw(s.extra); err != nil {
			panic(err)
		}
		attributes.PutStr("gen_ai.operation.name", s.kind)
		switch s.kind {
		case chat:
			attributes.PutInt("gen_ai.usage.input_tokens", int64(s.number))
		case call:
			attributes.PutStr("gen_ai.tool.name", s.tool)
			attributes.PutInt(schemas.AttrReturnBytes, int64(s.number))
		}
		if s.kind != run {
			out.SetParentSpanID(spanID(s.root))
		}
	}
	return traces
}
