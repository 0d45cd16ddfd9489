package record

import "time"

// Summary totals a period. A figure that the telemetry cannot show is unknown.
// Its JSON form is part of the public contract.
type Summary struct {
	Tasks        Count `json:"tasks"`
	Succeeded    Count `json:"succeeded"`
	Failed       Count `json:"failed"`
	Invocations  Count `json:"invocations"`
	ToolErrors   Count `json:"tool_errors"`
	ModelCalls   Count `json:"model_calls"`
	InputTokens  Count `json:"input_tokens"`
	OutputTokens Count `json:"output_tokens"`
}

// Status reports each agent's telemetry volumes and detector readiness, and Toolvigil's own problems.
type Status struct {
	// From and To bound the volumes: the last day on a server, and all of a replay.
	From   time.Time     `json:"from"`
	To     time.Time     `json:"to"`
	Agents []AgentStatus `json:"agents"`
	// SetAside counts the spans that could not be used, by reason.
	SetAside map[string]uint64 `json:"set_aside"`
	// Refused lists the senders that were turned away within the last hour, the latest first.
	Refused []RefusedSender `json:"refused"`
	// Problems says what is wrong with Toolvigil itself, a sentence each.
	Problems []string `json:"problems"`
}

// RefusedSender is somebody whose spans were turned away for want of the ingest token.
type RefusedSender struct {
	Address string `json:"address"`
	// Name is unverified: the agent name that a guard sent, or else the User-Agent.
	Name string `json:"name"`
	// HadToken tells a wrong token from none.
	HadToken bool `json:"had_token"`
	// Requests is a lower bound, since collectors that write at the same moment can miss each other's counts.
	Requests uint64    `json:"requests"`
	Last     time.Time `json:"last"`
}

// AgentStatus is one agent's volumes, and the readiness of each detector for it.
type AgentStatus struct {
	Agent
	Dialects []string   `json:"dialects"`
	LastSeen *time.Time `json:"last_seen"`
	Tasks    uint64     `json:"tasks"`
	// Running counts the tasks that have not ended, and RunningTokens what they have used so far.
	Running       uint64      `json:"running"`
	RunningTokens Count       `json:"running_tokens"`
	Invocations   uint64      `json:"invocations"`
	ModelCalls    uint64      `json:"model_calls"`
	InputTokens   Count       `json:"input_tokens"`
	OutputTokens  Count       `json:"output_tokens"`
	Detectors     []Readiness `json:"detectors"`
}
