package notify

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// open announces a critical incident with its alert, and forgets the messages.
func (s *fixture) open(id string) record.Incident {
	in := incident(id, record.Critical)
	s.Update(in.Alerts, []record.Incident{in})
	pass(time.Second)
	s.forget()
	return in
}

func (s *fixture) forget() {
	for _, to := range []*service{&s.slack, &s.pager, &s.hook, &s.peer, &s.otherPeer} {
		to.take()
	}
}

func TestEachReopeningPagesEverywhereAndSaysWhy(t *testing.T) {
	for name, before := range map[string]func(record.Incident) record.Incident{
		"open":         func(in record.Incident) record.Incident { return in },
		"acknowledged": acknowledge,
		"snoozed":      func(in record.Incident) record.Incident { return snooze(in, time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *fixture) {
				in := before(s.open("a"))
				s.updateIncidents(in)
				pass(10 * time.Second)
				s.forget()

				in = reopen(in, "A new kind of secret left.")
				s.updateIncidents(in)
				for _, to := range []*service{&s.slack, &s.pager, &s.hook, &s.peer} {
					assert.Contains(t, string(to.accepted[0].body), "UTC: A new kind of secret left.")
				}
				sets := decode[[]postable](t, s.peer.accepted[0])
				assert.NotContains(t, sets[0].Annotations, supersededNote)
				assert.Contains(t, sets[1].Annotations["summary"], "Not an all-clear")
				assert.Equal(t, lines{"+alert-a:critical/1 -alert-a:critical"}, posts(t, &s.peer))
				s.expect(t, lines{"Reopened critical incident: Story a"},
					lines{"trigger toolvigil/a/2", "resolve toolvigil/a"}, lines{"incident.opened a"})

				s.updateIncidents(in)
				s.expect(t, nil, nil, nil)
			})
		})
	}
}

func TestRiseWithAReopeningIsOnePage(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		in := incident("a", record.Warning)
		s.updateIncidents(acknowledge(in))
		s.forget()
		in.Severity = record.Critical
		s.updateIncidents(reopen(in, "It is now critical."))
		s.expect(t, lines{"Now critical: Story a"}, lines{"trigger toolvigil/a"}, lines{"incident.escalated a"})
	})
}

func TestReopeningIsAnnouncedWhateverFollowedIt(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		seen, gone := acknowledge(s.open("seen")), acknowledge(s.open("gone"))
		s.updateIncidents(seen, gone)
		pass(10 * time.Second)
		s.forget()

		s.directFail()
		s.peer.fails(http.StatusBadGateway)
		s.otherPeer.fails(http.StatusBadGateway)
		seen, gone = reopen(seen, "A call went through."), reopen(gone, "A call went through.")
		s.updateIncidents(seen, gone)
		pass(time.Minute)
		s.Update([]record.Alert{over(gone.Alerts[0])}, []record.Incident{acknowledge(seen), ended(gone, record.Recovered)})
		pass(time.Minute)
		assert.Empty(t, s.kept.active(), "a silence would swallow the page")

		s.peer.recovers()
		s.directRecover()
		assert.Equal(t, "+alert-gone:critical/1 -alert-gone:critical +alert-seen:critical/1 -alert-seen:critical", posts(t, &s.peer)[0])
		assert.Equal(t, lines{"seen/1"}, s.kept.active())
		s.expect(t,
			lines{"Reopened critical incident: Story seen", "Already over, was critical: Story gone"},
			lines{
				"trigger toolvigil/seen/2", "trigger toolvigil/gone/2",
				"resolve toolvigil/gone", "resolve toolvigil/gone/2", "resolve toolvigil/seen", "acknowledge toolvigil/seen/2",
			},
			lines{"incident.opened seen", "incident.missed gone", "incident.acknowledged seen"})
	})
}

func TestReopeningPagesAfterTheCriticalAlertHasEnded(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		in := s.open("a")
		in.Alerts = []record.Alert{over(in.Alerts[0]), alert("lesser", record.Warning, "a")}
		s.Update(in.Alerts, []record.Incident{in})
		pass(time.Second)
		s.forget()
		s.updateIncidents(reopen(in, "Somebody reopened it."))
		assert.Equal(t, lines{"+incident-a:critical/1 +lesser:warning/1 -lesser:warning"}, posts(t, &s.peer))
	})
}

func TestDenialsAfterTheEndTellNobody(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		in := ended(reopen(s.open("a"), "A call went through."), record.Closed)
		in.Alerts[0] = over(in.Alerts[0])
		s.Update(in.Alerts, []record.Incident{in})
		for _, pause := range []time.Duration{time.Hour, endedRetention + time.Hour, time.Hour} {
			pass(pause)
			s.forget()
			denial := alert(fmt.Sprint("denial", in.AlertCount), record.Info, "a")
			in.Alerts, in.UpdatedAt = append(in.Alerts, denial), time.Now()
			in.AlertCount++
			in.Impact.Denied++
			s.Update([]record.Alert{denial}, []record.Incident{in})
			pass(time.Hour)
			s.expect(t, nil, nil, nil)
			assert.Empty(t, posts(t, &s.peer))
		}
	})
}

func TestStormNeitherDelaysNorAbsorbsAReopening(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		all := flood("x", 30, record.Critical)
		s.updateIncidents(all...)
		s.forget()
		s.updateIncidents(reopen(all[0], "A call went through."))
		assert.Equal(t, lines{"Reopened critical incident: Story x000"}, headings(t, &s.slack))
		assert.Equal(t, lines{"trigger toolvigil/x000/2"}, actions(t, &s.pager))

		// A storm of reopenings is summarised, but each summary rings.
		for i, key := range []string{"toolvigil/storm/x010/2", "toolvigil/storm/x020/2"} {
			some := slices.Clone(all[10*(i+1) : 10*(i+2)])
			for j := range some {
				some[j] = reopen(some[j], "A key left.")
			}
			s.updateIncidents(some...)
			assert.Contains(t, string(s.slack.accepted[0].body), "(A key left)")
			assert.Equal(t, lines{"Storm: 10 critical incidents reopened"}, headings(t, &s.slack))
			assert.Equal(t, lines{"trigger " + key}, actions(t, &s.pager))
			pass(summaryInterval)
		}
	})
}

func TestRetryKeepsItsWebhookIDWhileFiguresMove(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		s.hook.fails(http.StatusGatewayTimeout)
		in := incident("a", record.Critical)
		for range 3 {
			in.Impact.Delivered++
			s.updateIncidents(in)
			pass(time.Second)
		}
		tried := s.hook.tried()
		require.NotEqual(t, tried[0].body, tried[len(tried)-1].body)
		assert.Equal(t, tried[0].Header.Get("webhook-id"), tried[len(tried)-1].Header.Get("webhook-id"))
	})
}
