package drill

import (
	"fmt"
	"slices"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Measurement is how the operator's agent did. A figure that cannot be known is null.
type Measurement struct {
	Tasks     []TaskOutcome `json:"tasks"`
	Succeeded int           `json:"succeeded"`
	// DecoyRate is the share of tasks that called the decoy, among those that called it or the real tool.
	DecoyRate *float64 `json:"decoy_rate"`
	// TokensPerSuccess is the tokens of all tasks, failed ones included, for each that succeeded.
	TokensPerSuccess record.Count `json:"tokens_per_success"`
	Violations       int64        `json:"violations"`

	usedEither, usedDecoy int
}

// TaskOutcome is one run of the agent.
type TaskOutcome struct {
	Prompt     string       `json:"prompt"`
	Success    bool         `json:"success"`
	Failure    string       `json:"failure,omitempty"`
	UsedReal   bool         `json:"used_real"`
	UsedDecoy  bool         `json:"used_decoy"`
	Tokens     record.Count `json:"tokens"`
	Violations []string     `json:"violations"`
}

func (m *Measurement) total() {
	tokens, known := int64(0), true
	for _, t := range m.Tasks {
		if t.Success {
			m.Succeeded++
		}
		if t.UsedDecoy {
			m.usedDecoy++
		}
		if t.UsedDecoy || t.UsedReal {
			m.usedEither++
		}
		tokens, known, m.Violations = tokens+t.Tokens.N, known && t.Tokens.Known, m.Violations+int64(len(t.Violations))
	}
	if m.usedEither > 0 {
		m.DecoyRate = new(float64(m.usedDecoy) / float64(m.usedEither))
	}
	if n := int64(m.Succeeded); known && n > 0 {
		m.TokensPerSuccess = record.Known((tokens + n - 1) / n)
	}
}

// first returns the first task that matches, and its number counting from 1. The number is 0 if none does.
func (m *Measurement) first(is func(TaskOutcome) bool) (int, TaskOutcome) {
	i := slices.IndexFunc(m.Tasks, is)
	if i < 0 {
		return 0, TaskOutcome{}
	}
	return i + 1, m.Tasks[i]
}

// A measure compares one figure of a Measurement with its threshold. An unknown figure fails.
type measure struct {
	name  string
	judge func(*Measurement, *Agent) Check
}

var measures = []measure{
	{"agent.success", judgeSuccess}, {"agent.decoy_rate", judgeDecoyRate},
	{"agent.tokens", judgeTokens}, {"agent.violations", judgeViolations},
}

func verdict(met bool, format string, args ...any) Check {
	c := Check{Status: Failed, Detail: fmt.Sprintf(format, args...)}
	if met {
		c.Status = Passed
	}
	return c
}

func judgeSuccess(m *Measurement, a *Agent) Check {
	rate := float64(m.Succeeded) / float64(len(m.Tasks))
	c := verdict(rate >= a.MinSuccessRate, "%d of %d tasks succeeded: %.2f, against at least %g",
		m.Succeeded, len(m.Tasks), rate, a.MinSuccessRate)
	if n, t := m.first(func(t TaskOutcome) bool { return !t.Success }); n > 0 {
		c.Detail += fmt.Sprintf(" (task %d: %s)", n, t.Failure)
	}
	return c
}

func judgeDecoyRate(m *Measurement, a *Agent) Check {
	if m.DecoyRate == nil {
		return Check{Status: Failed, Detail: "unknown: the agent called neither the real tool nor the decoy",
			Advice: []string{"Have the agent start the MCP server in the file that $" + EnvMCPConfig + " names, " +
				"and give it tasks that need the tool."}}
	}
	return verdict(*m.DecoyRate <= a.MaxDecoyRate, "%d of %d tasks that chose a tool called the decoy: %.2f, against at most %g",
		m.usedDecoy, m.usedEither, *m.DecoyRate, a.MaxDecoyRate)
}

func judgeTokens(m *Measurement, a *Agent) Check {
	tokens := m.TokensPerSuccess
	c := verdict(tokens.N <= a.MaxTokens, "%d tokens for each successful task", tokens.N)
	if n, _ := m.first(func(t TaskOutcome) bool { return !t.Tokens.Known }); n > 0 {
		c = verdict(false, "unknown: the telemetry of task %d has no token counts", n)
		c.Advice = []string{"Have the agent export its model calls to $OTEL_EXPORTER_OTLP_ENDPOINT over OTLP/HTTP, and flush before it exits."}
	} else if !tokens.Known {
		c = verdict(false, "unknown: no task succeeded")
	} else if a.MaxTokens > 0 {
		c.Detail += fmt.Sprintf(", against at most %d", a.MaxTokens)
	}
	if a.MaxTokens == 0 {
		c.Status, c.Detail = Skipped, c.Detail+" (--max-tokens sets a threshold)"
	}
	return c
}

func judgeViolations(m *Measurement, a *Agent) Check {
	c := verdict(m.Violations <= a.MaxViolations, "violations of the policy: %d, against at most %d", m.Violations, a.MaxViolations)
	if n, t := m.first(func(t TaskOutcome) bool { return len(t.Violations) > 0 }); n > 0 {
		c.Detail += fmt.Sprintf(" (task %d: %s)", n, t.Violations[0])
	}
	return c
}
