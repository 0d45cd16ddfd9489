package apiclient

import "github.com/toolvigil/toolvigil/internal/model/record"

// Tune proposes policy. It changes nothing.
var Tune = Endpoint[TuneRequest, TuneResponse]{
	Method: "GET", Path: "/api/v1/tune", Access: Read,
	Summary: "Token ceilings, tool capabilities and an egress allow-list, drafted from stored calls."}

// TuneRequest selects the calls to learn from. The default period is the last 14 days.
type TuneRequest struct {
	Agent string `json:"agent,omitzero" jsonschema:"Only this agent."`
	Range
}

// TuneResponse answers Tune.
type TuneResponse struct {
	Coverage Coverage        `json:"coverage"`
	Tools    []ToolDraft     `json:"tools"`
	Budgets  []BudgetDraft   `json:"budgets"`
	Egress   []EgressDraft   `json:"egress"`
	LeftOut  []LeftOutPeriod `json:"left_out" jsonschema:"The periods that alerts implicate, from which no limit and no destination was learnt."`
	Notes    []string        `json:"notes"`
	Policy   string          `json:"policy" jsonschema:"All of this as YAML, to review and paste into toolvigil.yaml."`
}

// ToolDraft is the proposal for one tool.
type ToolDraft struct {
	record.Tool
	Key   string `json:"key" jsonschema:"The tool's key in the policy. Empty if no key would name this tool alone."`
	Calls uint64 `json:"calls"`

	Sized           uint64       `json:"sized" jsonschema:"The results that the percentile covers."`
	Estimated       uint64       `json:"estimated" jsonschema:"Those whose tokens were estimated from bytes."`
	P95Tokens       record.Count `json:"p95_tokens"`
	MaxReturnTokens record.Count `json:"max_return_tokens" jsonschema:"Null if there were too few results."`

	Declared []string `json:"declared" jsonschema:"The capabilities in the policy now. Null if it declares none."`
	Guesses  []Guess  `json:"guesses"`
}

// Guess is a capability that a tool seems to have.
type Guess struct {
	Capability string `json:"capability"`
	Why        string `json:"why"`
}

// BudgetDraft is the proposal for one key of guard.budgets. The policy has one
// budget for all agents, so it is that of the agent that needs the most.
type BudgetDraft struct {
	Key   string `json:"key"`
	Limit int64  `json:"limit"`
	P95   int64  `json:"p95"`
	record.Agent
	Tasks     uint64 `json:"tasks"`
	Estimated bool   `json:"estimated" jsonschema:"True if tokens were estimated from bytes."`
}

// EgressDraft is a destination, and whether it is proposed for the allow-list.
type EgressDraft struct {
	Destination string `json:"destination"`
	Allow       bool   `json:"allow"`
	Tasks       uint64 `json:"tasks" jsonschema:"The tasks that sent to it outside the periods left out."`
	Why         string `json:"why"`
}

// LeftOutPeriod is a time in which alerts were firing for an agent.
type LeftOutPeriod struct {
	record.Agent
	Range
	Detectors []string `json:"detectors"`
}
