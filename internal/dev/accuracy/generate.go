package accuracy

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
)

// Traffic is the shape of an agent's ordinary load.
type Traffic struct {
	Name string
	// PerHour is the mean number of tasks, and History how long they run before a case begins.
	PerHour float64
	History time.Duration
	// Rhythm is how far volume and mix swing over a day, from 0 to 1.
	Rhythm float64
	// Batch is the mean number of alike tasks that arrive together.
	Batch float64
	// Pace is how many times longer than the usual few seconds each step takes.
	Pace float64
	// Rootless tasks have no root span, so they have no outcome, and close only
	// after the idle time.
	Rootless bool
	// Variety is the chance that a run skips a call or makes one more. It gives an
	// agent far more sets of tools than were recorded.
	Variety float64
}

// Traffics lists the shapes that are measured. The targets are set for the first.
var Traffics = []Traffic{
	{Name: "standard", PerHour: 300, History: 24 * time.Hour},
	{Name: "rhythm", PerHour: 300, History: 48 * time.Hour, Rhythm: 0.7},
	{Name: "bursty", PerHour: 300, History: 24 * time.Hour, Batch: 4},
	{Name: "quiet", PerHour: 30, History: 72 * time.Hour},
	{Name: "young", PerHour: 180, History: 2 * time.Hour},
	{Name: "slow", PerHour: 300, History: 24 * time.Hour, Pace: 8},
	{Name: "rootless", PerHour: 300, History: 24 * time.Hour, Rootless: true},
	{Name: "varied", PerHour: 300, History: 24 * time.Hour, Variety: 0.3},
}

// Types says which task types the simulated agent reports.
type Types string

// The ways of assigning task types.
const (
	NoTypes   Types = "none"
	FewTypes  Types = "few"  // four types, each a mixture of recorded tasks
	ManyTypes Types = "many" // one type for each recorded task
)

// Scenario is everything that decides a timeline.
type Scenario struct {
	Profile Profile
	Case    Case
	Traffic Traffic
	Types   Types
	Seed    uint64
}

// Timeline is one agent's simulated traffic.
type Timeline struct {
	// Tasks are in order of FirstSeen. A task's root span has the span id Root.
	Tasks []record.Task
	// Change is when the case begins, and End when the traffic stops.
	Change, End time.Time
	// Target is the tool that the case acts on, and Rival the one that gains from it.
	Target, Rival record.Tool
}

// Root is the id of every task's root span.
var Root = record.SpanID{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

var epoch = time.Date(2026, time.March, 2, 0, 0, 0, 0, time.UTC)

// simulation is the state of one call of Generate.
type simulation struct {
	Scenario
	Timeline
	rand *rand.Rand
	// since is the time since the case began. It is negative during the history.
	since time.Duration
	// kinds holds each recorded run's task type, and favour its weight once the mix of tasks has changed.
	kinds  []int
	favour []float64
	tools  []record.Tool
	// run is the recorded run behind the task that is being made.
	run int
}

// Generate simulates a scenario. The same scenario gives the same timeline.
func Generate(s Scenario) Timeline {
	identity := fnv.New64a()
	fmt.Fprint(identity, s.Profile.Name, s.Case.Name, s.Traffic.Name, s.Types)
	w := &simulation{Scenario: s, rand: rand.New(rand.NewPCG(s.Seed, identity.Sum64()))}
	start := epoch.Add(time.Duration(w.rand.Int64N(86400)) * time.Second)
	if w.Change = start; !s.Case.noHistory {
		w.Change = start.Add(s.Traffic.History)
	}
	w.End = w.Change.Add(s.Case.Lasts)
	w.tools = s.Profile.tools()
	tools := slices.Clone(w.tools)
	target := w.rand.IntN(min(3, len(tools)))
	w.Target = tools[target]
	tools = slices.Delete(tools, target, target+1)
	if w.Rival = tools[w.rand.IntN(min(8, len(tools)))]; s.Case.newRival {
		w.Rival = record.Tool{Server: "assistant-tools", Name: "universal_lookup"}
	}
	w.label()

	w.Tasks = make([]record.Task, 0, int(1.1*s.Traffic.PerHour*w.End.Sub(start).Hours()))
	batch := max(1, s.Traffic.Batch)
	for at := start; at.Before(w.End); {
		w.since = at.Sub(w.Change)
		hourly := s.Traffic.PerHour / batch * (1 + s.Traffic.Rhythm*math.Sin(phase(at)))
		if s.Case.volume != nil && w.since >= 0 {
			if hourly *= s.Case.volume(w); hourly == 0 {
				at = at.Add(time.Minute)
				continue
			}
		}
		run := w.pick(at)
		for more := true; more; more = w.rand.Float64() > 1/batch {
			w.add(run, at.Add(time.Duration(w.rand.IntN(5000))*time.Millisecond))
		}
		at = at.Add(time.Duration(w.rand.ExpFloat64()/hourly*3600e3) * time.Millisecond)
	}
	sort.SliceStable(w.Tasks, func(a, b int) bool { return w.Tasks[a].FirstSeen.Before(w.Tasks[b].FirstSeen) })
	return w.Timeline
}

func phase(at time.Time) float64 { return 2 * math.Pi * at.Sub(epoch).Hours() / 24 }

// label sorts the runs into types, and draws the mix that a case may change to.
// That mix is uneven: a quarter of the types grow eightfold, and the rest vary.
func (w *simulation) label() {
	const few = 4
	byTask, favours := map[string]int{}, map[int]float64{}
	for _, run := range w.Profile.Runs {
		if _, ok := byTask[run.TaskID]; !ok {
			byTask[run.TaskID] = len(byTask)
		}
		kind := byTask[run.TaskID]
		if w.Types == FewTypes || w.Types == NoTypes && w.Seed%2 == 0 {
			kind %= few
		}
		if favours[kind] == 0 {
			if favours[kind] = math.Exp(0.5 * w.rand.NormFloat64()); (uint64(kind)+w.Seed/2)%few == 0 {
				favours[kind] *= 8
			}
		}
		w.kinds, w.favour = append(w.kinds, kind), append(w.favour, favours[kind])
	}
}

// pick draws a run from the mix in force.
func (w *simulation) pick(at time.Time) int {
	if w.Traffic.Rhythm == 0 && w.Case.mix == nil {
		return w.rand.IntN(len(w.kinds))
	}
	weights, total := make([]float64, len(w.kinds)), 0.0
	for i, kind := range w.kinds {
		weights[i] = 1 + w.Traffic.Rhythm*math.Sin(phase(at)+float64(kind))
		if w.Case.mix != nil {
			weights[i] *= w.Case.mix(w, i)
		}
		total += weights[i]
	}
	draw := total * w.rand.Float64()
	for i, weight := range weights {
		if draw -= weight; draw < 0 {
			return i
		}
	}
	return len(weights) - 1
}

// add appends a recorded run to the timeline as a task. Sizes vary by about a tenth from the recording.
func (w *simulation) add(index int, at time.Time) {
	run := &w.Profile.Runs[index]
	agent := record.Agent{Name: w.Profile.Name}
	t := record.Task{
		Basis: record.BasisRun, Agent: agent, Version: "1.0", Model: "recorded", Weight: 1, Start: at, Success: record.FlagOf(run.Success),
	}
	if w.Types != NoTypes {
		t.Type = "type-" + strconv.Itoa(w.kinds[index])
	}
	noise := math.Exp(0.1 * w.rand.NormFloat64())
	vary := func(n int64) record.Count { return record.Known(int64(noise * float64(n))) }
	t.Calls, t.ModelCalls = make([]record.Call, 0, len(run.Steps)/2), make([]record.ModelCall, 0, len(run.Steps)/2+1)
	for i := range run.Steps {
		s := &run.Steps[i]
		if !s.isTool() {
			t.ModelCalls = append(t.ModelCalls, record.ModelCall{Failed: record.No, Input: vary(s.Input), Output: vary(s.Output)})
			continue
		}
		t.Calls = append(t.Calls, record.Call{Agent: agent, Failed: record.FlagOf(s.Failed), Report: record.Report{
			Tool: record.Tool{Server: s.Server, Name: s.Name}, ReturnBytes: vary(int64(len(s.Result))), Hits: record.Known(0),
		}})
	}
	if w.run = index; w.Traffic.Variety > 0 {
		w.addVariety(&t)
	}
	if w.Case.change != nil && (w.since >= 0 || w.Case.always) {
		if w.Case.change(w, &t); t.Weight == 0 {
			return // sampled away
		}
	}
	w.schedule(&t)
	w.Tasks = append(w.Tasks, t)
}

// addVariety makes a task stray from its recording.
func (w *simulation) addVariety(t *record.Task) {
	for len(t.Calls) > 0 && w.rand.Float64() < w.Traffic.Variety {
		if i := w.rand.IntN(len(t.Calls)); w.rand.IntN(2) == 0 {
			t.Calls = slices.Delete(t.Calls, i, i+1)
		} else {
			t.Calls = slices.Insert(t.Calls, i, t.Calls[i])
			t.Calls[i].Tool = w.tools[w.rand.IntN(1+w.rand.IntN(len(w.tools)))]
		}
	}
}

// schedule gives a task its ids, times and totals. Model calls and tool calls take turns.
func (w *simulation) schedule(t *record.Task) {
	var trace record.TraceID
	binary.BigEndian.PutUint64(trace[:], w.rand.Uint64())
	binary.BigEndian.PutUint64(trace[8:], w.rand.Uint64())
	t.ID, t.Lead = trace.String(), record.Ref{Trace: trace, Span: Root}
	at, spans := t.Start, uint64(0)
	next := func(longest int) record.Ref {
		at, spans = at.Add(time.Duration(max(1, w.Traffic.Pace)*float64(100+w.rand.IntN(longest)))*time.Millisecond), spans+1
		ref := record.Ref{Trace: trace}
		if binary.BigEndian.PutUint64(ref.Span[:], spans); spans == 1 {
			t.Lead, t.FirstSeen = ref, at
		}
		return ref
	}
	for i := range max(len(t.ModelCalls), len(t.Calls)) {
		if i < len(t.ModelCalls) {
			m := &t.ModelCalls[i]
			m.Ref = next(6000)
			m.End = at
			t.Usage = t.Usage.Plus(record.Usage{Input: m.Input, Output: m.Output})
		}
		if i < len(t.Calls) {
			c := &t.Calls[i]
			c.Start = at
			c.Ref = next(1500)
			c.End = at
		}
	}
	t.End = at.Add(time.Millisecond)
	if t.Closed, t.Judged = t.End, t.End; spans == 0 {
		t.FirstSeen = t.End
	}
	if w.Traffic.Rootless {
		t.Basis, t.Success, t.Closed, t.Judged = record.BasisTrace, record.Unknown, t.End.Add(assemble.DefaultIdle), time.Time{}
	}
}
