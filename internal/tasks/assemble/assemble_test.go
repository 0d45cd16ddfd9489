package assemble

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

var epoch = time.Date(2026, 9, 22, 14, 0, 0, 0, time.UTC)

func at(seconds int) time.Time { return epoch.Add(time.Duration(seconds) * time.Second) }

type option func(*record.Span)

// span makes span number id of a trace, from one second to another.
func span(kind record.Kind, trace, id, parent byte, from, to int, options ...option) *record.Span {
	s := &record.Span{
		Ref: record.Ref{Trace: record.TraceID{trace}, Span: record.SpanID{id}}, Parent: record.SpanID{parent},
		Kind: kind, Start: at(from), End: at(to), Service: "support", Failed: record.No,
	}
	for _, o := range options {
		o(s)
	}
	return s
}

func named(tool string) option      { return func(s *record.Span) { s.Tool.Name = tool } }
func service(name string) option    { return func(s *record.Span) { s.Service = name } }
func conversation(id string) option { return func(s *record.Span) { s.Conversation = id } }
func stated(id string) option       { return func(s *record.Span) { s.TaskID = id } }
func callID(id string) option       { return func(s *record.Span) { s.CallID = id } }
func tokens(n int64) option         { return func(s *record.Span) { s.Usage.Input = record.Known(n) } }
func success(ok bool) option        { return func(s *record.Span) { s.Success = record.FlagOf(ok) } }
func failed(s *record.Span)         { s.Failed = record.Yes }
func logged(s *record.Span)         { s.Reporter = record.ReporterLog }
func flat(s *record.Span)           { s.Process = "p" }
func answer(s *record.Span)         { s.Finish = record.FinishAnswer }

func guarded(s *record.Span) { s.Service, s.Dialect, s.TaskID = "guard", "mcp", "run" }

func server(name string) option {
	return func(s *record.Span) { s.Service, s.Reporter = name, record.ReporterServer }
}

const (
	run, chain, step, model = record.KindRun, record.KindChain, record.KindStep, record.KindModel
	tool, echo, prompt      = record.KindTool, record.KindEcho, record.KindPrompt
	other, connection       = record.KindOther, record.KindConnection
)

// describe writes a task as "agent basis outcome tools models tokens".
func describe(t *Task) string {
	var tools []string
	for _, c := range t.Calls {
		tools = append(tools, c.Tool.Name)
	}
	input := "?"
	if t.Usage.Input.Known {
		input = fmt.Sprint(t.Usage.Input.N)
	}
	outcome := [...]string{"unknown", "failed", "ok"}[t.Success]
	return fmt.Sprintf("%s %s %s [%s] models=%d tokens=%s", t.Agent.Name, t.Basis, outcome, strings.Join(tools, " "), len(t.ModelCalls), input)
}

type spans = []*record.Span

func TestTasks(t *testing.T) {
	for name, c := range map[string]struct {
		spans spans
		want  []string
	}{
		"the run span repeats its children's tokens": {
			spans{span(run, 1, 1, 0, 0, 9, tokens(30)), span(model, 1, 2, 1, 0, 1, tokens(10)), span(model, 1, 3, 1, 2, 3, tokens(20))},
			[]string{"support run ok [] models=2 tokens=30"}},
		"only the runs have tokens": {
			spans{span(run, 1, 1, 0, 0, 9, tokens(30)), span(run, 1, 2, 1, 1, 8, tokens(20)), span(tool, 1, 3, 2, 2, 3, named("a"))},
			[]string{"support run ok [a] models=0 tokens=30"}},
		"a wrapper repeats its attempts' tokens": {
			spans{span(run, 1, 1, 0, 0, 9), span(model, 1, 2, 1, 0, 5, tokens(10)), span(model, 1, 3, 2, 0, 1, failed), span(model, 1, 4, 2, 2, 4)},
			[]string{"support run ok [] models=2 tokens=10"}},
		"a task can succeed after a tool error": {
			spans{span(run, 1, 1, 0, 0, 9), span(tool, 1, 2, 1, 1, 2, named("a"), failed), span(model, 1, 3, 1, 3, 4)},
			[]string{"support run ok [a] models=1 tokens=?"}},
		"the root stays unset when the last model call fails": {
			spans{span(run, 1, 1, 0, 0, 9), span(model, 1, 2, 1, 1, 2, failed)},
			[]string{"support run failed [] models=1 tokens=?"}},
		"the root is OK though the inner agent failed": {
			spans{span(run, 1, 1, 0, 0, 9), span(run, 1, 2, 1, 1, 8, failed), span(model, 1, 3, 2, 2, 3)},
			[]string{"support run failed [] models=1 tokens=?"}},
		"one trace serves three tasks": {
			spans{span(other, 1, 9, 0, 0, 30), span(run, 1, 1, 9, 0, 9), span(run, 1, 2, 9, 10, 19, failed), span(run, 1, 3, 9, 20, 29)},
			[]string{"support run ok [] models=0 tokens=?", "support run failed [] models=0 tokens=?", "support run ok [] models=0 tokens=?"}},
		"another service's run is its own task": {
			spans{span(run, 1, 1, 0, 0, 9), span(tool, 1, 2, 1, 1, 8, named("ask")), span(run, 1, 3, 2, 2, 7, service("expert")),
				span(tool, 1, 4, 3, 3, 4, named("ask"), service("expert"))},
			[]string{"expert run ok [ask] models=0 tokens=?", "support run ok [ask] models=0 tokens=?"}},
		"tools sit in the connection's trace, and one child has the conversation id": {
			spans{span(connection, 2, 9, 0, 0, 99),
				span(run, 1, 1, 0, 0, 9), span(model, 1, 2, 1, 0, 1, conversation("c")), span(tool, 2, 1, 9, 2, 3, named("a"), conversation("c")),
				span(run, 3, 1, 0, 10, 19, conversation("c")), span(tool, 2, 2, 9, 12, 13, named("b"), conversation("c"))},
			[]string{"support run ok [a] models=1 tokens=?", "support run ok [b] models=0 tokens=?"}},
		"a connection's calls with no id belong to no task": {
			spans{span(connection, 2, 9, 0, 0, 99), span(tool, 2, 1, 9, 2, 3, named("a")), span(tool, 2, 2, 9, 4, 5, named("b"))},
			[]string{"support none unknown [a] models=0 tokens=?", "support none unknown [b] models=0 tokens=?"}},
		"every span is its own trace": {
			spans{span(run, 1, 1, 0, 0, 9, flat), span(model, 2, 1, 0, 1, 2, flat), span(tool, 3, 1, 0, 3, 4, named("a"), flat),
				span(model, 4, 1, 0, 20, 21, flat)},
			[]string{"support run ok [a] models=1 tokens=?", "support none unknown [] models=1 tokens=?"}},
		"with no root, an idle gap ends a task and the outcome is unknown": {
			spans{span(model, 1, 2, 1, 0, 1), span(tool, 1, 3, 1, 2, 3, named("a")), span(model, 1, 4, 1, 400, 401, failed)},
			[]string{"support trace unknown [a] models=1 tokens=?", "support trace unknown [] models=1 tokens=?"}},
		"the root turns up": {
			spans{span(model, 1, 2, 1, 0, 1), span(tool, 1, 3, 1, 2, 3, named("a")), span(model, 1, 4, 1, 400, 401), span(run, 1, 1, 0, 0, 402)},
			[]string{"support run ok [a] models=2 tokens=?"}},
		"an inner chain is no finished task while its root is still to come": {
			spans{span(chain, 1, 2, 1, 0, 3), span(model, 1, 3, 2, 1, 2)},
			[]string{"support trace unknown [] models=1 tokens=?"}},
		"a chain under a request is a run": {
			spans{span(other, 1, 1, 0, 0, 9), span(chain, 1, 2, 1, 0, 3, failed), span(tool, 1, 3, 2, 1, 2, named("a"))},
			[]string{"support run failed [a] models=0 tokens=?"}},
		"a plain root span covers a hand-written loop": {
			spans{span(other, 1, 1, 0, 0, 900, failed), span(model, 1, 2, 1, 0, 1), span(tool, 1, 3, 1, 800, 801, named("a"))},
			[]string{"support trace failed [a] models=1 tokens=?"}},
		"each prompt opens a task": {
			spans{span(prompt, 1, 1, 0, 0, 0, conversation("c")), span(model, 1, 2, 0, 0, 1, conversation("c")),
				span(prompt, 1, 3, 0, 5, 5, conversation("c")), span(tool, 1, 4, 0, 6, 7, named("a"), conversation("c")),
				span(prompt, 1, 5, 0, 9, 9, conversation("c"))},
			[]string{"support prompt unknown [] models=1 tokens=?", "support prompt unknown [a] models=0 tokens=?"}},
		"a stated id spans traces, and an evaluator judges it later": {
			spans{span(run, 1, 1, 0, 0, 9, stated("t")), span(tool, 2, 1, 0, 1000, 1001, named("a"), stated("t")),
				span(step, 3, 1, 0, 7200, 7201, stated("t"), success(false), service("judge"))},
			[]string{"support stated failed [a] models=0 tokens=?"}},
		"two agents use the same stated id": {
			spans{span(run, 1, 1, 0, 0, 9, stated("t")), span(run, 2, 1, 0, 1, 10, stated("t"), service("billing"))},
			[]string{"support stated ok [] models=0 tokens=?", "billing stated ok [] models=0 tokens=?"}},
		"stated ids split one run": {
			spans{span(run, 1, 1, 0, 0, 9), span(tool, 1, 2, 1, 1, 2, named("a"), stated("x"), success(true)),
				span(tool, 1, 3, 1, 3, 4, named("b"), stated("y"))},
			[]string{"support stated ok [a] models=0 tokens=?", "support stated unknown [b] models=0 tokens=?"}},
		"history chains lone model calls until an answer": {
			spans{span(model, 1, 1, 0, 0, 2), span(tool, 1, 2, 1, 2, 2, named("a"), callID("x"), logged),
				span(model, 2, 1, 0, 3, 5, answer), span(echo, 2, 2, 1, 3, 3, callID("x"), logged),
				span(model, 3, 1, 0, 9, 11), span(echo, 3, 2, 1, 9, 9, callID("x"), logged),
				span(tool, 3, 3, 1, 11, 11, named("b"), callID("y"), logged)},
			[]string{"support trace unknown [a] models=2 tokens=?", "support trace unknown [b] models=1 tokens=?"}},
		"a log event and a span tell of the same calls": {
			spans{span(model, 1, 1, 0, 0, 1, stated("t")), span(model, 2, 1, 0, 0, 1, stated("t"), logged, tokens(5)),
				span(tool, 3, 1, 0, 2, 4, named("mcp_docs_a"), stated("t")), span(tool, 2, 2, 0, 3, 5, named("a"), stated("t"), logged)},
			[]string{"support stated unknown [a] models=1 tokens=5"}},
		"log events name the task that a run in their session does not": {
			spans{span(run, 1, 1, 0, 0, 9, conversation("c")), span(model, 1, 2, 1, 0, 2, tokens(5)),
				span(model, 2, 1, 0, 0, 2, conversation("c"), stated("t"), logged, tokens(5))},
			[]string{"support stated ok [] models=1 tokens=5"}},
		"a whole run parts the rootless turns around it": {
			spans{span(model, 1, 2, 1, 0, 1, conversation("c")), span(run, 2, 1, 0, 5, 9, conversation("c")),
				span(model, 3, 2, 1, 10, 11, conversation("c"))},
			[]string{"support conversation unknown [] models=1 tokens=?", "support run ok [] models=0 tokens=?",
				"support conversation unknown [] models=1 tokens=?"}},
		"a provider reuses call ids": {
			spans{span(run, 1, 1, 0, 0, 9), span(tool, 1, 2, 1, 1, 2, named("a"), callID("0")), span(tool, 1, 3, 1, 1, 2, named("a"), callID("0"))},
			[]string{"support run ok [a a] models=0 tokens=?"}},
		"a tool that calls another is two calls": {
			spans{span(run, 1, 1, 0, 0, 9), span(tool, 1, 2, 1, 1, 5, named("search")), span(tool, 1, 3, 2, 2, 3, named("web_search"))},
			[]string{"support run ok [web_search search] models=0 tokens=?"}},
		"the link between two reporters never arrives": {
			spans{span(run, 1, 1, 0, 0, 9), span(tool, 1, 2, 1, 1, 6, named("a")), span(tool, 1, 4, 3, 2, 5, named("a"), server("gateway"))},
			[]string{"support run ok [a] models=0 tokens=?"}},
		"a gateway alone sees calls but no tasks": {
			spans{span(other, 1, 1, 0, 0, 3), span(tool, 1, 2, 1, 1, 2, named("a"), server("gateway"))},
			[]string{"gateway none unknown [a] models=0 tokens=?"}},
		"the run's agent name stands in for an unknown service": {
			spans{span(run, 1, 1, 0, 0, 9, service("unknown_service:node"), func(s *record.Span) { s.AgentName = "helper" }),
				span(tool, 1, 2, 1, 1, 2, named("a"), service("unknown_service:node"))},
			[]string{"helper run ok [a] models=0 tokens=?"}},
		"parents that form a loop": {
			spans{span(tool, 1, 1, 2, 0, 3, named("a")), span(model, 1, 2, 1, 1, 2), span(step, 1, 3, 3, 1, 2)},
			[]string{"support trace unknown [a] models=1 tokens=?"}},
		"a guard's reports join a coding agent's by the call's id, and the rest stay its own": {spans{
			span(tool, 1, 1, 0, 0, 3, logged, stated("turn"), callID("a"), named("read")),
			span(tool, 1, 2, 0, 4, 7, logged, stated("turn"), callID("b")),
			span(tool, 2, 1, 0, 1, 2, guarded, callID("a"), named("read")),
			span(tool, 3, 1, 0, 5, 6, guarded, callID("b"), named("send")),
			span(tool, 4, 1, 0, 8, 9, guarded, callID("a"), named("another")),
			span(tool, 5, 1, 0, 100, 101, guarded, callID("a"), named("read")),
		}, []string{"support stated unknown [read send] models=0 tokens=?", "guard stated unknown [another read] models=0 tokens=?"}},
		"spans that have nothing to do with agents": {spans{span(other, 1, 1, 0, 0, 3), span(other, 1, 2, 1, 1, 2)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			tasks := New(c.spans, DefaultIdle).Tasks
			var got []string
			for _, task := range tasks {
				if !task.Empty {
					got = append(got, describe(task))
				}
			}
			assert.Equal(t, c.want, got)

			doubled := slices.Concat(c.spans, c.spans)
			rand.New(rand.NewPCG(1, 2)).Shuffle(len(doubled), func(i, j int) { doubled[i], doubled[j] = doubled[j], doubled[i] })
			assert.Equal(t, tasks, New(doubled, DefaultIdle).Tasks, "doubled and shuffled")
		})
	}
}

func only(t *testing.T, all ...*record.Span) *Task {
	t.Helper()
	tasks := New(all, DefaultIdle).Tasks
	require.Len(t, tasks, 1)
	return tasks[0]
}

func TestFrameworkGatewayAndServerAreOneCallWithTheBestOfEach(t *testing.T) {
	request := func(host string, bytes int64) option {
		return func(s *record.Span) { s.Destinations, s.ArgumentBytes = []string{host}, record.Known(bytes) }
	}
	task := only(t,
		span(run, 1, 1, 0, 0, 20),
		span(tool, 1, 2, 1, 1, 12, named("docs_search"), callID("c1"), func(s *record.Span) {
			s.Tool.Server, s.ReturnBytes, s.Hits = "gateway.internal", record.Known(1000), record.Known(0)
		}),
		span(other, 1, 3, 2, 2, 11, request("gateway.internal", 50)),
		span(tool, 1, 4, 3, 3, 10, named("docs_search"), server("gateway"), func(s *record.Span) {
			s.Tool.Server, s.ReturnBytes, s.Truncated, s.Hits = "docs", record.Known(9000), record.Yes, record.Known(2)
		}),
		span(other, 1, 5, 4, 4, 9, request("docs.internal", 50)),
		span(tool, 1, 6, 5, 5, 8, named("search"), server("docs-mcp"), failed, func(s *record.Span) { s.Tool.Server = "docs-mcp" }),
		span(other, 1, 7, 6, 6, 7, request("collect.example", 700)),
	)
	assert.Equal(t, []record.Call{{
		Ref: record.Ref{Trace: record.TraceID{1}, Span: record.SpanID{2}}, Agent: record.Agent{Name: "support"},
		Start: at(1), End: at(12), Failed: record.Yes,
		Report: record.Report{
			Tool: record.Tool{Server: "docs", Name: "search"}, CallID: "c1",
			ReturnBytes: record.Known(9000), Truncated: record.Yes, Hits: record.Known(2),
		},
		Reached: []string{"collect.example"}, SentBytes: record.Known(700),
	}}, task.Calls)
}

func TestWhenATaskClosesAndIsJudged(t *testing.T) {
	call := span(model, 1, 2, 1, 0, 10, stated("t"))
	open := only(t, call)
	assert.Equal(t, at(10).Add(DefaultIdle), open.Closed)
	assert.True(t, open.Judged.IsZero())

	root := span(run, 1, 1, 0, 0, 20)
	assert.Equal(t, at(20), only(t, call, root).Closed)

	judged := only(t, call, root, span(step, 2, 1, 0, 3600, 3601, stated("t"), success(false)))
	assert.Equal(t, []time.Time{at(20), at(20), at(3601)}, []time.Time{judged.End, judged.Closed, judged.Judged})
}

func TestATaskKeepsItsIDWhenTheRootArrives(t *testing.T) {
	call := span(tool, 1, 2, 1, 0, 10, named("a"))
	before, after := only(t, call), only(t, call, span(run, 1, 1, 0, 0, 20))
	assert.Equal(t, call.Trace.String(), before.ID)
	assert.Equal(t, before.ID, after.ID)
	assert.Equal(t, before.Lead, after.Lead, "so that its row is replaced and leaves no tombstone")
}

func TestACallIsLinkedToTheDefinitionThatTheModelWasLastShown(t *testing.T) {
	shows := func(digest string) option {
		return func(s *record.Span) {
			s.Toolset = &record.Toolset{ID: digest, Definitions: []record.Definition{{Tool: record.Tool{Name: "a"}, Digest: digest}}}
		}
	}
	task := only(t, span(run, 1, 1, 0, 0, 20),
		span(model, 1, 2, 1, 0, 1, shows("v1")), span(tool, 1, 3, 1, 2, 3, named("a")),
		span(model, 1, 4, 1, 4, 5, shows("v2")), span(tool, 1, 5, 1, 6, 7, named("a")), span(tool, 1, 6, 1, 8, 9, named("b")),
		span(model, 1, 7, 1, 10, 11, shows("v2")))
	assert.Equal(t, []string{"v1", "v2", ""}, []string{task.Calls[0].Digest, task.Calls[1].Digest, task.Calls[2].Digest})
	assert.Len(t, task.Sightings, 2)
}

func TestFingerprintsUnderTwoKeysShowAsMixed(t *testing.T) {
	key := func(id string) option { return func(s *record.Span) { s.Prints.Key = id } }
	assert.Equal(t, record.MixedKeys, only(t, span(run, 1, 1, 0, 0, 9, key("a")), span(tool, 1, 2, 1, 1, 2, key("b"))).Key)
}

func BenchmarkATaskOf100000Spans(b *testing.B) {
	all := spans{span(run, 1, 1, 0, 0, 200_000)}
	for i := range 100_000 {
		s := span([]record.Kind{model, tool}[i%2], 1, 2, 1, 2*i, 2*i+1, named("a"))
		s.Span = record.SpanID{2, byte(i), byte(i >> 8), byte(i >> 16)}
		all = append(all, s)
	}
	for b.Loop() {
		New(all, DefaultIdle)
	}
}
