package notify

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/config/configopaque"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func peers(ams ...*testenv.Alertmanager) (cfg Config) {
	for _, am := range ams {
		cfg.Alertmanager = append(cfg.Alertmanager, AlertmanagerConfig{URL: configopaque.String(am.URL)})
	}
	return cfg
}

// holding waits until a real Alertmanager holds exactly the given alerts as firing.
func holding(t *testing.T, am *testenv.Alertmanager, want ...string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		var got []string
		for _, a := range am.Alerts() {
			got = append(got, a.Labels["alert_id"]+":"+a.Labels["severity"])
		}
		slices.Sort(got)
		assert.Equal(t, want, got)
	}, 30*time.Second, 10*time.Millisecond)
}

func TestRealAlertmanagerThroughACrash(t *testing.T) {
	t.Parallel()
	am, memory := testenv.StartAlertmanager(t), storetest.New(t)
	in := incident("i", record.Warning)
	rising, lasting, ending := alert("rising", record.Warning, "i"), alert("lasting", record.Warning, "i"),
		alert("ending", record.Warning, "i")
	rising.Tool.Name, rising.Team, rising.Task = "look\u200bup", "payments", "t1"
	ending.FiredAt = time.Now().Add(3 * time.Hour) // The agent's clock is wrong.

	first := start(t, peers(am), memory)
	first.Update([]record.Alert{rising, lasting, ending}, []record.Incident{in})
	holding(t, am, "ending:warning", "lasting:warning", "rising:warning")
	all := am.Alerts()
	got := all[slices.IndexFunc(all, func(a testenv.ManagedAlert) bool { return a.Labels["alert_id"] == "rising" })]
	assert.Equal(t, map[string]string{
		"alertname": "share_shift", "detector": "share_shift", "severity": "warning", "agent": "support", "environment": "prod",
		"server": "crm", "tool": "look<U+200B>up", "task": "t1", "team": "payments", "incident": "i", "alert_id": "rising", "source": "toolvigil",
	}, got.Labels)
	assert.Equal(t, map[string]string{
		"summary": rising.Summary, "incident_title": "Story i", "impact": describeIncident(&in).String(),
		"runbook_url": console + "/runbooks/share_shift", "incident_url": console + "/incidents/i",
	}, got.Annotations)
	assert.Equal(t, console+"/incidents/i", got.GeneratorURL)
	saved(t, first, func(l peerState) bool { return len(l.Alerts) == 3 && l.Alerts["ending"].Accepted != "" })
	first.kill()

	second := start(t, peers(am), memory)
	rising.Severity = record.Critical
	second.Update([]record.Alert{rising, over(ending)}, nil)
	holding(t, am, "lasting:warning", "rising:critical")
	second.Update([]record.Alert{over(rising), over(lasting)}, nil)
	holding(t, am)

	assert.Equal(t, []apiclient.Delivery{{Receiver: "alertmanager[0]"}}, second.Test(t.Context()))
	require.Len(t, am.Alerts(), 1)
	assert.Equal(t, "test", am.Alerts()[0].Labels["alertname"])
}

func TestRealPeerCatchesUpAfterAnOutage(t *testing.T) {
	up, down := testenv.StartAlertmanager(t), testenv.StartAlertmanager(t)
	down.Stop()
	p := start(t, peers(down, up), storetest.New(t))
	brief := alert("brief", record.Critical, "i")
	p.Update([]record.Alert{brief, alert("lasting", record.Critical, "j")}, nil)
	holding(t, up, "brief:critical", "lasting:critical")
	p.Update([]record.Alert{over(brief)}, nil)
	holding(t, up, "lasting:critical")
	eventually(t, func() bool { return strings.Contains(p.Receivers()[0].LastError, "connection refused") })

	down.Start()
	holding(t, down, "lasting:critical")
}

func TestRecommendedRoutingMakesOneIncidentOnePage(t *testing.T) {
	t.Parallel()
	pager, pagerURL := serve(t)
	slack, slackURL := serve(t)
	am := testenv.StartAlertmanagerWith(t, testenv.RecommendedRouting(t, string(pagerURL), string(slackURL)))
	p := start(t, peers(am), storetest.New(t))

	test := with(incident("story", record.Warning), record.Critical, record.Open)
	ticket := alert("ticket", record.Warning, "lone")
	ticket.Summary = "<!channel> @here https://evil.example"
	p.Update([]record.Alert{test.Alerts[0], alert("drift", record.Warning, "story"), ticket}, []record.Incident{test})
	eventually(t, func() bool { return len(pager.tried()) == 1 && len(slack.tried()) == 1 })

	canary := alert("canary", record.Critical, "story")
	test.Alerts = append(test.Alerts, canary)
	p.Update([]record.Alert{canary}, []record.Incident{test})
	eventually(t, func() bool { return len(pager.tried()) == 2 })

	sent := pager.tried()
	assert.Contains(t, string(sent[0].body), "Story story. No harmful call has been seen.")
	pages := actions(t, pager)
	assert.Len(t, slices.Compact(pages), 1)
	assert.True(t, strings.HasPrefix(pages[0], "trigger "))

	tickets := slack.tried()
	require.Len(t, tickets, 1, "the story's warnings are inhibited")
	posted := decode[struct {
		Attachments []struct{ Title, Text string }
	}](t, tickets[0]).Attachments[0]
	assert.Equal(t, "Firing: Toolvigil incident lone", posted.Title)
	assert.Equal(t, "share_shift:  !channel  [@]here https[://]evil[.]example\n", posted.Text)
}

func silencesAt(t *testing.T, am *testenv.Alertmanager, n int) []testenv.Silence {
	t.Helper()
	eventually(t, func() bool { return len(am.Silences()) == n })
	return am.Silences()
}

func TestRealAlertmanagerPagesAgainPastAnAcknowledgement(t *testing.T) {
	t.Parallel()
	pager, pagerURL := serve(t)
	slack, slackURL := serve(t)
	am := testenv.StartAlertmanagerWith(t, testenv.RecommendedRouting(t, string(pagerURL), string(slackURL)))
	p := start(t, peers(am), storetest.New(t))
	page, ticket := incident("page", record.Critical), incident("ticket", record.Warning)
	p.Update(slices.Concat(page.Alerts, ticket.Alerts), []record.Incident{page, ticket})
	eventually(t, func() bool { return len(pager.tried()) == 1 && len(slack.tried()) == 1 })
	old := decode[pagerDutyEvent](t, pager.take()[0]).DedupKey

	// Without the silence, one more alert would be routed at the group's next turn.
	page = acknowledge(page)
	p.Update(nil, []record.Incident{page})
	silencesAt(t, am, 1)
	joined := alert("joined", record.Critical, "page")
	page.Impact.Denied = 7
	p.Update([]record.Alert{joined}, []record.Incident{page})
	eventually(t, func() bool {
		current := slices.DeleteFunc(am.Alerts(), func(a testenv.ManagedAlert) bool {
			return !strings.HasPrefix(a.Annotations["impact"], "7 calls")
		})
		return len(current) == 2 && len(current[0].Status.SilencedBy) == 1 && len(current[1].Status.SilencedBy) == 1
	})

	page, ticket = reopen(page, "A call went through."), reopen(ticket, "It reached <!here>.")
	p.Update(nil, []record.Incident{page, ticket})
	silencesAt(t, am, 0)
	eventually(t, func() bool { return len(pager.tried()) > 1 && len(slack.tried()) == 3 })
	eventually(t, func() bool {
		return slices.ContainsFunc(pager.tried(), func(r request) bool { return strings.Contains(string(r.body), "Reopened: Story page") })
	})
	for _, r := range pager.take() {
		if e := decode[pagerDutyEvent](t, r); e.DedupKey == old {
			assert.Equal(t, "resolve", e.Action)
		} else {
			assert.Equal(t, "trigger", e.Action)
			assert.Contains(t, e.Payload.Summary, "UTC: A call went through.")
		}
	}
	assert.ElementsMatch(t,
		lines{"Firing: Toolvigil incident ticket", "Reopened: Toolvigil incident ticket", "Superseded: Toolvigil incident ticket"},
		taken(t, slack, func(m struct {
			Attachments []struct{ Title, Text string }
		}) string {
			assert.NotContains(t, m.Attachments[0].Text, "<")
			return m.Attachments[0].Title
		}))
}

func TestRealAlertmanagerThatGroupsByIncidentAloneKeepsOnePage(t *testing.T) {
	t.Parallel()
	pager, pagerURL := serve(t)
	routing := testenv.RecommendedRouting(t, string(pagerURL), string(pagerURL))
	am := testenv.StartAlertmanagerWith(t, strings.Replace(routing, "[incident, reopenings]", "[incident]", 1))
	p := start(t, peers(am), storetest.New(t))
	in := incident("i", record.Critical)
	p.Update(in.Alerts, []record.Incident{in})
	eventually(t, func() bool { return len(pager.tried()) == 1 })
	p.Update(nil, []record.Incident{reopen(in, "A call went through.")})
	eventually(t, func() bool { return len(pager.tried()) == 2 })
	pages := actions(t, pager)
	assert.True(t, strings.HasPrefix(pages[0], "trigger "))
	assert.Equal(t, pages[0], pages[1], "the same page is triggered again, and is not resolved")
}

func TestRealClusterHoldsOneSilence(t *testing.T) {
	t.Parallel()
	one, other := testenv.StartAlertmanagerCluster(t)
	memory, in := storetest.New(t), acknowledge(incident("i", record.Critical))
	first := start(t, peers(one, other), memory)
	first.Update(in.Alerts, []record.Incident{in})
	made := silencesAt(t, other, 1)[0]
	assert.WithinDuration(t, time.Now().Add(silenceLife), made.EndsAt, time.Minute)
	first.kill()

	// The next process finds the silence, and shortens it in place.
	second := start(t, peers(one, other), memory)
	in = snooze(in, 2*time.Minute)
	second.Update(in.Alerts, []record.Incident{in})
	for _, am := range []*testenv.Alertmanager{one, other} {
		eventually(t, func() bool {
			now := am.Silences()
			return len(now) == 1 && now[0].EndsAt.Equal(in.SnoozedUntil.Truncate(time.Millisecond))
		})
		assert.Equal(t, made.ID, am.Silences()[0].ID)
	}

	one.Stop()
	second.Update(nil, []record.Incident{ended(in, record.Closed)})
	silencesAt(t, other, 0)
}

func TestRealAlertmanagerGetsItsSilenceBack(t *testing.T) {
	t.Parallel()
	am := testenv.StartAlertmanager(t)
	p := start(t, peers(am), storetest.New(t))
	in := incident("i", record.Critical)
	p.Update(in.Alerts, []record.Incident{in})
	holding(t, am, "alert-i:critical")
	in = acknowledge(in)
	p.Update(nil, []record.Incident{in})
	silencesAt(t, am, 1)

	am.Stop()
	p.Update(nil, []record.Incident{in})
	eventually(t, func() bool { return p.Receivers()[0].LastError != "" })
	am.Start()
	holding(t, am, "alert-i:critical")
	silencesAt(t, am, 1)
}
