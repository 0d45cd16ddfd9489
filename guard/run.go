package guard

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"sync"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// RunOptions configure a Run.
type RunOptions struct {
	// Approve asks a person. Without it, a call that needs approval is denied.
	Approve Approver
	// LongLived is for a client that never says when a task ends, such as an
	// editor. Its budgets and denials start afresh after the policy's run_idle,
	// or when a call brings a new TaskID, and what it read is forgotten after
	// flow_memory.
	LongLived bool
}

// A Run holds one task's budgets, what it has read and what it was denied.
// It is safe for concurrent use.
type Run struct {
	guard   *Guard
	options RunOptions

	mu sync.Mutex // guards the fields below
	usage
	// untrusted and private hold the time at which each source was last read.
	untrusted, private map[record.Tool]time.Time
	// secrets holds the most recent secrets in tools' results, except ordinary words such as "postgres".
	secrets []string
	// exchanged holds a digest for each secret that has passed unmasked between the model and a server.
	exchanged []string
	inFlight  int
	active    time.Time
}

// usage holds a run's spending and denials, which are reset when a long-lived client begins its next task.
type usage struct {
	id, taskID                      string
	tokens, calls, writes, bytesOut int64
	toolTokens                      map[record.Tool]int64
	completed                       map[string]int
	// recent holds the times of the last minute's calls.
	recent  []time.Time
	tripped *BudgetError
	denials int
	denied  map[string]bool
}

func newUsage(taskID string) usage {
	return usage{id: rand.Text(), taskID: taskID, toolTokens: map[record.Tool]int64{}, completed: map[string]int{}, denied: map[string]bool{}}
}

// NewRun starts a run. The options may be nil.
func (g *Guard) NewRun(options *RunOptions) *Run {
	return &Run{
		guard: g, options: *cmp.Or(options, &RunOptions{}), usage: newUsage(""), active: time.Now(),
		untrusted: map[record.Tool]time.Time{}, private: map[record.Tool]time.Time{},
	}
}

// resetIfDue starts a long-lived client's next run if it is due. Denied calls are
// not activity, so that retrying cannot keep a user locked out.
func (r *Run) resetIfDue(rules *rules, taskID string) {
	if !r.options.LongLived {
		return
	}
	now := time.Now()
	if taskID != "" && taskID != r.taskID || r.inFlight == 0 && now.Sub(r.active) >= rules.RunIdle {
		r.usage, r.active = newUsage(taskID), now
	}
	// A model still knows after a pause what it read before, so reads are forgotten only after flow_memory.
	forgotten := func(_ record.Tool, read time.Time) bool { return now.Sub(read) >= rules.FlowMemory }
	maps.DeleteFunc(r.untrusted, forgotten)
	maps.DeleteFunc(r.private, forgotten)
}

// A tier is one budget under guard.budgets, with how much of it the run would have used after this call.
type tier struct {
	name string
	// limit is nil if the budget is off.
	limit *uint32
	used  int64
}

// trip stops the run at the first tier that is over its limit, and returns its
// name. It returns "" if no tier is, or if the run was stopped already.
func (r *Run) trip(tiers ...tier) string {
	for _, t := range tiers {
		if r.tripped == nil && t.limit != nil && t.used > int64(*t.limit) {
			r.tripped = &BudgetError{Tier: t.name, Limit: int64(*t.limit), Used: t.used}
			return t.name
		}
	}
	return ""
}

// budgetError returns the error of a run that has tripped, or nil.
func (r *Run) budgetError() error {
	if r.tripped == nil {
		return nil
	}
	e := *r.tripped
	e.Completed = maps.Clone(r.completed)
	return &e
}

// checkBudgets trips the first budget that the call would exceed whatever it returns, and gives its name or "".
func (r *Run) checkBudgets(b policy.Budgets, a *attempt) string {
	for len(r.recent) > 0 && time.Since(r.recent[0]) >= time.Minute {
		r.recent = r.recent[1:]
	}
	writes, bytesOut := a.cost()
	tokens := max(a.argumentTokens(), 1) // No call is free, even one without arguments.
	return r.trip(
		tier{"calls", b.Calls, r.calls + 1},
		tier{"calls_per_minute", b.CallsPerMinute, int64(len(r.recent)) + 1},
		tier{"writes", b.Writes, r.writes + writes},
		tier{"bytes_out", b.BytesOut, r.bytesOut + bytesOut},
		tier{"call_tokens", b.CallTokens, tokens},
		tier{"tool_tokens", b.ToolTokens, r.toolTokens[a.tool] + tokens},
		tier{"run_tokens", b.RunTokens, r.tokens + tokens},
	)
}

// spend counts a call that is about to be made.
func (r *Run) spend(b policy.Budgets, a *attempt) {
	writes, bytesOut := a.cost()
	r.calls, r.writes, r.bytesOut = r.calls+1, r.writes+writes, r.bytesOut+bytesOut
	if b.CallsPerMinute != nil {
		r.recent = append(r.recent, time.Now())
	}
	r.inFlight++
}

// Charge adds a model call's tokens to the run's total. It returns a [BudgetError] if the run has exceeded a
// budget, except in Observe mode.
func (r *Run) Charge(ctx context.Context, tokens int64) error {
	rules := r.guard.rules()
	r.mu.Lock()
	r.resetIfDue(rules, "")
	r.tokens += max(tokens, 0)
	// Detectors look for budget trips only on tool calls, so this one is reported as a call to "(model)".
	a := &attempt{rules: rules, tool: record.Tool{Name: "(model)"}, runID: r.id, runTokens: r.tokens}
	a.tripped = r.trip(tier{"run_tokens", rules.Budgets.RunTokens, r.tokens})
	err := r.budgetError()
	r.mu.Unlock()
	if a.tripped != "" {
		a.note(err.Error())
		r.guard.startSpan(ctx, a, "")
		r.guard.report(a)
	}
	if !r.guard.enforces() {
		return nil
	}
	return err
}
