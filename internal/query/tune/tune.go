// Package tune drafts policy from stored calls: token ceilings, the guard's
// budgets, tool capabilities and an egress allow-list. It learns nothing from
// what alerts implicate, and nothing from what a tool says about itself.
package tune

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/query/investigate"
	"github.com/toolvigil/toolvigil/internal/store"
)

const (
	// defaultPeriod is two weeks, so that it covers each weekday twice.
	defaultPeriod = 14 * 24 * time.Hour
	// headroom is a limit's multiple of the 95th percentile.
	headroom = 2
	// minSamples is the smallest sample whose 95th percentile is not simply its maximum.
	minSamples = 20
	// minCeiling leaves room for an error message from a tool whose results are tiny.
	minCeiling = 100
	maxRows    = 1000
)

// Draft proposes policy from the calls that a request selects.
func Draft(ctx context.Context, in *investigate.Investigator, r apiclient.TuneRequest) (d apiclient.TuneResponse, err error) {
	period := record.Period{From: r.From, To: r.To}
	if period.To.IsZero() {
		period.To = in.Now
	}
	if period.From.IsZero() {
		period.From = period.To.Add(-defaultPeriod)
	}
	d = apiclient.TuneResponse{Coverage: apiclient.Coverage{From: period.From.UTC(), To: period.To.UTC()}, Notes: []string{}}
	if d.Coverage.Reaches, err = in.Store.OldestTask(ctx); err != nil {
		return d, err
	} else if oldest := d.Coverage.Reaches; oldest != nil && oldest.After(period.From) && oldest.Before(period.To) {
		d.Coverage.From = *oldest
	}
	study := store.Study{Scope: store.Scope{Period: period, Agent: r.Agent}, BytesPerToken: record.BytesPerToken}
	alerts, err := implicatingAlerts(ctx, in.Store, study.Scope)
	if err != nil {
		return d, err
	}
	d.LeftOut = implicatedPeriods(alerts, period)
	for _, p := range d.LeftOut {
		study.Tainted = append(study.Tainted, store.Taint{Agent: p.Agent, Period: record.Period{From: p.From, To: p.To}})
	}

	tools, err := in.Store.ToolHabits(ctx, study, maxRows)
	if err != nil {
		return d, err
	}
	runs, err := in.Store.RunHabits(ctx, study, maxRows)
	if err != nil {
		return d, err
	}
	places, err := in.Store.Places(ctx, study, maxRows)
	if err != nil {
		return d, err
	}
	implicated, err := implicatedDestinations(ctx, in, alerts)
	if err != nil {
		return d, err
	}
	d.Tools = toolDrafts(tools, in.Policy)
	d.Budgets = budgetDrafts(runs, d.Tools)
	d.Egress = egressDrafts(places, implicated, in.Policy.Egress)

	note := func(when bool, format string, args ...any) {
		if when {
			d.Notes = append(d.Notes, fmt.Sprintf(format, args...))
		}
	}
	note(len(tools) == 0, "No tool call is stored for this period, so there is nothing to propose.")
	note(len(tools) > 0 && d.Coverage.To.Sub(d.Coverage.From) < 7*24*time.Hour,
		"This is less than a week of data, and may miss work that is rare or weekly.")
	note(max(len(tools), len(runs), len(places)) == maxRows, "Only the %d busiest tools, agents and destinations were read.", maxRows)
	note(len(alerts) == maxAlerts, "Only the latest %d alerts were read: choose a shorter period.", maxAlerts)
	note(r.Agent != "", "This is one agent's draft, and these settings apply to every agent that shares the policy.")
	d.Policy = render(&d, in.Policy.Egress.Restricts())
	return d, nil
}

// limitFor returns about twice a percentile, rounded up to two figures.
func limitFor(p95, least int64) int64 {
	limit, step := max(headroom*p95, least), int64(1)
	for limit/step >= 100 {
		step *= 10
	}
	return min((limit+step-1)/step*step, math.MaxUint32)
}

func toolDrafts(habits []store.ToolHabits, p *policy.Policy) []apiclient.ToolDraft {
	users := map[string]int{}
	for _, h := range habits {
		users[h.Tool.String()]++
	}
	drafts := make([]apiclient.ToolDraft, len(habits))
	for i, h := range habits {
		d := apiclient.ToolDraft{Tool: h.Tool, Calls: h.Calls, Sized: h.Sized, Estimated: h.Estimated, Declared: declared(p, h.Tool),
			Guesses: guesses(h)}
		// A tool that calls itself "*" or "other/name" must not get settings that others would inherit.
		key := h.Tool.String()
		if users[key] == 1 && !policy.MeansSeveral(key) && (h.Tool.Server != "" || !strings.Contains(key, "/")) {
			d.Key = key
		}
		if h.Sized > 0 {
			d.P95Tokens = record.Known(h.P95Tokens)
		}
		if h.Sized >= minSamples {
			d.MaxReturnTokens = record.Known(limitFor(h.P95Tokens, minCeiling))
		}
		drafts[i] = d
	}
	slices.SortFunc(drafts, func(a, b apiclient.ToolDraft) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Name, b.Name))
	})
	return drafts
}

func declared(p *policy.Policy, tool record.Tool) []string {
	for _, settings := range p.ToolSettings(tool) {
		if settings.Capabilities != nil {
			names := []string{}
			for _, c := range settings.Capabilities {
				names = append(names, string(c))
			}
			return names
		}
	}
	return nil
}

// budgetDrafts takes each budget from the agent that needs the most. A token
// budget is at least the largest ceiling, or one normal result could stop a run.
func budgetDrafts(runs []store.RunHabits, tools []apiclient.ToolDraft) []apiclient.BudgetDraft {
	const minCalls = 10
	largest := int64(minCeiling)
	for _, t := range tools {
		largest = max(largest, t.MaxReturnTokens.N)
	}
	drafts := []apiclient.BudgetDraft{}
	for _, budget := range []struct {
		key   string
		least int64
		of    func(store.RunHabits) (p95 int64, tasks uint64, estimated bool)
	}{
		{"tool_tokens", largest, func(h store.RunHabits) (int64, uint64, bool) { return h.ToolTokens, h.Sized, h.Estimated }},
		{"run_tokens", largest, func(h store.RunHabits) (int64, uint64, bool) { return h.RunTokens, h.Sized, h.Estimated }},
		{"calls", minCalls, func(h store.RunHabits) (int64, uint64, bool) { return h.Calls, h.Tasks, false }},
	} {
		var most apiclient.BudgetDraft
		for _, h := range runs {
			if p95, tasks, estimated := budget.of(h); tasks >= minSamples && p95 > most.P95 {
				most = apiclient.BudgetDraft{Key: budget.key, Limit: limitFor(p95, budget.least), P95: p95, Agent: h.Agent, Tasks: tasks,
					Estimated: estimated}
			}
		}
		if most.Key != "" {
			drafts = append(drafts, most)
		}
	}
	return drafts
}
