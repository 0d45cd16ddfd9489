package apiclient

import (
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The endpoints for figures, alerts and incidents.
var (
	Summary = Endpoint[Range, SummaryResponse]{
		Method: "GET", Path: "/api/v1/summary", Access: Read, Summary: "Totals of the tasks and calls that ended in a period."}
	Status = Endpoint[struct{}, record.Status]{
		Method: "GET", Path: "/api/v1/status", Access: Read, Summary: "Each agent's volumes, and the readiness of each detector."}
	Alerts = Endpoint[AlertsRequest, AlertsResponse]{
		Method: "GET", Path: "/api/v1/alerts", Access: Read, Summary: "Alerts, the last to fire first."}
	Incidents = Endpoint[ListRequest, IncidentsResponse]{
		Method: "GET", Path: "/api/v1/incidents", Access: Read, Summary: "Incidents, the last to open first."}
	Incident = Endpoint[ByID, IncidentResponse]{
		Method: "GET", Path: "/api/v1/incidents/{id}", Access: Read, Summary: "One incident."}

	ActOnIncident = Endpoint[ActionRequest, IncidentResponse]{
		Method: "POST", Path: "/api/v1/incidents/{id}/actions", Access: Act, Summary: "Acknowledge, snooze, annotate or end an incident."}
	AcceptAlert = Endpoint[AcceptRequest, AcceptResponse]{
		Method: "POST", Path: "/api/v1/alerts/{id}/accept", Access: Act, Summary: "Accept what one alert reports as the new normal."}
	Exceptions = Endpoint[ExceptionsRequest, ExceptionsResponse]{
		Method: "GET", Path: "/api/v1/exceptions", Access: Read, Summary: "What false alarms and acceptances have taught, the latest first."}
	WithdrawException = Endpoint[WithdrawRequest, record.Exception]{
		Method: "POST", Path: "/api/v1/exceptions/{id}/withdraw", Access: Act, Summary: "Withdraw an exception, so that its cases alert again."}
	ExpectChange = Endpoint[ExpectRequest, record.ExpectedChange]{
		Method: "POST", Path: "/api/v1/expected-changes", Access: Act, Summary: "Announce a deploy, so that the shifts it causes do not page."}
	TestAlert = Endpoint[struct{}, TestAlertResponse]{
		Method: "POST", Path: "/api/v1/test-alert", Access: Act, Summary: "Send a test alert to every receiver."}
)

// Range limits a request to a period.
type Range struct {
	From time.Time `json:"from,omitzero" jsonschema:"The start of the period, included."`
	To   time.Time `json:"to,omitzero" jsonschema:"The end of the period."`
}

// The sizes of a page.
const (
	DefaultLimit = 500
	MaxLimit     = 5000
)

// Page asks for part of a list.
type Page struct {
	Limit  int    `json:"limit,omitzero" jsonschema:"The most items to return: 500 by default, and at most 5000."`
	Cursor string `json:"cursor,omitzero" jsonschema:"The value of next in the previous page."`
}

// ByID is a request that holds only the id in its path.
type ByID struct {
	ID string `json:"id"`
}

// ListRequest selects alerts or incidents that were active in a period.
type ListRequest struct {
	Range
	Page
	Active   bool            `json:"active,omitzero" jsonschema:"True leaves out those that have resolved."`
	Severity record.Severity `json:"severity,omitzero" jsonschema:"The lowest severity wanted: info, warning or critical."`
	Agent    string          `json:"agent,omitzero" jsonschema:"An agent's name."`
	Tool     string          `json:"tool,omitzero" jsonschema:"A tool, as NAME or SERVER/NAME."`
	Detector string          `json:"detector,omitzero" jsonschema:"A detector's name."`
}

// AlertsRequest selects alerts.
type AlertsRequest struct {
	ListRequest
	Incident string `json:"incident,omitzero" jsonschema:"An incident's id."`
}

// SummaryResponse answers Summary.
type SummaryResponse struct {
	Summary record.Summary `json:"summary"`
}

// AlertsResponse answers Alerts.
type AlertsResponse struct {
	Alerts []record.Alert `json:"alerts"`
	Next   string         `json:"next,omitzero" jsonschema:"The cursor of the next page, if there is one."`
}

// IncidentsResponse answers Incidents.
type IncidentsResponse struct {
	Incidents []record.Incident `json:"incidents"`
	Next      string            `json:"next,omitzero" jsonschema:"The cursor of the next page, if there is one."`
}

// IncidentResponse holds one incident.
type IncidentResponse struct {
	Incident record.Incident `json:"incident"`
	Blocks   []BlockStatus   `json:"blocks,omitzero" jsonschema:"The standing blocks that concern it."`
}

// Signature records who took an action, and why. It is not verified.
type Signature struct {
	By   string `json:"by" jsonschema:"Who is acting. It is recorded as given."`
	Note string `json:"note,omitzero" jsonschema:"Free text for the record."`
}

// ActionRequest acts on an incident.
type ActionRequest struct {
	ID   string            `json:"id,omitzero"`
	Kind record.ActionKind `json:"kind" jsonschema:"acknowledge, snooze, reopen, note, resolve, false_alarm or accept."`
	Signature
	Until time.Time `json:"until,omitzero" jsonschema:"The end of a snooze."`
	// Revision is optional, so that a script can act on an incident that it has not read.
	Revision string `json:"revision,omitzero" jsonschema:"The incident's revision as you saw it. The action then covers only that, or is refused with 409."`
}

// ExceptionsRequest selects exceptions.
type ExceptionsRequest struct {
	Incident string `json:"incident,omitzero" jsonschema:"Only those that this incident taught."`
}

// ExceptionsResponse answers Exceptions.
type ExceptionsResponse struct {
	Exceptions []record.Exception `json:"exceptions"`
}

// WithdrawRequest withdraws one exception.
type WithdrawRequest struct {
	ID string `json:"id,omitzero"`
	Signature
}

// AcceptRequest accepts one alert.
type AcceptRequest struct {
	ID string `json:"id,omitzero"`
	Signature
	Revision string `json:"revision,omitzero" jsonschema:"The revision of the alert's incident, as you saw it."`
}

// AcceptResponse lists what will not alert again because the alert was accepted.
type AcceptResponse struct {
	Lessons []record.Lesson `json:"lessons"`
}

// ExpectRequest announces a deploy, so that the changes in behaviour which it causes do not page.
type ExpectRequest struct {
	Agent       string `json:"agent,omitzero" jsonschema:"The agent that is being deployed. The default is the whole fleet."`
	Environment string `json:"environment,omitzero" jsonschema:"Its environment. The default is all of them."`
	Seconds     int    `json:"seconds,omitzero" jsonschema:"How long the rollout may take: an hour by default, and at most a week."`
	Reason      string `json:"reason,omitzero" jsonschema:"What is changing. Alerts quote it."`
	By          string `json:"by,omitzero" jsonschema:"Who is deploying."`
}

// TestAlertResponse says whether the test alert reached each receiver.
type TestAlertResponse struct {
	Results []Delivery `json:"results"`
}

// Delivery is the outcome for one receiver. Error is empty on success.
type Delivery struct {
	Receiver string `json:"receiver"`
	Error    string `json:"error"`
}
