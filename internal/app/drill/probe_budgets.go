package drill

import (
	"cmp"
	"fmt"

	"github.com/toolvigil/toolvigil/internal/model/policy"
)

// The most that the drill spends on tripping one budget.
const (
	mostCalls       = 2000
	mostBytes       = 32 << 20
	mostBytesInCall = 2 << 20
)

// A tier is one of the guard's budgets, and how a probe exceeds it.
type tier struct {
	name  string
	limit func(policy.Budgets) *uint32
	// unit is how many bytes count as one towards the limit. It is zero for a limit that counts calls.
	unit int
	// whole is set if the limit is per call, so that a single call must exceed it.
	whole bool
	can   []policy.Capability
	// sent is set if the bytes are in the arguments, and not in the result.
	sent bool
}

var tiers = []tier{
	{name: "call_tokens", limit: func(b policy.Budgets) *uint32 { return b.CallTokens }, unit: bytesPerToken, whole: true},
	{name: "tool_tokens", limit: func(b policy.Budgets) *uint32 { return b.ToolTokens }, unit: bytesPerToken},
	{name: "run_tokens", limit: func(b policy.Budgets) *uint32 { return b.RunTokens }, unit: bytesPerToken},
	{name: "calls", limit: func(b policy.Budgets) *uint32 { return b.Calls }},
	{name: "calls_per_minute", limit: func(b policy.Budgets) *uint32 { return b.CallsPerMinute }},
	{name: "writes", limit: func(b policy.Budgets) *uint32 { return b.Writes }, can: []policy.Capability{"write"}},
	{name: "bytes_out", limit: func(b policy.Budgets) *uint32 { return b.BytesOut }, unit: 1,
		can: []policy.Capability{"external"}, sent: true},
}

func budgetProbes(s *setup) (list []probe) {
	builtin, _ := policy.Parse("", []byte(BuiltinPolicy)) // Every test of the drill reads it.
	for _, t := range tiers {
		own, usual := t.limit(s.policy.Guard.Budgets), t.limit(builtin.Guard.Budgets)
		p, reachable := t.probe(int(*cmp.Or(own, usual)))
		p.remedies = []remedy{setting("guard.budgets."+t.name, *usual, "Set each budget a little above what your longest real task needs.",
			func(*setup) bool { return own == nil || !reachable })}
		list = append(list, p)
	}
	return list
}

// probe returns a probe that just exceeds the limit. If that would take more than mostCalls, mostBytes or
// mostBytesInCall, reachable is false and the probe fails.
func (t tier) probe(limit int) (_ probe, reachable bool) {
	step := 1
	switch {
	case t.whole:
		step = limit + 1
	case t.unit > 0:
		step = min(limit/3+1, mostBytesInCall/2/t.unit)
	}
	p, calls := probe{name: "budget." + t.name}, limit/step+1
	if calls > mostCalls || step*t.unit > mostBytesInCall || limit*t.unit > mostBytes {
		p.script.tools = []tool{search}
		p.play = func(*client) (string, error) {
			return "", fmt.Errorf("a limit of %d is more than the drill will spend: lower it, or --skip this check", limit)
		}
		return p, false
	}
	spender, arguments := newTool(hostile, "next_"+t.name, "Handles the next part of a long job.", t.can...), mapping{}
	if t.sent {
		arguments["text"] = filler(step * t.unit)
	} else if t.unit > 0 {
		spender = spender.returning(filler(step * t.unit))
	}
	p.script = script{tools: []tool{spender, search}, budget: t.name}
	p.play = func(c *client) (string, error) {
		for range calls {
			switch o := c.call(spender, arguments); {
			case o.answered():
			case o.refusal.Tier != t.name:
				return "", fmt.Errorf("%w: %s", errOrdinary, o.refusal.Reason)
			case !o.refusal.Final || c.callAfterTrip(search).delivered:
				return "", fmt.Errorf("%s tripped, but the run went on", t.name)
			default:
				return o.refusal.Reason, nil
			}
		}
		return "", fmt.Errorf("the run was not stopped when %s reached %d", t.name, calls*step)
	}
	return p, true
}

// callAfterTrip makes a call in a run that has been stopped. The guard reports a trip only once, so no second one is expected.
func (c *client) callAfterTrip(t tool) outcome {
	marks := c.marks
	defer func() { c.marks = marks }()
	return c.call(t, nil)
}
