package record

import "time"

// Basis is the evidence on which spans were taken to be one task.
type Basis string

// The bases of a task, strongest first.
const (
	BasisStated       Basis = "stated"       // they share a task id
	BasisRun          Basis = "run"          // they lie under, or during, one run span
	BasisPrompt       Basis = "prompt"       // they follow one prompt in a conversation
	BasisConversation Basis = "conversation" // they share a conversation, with no idle gap
	BasisTrace        Basis = "trace"        // they share a trace, with no idle gap
	// BasisNone marks a call or a listing that belongs to no task that the
	// telemetry can show. Its calls and tokens count, but it is not a task.
	BasisNone Basis = "none"
)

// Task is one piece of work by one agent, assembled from spans. It is a pure
// function of the spans received, so a late span can change or replace it.
type Task struct {
	// Lead is the task's first span to end, and FirstSeen is when it did.
	// Together they identify the stored row.
	Lead      Ref
	FirstSeen time.Time
	// ID is the name that people see: the stated id, or one made of trace and span ids.
	ID    string
	Basis Basis
	Agent Agent
	// Type is the stated kind of work, or empty.
	Type               string
	Conversation, User string
	Dialect            string
	// Version is the agent's service.version. Model is the one it called most.
	Version, Model string
	// Weight is how many tasks this one stands for after sampling; at least 1.
	Weight float32

	Start, End time.Time
	// Closed is when the task is known to be over: End if a span says so, and
	// otherwise the idle time after End. Until then the task is still running.
	Closed time.Time
	// Success is the outcome, which became known at Judged.
	Success Flag
	Judged  time.Time
	// Prompted is when the user's prompt was first seen, or zero if it never was.
	Prompted time.Time
	// Key identifies the key of the task's fingerprints. It is empty if there
	// are none, and MixedKeys if collectors used different ones.
	Key string

	// Usage totals the tokens, each counted once.
	Usage Usage
	// Calls and ModelCalls are in order of their end.
	Calls      []Call
	ModelCalls []ModelCall
	// Sightings lists each toolset in the task once, in the order first seen.
	Sightings []Sighting
}

// MixedKeys is the Key of a task whose fingerprints cannot be compared.
const MixedKeys = "mixed"

// Call is one invocation of a tool, merged from all the spans that reported it.
type Call struct {
	// Ref is the outermost reporter's span, and Agent is that reporter's service.
	Ref
	Agent      Agent
	Start, End time.Time
	Failed     Flag
	Report
	// Reached lists the hosts that spans under the call really contacted, and
	// SentBytes is the size of those requests.
	Reached   []string
	SentBytes Count

	// Obeyed is set if the call used an identifier that stood next to a hit, or
	// in a flagged definition, and not in the user's prompt.
	Obeyed Cause
	// ObeyedValue is a fingerprint of all the identifiers that the call took from hostile text.
	ObeyedValue uint64
	// Leaked is set if the arguments hold a secret that another tool returned.
	Leaked Cause
}

// Outcome says what became of a call.
type Outcome string

// The outcomes.
const (
	OutcomeDelivered Outcome = "delivered" // nothing shows that it was stopped or failed
	OutcomeDenied    Outcome = "denied"    // a guard stopped it
	OutcomeFailed    Outcome = "failed"    // it ended in an error, and the tool may have read its arguments
)

// Outcome returns what became of the call.
func (c *Call) Outcome() Outcome {
	switch {
	case c.Decision == Denied:
		return OutcomeDenied
	case c.Failed == Yes:
		return OutcomeFailed
	}
	return OutcomeDelivered
}

// Cause points to the earlier text that a call drew on. The zero value means none.
type Cause struct {
	// Ref is the call that returned the text, or the span that showed the definition.
	Ref
	// Digest is set if the text was a definition.
	Digest string
}

// ModelCall is one request to a model, counted at its innermost reporter.
type ModelCall struct {
	Ref
	End           time.Time
	Failed        Flag
	Finish        Finish
	Input, Output Count
}

// Sighting records that a toolset was in an agent's context.
type Sighting struct {
	Ref
	At      time.Time
	Toolset *Toolset
}
