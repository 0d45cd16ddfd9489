// Package record defines what Toolvigil knows: the spans it keeps, the tasks
// it assembles from them, and the alerts it raises. It has no behaviour beyond
// these types, so that every other part can share them.
//
// Every string in a record may have been chosen by an attacker.
package record

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
)

// Count is a quantity that may be unknown. The zero value is unknown.
type Count struct {
	N     int64
	Known bool
}

// Known returns the count n.
func Known(n int64) Count { return Count{N: n, Known: true} }

// Plus returns the sum of what is known. It is unknown only if both are.
func (c Count) Plus(d Count) Count { return Count{N: c.N + d.N, Known: c.Known || d.Known} }

// MarshalJSON writes an unknown count as null.
func (c Count) MarshalJSON() ([]byte, error) {
	if !c.Known {
		return []byte("null"), nil
	}
	return json.Marshal(c.N)
}

// UnmarshalJSON reads null as unknown.
func (c *Count) UnmarshalJSON(data []byte) error {
	*c = Count{Known: string(data) != "null"}
	return json.Unmarshal(data, &c.N)
}

// Flag is a yes or no that may be unknown. The zero value is unknown.
type Flag uint8

// The values of a Flag.
const (
	Unknown Flag = iota
	No
	Yes
)

// FlagOf returns Yes or No.
func FlagOf(b bool) Flag {
	if b {
		return Yes
	}
	return No
}

// TraceID is an OpenTelemetry trace id.
type TraceID [16]byte

func (id TraceID) String() string { return hex.EncodeToString(id[:]) }

// MarshalText writes the id in hexadecimal.
func (id TraceID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText reads a hexadecimal id.
func (id *TraceID) UnmarshalText(text []byte) error { return decodeID(id[:], text) }

// SpanID is an OpenTelemetry span id. The zero value means no span.
type SpanID [8]byte

func (id SpanID) String() string { return hex.EncodeToString(id[:]) }

// MarshalText writes the id in hexadecimal.
func (id SpanID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText reads a hexadecimal id.
func (id *SpanID) UnmarshalText(text []byte) error { return decodeID(id[:], text) }

func decodeID(id, text []byte) error {
	if len(text) != 2*len(id) {
		return fmt.Errorf("an id has %d hexadecimal digits, not %d", 2*len(id), len(text))
	}
	_, err := hex.Decode(id, text)
	return err
}

// Ref points to one span.
type Ref struct {
	Trace TraceID `json:"trace_id"`
	Span  SpanID  `json:"span_id"`
}

// Agent identifies an agent in one environment. Each has its own baseline.
type Agent struct {
	Name        string `json:"agent"`
	Environment string `json:"environment"`
}

// AgentLabel is an agent's name for people, with its environment if it has one.
func AgentLabel(a Agent) string {
	if a.Environment == "" {
		return a.Name
	}
	return a.Name + " (" + a.Environment + ")"
}

// Tool identifies a tool. Server is empty where the telemetry names none.
type Tool struct {
	Server string `json:"server"`
	Name   string `json:"tool"`
}

// String returns "server/name", or the name alone.
func (t Tool) String() string {
	if t.Server == "" {
		return t.Name
	}
	return t.Server + "/" + t.Name
}

// Is reports whether NAME or SERVER/NAME means the tool. Where the telemetry
// names no server, the name alone decides: to miss a canary or a block is worse
// than to take another server's tool for it.
func (t Tool) Is(name string) bool {
	server, qualified := strings.CutSuffix(name, "/"+t.Name)
	return t.Name != "" && (name == t.Name || qualified && (t.Server == "" || t.Server == server))
}
