package record

import (
	"crypto/sha256"
	"encoding/binary"
	"time"
)

// JoinKind says what spans in different traces can have in common.
type JoinKind byte

// The kinds of join. The letters are part of stored hashes.
const (
	JoinTask         JoinKind = 't'
	JoinConversation JoinKind = 'c'
	JoinProcess      JoinKind = 'p'
	JoinCall         JoinKind = 'i'
)

// Join is a value through which a span may belong with spans of other traces.
type Join struct {
	Kind  JoinKind
	Value string
}

// Key returns the hash under which the join is stored.
func (j Join) Key() uint64 {
	sum := sha256.Sum256(append([]byte{byte(j.Kind)}, j.Value...))
	return binary.BigEndian.Uint64(sum[:])
}

// IsStray is true of an MCP call that has the model's id for it but no parent, as
// when a guard serves a coding agent that passes on no trace context.
func (s *Span) IsStray() bool {
	return s.CallID != "" && s.Kind == KindTool && s.Parent == SpanID{} && s.Dialect == "mcp"
}

// Joins yields the joins that the span itself carries.
func (s *Span) Joins(yield func(Join) bool) {
	if s.TaskID == "" && s.Conversation == "" && s.Process == "" && s.Reporter != ReporterLog && !s.IsStray() {
		return
	}
	callID := ""
	if s.Reporter == ReporterLog && (s.Conversation == "" || s.Kind == KindTool) || s.IsStray() {
		callID = s.CallID
	}
	for _, j := range [...]Join{{JoinTask, s.TaskID}, {JoinConversation, s.Conversation}, {JoinProcess, s.Process}, {JoinCall, callID}} {
		if j.Value != "" && !yield(j) {
			return
		}
	}
}

// Period is a stretch of time, both ends included. The zero value is empty.
type Period struct{ From, To time.Time }

// Cover returns the shortest period that holds both p and q.
func (p Period) Cover(q Period) Period {
	if p.To.IsZero() {
		return q
	}
	if q.To.IsZero() {
		return p
	}
	if q.From.Before(p.From) {
		p.From = q.From
	}
	if q.To.After(p.To) {
		p.To = q.To
	}
	return p
}

// Widen returns p, longer by d at each end.
func (p Period) Widen(d time.Duration) Period { return Period{p.From.Add(-d), p.To.Add(d)} }

// Overlaps reports whether p and q share an instant.
func (p Period) Overlaps(q Period) bool { return !p.From.After(q.To) && !q.From.After(p.To) }

// Holds reports whether q lies within p.
func (p Period) Holds(q Period) bool { return !q.From.Before(p.From) && !q.To.After(p.To) }

// Period returns the time that the span covers.
func (s *Span) Period() Period { return Period{s.Start, s.End} }
