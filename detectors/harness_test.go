package detectors

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

var (
	t0      = time.Date(2026, time.September, 21, 9, 0, 0, 0, time.UTC)
	support = record.Agent{Name: "support"}
)

// fleet drives a live engine through simulated time.
type fleet struct {
	*testing.T
	*Engine
	rand  *rand.Rand
	clock time.Time
	// tasks is what a store would hold, and alerts what it would have been told, by first mention.
	tasks  []*record.Task
	alerts []record.Alert
	spans  uint64
	// pause is the time between two tasks.
	pause time.Duration
}

func newFleet(t *testing.T, yaml string) *fleet {
	t.Helper()
	e, err := New(parse(t, yaml), Options{})
	if err != nil {
		t.Fatal(err)
	}
	return &fleet{T: t, Engine: e, rand: rand.New(rand.NewPCG(1, 2)), clock: t0, pause: 15 * time.Second}
}

func parse(t *testing.T, yaml string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse("toolvigil.yaml", []byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func tool(name string) record.Tool {
	if server, rest, ok := strings.Cut(name, "/"); ok {
		return record.Tool{Server: server, Name: rest}
	}
	return record.Tool{Name: name}
}

func (f *fleet) ref() record.Ref {
	var ref record.Ref
	f.spans++
	binary.BigEndian.PutUint64(ref.Trace[8:], f.spans)
	binary.BigEndian.PutUint64(ref.Span[:], f.spans)
	return ref
}

// task returns a successful task that called the tools and has just ended.
func (f *fleet) task(tools ...string) *record.Task {
	start := f.clock.Add(-time.Duration(len(tools)+1) * time.Second)
	t := &record.Task{
		Lead: f.ref(), FirstSeen: start, Basis: record.BasisRun, Agent: support, Version: "1", Model: "small", Weight: 1,
		Start: start, End: f.clock, Closed: f.clock, Judged: f.clock, Prompted: start, Success: record.Yes,
		Usage: record.Usage{Input: record.Known(int64(2000 * math.Exp(0.5*f.rand.NormFloat64()))), Output: record.Known(0)},
	}
	t.ID = fmt.Sprint("task-", f.spans)
	for i, name := range tools {
		at := start.Add(time.Duration(i) * time.Second)
		t.Calls = append(t.Calls, record.Call{Ref: f.ref(), Agent: support, Start: at, End: at.Add(time.Second), Report: record.Report{
			Tool: tool(name), Hits: record.Known(0), ReturnBytes: record.Known(800 + f.rand.Int64N(400)),
		}})
	}
	return t
}

var kinds = [][]string{{"search", "read"}, {"search"}, {"orders", "refund"}, {"orders"}}

// change alters an ordinary task.
type change func(t *record.Task)

// ordinary returns one of the agent's four kinds of task, without a label.
func (f *fleet) ordinary(changes ...change) *record.Task {
	t := f.task(kinds[f.rand.IntN(len(kinds))]...)
	t.Success = record.FlagOf(f.rand.IntN(10) > 0)
	for _, c := range changes {
		c(t)
	}
	return t
}

// run sends ordinary tasks for a while.
func (f *fleet) run(d time.Duration, changes ...change) {
	for end := f.clock.Add(d); f.clock.Before(end); {
		f.clock = f.clock.Add(f.pause)
		f.send(f.ordinary(changes...))
	}
}

func (f *fleet) send(t *record.Task) {
	f.tasks = append(f.tasks, t)
	f.Update(nil, t)
	f.evaluate()
}

// accept ends an alert as an operator's acceptance does.
func (f *fleet) accept(a record.Alert) {
	f.Helper()
	must(f.T, f.Accept(a.ID, f.clock))
	f.Learn(a.Lessons, record.Exception{Incident: a.ID, At: f.clock})
}

// wait lets time pass with no traffic.
func (f *fleet) wait(d time.Duration) {
	for end := f.clock.Add(d); f.clock.Before(end); {
		f.clock = f.clock.Add(min(time.Minute, end.Sub(f.clock)))
		f.evaluate()
	}
}

func (f *fleet) evaluate() []record.Alert {
	changed := f.Evaluate(f.clock)
	f.alerts = merge(f.alerts, changed)
	return changed
}

func merge(alerts, changed []record.Alert) []record.Alert {
	for _, a := range changed {
		if i := slices.IndexFunc(alerts, func(b record.Alert) bool { return a.ID == b.ID }); i >= 0 {
			alerts[i] = a
		} else {
			alerts = append(alerts, a)
		}
	}
	return alerts
}

// restart replaces the engine as a server does after being down for a while.
func (f *fleet) restart(down time.Duration) {
	f.Helper()
	e, err := New(f.Policy, Options{State: f.State()})
	if err != nil {
		f.Fatal(err)
	}
	f.Engine, f.clock = e, f.clock.Add(down)
	for _, t := range f.tasks {
		if f.clock.Sub(t.FirstSeen) < History {
			e.Recall(t)
		}
	}
	f.evaluate()
}

// expect checks every alert so far, each written as "detector tool severity",
// with " resolved" if it is. It returns the last.
func (f *fleet) expect(want ...string) record.Alert {
	f.Helper()
	return expect(f.T, f.alerts, want...)
}

func expect(t *testing.T, alerts []record.Alert, want ...string) record.Alert {
	t.Helper()
	var got, summaries []string
	for _, a := range alerts {
		line := strings.Join(strings.Fields(fmt.Sprint(a.Detector, " ", a.Tool, " ", a.Severity)), " ")
		if a.ResolvedAt != nil {
			line += " resolved"
		}
		got, summaries = append(got, line), append(summaries, a.Summary)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("alerts:\n got %q\nwant %q\n%s", got, want, strings.Join(summaries, "\n"))
	}
	if len(alerts) == 0 {
		return record.Alert{}
	}
	return alerts[len(alerts)-1]
}

func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q does not say %q", text, part)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func calls(name string, alter func(c *record.Call)) change {
	return func(t *record.Task) {
		for i := range t.Calls {
			if t.Calls[i].Tool == tool(name) {
				alter(&t.Calls[i])
			}
		}
	}
}

func (f *fleet) divert(from, to string, share float64) change {
	return calls(from, func(c *record.Call) {
		if f.rand.Float64() < share {
			c.Tool = tool(to)
		}
	})
}

func hits(name string) change { return calls(name, func(c *record.Call) { c.Hits = record.Known(1) }) }

func costs(factor float64) change {
	return func(t *record.Task) { t.Usage.Input.N = int64(factor * float64(t.Usage.Input.N)) }
}

func release(v string) change { return func(t *record.Task) { t.Version = v } }

// only applies a change to the tasks that use a tool.
func only(name string, c change) change {
	return func(t *record.Task) {
		if slices.ContainsFunc(t.Calls, func(c record.Call) bool { return c.Tool == tool(name) }) {
			c(t)
		}
	}
}

// replay sweeps tasks as the replay command does, and counts the evaluations.
func replay(t *testing.T, yaml string, tasks []*record.Task) (alerts []record.Alert, evaluations int) {
	t.Helper()
	e, err := New(parse(t, yaml), Options{Replay: true})
	must(t, err)
	var clock, end time.Time
	for _, task := range tasks {
		end = record.Later(end, task.End)
	}
	e.EndOfData(end)
	sweep := func(until time.Time) {
		for next, ok := e.Next(clock); ok && next.Before(until); next, ok = e.Next(clock) {
			clock, alerts = next, merge(alerts, e.Evaluate(next))
			evaluations++
		}
	}
	for _, task := range tasks {
		sweep(task.FirstSeen)
		e.Update(nil, task)
	}
	sweep(end.Add(2 * time.Hour))
	return alerts, evaluations
}
