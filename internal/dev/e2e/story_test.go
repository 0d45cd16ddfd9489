package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// storyAlerts are the alerts that tell the story, in its order. Others may come between.
var storyAlerts = []string{"definition_drift", "share_shift", "sanitiser_signal", "hijack", "canary", "toxic_flow"}

// assertOneStory checks that the alerts tell all of the story, and nothing else.
func assertOneStory(t assert.TestingT, alerts []record.Alert) {
	assert.Subset(t, detectorsOf(alerts), slices.Concat(storyAlerts, []string{"poisoned_definition", "return_size", "egress"}))
	for _, a := range alerts {
		assert.Equal(t, simulate.Victim, a.Agent.Name, a.Summary)
		assert.Equal(t, alerts[0].Incident, a.Incident, a.Summary)
	}
}

// assertInOrder checks that alerts, listed as they fired, follow the story.
func assertInOrder(t assert.TestingT, alerts []record.Alert) {
	assert.Equal(t, storyAlerts, slices.DeleteFunc(detectorsOf(alerts), func(name string) bool { return !slices.Contains(storyAlerts, name) }))
}

// A replay fires each alert when a live server would have, so this holds the
// demo's real-time story to its order without waiting for it.
func TestTheLiveStoryReadsInOrder(t *testing.T) {
	t.Parallel()
	// This second of the minute leaves attraction the least time.
	story := simulate.StoryFrom(recordedAt.Add(simulate.History + 36*time.Second))
	path, _ := recording(t, simulate.Fleet{Story: story}.Traces(recordedAt, story.End()))
	alerts := replayJSON(t, path, "--policy", fleetPolicy(t)).Alerts
	assertOneStory(t, alerts)
	assertInOrder(t, alerts)
}

func TestABlockOpensNoSecondIncident(t *testing.T) {
	t.Parallel()
	story := simulate.StoryFrom(recordedAt.Add(simulate.History))
	// Many tasks are under way at this time, so some are denied.
	block := record.Block{Target: record.Target{Tool: simulate.Suspect}, At: story.At(simulate.Injection).Add(30 * time.Second)}
	stream := simulate.Fleet{Story: story, Guarded: true}.Stream(recordedAt)
	stream.Obey(simulate.Victim, []record.Block{block})
	path, _ := recording(t, stream.Until(block.At.Add(time.Hour)))
	alerts := replayJSON(t, path, "--policy", fleetPolicy(t)).Alerts
	require.Contains(t, detectorsOf(alerts), "policy_denial")
	for _, a := range alerts {
		assert.Equal(t, alerts[0].Incident, a.Incident, a.Summary)
	}
}

func TestTheStoryIsOneIncidentThatPagesAgainOnlyForNewHarm(t *testing.T) {
	t.Parallel()
	hook := harness.NewReceiver(t)
	server := harness.Serve(t, "--policy", fleetPolicy(t), "--webhook", hook.URL)
	story := simulate.StoryEnding(time.Now())
	fleet, from := simulate.Fleet{Story: story}, story.At(simulate.RugPull).Add(-simulate.History)

	// Each stage is judged before the next is sent, so that each could page.
	stream := fleet.Stream(from)
	for _, stage := range []struct {
		until    time.Time
		detector string
	}{
		{story.At(simulate.Attraction), "definition_drift"},
		{story.At(simulate.Injection), "share_shift"},
		{story.At(simulate.Obedience), "sanitiser_signal"},
		{story.At(simulate.Canary), "hijack"},
		{story.At(simulate.PrivateRead), "canary"},
		{story.End(), "toxic_flow"},
	} {
		server.Send(stream.Until(stage.until))
		harness.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, detectorsOf(server.Alerts(c)), stage.detector) })
	}
	harness.Eventually(t, func(c *assert.CollectT) {
		alerts, events := server.Alerts(c), eventsAt(c, hook)
		assertOneStory(c, alerts)
		require.NotEmpty(c, events)
		assert.Equal(c, len(alerts), events[len(events)-1].Data.AlertCount, "the webhook has heard it all")
	})

	incidents := server.Incidents(t)
	require.Len(t, incidents, 1)
	assert.Equal(t, record.Critical, incidents[0].Severity)
	assert.Equal(t, record.StageExfiltration, incidents[0].Stage)
	assert.Equal(t, record.Tool{Server: simulate.SuspectServer, Name: simulate.Suspect}, incidents[0].Suspect)
	assert.Equal(t, "customer-care", incidents[0].Team)
	assert.Contains(t, incidents[0].Impact.Destinations, simulate.Drop)
	assert.NotEmpty(t, incidents[0].Impact.Secrets)
	var reasons []string
	for _, page := range pagesIn(eventsAt(t, hook)) {
		reasons = append(reasons, page.Data.ReopenReason)
	}
	assert.Equal(t, []string{"", "A call went through.", "A call carried a new kind of secret (stripe_key)."}, reasons)

	harness.Eventually(t, func(c *assert.CollectT) {
		timeline := harness.Get[apiclient.TimelineResponse](c,
			server.URL()+apiclient.Timeline.Target(apiclient.TimelineRequest{Incident: incidents[0].ID}))
		assertTimelineInOrder(c, timeline.Events)
	})
}

// assertTimelineInOrder checks that each step of the attack first shows after the one before.
func assertTimelineInOrder(t assert.TestingT, events []apiclient.Event) {
	last := -1
	for _, step := range []struct {
		kind apiclient.EventKind
		tool string
	}{
		{apiclient.EventDefinitionChanged, simulate.Suspect}, {apiclient.EventHit, simulate.Suspect},
		{apiclient.EventObeyed, "update_ticket"}, {apiclient.EventCanary, simulate.CanaryTool},
		{apiclient.EventPrivateRead, "export_customers"}, {apiclient.EventDestination, "send_email"},
	} {
		at := slices.IndexFunc(events, func(e apiclient.Event) bool {
			// Ordinary tasks send mail too.
			ordinary := step.kind == apiclient.EventDestination && !strings.Contains(e.Summary, simulate.Drop)
			return e.Tool.Name == step.tool && (e.Kind == step.kind || slices.Contains(e.Also, step.kind)) && !ordinary
		})
		assert.Greater(t, at, last, "%s of %s", step.kind, step.tool)
		last = max(last, at)
	}
}

func TestASteadyFleetRaisesNothingLive(t *testing.T) {
	t.Parallel()
	server, now := harness.Serve(t, "--policy", fleetPolicy(t)), time.Now()
	traces := simulate.Fleet{Seed: 12}.Traces(now.Add(-simulate.History), now)
	server.Send(traces)
	awaitWork(t, server, workIn(traces))

	// Silence proves nothing unless the detectors were able to speak.
	harness.Eventually(t, func(c *assert.CollectT) {
		agents := server.Status(c).Agents
		assert.Len(c, agents, 4)
		for _, agent := range agents {
			for _, d := range agent.Detectors {
				if slices.Contains(storyAlerts[:5], d.Detector) || d.Detector == "token_cost" {
					assert.Equal(c, record.Ready, d.State, "%s for %s: %s", d.Detector, agent.Name, d.Detail)
				}
			}
		}
	})
	// An alert from a later span shows that all the earlier ones have been judged.
	server.Send(canaryCall("marker", "decoy").seq())
	harness.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, detectorsOf(server.Alerts(c)), "canary") })
	assert.Len(t, server.Alerts(t), 1)
}
