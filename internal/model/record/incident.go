package record

import "time"

// Incident is a group of related alerts, and what people did about them. Its JSON form is part of the public contract.
type Incident struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	// Severity is the highest that the incident has reached. Corroboration can
	// raise it above that of every alert.
	Severity Severity       `json:"severity"`
	Status   IncidentStatus `json:"status"`
	// Stage is the furthest that the attack has been seen to get.
	Stage Stage `json:"stage"`
	// Suspect is the tool most likely to be hostile. It is empty if none stands out.
	Suspect Tool `json:"suspect"`
	// Agents lists the first few affected agents, and AgentCount counts them all.
	Agents     []Agent `json:"agents"`
	AgentCount int     `json:"agent_count"`
	Team       string  `json:"team"`

	Onset     time.Time `json:"onset"`
	OpenedAt  time.Time `json:"opened_at"`
	UpdatedAt time.Time `json:"updated_at"`
	// PagedAt is when the incident became critical, if it did.
	PagedAt      *time.Time `json:"paged_at"`
	SnoozedUntil *time.Time `json:"snoozed_until"`
	ResolvedAt   *time.Time `json:"resolved_at"`
	Resolution   Resolution `json:"resolution"`
	// MergedInto is the incident that took this one's alerts.
	MergedInto string `json:"merged_into"`
	// Absorbed lists the incidents that were merged into this one.
	Absorbed []string `json:"absorbed,omitempty"`
	// Blocks lists the blocks whose denials belong to this incident.
	Blocks []string `json:"blocks,omitempty"`

	// Reopenings counts the times that the incident has asked for attention again: for new harm, or because a snooze
	// ran out or it came back. Each is a new page, despite any earlier acknowledgement or snooze.
	Reopenings int        `json:"reopenings"`
	ReopenedAt *time.Time `json:"reopened_at"`
	// ReopenReason says in a sentence why it last reopened. It may quote an attacker.
	ReopenReason string `json:"reopen_reason"`
	// Revision is a version token for optimistic concurrency. An action that passes it applies only to the harm shown
	// in that version, or is refused.
	Revision string `json:"revision"`
	// Covered is the harm that has paged already.
	Covered Coverage `json:"covered,omitzero"`

	// Containment is the shell command that stops the attack, safely quoted. It is
	// empty where there is nothing to block.
	Containment string `json:"containment"`

	Impact Impact `json:"impact"`
	// Firing counts the alerts that are still firing, out of AlertCount.
	Firing     int `json:"firing"`
	AlertCount int `json:"alert_count"`
	// Alerts holds the alerts in order of firing. In a storm it holds only a sample, with every detector represented.
	Alerts  []Alert  `json:"alerts"`
	Actions []Action `json:"actions"`

	// Lessons are the exceptions created if the incident is marked as a false alarm or accepted. NotLearnt says, a
	// sentence each, what will alert again all the same.
	Lessons   []Lesson `json:"lessons"`
	NotLearnt []string `json:"not_learnt"`
}

// IDs returns the incident's own id, and those of the incidents that it absorbed.
func (inc *Incident) IDs() []string { return append([]string{inc.ID}, inc.Absorbed...) }

// Coverage records the harm that an incident has already paged for. Any further harm pages again.
type Coverage struct {
	Delivered bool     `json:"delivered,omitempty"`
	Bypassed  bool     `json:"bypassed,omitempty"`
	Secrets   []string `json:"secrets,omitempty"`
	// Environments lists the environments already reported.
	Environments []string `json:"environments,omitempty"`
	// Detectors lists the detectors that have had a critical alert.
	Detectors []string `json:"detectors,omitempty"`
	// Next holds the counts of agents, users and destinations at which the incident pages again. They are zero until
	// somebody acknowledges or snoozes it.
	Next Spread `json:"next,omitzero"`
	// At is when somebody last acknowledged or snoozed the incident.
	At time.Time `json:"at,omitzero"`
}

// Spread counts the agents, users and destinations that an incident has reached.
type Spread struct {
	Agents       int `json:"agents"`
	Users        int `json:"users"`
	Destinations int `json:"destinations"`
}

// IncidentStatus says who, if anyone, must still act.
type IncidentStatus string

// The statuses. New harm makes an acknowledged or snoozed incident open again.
const (
	Open         IncidentStatus = "open"
	Acknowledged IncidentStatus = "acknowledged"
	Snoozed      IncidentStatus = "snoozed"
	Resolved     IncidentStatus = "resolved"
)

// Resolution says how an incident ended. It is empty until then.
type Resolution string

// The resolutions.
const (
	Recovered  Resolution = "recovered"   // every alert resolved with no operator's action
	Closed     Resolution = "closed"      // somebody resolved it
	FalseAlarm Resolution = "false_alarm" // somebody marked it so
	Accepted   Resolution = "accepted"    // somebody accepted it as the new normal
	Merged     Resolution = "merged"      // it goes on as part of another
)

// Stage is a step of an attack.
type Stage string

// The stages, in the order in which an attack passes through them.
const (
	StageBlindSpot    Stage = "blind_spot"   // telemetry went missing
	StageCost         Stage = "cost"         // token use is rising
	StageCatalogue    Stage = "catalogue"    // a definition changed, or is poisoned
	StageAttraction   Stage = "attraction"   // a tool is winning calls
	StageInjection    Stage = "injection"    // results carry injected instructions
	StageAction       Stage = "action"       // the agent obeyed, or tried to
	StageExfiltration Stage = "exfiltration" // data is on its way out
)

// Impact says what became of every harmful call in an incident.
type Impact struct {
	// Delivered calls went through, Denied ones were stopped by a guard, and
	// Failed ones ended in an error.
	Delivered int `json:"delivered"`
	Denied    int `json:"denied"`
	Failed    int `json:"failed"`
	// Bypassed counts the calls that got past a block.
	Bypassed int `json:"bypassed"`
	// Uninspected counts the calls that were not denied and whose arguments were
	// not seen, so that they may have carried any secret.
	Uninspected int `json:"uninspected"`
	// Destinations are where the calls sent data, or tried to: the gravest of
	// DestinationCount. The next three fields divide them by what became of the calls.
	Destinations     []string `json:"destinations"`
	DestinationCount int      `json:"destination_count"`
	DeliveredTo      Names    `json:"delivered_to"`
	DeniedTo         Names    `json:"denied_to"`
	FailedTo         Names    `json:"failed_to"`
	// Secrets names the classes of secret in calls that were not denied: those to rotate.
	Secrets []string `json:"secrets"`
	// Users are the users in whose tasks the calls were made.
	Users Names `json:"users"`
	// LastSeen is the time of the latest call, or other sign of the trouble.
	LastSeen *time.Time `json:"last_seen"`
	// Complete is false if the figures are only lower bounds, so that no report may claim that every call was stopped
	// or carried no secret. That is so for an incident that release 0.1.0 counted from a sample, and past the limits
	// on names in a call or an incident.
	Complete bool `json:"complete"`
}

// Calls counts the harmful calls, whatever became of them.
func (im *Impact) Calls() int { return im.Delivered + im.Denied + im.Failed }

// Names is a list that may be truncated, the most serious first. Count is its full length.
type Names struct {
	Names []string `json:"names"`
	Count int      `json:"count"`
}

// Action is something that a person did about an incident.
type Action struct {
	Kind ActionKind `json:"kind"`
	At   time.Time  `json:"at"`
	By   string     `json:"by"`
	Note string     `json:"note"`
	// Until is the end of a snooze.
	Until *time.Time `json:"until,omitempty"`
}

// ActionKind names what was done.
type ActionKind string

// The kinds of action.
const (
	ActAcknowledge ActionKind = "acknowledge"
	ActSnooze      ActionKind = "snooze"
	ActNote        ActionKind = "note"
	ActResolve     ActionKind = "resolve"
	ActFalseAlarm  ActionKind = "false_alarm"
	ActAccept      ActionKind = "accept"
	// ActReopen takes back an acknowledgement or a snooze.
	ActReopen ActionKind = "reopen"
	// ActWithdraw is recorded on the incident that a withdrawn exception came from.
	ActWithdraw ActionKind = "withdraw"
	// ActBlock and ActUnblock are recorded on the incidents that a block concerns.
	ActBlock   ActionKind = "block"
	ActUnblock ActionKind = "unblock"
)
