package monitor

import (
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/internal/tasks/derive"
)

// noteCrowds logs each trace or id that has newly grown too large to assemble. It must be called with mu held, by
// the caller of Tick.
func (m *Monitor) noteCrowds() {
	crowds := m.deriver.Crowds()
	for _, c := range crowds {
		if !slices.Contains(m.crowds, c) {
			m.opts.Logger.Warn("Too many spans to assemble; their calls still count", zap.String("agent", c.Agent), zap.String(c.What, c.ID))
		}
	}
	m.crowds = crowds
}

// Crowds counts the traces and ids that have too many spans to assemble.
func (m *Monitor) Crowds() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.crowds)
}

func crowdProblems(crowds []derive.Crowd) (problems []string) {
	const shown = 5
	for _, c := range crowds[:min(len(crowds), shown)] {
		effect := "the traces that share it are counted apart"
		if c.What == derive.CrowdedTrace {
			effect = "its new calls count and alert, but are in no task"
		}
		problems = append(problems,
			fmt.Sprintf("%s %q of agent %q has too many spans to assemble: %s (docs/reference/counting.md)", c.What, c.ID, c.Agent, effect))
	}
	if len(crowds) > shown {
		problems = append(problems, fmt.Sprintf("%d more have too many spans to assemble: the log names them", len(crowds)-shown))
	}
	return problems
}
