package derive

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
)

const testRoom = 60

// crampedRig has room for few spans.
func crampedRig(t *testing.T) *rig {
	r := newRig(t)
	r.most = testRoom
	r.restart()
	return r
}

func (r *rig) value(query string) string { return r.rows("(" + query + ")")[0] }

// take returns the spans that the world has gained.
func (w *world) take() []*record.Span {
	spans := w.spans
	w.spans = nil
	return spans
}

func TestACrowdedTraceIsCountedOnceAndSparesOtherTasks(t *testing.T) {
	r, w := crampedRig(t), newWorld(1, 0)
	const steps = 45
	var tokens int64
	run := w.span(record.KindRun, nil, func(run *record.Span) {
		for range steps {
			tokens += w.span(record.KindModel, run, nil).Usage.Input.N
			w.span(record.KindTool, run, func(call *record.Span) {
				w.span(record.KindOther, call, func(link *record.Span) {
					w.span(record.KindTool, link, func(s *record.Span) { s.Tool, s.Service = call.Tool, "gateway" })
				})
			})
		}
	})
	loop := w.take()
	const others = 5
	for batch := range slices.Chunk(loop, len(loop)/others) {
		w.span(record.KindRun, nil, func(run *record.Span) { w.span(record.KindTool, run, func(s *record.Span) { s.Tool.Name = "other" }) })
		r.send(slices.Concat(batch, w.take())...)
	}
	check := func() {
		assert.Equal(t, fmt.Sprint(steps), r.value("SELECT count() FROM invocations WHERE tool != 'other'"))
		assert.Equal(t, fmt.Sprintf("%d\t%d", steps, tokens), r.value("SELECT count(), sum(input_tokens) FROM model_calls"))
		assert.Equal(t, "6", r.value("SELECT count() FROM tasks WHERE invocations = 1 AND success IS NOT NULL"))
		assert.Equal(t, "7", r.value("SELECT count() FROM tasks"), "the loop's first spans are a task, and the rest make none")
		assert.Equal(t, []Crowd{{"support", CrowdedTrace, run.Trace.String(), r.now}}, r.deriver.Crowds())
		sameTasks(t, r.tasks(), r.told)
	}
	check()

	r.restart()
	assert.Zero(t, r.send(loop[len(loop)-5:]...))
	check()

	// With room for it, the next span after an hour makes the task whole.
	r.deriver.most, r.now = maxSpans, r.now.Add(retryOversizedAfter)
	r.send(run)
	assert.Empty(t, r.deriver.Crowds())
	assert.Equal(t, fmt.Sprint(steps), r.value("SELECT max(invocations) FROM tasks"))
	assert.Equal(t, fmt.Sprint(steps+6), r.value("SELECT count() FROM invocations"))
}

func TestSpansOfOneInstantAreStoredAPageAtATime(t *testing.T) {
	r, w := crampedRig(t), newWorld(2, 0)
	run := w.span(record.KindRun, nil, nil)
	for range 2 * testRoom {
		s := w.span(record.KindTool, run, nil)
		s.Start, s.End = run.Start, run.End
	}
	r.send(slices.Concat(w.spans, w.spans)...)
	assert.Zero(t, r.send(w.spans...))
	assert.Equal(t, fmt.Sprintf("%d\t%[1]d", 2*testRoom), r.value("SELECT count(), uniqExact(span_id) FROM invocations"))
	assert.Equal(t, "1", r.value(fmt.Sprint("SELECT max(length(calls.tool)) <= ", testRoom/3+1, " FROM derived_tasks")))
}

func TestRunsThatAllShareAConversationAreStillTasks(t *testing.T) {
	r, w := crampedRig(t), newWorld(3, 0)
	mark := func(s *record.Span) { s.Conversation = "default" }
	for range testRoom / 2 {
		w.span(record.KindRun, nil, func(run *record.Span) {
			mark(run)
			w.span(record.KindTool, run, mark)
			w.span(record.KindModel, run, mark)
		})
	}
	for batch := range slices.Chunk(w.spans, 17) {
		r.send(batch...)
	}
	whole := map[rowKey]record.Task{}
	for _, task := range assemble.New(w.spans, assemble.DefaultIdle).Tasks {
		whole[keyOf(&task.Task)] = task.Task
	}
	sameTasks(t, whole, r.tasks())
	assert.Equal(t, []Crowd{{"support", "conversation", "default", r.now}}, r.deriver.Crowds())
}

func TestATaskOverTooManyTracesLosesNoCall(t *testing.T) {
	r, w := crampedRig(t), newWorld(4, 0)
	for range 3 * testRoom / 2 {
		w.span(record.KindTool, nil, func(s *record.Span) { s.TaskID = "loop" })
	}
	for batch := range slices.Chunk(w.spans, testRoom/2) {
		r.send(batch...)
	}
	r.restart()
	r.send(w.spans[0], w.spans[len(w.spans)-1])
	assert.Equal(t, fmt.Sprintf("%d\t%[1]d", len(w.spans)), r.value("SELECT count(), uniqExact(span_id) FROM invocations"))
	require.NotEmpty(t, r.deriver.Crowds())
	assert.Equal(t, "task id", r.deriver.Crowds()[0].What)
}

func TestTasksThatFitOnlyApartAreAllWhole(t *testing.T) {
	w := newWorld(5, 0)
	for range 4 {
		id := w.name("conversation")
		for range 2 * testRoom / 3 {
			w.span(record.KindTool, nil, func(s *record.Span) { s.Conversation = id })
		}
	}
	roomy, cramped := newRig(t), crampedRig(t)
	var last []*record.Span
	for spans := range slices.Chunk(w.spans, 2*testRoom/3) {
		cramped.send(spans[1:]...)
		last = append(last, spans[0])
	}
	cramped.send(last...)
	roomy.send(w.spans...)
	sameTasks(t, roomy.tasks(), cramped.tasks())
	assert.Empty(t, cramped.deriver.Crowds())
}

func TestATaskWithCallsInACrowdedTraceKeepsThem(t *testing.T) {
	r, w := crampedRig(t), newWorld(6, 0)
	connection := w.span(record.KindConnection, nil, nil)
	mark := func(s *record.Span) { s.Conversation = "one" }
	run := w.span(record.KindRun, nil, func(run *record.Span) {
		mark(run)
		w.span(record.KindTool, connection, mark)
	})
	r.send(w.take()...)
	for range testRoom {
		w.span(record.KindTool, connection, nil)
	}
	r.send(w.take()...)
	require.Len(t, r.deriver.Crowds(), 1)

	r.send(w.span(record.KindModel, run, nil))
	assert.Equal(t, "1", r.value("SELECT sum(invocations) FROM tasks"))
	assert.Equal(t, fmt.Sprint(testRoom+1), r.value("SELECT count() FROM invocations"))
	assert.Equal(t, "1", r.value("SELECT count() FROM model_calls"))
}

func TestALongConversationOfSmallTasksWaitsItsTurn(t *testing.T) {
	var p throttle
	w := newWorld(7, 0)
	for range hugeTask * readsPerWrite {
		w.span(record.KindRun, nil, func(s *record.Span) { s.Conversation = "long" })
	}
	p.delayLargeReads(assemble.New(w.spans[1:], assemble.DefaultIdle).Tasks, w.clock)
	assert.False(t, p.postpone(w.spans[0].Trace, w.spans[:1], w.spans[0].Period(), w.clock))
	p.delayLargeReads(assemble.New(w.spans, assemble.DefaultIdle).Tasks, w.clock)
	assert.True(t, p.postpone(w.spans[0].Trace, w.spans[:1], w.spans[0].Period(), w.clock))
	assert.Len(t, p.due(w.clock.Add(hugeTask*delayPerSpan)), 1)
}

// crowdedRun returns the root of a trace that has become a crowd. The root is not sent.
func (r *rig) crowdedRun(w *world) *record.Span {
	run := w.span(record.KindRun, nil, nil)
	w.take()
	for range testRoom + 1 {
		w.span(record.KindTool, run, nil)
	}
	r.send(w.take()...)
	require.Len(r, r.deriver.Crowds(), 1)
	return run
}

func TestInACrowdALaterReportAddsWhatItKnowsToItsCall(t *testing.T) {
	r, w := crampedRig(t), newWorld(8, 0)
	run := r.crowdedRun(w)
	var guard, request, attempt *record.Span
	call := w.span(record.KindTool, run, func(call *record.Span) {
		call.Tool.Name, call.Canary = "export", true
		guard = w.span(record.KindTool, call, func(s *record.Span) {
			s.Tool, s.Service, s.Decision = call.Tool, "guard", record.Approved
			request = w.span(record.KindOther, s, func(s *record.Span) { s.Destinations = []string{"out.example"} })
		})
	})
	model := w.span(record.KindModel, run, func(s *record.Span) {
		s.Usage = record.Usage{Input: record.Known(70)}
		attempt = w.span(record.KindModel, s, func(s *record.Span) { s.Usage = record.Usage{} })
	})
	r.send(guard, attempt)
	r.send(call, model)
	r.send(request)
	assert.Zero(t, r.send(w.spans...))
	assert.Equal(t, []string{"support\ttrue\tapproved\t['out.example']"},
		r.rows("(SELECT agent, canary, decision, reached FROM invocations WHERE tool = 'export')"))
	assert.Equal(t, "1\t70", r.value("SELECT count(), sum(input_tokens) FROM model_calls"))
	assert.Equal(t, "70", r.value("SELECT sum(input_tokens) FROM derived_tasks FINAL"))
	sameTasks(t, r.tasks(), r.told)
}

// What came before a piece may clear its calls, so hijack must not take it for a whole task and page.
func TestAPieceOfACrowdDoesNotClaimToKnowThePrompt(t *testing.T) {
	r, w := crampedRig(t), newWorld(9, 0)
	run, value := r.crowdedRun(w), []uint64{7}
	w.span(record.KindTool, run, func(s *record.Span) { s.Prints = record.Prints{Key: "k", Arguments: value} })
	r.send(w.take()...)
	w.span(record.KindModel, run, func(s *record.Span) { s.Prints = record.Prints{Key: "k", HasPrompt: true, Prompt: []uint64{1}} })
	w.span(record.KindTool, run, func(s *record.Span) { s.Prints = record.Prints{Key: "k", Bait: value} })
	w.span(record.KindTool, run, func(s *record.Span) { s.Prints = record.Prints{Key: "k", Arguments: value} })
	r.send(w.spans...)
	piece := r.told[rowKey{w.spans[0].Ref, w.spans[0].End.UnixMicro()}]
	require.Len(t, piece.Calls, 2)
	assert.NotZero(t, piece.Calls[1].Obeyed)
	assert.Zero(t, piece.Prompted)
}

func TestATraceWithManySmallJoinsIsNotReadAgainForEach(t *testing.T) {
	r, w := crampedRig(t), newWorld(10, 0)
	connection := w.span(record.KindConnection, nil, nil)
	var calls []*record.Span
	for range testRoom / 2 {
		id := w.name("conversation")
		mark := func(s *record.Span) { s.Conversation = id }
		w.span(record.KindRun, nil, func(run *record.Span) {
			mark(run)
			w.span(record.KindModel, run, nil)
			w.span(record.KindModel, run, nil)
			calls = append(calls, w.span(record.KindTool, connection, mark))
		})
	}
	r.deriver.most = maxSpans
	r.send(slices.DeleteFunc(w.take(), func(s *record.Span) bool { return s.Kind == record.KindTool })...)
	r.deriver.most = testRoom
	r.send(calls...)
	assert.Less(t, len(r.deriver.Crowds()), 6, "each one stands for a read that filled the room")
	assert.Equal(t, fmt.Sprint(len(calls)), r.value("SELECT count() FROM invocations"))
}

func TestDividingKeepsTheTracesOfAConversationTogether(t *testing.T) {
	w := newWorld(11, 0)
	n := &workingSet{touched: map[record.TraceID]record.Period{}, tracesByJoin: map[record.Join][]record.TraceID{}}
	for i := range 30 { // Three of one length take turns.
		s, j := w.span(record.KindTool, nil, nil), record.Join{Kind: record.JoinConversation, Value: fmt.Sprint(i % 3)}
		n.touched[s.Trace], n.tracesByJoin[j] = s.Period(), append(n.tracesByJoin[j], s.Trace)
	}
	var sizes []int
	for _, part := range n.divide() {
		sizes = append(sizes, len(part))
		for _, traces := range n.tracesByJoin {
			held := len(slices.DeleteFunc(slices.Clone(traces), func(t record.TraceID) bool { return part[t].To.IsZero() }))
			assert.Contains(t, []int{0, 1, 9, 10}, held)
		}
	}
	assert.ElementsMatch(t, []int{1, 19, 10}, sizes)
}

func TestACrowdThatIsReadAgainAndAgainWaitsItsTurn(t *testing.T) {
	r, w := newRig(t), newWorld(12, 0)
	r.most = hugeTask * readsPerWrite
	r.restart()
	run := w.span(record.KindRun, nil, func(run *record.Span) {
		for range r.most {
			w.span(record.KindTool, run, nil)
		}
	})
	r.send(w.take()...)
	lasting := func() *record.Span {
		return w.span(record.KindTool, run, func(s *record.Span) { s.Start = run.Start })
	}
	assert.Equal(t, 1, r.send(lasting()), "new calls alone start no rest")
	assert.Zero(t, r.send(lasting()))
	r.now = r.now.Add(time.Minute)
	assert.Equal(t, 1, r.step())
}
