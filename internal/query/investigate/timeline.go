package investigate

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

// These limits keep an incident's timeline short enough to read.
const (
	maxTimelineTasks = 10
	maxTimelineTools = 4
	// Similar events are merged into one if there are more than foldInTimeline of them, or foldInTask in a single
	// task's timeline.
	foldInTimeline = 3
	foldInTask     = 20
)

// A timelineBuilder collects the events and notes of one timeline.
type timelineBuilder struct {
	*Investigator
	// asked is the range of the request, which bounds the events. period and agent select the calls that are read.
	asked, period record.Period
	agent         string
	events        []apiclient.Event
	// callIndex holds the index in events of each call's event.
	callIndex map[record.Ref]int
	notes     notes
}

// add appends events. A second event for the same call replaces the first, and keeps its count of repeats.
func (tl *timelineBuilder) add(events ...apiclient.Event) {
	for _, e := range events {
		if e.Call != nil {
			if i, ok := tl.callIndex[e.Span.Ref]; ok {
				e.Repeats = cmp.Or(e.Repeats, tl.events[i].Repeats)
				tl.events[i] = e
				continue
			}
			tl.callIndex[e.Span.Ref] = len(tl.events)
		}
		tl.events = append(tl.events, e)
	}
}

// Timeline returns what happened, oldest first.
func (in *Investigator) Timeline(ctx context.Context, r apiclient.TimelineRequest, w Window,
) (response apiclient.TimelineResponse, err error) {
	if n, err := countSubjects(r.Incident, r.Task, r.Tool); n != 1 {
		return response, cmp.Or(err, invalid("a timeline needs exactly one of incident, task and tool"))
	}
	asked := periodOf(r.Range, store.Always)
	tl := &timelineBuilder{Investigator: in, asked: asked, period: asked, agent: r.Agent, events: []apiclient.Event{},
		callIndex: map[record.Ref]int{}, notes: notes{}}
	switch {
	case r.Incident != "":
		if response.Incident, err = tl.ofIncident(ctx, r); err == nil {
			response.Title = sentence("Incident %s: %s", response.Incident.ID, response.Incident.Title)
		}
	case r.Task != "":
		response.Title, err = sentence("Task %s", r.Task), tl.ofTask(ctx, r)
	default:
		response.Title, err = sentence("Tool %s", r.Tool), tl.ofTool(ctx, r.Tool)
	}
	if err == nil && r.Task == "" {
		err = tl.addBlocks(ctx)
	}
	if err != nil {
		return response, err
	}
	response.Events = slices.DeleteFunc(tl.events, func(e apiclient.Event) bool {
		return !within(e.At, asked) || r.Agent != "" && e.Agent.Name != "" && e.Agent.Name != r.Agent
	})
	slices.SortStableFunc(response.Events, func(a, b apiclient.Event) int { return cmp.Or(a.At.Compare(b.At), tieBreak(&a)-tieBreak(&b)) })
	if slices.ContainsFunc(response.Events, func(e apiclient.Event) bool { return e.Repeats != nil }) {
		tl.notes.add("An event with a count stands for later ones like it, whose details may differ.")
	}
	all := len(response.Events)
	response.Events, response.Notes = response.Events[min(w.Offset, all):min(w.Offset+w.Limit, all)], tl.notes
	return response, nil
}

// tieBreak orders events that have the same time, so that causes come before their effects.
func tieBreak(e *apiclient.Event) int {
	order := []bool{e.Kind == apiclient.EventTaskStarted, e.Definition != nil, e.Call != nil, e.Kind == apiclient.EventTaskEnded}
	return slices.Index(append(order, e.Action != nil, true), true)
}

func (tl *timelineBuilder) ofTask(ctx context.Context, r apiclient.TimelineRequest) error {
	tasks, err := tl.findTasks(ctx, r.Task, r.Agent, r.Range, &tl.notes)
	if err != nil {
		return err
	}
	var active record.Period
	for _, t := range tasks {
		tl.add(tl.suspectDefinitions(&t.Task)...)
		tl.add(tl.taskEvents(&t.Task, foldInTask)...)
		active = active.Cover(record.Period{From: t.Start, To: t.Closed})
	}
	// A statistical detector fires some time after the tasks that it cites.
	alerts, err := tl.alerts(ctx, record.Filter{From: active.From, To: active.To.Add(24 * time.Hour), Agent: r.Agent}, &tl.notes)
	if err != nil {
		return err
	}
	index := bySpan(tasks)
	alerts = slices.DeleteFunc(alerts, func(a record.Alert) bool {
		return !slices.ContainsFunc(a.Evidence, func(e record.Evidence) bool { return index[e.Ref] != nil }) &&
			!slices.ContainsFunc(tasks, func(t *store.TaskRow) bool { return a.Task == t.ID && a.Agent == t.Agent })
	})
	return tl.addAlertsAndActions(ctx, alerts)
}

func (tl *timelineBuilder) ofTool(ctx context.Context, tool string) error {
	if err := tl.addTool(ctx, tool, true); err != nil {
		return err
	}
	alerts, err := tl.alerts(ctx, record.Filter{From: tl.period.From, To: tl.period.To, Agent: tl.agent}, &tl.notes)
	if err != nil {
		return err
	}
	alerts = about(tool, alerts)
	if len(tl.events)+len(alerts) == 0 {
		tl.notes.add("Nothing is stored about a tool named %s. Check the name, the agent and the period.", tool)
	} else if _, err := tl.coverage(ctx, record.Period{From: tl.began()}, &tl.notes); err != nil {
		return err
	}
	return tl.addAlertsAndActions(ctx, alerts)
}

// began returns the start of the requested period, or the time of the first event if the period is open.
func (tl *timelineBuilder) began() (first time.Time) {
	if tl.period.From.After(store.Always.From) {
		return tl.period.From
	}
	for _, e := range tl.events {
		first = earliest(first, e.At)
	}
	return first
}

// about keeps the alerts that name the tool, as their Tool or among Related.
func about(tool string, alerts []record.Alert) []record.Alert {
	return slices.DeleteFunc(alerts, func(a record.Alert) bool {
		return !namesTool(tool, a.Tool) && !slices.ContainsFunc(a.Related, func(t record.Tool) bool { return namesTool(tool, t) })
	})
}

func (tl *timelineBuilder) ofIncident(ctx context.Context, r apiclient.TimelineRequest) (*record.Incident, error) {
	c, err := tl.loadIncident(ctx, r.Incident, &tl.notes)
	if err != nil {
		return nil, err
	}
	tl.period = periodOf(r.Range, c.period)
	if err := tl.addEvidence(ctx, c); err != nil {
		return nil, err
	}
	tools := c.tools()
	if len(tools) > maxTimelineTools {
		tl.notes.add("Alerts also concern %s. Each has a timeline of its own.", firstFew(tools[maxTimelineTools:]))
		tools = tools[:maxTimelineTools]
	}
	for _, tool := range tools {
		if err := tl.addTool(ctx, tool, false); err != nil {
			return nil, err
		}
		tl.notes.add("Routine calls are left out. The timeline of a tool or of a task has them.")
	}
	tl.addAlerts(c.alerts)
	tl.addActions(&c.Incident)
	_, err = tl.coverage(ctx, c.period, &tl.notes)
	return &c.Incident, err
}

// addEvidence adds every event of the tasks in which harm was done. If there are none, it adds one task as an example.
func (tl *timelineBuilder) addEvidence(ctx context.Context, c *incidentDetail) error {
	harm := c.evidence(true)
	evidence := harm
	if len(harm) == 0 {
		evidence = c.evidence(false)
	}
	tasks, err := tl.TasksOf(ctx, evidence)
	if err != nil {
		return err
	}
	if len(tasks) == 0 && len(evidence) > 0 {
		tl.notes.add("The tasks that the alerts point to are no longer stored.")
	}
	tasks = slices.DeleteFunc(tasks, func(t *store.TaskRow) bool {
		return tl.agent != "" && t.Agent.Name != tl.agent || !tl.period.Overlaps(record.Period{From: t.Start, To: t.End})
	})
	if len(harm) == 0 {
		tasks = tasks[:min(len(tasks), 1)]
	}

	// Tasks with the same sequence of events are shown once, with a count.
	var shown [][]apiclient.Event
	bySequence := map[string]*apiclient.Event{}
	for _, t := range tasks {
		events := tl.taskEvents(&t.Task, foldInTimeline)
		var sequence strings.Builder
		for i := range events {
			sequence.WriteString(foldKey(&events[i]))
		}
		if first := bySequence[sequence.String()]; first != nil {
			first.Repeats = cmp.Or(first.Repeats, &apiclient.Repeats{Count: 1, Tasks: 1})
			first.Repeats.Count, first.Repeats.Tasks, first.Repeats.Until = first.Repeats.Count+1, first.Repeats.Tasks+1, t.Start
		} else if len(events) > 0 {
			bySequence[sequence.String()], shown = &events[0], append(shown, events)
		}
	}
	if len(shown) > maxTimelineTasks {
		tl.notes.add("The alerts point to %s. Only the %d gravest courses that they took are told in full: see what left, and the blast "+
			"radius, for all.", plural(len(tasks), "task"), maxTimelineTasks)
		slices.SortStableFunc(shown, func(a, b []apiclient.Event) int { return taskRank(b) - taskRank(a) })
		shown = shown[:maxTimelineTasks]
	}
	tl.add(slices.Concat(shown...)...)
	return nil
}

// taskRank ranks a task by its most severe event, and then by whether that event sent data out.
func taskRank(events []apiclient.Event) (gravest int) {
	for _, e := range events {
		rank := 2 * e.Severity.Rank()
		if e.Kind == apiclient.EventDestination {
			rank++
		}
		gravest = max(gravest, rank)
	}
	return gravest
}

// fold replaces each set of more than above similar events with the first of them, which gets their count. Similar events must
// be in order of time.
func fold(events []apiclient.Event, above int) []apiclient.Event {
	type group struct {
		apiclient.Repeats
		tasks map[string]bool
		added bool
	}
	groups, groupOf := map[string]*group{}, make([]*group, len(events))
	for i := range events {
		key := foldKey(&events[i])
		if groups[key] == nil {
			groups[key] = &group{tasks: map[string]bool{}}
		}
		p := groups[key]
		if events[i].Task != "" {
			p.tasks[events[i].Task] = true
		}
		groupOf[i], p.Repeats = p, apiclient.Repeats{Count: p.Count + 1, Tasks: uint64(len(p.tasks)), Until: events[i].At}
	}
	var kept []apiclient.Event
	for i, e := range events {
		if p := groupOf[i]; p.Count > uint64(above) {
			if p.added {
				continue
			}
			p.added, e.Repeats = true, &p.Repeats
		}
		kept = append(kept, e)
	}
	return kept
}
