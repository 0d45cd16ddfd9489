package notify

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// expect checks all that Slack, PagerDuty and the webhook accepted since the last check.
func (s *fixture) expect(t *testing.T, slack, pager, hook []string) {
	t.Helper()
	assert.Equal(t, slack, headings(t, &s.slack), "Slack")
	assert.Equal(t, pager, actions(t, &s.pager), "PagerDuty")
	assert.Equal(t, hook, events(t, &s.hook), "webhook")
}

func (s *fixture) directFail() {
	for _, to := range []*service{&s.slack, &s.pager, &s.hook} {
		to.fails(http.StatusServiceUnavailable)
	}
}

func (s *fixture) directRecover() {
	for _, to := range []*service{&s.slack, &s.pager, &s.hook} {
		to.recovers()
	}
	pass(2 * maxRetry)
}

type lines = []string

func TestOneIncidentIsOnePage(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		in := incident("a", record.Info)
		s.updateIncidents(in)
		s.expect(t, nil, nil, nil)

		in.Severity = record.Warning
		s.updateIncidents(in)
		s.expect(t, lines{"New warning incident: Story a"}, nil, lines{"incident.opened a"})

		in.Severity, in.Impact.Delivered = record.Critical, 1
		s.updateIncidents(in)
		s.expect(t, lines{"Now critical: Story a"}, lines{"trigger toolvigil/a"}, lines{"incident.escalated a"})

		in.Impact.Delivered, in.UpdatedAt = 7, in.UpdatedAt.Add(time.Second)
		s.updateIncidents(in)
		pass(6 * time.Hour)
		s.expect(t, nil, nil, nil)

		in.Stage, in.AlertCount = record.StageExfiltration, 4
		s.updateIncidents(in)
		s.expect(t, nil, nil, lines{"incident.updated a"})

		s.updateIncidents(with(in, record.Critical, record.Acknowledged))
		s.expect(t, nil, lines{"acknowledge toolvigil/a"}, lines{"incident.acknowledged a"})

		in = ended(in, record.Recovered)
		s.updateIncidents(in)
		s.expect(t, lines{"Resolved, was critical: Story a"}, lines{"resolve toolvigil/a"}, lines{"incident.resolved a"})

		// A note is added now, and another once the ledger has forgotten the incident.
		s.updateIncidents(in)
		pass(endedRetention + time.Hour)
		s.updateIncidents(incident("b", record.Info))
		s.updateIncidents(in)
		s.expect(t, nil, nil, nil)
	})
}

func TestSnoozeIsQuietUntilItEnds(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		in := incident("a", record.Critical)
		s.updateIncidents(in)
		s.expect(t, lines{"New critical incident: Story a"}, lines{"trigger toolvigil/a"}, lines{"incident.opened a"})

		in = snooze(in, time.Hour)
		s.updateIncidents(in)
		s.expect(t, nil, lines{"acknowledge toolvigil/a"}, lines{"incident.snoozed a"})

		in.AlertCount++
		s.updateIncidents(in)
		pass(time.Hour - time.Second)
		s.expect(t, nil, nil, nil)

		// An acknowledged page wakes nobody, so a new one replaces it.
		pass(time.Second)
		in = reopen(in, "The snooze ran out.")
		s.updateIncidents(in)
		s.expect(t, lines{"Snooze over, still critical: Story a"},
			lines{"trigger toolvigil/a/2", "resolve toolvigil/a"}, lines{"incident.snooze_ended a"})

		s.updateIncidents(in)
		s.expect(t, nil, nil, nil)
	})
}

func TestRiseWakesSomebodyWhoAcknowledged(t *testing.T) {
	simulateWith(t, func(c *Config, _ *Options) { c.PagerDuty[0].MinSeverity = record.Warning }, func(t *testing.T, s *fixture) {
		in := incident("a", record.Warning)
		s.updateIncidents(in)
		s.updateIncidents(with(in, record.Warning, record.Acknowledged))
		s.updateIncidents(with(in, record.Critical, record.Open))
		assert.Equal(t, lines{"trigger toolvigil/a", "acknowledge toolvigil/a", "trigger toolvigil/a/2", "resolve toolvigil/a"},
			actions(t, &s.pager))
	})
}

func TestMergerClaimsNoRecovery(t *testing.T) {
	mergedInto := func(in record.Incident, id string) record.Incident {
		in.MergedInto = id
		return ended(in, record.Merged)
	}
	simulate(t, func(t *testing.T, s *fixture) {
		a, b := incident("a", record.Critical), incident("b", record.Critical)
		s.updateIncidents(a, b)
		s.expect(t, lines{"New critical incident: Story a", "New critical incident: Story b"},
			lines{"trigger toolvigil/a", "trigger toolvigil/b"}, lines{"incident.opened a", "incident.opened b"})

		s.updateIncidents(mergedInto(b, "a"), mergedInto(incident("never-announced", record.Critical), "a"))
		s.expect(t, nil, lines{"resolve toolvigil/b"}, lines{"incident.merged b"})

		// A survivor that has not paged takes the page over.
		c := incident("c", record.Critical)
		s.updateIncidents(mergedInto(a, "c"))
		s.updateIncidents(c)
		s.updateIncidents(ended(c, record.Recovered))
		assert.Equal(t, lines{"trigger toolvigil/a", "resolve toolvigil/a"}, actions(t, &s.pager))
	})
}

func TestOutageLosesNothingAndResolvesNothingEarly(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		lasting, rising, again := incident("lasting", record.Critical), incident("rising", record.Warning), incident("again", record.Warning)
		s.updateIncidents(lasting, rising, again)
		s.updateIncidents(ended(again, record.Recovered))
		s.slack.take()
		s.pager.take()
		s.hook.take()

		s.directFail()
		brief := incident("brief", record.Critical)
		again = reopen(again, "It came back.")
		s.updateIncidents(brief, with(rising, record.Critical, record.Open), again)
		pass(time.Hour)
		s.updateIncidents(ended(brief, record.Recovered), ended(with(rising, record.Critical, record.Open), record.Recovered),
			ended(again, record.Recovered))
		pass(time.Hour)
		assert.Equal(t, 3, healthOf(s.Notifier, "slack[0]").Pending)

		s.directRecover()
		s.expect(t,
			lines{"Already over, was critical: Story brief", "Already over, was critical: Story rising", "Already over, was warning: Story again"},
			lines{"trigger toolvigil/brief", "trigger toolvigil/rising", "resolve toolvigil/brief", "resolve toolvigil/rising"},
			lines{"incident.missed brief", "incident.missed rising", "incident.missed again"})
		h := healthOf(s.Notifier, "slack[0]")
		assert.Zero(t, h.Pending)
		assert.Empty(t, h.LastError)
	})
}

func TestReopenedIncidentPagesAgain(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		in := incident("a", record.Critical)
		s.updateIncidents(in)
		s.updateIncidents(ended(in, record.Recovered))
		s.updateIncidents(reopen(in, "It came back."))
		assert.Equal(t, lines{"trigger toolvigil/a", "resolve toolvigil/a", "trigger toolvigil/a/2"}, actions(t, &s.pager))
		hooks := s.hook.take()
		require.Len(t, hooks, 3)
		assert.NotEqual(t, hooks[0].Header.Get("webhook-id"), hooks[2].Header.Get("webhook-id"))
	})
}

func TestNewReceiverIsNotToldOfThePast(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		past := ended(incident("past", record.Critical), record.Recovered)
		past.ResolvedAt = new(time.Now().Add(-time.Hour))
		s.Update([]record.Alert{{ID: "past", Severity: record.Critical, ResolvedAt: past.ResolvedAt}}, nil)
		s.updateIncidents(past, incident("open", record.Warning))
		s.expect(t, lines{"New warning incident: Story open"}, nil, lines{"incident.opened open"})
		assert.Empty(t, s.peer.take())
	})
}

func TestStormBecomesASummary(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		all := flood("x", 300, record.Critical)
		s.updateIncidents(all...)
		assert.Equal(t, lines{"Storm: 300 critical incidents"}, headings(t, &s.slack))
		assert.Equal(t, lines{"trigger toolvigil/storm/x000"}, actions(t, &s.pager))
		briefed := 0
		for _, r := range s.hook.take() {
			assert.LessOrEqual(t, len(r.body), webhookBytes)
			briefed += max(len(decode[hookEvent](t, r).Data.Incidents), 1)
		}
		assert.Equal(t, 300, briefed)

		more := flood("y", 3, record.Critical)
		s.updateIncidents(more...)
		s.expect(t, nil, nil, lines{"incident.opened y000", "incident.opened y001", "incident.opened y002"})
		pass(summaryInterval)
		s.expect(t, lines{"Storm: 3 critical incidents"}, lines{"trigger toolvigil/storm/x000"}, nil)

		for i := range all {
			all[i] = ended(all[i], record.Recovered)
		}
		s.updateIncidents(all...)
		assert.Equal(t, lines{"Storm: 300 incidents resolved"}, headings(t, &s.slack))
		assert.Empty(t, actions(t, &s.pager), "three of the page's incidents go on")
		s.updateIncidents(ended(more[0], record.Recovered), ended(more[1], record.Closed), ended(more[2], record.FalseAlarm))
		assert.Equal(t, lines{"resolve toolvigil/storm/x000"}, actions(t, &s.pager))

		pass(stormWindow)
		s.updateIncidents(incident("calm", record.Critical))
		assert.Equal(t, lines{"trigger toolvigil/calm"}, actions(t, &s.pager))
	})
}

func TestSteadyTrickleIsAStormToo(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		for _, in := range flood("x", 120, record.Critical) {
			s.updateIncidents(in)
			pass(10 * time.Second)
		}
		pass(summaryInterval)
		keys := map[string]bool{}
		for _, action := range actions(t, &s.pager) {
			keys[action] = true
		}
		assert.Len(t, keys, stormSize+2, "five pages, and one for each quarter of an hour of the storm")
		assert.LessOrEqual(t, len(s.slack.take()), stormSize+21)
		assert.Zero(t, healthOf(s.Notifier, "slack[0]").Pending)
	})
}

func TestStormOfWarningsDelaysNoPage(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		s.updateIncidents(flood("x", 50, record.Warning)...)
		s.updateIncidents(append(flood("y", 50, record.Warning), incident("canary", record.Critical))...)
		assert.Equal(t, lines{"Storm: 50 incidents", "New critical incident: Story canary"}, headings(t, &s.slack))
	})
}
