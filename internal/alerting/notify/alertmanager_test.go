package notify

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// posts describes each request that a peer accepted, such as "+a:critical -a:warning".
// The number of reopenings follows a slash.
func posts(t testing.TB, s *service) []string {
	t.Helper()
	var all []string
	for _, r := range s.take() {
		var parts []string
		for _, p := range decode[[]postable](t, r) {
			require.False(t, p.EndsAt.Before(p.StartsAt), "Alertmanager would refuse it")
			sign := map[bool]string{true: "+", false: "-"}[p.EndsAt.After(r.at)]
			parts = append(parts, strings.TrimSuffix(sign+p.Labels["alert_id"]+":"+p.Labels["severity"]+"/"+p.Labels[reopeningsLabel], "/"))
		}
		all = append(all, strings.Join(parts, " "))
	}
	return all
}

func TestResendsComeWellInsideValidity(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		a := alert("a", record.Warning, "i")
		s.fire(a, alert("quiet", record.Info, "i"))
		pass(3 * time.Hour)
		sent := s.peer.tried()
		for i, r := range sent[1:] {
			assert.LessOrEqual(t, r.at.Sub(sent[i].at), time.Minute)
			assert.Equal(t, time.Hour, decode[[]postable](t, r)[0].EndsAt.Sub(r.at))
		}
		assert.Equal(t, slices.Repeat(lines{"+a:warning"}, 181), posts(t, &s.peer))
		assert.Len(t, s.otherPeer.take(), 181)

		s.fire(over(a))
		pass(time.Hour)
		assert.Equal(t, lines{"-a:warning"}, posts(t, &s.peer))
	})
}

func TestLabelsIdentifyAndAnnotationsDescribe(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		a := alert("a", record.Warning, "i")
		s.fire(a)
		a.Summary, a.Measure = "lookup went from 4% to 90% of tasks.", &record.Measure{Observed: 0.9}
		s.fire(a)
		sent := s.peer.take()
		require.Len(t, sent, 2, "a change does not wait for the next resend")
		before, after := decode[[]postable](t, sent[0]), decode[[]postable](t, sent[1])
		require.Len(t, after, 1)
		assert.Equal(t, before[0].Labels, after[0].Labels)
		assert.Equal(t, a.Summary, after[0].Annotations["summary"])

		a.Severity = record.Critical
		s.fire(a)
		a.Incident = "j"
		s.fire(a)
		a.Severity = record.Info
		s.fire(a)
		assert.Equal(t, lines{"+a:critical -a:warning", "+a:critical -a:critical", "-a:critical"}, posts(t, &s.peer))
	})
}

func TestFailedRequestMayHaveArrived(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		s.peer.fails(http.StatusGatewayTimeout)
		s.fire(alert("a", record.Warning, "i"))
		s.fire(alert("a", record.Critical, "i"))
		s.peer.recovers()
		pass(time.Second)
		assert.Equal(t, lines{"+a:critical -a:warning"}, posts(t, &s.peer))
	})
}

func TestCorroborationPagesThroughAnExtraAlert(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		in := incident("i", record.Warning)
		s.updateIncidents(in)
		assert.Empty(t, posts(t, &s.peer))

		in.Severity = record.Critical
		s.updateIncidents(in)
		assert.Equal(t, labels{
			"alertname": "incident", "severity": "critical", "environment": "prod",
			"incident": "i", "alert_id": "incident-i", "source": "toolvigil",
		}, decode[[]postable](t, s.peer.take()[0])[0].Labels)
		pass(resendInterval)
		assert.Equal(t, lines{"+incident-i:critical"}, posts(t, &s.peer))

		canary := alert("canary", record.Critical, "i")
		in.Alerts = append(in.Alerts, canary)
		s.Update([]record.Alert{canary}, []record.Incident{in})
		pass(time.Second)
		assert.Equal(t, lines{"+canary:critical -incident-i:critical"}, posts(t, &s.peer))

		// The incident stays critical after that alert, but not by corroboration.
		in.Alerts[1] = over(canary)
		s.Update(in.Alerts[1:], []record.Incident{in})
		pass(time.Hour)
		assert.Equal(t, lines{"-canary:critical"}, posts(t, &s.peer))

		other := with(incident("j", record.Warning), record.Critical, record.Open)
		s.updateIncidents(other)
		s.updateIncidents(ended(other, record.Recovered))
		assert.Equal(t, lines{"+incident-j:critical", "-incident-j:critical"}, posts(t, &s.peer))
	})
}

func TestAlertThatNoPeerHeardIsDeliveredLate(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		s.peer.fails(http.StatusBadGateway)
		s.otherPeer.fails(http.StatusBadGateway)
		a := alert("a", record.Critical, "i")
		s.fire(a)
		pass(10 * time.Minute)
		s.fire(over(a))
		pass(10 * time.Minute)

		s.peer.recovers()
		pass(time.Hour)
		sent := slices.Clone(s.peer.accepted)
		assert.Equal(t, lines{"+a:critical", "-a:critical"}, slices.Compact(posts(t, &s.peer)))
		assert.GreaterOrEqual(t, sent[len(sent)-1].at.Sub(sent[0].at), lateFiringTime)
		assert.NotEmpty(t, decode[[]postable](t, sent[0])[0].Annotations["ended_at"])

		// The cluster has routed it, so the other peer must not.
		s.otherPeer.recovers()
		pass(time.Hour)
		assert.Equal(t, lines{"-a:critical"}, posts(t, &s.otherPeer))
	})
}

func TestManyAlertsGoInBatchesCriticalFirst(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		var alerts []record.Alert
		for i := range 3 * maxBatch {
			alerts = append(alerts, alert(fmt.Sprint("a", i), record.Warning, "i"))
		}
		s.fire(append(alerts, alert("z", record.Critical, "j"))...)
		sent := posts(t, &s.peer)
		require.Len(t, sent, 4)
		assert.True(t, strings.HasPrefix(sent[0], "+z:critical "))
		assert.Equal(t, 3*maxBatch+1, strings.Count(strings.Join(sent, ""), "+"))
	})
}
