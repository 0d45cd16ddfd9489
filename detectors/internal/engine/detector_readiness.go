package engine

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Signal is something that telemetry may or may not show.
type Signal int

// The signals, for AgentState.Shows.
const (
	ShowsCalls Signal = iota
	ShowsToolNames
	ShowsTasks
	ShowsTypes
	ShowsTokens
	ShowsOutcomes
	ShowsHits
	ShowsSizes
	ShowsDefinitions
	ShowsDigests
	ShowsPins
	ShowsCanary
	ShowsPrints
	showsMixedKeys
	ShowsPrompt
	ShowsDestinations
	ShowsBudgets
	ShowsDecisions
	ShowsUntrusted
	ShowsPrivate
	ShowsExternal
	signals
)

// signalsFor is how long a signal counts as present. It is measured back from the agent's latest task, and not
// from the clock.
const signalsFor = 24 * time.Hour

func (e *Engine) noteSignals(a *AgentState, t *record.Task) {
	note := func(s Signal, shown bool) {
		if shown && t.End.After(a.shown[s]) {
			a.shown[s] = t.End
		}
	}
	whole := t.Basis != record.BasisNone
	note(ShowsTasks, whole)
	note(ShowsTypes, t.Type != "")
	note(ShowsTokens, whole && t.Usage.Known())
	note(ShowsOutcomes, whole && t.Success != record.Unknown)
	note(ShowsDefinitions, len(t.Sightings) > 0)
	note(ShowsPrints, t.Key != "" && t.Key != record.MixedKeys)
	note(showsMixedKeys, t.Key == record.MixedKeys)
	note(ShowsPrompt, !t.Prompted.IsZero())
	for i := range t.Calls {
		c := &t.Calls[i]
		note(ShowsCalls, true)
		note(ShowsToolNames, c.Tool.Name != "")
		note(ShowsHits, c.Hits.Known)
		note(ShowsSizes, returnBytes(c).Known)
		note(ShowsDigests, c.Digest != "")
		note(ShowsPins, c.Pin != "" || c.PinnedDigest != "")
		note(ShowsCanary, c.Canary)
		note(ShowsDestinations, len(c.Destinations)+len(c.Reached) > 0 || t.Key != "" && c.ArgumentBytes.Known)
		note(ShowsBudgets, c.Tripped != "" || c.RunTokens.Known || c.ToolTokens.Known)
		note(ShowsDecisions, c.Decision != "")
		note(ShowsUntrusted, c.Capabilities.Any(record.Untrusted))
		note(ShowsPrivate, c.Capabilities.Any(record.Private))
		note(ShowsExternal, c.Capabilities.Any(record.External))
	}
}

// Shows reports whether the agent's latest telemetry has a signal.
func (a *AgentState) Shows(s Signal) bool {
	return !a.shown[s].IsZero() && slices.MaxFunc(a.shown[:], time.Time.Compare).Sub(a.shown[s]) < signalsFor
}

// These are the remedies that several detectors give when they are blind.
const (
	NeedsCalls   = "no tool calls seen: send spans with gen_ai.operation.name=execute_tool"
	NeedsNames   = "tool calls have no name: set gen_ai.tool.name"
	NeedsResults = "no tool results seen: turn on content capture (gen_ai.tool.call.result), or set "
)

// NeedsTools is the readiness of a detector that needs only named tool calls.
func NeedsTools(a *AgentState) (record.ReadinessState, string) {
	switch {
	case !a.Shows(ShowsCalls):
		return record.Blind, NeedsCalls
	case !a.Shows(ShowsToolNames):
		return record.Blind, NeedsNames
	case len(a.History.Rows) >= history.MaxTools:
		return record.Ready, fmt.Sprintf("tools beyond the first %d are judged together, as %s", history.MaxTools, history.Pool.Name)
	case !a.Shows(ShowsTasks):
		return record.Ready, "calls belong to no task, so it needs more evidence: propagate trace context, or set toolvigil.task.id"
	}
	return record.Ready, ""
}

// Readiness says for each detector whether it can judge an agent.
func (e *Engine) Readiness(id record.Agent, now time.Time) []record.Readiness {
	a, minute := e.agents[id], history.MinuteOf(now)
	if a == nil {
		a = &AgentState{ID: id, History: history.New()}
	}
	all := make([]record.Readiness, 0, len(e.registry))
	for _, name := range detector.Names() {
		d := e.detector(name)
		r := record.Readiness{Detector: name}
		r.State, r.Detail = d.Readiness(e, a, minute)
		if e.Settings(d, id, record.Tool{}).Off() {
			r.State, r.Detail = record.Off, "switched off in the policy"
		}
		all = append(all, r)
	}
	return all
}

// WithBaseline returns the given readiness, unless that is ready and the named detector has no baseline for the
// agent yet. It then returns learning, with an estimate of how long that will take.
func (e *Engine) WithBaseline(d string, a *AgentState, now history.Minute, state record.ReadinessState,
	detail string) (record.ReadinessState, string) {
	if state != record.Ready {
		return state, detail
	}
	base, ready := e.rolling(e.detector(d), a, now)
	if ready {
		return state, detail
	}
	age := max(1, now-base.From)
	// The baseline is the first two thirds of a young agent's life.
	tasks := max(1, tasksIn(a.History, a.History.Sum(history.Period{From: base.From, To: now + 1}, nil)))
	needed := max(learnFor, history.Minute(math.Ceil(1.5*baselineTasks*float64(age)/tasks)))
	wait := "about " + wording.Duration(max(1, needed-age)) + " more at this rate"
	if tasks < baselineTasks/3 || needed > history.KeepHours {
		wait = fmt.Sprintf("needs %s and about %d tasks, and has %s", wording.Duration(learnFor), baselineTasks*3/2,
			wording.Number(math.Round(tasks)))
	}
	if detail != "" {
		wait += "; " + detail
	}
	return record.Learning, wait
}

// HasMixedKeys reports whether collectors have lately fingerprinted the agent's tasks with different keys.
func (a *AgentState) HasMixedKeys() bool {
	return a.Shows(showsMixedKeys) && !a.shown[showsMixedKeys].Before(a.shown[ShowsPrints].Add(-defaultQuiet))
}
