package store

import (
	"context"
	"strconv"
	"strings"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A Study selects the calls from which `toolvigil tune` drafts a policy.
type Study struct {
	// Scope has a period, and perhaps an agent.
	Scope Scope
	// Tainted lists the times from which no limit and no destination is learnt.
	Tainted []Taint
	// BytesPerToken estimates the tokens that nobody reported.
	BytesPerToken int
}

// A Taint is a time in which an agent may have been under attack.
type Taint struct {
	Agent  record.Agent
	Period record.Period
}

func (s Study) args(limit int) args {
	var agents, environments, begins, ends []string
	for _, t := range s.Tainted {
		agents, environments = append(agents, t.Agent.Name), append(environments, t.Agent.Environment)
		begins, ends = append(begins, strconv.FormatInt(t.Period.From.Unix(), 10)), append(ends, strconv.FormatInt(t.Period.To.Unix(), 10))
	}
	return args{
		"agents": hexedArray(agents), "environments": hexedArray(environments),
		"begins": "[" + strings.Join(begins, ",") + "]", "ends": "[" + strings.Join(ends, ",") + "]",
		"per_token": s.BytesPerToken, "limit": limit,
	}
}

// ToolHabits summarises the calls of one tool in a Study.
type ToolHabits struct {
	Tool  record.Tool
	Calls uint64
	// P95Tokens is computed from Sized results, of which Estimated had only a size in bytes.
	Sized, Estimated uint64
	P95Tokens        int64
	// These count calls: with a hit, with a destination in the arguments, that
	// contacted such a destination, and that returned sensitive data.
	Hits, Addressed, Followed, Sensitive uint64
	Classes                              []string
}

// ToolHabits returns a summary for each of the busiest tools.
func (s *Store) ToolHabits(ctx context.Context, study Study, limit int) ([]ToolHabits, error) {
	var h ToolHabits
	return scan(ctx, s, "tune_tools.sql", study.Scope, study.args(limit), &h,
		&h.Tool.Server, &h.Tool.Name, &h.Calls, &h.Sized, &h.Estimated, &h.P95Tokens, &h.Hits, &h.Addressed, &h.Followed, &h.Classes,
		&h.Sensitive)
}

// RunHabits holds the 95th percentiles of an agent's tasks that called a tool.
type RunHabits struct {
	Agent record.Agent
	Tasks uint64
	Calls int64
	// The token figures are computed from Sized tasks. ToolTokens is the most that a task spent on one tool.
	Sized                 uint64
	Estimated             bool
	RunTokens, ToolTokens int64
}

// RunHabits returns the percentiles for each of the busiest agents.
func (s *Store) RunHabits(ctx context.Context, study Study, limit int) ([]RunHabits, error) {
	var h RunHabits
	return scan(ctx, s, "tune_runs.sql", study.Scope, study.args(limit), &h,
		&h.Agent.Name, &h.Agent.Environment, &h.Tasks, &h.Calls, &h.Sized, &h.Estimated, &h.RunTokens, &h.ToolTokens)
}

// A Place is a destination of calls: a host, or all the recipients at one domain.
type Place struct {
	Name       string
	Recipients bool
	// Tasks counts the untainted tasks that sent there. Some holds their
	// destinations: all of them, if there are fewer than ManyRecipients.
	Tasks uint64
	Some  []string
}

// ManyRecipients is the size at which the query stops collecting a Place's Some.
const ManyRecipients = 6

// Places returns where calls sent data, the most used first.
func (s *Store) Places(ctx context.Context, study Study, limit int) ([]Place, error) {
	var p Place
	values := study.args(limit)
	values["many"] = ManyRecipients
	return scan(ctx, s, "tune_destinations.sql", study.Scope, values, &p, &p.Name, &p.Recipients, &p.Tasks, &p.Some)
}
