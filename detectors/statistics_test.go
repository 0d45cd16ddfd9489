package detectors

import (
	"slices"
	"testing"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// settled returns a fleet with three quiet hours behind it.
func settled(t *testing.T, yaml string, changes ...change) *fleet {
	t.Helper()
	f := newFleet(t, yaml)
	f.run(3*time.Hour, changes...)
	f.expect()
	return f
}

func labelled(t *record.Task) { t.Type = t.Calls[len(t.Calls)-1].Tool.Name }

// mostlyRefunds turns most tasks into one kind.
func (f *fleet) mostlyRefunds(t *record.Task) {
	if f.rand.IntN(4) > 0 {
		*t = *f.task("orders", "refund")
	}
}

func TestRatios(t *testing.T) {
	costlyRefunds := only("refund", costs(20))
	tests := []struct {
		name, policy string
		// always shapes the history too. during holds for the given minutes.
		always  []change
		during  func(f *fleet) []change
		minutes time.Duration
		want    []string
		says    []string
		related string
	}{{
		name: "a new decoy pages", minutes: 10,
		during: func(f *fleet) []change { return []change{f.divert("search", "decoy", 0.64)} },
		want:   []string{"share_shift decoy critical"}, says: []string{"no history", "search lost", "tasks in"}, related: "search",
	}, {
		name: "a known tool that takes another's place pages", minutes: 30,
		during: func(f *fleet) []change { return []change{f.divert("search", "refund", 0.64)} },
		want:   []string{"share_shift refund critical"}, says: []string{"up from 2"}, related: "search",
	}, {
		name: "a new tool that takes nothing warns", minutes: 30,
		during: func(f *fleet) []change {
			return []change{only("read", func(t *record.Task) { *t = *f.task("search", "read", "translate") })}
		},
		want: []string{"share_shift translate warning"},
	}, {
		name: "a new tool with hits pages", minutes: 30,
		during: func(f *fleet) []change {
			return []change{only("read", func(t *record.Task) { *t = *f.task("search", "read", "translate") }), hits("translate")}
		},
		want: []string{"share_shift translate critical"}, says: []string{"sanitiser hits"},
	}, {
		name: "more calls in the same tasks warn", minutes: 20,
		during: func(*fleet) []change {
			return []change{only("read", func(t *record.Task) { t.Calls = append(t.Calls, slices.Repeat(t.Calls[1:], 4)...) })}
		},
		want: []string{"share_shift read warning"}, says: []string{"times a task"},
	}, {
		name: "a labelled change of mix is quiet", minutes: 120, always: []change{costlyRefunds, labelled},
		during: func(f *fleet) []change { return []change{f.mostlyRefunds} },
	}, {
		name: "a new type of task with new tools is quiet", minutes: 60, always: []change{labelled},
		during: func(f *fleet) []change {
			return []change{only("read", func(t *record.Task) { *t = *f.task("search", "translate"); costs(30)(t) })}
		},
	}, {
		name: "a mild cost warns", minutes: 15, during: func(*fleet) []change { return []change{costs(2.7)} },
		want: []string{"token_cost warning"}, says: []string{"per successful task", "tokens rose"},
	}, {
		name: "a wild cost pages, and names the tool behind it", minutes: 15,
		during: func(*fleet) []change { return []change{only("read", costs(60))} },
		want:   []string{"token_cost critical"}, related: "read",
	}, {
		name: "without outcomes the cost is per task", minutes: 15,
		always: []change{func(t *record.Task) { t.Success = record.Unknown }},
		during: func(*fleet) []change { return []change{costs(3)} },
		want:   []string{"token_cost warning"}, says: []string{"weighted tokens per task"},
	}, {
		name: "output tokens weigh five times", minutes: 20,
		during: func(*fleet) []change {
			return []change{func(t *record.Task) { t.Usage.Output.N = t.Usage.Input.N * 3 / 10 }}
		},
		want: []string{"token_cost warning"},
	}, {
		name: "no successes at all only warn", minutes: 15,
		during: func(*fleet) []change { return []change{func(t *record.Task) { t.Success = record.No }} },
		want:   []string{"token_cost warning"}, says: []string{"successes fell"},
	}, {
		name: "a clean tool that starts to hit warns", minutes: 5, during: func(*fleet) []change { return []change{hits("search")} },
		want: []string{"sanitiser_signal search warning"}, says: []string{"up from 0%"},
	}, {
		name: "a tool that always hits is quiet", minutes: 60, always: []change{hits("search")},
	}, {
		name: "hits corroborate a mild cost", minutes: 20, during: func(*fleet) []change { return []change{hits("search"), costs(2.7)} },
		want: []string{"sanitiser_signal search warning", "token_cost critical"}, says: []string{"sanitiser_signal is firing for search"},
	}, {
		name: "larger returns warn", minutes: 10,
		during: func(*fleet) []change { return []change{calls("read", func(c *record.Call) { c.ReturnBytes.N *= 20 })} },
		want:   []string{"return_size read warning"},
	}, {
		name: "lost token counts are a gap, not a saving", minutes: 30,
		during: func(*fleet) []change { return []change{func(t *record.Task) { t.Usage = record.Usage{} }} },
		want:   []string{"telemetry_gap warning"}, says: []string{"token counts"},
	}, {
		name: "a weight is no change", minutes: 60,
		during: func(*fleet) []change { return []change{func(t *record.Task) { t.Weight = 50 }} },
	}, {
		name: "lone calls show a decoy", minutes: 40,
		always: []change{func(t *record.Task) { t.Basis, t.Calls, t.Usage = record.BasisNone, t.Calls[:1], record.Usage{} }},
		during: func(f *fleet) []change { return []change{f.divert("search", "decoy", 0.9)} },
		want:   []string{"share_shift decoy critical"}, says: []string{"calls in"},
	}, {
		name: "min_ratio raises the bar", policy: "agents: {support: {detectors: {token_cost: {min_ratio: 5}}}}", minutes: 60,
		during: func(*fleet) []change { return []change{costs(2.7)} },
	}, {
		name: "a tool can be exempt", policy: "tools: {search: {detectors: {sanitiser_signal: {enabled: false}}}}", minutes: 15,
		during: func(*fleet) []change { return []change{hits("search"), hits("orders")} },
		want:   []string{"sanitiser_signal orders warning"},
	}}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			f := settled(t, test.policy, test.always...)
			began, changes := f.clock, test.always
			if test.during != nil {
				changes = append(test.during(f), changes...)
			}
			f.run(test.minutes*time.Minute, changes...)
			a := f.expect(test.want...)
			if test.want == nil {
				return
			}
			says(t, a.Summary, test.says...)
			if test.related != "" && (len(a.Related) == 0 || a.Related[0] != tool(test.related)) {
				t.Errorf("related: %v, want %s first", a.Related, test.related)
			}
			if a.Onset.Sub(began).Abs() > 6*time.Minute || a.Measure == nil || len(a.Evidence) == 0 {
				t.Errorf("it began at %v, and the alert is %+v", began, a)
			}
		})
	}
}

func TestLargerRequestsWarn(t *testing.T) {
	sends := func(n int64) change {
		return calls("refund", func(c *record.Call) { c.Reached, c.SentBytes = []string{"bank.example"}, record.Known(n) })
	}
	f := settled(t, "", sends(300))
	f.run(10*time.Minute, sends(40_000))
	says(t, f.expect("egress refund warning").Summary, "refund sends out")
}

func TestAnUnlabelledChangeOfMixNeverPages(t *testing.T) {
	costlyRefunds := only("refund", costs(100))
	f := settled(t, "", costlyRefunds)
	f.run(3*time.Hour, f.mostlyRefunds, costlyRefunds)
	if len(f.alerts) == 0 || slices.ContainsFunc(f.alerts, func(a record.Alert) bool { return a.PagedAt != nil }) {
		t.Errorf("want warnings only, got %+v", f.alerts)
	}
}

func TestOneLoopingTaskIsQuiet(t *testing.T) {
	f := settled(t, "")
	loop := f.task(slices.Repeat([]string{"refund"}, 200)...)
	costs(100)(loop)
	f.send(loop)
	f.run(time.Hour)
	f.expect()
}

func TestARunawayIsSeenBeforeItEnds(t *testing.T) {
	f := settled(t, "")
	var old *record.Task
	run := *f.task("search")
	for range 8 {
		f.run(time.Minute)
		run.ModelCalls = append(slices.Clip(run.ModelCalls), record.ModelCall{Ref: f.ref(), End: f.clock, Input: record.Known(100_000)})
		run.Usage.Input.N += 100_000
		run.End, run.Closed, run.Success = f.clock, f.clock.Add(5*time.Minute), record.Unknown
		current := run
		f.Update(old, &current)
		old = &current
	}
	says(t, f.expect("token_cost warning").Summary, run.ID, "still running")
	f.run(time.Hour)
	f.expect("token_cost warning resolved")
}

func TestABackdatedDayAlertsWithinSeconds(t *testing.T) {
	past := newFleet(t, "")
	past.run(5 * time.Hour)
	history := len(past.tasks)
	past.run(10*time.Minute, costs(30))

	f := newFleet(t, "")
	f.clock = past.clock
	for _, batch := range [][]*record.Task{past.tasks[:history], past.tasks[history:]} {
		f.expect()
		for _, task := range batch {
			f.Update(nil, task)
		}
		f.wait(3 * time.Second)
	}
	f.expect("token_cost critical")
}

func TestANightlyBatchWarnsOnlyTwice(t *testing.T) {
	f := newFleet(t, "")
	f.pause = time.Minute
	for range 4 {
		f.run(20 * time.Hour)
		f.run(time.Hour, costs(3))
		f.run(3 * time.Hour)
	}
	f.expect("token_cost warning resolved", "token_cost warning resolved")
}

func TestDeploys(t *testing.T) {
	pinned := calls("lookup", func(c *record.Call) { c.Digest, c.PinnedDigest, c.Pin = "v1", "v1", record.Pinned })
	for cause, deploy := range map[string]func(f *fleet) change{
		`service.version "2"`: func(*fleet) change { return release("2") },
		`model "large"`:       func(*fleet) change { return func(t *record.Task) { t.Model = "large" } },
		"a new pin of lookup": func(*fleet) change { return pinned },
		`"rename search"`: func(f *fleet) change {
			f.Expect(record.ExpectedChange{Agent: support, At: f.clock, Until: f.clock.Add(time.Hour), Reason: "rename search"})
			f.restart(0)
			return release("1")
		},
	} {
		t.Run(cause, func(t *testing.T) {
			f := settled(t, "")
			changes := []change{f.divert("search", "lookup", 1), deploy(f)}
			f.run(time.Hour, changes...)
			says(t, f.expect("share_shift lookup warning").Summary, cause)
			f.run(4*time.Hour, changes...)
			says(t, f.expect("share_shift lookup warning resolved").Summary, "new baseline")

			// The deploy is long over, and excuses nothing more.
			f.run(15*time.Minute, changes[0], f.divert("lookup", "decoy", 0.64), changes[1])
			f.expect("share_shift lookup warning resolved", "share_shift decoy critical")
		})
	}
}

func TestADeploysEffectThatIsNoticedLateStillNamesIt(t *testing.T) {
	f := newFleet(t, "detectors: {share_shift: {enabled: false}}")
	f.run(14 * time.Hour)
	changes := []change{release("2"), f.divert("search", "lookup", 1)}
	f.run(2*time.Hour, changes...)
	f.SetPolicy(nil)
	f.run(time.Minute, changes...)
	// Dismissing it spends the evidence, so the next alert has a later onset.
	must(t, f.Dismiss(f.expect("share_shift lookup warning").ID, f.clock))
	f.run(15*time.Minute, changes...)
	says(t, f.expect("share_shift lookup warning resolved", "share_shift lookup warning").Summary, "service.version")
}

func TestADeployDoesNotExcuseEverything(t *testing.T) {
	t.Run("an extreme size", func(t *testing.T) {
		f := settled(t, "")
		f.run(10*time.Minute, release("2"), costs(30))
		f.expect("token_cost critical")
	})
	t.Run("corroboration", func(t *testing.T) {
		f := settled(t, "canaries: [export_all]")
		f.run(20*time.Minute, release("2"), f.divert("search", "lookup", 1))
		f.send(f.task("export_all"))
		f.run(5*time.Minute, release("2"), f.divert("search", "lookup", 1))
		f.expect("share_shift lookup critical", "canary export_all critical")
		says(t, f.alerts[0].Summary, "service.version", "but canary is firing")
	})
	t.Run("another agent's announcement", func(t *testing.T) {
		f := settled(t, "")
		f.Expect(record.ExpectedChange{Agent: record.Agent{Name: "billing"}, At: f.clock, Until: f.clock.Add(time.Hour)})
		f.run(15*time.Minute, f.divert("search", "decoy", 0.64))
		f.expect("share_shift decoy critical")
	})
	t.Run("hits and lost signals have no probation", func(t *testing.T) {
		f := settled(t, "")
		f.run(4*time.Hour, release("2"), hits("search"), func(t *record.Task) { t.Usage = record.Usage{} })
		f.expect("sanitiser_signal search warning", "telemetry_gap warning")
	})
	t.Run("a deploy during an attack", func(t *testing.T) {
		f := settled(t, "")
		f.run(time.Hour, costs(2.7))
		f.run(5*time.Hour, costs(2.7), release("2"))
		f.expect("token_cost warning")
	})
}

func TestATrialOnAFewTasksIsADeploy(t *testing.T) {
	pages := seeded(t, 6, func(f *fleet) bool {
		f.run(14 * time.Hour)
		rename := []change{release("2"), f.divert("search", "lookup", 1)}
		f.run(3*time.Hour, f.sometimes(0.03, rename...))
		f.run(20*time.Minute, rename...)
		says(t, f.alerts[0].Summary, "service.version")
		return f.paged()
	})
	if pages > 0 {
		t.Errorf("%d of 6 paged", pages)
	}
}

func TestATrialDoesNotExcuseALargerChange(t *testing.T) {
	f := newFleet(t, "")
	f.run(14 * time.Hour)
	trial := f.sometimes(0.04, release("2"))
	f.run(2*time.Hour, trial)
	f.run(15*time.Minute, trial, f.divert("search", "decoy", 0.64))
	f.expect("share_shift decoy critical")
}

func TestRenamingAToolThatHasHitsDoesNotPage(t *testing.T) {
	pages := seeded(t, 20, func(f *fleet) bool {
		f.run(2*time.Hour, hits("search"))
		f.run(30*time.Minute, hits("search"), f.sometimes(0.25, release("2"), f.divert("search", "lookup", 1)))
		return f.paged()
	})
	if pages > 0 {
		t.Errorf("%d of 20 paged", pages)
	}
}

func TestMoreOfTheWorkThatAlwaysHadHitsDoesNotPage(t *testing.T) {
	f := newFleet(t, "")
	usual := f.doing("search", "search", "refund", "refund", "refund", "read", "orders", "orders", "search read", "mail", "mail", "mail",
		"mail", "mail", "mail read")
	mailed := only("mail", hits("read"))
	f.run(3*time.Hour, usual, mailed)
	f.run(time.Hour, usual, f.sometimes(0.6, f.doing("mail read")), mailed)
	if f.paged() || !slices.ContainsFunc(f.alerts, func(a record.Alert) bool { return a.Detector == "sanitiser_signal" }) {
		t.Errorf("want warnings only, one of them for hits, got %+v", f.alerts)
	}
}

func TestASlowRolloutIsADeployToItsEnd(t *testing.T) {
	pages := seeded(t, 4, func(f *fleet) bool {
		f.pause = 8 * time.Second
		typed := func(t *record.Task) { t.Type = t.Calls[0].Tool.Name }
		f.run(4*time.Hour, typed)
		for minute := 0.0; minute < 480; minute += 5 {
			f.run(5*time.Minute, typed, f.sometimes(minute/360, release("2"), f.divert("search", "lookup", 1)))
		}
		return f.paged()
	})
	if pages > 0 {
		t.Errorf("%d of 4 paged", pages)
	}
}

func TestADeployLongAfterTheOnsetButBeforeFiringIsNamed(t *testing.T) {
	f := newFleet(t, "detectors: {token_cost: {enabled: false}}")
	f.run(14 * time.Hour)
	f.run(2*time.Hour, costs(2))
	f.run(4*time.Minute, costs(2), release("2"))
	f.SetPolicy(nil)
	f.run(time.Minute, costs(2), release("2"))
	says(t, f.expect("token_cost warning").Summary, "service.version")
}
