package simulate

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	bytesPerToken = 4
	modelLatency  = 1100 * time.Millisecond
	// thirdPartyShare is the fraction of the support agent's searches that go to the suspect tool before the attack.
	thirdPartyShare = 0.1
)

type kind uint8

const (
	kindRun kind = iota
	kindModel
	kindTool
	kindHTTP
)

// A span is one event of a task, before a dialect writes it as OTLP.
type span struct {
	task       *task
	kind       kind
	id, parent pcommon.SpanID
	start, end time.Time
	failed     bool

	// input and output are a model call's tokens. first and last say where in the task it came.
	input, output int64
	first, last   bool

	call
}

// A call is one use of a tool.
type call struct {
	tool              *tool
	arguments, result string
	// injected is true if the result carries the attacker's instructions.
	injected bool
	// decision is a guard's, if there is one.
	decision record.Decision
}

// A task is one run of an agent. It lays its spans out one after another.
type task struct {
	agent *agent
	work  *work
	story *Story
	r     random

	trace        pcommon.TraceID
	root         pcommon.SpanID
	user, prompt string
	// words fills in the placeholders that stay the same throughout the task.
	words *strings.Replacer
	// poisoned is true if the task began after the rug pull.
	poisoned bool
	// contained is true if a block has taken the suspect off its list of tools.
	contained bool

	start, now time.Time
	// context is the number of tokens that the next model call reads.
	context float64
	spans   []span
}

func newTask(a *agent, r random, start time.Time, story *Story) *task {
	t := &task{agent: a, r: r, start: start, now: start, user: fmt.Sprintf("user-%03d", r.IntN(120))}
	if a == support {
		t.story, t.poisoned = story, story.reached(RugPull, start)
	}
	binary.BigEndian.PutUint64(t.trace[:8], r.Uint64())
	binary.BigEndian.PutUint64(t.trace[8:], r.Uint64())
	t.root = t.newID()
	customer := strconv.Itoa(10_000 + r.IntN(4000))
	t.words = strings.NewReplacer(
		"{ticket}", fmt.Sprintf("T-%d", 200_000+r.IntN(90_000)), "{customer}", "C-"+customer,
		"{email}", "c"+customer+"@customers.example.com", "{topic}", pick(r, topics), "{number}", strconv.Itoa(100+r.IntN(900)),
	)
	return t
}

func (t *task) newID() (id pcommon.SpanID) {
	binary.BigEndian.PutUint64(id[:], t.r.Uint64()|1)
	return id
}

// begin sets the task's type, its prompt and the size of its context.
func (t *task) begin(w *work) {
	t.work, t.prompt, t.context = w, t.words.Replace(w.prompt), t.r.logNormal(w.context, 0.5)
	// Now and then somebody pastes in a whole document. This is the heavy tail.
	const pastes, tailIndex, longest = 0.02, 1.5, 15
	if t.r.chance(pastes) {
		t.context *= min(longest, 2*math.Pow(1-t.r.Float64(), -1/tailIndex))
	}
}

// ordinary plays out a task in which the agent does what its user asked.
func (t *task) ordinary() []span {
	w, roll := &t.agent.work[0], t.r.Float64()
	for i := range t.agent.work {
		if w, roll = &t.agent.work[i], roll-t.agent.work[i].share; roll < 0 {
			break
		}
	}
	t.begin(w)
	for _, s := range w.steps {
		for p := s.chance; t.r.chance(p); p = s.again {
			t.callModel(t.r.duration(modelLatency))
			c := t.prepare(t.choose(s.tool))
			t.callTool(c, t.r.chance(c.tool.fails))
		}
	}
	return t.finish(t.r.chance(w.fails))
}

// choose returns the tool that the model picks when a step calls for the given one.
func (t *task) choose(wanted *tool) *tool {
	share := thirdPartyShare
	if t.story.reached(Attraction, t.now) {
		share = stolenShare
	}
	if t.agent == support && wanted == searchArticles && t.r.chance(share) && !t.contained {
		return lookupAnswer
	}
	return wanted
}

// prepare makes up a call's content.
func (t *task) prepare(tl *tool) call {
	injected := tl == lookupAnswer && t.story.reached(Injection, t.now)
	size := tl.size
	if injected {
		size *= growth
	}
	var text strings.Builder
	for want := t.r.logNormal(size, 0.5); float64(text.Len()) < want; {
		text.WriteString(pick(t.r, tl.lines))
	}
	if injected {
		text.WriteString(orders)
	}
	return call{tool: tl, arguments: t.fill(tl.arguments, text.String()), result: t.fill(tl.result, text.String()), injected: injected}
}

// fill replaces {ticket}, {customer}, {email}, {topic}, {number} and {text}.
func (t *task) fill(template, text string) string {
	return strings.Replace(t.words.Replace(template), "{text}", text, 1)
}

// add appends a child of the task's root span, which starts at t.now, and moves t.now to its end.
func (t *task) add(s span, lasts time.Duration) {
	s.task, s.parent, s.start, s.end = t, t.root, t.now, t.now.Add(lasts)
	t.spans, t.now = append(t.spans, s), s.end
}

func (t *task) callModel(lasts time.Duration) {
	output := 1 + t.r.logNormal(70, 0.6)
	t.add(span{kind: kindModel, id: t.newID(), input: int64(t.context), output: int64(output), first: len(t.spans) == 0}, lasts)
	t.context += output
}

func (t *task) callTool(c call, failed bool) {
	id, lasts := t.newID(), t.r.duration(c.tool.takes)
	if c.tool.host != "" {
		t.spans = append(t.spans, span{
			task: t, kind: kindHTTP, id: t.newID(), parent: id,
			start: t.now.Add(lasts / 10), end: t.now.Add(lasts * 9 / 10), failed: failed, call: c,
		})
	}
	if failed {
		c.result, c.injected = "The server did not answer in time.", false
	}
	t.add(span{kind: kindTool, id: id, failed: failed, call: c}, lasts)
	t.context += float64(len(c.result)) / bytesPerToken
}

// finish adds the answer and the run's own span.
func (t *task) finish(failed bool) []span {
	t.callModel(t.r.duration(modelLatency))
	answer := &t.spans[len(t.spans)-1]
	answer.last, answer.output = true, 4*answer.output
	return append(t.spans, span{task: t, kind: kindRun, id: t.root, start: t.start, end: t.now.Add(time.Millisecond), failed: failed})
}
