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

// The sizes that keep an incident's timeline a story.
const (
	maxToldTasks = 10
	maxToldTools = 4
	// More than this many alike are folded: in a story, and in a task that was asked for by name.
	foldInStory = 3
	foldInTask  = 20
)

// A story is a timeline in the making.
type story struct {
	*Investigator
	// asked bounds the events. period is where calls are looked for, and agent is whose.
	asked, period record.Period
	agent         string
	events        []apiclient.Event
	// told holds the index of each call's event.
	told  map[record.Ref]int
	notes notes
}

// add tells an event. A call that is told twice keeps the telling that says more.
func (s *story) add(events ...apiclient.Event) {
	for _, e := range events {
		if e.Call != nil {
			if i, ok := s.told[e.Span.Ref]; ok {
				e.Repeats = cmp.Or(e.Repeats, s.events[i].Repeats)
				s.events[i] = e
				continue
			}
			s.told[e.Span.Ref] = len(s.events)
		}
		s.events = append(s.events, e)
	}
}

// Timeline returns what happened, oldest first.
func (in *Investigator) Timeline(ctx context.Context, r apiclient.TimelineRequest, w Window) (response apiclient.TimelineResponse, err error) {
	if n, err := chosen(r.Incident, r.Task, r.Tool); n != 1 {
		return response, cmp.Or(err, invalid("a timeline needs exactly one of incident, task and tool"))
	}
	asked := periodOf(r.Range, store.Always)
	s := &story{Investigator: in, asked: asked, period: asked, agent: r.Agent, events: []apiclient.Event{}, told: map[record.Ref]int{}, notes: notes{}}
	switch {
	case r.Incident != "":
		if response.Incident, err = s.ofIncident(ctx, r); err == nil {
			response.Title = sentence("Incident %s: %s", response.Incident.ID, response.Incident.Title)
		}
	case r.Task != "":
		response.Title, err = sentence("Task %s", r.Task), s.ofTask(ctx, r)
	default:
		response.Title, err = sentence("Tool %s", r.Tool), s.ofTool(ctx, r.Tool)
	}
	if err == nil && r.Task == "" {
		err = s.tellBlocks(ctx)
	}
	if err != nil {
		return response, err
	}
	response.Events = slices.DeleteFunc(s.events, func(e apiclient.Event) bool {
		return !within(e.At, asked) || r.Agent != "" && e.Agent.Name != "" && e.Agent.Name != r.Agent
	})
	slices.SortStableFunc(response.Events, func(a, b apiclient.Event) int { return cmp.Or(a.At.Compare(b.At), turn(&a)-turn(&b)) })
	if slices.ContainsFunc(response.Events, func(e apiclient.Event) bool { return e.Repeats != nil }) {
		s.notes.add("An event with a count stands for later ones like it, whose details may differ.")
	}
	all := len(response.Events)
	response.Events, response.Notes = response.Events[min(w.Offset, all):min(w.Offset+w.Limit, all)], s.notes
	return response, nil
}

// turn orders the events of one instant, causes first.
func turn(e *apiclient.Event) int {
	for i, is := range []bool{e.Kind == apiclient.EventTaskStarted, e.Definition != nil, e.Call != nil, e.Kind == apiclient.EventTaskEnded, e.Action != nil} {
		if is {
			return i - 5
		}
	}
	return 0
}

func (s *story) ofTask(ctx context.Context, r apiclient.TimelineRequest) error {
	tasks, err := s.findTasks(ctx, r.Task, r.Agent, r.Range, &s.notes)
	if err != nil {
		return err
	}
	var active record.Period
	for _, t := range tasks {
		s.add(s.suspectDefinitions(&t.Task)...)
		s.add(s.taskEvents(&t.Task, foldInTask)...)
		active = active.Cover(record.Period{From: t.Start, To: t.Closed})
	}
	// A ratio is judged some time after the tasks that it points to.
	alerts, err := s.alerts(ctx, record.Filter{From: active.From, To: active.To.Add(24 * time.Hour), Agent: r.Agent}, &s.notes)
	if err != nil {
		return err
	}
	index := bySpan(tasks)
	alerts = slices.DeleteFunc(alerts, func(a record.Alert) bool {
		return !slices.ContainsFunc(a.Evidence, func(e record.Evidence) bool { return index[e.Ref] != nil }) &&
			!slices.ContainsFunc(tasks, func(t *store.TaskRow) bool { return a.Task == t.ID && a.Agent == t.Agent })
	})
	return s.tellAlertsAndActions(ctx, alerts)
}

func (s *story) ofTool(ctx context.Context, tool string) error {
	if err := s.tellTool(ctx, tool, true); err != nil {
		return err
	}
	alerts, err := s.alerts(ctx, record.Filter{From: s.period.From, To: s.period.To, Agent: s.agent}, &s.notes)
	if err != nil {
		return err
	}
	alerts = about(tool, alerts)
	if len(s.events)+len(alerts) == 0 {
		s.notes.add("Nothing is stored about a tool named %s. Check the name, the agent and the period.", tool)
	} else if _, err := s.coverage(ctx, record.Period{From: s.began()}, &s.notes); err != nil {
		return err
	}
	return s.tellAlertsAndActions(ctx, alerts)
}

// began returns when the story starts: where it was asked to, or else at its first event.
func (s *story) began() (first time.Time) {
	if s.period.From.After(store.Always.From) {
		return s.period.From
	}
	for _, e := range s.events {
		first = earliest(first, e.At)
	}
	return first
}

// about keeps the alerts in which a tool plays a part.
func about(tool string, alerts []record.Alert) []record.Alert {
	return slices.DeleteFunc(alerts, func(a record.Alert) bool {
		return !names(tool, a.Tool) && !slices.ContainsFunc(a.Related, func(t record.Tool) bool { return names(tool, t) })
	})
}

func (s *story) ofIncident(ctx context.Context, r apiclient.TimelineRequest) (*record.Incident, error) {
	c, err := s.openCase(ctx, r.Incident, &s.notes)
	if err != nil {
		return nil, err
	}
	s.period = periodOf(r.Range, c.period)
	if err := s.tellEvidence(ctx, c); err != nil {
		return nil, err
	}
	tools := c.tools()
	if len(tools) > maxToldTools {
		s.notes.add("Alerts also concern %s. Each has a timeline of its own.", few(tools[maxToldTools:]))
		tools = tools[:maxToldTools]
	}
	for _, tool := range tools {
		if err := s.tellTool(ctx, tool, false); err != nil {
			return nil, err
		}
		s.notes.add("Routine calls are left out. The timeline of a tool or of a task has them.")
	}
	s.tellAlerts(c.alerts)
	s.tellActions(&c.Incident)
	_, err = s.coverage(ctx, c.period, &s.notes)
	return &c.Incident, err
}

// tellEvidence tells in full the tasks in which harm was done, or failing that one example.
func (s *story) tellEvidence(ctx context.Context, c *caseFile) error {
	harm := c.evidence(true)
	evidence := harm
	if len(harm) == 0 {
		evidence = c.evidence(false)
	}
	tasks, err := s.TasksOf(ctx, evidence)
	if err != nil {
		return err
	}
	if len(tasks) == 0 && len(evidence) > 0 {
		s.notes.add("The tasks that the alerts point to are no longer stored.")
	}
	tasks = slices.DeleteFunc(tasks, func(t *store.TaskRow) bool {
		return s.agent != "" && t.Agent.Name != s.agent || !s.period.Overlaps(record.Period{From: t.Start, To: t.End})
	})
	if len(harm) == 0 {
		tasks = tasks[:min(len(tasks), 1)]
	}

	// Tasks that went the same way are told once.
	var tellings [][]apiclient.Event
	byCourse := map[string]*apiclient.Event{}
	for _, t := range tasks {
		events := s.taskEvents(&t.Task, foldInStory)
		var course strings.Builder
		for i := range events {
			course.WriteString(likeness(&events[i]))
		}
		if first := byCourse[course.String()]; first != nil {
			first.Repeats = cmp.Or(first.Repeats, &apiclient.Repeats{Count: 1, Tasks: 1})
			first.Repeats.Count, first.Repeats.Tasks, first.Repeats.Until = first.Repeats.Count+1, first.Repeats.Tasks+1, t.Start
		} else if len(events) > 0 {
			byCourse[course.String()], tellings = &events[0], append(tellings, events)
		}
	}
	if len(tellings) > maxToldTasks {
		s.notes.add("The alerts point to %s. Only the %d gravest courses that they took are told in full: see what left, and the blast radius, for all.",
			plural(len(tasks), "task"), maxToldTasks)
		slices.SortStableFunc(tellings, func(a, b []apiclient.Event) int { return gravity(b) - gravity(a) })
		tellings = tellings[:maxToldTasks]
	}
	s.add(slices.Concat(tellings...)...)
	return nil
}

// gravity ranks a task by its gravest event, and then by whether that sent data out.
func gravity(events []apiclient.Event) (gravest int) {
	for _, e := range events {
		rank := 2 * e.Severity.Rank()
		if e.Kind == apiclient.EventDestination {
			rank++
		}
		gravest = max(gravest, rank)
	}
	return gravest
}

// fold lets the first of more than above events that are alike stand for the rest.
// Events that are alike must be in order of time.
func fold(events []apiclient.Event, above int) []apiclient.Event {
	type pile struct {
		apiclient.Repeats
		tasks map[string]bool
		told  bool
	}
	piles, pileOf := map[string]*pile{}, make([]*pile, len(events))
	for i := range events {
		key := likeness(&events[i])
		if piles[key] == nil {
			piles[key] = &pile{tasks: map[string]bool{}}
		}
		p := piles[key]
		if events[i].Task != "" {
			p.tasks[events[i].Task] = true
		}
		pileOf[i], p.Repeats = p, apiclient.Repeats{Count: p.Count + 1, Tasks: uint64(len(p.tasks)), Until: events[i].At}
	}
	var kept []apiclient.Event
	for i, e := range events {
		if p := pileOf[i]; p.Count > uint64(above) {
			if p.told {
				continue
			}
			p.told, e.Repeats = true, &p.Repeats
		}
		kept = append(kept, e)
	}
	return kept
}
