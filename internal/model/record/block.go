package record

import (
	"strings"
	"time"
)

// Target says which calls a block stops: those that meet every field that is set.
type Target struct {
	Tool        string `json:"tool,omitzero" jsonschema:"A tool, as NAME or SERVER/NAME."`
	Server      string `json:"server,omitzero" jsonschema:"A server."`
	Digest      string `json:"digest,omitzero" jsonschema:"One version of a definition, even one that a lock approves."`
	Destination string `json:"destination,omitzero" jsonschema:"A host or recipient, as in the egress allow-list."`
	Agent       string `json:"agent,omitzero" jsonschema:"The one agent that the block is for. The default is the whole fleet."`
}

// String describes the target, as in `tool lookup on server kb, for agent support`.
func (t Target) String() string {
	var parts []string
	for _, p := range [][2]string{{"tool", t.Tool}, {"server", t.Server}, {"digest", t.Digest}, {"destination", t.Destination}} {
		if p[1] != "" {
			parts = append(parts, p[0]+" "+p[1])
		}
	}
	text := strings.Join(parts, ", ")
	if t.Agent != "" {
		text += ", for agent " + t.Agent
	}
	return text
}

// Block tells every guard to stop some calls. Its JSON form is part of the public contract.
type Block struct {
	ID string `json:"id"`
	Target
	Reason string    `json:"reason"`
	By     string    `json:"by"`
	At     time.Time `json:"at"`
	// Automatic is true if the policy placed the block, and no person.
	Automatic bool `json:"automatic"`
	// Until is when the block expires, if it does.
	Until    *time.Time `json:"until"`
	LiftedAt *time.Time `json:"lifted_at"`
	LiftedBy string     `json:"lifted_by"`
}

// End returns when the block was lifted or expires, or nil if it has no end.
func (b *Block) End() *time.Time {
	if b.LiftedAt != nil {
		return b.LiftedAt
	}
	return b.Until
}

// Ended reports whether the block is over at the given time.
func (b *Block) Ended(now time.Time) bool { return b.End() != nil && !now.Before(*b.End()) }
