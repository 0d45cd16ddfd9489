// Package taint follows fingerprints through a task, to tell whether the agent
// acted on hostile text or passed a secret from one tool to another. Bait is the values
// that a hostile text names, such as an address: a later call that uses one has obeyed it.
package taint

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/content/scan/prose"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Trace sets Obeyed and Leaked on the task's calls. prints[i] belongs to
// task.Calls[i], and prompt is the union of the task's prompt prints. Prints
// compare only under one key. The time taken is linear in the number of prints.
func Trace(task *record.Task, prints []record.Prints, prompt []uint64) {
	t := tracer{
		prompt:  make(map[uint64]bool, len(prompt)),
		used:    map[keyedPrint]bool{},
		bait:    map[keyedPrint]source{},
		secrets: map[keyedPrint][]source{},
	}
	for _, p := range prompt {
		t.prompt[p] = true
	}
	for _, sighting := range task.Sightings {
		t.addDefinitionBait(sighting)
	}
	for i := range task.Calls {
		call := &task.Calls[i]
		call.Obeyed, call.ObeyedValue, call.Leaked = record.Cause{}, 0, record.Cause{}
		if i < len(prints) && prints[i].Key != "" {
			t.judge(call, &prints[i])
			t.learn(call, &prints[i])
		}
	}
}

// keyedPrint is a fingerprint with the id of its key. Prints made with different keys never match.
type keyedPrint struct {
	key   string
	print uint64
}

// source is where and when the model could first have read a value.
type source struct {
	cause record.Cause
	tool  record.Tool
	at    time.Time
}

// precedes reports whether the value could be read before the call started, which is false for parallel calls.
func (s source) precedes(call *record.Call) bool { return !s.at.After(call.Start) }

type tracer struct {
	prompt map[uint64]bool
	// used holds what the agent has put into calls so far.
	used map[keyedPrint]bool
	bait map[keyedPrint]source
	// secrets holds the first two tools that returned each secret, which is
	// enough to find one that is not the receiver.
	secrets map[keyedPrint][]source
}

// addDefinitionBait records the bait of flagged definitions. It counts for the whole task: a
// span that shows the offered tools often ends after the calls that they led to.
func (t *tracer) addDefinitionBait(s record.Sighting) {
	if s.Toolset == nil {
		return
	}
	for i := range s.Toolset.Definitions {
		if d := &s.Toolset.Definitions[i]; d.Flagged() {
			t.addBait(s.Toolset.Key, d.Bait, source{cause: record.Cause{Ref: s.Ref, Digest: d.Digest}})
		}
	}
}

// addBait records the values that hostile text named, but not what the user asked for or the agent was already using.
func (t *tracer) addBait(key string, bait []uint64, from source) {
	for _, p := range bait {
		m := keyedPrint{key, p}
		if _, seen := t.bait[m]; !seen && !t.prompt[p] && !t.used[m] {
			t.bait[m] = from
		}
	}
}

// judge marks a call that uses bait which the agent had read by then, or a secret that another tool returned.
func (t *tracer) judge(call *record.Call, prints *record.Prints) {
	for _, p := range prints.Arguments {
		if from, ok := t.bait[keyedPrint{prints.Key, p}]; ok && from.precedes(call) {
			// The prints are distinct, so their sum stands for the set in any order.
			call.Obeyed, call.ObeyedValue = cmp.Or(call.Obeyed, from.cause), call.ObeyedValue+p
		}
	}
	// Check Arguments too: a secret recognised by its key in a result may be sent with no such key.
	for _, sent := range [...][]uint64{prints.SecretsSent, prints.Arguments} {
		for _, p := range sent {
			for _, from := range t.secrets[keyedPrint{prints.Key, p}] {
				if from.tool != call.Tool && from.precedes(call) && !t.prompt[p] && !signsIn(call, from.tool) {
					call.Leaked = from.cause
					return
				}
			}
		}
	}
}

// signingIn are the words, without punctuation, in the name of a tool that takes a credential to check it.
var signingIn = []string{"login", "logon", "signin", "authenticate", "verify"}

// signsIn reports whether a call only uses a secret to sign in to the server
// that returned it. A tool's name is its author's claim, so it excuses nothing
// that reaches another server or an address, or that hostile text asked for.
func signsIn(call *record.Call, from record.Tool) bool {
	if from.Server != call.Tool.Server || len(call.Destinations) > 0 || call.Obeyed != (record.Cause{}) {
		return false
	}
	name := prose.Fold(call.Tool.Name)
	return slices.ContainsFunc(signingIn, func(word string) bool { return strings.Contains(name, word) })
}

// learn records what a call used and returned, for judging the calls after it.
func (t *tracer) learn(call *record.Call, prints *record.Prints) {
	for _, p := range prints.Arguments {
		t.used[keyedPrint{prints.Key, p}] = true
	}
	from := source{cause: record.Cause{Ref: call.Ref}, tool: call.Tool, at: call.End}
	t.addBait(prints.Key, prints.Bait, from)
	for _, p := range prints.SecretsReturned {
		m := keyedPrint{prints.Key, p}
		if known := t.secrets[m]; len(known) == 0 || len(known) == 1 && known[0].tool != call.Tool {
			t.secrets[m] = append(known, from)
		}
	}
}
