package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// maxAgents limits the agents tracked. Beyond it the agents with the fewest tasks are evicted, so a flood of
	// made-up names evicts only other made-up names.
	maxAgents = 2000
	// establishedAfter is the number of tasks after which an agent is taken to be real, and not one of a flood of
	// made-up names.
	establishedAfter = 20
)

// AgentState is what the engine has learnt about one agent. All of it can be rebuilt
// from the tasks of the last History.
type AgentState struct {
	ID      record.Agent
	History *history.History
	tasks   int
	// shown says when the telemetry last showed each signal.
	shown [signals]time.Time

	running      []*record.Task
	examples     examples
	Definitions  definitions
	destinations map[record.Tool]*destinations
	baselines    []*baseline

	// judged is the minute of the last evaluation, and stale is true if earlier
	// minutes have changed since.
	judged history.Minute
	stale  bool
	// judgedInFull is the minute of the last evaluation of every window.
	judgedInFull history.Minute
	// lastReceived is when a live server last received anything from the agent.
	lastReceived time.Time
}

// Agent returns the record of an agent, which it adds if need be.
func (e *Engine) Agent(id record.Agent) *AgentState {
	if a := e.agents[id]; a != nil {
		return a
	}
	if len(e.agents) >= maxAgents {
		least := slices.SortedFunc(maps.Values(e.agents), func(a, b *AgentState) int {
			return cmp.Or(cmp.Compare(a.tasks, b.tasks), compareAgents(a.ID, b.ID))
		})
		for _, a := range least[:maxAgents/4] {
			delete(e.agents, a.ID)
		}
	}
	a := &AgentState{ID: id, History: history.New(), judged: history.Always.From}
	e.agents[id] = a
	return a
}

// Agents lists the agents seen within History, by name.
func (e *Engine) Agents() []record.Agent {
	return slices.SortedFunc(maps.Keys(e.agents), compareAgents)
}

func (e *Engine) sortedAgents() []*AgentState {
	return slices.SortedFunc(maps.Values(e.agents), func(a, b *AgentState) int { return compareAgents(a.ID, b.ID) })
}

func compareAgents(a, b record.Agent) int {
	if a.Name != b.Name {
		return cmp.Compare(a.Name, b.Name)
	}
	return cmp.Compare(a.Environment, b.Environment)
}

// hasNewData reports whether there is anything new to judge. Statistical detectors run only on new data, so an agent's
// silence neither fires nor resolves their alerts.
func (e *Engine) hasNewData(a *AgentState, now history.Minute) bool {
	a.running = slices.DeleteFunc(a.running, func(t *record.Task) bool { return !t.Closed.After(e.now) })
	return a.stale || len(a.History.Minutes(history.Period{From: a.judged, To: now})) > 0
}

// wake returns the next minute at which the agent needs judging.
func (a *AgentState) wake(now history.Minute) history.Minute {
	if len(a.History.Minutes(history.Period{From: now - longestSilence, To: now + 1})) > 0 {
		return now + 1
	}
	if ahead := a.History.Minutes(history.Period{From: now, To: history.Always.To}); len(ahead) > 0 {
		return ahead[0].At + 1
	}
	return history.Always.To
}
