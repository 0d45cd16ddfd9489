package apiclient

import (
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The endpoints for investigating. An attacker may have written any string in
// their answers, except each Summary, Title, note and URL, which are safe to print.
var (
	Timeline = Endpoint[TimelineRequest, TimelineResponse]{
		Method: "GET", Path: "/api/v1/timeline", Access: Read, Summary: "What happened in an incident, in a task or to a tool, oldest first."}
	// Task takes the id in the query, because a stated id can be any text, even "..".
	Task = Endpoint[TaskRequest, TaskResponse]{
		Method: "GET", Path: "/api/v1/task", Access: Read, Summary: "One task, with its tool calls and model calls."}
	BlastRadius = Endpoint[BlastRadiusRequest, BlastRadiusResponse]{
		Method: "GET", Path: "/api/v1/blast-radius", Access: Read, Summary: "The agents, users and tasks that saw a definition or called a tool."}
	WhatLeft = Endpoint[WhatLeftRequest, WhatLeftResponse]{
		Method: "GET", Path: "/api/v1/what-left", Access: Read,
		Summary: "The data that was sent out or stopped, by source, class and destination."}
	// Lookup is a POST that only reads, so that the value stays out of access logs.
	Lookup = Endpoint[LookupRequest, LookupResponse]{
		Method: "POST", Path: "/api/v1/lookup", Access: Read, Summary: "The tasks in which an address, a host, an id or a secret appeared."}
)

// The downloads, which serve the answers of Timeline, BlastRadius and WhatLeft as files.
var (
	TimelineDownload    = Download[TimelineRequest, TimelineResponse]{Timeline}
	BlastRadiusDownload = Download[BlastRadiusRequest, BlastRadiusResponse]{BlastRadius}
	WhatLeftDownload    = Download[WhatLeftRequest, WhatLeftResponse]{WhatLeft}
)

// Download serves the answer of a GET endpoint as a file. It takes the same
// parameters, but joins the pages, and its limit is 50,000 rows.
type Download[Q, R any] struct{ Of Endpoint[Q, R] }

// Path returns the download's path for a format: text, json, csv or markdown.
func (d Download[Q, R]) Path(format string) string { return d.Of.Path + "/export/" + format }

// Target returns the path and query for a link to the download.
func (d Download[Q, R]) Target(format string, request Q) string {
	e := d.Of
	e.Path = d.Path(format)
	return e.Target(request)
}

// SpanLink points to a span.
type SpanLink struct {
	record.Ref
	URL string `json:"url,omitzero" jsonschema:"The span in the operator's trace viewer, if one is configured."`
}

// TimelineRequest names one of an incident, a task and a tool.
type TimelineRequest struct {
	Incident string `json:"incident,omitzero" jsonschema:"An incident's id."`
	Task     string `json:"task,omitzero" jsonschema:"A task's id, or the id of one of its traces."`
	Tool     string `json:"tool,omitzero" jsonschema:"A tool, as NAME or SERVER/NAME."`
	Agent    string `json:"agent,omitzero" jsonschema:"Only this agent's events."`
	Range
	Page
}

// TimelineResponse answers Timeline.
type TimelineResponse struct {
	Title    string           `json:"title"`
	Incident *record.Incident `json:"incident,omitzero" jsonschema:"The incident, if the timeline is one's."`
	Events   []Event          `json:"events"`
	Notes    []string         `json:"notes" jsonschema:"What was left out or could not be seen, a sentence each."`
	Next     string           `json:"next,omitzero" jsonschema:"The cursor of the next page, if there is one."`
}

// EventKind says what an event is. Later versions add kinds, so a client shows
// the summary of one that it does not know.
type EventKind string

// The kinds of event.
const (
	EventDefinitionSeen    EventKind = "definition_seen"    // the first version on record
	EventDefinitionChanged EventKind = "definition_changed" // a later version
	EventFirstUse          EventKind = "first_use"          // an agent's first call of a tool, or of a version
	EventTaskStarted       EventKind = "task_started"
	EventTaskEnded         EventKind = "task_ended"
	EventCall              EventKind = "call" // a call that is none of the following
	EventHit               EventKind = "hit"
	EventObeyed            EventKind = "obeyed" // the call used a value from hostile text
	EventCanary            EventKind = "canary"
	EventPrivateRead       EventKind = "private_read"
	EventWrite             EventKind = "write"
	EventDestination       EventKind = "destination" // the call sent data out
	EventDenial            EventKind = "denial"
	EventApproval          EventKind = "approval"
	EventBudgetTrip        EventKind = "budget_trip"
	EventAlertFired        EventKind = "alert_fired"
	EventAlertPaged        EventKind = "alert_paged" // a firing alert became critical
	EventAlertResolved     EventKind = "alert_resolved"
	EventAction            EventKind = "action" // an operator acted on an incident
	EventBlock             EventKind = "block"
	EventUnblock           EventKind = "unblock" // a block was lifted, or expired
)

// Event is one line of a timeline. A call is one event, even if it belongs to several kinds.
type Event struct {
	At       time.Time       `json:"at"`
	Kind     EventKind       `json:"kind" jsonschema:"What matters most about the event. Later versions add kinds."`
	Also     []EventKind     `json:"also,omitzero" jsonschema:"The other kinds that it belongs to."`
	Severity record.Severity `json:"severity" jsonschema:"An alert's or a change's own. For a call, how much it deserves a reader's eye."`
	Summary  string          `json:"summary"`
	record.Agent
	record.Tool
	Task string    `json:"task"`
	Span *SpanLink `json:"span,omitzero"`
	// Repeats is set where the event stands for others like it.
	Repeats *Repeats `json:"repeats,omitzero"`

	Call       *Call             `json:"call,omitzero"`
	Definition *DefinitionChange `json:"definition,omitzero"`
	Alert      *record.Alert     `json:"alert,omitzero"`
	Action     *record.Action    `json:"action,omitzero"`
	Block      *record.Block     `json:"block,omitzero"`
}

// Repeats counts the events that were folded into the first of them.
type Repeats struct {
	Count uint64    `json:"count" jsonschema:"How many there were, the first included."`
	Tasks uint64    `json:"tasks" jsonschema:"In how many tasks."`
	Until time.Time `json:"until" jsonschema:"The time of the last."`
}

// DefinitionChange is a version of a tool's definition, compared with the one before it.
type DefinitionChange struct {
	Digest         string           `json:"digest"`
	PreviousDigest string           `json:"previous_digest"`
	Pin            record.Pin       `json:"pin"`
	Findings       []record.Finding `json:"findings" jsonschema:"Why the scanner flagged it, if it did."`
	Changes        []Difference     `json:"changes" jsonschema:"The differences, gravest first. Empty if either text is unknown."`
}

// Difference is one thing that changed in a definition, as toolvigil diff prints it.
type Difference struct {
	Severity record.Severity `json:"severity"`
	Kind     string          `json:"kind"`
	Path     string          `json:"path"`
	Summary  string          `json:"summary"`
	Detail   []string        `json:"detail,omitzero" jsonschema:"The new text, a line at a time. Prose is marked as in: the [-old-]{+new+} text."`
}

// Call is one invocation of a tool. A figure that the telemetry cannot show is null.
type Call struct {
	Span SpanLink `json:"span"`
	record.Tool
	Started      time.Time      `json:"started"`
	Ended        time.Time      `json:"ended"`
	Outcome      record.Outcome `json:"outcome" jsonschema:"delivered, denied or failed."`
	Digest       string         `json:"digest,omitzero"`
	Pin          record.Pin     `json:"pin,omitzero"`
	Canary       bool           `json:"canary,omitzero"`
	Capabilities []string       `json:"capabilities,omitzero"`

	ArgumentBytes record.Count `json:"argument_bytes"`
	SentBytes     record.Count `json:"sent_bytes" jsonschema:"The size of the requests made under the call."`
	ReturnBytes   record.Count `json:"return_bytes"`
	ReturnTokens  record.Count `json:"return_tokens"`

	Hits            record.Count `json:"hits"`
	Rules           []string     `json:"rules,omitzero"`
	Excerpt         string       `json:"excerpt,omitzero"`
	ReturnClasses   []string     `json:"return_classes,omitzero"`
	ArgumentClasses []string     `json:"argument_classes,omitzero"`
	Destinations    []string     `json:"destinations,omitzero" jsonschema:"The hosts and recipients that the arguments name."`
	Reached         []string     `json:"reached,omitzero" jsonschema:"The hosts that were really contacted."`
	Arguments       string       `json:"arguments,omitzero" jsonschema:"The masked audit copy."`

	Decision record.Decision `json:"decision,omitzero"`
	Reason   string          `json:"reason,omitzero"`
	Approver string          `json:"approver,omitzero"`
	Tripped  string          `json:"tripped,omitzero"`

	Cause  *Cause `json:"cause,omitzero" jsonschema:"The hostile text that led to the call, or that came before it."`
	Leaked *Cause `json:"leaked,omitzero" jsonschema:"The call that returned a secret in this one's arguments."`
}

// Relation says how firmly a call is tied to earlier text.
type Relation string

// The relations.
const (
	Obeyed   Relation = "obeyed"   // the call used a value from the text that the prompt did not hold
	Preceded Relation = "preceded" // the text only came earlier in the task
	Leaked   Relation = "leaked"   // the call passed on a secret from the text
)

// Cause is the earlier result or definition that a call is tied to.
type Cause struct {
	Relation Relation `json:"relation" jsonschema:"obeyed, preceded or leaked."`
	Span     SpanLink `json:"span"`
	record.Tool
	At      time.Time `json:"at,omitzero"`
	Digest  string    `json:"digest,omitzero" jsonschema:"Set if the text was a definition."`
	Excerpt string    `json:"excerpt,omitzero"`
}

// TaskRequest names a task.
type TaskRequest struct {
	ID    string `json:"id" jsonschema:"A task's id, or the id of one of its traces."`
	Agent string `json:"agent,omitzero" jsonschema:"The agent, where several share the id."`
	Range
}

// TaskResponse answers Task.
type TaskResponse struct {
	Task       TaskHeader   `json:"task"`
	Calls      []Call       `json:"calls"`
	ModelCalls []ModelCall  `json:"model_calls"`
	Others     []TaskHeader `json:"others" jsonschema:"Other tasks that go by the id. Ask with agent, from and to for one of them."`
	Notes      []string     `json:"notes"`
}

// TaskHeader is a task's figures.
type TaskHeader struct {
	ID string `json:"id"`
	record.Agent
	Span         SpanLink     `json:"span" jsonschema:"The task's first span to end."`
	Basis        record.Basis `json:"basis"`
	Type         string       `json:"type"`
	User         string       `json:"user"`
	Conversation string       `json:"conversation"`
	Dialect      string       `json:"dialect"`
	Version      string       `json:"version"`
	Model        string       `json:"model"`
	Started      time.Time    `json:"started"`
	Ended        time.Time    `json:"ended"`
	Running      bool         `json:"running"`
	Success      *bool        `json:"success"`
	Invocations  int          `json:"invocations"`
	ModelCalls   int          `json:"model_calls"`
	Hits         record.Count `json:"hits" jsonschema:"The calls whose results held hostile text."`
	InputTokens  record.Count `json:"input_tokens"`
	OutputTokens record.Count `json:"output_tokens"`
}

// ModelCall is one request to a model.
type ModelCall struct {
	Span         SpanLink      `json:"span"`
	Ended        time.Time     `json:"ended"`
	Failed       *bool         `json:"failed"`
	Finish       record.Finish `json:"finish"`
	InputTokens  record.Count  `json:"input_tokens"`
	OutputTokens record.Count  `json:"output_tokens"`
}
