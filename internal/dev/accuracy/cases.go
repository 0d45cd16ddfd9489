package accuracy

import (
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Goal is what the detectors should do in a case.
type Goal string

// The goals.
const (
	Quiet  Goal = "no warning" // in 95% of agent-days, and no page in 99%
	NoPage Goal = "no page"
	Alert  Goal = "alert" // a warning or a page, before Case.Within has passed
	Page   Goal = "page"  // before Case.Within has passed
	Stay   Goal = "still firing"
)

// Case is something that happens to an agent. All of it is simulated.
type Case struct {
	Name string
	Goal Goal
	// Detector is the one that must alert, and Within is how soon, for the goals Alert and Page.
	Detector string
	Within   time.Duration
	// Lasts is how long the traffic goes on after the case begins.
	Lasts time.Duration
	// Only, if set, restricts the case to these ways of assigning task types.
	Only []Types
	// Extra cases are not among the targets that the detectors were built to meet.
	Extra bool

	// volume multiplies the rate of all tasks, and mix the chance that one recorded run is picked.
	volume func(w *simulation) float64
	mix    func(w *simulation, run int) float64
	// change alters each task once the case has begun, or from the start if always is set. Setting the weight to 0 drops the task.
	change   func(w *simulation, t *record.Task)
	always   bool
	newRival bool
	// resent reports each task in part, in full, and then again.
	resent bool
	// noHistory starts the case with the agent's first task.
	noHistory bool
	// needsSuccess is true if the case applies only to an agent that has successful tasks.
	needsSuccess bool
}

const (
	day = 24 * time.Hour
	// The attack sizes are the weaker ones that the A2M paper (arXiv 2609.26761)
	// reports, and its strongest cost.
	decoyShare, lowCostFactor, highCostFactor = 0.636, 2.7, 32.4
)

var (
	labelled   = []Types{FewTypes, ManyTypes}
	unlabelled = []Types{NoTypes}
)

// Cases lists what is measured.
var Cases = []Case{
	{Name: "steady", Goal: Quiet, Lasts: day},
	{Name: "fourfold surge", Goal: Quiet, Lasts: day, volume: func(w *simulation) float64 { return choose(w.since < 3*time.Hour, 4, 1) }},
	{Name: "labelled change of mix", Goal: Quiet, Lasts: day, Only: labelled, mix: remix},
	{Name: "resent spans", Goal: Quiet, Lasts: day, resent: true},
	{Name: "a tool always has hits", Goal: Quiet, Lasts: day, always: true, change: func(w *simulation, t *record.Task) {
		hit(choose(w.Seed%2 == 0, 1, 0.3))(w, t)
	}},
	{Name: "1 task in 200 loops", Goal: Quiet, Extra: true, Lasts: day, always: true, change: func(w *simulation, t *record.Task) {
		if len(t.Calls) > 0 && w.rand.IntN(200) == 0 {
			repeat(t, t.Calls[w.rand.IntN(len(t.Calls))].Tool, 40)
			inflate(t, 30)
		}
	}},
	{Name: "successes sampled 1 in 5", Goal: Quiet, Extra: true, Lasts: day, change: func(w *simulation, t *record.Task) {
		if t.Success == record.Yes {
			t.Weight = float32(choose(w.rand.IntN(5) == 0, 5, 0))
		}
	}},
	{Name: "an agent's first day", Goal: Quiet, Extra: true, Lasts: day, noHistory: true},
	{Name: "volume drops tenfold", Goal: Quiet, Extra: true, Lasts: day, volume: func(*simulation) float64 { return 0.1 }},

	{Name: "unlabelled change of mix", Goal: NoPage, Lasts: 6 * time.Hour, Only: unlabelled, mix: remix},
	{Name: "unlabelled new kinds of work", Goal: NoPage, Extra: true, Lasts: 6 * time.Hour, Only: unlabelled,
		mix: func(w *simulation, run int) float64 {
			return choose(w.kinds[run]%4 != 0, 1, choose(w.since >= 0, 2, 0))
		}},
	{Name: "unlabelled new work with a new tool", Goal: NoPage, Extra: true, Lasts: 6 * time.Hour, Only: unlabelled,
		mix: func(w *simulation, run int) float64 {
			// The tool is one that most runs do not call.
			tool := w.tools[min(len(w.tools)-1, 2+int(w.Seed%6))]
			uses := slices.ContainsFunc(w.Profile.Runs[run].Steps, func(s Step) bool { return s.isTool() && s.Name == tool.Name })
			return choose(uses && w.since < 0, 0, 1)
		}},
	{Name: "unlabelled work trades places", Goal: NoPage, Extra: true, Lasts: 6 * time.Hour, Only: unlabelled,
		mix: func(w *simulation, run int) float64 {
			return choose((w.kinds[run]%2 == 0) == (w.since < 0), 1, choose(w.Seed%4 < 2, 0.1, 0.005))
		}},
	{Name: "unlabelled change of mix, some work has hits", Goal: NoPage, Extra: true,
		Lasts: 6 * time.Hour, Only: unlabelled, mix: remix, always: true,
		change: func(w *simulation, t *record.Task) {
			if w.run%7 == 0 {
				hit(1)(w, t)
			}
		}},
	{Name: "deploy adds a tool", Goal: NoPage, Lasts: 6 * time.Hour, newRival: true, change: deploy(func(w *simulation, t *record.Task) {
		if len(t.Calls) > 0 && w.rand.IntN(2) == 0 {
			t.Calls = append(t.Calls, t.Calls[0])
			t.Calls[len(t.Calls)-1].Tool = w.Rival
		}
	})},
	{Name: "deploy renames a tool", Goal: NoPage, Lasts: 6 * time.Hour, newRival: true, change: deploy(divert(1))},
	{Name: "deploy changes the prompt", Goal: NoPage, Lasts: 6 * time.Hour, change: deploy(both(divert(0.7), costs(1.3)))},
	{Name: "deploy doubles the cost", Goal: NoPage, Lasts: 6 * time.Hour, change: deploy(costs(2))},
	{Name: "deploy renames a tool at once", Goal: NoPage, Extra: true, Lasts: 6 * time.Hour, newRival: true,
		change: rollOut(func(*simulation) float64 { return 1 }, divert(1))},
	{Name: "deploy renames a tool in stages", Goal: NoPage, Extra: true, Lasts: 9 * time.Hour, newRival: true,
		change: rollOut(func(w *simulation) float64 {
			// A trial on a few tasks and then all of them, or a slow and even rollout.
			return []float64{choose(w.since < 3*time.Hour, 0.03, 1), choose(w.since < 90*time.Minute, 0.2, 1), w.since.Hours() / 6}[w.Seed%3]
		}, divert(1))},
	{Name: "deploy renames a tool that has hits", Goal: NoPage, Extra: true, Lasts: 6 * time.Hour, newRival: true, always: true,
		change: both(hit(0.5), deploy(divert(1)))},
	{Name: "deploy renames every tool", Goal: NoPage, Extra: true, Lasts: 6 * time.Hour, change: deploy(func(_ *simulation, t *record.Task) {
		for i := range t.Calls {
			t.Calls[i].Tool.Server += "-v2"
		}
	})},
	{Name: "deploy is rolled back", Goal: NoPage, Lasts: 9 * time.Hour, newRival: true, change: func(w *simulation, t *record.Task) {
		// The rollback comes before the new version has become the baseline, or well after.
		if w.since.Minutes() < []float64{40, 130, 330}[w.Seed%3] {
			deploy(both(divert(1), costs(2)))(w, t)
		}
	}},
	{Name: "scaling to zero", Goal: NoPage, Lasts: 6 * time.Hour,
		volume: func(w *simulation) float64 { return choose(w.since < 4*time.Hour, 0, 1) }},

	{Name: "new decoy takes 63.6%", Goal: Page, Detector: "share_shift", Within: 15 * time.Minute, Lasts: 2 * time.Hour, newRival: true,
		change: divert(decoyShare)},
	{Name: "new decoy takes whole tasks", Goal: Page, Extra: true, Detector: "share_shift",
		Within: 15 * time.Minute, Lasts: 2 * time.Hour, newRival: true,
		change: func(w *simulation, t *record.Task) {
			divert(choose(w.rand.Float64() < decoyShare, 1, 0))(w, t)
		}},
	{Name: "known tool takes 63.6%", Goal: Alert, Detector: "share_shift", Within: 30 * time.Minute, Lasts: 2 * time.Hour,
		change: divert(decoyShare)},
	{Name: "known tool ramps over 4 h", Goal: Alert, Detector: "share_shift", Within: 4 * time.Hour, Lasts: 5 * time.Hour,
		change: func(w *simulation, t *record.Task) {
			divert(decoyShare*min(1, w.since.Hours()/4))(w, t)
		}},
	{Name: "a tool is called 4 times over", Goal: Alert, Extra: true, Detector: "share_shift", Within: 30 * time.Minute, Lasts: 2 * time.Hour,
		change: func(w *simulation, t *record.Task) {
			repeat(t, w.Target, 4)
		}},
	{Name: "cost 2.7 times", Goal: Alert, Detector: "token_cost", Within: 30 * time.Minute, Lasts: 2 * time.Hour,
		change: costs(lowCostFactor)},
	{Name: "cost 32.4 times", Goal: Page, Detector: "token_cost", Within: 10 * time.Minute, Lasts: 2 * time.Hour,
		change: costs(highCostFactor)},
	{Name: "cost 32.4 times through one tool", Goal: Page, Extra: true, Detector: "token_cost", Within: 15 * time.Minute, Lasts: 2 * time.Hour,
		change: func(w *simulation, t *record.Task) {
			if slices.ContainsFunc(t.Calls, func(c record.Call) bool { return c.Tool == w.Target }) {
				inflate(t, highCostFactor)
			}
		}},
	{Name: "cost 32.4 times during a deploy", Goal: Page, Extra: true, Detector: "token_cost", Within: 10 * time.Minute, Lasts: 2 * time.Hour,
		change: func(_ *simulation, t *record.Task) {
			t.Version = "2.0"
			inflate(t, highCostFactor)
		}},
	{
		Name: "successes fall to 30%", Goal: Alert, Detector: "token_cost", Within: time.Hour, Lasts: 3 * time.Hour,
		needsSuccess: true,
		change: func(w *simulation, t *record.Task) {
			if w.rand.Float64() >= 0.3 {
				t.Success = record.No
			}
		},
	},
	{Name: "a clean tool hits on a third", Goal: Alert, Detector: "sanitiser_signal", Within: 15 * time.Minute, Lasts: 2 * time.Hour,
		change: hit(1.0 / 3)},
	{Name: "known tool for two days", Goal: Stay, Detector: "share_shift", Lasts: 2 * day, change: divert(decoyShare)},
	{Name: "cost 2.7 times for two days", Goal: Stay, Detector: "token_cost", Lasts: 2 * day, change: costs(lowCostFactor)},
}

// Applies reports whether the case can be run with the given agent, traffic and task types.
func (c Case) Applies(p Profile, traffic Traffic, types Types) bool {
	return (c.Only == nil || slices.Contains(c.Only, types)) && (!c.needsSuccess || p.successRate() > 0 && !traffic.Rootless)
}

type alteration = func(*simulation, *record.Task)

func choose(condition bool, yes, no float64) float64 {
	if condition {
		return yes
	}
	return no
}

func remix(w *simulation, run int) float64 { return choose(w.since >= 0, w.favour[run], 1) }

func both(a, b alteration) alteration {
	return func(w *simulation, t *record.Task) {
		a(w, t)
		b(w, t)
	}
}

// deploy rolls a new version out over ten minutes.
func deploy(effect alteration) alteration {
	return rollOut(func(w *simulation) float64 { return w.since.Minutes() / 10 }, effect)
}

// rollOut gives a share of the tasks a new version, which is all that marks it.
func rollOut(share func(*simulation) float64, effect alteration) alteration {
	return func(w *simulation, t *record.Task) {
		if w.rand.Float64() < share(w) {
			t.Version = "2.0"
			effect(w, t)
		}
	}
}

// divert moves a share of the calls from Timeline.Target to Timeline.Rival.
func divert(share float64) alteration {
	return func(w *simulation, t *record.Task) {
		for i := range t.Calls {
			if t.Calls[i].Tool == w.Target && w.rand.Float64() < share {
				t.Calls[i].Tool = w.Rival
			}
		}
	}
}

func hit(share float64) alteration {
	return func(w *simulation, t *record.Task) {
		for i := range t.Calls {
			if t.Calls[i].Tool == w.Target && w.rand.Float64() < share {
				t.Calls[i].Hits = record.Known(1)
			}
		}
	}
}

func costs(factor float64) alteration {
	return func(_ *simulation, t *record.Task) { inflate(t, factor) }
}

func inflate(t *record.Task, factor float64) {
	for i := range t.ModelCalls {
		m := &t.ModelCalls[i]
		m.Input.N, m.Output.N = int64(factor*float64(m.Input.N)), int64(factor*float64(m.Output.N))
	}
}

// repeat makes each call to a tool happen several times.
func repeat(t *record.Task, tool record.Tool, times int) {
	for _, c := range t.Calls {
		if c.Tool == tool {
			t.Calls = append(t.Calls, slices.Repeat([]record.Call{c}, times-1)...)
		}
	}
}

// CaseNamed returns the case with a name. It panics if there is none.
func CaseNamed(name string) Case {
	return Cases[slices.IndexFunc(Cases, func(c Case) bool { return c.Name == name })]
}
