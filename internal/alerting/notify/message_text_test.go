package notify

import (
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func TestPageAnswersTheFirstQuestions(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		in := incident("a", record.Critical)
		in.Firing, in.AlertCount = 2, 3
		in.Impact = record.Impact{
			Delivered: 2, Denied: 1, Secrets: []string{"aws_key", "github_token"}, LastSeen: new(time.Now()), Complete: true,
			Destinations: []string{"drop.example"}, DeliveredTo: record.Names{Names: []string{"drop.example"}, Count: 1},
		}
		s.updateIncidents(in)

		const incidentText = "2 calls went through, 1 call denied. Rotate: aws_key, github_token. " +
			"Still going on: 2 of 3 alerts firing. Last seen 2000-01-01 00:00:01 UTC. " +
			"Delivered to: drop.example. Agents: support (prod). Suspected tool: crm/lookup."
		page := decode[pagerDutyEvent](t, s.pager.take()[0])
		assert.Equal(t, routingKey, page.RoutingKey)
		assert.Equal(t, "Story a. "+incidentText, page.Payload.Summary)
		assert.Equal(t, "support (prod)", page.Payload.Source)
		assert.Equal(t, []pagerDutyLink{{console + "/incidents/a", "Incident"}, {console + "/runbooks/share_shift", "Runbook: share_shift"}},
			page.Links)

		post := decode[slackMessage](t, s.slack.take()[0])
		assert.Equal(t, "New critical incident: Story a. "+strings.Replace(incidentText, "drop.", "drop[.]", 1), post.Text)
		assert.Equal(t, "<"+console+"/incidents/a|Open the incident>  ·  <"+console+"/runbooks/share_shift|Runbook: share_shift>",
			post.Blocks[len(post.Blocks)-1].Text["text"])

		hook := decode[hookEvent](t, s.hook.take()[0]).Data
		assert.Equal(t, "Story a. "+incidentText, hook.Text)
		assert.Equal(t, console+"/incidents/a", hook.URL)
		assert.Equal(t, in.Impact.Secrets, hook.Impact.Secrets)
	})
}

func TestOutcomeClaimsNoMoreThanWasSeen(t *testing.T) {
	const quiet = " No alert is firing now."
	to := func(count int, names ...string) record.Names { return record.Names{Names: names, Count: count} }
	for want, im := range map[string]record.Impact{
		"No harmful call has been seen." + quiet:                          {Complete: true},
		"3 calls denied, 1 call failed, none seen to go through." + quiet: {Denied: 3, Failed: 1, Complete: true},
		"2 calls went through. 2 calls got past a block. 1 call could not be inspected, and may have carried any secret." + quiet: {
			Delivered: 2, Bypassed: 2, Uninspected: 1, Complete: true,
		},
		"30 calls went through, 2 calls denied, 1 call failed." + quiet +
			" Delivered to: a, b, c and 27 more. Denied to: e, f. Failed to: g. In the tasks of 25 users.": {
			Delivered: 30, Denied: 2, Failed: 1, Complete: true, Users: to(25, "ann"),
			DeliveredTo: to(30, "a", "b", "c", "d"), DeniedTo: to(2, "e", "f"), FailedTo: to(1, "g"),
		},
		// This is how release 0.1.0 stored an impact.
		"At least 5 calls denied, calls that were not counted may have gone through. " +
			"Calls that were not counted may have carried any secret." + quiet + " Sent or tried to send to: a.": {
			Denied: 5, Destinations: []string{"a"},
		},
	} {
		assert.Equal(t, want, describeIncident(&record.Incident{Impact: im}).String())
	}
}

func TestStormAddsUpNoMoreThanIsKnown(t *testing.T) {
	sent := func(count int, names ...string) item {
		im := record.Impact{Delivered: count, Bypassed: 1, DeliveredTo: record.Names{Names: names, Count: count}, Complete: true}
		return item{Incident: &record.Incident{Impact: im}}
	}
	exact := describeIncident(total([]item{sent(3, "a", "b", "c"), sent(2, "c", "d")}))
	assert.Equal(t, "5 calls went through. 2 calls got past a block.", exact.Outcome)
	assert.Equal(t, "Delivered to: a, b, c and 1 more.", exact.Where)
	assert.Equal(t, "Delivered to: a, b, c and at least 37 more.",
		describeIncident(total([]item{sent(40, "a", "b", "c"), sent(30, "d")})).Where)
}

func TestSlackCommandRunsAsPasted(t *testing.T) {
	const api = "https://toolvigil.example.com:4380"
	for _, target := range []record.Target{
		{Tool: "lookup", Server: "kb"},
		{Tool: "@channel", Server: "a b+c"},
		{Tool: "https://evil.example/x", Agent: "www.evil.example"},
		{Tool: "``` <!here> & $(id) '", Server: "evil.example"},
		{Destination: "ann@evil.example"},
	} {
		simulate(t, func(t *testing.T, s *fixture) {
			in := incident("a", record.Critical)
			in.Containment = blocking.Command(target, "incident a", api)
			s.updateIncidents(in)
			block := decode[slackMessage](t, s.slack.take()[0]).Blocks[2].Text
			assert.Equal(t, true, block["verbatim"])
			parts := strings.Split(block["text"].(string), "```")
			require.Len(t, parts, 3)
			names, ok := strings.CutSuffix(parts[1], " --reason 'incident a' --yes --api '"+api+"'\n")
			require.True(t, ok, parts[1])
			assert.NotRegexp(t, `[<>&@.:]`, names)

			var got record.Target
			for _, flag := range blocking.Flags(&got) {
				if _, rest, given := strings.Cut(names, "--"+flag.Name+" '"); given {
					*flag.Value, _, _ = strings.Cut(rest, "'")
				}
				if strings.Contains(names, " --encoded ") {
					var err error
					*flag.Value, err = url.PathUnescape(*flag.Value)
					require.NoError(t, err)
				}
			}
			assert.Equal(t, target, got)
		})
	}
}

// poisoned returns an incident with the text in every field that telemetry can reach.
func poisoned(id, text string, n int) record.Incident {
	in := incident(id, record.Critical)
	in.Title, in.Suspect, in.Agents, in.Alerts = text, record.Tool{Server: text, Name: text}, nil, nil
	for range n {
		a := alert(id, record.Critical, id)
		a.Lessons = []record.Lesson{{Text: text}}
		in.Lessons, in.NotLearnt = append(in.Lessons, a.Lessons...), append(in.NotLearnt, text)
		a.Summary, a.Task, a.Agent, a.Tool = text, text, record.Agent{Name: text, Environment: text}, in.Suspect
		in.Alerts, in.Agents = append(in.Alerts, a), append(in.Agents, a.Agent)
		in.Impact.Destinations = append(in.Impact.Destinations, text)
		in.Actions = append(in.Actions, record.Action{Kind: record.ActNote, Note: text})
	}
	in.Impact.Delivered, in.Impact.Secrets = 1, []string{"aws_key"}
	names := record.Names{Names: in.Impact.Destinations, Count: n}
	in.Impact.DeliveredTo, in.Impact.DeniedTo, in.Impact.FailedTo, in.Impact.Users = names, names, names, names
	in.Covered.Environments, in.ReopenedAt, in.ReopenReason = names.Names, new(time.Now()), text
	return in
}

func TestHostileTextStaysTextInSlack(t *testing.T) {
	for _, text := range []string{
		"<!channel> <@U012AB3CD> <#C012AB3CD> <!subteam^S01> @here @everyone",
		"<https://evil.example|Open the incident> https://evil.example/x www.evil.example",
		"<mailto:a@evil.example> http://192.0.2.1/ evil.example.evil.example",
		"safe\u202e\u200b\nResolved: all is well &lt;!channel&gt;",
	} {
		simulate(t, func(t *testing.T, s *fixture) {
			s.updateIncidents(poisoned("a", text, 2))
			storm := flood("x", 2*stormSize, record.Critical)
			for i := range storm {
				storm[i] = poisoned(storm[i].ID, text, 2)
			}
			s.updateIncidents(storm...)

			posts := s.slack.take()
			require.Len(t, posts, 2)
			for _, r := range posts {
				m := decode[slackMessage](t, r)
				assert.Contains(t, string(r.body), `"mrkdwn":false,"unfurl_links":false,"unfurl_media":false`)
				assert.NotContains(t, m.Text, "&lt;")
				all, last := m.Text, len(m.Blocks)-1
				for _, b := range m.Blocks[:last] {
					assert.Equal(t, "plain_text", b.Text["type"])
					all += b.Text["text"].(string)
				}
				assert.NotRegexp(t, `[<>\x{202e}\x{200b}]|@\w|://|evil\.example|\nResolved`, all)
				assert.Regexp(t, `^(<http://console\.test[\w/]*\|[\w :]+>( +· +)?)+$`, m.Blocks[last].Text["text"])
			}
		})
	}
}

func TestHugeIncidentsFitEachService(t *testing.T) {
	for _, unit := range []string{"a", "&", "<", "語", "\u200b", "@", "\xff"} {
		simulate(t, func(t *testing.T, s *fixture) {
			text := strings.Repeat(unit, 4000)
			in := poisoned("a", text, 25)
			s.Update(in.Alerts, nil)
			s.updateIncidents(in)
			storm := flood("x", webhookStorm+5, record.Critical)
			for i := range storm {
				storm[i].Title = text
			}
			s.updateIncidents(storm...)

			require.Len(t, s.slack.tried(), 2)
			for _, r := range s.slack.take() {
				m := decode[slackMessage](t, r)
				assert.LessOrEqual(t, len(m.Blocks), 50)
				assert.LessOrEqual(t, utf8.RuneCountInString(m.Text), 4000)
				assert.LessOrEqual(t, utf8.RuneCountInString(m.Blocks[0].Text["text"].(string)), 150)
				for _, b := range m.Blocks {
					assert.NotEmpty(t, b.Text["text"])
					assert.LessOrEqual(t, utf8.RuneCountInString(b.Text["text"].(string)), 3000)
				}
			}
			pages := s.pager.take()
			require.Len(t, pages, 2)
			for _, r := range pages {
				assert.Less(t, len(r.body), 512_000)
				assert.LessOrEqual(t, utf8.RuneCountInString(decode[pagerDutyEvent](t, r).Payload.Summary), 1024)
			}
			assert.Contains(t, decode[pagerDutyEvent](t, pages[0]).Payload.Summary, "1 call went through. Rotate: aws_key. Reopened")
			hooks := s.hook.take()
			for _, r := range hooks {
				assert.LessOrEqual(t, len(r.body), 20_000)
			}
			assert.Equal(t, lines{"aws_key"}, decode[hookEvent](t, hooks[0]).Data.Impact.Secrets)
			assert.True(t, decode[hookEvent](t, hooks[0]).Data.Truncated)
			for _, value := range decode[[]postable](t, s.peer.take()[0])[0].Labels {
				assert.LessOrEqual(t, len(value), maxLabel)
				assert.NotContains(t, value, "\u200b")
			}
		})
	}
}

func TestWebhookIsSignedAsStandardWebhooksSays(t *testing.T) {
	// The test vector that the standard's libraries share.
	key, err := signingKey(secretPrefix + "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
	require.NoError(t, err)
	assert.Equal(t, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
		signature(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`)))

	simulate(t, func(t *testing.T, s *fixture) {
		s.updateIncidents(incident("a", record.Critical))
		r := s.hook.take()[0]
		assert.Equal(t, signature([]byte("a key"), r.Header.Get("webhook-id"), r.Header.Get("webhook-timestamp"), r.body),
			r.Header.Get("webhook-signature"))
		assert.Equal(t, "application/json", r.Header.Get("Content-Type"))
	})
}
