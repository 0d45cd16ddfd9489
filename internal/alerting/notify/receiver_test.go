package notify

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/config/configopaque"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func TestRetriesBackOffAndLogOnce(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	simulateWith(t, func(_ *Config, o *Options) { o.Logger = zap.New(core) }, func(t *testing.T, s *fixture) {
		s.hook.fails(http.StatusBadGateway)
		in := incident("a", record.Critical)
		for range 600 { // Updates do not cut a pause short.
			s.updateIncidents(in)
			pass(time.Second)
		}
		tried := s.hook.tried()
		assert.Less(t, tried[1].at.Sub(tried[0].at), time.Second)
		assert.InDelta(t, 45, len(tried), 10)
		assert.Equal(t, apiclient.Receiver{Receiver: "webhook[0]", Pending: 1, Failures: uint64(len(tried)), LastError: "HTTP 502 Bad Gateway"},
			healthOf(s.Notifier, "webhook[0]"))

		s.directRecover()
		last := s.hook.take()[0]
		assert.Equal(t, tried[0].Header.Get("webhook-id"), last.Header.Get("webhook-id"))
		assert.Equal(t, fmt.Sprint(last.at.Unix()), last.Header.Get("webhook-timestamp"))
		assert.Equal(t, 2, logs.Len(), "one line for the outage and one for its end")
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	for name, c := range map[string]struct {
		header func() string
		wait   time.Duration
	}{
		"seconds": {func() string { return "120" }, 2 * time.Minute},
		"date":    {func() string { return time.Now().Add(2 * time.Minute).UTC().Format(http.TimeFormat) }, 2 * time.Minute},
		"absurd":  {func() string { return "99999999999999" }, maxRetryAfter},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *fixture) {
				s.slack.answers(func(w http.ResponseWriter, _ request) {
					w.Header().Set("Retry-After", c.header())
					w.WriteHeader(http.StatusTooManyRequests)
				})
				s.updateIncidents(incident("a", record.Warning))
				s.slack.recovers()
				s.updateIncidents(incident("b", record.Critical))
				pass(c.wait - time.Second)
				assert.Len(t, s.slack.tried(), 1)
				pass(time.Second)
				assert.Len(t, s.slack.take(), 2)
			})
		})
	}
}

func TestRefusalIsShownAndBlocksNothing(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		s.pager.answers(func(w http.ResponseWriter, r request) {
			if bytes.Contains(r.body, []byte("toolvigil/bad")) {
				http.Error(w, "invalid event for "+routingKey, http.StatusBadRequest)
			}
		})
		s.updateIncidents(incident("bad", record.Critical), incident("good", record.Critical))
		pass(time.Second)
		assert.Equal(t, lines{"trigger toolvigil/good"}, actions(t, &s.pager))

		pass(time.Hour)
		h := healthOf(s.Notifier, "pagerduty[0]")
		assert.Equal(t, "HTTP 400 Bad Request: invalid event for ***", h.LastError)
		assert.Equal(t, 1, h.Pending)
		assert.LessOrEqual(t, h.Failures, uint64(10))

		s.pager.recovers()
		pass(2 * maxHold)
		assert.Equal(t, lines{"trigger toolvigil/bad"}, actions(t, &s.pager))
		assert.Empty(t, healthOf(s.Notifier, "pagerduty[0]").LastError)
	})
}

func TestHungReceiverDelaysNoOther(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		s.slack.answers(func(_ http.ResponseWriter, r request) { <-r.Context().Done() })
		start := time.Now()
		s.updateIncidents(incident("a", record.Critical))
		s.updateIncidents(incident("b", record.Critical))
		assert.Equal(t, lines{"incident.opened a", "incident.opened b"}, events(t, &s.hook))
		assert.Equal(t, start, time.Now())

		s.slack.recovers()
		pass(requestTimeout + time.Second)
		assert.Len(t, s.slack.take(), 2)
	})
}

func TestHeartbeatVouchesOnlyForHealth(t *testing.T) {
	var sick atomic.Bool
	simulateWith(t, func(c *Config, o *Options) {
		c.Heartbeat.URL, o.Healthy = "http://beat.test/ping", func() bool { return !sick.Load() }
	}, func(t *testing.T, s *fixture) {
		pass(5 * time.Minute)
		beats := s.beat.take()
		assert.Len(t, beats, 6)
		assert.Equal(t, http.MethodGet, beats[0].Method)

		// Nor does the retry of a failed beat vouch for it.
		s.beat.fails(http.StatusBadGateway)
		pass(time.Minute)
		sick.Store(true)
		s.beat.recovers()
		s.Test(t.Context())
		pass(time.Hour)
		assert.Empty(t, s.beat.take())

		sick.Store(false)
		pass(healthPoll)
		assert.Len(t, s.beat.take(), 1)
	})
}

func TestTestAlertGoesEverywhereAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		hang := func(_ http.ResponseWriter, r request) { <-r.Context().Done() }
		s.peer.answers(hang)
		s.otherPeer.answers(hang)
		start := time.Now()
		results := s.Test(t.Context())
		assert.Equal(t, requestTimeout, time.Since(start))

		require.Len(t, results, 5)
		assert.Contains(t, results[0].Error, "deadline exceeded")
		assert.Equal(t, []apiclient.Delivery{{Receiver: "slack[0]"}, {Receiver: "pagerduty[0]"}, {Receiver: "webhook[0]"}}, results[2:])
		for _, to := range []*service{&s.slack, &s.pager, &s.hook, &s.peer} {
			require.Len(t, to.tried(), 1)
			assert.Contains(t, string(to.tried()[0].body), testTitle)
		}
	})
}

func TestErrorsHoldNoSecretAndRedirectsAreNotFollowed(t *testing.T) {
	elsewhere, elsewhereURL := serve(t)
	moved, movedURL := serve(t)
	moved.answers(func(w http.ResponseWriter, r request) {
		http.Redirect(w, r.Request, string(elsewhereURL)+r.URL.Path, http.StatusTemporaryRedirect)
	})
	echo, echoURL := serve(t)
	echo.answers(func(w http.ResponseWriter, r request) {
		http.Error(w, "\x1b[2Jno "+r.RequestURI+" for "+r.Header.Get("Authorization"), http.StatusNotFound)
	})
	// This one hangs up without an answer.
	rude := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer rude.Close()

	const path = "/hooks/SECRET-path?token=SECRET%2Bquery"
	n, err := New(t.Context(), Config{
		Alertmanager: []AlertmanagerConfig{{URL: echoURL, Headers: map[string]configopaque.String{"Authorization": "Bearer SECRET-token"}}},
		Slack:        []SlackConfig{{URL: movedURL + path}, {URL: configopaque.String(rude.URL + path)}},
		Webhook:      []WebhookConfig{{URL: configopaque.String(strings.Replace(string(echoURL), "//", "//me:SECRET@", 1) + path)}},
	}, Options{})
	require.NoError(t, err)

	assert.Equal(t, []apiclient.Delivery{
		{Receiver: "alertmanager[0]", Error: "HTTP 404 Not Found: <U+001B>[2Jno /api/v2/alerts for *** *** (check the URL)"},
		{Receiver: "slack[0]", Error: "HTTP 307 Temporary Redirect (redirects are not followed: configure the final URL)"},
		{Receiver: "slack[1]", Error: "EOF"},
		{Receiver: "webhook[0]", Error: "HTTP 404 Not Found: <U+001B>[2Jno /hooks/***?token=*** for Basic *** (check the URL)"},
	}, n.Test(t.Context()))
	assert.Empty(t, elsewhere.tried())
}

// BenchmarkUpdateToWebhook times a new incident from Update to its arrival over loopback HTTP.
func BenchmarkUpdateToWebhook(b *testing.B) {
	hook, address := serve(b)
	arrived := make(chan struct{})
	hook.answers(func(http.ResponseWriter, request) { arrived <- struct{}{} })
	n, err := New(b.Context(), Config{Webhook: []WebhookConfig{{URL: address, Secret: "a key"}}}, Options{})
	require.NoError(b, err)
	run(b, n)
	for i := 0; b.Loop(); i++ {
		n.Update(nil, []record.Incident{incident(fmt.Sprint(i), record.Critical)})
		<-arrived
	}
}
