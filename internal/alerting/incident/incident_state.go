package incident

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/harm"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Limits that keep an incident small when thousands of alerts join it.
const (
	maxAlerts  = 50
	maxAgents  = 20
	maxLessons = 50
	maxLinks   = 4096
	maxReports = 10_000
)

// tracked is an incident together with the state that keeps it up to date, which is rebuilt after a restart.
type tracked struct {
	record.Incident
	firing     map[string]record.Alert
	links      map[link]bool
	lastJoined time.Time
	// reports holds the highest severity of the incident's alerts for each detector, agent and tool.
	reports map[report]record.Severity
	tally   harm.Tally
	// causes are reasons to page again that arose outside update, such as a merge or the end of a snooze.
	causes []string
}

// A report is one detector's finding on one tool of one agent.
type report struct {
	detector string
	agent    record.Agent
	tool     record.Tool
}

func newTracked(inc record.Incident) *tracked {
	inc.Agents, inc.Alerts, inc.Actions, inc.Lessons = cloneList(inc.Agents), cloneList(inc.Alerts), cloneList(inc.Actions),
		cloneList(inc.Lessons)
	return &tracked{Incident: inc, firing: map[string]record.Alert{}, links: map[link]bool{}, reports: map[report]record.Severity{}}
}

// remember rebuilds from an alert what is not stored with the incident: whether it fires, and what links it to
// others.
func (d *tracked) remember(a record.Alert) {
	if d.firing[a.ID] = a; a.ResolvedAt != nil {
		delete(d.firing, a.ID)
	}
	d.report(report{a.Detector, a.Agent, a.Tool}, a.Severity)
	if !d.isOwnBlock(a) {
		d.link(linksOf(a))
		d.lastJoined = record.Later(d.lastJoined, a.FiredAt)
	}
}

func (d *tracked) report(r report, severity record.Severity) {
	if was, known := d.reports[r]; severity.Rank() > was.Rank() && (known || len(d.reports) < maxReports) {
		d.reports[r] = severity
	}
}

func (d *tracked) link(links map[link]bool) {
	for l := range links {
		if l.kind != byTask || len(d.links) < maxLinks {
			d.links[l] = true
		}
	}
}

// putAlert records the latest state of an alert.
func (d *tracked) putAlert(a record.Alert) {
	d.remember(a)
	d.addLessons(a.Lessons)
	if !detector.Named(a.Detector).Harm || a.Measure != nil { // The time of a harmful call is in the tally.
		d.noteLastSeen(&a.LastSeen)
	}
	a.Lessons = nil // The incident lists them once.
	alike := func(b record.Alert) bool { return b.Detector == a.Detector && b.Severity.Rank() >= a.Severity.Rank() }
	if i := slices.IndexFunc(d.Alerts, func(b record.Alert) bool { return b.ID == a.ID }); i >= 0 {
		d.Alerts[i] = a
	} else if len(d.Alerts) < maxAlerts || !slices.ContainsFunc(d.Alerts, alike) {
		d.Alerts = append(d.Alerts, a)
	}
	d.addAgents(a.Agent)
	if d.Team = cmp.Or(d.Team, a.Team); !a.Onset.IsZero() && a.Onset.Before(d.Onset) {
		d.Onset = a.Onset
	}
}

func (d *tracked) addAgents(agents ...record.Agent) {
	for _, a := range agents {
		if a.Name != "" && len(d.Agents) < maxAgents && !slices.Contains(d.Agents, a) {
			d.Agents = append(d.Agents, a)
		}
	}
}

// addLessons adds to the lessons. None is ever removed, so a revision needs only their count.
func (d *tracked) addLessons(lessons []record.Lesson) {
	for _, l := range lessons {
		if len(d.Lessons) < maxLessons && !slices.ContainsFunc(d.Lessons, l.Same) {
			d.Lessons = append(d.Lessons, l)
		}
	}
}

func (d *tracked) noteLastSeen(at *time.Time) {
	if last := d.Impact.LastSeen; at != nil && !at.IsZero() && (last == nil || at.After(*last)) {
		d.Impact.LastSeen = new(*at)
	}
}

// agents returns the agents in the incident's calls, and in its alerts of the given severity or above.
func (d *tracked) agents(least record.Severity) map[record.Agent]bool {
	agents := map[record.Agent]bool{}
	for r, severity := range d.reports {
		if r.agent.Name != "" && severity.Rank() >= least.Rank() {
			agents[r.agent] = true
		}
	}
	for _, a := range d.tally.Agents() {
		agents[a] = true
	}
	return agents
}

// absorb merges all of another incident's state into this one, except its alerts.
func (d *tracked) absorb(other *tracked) {
	d.link(other.links)
	for r, severity := range other.reports {
		d.report(r, severity)
	}
	d.addAgents(other.Agents...)
	d.addLessons(other.Lessons)
	d.noteLastSeen(other.Impact.LastSeen)
	d.AlertCount += other.AlertCount
	d.Absorbed = slices.Concat(d.Absorbed, other.IDs())
	d.Blocks = union(d.Blocks, other.Blocks)
	d.Actions = slices.SortedStableFunc(slices.Values(slices.Concat(d.Actions, other.Actions)),
		func(a, b record.Action) int { return a.At.Compare(b.At) })
	if !other.Impact.Complete {
		d.Impact = atLeast(d.Impact, other.Impact)
	}
	d.tally.Include(&other.tally)
	d.mergeCoverage(other)
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// atLeast returns lower bounds that hold if each of two counts may have missed some calls.
func atLeast(counted, earlier record.Impact) record.Impact {
	im := counted
	im.Delivered, im.Denied, im.Failed = max(im.Delivered, earlier.Delivered), max(im.Denied, earlier.Denied), max(im.Failed, earlier.Failed)
	im.Secrets, im.Destinations = union(im.Secrets, earlier.Secrets), slices.Clone(im.Destinations)
	for _, to := range earlier.Destinations {
		if len(im.Destinations) < harm.MostListed && !slices.Contains(im.Destinations, to) {
			im.Destinations = append(im.Destinations, to)
		}
	}
	im.DestinationCount, im.Complete = max(im.DestinationCount, earlier.DestinationCount, len(im.Destinations)), false
	return im
}

func (d *tracked) close(now time.Time, how record.Resolution) {
	d.Status, d.Resolution, d.SnoozedUntil = record.Resolved, how, nil
	d.ResolvedAt = cmp.Or(d.ResolvedAt, &now)
}

// update works out everything that follows from the alerts and the calls: impact, title, severity, status and
// whether to page again.
func (d *tracked) update(now time.Time, api string) {
	slices.SortFunc(d.Alerts, byFiring)
	before := d.Incident
	d.UpdatedAt, d.Firing = now, len(d.firing)
	if len(d.Alerts) == 0 {
		return
	}
	if d.Impact = d.tally.Impact(); !before.Impact.Complete {
		d.Impact = atLeast(d.Impact, before.Impact)
	}
	d.noteLastSeen(before.Impact.LastSeen)
	d.addAgents(d.tally.Agents()...)
	d.AgentCount = max(len(d.agents(record.Info)), len(d.Agents))

	story := slices.DeleteFunc(slices.Clone(d.Alerts), d.isOwnBlock)
	if len(story) == 0 {
		story = d.Alerts
	}
	d.Suspect, d.Stage = suspect(story), furthest(story)
	d.Title, d.NotLearnt = title(titleAlert(story), d.reports, d.Suspect), d.notLearnt()
	d.Containment = blocking.Command(Target(&d.Incident), "incident "+d.ID, api)
	if s := severity(story); s.Rank() > d.Severity.Rank() {
		d.Severity = s
	}
	if d.Severity == record.Critical {
		d.PagedAt = cmp.Or(d.PagedAt, &now)
	}

	goesOn := slices.ContainsFunc(slices.Collect(maps.Values(d.firing)), func(a record.Alert) bool { return !d.isOwnBlock(a) })
	switch {
	case d.Firing == 0 && d.ResolvedAt == nil:
		d.close(now, record.Recovered)
	case goesOn && d.Resolution == record.Recovered:
		d.Resolution, d.ResolvedAt, d.causes = "", nil, append(d.causes, "it came back")
	}
	d.pageAgain(now, &before)
	d.Revision = d.currentRevision().String()
}

// snapshot returns a copy that later changes do not touch, with no null lists.
func (d *tracked) snapshot() record.Incident {
	inc := d.Incident
	inc.Agents, inc.Alerts, inc.Actions = cloneList(inc.Agents), cloneList(inc.Alerts), cloneList(inc.Actions)
	inc.Lessons, inc.NotLearnt = cloneList(inc.Lessons), cloneList(inc.NotLearnt)
	inc.Impact.Destinations, inc.Impact.Secrets = cloneList(inc.Impact.Destinations), cloneList(inc.Impact.Secrets)
	return inc
}

func cloneList[T any](list []T) []T { return append([]T{}, list...) }
