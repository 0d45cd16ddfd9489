package detectors

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	descriptors "github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// signal is something that telemetry may or may not show.
type signal int

const (
	showsCalls signal = iota
	showsToolNames
	showsTasks
	showsTypes
	showsTokens
	showsOutcomes
	showsHits
	showsSizes
	showsDefinitions
	showsDigests
	showsPins
	showsCanary
	showsPrints
	showsMixedKeys
	showsPrompt
	showsDestinations
	showsBudgets
	showsDecisions
	showsUntrusted
	showsPrivate
	showsExternal
	signals
)

// signalsFor is how long a signal counts as shown, in the agent's own time.
const signalsFor = 24 * time.Hour

func (e *Engine) noteSignals(a *agent, t *record.Task) {
	note := func(s signal, shown bool) {
		if shown && t.End.After(a.shown[s]) {
			a.shown[s] = t.End
		}
	}
	whole := t.Basis != record.BasisNone
	note(showsTasks, whole)
	note(showsTypes, t.Type != "")
	note(showsTokens, whole && t.Usage.Known())
	note(showsOutcomes, whole && t.Success != record.Unknown)
	note(showsDefinitions, len(t.Sightings) > 0)
	note(showsPrints, t.Key != "" && t.Key != record.MixedKeys)
	note(showsMixedKeys, t.Key == record.MixedKeys)
	note(showsPrompt, !t.Prompted.IsZero())
	for i := range t.Calls {
		c := &t.Calls[i]
		note(showsCalls, true)
		note(showsToolNames, c.Tool.Name != "")
		note(showsHits, c.Hits.Known)
		note(showsSizes, returnBytes(c).Known)
		note(showsDigests, c.Digest != "")
		note(showsPins, c.Pin != "" || c.PinnedDigest != "")
		note(showsCanary, c.Canary)
		note(showsDestinations, len(c.Destinations)+len(c.Reached) > 0 || t.Key != "" && c.ArgumentBytes.Known)
		note(showsBudgets, c.Tripped != "" || c.RunTokens.Known || c.ToolTokens.Known)
		note(showsDecisions, c.Decision != "")
		note(showsUntrusted, c.Capabilities.Any(record.Untrusted))
		note(showsPrivate, c.Capabilities.Any(record.Private))
		note(showsExternal, c.Capabilities.Any(record.External))
	}
}

// shows reports whether the agent's latest telemetry has a signal.
func (a *agent) shows(s signal) bool {
	return !a.shown[s].IsZero() && slices.MaxFunc(a.shown[:], time.Time.Compare).Sub(a.shown[s]) < signalsFor
}

// The cures that several detectors share.
const (
	needsCalls   = "no tool calls seen: send spans with gen_ai.operation.name=execute_tool"
	needsNames   = "tool calls have no name: set gen_ai.tool.name"
	needsResults = "no tool results seen: turn on content capture (gen_ai.tool.call.result), or set "
)

// needsTools is the readiness of a detector that needs only named tool calls.
func needsTools(a *agent) (record.ReadinessState, string) {
	switch {
	case !a.shows(showsCalls):
		return record.Blind, needsCalls
	case !a.shows(showsToolNames):
		return record.Blind, needsNames
	case len(a.history.Rows) >= history.MaxTools:
		return record.Ready, fmt.Sprintf("tools beyond the first %d are judged together, as %s", history.MaxTools, history.Pool.Name)
	case !a.shows(showsTasks):
		return record.Ready, "calls belong to no task, so it needs more evidence: propagate trace context, or set toolvigil.task.id"
	}
	return record.Ready, ""
}

// Readiness says for each detector whether it can judge an agent.
func (e *Engine) Readiness(id record.Agent, now time.Time) []record.Readiness {
	a, minute := e.agents[id], history.MinuteOf(now)
	if a == nil {
		a = &agent{id: id, history: history.New()}
	}
	all := make([]record.Readiness, 0, len(e.registry))
	for _, name := range descriptors.Names() {
		d := e.detector(name)
		r := record.Readiness{Detector: name}
		r.State, r.Detail = d.readiness(e, a, minute)
		if e.settings(d, id, record.Tool{}).Off() {
			r.State, r.Detail = record.Off, "switched off in the policy"
		}
		all = append(all, r)
	}
	return all
}

// learnt turns a ratio detector that is otherwise ready into one that is
// learning, if it has no baseline yet.
func (e *Engine) learnt(d string, a *agent, now history.Minute, state record.ReadinessState, detail string) (record.ReadinessState, string) {
	if state != record.Ready {
		return state, detail
	}
	base, ready := e.rolling(e.detector(d), a, now)
	if ready {
		return state, detail
	}
	age := max(1, now-base.From)
	// The baseline is the first two thirds of a young agent's life.
	tasks := max(1, tasksIn(a.history, a.history.Sum(history.Period{From: base.From, To: now + 1}, nil)))
	needed := max(learnFor, history.Minute(math.Ceil(1.5*baselineTasks*float64(age)/tasks)))
	wait := "about " + duration(max(1, needed-age)) + " more at this rate"
	if tasks < baselineTasks/3 || needed > history.KeepHours {
		wait = fmt.Sprintf("needs %s and about %d tasks, and has %s", duration(learnFor), baselineTasks*3/2, number(math.Round(tasks)))
	}
	if detail != "" {
		wait += "; " + detail
	}
	return record.Learning, wait
}

// hasMixedKeys reports whether collectors have lately fingerprinted the agent's tasks with different keys.
func (a *agent) hasMixedKeys() bool {
	return a.shows(showsMixedKeys) && !a.shown[showsMixedKeys].Before(a.shown[showsPrints].Add(-factQuiet))
}
