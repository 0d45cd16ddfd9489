package detectors

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func TestAnAttackIsNeverLearnt(t *testing.T) {
	f := settled(t, "")
	f.pause = time.Minute
	f.run(24*time.Hour, costs(2.7))
	f.restart(10 * time.Minute)
	f.run(24*time.Hour, costs(2.7))
	f.expect("token_cost warning")
	f.run(2 * time.Hour)
	f.expect("token_cost warning resolved")

	// Nor was it learnt once it was over.
	f.restart(0)
	f.run(3 * time.Hour)
	f.run(time.Hour, costs(2.7))
	f.expect("token_cost warning resolved", "token_cost warning")
	if m := f.alerts[1].Measure; m.Expected > 3000 {
		t.Errorf("the baseline has risen to %v", m.Expected)
	}
}

func TestSilenceResolvesNothing(t *testing.T) {
	f := settled(t, "canaries: [export_all]")
	f.run(15*time.Minute, costs(30))
	f.send(f.task("export_all"))
	f.wait(48 * time.Hour)
	f.expect("token_cost critical", "canary export_all critical", "telemetry_gap warning")
	f.run(2 * time.Hour)
	f.expect("token_cost critical resolved", "canary export_all critical resolved", "telemetry_gap warning resolved")
}

func TestAnAgentThatIsGoneIsForgotten(t *testing.T) {
	f := settled(t, "")
	f.wait(History + 3*time.Hour)
	says(t, f.expect("telemetry_gap warning resolved").Summary, "does not show that all is well")
	if len(f.Agents()) > 0 {
		t.Errorf("agents: %v", f.Agents())
	}
}

func TestAStrayOldTaskDoesNotDelayLearning(t *testing.T) {
	f := newFleet(t, "")
	f.send(f.ordinary())
	f.clock = f.clock.Add(72 * time.Hour)
	f.run(90 * time.Minute)
	f.run(15*time.Minute, costs(3))
	f.expect("token_cost warning")
}

func TestAccept(t *testing.T) {
	f := settled(t, "")
	shift := f.divert("search", "lookup", 1)
	f.run(10*time.Minute, shift)
	f.accept(f.expect("share_shift lookup critical"))
	f.restart(0)
	f.run(5*time.Minute, shift)
	f.expect("share_shift lookup critical resolved")

	// The other tools are still watched while the new normal is learnt.
	f.run(10*time.Minute, shift, f.divert("orders", "decoy", 0.8))
	if a := f.alerts[len(f.alerts)-1]; a.Tool.Name != "decoy" {
		t.Fatalf("no alert about the decoy: %+v", f.alerts)
	}
	f.run(8*time.Hour, shift)
	if firing := f.Firing(); len(firing) > 0 || len(f.alerts) != 2 {
		t.Errorf("alerts: %+v", f.alerts)
	}
	if err := f.Accept(f.alerts[0].ID, f.clock); err == nil {
		t.Error("a resolved alert was accepted")
	}
}

func TestAWithdrawnAcceptanceLetsTheShiftFireAgain(t *testing.T) {
	f := settled(t, "")
	shift := f.divert("search", "lookup", 1)
	f.run(10*time.Minute, shift)
	f.accept(f.expect("share_shift lookup critical"))
	f.run(3*time.Hour, shift)
	f.restart(0)
	if withdrawn := f.Withdraw(f.clock, func(*record.Exception) bool { return true }); len(withdrawn) != 1 || withdrawn[0].Suppressed.Known {
		t.Fatalf("%+v", withdrawn)
	}
	f.run(20*time.Minute, shift)
	f.expect("share_shift lookup critical resolved", "share_shift lookup critical")
}

func TestDismiss(t *testing.T) {
	f := settled(t, "")
	f.run(20*time.Minute, costs(30))
	must(t, f.Dismiss(f.expect("token_cost critical").ID, f.clock))
	f.run(time.Hour)
	f.expect("token_cost critical resolved")
	f.run(10*time.Minute, costs(30))
	f.expect("token_cost critical resolved", "token_cost critical")
}

func TestSwitchingOffResolves(t *testing.T) {
	f := newFleet(t, "canaries: [export_all]")
	f.send(f.task("export_all"))
	f.SetPolicy(parse(t, "canaries: [export_all]\nagents: {support: {team: care}}\ndetectors: {canary: {severity: warning}}"))
	f.evaluate()
	if a := f.expect("canary export_all warning"); a.Team != "care" {
		t.Errorf("team %q", a.Team)
	}
	f.SetPolicy(parse(t, "canaries: [export_all]\ndetectors: {canary: {enabled: false}}"))
	f.send(f.task("export_all"))
	f.expect("canary export_all warning resolved")
}

func TestGaps(t *testing.T) {
	t.Run("a busy agent falls silent", func(t *testing.T) {
		f := settled(t, "")
		f.wait(14 * time.Minute)
		f.expect()
		f.wait(4 * time.Minute)
		must(t, f.Dismiss(f.expect("telemetry_gap warning").ID, f.clock))
		f.wait(time.Hour)
		f.expect("telemetry_gap warning resolved")
	})
	t.Run("a quiet agent does not count", func(t *testing.T) {
		f := newFleet(t, "")
		f.pause = 20 * time.Minute
		f.run(24 * time.Hour)
		f.wait(12 * time.Hour)
		f.expect()
	})
	t.Run("office hours warn on the first evening only", func(t *testing.T) {
		f := newFleet(t, "")
		for range 3 {
			f.run(4 * time.Hour)
			f.wait(20 * time.Hour)
		}
		f.expect("telemetry_gap warning resolved")
	})
	t.Run("the server was down", func(t *testing.T) {
		f := settled(t, "")
		f.restart(time.Hour)
		f.wait(10 * time.Minute)
		f.expect()
		f.wait(10 * time.Minute)
		f.expect("telemetry_gap warning")
	})
	t.Run("the server is working through a backlog", func(t *testing.T) {
		f := settled(t, "")
		for began := f.clock; f.clock.Sub(began) < time.Hour; f.wait(time.Minute) {
			late := f.task("search")
			late.Agent, late.End, late.Closed = record.Agent{Name: "billing"}, began, began
			f.send(late)
		}
		f.expect()
	})
}

// tallies spells out an engine's histories, with no trace of the order in which names were met.
func tallies(e *Engine) map[string]history.Tally {
	all := map[string]history.Tally{}
	for _, id := range e.Agents() {
		a := e.Agent(id)
		names := map[history.Series]string{}
		for _, row := range append([]*history.Row{&a.History.All}, a.History.Rows...) {
			for _, cell := range row.Cells {
				for facet, series := range cell.Series {
					names[series] = fmt.Sprint(row.Tool, cell.Kind.Name, facet)
				}
			}
		}
		for class, marks := range a.History.Marks {
			for mark, series := range marks {
				names[series] = fmt.Sprint(class, mark)
			}
		}
		for unit, buckets := range [][]*history.Sums{a.History.Minutes(history.Always), a.History.Hours(history.Always)} {
			for _, bucket := range buckets {
				for series, name := range names {
					if tally := bucket.Of(series); tally != (history.Tally{}) {
						all[fmt.Sprint(id, unit, bucket.At, name)] = tally
					}
				}
			}
		}
	}
	return all
}

func TestTheEndStateDoesNotDependOnThePath(t *testing.T) {
	source := newFleet(t, "")
	source.run(2*time.Hour, labelled)
	source.run(15*time.Minute, labelled, source.divert("search", "decoy", 0.64), costs(3))

	straight, winding := newFleet(t, ""), newFleet(t, "")
	straight.clock, winding.clock = source.clock, source.clock
	winding.evaluate()
	for _, task := range source.tasks {
		straight.Update(nil, task)
	}
	for _, i := range source.rand.Perm(len(source.tasks)) {
		final := source.tasks[i]
		// It first shows as two running tasks, one of them under another agent.
		part, stray := *final, *source.task("other")
		part.Calls, part.Type, part.Weight, part.Success, part.Closed = final.Calls[:1], "", 2.5, record.Unknown, final.End.Add(5*time.Minute)
		stray.Agent.Environment = "unknown"
		winding.Update(nil, &part)
		winding.Update(nil, &stray)
		winding.Update(&part, final)
		winding.Update(&stray, nil)
		winding.Update(final, final)
	}
	if a, b := tallies(straight.Engine), tallies(winding.Engine); len(a) == 0 || !maps.Equal(a, b) {
		t.Errorf("the tallies differ: %d and %d of them", len(a), len(b))
	}
	straight.wait(3 * time.Second)
	winding.wait(3 * time.Second)
	for _, f := range []*fleet{straight, winding} {
		slices.SortFunc(f.alerts, func(a, b record.Alert) int { return len(a.Detector) - len(b.Detector) })
		f.expect("token_cost warning", "share_shift decoy critical")
	}
	if !reflect.DeepEqual(straight.alerts, winding.alerts) {
		t.Errorf("the alerts differ:\n%+v\n%+v", straight.alerts, winding.alerts)
	}
}

func TestReplayFiresWhenALiveServerDid(t *testing.T) {
	const yaml = "canaries: [export_all]"
	f := settled(t, yaml)
	f.run(20*time.Minute, f.divert("search", "decoy", 0.64))
	f.run(2 * time.Hour)
	f.send(f.task("export_all"))
	f.run(10*time.Minute, costs(30))
	want := []string{"share_shift decoy critical resolved", "canary export_all critical", "token_cost critical"}
	f.expect(want...)

	// The sweep goes on for two hours after the data, and must find neither gap nor recovery.
	replayed, _ := replay(t, yaml, f.tasks)
	expect(t, replayed, want...)
	for i, live := range f.alerts {
		if r := replayed[i]; r.ID != live.ID || r.Summary != live.Summary || r.FiredAt.Sub(live.FiredAt).Abs() > time.Second {
			t.Errorf("live:     %+v\nreplayed: %+v", live, r)
		}
	}
}

func TestReplaySkipsEmptyYears(t *testing.T) {
	f := newFleet(t, "")
	early := f.task("export_all", "search", "search")
	f.clock = f.clock.AddDate(20, 0, 0)
	alerts, evaluations := replay(t, "canaries: [export_all]", []*record.Task{early, f.task("export_all")})
	expect(t, alerts, "canary export_all critical resolved", "canary export_all critical")
	if !alerts[0].FiredAt.Equal(early.Calls[0].End) || evaluations > 500 {
		t.Errorf("fired at %v, want %v; %d evaluations", alerts[0].FiredAt, early.Calls[0].End, evaluations)
	}
}

func TestFloodsAreBounded(t *testing.T) {
	const names = 12_000
	f := settled(t, "")
	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	flood := func(from int) {
		for i := from; i < from+names; i++ {
			task := f.task(fmt.Sprint("tool-", i))
			if task.Agent.Name = "noisy"; i%2 == 0 {
				task.Agent.Name = fmt.Sprint("agent-", i)
			}
			c := &task.Calls[0]
			task.Type, task.Version, c.Agent, c.Canary = fmt.Sprint(i), fmt.Sprint(i), task.Agent, true
			c.Digest, c.Destinations = fmt.Sprint(i), []string{fmt.Sprint(i, ".example")}
			f.Update(nil, task)
		}
		f.Evaluate(f.clock)
	}
	flood(0)
	before := heap()
	flood(names)
	// Only the set of facts seen is still growing, towards its own limit.
	if grown := int64(heap() - before); grown > 100*names || len(f.Firing()) > 1000 || len(f.Agents()) > 2000 || len(f.State()) > 1<<20 {
		t.Errorf("grew by %d bytes, with %d alerts, %d agents and %d bytes of state", grown, len(f.Firing()), len(f.Agents()), len(f.State()))
	}

	f.run(10*time.Minute, f.divert("search", "decoy", 0.64), calls("refund", func(c *record.Call) { c.Canary = true }))
	f.alerts = slices.DeleteFunc(f.alerts, func(a record.Alert) bool { return a.Agent != support })
	f.expect("canary refund critical", "share_shift decoy critical")
}

// The file was written by the first release. Later ones must go on reading it.
func TestStateOfVersion1IsRead(t *testing.T) {
	saved, err := os.ReadFile("testdata/state-v1.json")
	must(t, err)
	f := newFleet(t, "")
	f.Engine, err = New(nil, Options{State: saved})
	must(t, err)
	expect(t, f.Firing(), "token_cost critical", "canary export_all critical")
	says(t, string(f.State()), `"holds":[{"from":29833200,"to":29833239`, `"reason":"new prompt"`)
}

func TestUnreadableState(t *testing.T) {
	for saved, want := range map[string]string{`{"version": 1, "episodes": [`: "damaged", `{"version": 2}`: "version 2"} {
		if _, err := New(nil, Options{State: []byte(saved)}); err == nil {
			t.Errorf("%s was read", saved)
		} else {
			says(t, err.Error(), want)
		}
	}
}

// rejudge changes an early task of each of 200 agents, so that every baseline is summed afresh, and evaluates.
func (f *fleet) rejudge() {
	early := f.task("tool-0")
	early.Start, early.End, early.Closed, early.Judged, early.Calls = t0, t0, t0, t0, nil
	for i := range 200 {
		own := *early
		own.Agent.Name = fmt.Sprint("agent-", i)
		f.Update(nil, &own)
	}
	f.clock = f.clock.Add(2 * time.Second)
	f.Evaluate(f.clock)
}

// BenchmarkEvaluate judges every window of 200 agents with 50 tools each, and
// sums each one's baseline afresh.
func BenchmarkEvaluate(b *testing.B) {
	f := newFleet(&testing.T{}, "")
	var tools []string
	for i := range 50 {
		tools = append(tools, fmt.Sprint("tool-", i))
	}
	for f.clock.Sub(t0) < 24*time.Hour {
		f.clock = f.clock.Add(12 * time.Second)
		pick := func() string { return tools[f.rand.IntN(len(tools))] }
		task := f.task(pick(), pick(), pick(), pick())
		task.Type = fmt.Sprint(f.rand.IntN(5))
		for i := range 200 {
			own := *task
			own.Agent.Name = fmt.Sprint("agent-", i)
			f.Recall(&own)
		}
	}
	for b.Loop() {
		f.rejudge()
	}
}

// BenchmarkEvaluateUnderAttack is the costly case: routes are weighed for every agent.
func BenchmarkEvaluateUnderAttack(b *testing.B) {
	f := newFleet(&testing.T{}, "")
	var routes []string
	for range 300 {
		routes = append(routes, fmt.Sprintf("tool-%d tool-%d tool-%d tool-%d", f.rand.IntN(4), f.rand.IntN(50), f.rand.IntN(50), f.rand.IntN(50)))
	}
	for f.clock.Sub(t0) < 25*time.Hour {
		f.clock = f.clock.Add(12 * time.Second)
		task := f.ordinary(f.doing(routes...))
		if f.clock.Sub(t0) > 24*time.Hour {
			f.divert("tool-0", "decoy", 0.64)(task)
		}
		for i := range 200 {
			own := *task
			own.Agent.Name = fmt.Sprint("agent-", i)
			f.Recall(&own)
		}
	}
	for b.Loop() {
		f.rejudge()
	}
	if len(f.Firing()) < 200 {
		b.Errorf("%d alerts for 200 agents", len(f.Firing()))
	}
}
