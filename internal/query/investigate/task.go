package investigate

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

// maxTasksPerID bounds the tasks that are read for one id, which agents may reuse.
const maxTasksPerID = 20

// findTasks returns the tasks that go by an id, oldest first. An id that is made
// of trace and span ids changes when the task's root arrives, and alerts keep
// the old one, so such an id also finds the task that holds the span now.
func (in *Investigator) findTasks(ctx context.Context, id, agent string, r apiclient.Range, n *notes) ([]*store.TaskRow, error) {
	scope := store.Scope{Period: periodOf(r, store.Always), Agent: agent, TaskID: id}
	var anchor record.Ref
	trace, span, _ := strings.Cut(id, "-")
	inferred := anchor.Trace.UnmarshalText([]byte(trace)) == nil && (span == "" || anchor.Span.UnmarshalText([]byte(span)) == nil)

	tasks, err := in.Store.KnownTasks(ctx, scope, maxTasksPerID+1)
	if err == nil && len(tasks) == 0 && inferred {
		scope.TaskID, scope.Traces = "", []record.TraceID{anchor.Trace}
		tasks, err = in.Store.KnownTasks(ctx, scope, maxEvidenceTasks)
		holdsSpan := func(t *store.TaskRow) bool { return bySpan([]*store.TaskRow{t})[anchor] != nil }
		if i := slices.IndexFunc(tasks, holdsSpan); i >= 0 {
			tasks = tasks[i : i+1]
		}
		if len(tasks) > 0 {
			n.add("No task is named %s now. This was found by its trace.", id)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case len(tasks) == 0:
		return nil, notFound("task %q is not stored: check the id, the agent and the period, or it may have expired", id)
	case len(tasks) > maxTasksPerID:
		tasks = tasks[len(tasks)-maxTasksPerID:]
		n.add("More than %d tasks go by this id, and only the latest are here. Name an agent or a period.", maxTasksPerID)
	case len(tasks) > 1:
		n.add("%d tasks go by this id. Name an agent or a period for one of them.", len(tasks))
	}
	return tasks, nil
}

// bySpan indexes tasks by the spans that they point to.
func bySpan(tasks []*store.TaskRow) map[record.Ref]*store.TaskRow {
	index := map[record.Ref]*store.TaskRow{}
	for _, t := range tasks {
		index[t.Lead] = t
		for i := range t.Calls {
			index[t.Calls[i].Ref] = t
		}
		for _, call := range t.ModelCalls {
			index[call.Ref] = t
		}
		for _, seen := range t.Sightings {
			index[seen.Ref] = t
		}
	}
	return index
}

// definitionsIn yields each definition that a task's agent was shown.
func definitionsIn(t *record.Task) iter.Seq2[record.Sighting, *record.Definition] {
	return func(yield func(record.Sighting, *record.Definition) bool) {
		for _, seen := range t.Sightings {
			for i := 0; seen.Toolset != nil && i < len(seen.Toolset.Definitions); i++ {
				if !yield(seen, &seen.Toolset.Definitions[i]) {
					return
				}
			}
		}
	}
}

// Task returns the latest task that goes by an id.
func (in *Investigator) Task(ctx context.Context, r apiclient.TaskRequest) (apiclient.TaskResponse, error) {
	if n, err := countSubjects(r.ID); n == 0 {
		return apiclient.TaskResponse{}, cmp.Or(err, invalid("id must name a task"))
	}
	caveats := notes{}
	tasks, err := in.findTasks(ctx, r.ID, r.Agent, r.Range, &caveats)
	if err != nil {
		return apiclient.TaskResponse{}, err
	}
	t := &tasks[len(tasks)-1].Task
	if max(len(t.Calls), len(t.ModelCalls)) > apiclient.MaxLimit {
		caveats.add("Only the first %d tool calls and model calls are listed. The task's timeline covers them all.", apiclient.MaxLimit)
	}
	response := apiclient.TaskResponse{
		Task: in.header(t), Calls: in.calls(t)[:min(len(t.Calls), apiclient.MaxLimit)],
		ModelCalls: []apiclient.ModelCall{}, Others: []apiclient.TaskHeader{}, Notes: caveats,
	}
	for _, m := range t.ModelCalls[:min(len(t.ModelCalls), apiclient.MaxLimit)] {
		response.ModelCalls = append(response.ModelCalls, apiclient.ModelCall{
			Span: in.link(m.Ref), Ended: m.End, Failed: optional(m.Failed), Finish: m.Finish, InputTokens: m.Input, OutputTokens: m.Output,
		})
	}
	for _, other := range tasks[:len(tasks)-1] {
		response.Others = append(response.Others, in.header(&other.Task))
	}
	return response, nil
}

func optional(f record.Flag) *bool {
	if f == record.Unknown {
		return nil
	}
	return new(f == record.Yes)
}

func (in *Investigator) header(t *record.Task) apiclient.TaskHeader {
	h := apiclient.TaskHeader{
		ID: t.ID, Agent: t.Agent, Span: in.link(t.Lead), Basis: t.Basis, Type: t.Type, User: t.User, Conversation: t.Conversation,
		Dialect: t.Dialect, Version: t.Version, Model: t.Model, Started: t.Start, Ended: t.End,
		Running: in.running(t), Success: optional(t.Success), Invocations: len(t.Calls), ModelCalls: len(t.ModelCalls),
		InputTokens: t.Usage.Input, OutputTokens: t.Usage.Output,
	}
	for i := range t.Calls {
		hits := t.Calls[i].Hits
		h.Hits = h.Hits.Plus(record.Count{N: min(hits.N, 1), Known: hits.Known})
	}
	return h
}

func (in *Investigator) running(t *record.Task) bool {
	return t.Basis != record.BasisNone && t.Closed.After(in.Now)
}

var endings = map[record.Flag]string{record.Unknown: "ended", record.Yes: "succeeded", record.No: "failed"}

// taskEvents returns a task's events from start to end. More than foldAbove similar calls are folded into the first of them.
func (in *Investigator) taskEvents(t *record.Task, foldAbove int) []apiclient.Event {
	calls := in.calls(t)
	events := make([]apiclient.Event, len(calls))
	for i := range calls {
		events[i] = in.callEvent(t, &t.Calls[i], &calls[i])
	}
	events = fold(events, foldAbove)
	if t.Basis == record.BasisNone {
		return events
	}
	edge := apiclient.Event{At: t.Start, Kind: apiclient.EventTaskStarted, Severity: record.Info, Agent: t.Agent, Task: t.ID,
		Span: new(in.link(t.Lead))}
	edge.Summary = sentence("%s began task %s%s%s.", agentName(t.Agent), t.ID, labelled(", of type ", t.Type), labelled(", for user ", t.User))
	events = slices.Insert(events, 0, edge)
	if !in.running(t) {
		edge.At, edge.Kind = t.End, apiclient.EventTaskEnded
		edge.Summary = sentence("Task %s %s after %s.", t.ID, endings[t.Success], plural(len(t.Calls), "tool call"))
		events = append(events, edge)
	}
	return events
}

// foldKey is equal for events that are similar enough to be folded into one.
func foldKey(e *apiclient.Event) string {
	key := fmt.Sprintf("%q %q %q %q %q", e.Kind, e.Also, e.Severity, e.Agent, e.Tool)
	if c := e.Call; c != nil {
		key += fmt.Sprintf("%q %q %q %q %t", c.Outcome, c.Destinations, c.Reached, c.ArgumentClasses, c.Cause != nil)
	}
	if a := e.Alert; a != nil {
		key += a.Detector
	}
	return key
}

// suspectDefinitions returns an event for each flagged or drifted definition that a task's agent was shown.
func (in *Investigator) suspectDefinitions(t *record.Task) []apiclient.Event {
	var events []apiclient.Event
	added := map[string]bool{}
	for seen, d := range definitionsIn(t) {
		if added[d.Digest] || !d.Flagged() && d.Pin != record.Drifted {
			continue
		}
		added[d.Digest] = true
		e := in.versionEvent(version{Definition: *d, agent: t.Agent, first: record.Evidence{Ref: seen.Ref, At: seen.At, Task: t.ID}}, nil, nil)
		// The span that shows the offered tools often ends after the calls that they led to.
		if len(t.Calls) > 0 {
			e.At = earliest(e.At, t.Calls[0].End)
		}
		events = append(events, e)
	}
	return events
}
