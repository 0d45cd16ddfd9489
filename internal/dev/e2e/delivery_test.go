package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// event is one message to a webhook.
type event struct {
	Type string
	Data record.Incident
	// At is when the message arrived.
	At time.Time `json:"-"`
}

func eventsAt(t require.TestingT, hook *harness.Receiver) []event {
	return eventsSince(t, hook, time.Time{})
}

func eventsSince(t require.TestingT, hook *harness.Receiver, since time.Time) (events []event) {
	for _, r := range hook.Requests() {
		if r.At.Before(since) {
			continue
		}
		e := event{At: r.At}
		require.NoError(t, json.Unmarshal(r.Body, &e))
		events = append(events, e)
	}
	return events
}

// pagesIn returns the events that would wake somebody.
func pagesIn(events []event) []event {
	return slices.DeleteFunc(events, func(e event) bool {
		return e.Data.Severity != record.Critical || e.Type != "incident.opened" && e.Type != "incident.escalated"
	})
}

// pagedAgents returns the agent of each incident that paged, once an incident.
func pagedAgents(t require.TestingT, hook *harness.Receiver) (agents []string) {
	seen := map[string]bool{}
	for _, page := range pagesIn(eventsAt(t, hook)) {
		if require.NotEmpty(t, page.Data.Agents); !seen[page.Data.ID] {
			seen[page.Data.ID], agents = true, append(agents, page.Data.Agents[0].Name)
		}
	}
	return agents
}

// alarm is a server whose receivers are watched for lost pages and false resolves.
type alarm struct {
	*harness.Server
	t    *testing.T
	hook *harness.Receiver
	// manager is real, and peer shows every request that it was sent.
	manager *testenv.Alertmanager
	peer    *harness.Receiver
	tripped []string
}

func newAlarm(t *testing.T) *alarm {
	a := &alarm{t: t, hook: harness.NewReceiver(t), manager: testenv.StartAlertmanager(t), peer: harness.NewReceiver(t)}
	a.Server = harness.Serve(t, "--webhook", a.hook.URL, "--alertmanager", a.manager.URL, "--alertmanager", a.peer.URL)
	return a
}

// trip has a new agent call a canary of its own, which makes a new incident.
func (a *alarm) trip() {
	agent := fmt.Sprintf("agent-%d", len(a.tripped))
	a.tripped = append(a.tripped, agent)
	a.Send(canaryCall(agent, "decoy_of_"+agent).seq())
}

// awaitAll waits until every receiver knows of every trip, and checks that none heard of an end.
func (a *alarm) awaitAll() {
	a.t.Helper()
	harness.Eventually(a.t, func(c *assert.CollectT) {
		assert.ElementsMatch(c, a.tripped, pagedAgents(c, a.hook))
		var firing []string
		for _, alert := range a.manager.Alerts() {
			firing = append(firing, alert.Labels["agent"])
		}
		assert.ElementsMatch(c, a.tripped, firing)
	})
	for _, e := range eventsAt(a.t, a.hook) {
		assert.Equal(a.t, record.Open, e.Data.Status, e.Type)
	}
	for _, r := range a.peer.Requests() {
		var posted []testenv.ManagedAlert
		require.NoError(a.t, json.Unmarshal(r.Body, &posted))
		for _, alert := range posted {
			assert.True(a.t, alert.EndsAt.After(r.At), "resolved: %v", alert.Labels)
		}
	}
	alerts := a.Alerts(a.t)
	assert.Len(a.t, alerts, len(a.tripped))
	for _, alert := range alerts {
		assert.Nil(a.t, alert.ResolvedAt, alert.Summary)
	}
}

func TestKillWhileAnAlertFiresLosesNoPage(t *testing.T) {
	t.Parallel()
	a := newAlarm(t)
	// The server dies with the span in its queue, with the alert stored, and with the page sent.
	for _, moment := range []func() bool{
		func() bool { return true },
		func() bool { return len(a.Alerts(t)) == len(a.tripped) },
		func() bool { return len(pagedAgents(t, a.hook)) == len(a.tripped) },
	} {
		a.trip()
		a.Await("the moment to kill it", moment)
		a.Kill()
		a.Start()
		a.awaitAll()
	}
	// Whatever the last start had to say comes before this.
	a.trip()
	a.awaitAll()
}

func TestReceiversThatWereDownAreToldLater(t *testing.T) {
	t.Parallel()
	a := newAlarm(t)
	a.trip()
	a.awaitAll()

	a.hook.SetDown(true)
	a.manager.Stop()
	a.trip()
	a.Await("a retry", func() bool { return a.hook.Refused() >= 2 })
	harness.Eventually(t, func(c *assert.CollectT) { assert.Len(c, a.Status(c).Problems, 2) }, "status names both receivers")
	// What is owed must also outlive the process.
	a.Kill()
	a.Start()
	refused := a.hook.Refused()
	a.trip()
	a.Await("a retry after the restart", func() bool { return a.hook.Refused() > refused })

	a.hook.SetDown(false)
	a.manager.Start()
	a.awaitAll()
}
