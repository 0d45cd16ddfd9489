package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/config/configopaque"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func TestMain(m *testing.M) { storetest.Main(m) }

const (
	console    = "http://console.test"
	routingKey = "0123456789abcdef0123456789abcdef"
)

// A service stands in for the far end of one receiver, and records what it accepts.
type service struct {
	mu       sync.Mutex
	answer   func(w http.ResponseWriter, r request)
	attempts []request
	accepted []request
}

type request struct {
	*http.Request
	at   time.Time
	body []byte
}

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	req := request{r, time.Now(), body}
	s.mu.Lock()
	s.attempts = append(s.attempts, req)
	answer := s.answer
	s.mu.Unlock()

	reply := httptest.NewRecorder()
	if answer != nil {
		answer(reply, req)
	}
	if reply.Code == http.StatusOK && r.Context().Err() == nil {
		s.mu.Lock()
		s.accepted = append(s.accepted, req)
		s.mu.Unlock()
	}
	for name, values := range reply.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Bytes())
}

func (s *service) answers(f func(http.ResponseWriter, request)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer = f
}

func (s *service) fails(code int) {
	s.answers(func(w http.ResponseWriter, _ request) { w.WriteHeader(code) })
}

func (s *service) recovers() { s.answers(nil) }

func (s *service) tried() []request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.attempts)
}

// take returns the requests accepted since it was last called.
func (s *service) take() []request {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.accepted
	s.accepted = nil
	return taken
}

// taken decodes each of those requests and describes it in a line.
func taken[T any](t testing.TB, s *service, describe func(T) string) []string {
	t.Helper()
	var lines []string
	for _, r := range s.take() {
		lines = append(lines, describe(decode[T](t, r)))
	}
	return lines
}

func decode[T any](t testing.TB, r request) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal(r.body, &value))
	return value
}

type hookEvent struct {
	Type string
	Data struct {
		webhookIncident
		Incidents []webhookBrief
	}
}

func headings(t testing.TB, s *service) []string {
	return taken(t, s, func(m slackMessage) string { return m.Blocks[0].Text["text"].(string) })
}

func actions(t testing.TB, s *service) []string {
	return taken(t, s, func(e pagerDutyEvent) string { return e.Action + " " + e.DedupKey })
}

func events(t testing.TB, s *service) []string {
	return taken(t, s, func(e hookEvent) string { return e.Type + " " + e.Data.ID })
}

// A fixture is a Notifier with one receiver of each kind and two peers, in simulated time.
type fixture struct {
	*Notifier
	slack, pager, hook, peer, otherPeer, beat service
	// silences takes both peers' requests about them, which kept answers.
	silences service
	kept     silenceStore
}

// RoundTrip serves requests in memory: a socket would stop the simulated clock.
func (s *fixture) RoundTrip(r *http.Request) (*http.Response, error) {
	to := map[string]*service{
		"slack.test": &s.slack, "pager.test": &s.pager, "hook.test": &s.hook,
		"peer.test": &s.peer, "other-peer.test": &s.otherPeer, "beat.test": &s.beat,
	}[r.URL.Host]
	if strings.Contains(r.URL.Path, "/silence") {
		to = &s.silences
	}
	if r.Body == nil {
		r.Body = http.NoBody
	}
	w := httptest.NewRecorder()
	to.ServeHTTP(w, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return w.Result(), nil
}

func simulate(t *testing.T, test func(t *testing.T, s *fixture)) {
	simulateWith(t, func(*Config, *Options) {}, test)
}

func simulateWith(t *testing.T, adjust func(*Config, *Options), test func(t *testing.T, s *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		cfg := Config{
			Alertmanager: []AlertmanagerConfig{{URL: "http://peer.test"}, {URL: "http://other-peer.test"}},
			Slack:        []SlackConfig{{URL: "http://slack.test/services/T0/B0/slacktoken"}},
			PagerDuty:    []PagerDutyConfig{{URL: "http://pager.test", RoutingKey: routingKey}},
			Webhook:      []WebhookConfig{{URL: "http://hook.test", Secret: "a key"}},
		}
		opts := Options{ExternalURL: console + "/"}
		adjust(&cfg, &opts)
		n, err := New(t.Context(), cfg, opts)
		require.NoError(t, err)
		s := &fixture{Notifier: n}
		s.silences.answers(s.kept.serve)
		n.client.Transport = s
		run(t, n)
		pass(time.Second)
		test(t, s)
	})
}

// run starts a Notifier, and returns a function that stops it.
func run(t testing.TB, n *Notifier) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { n.Run(ctx) })
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return stop
}

// updateIncidents passes incidents on, and lets the receivers do all that takes no time.
func (s *fixture) updateIncidents(incidents ...record.Incident) {
	s.Update(nil, incidents)
	synctest.Wait()
}

func (s *fixture) fire(alerts ...record.Alert) {
	s.Update(alerts, nil)
	synctest.Wait()
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func healthOf(n *Notifier, name string) apiclient.Receiver {
	all := n.Receivers()
	return all[slices.IndexFunc(all, func(h apiclient.Receiver) bool { return h.Receiver == name })]
}

// serve puts a service on a real loopback port.
func serve(t testing.TB) (*service, configopaque.String) {
	s := &service{}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	return s, configopaque.String(server.URL)
}

func alert(id string, severity record.Severity, incident string) record.Alert {
	return record.Alert{
		ID: id, Detector: "share_shift", Severity: severity, Incident: incident, FiredAt: time.Now(),
		Agent: record.Agent{Name: "support", Environment: "prod"}, Tool: record.Tool{Server: "crm", Name: "lookup"},
		Summary: "lookup went from 4% to 61% of tasks.",
	}
}

func over(a record.Alert) record.Alert {
	a.ResolvedAt = new(time.Now())
	return a
}

func incident(id string, severity record.Severity) record.Incident {
	a := alert("alert-"+id, severity, id)
	return record.Incident{
		ID: id, Title: "Story " + id, Severity: severity, Status: record.Open, Stage: record.StageAttraction,
		Agents: []record.Agent{a.Agent}, Suspect: a.Tool, OpenedAt: time.Now(), UpdatedAt: time.Now(),
		Firing: 1, AlertCount: 1, Alerts: []record.Alert{a}, Impact: record.Impact{Complete: true},
	}
}

func flood(prefix string, n int, severity record.Severity) []record.Incident {
	all := make([]record.Incident, n)
	for i := range all {
		all[i] = incident(fmt.Sprintf("%s%03d", prefix, i), severity)
	}
	return all
}

func ended(in record.Incident, how record.Resolution) record.Incident {
	in.Status, in.Resolution, in.ResolvedAt, in.Firing = record.Resolved, how, new(time.Now()), 0
	return in
}

func reopen(in record.Incident, why string) record.Incident {
	in.Status, in.SnoozedUntil, in.Resolution, in.ResolvedAt = record.Open, nil, "", nil
	in.Reopenings, in.ReopenedAt, in.ReopenReason = in.Reopenings+1, new(time.Now()), why
	return in
}

func acknowledge(in record.Incident) record.Incident {
	in.Status, in.SnoozedUntil = record.Acknowledged, nil
	in.Actions = append(slices.Clip(in.Actions), record.Action{Kind: record.ActAcknowledge, At: time.Now()})
	return in
}

func snooze(in record.Incident, d time.Duration) record.Incident {
	in.Status, in.SnoozedUntil = record.Snoozed, new(time.Now().Add(d))
	in.Actions = append(slices.Clip(in.Actions), record.Action{Kind: record.ActSnooze, At: time.Now(), Until: in.SnoozedUntil})
	return in
}

func with(in record.Incident, severity record.Severity, status record.IncidentStatus) record.Incident {
	in.Severity, in.Status = severity, status
	return in
}
