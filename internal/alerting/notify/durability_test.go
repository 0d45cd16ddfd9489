package notify

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A line is one process's connection to the real store. It can be cut, or made to hang.
type line struct {
	Memory
	cut, hung atomic.Bool
}

func (l *line) SaveState(ctx context.Context, name string, value any) error {
	if l.hung.Load() {
		<-ctx.Done()
	}
	if l.cut.Load() || l.hung.Load() {
		return errors.New("the store is out of reach")
	}
	return l.Memory.SaveState(ctx, name, value)
}

// A process is one life of a Notifier, in real time.
type process struct {
	*Notifier
	line *line
	stop func()
}

func start(t *testing.T, cfg Config, memory Memory) process {
	t.Helper()
	l := &line{Memory: memory}
	n, err := New(t.Context(), cfg, Options{Memory: l, ExternalURL: console})
	require.NoError(t, err)
	return process{n, l, run(t, n)}
}

// kill stops the process with no chance to save anything more, as kill -9 does.
func (p process) kill() {
	p.line.cut.Store(true)
	p.line.hung.Store(false)
	p.stop()
}

// delivers waits until each receiver has had that many requests accepted, and is owed nothing.
func (p process) delivers(t *testing.T, counts ...uint64) {
	t.Helper()
	eventually(t, func() bool {
		for i, h := range p.Receivers() {
			if h.Delivered < counts[i] || h.Pending > 0 {
				return false
			}
		}
		return true
	})
}

// saved waits until the store holds a ledger of the first receiver that passes the check.
func saved[T any](t *testing.T, p process, check func(T) bool) {
	t.Helper()
	eventually(t, func() bool {
		var state T
		found, err := p.line.State(t.Context(), p.receivers[0].stateKey, &state)
		return err == nil && found && check(state)
	})
}

func eventually(t *testing.T, done func() bool) {
	t.Helper()
	require.Eventually(t, done, 30*time.Second, 10*time.Millisecond)
}

func TestCrashRepeatsOnlyTheMessageInFlight(t *testing.T) {
	t.Parallel()
	memory := storetest.New(t)
	hook, address := serve(t)
	cfg := Config{Webhook: []WebhookConfig{{URL: address}}}
	a, b, c := incident("a", record.Critical), incident("b", record.Critical), incident("c", record.Critical)

	first := start(t, cfg, memory)
	hook.answers(func(_ http.ResponseWriter, r request) {
		if len(hook.tried()) == 2 {
			<-r.Context().Done()
		}
	})
	first.Update(nil, []record.Incident{a, b, c})
	eventually(t, func() bool { return len(hook.tried()) == 2 })
	saved(t, first, func(l incidentState) bool { return l.Sent["a"] != nil })
	first.kill()

	second := start(t, cfg, memory)
	second.Update(nil, []record.Incident{a, b, c})
	second.delivers(t, 2)
	assert.Equal(t, lines{"incident.opened a", "incident.opened b", "incident.opened c"}, events(t, hook))
	tried := hook.tried()
	assert.Equal(t, tried[1].Header.Get("webhook-id"), tried[2].Header.Get("webhook-id"), "the repeat can be told for one")
}

func TestCrashDuringAnOutageLosesNothing(t *testing.T) {
	t.Parallel()
	memory := storetest.New(t)
	pager, address := serve(t)
	cfg := Config{PagerDuty: []PagerDutyConfig{{URL: address, RoutingKey: routingKey}}}
	lasting, done := incident("lasting", record.Critical), incident("done", record.Critical)

	first := start(t, cfg, memory)
	first.Update(nil, []record.Incident{lasting, done})
	first.delivers(t, 2)
	pager.take()
	pager.fails(http.StatusServiceUnavailable)
	first.Update(nil, []record.Incident{ended(incident("brief", record.Critical), record.Recovered)})
	saved(t, first, func(l incidentState) bool { return len(l.Unsent) == 1 })
	first.kill()

	// The restart brings no word of "brief", as if it had ended more than a day ago.
	pager.recovers()
	second := start(t, cfg, memory)
	second.delivers(t, 2)
	second.Update(nil, []record.Incident{lasting, ended(done, record.Recovered)})
	second.delivers(t, 3)
	second.stop()
	assert.Equal(t, lines{"trigger toolvigil/brief", "resolve toolvigil/brief", "resolve toolvigil/done"}, actions(t, pager))
}

func TestStoreThatIsDownStopsNoDelivery(t *testing.T) {
	t.Parallel()
	memory := storetest.New(t)
	hook, address := serve(t)
	cfg := Config{Webhook: []WebhookConfig{{URL: address}}}

	hanging := start(t, cfg, memory)
	hanging.line.hung.Store(true)
	hanging.Update(nil, flood("x", 10, record.Critical))
	hanging.delivers(t, 10)
	hanging.kill()
	tried := hook.tried()
	assert.GreaterOrEqual(t, tried[1].at.Sub(tried[0].at), saveWait, "a message first waits for the one before it to be saved")

	failing := start(t, cfg, memory)
	failing.line.cut.Store(true)
	failing.Update(nil, flood("y", 10, record.Critical))
	failing.delivers(t, 10)
	assert.Len(t, hook.take(), 20)

	failing.line.cut.Store(false)
	saved(t, failing, func(l incidentState) bool { return len(l.Sent) == 10 })
}

func TestLedgerFollowsTheAddressNotThePlace(t *testing.T) {
	t.Parallel()
	memory := storetest.New(t)
	old, oldAddress := serve(t)
	added, addedAddress := serve(t)
	a := incident("a", record.Critical)

	first := start(t, Config{Slack: []SlackConfig{{URL: oldAddress}}}, memory)
	first.Update(nil, []record.Incident{a})
	first.delivers(t, 1)
	first.stop()
	a = ended(a, record.Recovered)

	second := start(t, Config{Slack: []SlackConfig{{URL: addedAddress}, {URL: oldAddress}}}, memory)
	second.Update(nil, []record.Incident{a, incident("b", record.Warning)})
	second.delivers(t, 1, 2)
	assert.Equal(t, lines{"New warning incident: Story b"}, headings(t, added))
	assert.Equal(t, lines{"New critical incident: Story a", "New warning incident: Story b", "Resolved, was critical: Story a"},
		headings(t, old))
}

func TestLedgersOfTheFirstReleaseRepeatNothingAndMissNothing(t *testing.T) {
	t.Parallel()
	memory := storetest.New(t)
	pager, pagerURL := serve(t)
	peer, peerURL := serve(t)
	cfg := Config{Alertmanager: []AlertmanagerConfig{{URL: peerURL}}, PagerDuty: []PagerDutyConfig{{URL: pagerURL, RoutingKey: routingKey}}}
	receivers, err := cfg.receivers("", nil)
	require.NoError(t, err)
	for i, state := range []string{
		`{"since": "2026-01-01T00:00:00Z", "alerts": {"alert-a": {"heard": "critical", "sets": [{
			"alertname": "share_shift", "detector": "share_shift", "severity": "critical", "agent": "support", "environment": "prod",
			"server": "crm", "tool": "lookup", "incident": "a", "alert_id": "alert-a", "source": "toolvigil"}]}}}`,
		`{"since": "2026-01-01T00:00:00Z", "unsent": {},
			"told": {"a": {"severity": "critical", "status": "open", "gist": "0", "alerts": 1, "messages": 1, "page": "toolvigil/a"}},
			"pages": {"toolvigil/a": {"at": "2026-01-01T00:00:00Z", "severity": "critical"}}}`,
	} {
		require.NoError(t, memory.SaveState(t.Context(), receivers[i].stateKey, json.RawMessage(state)))
	}

	p, in := start(t, cfg, memory), incident("a", record.Critical)
	p.Update(in.Alerts, []record.Incident{in})
	p.delivers(t, 1, 0)
	assert.Equal(t, lines{"+alert-a:critical"}, posts(t, peer))
	p.Update(nil, []record.Incident{reopen(in, "A call went through.")})
	p.delivers(t, 2, 2)
	assert.Equal(t, lines{"+alert-a:critical/1 -alert-a:critical"}, posts(t, peer))
	assert.Equal(t, lines{"trigger toolvigil/a/2", "resolve toolvigil/a"}, actions(t, pager))
}

func TestAlertThatEndedUnheardOutlivesARestart(t *testing.T) {
	t.Parallel()
	memory := storetest.New(t)
	peer, address := serve(t)
	cfg := Config{Alertmanager: []AlertmanagerConfig{{URL: address}}}
	peer.fails(http.StatusBadGateway)
	first := start(t, cfg, memory)
	first.Update([]record.Alert{over(alert("brief", record.Critical, "i"))}, nil)
	saved(t, first, func(l peerState) bool { return l.Alerts["brief"] != nil })
	first.kill()

	peer.recovers()
	start(t, cfg, memory).delivers(t, 1)
	assert.Equal(t, "+brief:critical", posts(t, peer)[0])
}
