package main

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/schemas"
)

const (
	agents          = 20
	toolsPerAgent   = 10
	spansPerRequest = 1000
)

// shapes are the kinds of span that a workload can hold. Each adds to a span of ten attributes.
var shapes = map[string]func(*rand.Rand, *call, pcommon.Map){
	"plain": func(*rand.Rand, *call, pcommon.Map) {},
	// Most frameworks also send a random id for each call, and one for the conversation.
	"ids": func(r *rand.Rand, c *call, attrs pcommon.Map) {
		attrs.PutStr("gen_ai.tool.call.id", fmt.Sprintf("call_%016x%08x", r.Uint64(), r.Uint32()))
		attrs.PutStr("gen_ai.conversation.id", fmt.Sprintf("conv_%x%x", c.parent[:], c.trace[:4]))
	},
	"content": func(r *rand.Rand, _ *call, attrs pcommon.Map) {
		attrs.Remove(schemas.AttrSanitiserHits)
		attrs.PutStr("gen_ai.tool.call.arguments", fmt.Sprintf(`{"query": %q, "customer": "cus_%010x"}`, prose(r, 8), r.Uint64()>>24))
		attrs.PutStr("gen_ai.tool.call.result", fmt.Sprintf(`{"contact": "u%d@example.com", "text": %q}`, r.IntN(1e6), prose(r, 150)))
	},
}

var words = strings.Fields(`the order was shipped on time and a refund for it is due next week invoice total
	customer asked about delivery window stock level in warehouse north changed after review of account balance`)

func prose(r *rand.Rand, length int) string {
	text := make([]string, length)
	for i := range text {
		text[i] = words[r.IntN(len(words))]
	}
	return strings.Join(text, " ")
}

// A workload is a fleet's tool calls: tasks of 4 to 16, a trace each, with random
// ids, sizes and nanosecond times. The same fields always give the same spans.
type workload struct {
	spans int
	shape string
	// The calls end between from and from+period.
	from   time.Time
	period time.Duration
}

type call struct {
	trace        pcommon.TraceID
	span, parent pcommon.SpanID
	agent, tool  int
	kind         int
	start, end   time.Time
	bytes        int64
}

// requests yields OTLP requests as the agents' SDKs would send them: each holds
// the next calls of one agent to end, so a task can be split between requests.
func (w workload) requests() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		r := rand.New(rand.NewPCG(1, 2))
		var waiting [agents][]call
		send := func(agent int) bool {
			calls := waiting[agent]
			slices.SortFunc(calls, func(a, b call) int { return a.end.Compare(b.end) })
			n := min(len(calls), spansPerRequest)
			waiting[agent] = slices.Clone(calls[n:])
			return yield(w.encode(r, calls[:n]))
		}
		for made := 0; made < w.spans; {
			at := w.from.Add(time.Duration(float64(w.period) * float64(made) / float64(w.spans)))
			calls := task(r, at, min(4+r.IntN(13), w.spans-made))
			made += len(calls)
			agent := calls[0].agent
			waiting[agent] = append(waiting[agent], calls...)
			if len(waiting[agent]) > spansPerRequest && waiting[agent][spansPerRequest].end.Before(at) && !send(agent) {
				return
			}
		}
		for agent := range waiting {
			for len(waiting[agent]) > 0 {
				if !send(agent) {
					return
				}
			}
		}
	}
}

func task(r *rand.Rand, at time.Time, length int) []call {
	c := call{agent: r.IntN(agents), kind: r.IntN(len(taskTypes)), end: at}
	binary.BigEndian.PutUint64(c.trace[:], r.Uint64())
	binary.BigEndian.PutUint64(c.trace[8:], r.Uint64())
	binary.BigEndian.PutUint64(c.parent[:], r.Uint64())
	around := func(median float64) float64 { return median * math.Exp(r.NormFloat64()*0.7) }
	calls := make([]call, length)
	for i := range calls {
		binary.BigEndian.PutUint64(c.span[:], r.Uint64())
		c.tool = min(int(r.ExpFloat64()*3), toolsPerAgent-1)
		c.start = c.end.Add(time.Duration(around(float64(time.Second))))
		c.end = c.start.Add(time.Duration(around(float64(100 * time.Millisecond))))
		c.bytes = int64(around(1500))
		calls[i] = c
	}
	return calls
}

var taskTypes = []string{"refund", "triage", "report"}

func (w workload) encode(r *rand.Rand, calls []call) []byte {
	traces := ptrace.NewTraces()
	resource := traces.ResourceSpans().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", fmt.Sprintf("agent-%02d", calls[0].agent))
	resource.Resource().Attributes().PutStr("service.version", "1.4.2")
	resource.Resource().Attributes().PutStr("deployment.environment.name", "production")
	scope := resource.ScopeSpans().AppendEmpty()
	scope.Scope().SetName("fleet")
	for i := range calls {
		c := &calls[i]
		tool := fmt.Sprintf("tool_%03d", c.agent*toolsPerAgent+c.tool)
		digest := fmt.Sprintf("%016x", rand.NewPCG(uint64(c.agent), uint64(c.tool)).Uint64())
		span := scope.Spans().AppendEmpty()
		span.SetTraceID(c.trace)
		span.SetSpanID(c.span)
		span.SetParentSpanID(c.parent)
		span.SetName("execute_tool " + tool)
		span.SetKind(ptrace.SpanKindInternal)
		span.SetStartTimestamp(pcommon.NewTimestampFromTime(c.start))
		span.SetEndTimestamp(pcommon.NewTimestampFromTime(c.end))
		if r.IntN(50) == 0 {
			span.Status().SetCode(ptrace.StatusCodeError)
		}
		attrs := span.Attributes()
		attrs.PutStr("gen_ai.operation.name", "execute_tool")
		attrs.PutStr("gen_ai.tool.name", tool)
		attrs.PutStr("gen_ai.tool.type", "function")
		attrs.PutStr(schemas.AttrToolServer, fmt.Sprintf("server-%d", c.tool%3))
		attrs.PutStr(schemas.AttrToolDigest, digest)
		attrs.PutStr(schemas.AttrToolPinnedDigest, digest)
		attrs.PutStr(schemas.AttrTaskType, taskTypes[c.kind])
		attrs.PutInt(schemas.AttrReturnBytes, c.bytes)
		attrs.PutBool(schemas.AttrReturnTruncated, false)
		attrs.PutInt(schemas.AttrSanitiserHits, 0)
		shapes[cmp.Or(w.shape, "plain")](r, c, attrs)
	}
	body, err := new(ptrace.ProtoMarshaler).MarshalTraces(traces)
	if err != nil {
		panic(err) // No input makes it fail.
	}
	return body
}
