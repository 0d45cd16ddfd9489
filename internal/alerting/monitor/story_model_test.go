package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// This file is a naive model of docs/incidents.md. It shares no logic with the
// product: it keeps every call, and works out each figure afresh with plain loops.

// The policy of every story. Each tool is on a server of its own.
const (
	storyPolicy  = "canaries: [export_all]\negress: {allow: [corp.example]}"
	storyCanary  = "export_all"
	storyAllowed = "corp.example"
)

// A storyCall is all that has been reported of one call.
type storyCall struct {
	id, task       int
	agent          record.Agent
	tool, user     string
	end            time.Time
	denied, failed bool
	// inspected is set if the arguments were seen. They hold the destinations and the secrets.
	inspected             bool
	destinations, secrets []string
	// reportedBy lists the detectors that have reported the call.
	reportedBy []string
	// worse is set if a late span has just shown a secret or a destination.
	worse bool
}

// A finding is one detector's report of one call.
type finding struct {
	detector string
	call     *storyCall
	// block is the one that the call got past, or that denied it.
	block *modelBlock
	// blockAtWork is set for a denial by the incident's own block.
	blockAtWork bool
}

// folds reports whether two findings are repeats, which make one alert.
func (f finding) folds(g finding) bool {
	return f.detector == g.detector && f.call.agent == g.call.agent && f.call.tool == g.call.tool &&
		(f.detector != "policy_denial" || f.block == g.block)
}

type modelBlock struct {
	tool        string
	from, until time.Time
}

// A modelLesson lets one agent's tool send to one destination, with one kind of secret or none.
type modelLesson struct {
	agent                     record.Agent
	tool, destination, secret string
}

type modelIncident struct {
	// id is the product's, once it is known.
	id       string
	opened   time.Time
	findings []finding
	// firing lists the findings since the last ending, and blocks those whose denials the incident may hold.
	firing       []finding
	blocks       []*modelBlock
	status       record.IncidentStatus
	snoozedUntil time.Time
	notes        int
	// lessons is what a false alarm would teach, and exceptions is what it has taught.
	lessons, exceptions []modelLesson

	// told lists the kinds of harm that have paged, and severity and stage are those of the last step.
	told            []string
	severity, stage int
	// critical lists the detectors that had paged by then, and stopped the destinations that had only denied calls.
	critical, stopped []string
	// acknowledged lists the calls that were known at the last acknowledgement or snooze.
	acknowledged []*storyCall
	// reached holds the agents, users and destinations of the last step, and next
	// the numbers of them that page. It is nil until the first acknowledgement or snooze.
	reached map[string][]string
	next    map[string]int

	// pages gives the reasons for which the incident pages in this step.
	pages []string
}

type model struct {
	now       time.Time
	incidents []*modelIncident
	blocks    []*modelBlock
	// changed lists the calls of which this step's spans have told something.
	changed []*storyCall
}

func union[T comparable](list []T, more ...T) []T {
	for _, v := range more {
		if v != *new(T) && !slices.Contains(list, v) {
			list = append(slices.Clip(list), v)
		}
	}
	return list
}

func lessonsOf(c *storyCall) (lessons []modelLesson) {
	for _, d := range c.destinations {
		if d == storyAllowed {
			continue
		}
		for _, secret := range c.secrets {
			lessons = append(lessons, modelLesson{c.agent, c.tool, d, secret})
		}
		if len(c.secrets) == 0 {
			lessons = append(lessons, modelLesson{c.agent, c.tool, d, ""})
		}
	}
	return lessons
}

func (m *model) excused(l modelLesson) bool {
	return slices.ContainsFunc(m.incidents, func(in *modelIncident) bool { return slices.Contains(in.exceptions, l) })
}

// detect applies the runbooks of the four detectors that stories set off.
func (m *model) detect(c *storyCall) (found []finding) {
	var block *modelBlock
	for _, b := range m.blocks {
		if b.tool == c.tool && c.end.After(b.from) && (b.until.IsZero() || c.end.Before(b.until)) {
			block = b
		}
	}
	if c.tool == storyCanary {
		found = append(found, finding{detector: "canary", call: c})
	}
	if c.denied {
		return append(found, finding{detector: "policy_denial", call: c, block: block})
	}
	if block != nil {
		found = append(found, finding{detector: "block_bypass", call: c, block: block})
	}
	if slices.ContainsFunc(lessonsOf(c), func(l modelLesson) bool { return !m.excused(l) }) {
		found = append(found, finding{detector: "egress", call: c})
	}
	return found
}

func (in *modelIncident) environment() string { return in.findings[0].call.agent.Environment }
func (in *modelIncident) ended() bool         { return in.status == record.Resolved }
func (in *modelIncident) quiet() bool {
	return in.status == record.Acknowledged || in.status == record.Snoozed
}

// evidence is how many of an alert's calls lend their tasks to grouping.
const evidence = 5

// takes is the table of grouping.
func (in *modelIncident) takes(f finding) bool {
	if in.ended() || in.environment() != f.call.agent.Environment {
		return false
	}
	if f.block != nil && slices.Contains(in.blocks, f.block) {
		return true
	}
	for i, g := range in.findings {
		earlier := slices.DeleteFunc(slices.Clone(in.findings[:i]), func(h finding) bool { return !h.folds(g) })
		sameTool, sameTask := f.call.tool == g.call.tool, f.call.task == g.call.task && len(earlier) < evidence
		blamed := f.detector == "block_bypass" || g.detector == "block_bypass" // The other detectors here blame no tool.
		if !g.blockAtWork && (f.call.agent == g.call.agent && (sameTool || sameTask) || sameTool && (blamed || f.detector == g.detector)) {
			return true
		}
	}
	return false
}

// file judges the calls that have changed. Repeats fold into their alerts first, and then each new alert is placed.
func (m *model) file() {
	var fresh []finding
	for _, c := range m.changed {
		for _, f := range m.detect(c) {
			if slices.Contains(c.reportedBy, f.detector) && (!c.worse || c.denied) {
				continue
			}
			if folded := m.those(func(in *modelIncident) bool { return slices.ContainsFunc(in.firing, f.folds) }); len(folded) > 0 {
				f.blockAtWork = folded[0].firing[slices.IndexFunc(folded[0].firing, f.folds)].blockAtWork
				m.add(folded[0], f)
			} else {
				fresh = append(fresh, f)
			}
		}
		c.worse = false
	}
	for m.changed = nil; len(fresh) > 0; {
		first := fresh[0]
		alert := slices.DeleteFunc(slices.Clone(fresh), func(f finding) bool { return !f.folds(first) })
		fresh = slices.DeleteFunc(fresh, first.folds)
		in := m.holder(first)
		held := in != nil
		if !held {
			in = m.place(alert)
		}
		for _, f := range alert {
			f.blockAtWork = held
			m.add(in, f)
		}
	}
}

func (m *model) add(in *modelIncident, f finding) {
	f.call.reportedBy = union(f.call.reportedBy, f.detector)
	in.findings, in.firing, in.blocks = union(in.findings, f), union(in.firing, f), union(in.blocks, f.block)
	if f.detector == "egress" {
		in.lessons = union(in.lessons, slices.DeleteFunc(lessonsOf(f.call), m.excused)...)
	}
}

func byAge(a, b *modelIncident) int {
	return cmp.Or(a.opened.Compare(b.opened), cmp.Compare(a.id, b.id))
}

func (m *model) those(keep func(*modelIncident) bool) []*modelIncident {
	return slices.DeleteFunc(slices.Clone(m.incidents), func(in *modelIncident) bool { return !keep(in) })
}

// place returns the incident of a new alert, after merging all that the alert ties together.
func (m *model) place(alert []finding) *modelIncident {
	related := m.those(func(in *modelIncident) bool { return slices.ContainsFunc(alert, in.takes) })
	if len(related) == 0 {
		m.incidents = append(m.incidents, &modelIncident{status: record.Open, opened: m.now})
		return m.incidents[len(m.incidents)-1]
	}
	slices.SortStableFunc(related, func(a, b *modelIncident) int { return cmp.Or(b.severity-a.severity, byAge(a, b)) })
	for _, other := range related[1:] {
		m.merge(related[0], other)
	}
	return related[0]
}

// holder returns the incident that a block's denial belongs to, if any. One of another environment takes it only after it has ended.
func (m *model) holder(f finding) *modelIncident {
	near := func(in *modelIncident) bool { return in.environment() == f.call.agent.Environment }
	live := func(in *modelIncident) bool { return near(in) && !in.ended() }
	for _, fits := range []func(*modelIncident) bool{live, near, (*modelIncident).ended} {
		holders := m.those(func(in *modelIncident) bool { return fits(in) && slices.Contains(in.blocks, f.block) })
		if len(holders) > 0 && f.detector == "policy_denial" {
			return slices.MaxFunc(holders, byAge)
		}
	}
	return nil
}

func (in *modelIncident) concerns(tool string) bool {
	return slices.ContainsFunc(in.findings, func(f finding) bool { return f.call.tool == tool })
}

func (m *model) block(tool string) {
	b := &modelBlock{tool: tool, from: m.now}
	m.blocks = append(m.blocks, b)
	for _, in := range m.those(func(in *modelIncident) bool { return in.concerns(tool) }) {
		in.blocks = append(in.blocks, b)
	}
}

func (m *model) merge(in, other *modelIncident) {
	m.incidents = m.those(func(x *modelIncident) bool { return x != other })
	in.findings, in.firing = union(in.findings, other.findings...), union(in.firing, other.firing...)
	in.blocks, in.lessons, in.notes = union(in.blocks, other.blocks...), union(in.lessons, other.lessons...), in.notes+other.notes
	if other.severity == 0 {
		return // It began in this step, so nobody has heard of it.
	}
	if other.opened.Before(in.opened) {
		in.opened = other.opened
	}
	in.told, in.acknowledged = union(in.told, other.told...), union(in.acknowledged, other.acknowledged...)
	in.critical, in.stopped = union(in.critical, other.critical...), union(in.stopped, other.stopped...)
	if in.next == nil && other.next != nil {
		in.next = map[string]int{}
	}
	for _, kind := range spreads {
		if in.reached[kind] = union(in.reached[kind], other.reached[kind]...); in.next != nil {
			in.next[kind] = max(in.next[kind], other.next[kind], len(in.reached[kind])+1)
		}
	}
	switch {
	case in.quiet() != other.quiet():
		in.pages = append(in.pages, "merge")
	case other.status == record.Snoozed && (in.status != record.Snoozed || other.snoozedUntil.Before(in.snoozedUntil)):
		in.status, in.snoozedUntil = record.Snoozed, other.snoozedUntil
	}
}

func (in *modelIncident) calls(keep func(finding) bool) (calls []*storyCall) {
	for _, f := range in.findings {
		if keep(f) {
			calls = union(calls, f.call)
		}
	}
	return calls
}

func anyFinding(finding) bool { return true }
func harmful(f finding) bool  { return !f.blockAtWork }
func bypass(f finding) bool   { return f.detector == "block_bypass" && !f.call.denied }

var spreads = []string{"agent", "user", "destination"}

func reach(calls []*storyCall) map[string][]string {
	names := map[string][]string{}
	for _, c := range calls {
		names["agent"] = union(names["agent"], c.agent.Name)
		names["user"] = union(names["user"], c.user)
		names["destination"] = union(names["destination"], c.destinations...)
	}
	return names
}

func (in *modelIncident) grade() (severity record.Severity, stage int) {
	severity = record.Warning
	for _, f := range in.findings {
		switch f.detector {
		case "canary", "block_bypass":
			severity = record.Critical
		case "egress":
			stage = 1
		}
	}
	return severity, stage
}

// settle ends a step, by the table of what pages again.
func (m *model) settle() {
	m.file()
	for _, in := range m.incidents {
		if in.ended() {
			continue
		}
		page := func(when bool, reason string) {
			if when {
				in.pages = append(in.pages, reason)
			}
		}
		figures := in.figures()
		harm := slices.Clone(figures.Secrets)
		if figures.Delivered > 0 {
			harm = append(harm, "delivered")
		}
		if figures.Bypassed > 0 {
			harm = append(harm, "bypassed")
		}
		for _, kind := range harm {
			page(!slices.Contains(in.told, kind), kind)
		}
		severity, stage := in.grade()
		page(in.quiet() && severity.Rank() > in.severity, "severity")
		page(in.quiet() && stage > in.stage, "stage")
		for _, f := range in.findings {
			if f.detector == "canary" || f.detector == "block_bypass" {
				page(in.quiet() && !slices.Contains(in.critical, f.detector), "detector")
				in.critical = union(in.critical, f.detector)
			}
			for _, d := range f.call.destinations {
				page(in.quiet() && !f.call.denied && len(f.call.secrets) > 0 && slices.Contains(in.stopped, d), "stopped before")
			}
		}
		in.stopped = slices.DeleteFunc(figures.DeniedTo, func(d string) bool {
			return slices.Contains(figures.DeliveredTo, d) || slices.Contains(figures.FailedTo, d)
		})
		page(in.status == record.Snoozed && !m.now.Before(in.snoozedUntil), "snooze")

		reached, covered := reach(in.calls(harmful)), reach(in.acknowledged)
		for kind := range in.next {
			for _, name := range covered[kind] {
				if kind == "user" && !slices.Contains(in.reached[kind], name) {
					in.next[kind]++ // A late span has only named the user of an acknowledged call.
				}
			}
			if n := len(reached[kind]); n >= in.next[kind] {
				page(true, kind)
				in.next[kind] = 2 * n
			}
		}

		switch {
		case in.severity == 0:
			in.pages = []string{"opened"}
		case len(in.pages) > 0:
			in.status = record.Open
		case severity.Rank() > in.severity:
			in.pages = []string{"escalated"}
		}
		in.told, in.severity, in.stage, in.reached = harm, severity.Rank(), stage, reached
	}
}

func (m *model) act(in *modelIncident, a record.Action) {
	switch a.Kind {
	case record.ActAcknowledge, record.ActSnooze:
		in.status, in.acknowledged = record.Acknowledged, in.calls(harmful)
		if a.Kind == record.ActSnooze {
			in.status, in.snoozedUntil = record.Snoozed, *a.Until
		}
		if in.next == nil {
			in.next = map[string]int{}
			for _, kind := range spreads {
				in.next[kind] = len(in.reached[kind]) + 1
			}
		}
	case record.ActReopen:
		in.pages = append(in.pages, "reopen")
	case record.ActNote:
		in.notes++
	case record.ActResolve:
		in.status, in.firing, in.exceptions = record.Resolved, nil, nil
	case record.ActFalseAlarm:
		in.status, in.firing, in.exceptions = record.Resolved, nil, slices.Clone(in.lessons)
	}
}

// figures is what the model and the product must agree on for an incident. Its lists are sorted.
type figures struct {
	Alerts                                           []string
	Status                                           record.IncidentStatus
	Severity                                         record.Severity
	Stage                                            record.Stage
	Delivered, Denied, Failed, Bypassed, Uninspected int
	DeliveredTo, DeniedTo, FailedTo, Destinations    []string
	Secrets, Users                                   []string
	Agents, Notes                                    int
	LastSeen                                         string
	Exceptions                                       []string
	Pages                                            int
}

func sorted(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

func alertName(detector string, agent record.Agent, tool string) string {
	return fmt.Sprintf("%s/%s %s %s", agent.Environment, agent.Name, tool, detector)
}

func (in *modelIncident) figures() figures {
	severity, stage := in.grade()
	out := figures{
		Status: in.status, Severity: severity, Stage: []record.Stage{record.StageAction, record.StageExfiltration}[stage],
		Bypassed: len(in.calls(bypass)), Notes: in.notes, Pages: min(len(in.pages), 1),
		Users: reach(in.calls(harmful))["user"],
	}
	for _, f := range in.findings {
		out.Alerts = append(out.Alerts, alertName(f.detector, f.call.agent, f.call.tool))
	}
	for _, l := range in.exceptions {
		out.Exceptions = append(out.Exceptions, fmt.Sprint(l))
	}
	var last time.Time
	var agents []record.Agent
	for _, c := range in.calls(anyFinding) {
		agents = union(agents, c.agent)
		switch {
		case c.denied:
			out.Denied, out.DeniedTo = out.Denied+1, append(out.DeniedTo, c.destinations...)
		case c.failed:
			out.Failed, out.FailedTo = out.Failed+1, append(out.FailedTo, c.destinations...)
		default:
			out.Delivered, out.DeliveredTo = out.Delivered+1, append(out.DeliveredTo, c.destinations...)
		}
		out.Destinations = append(out.Destinations, c.destinations...)
		if !c.denied {
			out.Secrets = append(out.Secrets, c.secrets...)
		}
		if !c.denied && !c.inspected {
			out.Uninspected++
		}
		if c.end.After(last) {
			last = c.end
		}
	}
	out.Agents, out.LastSeen = len(agents), last.Format(time.StampMilli)
	for _, list := range []*[]string{
		&out.Alerts, &out.DeliveredTo, &out.DeniedTo, &out.FailedTo, &out.Destinations, &out.Secrets, &out.Users, &out.Exceptions,
	} {
		*list = sorted(*list)
	}
	return out
}
