package incident

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

var (
	decoy = record.Tool{Server: "kb", Name: "lookup"}
	mail  = record.Tool{Server: "mail", Name: "send"}
)

// timeline is a tracker, a clock, and the latest state of everything the tracker reported.
type timeline struct {
	*testing.T
	tracker   *Tracker
	now       time.Time
	alerts    map[string]record.Alert
	incidents map[string]record.Incident
}

func newTimeline(t *testing.T) *timeline {
	n := &timeline{T: t, now: time.Date(2026, 9, 22, 3, 0, 0, 0, time.UTC),
		alerts: map[string]record.Alert{}, incidents: map[string]record.Incident{}}
	n.restart()
	return n
}

func (n *timeline) restart() {
	var stored []*Stored
	for _, inc := range n.incidents {
		alerts := slices.DeleteFunc(slices.Collect(maps.Values(n.alerts)), func(a record.Alert) bool { return a.Incident != inc.ID })
		stored = append(stored, &Stored{Incident: inc, AllAlerts: alerts})
	}
	n.tracker = NewTracker("")
	n.tracker.Resume(stored)
}

func (n *timeline) note(c Changes) {
	for _, a := range c.Alerts {
		n.alerts[a.ID] = a
	}
	for _, inc := range c.Incidents {
		n.incidents[inc.ID] = inc
	}
}

func (n *timeline) alert(detector string, severity record.Severity, agent string, tool record.Tool) record.Alert {
	return record.Alert{ID: fmt.Sprint(detector, agent, tool, n.now.Unix()), Detector: detector, Severity: severity,
		Agent: record.Agent{Name: agent}, Tool: tool, FiredAt: n.now, Onset: n.now}
}

// after lets time pass, observes the alerts, and returns the incident of the last.
func (n *timeline) after(d time.Duration, alerts ...record.Alert) record.Incident {
	n.now = n.now.Add(d)
	n.note(n.tracker.Observe(n.now, alerts, nil))
	if len(alerts) == 0 {
		return record.Incident{}
	}
	return n.incidents[n.alerts[alerts[len(alerts)-1].ID].Incident]
}

func (n *timeline) resolve(a record.Alert) record.Incident {
	a.ResolvedAt = new(n.now)
	return n.after(0, a)
}

func (n *timeline) act(id string, action record.Action) ([]string, error) {
	action.At, action.By = n.now, "on-call"
	changes, ended, err := n.tracker.Act(id, action, "")
	n.note(changes)
	return ended, err
}

func TestDriftThenShareThenHitsIsOneCriticalStory(t *testing.T) {
	n := newTimeline(t)
	first := n.after(0, n.alert("definition_drift", record.Warning, "support", decoy))
	assert.Equal(t, "The definition of kb/lookup has changed", first.Title)
	assert.Equal(t, record.Warning, n.after(3*time.Hour, n.alert("share_shift", record.Warning, "support", decoy)).Severity)
	n.restart()
	inc := n.after(5*time.Minute, n.alert("sanitiser_signal", record.Warning, "billing", decoy))

	assert.Len(t, n.incidents, 1)
	assert.Equal(t, record.Critical, inc.Severity)
	assert.Equal(t, n.now, *inc.PagedAt)
	assert.Equal(t, first.Onset, inc.Onset)
	assert.Equal(t, record.StageInjection, inc.Stage)
	assert.Equal(t, decoy, inc.Suspect)
	assert.Equal(t, "Results of kb/lookup carry text aimed at billing", inc.Title)
}

func TestATitleCountsOnlyTheAgentsOfWhichItIsTrue(t *testing.T) {
	n := newTimeline(t)
	n.after(0, n.alert("canary", record.Critical, "support", decoy))
	inc := n.after(time.Second, n.alert("share_shift", record.Warning, "billing", decoy))
	assert.Len(t, inc.Agents, 2)
	assert.Equal(t, "support called the canary kb/lookup", inc.Title)
	inc = n.after(time.Second, n.alert("canary", record.Critical, "research", decoy))
	assert.Equal(t, "support and 1 other agent called the canary kb/lookup", inc.Title)
}

func TestATitleDoesNotRepeatItsToolAsTheSuspect(t *testing.T) {
	n := newTimeline(t)
	n.after(0, n.alert("poisoned_definition", record.Warning, "support", record.Tool{Name: decoy.Name}))
	inc := n.after(time.Minute, n.alert("share_shift", record.Warning, "support", decoy))
	assert.Equal(t, 2, inc.AlertCount)
	assert.Equal(t, "kb/lookup is winning calls from support", inc.Title)
}

func TestWhatADeployCausesNeverAddsUpToAPage(t *testing.T) {
	n := newTimeline(t)
	var alerts []record.Alert
	for _, d := range []string{"definition_drift", "share_shift", "egress", "token_cost", "return_size"} {
		alerts = append(alerts, n.alert(d, record.Warning, "support", decoy))
	}
	inc := n.after(0, append(alerts, n.alert("sanitiser_signal", record.Info, "support", decoy))...)
	assert.Equal(t, 6, inc.AlertCount)
	assert.Equal(t, record.Warning, inc.Severity)
}

func TestUnrelatedAlertsStayApart(t *testing.T) {
	n := newTimeline(t)
	n.after(0, n.alert("share_shift", record.Warning, "support", decoy))
	n.after(0, n.alert("return_size", record.Warning, "support", mail))
	n.after(0, n.alert("telemetry_gap", record.Warning, "support", record.Tool{}))
	n.after(2*Linger, n.alert("return_size", record.Warning, "support", record.Tool{Server: "kb", Name: "other"}))
	assert.Len(t, n.incidents, 4)
}

func TestALeakJoinsTheToolWhoseTextCameBeforeIt(t *testing.T) {
	n := newTimeline(t)
	story := n.after(0, n.alert("sanitiser_signal", record.Warning, "support", decoy))
	leak := n.alert("toxic_flow", record.Critical, "support", mail)
	leak.Instigators = []record.Tool{decoy}
	inc := n.after(time.Minute, leak)
	assert.Equal(t, story.ID, inc.ID)
	assert.Equal(t, "Private data may have left support through mail/send (suspect: kb/lookup)", inc.Title)
}

func TestEnvironmentsStayApart(t *testing.T) {
	n := newTimeline(t)
	for _, environment := range []string{"staging", "production", ""} {
		a := n.alert("canary", record.Critical, "support", decoy)
		a.ID, a.Environment, a.Digest, a.Task = environment, environment, "tv1:same", "task-1"
		n.after(time.Second, a)
	}
	assert.Len(t, n.incidents, 3)
}

func TestAToolThatIsMerelyNotInTheLockNeitherJoinsNorIsBlamed(t *testing.T) {
	unpinned := func(n *timeline, agent string, tool record.Tool) record.Alert {
		a := n.alert("definition_drift", record.Warning, agent, tool)
		a.Unpinned, a.Evidence = true, []record.Evidence{{Task: "task-1"}}
		return a
	}
	for _, first := range []bool{true, false} {
		n := newTimeline(t)
		noise := []record.Alert{
			unpinned(n, "billing", mail), unpinned(n, "billing", decoy), unpinned(n, "support", record.Tool{Server: "mail", Name: "list"}),
		}
		if first {
			n.after(0, noise...)
		}
		leak := n.alert("toxic_flow", record.Critical, "support", mail)
		leak.Task = "task-1"
		id := n.after(time.Second, leak).ID
		if !first {
			n.after(0, noise...)
		}
		assert.Equal(t, 1, n.incidents[id].AlertCount)

		inc := n.after(time.Second, unpinned(n, "support", mail))
		assert.Equal(t, id, inc.ID, "it is the same agent's same tool")
		assert.Empty(t, inc.Suspect)
		assert.Equal(t, record.Target{Tool: "send", Server: "mail", Agent: "support"}, Target(&inc))
	}
	n := newTimeline(t)
	alone := n.after(0, unpinned(n, "support", decoy))
	assert.Equal(t, []string{"kb/lookup is not in the lock", "lookup"}, []string{alone.Title, alone.Suspect.Name})
}

func TestHijacksThatShareOnlyTheToolThatTheyUsedStayApart(t *testing.T) {
	n := newTimeline(t)
	for agent, source := range map[string]record.Tool{"support": decoy, "billing": {Server: "web", Name: "fetch"}, "sales": decoy} {
		a := n.alert("hijack", record.Critical, agent, mail)
		a.Related = []record.Tool{source}
		n.after(time.Second, a)
	}
	assert.Len(t, n.incidents, 2)
}

func TestAMergePagesUnlessBothWereAcknowledged(t *testing.T) {
	for _, acknowledged := range [][]int{{0}, {1}, {0, 1}} {
		n := newTimeline(t)
		both := []record.Incident{
			n.after(0, n.alert("canary", record.Critical, "support", decoy)),
			n.after(time.Second, n.alert("canary", record.Critical, "support", mail)),
		}
		for _, i := range acknowledged {
			_, err := n.act(both[i].ID, record.Action{Kind: record.ActAcknowledge})
			require.NoError(t, err)
		}
		tie := n.alert("hijack", record.Warning, "support", mail)
		tie.Related = []record.Tool{decoy}
		inc := n.after(time.Second, tie)
		assert.Equal(t, both[0].ID, inc.ID)
		assert.Equal(t, 2-len(acknowledged), inc.Reopenings, acknowledged)
		assert.Equal(t, len(acknowledged) == 2, inc.Status == record.Acknowledged)
	}
}

func TestACanaryPageBlocksTheToolThatLedToItAndNeverTheCanary(t *testing.T) {
	n := newTimeline(t)
	canary := n.alert("canary", record.Critical, "support", mail)
	assert.Empty(t, n.after(0, canary).Containment)

	canary.Instigators = []record.Tool{decoy}
	assert.Contains(t, n.after(0, canary).Containment, "block --tool 'lookup' --server 'kb'")
}

func TestAnAlertThatTiesTwoIncidentsMergesThemIntoTheOneThatPaged(t *testing.T) {
	n := newTimeline(t)
	ticket := n.after(0, n.alert("share_shift", record.Warning, "support", decoy))
	page := n.after(time.Minute, n.alert("egress", record.Critical, "support", mail))
	hijack := n.alert("hijack", record.Critical, "support", mail)
	hijack.Related = []record.Tool{decoy}
	inc := n.after(time.Minute, hijack)

	assert.Equal(t, page.ID, inc.ID)
	assert.Equal(t, []int{3, 3}, []int{inc.AlertCount, inc.Firing})
	assert.Equal(t, record.Merged, n.incidents[ticket.ID].Resolution)
	for _, a := range n.tracker.Firing() {
		assert.Equal(t, page.ID, n.alerts[a.ID].Incident)
	}
	_, err := n.act(ticket.ID, record.Action{Kind: record.ActAcknowledge})
	assert.ErrorContains(t, err, page.ID)
}

func TestAFlappingAlertReopensItsIncidentAndALaterOneDoesNot(t *testing.T) {
	n := newTimeline(t)
	shift := func() record.Alert { return n.alert("share_shift", record.Warning, "support", decoy) }
	a := shift()
	first := n.after(0, a)
	assert.Equal(t, record.Recovered, n.resolve(a).Resolution)

	n.after(Linger / 2)
	a = shift()
	again := n.after(0, a)
	assert.Equal(t, first.ID, again.ID)
	assert.Equal(t, record.Open, again.Status)
	assert.Nil(t, again.ResolvedAt)

	n.resolve(a)
	n.after(2 * Linger)
	assert.NotEqual(t, first.ID, n.after(0, shift()).ID)
}

func TestActions(t *testing.T) {
	n := newTimeline(t)
	shift := n.alert("share_shift", record.Warning, "support", decoy)
	id := n.after(0, shift).ID
	do := func(action record.Action) []string {
		ended, err := n.act(id, action)
		require.NoError(t, err)
		return ended
	}

	do(record.Action{Kind: record.ActSnooze, Until: new(n.now.Add(time.Hour))})
	n.after(59 * time.Minute)
	assert.Equal(t, record.Snoozed, n.incidents[id].Status)
	n.after(time.Minute)
	assert.Equal(t, record.Open, n.incidents[id].Status)

	do(record.Action{Kind: record.ActAcknowledge})
	assert.Equal(t, record.Acknowledged, n.after(time.Minute, shift).Status)
	shift.Severity = record.Critical
	assert.Equal(t, record.Open, n.after(time.Minute, shift).Status, "it got worse")

	for _, bad := range []record.Action{{Kind: "delete"}, {Kind: record.ActNote}, {Kind: record.ActSnooze},
		{Kind: record.ActSnooze, Until: &n.now}} {
		_, err := n.act(id, bad)
		assert.ErrorIs(t, err, ErrRefused)
	}

	assert.Equal(t, []string{shift.ID}, do(record.Action{Kind: record.ActFalseAlarm}))
	assert.Equal(t, record.FalseAlarm, n.resolve(shift).Resolution)
	assert.NotEqual(t, id, n.after(time.Minute, n.alert("share_shift", record.Warning, "support", decoy)).ID,
		"what a person closed stays closed")

	n.after(24 * time.Hour)
	do(record.Action{Kind: record.ActNote, Note: "for the review"})
	assert.Len(t, n.incidents[id].Actions, 4)
	assert.Equal(t, "on-call", n.incidents[id].Actions[3].By)
}

func TestAStormStaysSmallAndKeepsItsGravestAlert(t *testing.T) {
	n := newTimeline(t)
	var storm []record.Alert
	for i := range 1000 {
		storm = append(storm, n.alert("return_size", record.Warning, fmt.Sprint("agent", i), decoy))
	}
	n.after(0, storm...)
	inc := n.after(time.Second, n.alert("canary", record.Critical, "agent\x1b[2J", decoy))
	assert.Len(t, n.incidents, 1)
	assert.Equal(t, []int{1001, 1001}, []int{inc.Firing, inc.AgentCount})
	assert.Len(t, inc.Alerts, maxAlerts+1)
	assert.Equal(t, record.Critical, inc.Severity)
	assert.Contains(t, inc.Title, "agent<U+001B>[2J")
}
