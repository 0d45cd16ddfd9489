package monitor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// maxAgents bounds a status, since agent names come from spans.
const maxAgents = 1000

// Span returns the default period of API queries: the last day on a server, and all the data in a replay or a data
// folder.
func (m *Monitor) Span() record.Period {
	now := m.Now()
	if !m.frozen.To.IsZero() {
		return record.Period{From: m.frozen.From, To: now}
	}
	return record.Period{From: now.Add(-24 * time.Hour), To: now}
}

// Status says what is seen of each agent, and which detectors can judge it.
func (m *Monitor) Status(ctx context.Context) (record.Status, error) {
	period, now := m.Span(), m.Now()
	status := record.Status{From: period.From, To: period.To, Agents: []record.AgentStatus{}, Problems: []string{}}
	volumes, err := m.store.Volumes(ctx, period, now, maxAgents)
	if err != nil {
		return status, err
	}
	if status.SetAside, err = m.store.SetAsideCounts(ctx); err != nil {
		return status, err
	}
	if m.readOnly {
		if err := m.warmUpOnce(ctx); err != nil {
			return status, err
		}
	}
	if err := m.Health(); err != nil {
		status.Problems = append(status.Problems, err.Error())
	}
	if _, err := m.policy.Latest(); err != nil {
		status.Problems = append(status.Problems, "the last edit of the policy is not in force: "+err.Error())
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	status.Problems = append(status.Problems, crowdProblems(m.crowds)...)
	status.Agents = append(status.Agents, volumes...)
	listed := map[record.Agent]bool{}
	for _, a := range volumes {
		listed[a.Agent] = true
	}
	for _, agent := range m.engine.Agents() {
		if !listed[agent] && len(status.Agents) < maxAgents {
			status.Agents = append(status.Agents, record.AgentStatus{Agent: agent, Dialects: []string{}})
		}
	}
	for i := range status.Agents {
		status.Agents[i].Detectors = m.engine.Readiness(status.Agents[i].Agent, now)
	}
	slices.SortFunc(status.Agents, func(a, b record.AgentStatus) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Environment, b.Environment))
	})
	return status, nil
}

// warmUpOnce is warmUp for a monitor that has no loop to do it.
func (m *Monitor) warmUpOnce(ctx context.Context) error {
	m.saving.Lock()
	defer m.saving.Unlock()
	return m.warmUp(ctx)
}

// AgentReadiness is whether one detector can judge one agent.
type AgentReadiness struct {
	record.Agent
	record.Readiness
}

// Readiness returns the readiness of each detector for each agent, without asking the store.
func (m *Monitor) Readiness() (all []AgentReadiness) {
	m.mu.Lock()
	defer m.mu.Unlock()
	agents, now := m.engine.Agents(), m.Now()
	for _, agent := range agents[:min(len(agents), maxAgents)] {
		for _, r := range m.engine.Readiness(agent, now) {
			all = append(all, AgentReadiness{agent, r})
		}
	}
	return all
}
