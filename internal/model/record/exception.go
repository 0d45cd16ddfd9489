package record

import "time"

// Pattern describes one kind of case for which an exception can suppress a detector's alerts. A case matches only if
// every field is the same, the empty ones included.
type Pattern struct {
	Detector string `json:"detector"`
	Agent
	Tool
	// Destination is where the call went, and Secret is the class of a secret in it.
	Destination string `json:"destination,omitempty"`
	Secret      string `json:"secret,omitempty"`
	// Uninspected is set if nobody saw the call's arguments.
	Uninspected bool `json:"uninspected,omitempty"`
	// Source is the tool that supplied the secret, the hostile text or the
	// untrusted input, and Private is the one that supplied the private data.
	Source  Tool `json:"source,omitzero"`
	Private Tool `json:"private,omitzero"`
	// Passage is the masked excerpt of the text that was obeyed. Value is a
	// fingerprint of what the call took from that text, and of the scanner's hits in it.
	Passage string `json:"passage,omitempty"`
	Value   string `json:"value,omitempty"`
	// Definition is a digest, or the name of a fault that has none, such as "unpinned".
	Definition string `json:"definition,omitempty"`
	// Onset and Fired are set for a statistical alert. Accepting it restarts the baseline from about Fired.
	Onset time.Time `json:"onset,omitzero"`
	Fired time.Time `json:"fired,omitzero"`
}

// Lesson is a proposed exception: a pattern with its description.
type Lesson struct {
	Pattern
	// Text says in a sentence what will not alert again.
	Text string `json:"text"`
}

// Same reports whether two lessons would create the same exception.
func (l Lesson) Same(other Lesson) bool { return l.Text == other.Text && l.Value == other.Value }

// Exception is a case that raises no alert. Somebody created it by marking an incident as a false alarm or by
// accepting it. Its JSON form is part of the public contract.
type Exception struct {
	ID string `json:"id"`
	Lesson
	// Incident is the id of the incident that it came from. Alert is set if only that alert was accepted, not the
	// whole incident.
	Incident string    `json:"incident"`
	Alert    string    `json:"alert,omitempty"`
	By       string    `json:"by"`
	At       time.Time `json:"at"`
	Note     string    `json:"note"`
	// Suppressed counts the cases that have raised no alert because of it, and Latest points to the last few.
	// Suppressed is unknown for an exception that restarted a baseline.
	Suppressed Count      `json:"suppressed"`
	Latest     []Evidence `json:"latest"`
	// Hash is set for an exception of release 0.1.0, which stored nothing else.
	// Such an exception never excuses a call that carries a secret.
	Hash string `json:"hash,omitempty"`
}
