package e2e

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/schemas"
)

// onCall is a server with every kind of receiver. PagerDuty hears from it twice:
// directly, and through a real Alertmanager with the recommended routing.
type onCall struct {
	*harness.Server
	t                           *testing.T
	slack, hook, direct, routed *harness.Receiver
	manager                     *testenv.Alertmanager
	// paged counts the pages so far.
	paged int
	// ahead is added to the time of each call.
	ahead time.Duration
}

func newOnCall(t *testing.T) *onCall {
	o := &onCall{t: t, slack: harness.NewReceiver(t), hook: harness.NewReceiver(t)}
	o.direct, o.routed = harness.NewReceiver(t), harness.NewReceiver(t)
	o.manager = testenv.StartAlertmanagerWith(t, testenv.RecommendedRouting(t, o.routed.URL, harness.NewReceiver(t).URL))
	o.Server = harness.NewServer(t, "--slack", o.slack.URL, "--webhook", o.hook.URL, "--alertmanager", o.manager.URL)
	o.Configure(map[string]any{
		"extensions::toolvigil_detection::notify::pagerduty": []any{map[string]any{"routing_key": "key", "url": o.direct.URL}},
	})
	o.Start()
	return o
}

// call sends n calls to a canary, from an agent in an environment and for a user.
func (o *onCall) call(n int, environment, user, decision, arguments string) {
	b := newBatch("support")
	b.ResourceSpans().At(0).Resource().Attributes().PutStr("deployment.environment.name", environment)
	for range n {
		span := b.add("execute_tool export_keys", map[string]any{
			"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "export_keys", "gen_ai.tool.call.arguments": arguments,
			"user.id": user, schemas.AttrToolServer: "vault", schemas.AttrToolCanary: true, schemas.AttrPolicyDecision: decision,
		})
		span.SetStartTimestamp(span.StartTimestamp() + pcommon.Timestamp(o.ahead))
		span.SetEndTimestamp(span.EndTimestamp() + pcommon.Timestamp(o.ahead))
	}
	o.Send(b.seq())
}

// rung returns the summary of each page that would ring: the first trigger of each key.
func rung(t require.TestingT, pager *harness.Receiver) (summaries []string) {
	seen := map[string]bool{}
	for _, r := range pager.Requests() {
		var e struct {
			Action  string `json:"event_action"`
			Key     string `json:"dedup_key"`
			Payload struct{ Summary string }
		}
		require.NoError(t, json.Unmarshal(r.Body, &e))
		if e.Action == "trigger" && !seen[e.Key] {
			seen[e.Key], summaries = true, append(summaries, e.Payload.Summary)
		}
	}
	return summaries
}

// pages waits for exactly one more page at every receiver, each holding all the words, and returns its incident.
func (o *onCall) pages(words ...string) record.Incident {
	o.t.Helper()
	o.paged++
	var events []event
	harness.Eventually(o.t, func(c *assert.CollectT) {
		events = pagesIn(eventsAt(c, o.hook))
		require.Len(c, events, o.paged, "webhook")
		require.Len(c, o.slack.Requests(), o.paged, "Slack")
		require.Len(c, rung(c, o.direct), o.paged, "PagerDuty")
		require.Len(c, rung(c, o.routed), o.paged, "Alertmanager")
	}, words)
	last := o.paged - 1
	for _, text := range []string{string(o.slack.Requests()[last].Body), rung(o.t, o.direct)[last], rung(o.t, o.routed)[last]} {
		for _, word := range words {
			assert.Contains(o.t, text, word)
		}
	}
	return events[last].Data
}

// silenced waits until Alertmanager's silences cover exactly the given incidents, as they are now.
func (o *onCall) silenced(incidents ...record.Incident) {
	o.t.Helper()
	var want []string
	for _, in := range incidents {
		want = append(want, in.ID+" "+strings.TrimPrefix(strconv.Itoa(in.Reopenings), "0"))
	}
	harness.Eventually(o.t, func(c *assert.CollectT) {
		var got []string
		for _, s := range o.manager.Silences() {
			got = append(got, s.Matchers[0].Value+" "+s.Matchers[1].Value)
		}
		assert.ElementsMatch(c, want, got)
	})
}

func (o *onCall) act(in record.Incident, kind record.ActionKind) {
	o.t.Helper()
	status, body, err := harness.Do(http.MethodPost, o.URL()+"/api/v1/incidents/"+in.ID+"/actions",
		http.Header{"Content-Type": {"application/json"}}, []byte(`{"kind": "`+kind+`", "by": "ann"}`))
	require.NoError(o.t, err)
	require.Equal(o.t, http.StatusOK, status, "%s", body)
}

// The attack is simulated, and the keys are made up.
func TestNewHarmPagesPastAnAcknowledgement(t *testing.T) {
	t.Parallel()
	const harmless, awsKey = `{"all": true}`, `{"key": "AKIA` + `Q7XW3ZLM5RT2VN4B"}`
	o := newOnCall(t)

	o.call(1, "staging", "tester", "allowed", harmless)
	staging := o.pages("1 call went through", "support (staging)")
	o.act(staging, record.ActAcknowledge)
	o.silenced(staging)

	o.call(5, "prod", "ann", "denied", harmless)
	prod := o.pages("5 calls denied, none seen to go through", "support (prod)")
	require.NotEqual(t, staging.ID, prod.ID)

	o.call(3, "prod", "ann", "allowed", awsKey)
	prod = o.pages("Reopened", "3 calls went through, 5 calls denied", "Rotate: ", "aws")
	o.act(prod, record.ActAcknowledge)
	o.silenced(staging, prod)

	// Neither more of the same nor a restart pages, but Alertmanager shows the new figures.
	o.Stop()
	o.Start()
	o.call(2, "prod", "ann", "allowed", awsKey)
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.True(c, slices.ContainsFunc(o.manager.Alerts(), func(a testenv.ManagedAlert) bool {
			return strings.HasPrefix(a.Annotations["impact"], "5 calls went through") && len(a.Status.SilencedBy) == 1
		}))
	})

	o.call(1, "prod", "ann", "allowed", `{"key": "`+stolenToken+`"}`)
	prod = o.pages("Reopened", "6 calls went through", "github")
	o.silenced(staging)
	o.act(prod, record.ActAcknowledge)
	o.silenced(staging, prod)

	o.call(1, "prod", "bob", "allowed", harmless)
	prod = o.pages("Reopened", "2 users")
	o.act(prod, record.ActAcknowledge)
	o.silenced(staging, prod)

	blocked := harness.Run(t, "block", "--tool", "export_keys", "--server", "vault",
		"--reason", "incident "+prod.ID, "--yes", "--api", o.URL())
	require.Zero(t, blocked.Code, blocked.Stderr)
	o.ahead = blocking.Grace // Until then, guards may not have heard of the block.
	o.call(1, "prod", "bob", "allowed", harmless)
	bypassed := o.pages("Reopened", "got past a block")
	assert.Equal(t, prod.ID, bypassed.ID)
	o.silenced(staging)

	o.act(staging, record.ActResolve)
	o.silenced()
}
