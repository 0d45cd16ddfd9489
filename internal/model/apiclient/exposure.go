package apiclient

import (
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Coverage says which period an answer is about, and how far back the data reaches.
type Coverage struct {
	From    time.Time  `json:"from"`
	To      time.Time  `json:"to"`
	Reaches *time.Time `json:"reaches" jsonschema:"The oldest row that the question could draw on. Null if there is none."`
}

// BlastRadiusRequest names one of a digest, a tool and an incident.
type BlastRadiusRequest struct {
	Digest   string `json:"digest,omitzero" jsonschema:"A definition's digest, or at least 8 characters from its start."`
	Tool     string `json:"tool,omitzero" jsonschema:"A tool, as NAME or SERVER/NAME."`
	Incident string `json:"incident,omitzero" jsonschema:"An incident's id: its suspect tool, since it was last known to be good."`
	Agent    string `json:"agent,omitzero" jsonschema:"Only this agent."`
	Range
	Page
}

// BlastRadiusResponse answers BlastRadius. Only Tasks is paginated.
type BlastRadiusResponse struct {
	Title    string         `json:"title"`
	Coverage Coverage       `json:"coverage"`
	Total    Exposure       `json:"total"`
	Agents   []ExposedAgent `json:"agents"`
	Users    []ExposedUser  `json:"users"`
	Tasks    []ExposedTask  `json:"tasks" jsonschema:"Oldest first."`
	Notes    []string       `json:"notes"`
	Next     string         `json:"next,omitzero" jsonschema:"The cursor of the next page, if there is one."`
}

// Exposure counts the tasks that called a tool or were offered a definition, and what came of it.
type Exposure struct {
	Tasks  uint64    `json:"tasks"`
	Calls  uint64    `json:"calls" jsonschema:"Zero where the definition was only offered to the model."`
	Hits   uint64    `json:"hits" jsonschema:"Those calls whose results held hostile text."`
	Obeyed uint64    `json:"obeyed" jsonschema:"Calls of any tool that used a value from those results, or from the definition."`
	First  time.Time `json:"first,omitzero"`
	Last   time.Time `json:"last,omitzero"`
}

// ExposedAgent is one agent's exposure.
type ExposedAgent struct {
	record.Agent
	Exposure
}

// ExposedUser is one user's exposure.
type ExposedUser struct {
	User string `json:"user"`
	Exposure
}

// ExposedTask is one task's exposure.
type ExposedTask struct {
	Task string `json:"task"`
	record.Agent
	User string   `json:"user"`
	Span SpanLink `json:"span" jsonschema:"The first span that shows the contact."`
	Exposure
}

// WhatLeftRequest selects tasks: an incident's, those that called a tool, an
// agent's, or all of a period.
type WhatLeftRequest struct {
	Incident string `json:"incident,omitzero" jsonschema:"An incident's id: the tasks that its alerts point to, and those that called its suspect."`
	Tool     string `json:"tool,omitzero" jsonschema:"A tool, as NAME or SERVER/NAME: what left through it or after it."`
	Agent    string `json:"agent,omitzero" jsonschema:"Only this agent."`
	Range
	Page
}

// WhatLeftResponse answers WhatLeft. Only Flows is paginated.
type WhatLeftResponse struct {
	Title         string       `json:"title"`
	Coverage      Coverage     `json:"coverage"`
	LastKnownGood *time.Time   `json:"last_known_good" jsonschema:"The last activity before the first sign of trouble. Null if there is no such sign, or nothing before it."`
	Totals        []FlowTotal  `json:"totals"`
	Flows         []Flow       `json:"flows" jsonschema:"The gravest first."`
	Unobserved    []Unobserved `json:"unobserved"`
	Notes         []string     `json:"notes"`
	Next          string       `json:"next,omitzero" jsonschema:"The cursor of the next page, if there is one."`
}

// Volume counts calls and their size.
type Volume struct {
	Calls uint64       `json:"calls"`
	Bytes record.Count `json:"bytes" jsonschema:"What was really sent where spans show that, and otherwise the size of the arguments."`
	Sized uint64       `json:"sized" jsonschema:"The calls that bytes covers."`
}

// FlowTotal sums all the flows that have one outcome.
type FlowTotal struct {
	Outcome record.Outcome `json:"outcome"`
	Volume
}

// Flow is the calls by which one agent sent the same kind of data to the same place.
type Flow struct {
	record.Agent
	record.Tool
	Outcome      record.Outcome `json:"outcome" jsonschema:"delivered, denied or failed."`
	Destinations []string       `json:"destinations" jsonschema:"Empty if the telemetry names none."`
	Classes      []string       `json:"classes" jsonschema:"The kinds of sensitive data in the arguments."`
	Sources      []record.Tool  `json:"sources" jsonschema:"The tools that had returned private data earlier in the task."`
	Steered      uint64         `json:"steered" jsonschema:"The calls that obeyed hostile text."`
	Leaked       uint64         `json:"leaked" jsonschema:"The calls that passed on a secret which another tool returned."`
	Volume
	Tasks uint64    `json:"tasks"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	Task  string    `json:"task" jsonschema:"The task of the first call."`
	Span  SpanLink  `json:"span" jsonschema:"The first call."`
}

// Unobserved counts the calls through which data could have left unseen.
type Unobserved struct {
	record.Agent
	record.Tool
	Calls uint64 `json:"calls"`
	Why   string `json:"why"`
}

// LookupRequest asks where a value appeared.
type LookupRequest struct {
	Value string `json:"value" jsonschema:"An address, a URL or host, an id or a secret. It is fingerprinted, and neither stored nor logged."`
	Agent string `json:"agent,omitzero" jsonschema:"Only this agent."`
	Range
	Page
}

// LookupResponse answers Lookup. It never repeats the value.
type LookupResponse struct {
	Coverage Coverage `json:"coverage"`
	Matches  []Match  `json:"matches" jsonschema:"The latest first."`
	Notes    []string `json:"notes"`
	Next     string   `json:"next,omitzero" jsonschema:"The cursor of the next page, if there is one."`
}

// Match is a span whose content held the value.
type Match struct {
	At     time.Time `json:"at"`
	Places []string  `json:"places" jsonschema:"Where in the span: prompt, arguments, result, or hostile_text for next to a hit."`
	record.Agent
	record.Tool
	Task    string         `json:"task"`
	User    string         `json:"user"`
	Outcome record.Outcome `json:"outcome,omitzero"`
	Span    SpanLink       `json:"span"`
}
