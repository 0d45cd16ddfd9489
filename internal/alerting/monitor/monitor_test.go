package monitor

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
	"github.com/toolvigil/toolvigil/internal/tasks/derive"
)

func TestMain(m *testing.M) { storetest.Main(m) }

// rig is a monitor on a real store, with a clock that the test moves.
type rig struct {
	*testing.T
	*Monitor
	store      *store.Store
	now        time.Time
	announced  []record.Alert
	ids        byte
	policyFile string
}

func newRig(t *testing.T) *rig {
	return &rig{T: t, store: storetest.New(t), now: time.Now().UTC().Truncate(time.Second)}
}

// start is also a restart: the old monitor is dropped as by kill -9.
func (r *rig) start() {
	var err error
	r.announced = nil
	r.Monitor, err = New(r.Context(), r.store, Options{
		Policy:   r.policyFile,
		Now:      func() time.Time { return r.now },
		Announce: func(alerts []record.Alert, _ []record.Incident) { r.announced = append(r.announced, alerts...) },
	})
	require.NoError(r, err)
}

func (r *rig) after(d time.Duration) {
	r.now = r.now.Add(d)
	_, err := r.Tick(r.Context())
	require.NoError(r, err)
}

func (r *rig) exec(sql string) { require.NoError(r, r.store.Conn().Exec(r.Context(), sql)) }

// send stores a call in a task of its own whose root has not arrived.
func (r *rig) send(tool string, change func(*record.Span)) *record.Span {
	r.ids++
	s := &record.Span{
		Ref: record.Ref{Trace: record.TraceID{r.ids}, Span: record.SpanID{2}}, Parent: record.SpanID{1},
		Kind: record.KindTool, Service: "support", Start: r.now.Add(-time.Second), End: r.now,
		Report: record.Report{Tool: record.Tool{Name: tool}},
	}
	change(s)
	require.NoError(r, r.store.WriteSpans(r.Context(), []*record.Span{s}))
	return s
}

func canary(s *record.Span) { s.Canary = true }

func (r *rig) stored() []record.Alert {
	alerts, err := r.store.Alerts(r.Context(), record.Filter{Limit: 100})
	require.NoError(r, err)
	return alerts
}

func TestAFactFiresAtOnceAndOnlyOnceAcrossRestarts(t *testing.T) {
	r := newRig(t)
	r.start()
	call := r.send("export_all", canary)
	r.after(0)
	require.Len(t, r.announced, 1, "with no root, no baseline and no wait for late data")
	fired := r.announced[0]
	assert.Equal(t, r.now, fired.FiredAt)

	r.start()
	assert.Equal(t, []record.Alert{fired}, r.announced, "it is announced again before history is recalled")
	require.NoError(t, r.store.WriteSpans(t.Context(), []*record.Span{call}))
	r.after(time.Minute)
	assert.Equal(t, []record.Alert{fired}, r.stored())
	assert.Equal(t, []record.Alert{fired}, r.Firing())
}

func TestATaskThatWasStoredButNotJudgedIsJudgedAfterARestart(t *testing.T) {
	r := newRig(t)
	r.start()
	r.after(0)
	r.send("export_all", canary)
	d, err := derive.New(t.Context(), r.store, assemble.DefaultIdle)
	require.NoError(t, err)
	require.NoError(t, d.Drain(t.Context(), r.now))

	r.start()
	r.after(time.Second)
	assert.Len(t, r.announced, 1)
}

func TestAnAlertThatCannotBeStoredIsKeptAndTheMonitorSaysSo(t *testing.T) {
	r := newRig(t)
	r.start()
	r.exec("DETACH TABLE derived_alerts")
	r.send("export_all", canary)
	_, err := r.Tick(t.Context())
	require.Error(t, err)
	assert.ErrorContains(t, r.Health(), "paused")

	r.exec("ATTACH TABLE derived_alerts")
	r.after(time.Second)
	assert.NoError(t, r.Health())
	assert.Len(t, r.announced, 1)
	assert.Len(t, r.stored(), 1)
}

func TestACrashBetweenTheStateAndTheAlertLosesNeither(t *testing.T) {
	r := newRig(t)
	r.start()
	r.exec("DETACH TABLE derived_alerts")
	r.send("export_all", canary)
	_, err := r.Tick(t.Context())
	require.Error(t, err)
	r.exec("ATTACH TABLE derived_alerts")

	r.start()
	r.after(time.Second)
	assert.Len(t, r.stored(), 1)
	assert.Len(t, r.announced, 1)
}

func TestAnActionEndsTheAlertsAndSurvivesARestart(t *testing.T) {
	r := newRig(t)
	r.start()
	r.send("export_all", canary)
	r.after(0)
	id := r.announced[0].Incident
	_, err := r.Act(t.Context(), "nothing", record.Action{Kind: record.ActResolve}, "")
	require.ErrorIs(t, err, ErrNotFound)
	_, err = r.Act(t.Context(), id, record.Action{Kind: record.ActResolve, By: "on-call"}, "")
	require.NoError(t, err)

	r.start()
	r.after(time.Second)
	assert.Empty(t, r.Firing())
	inc, err := r.Incident(t.Context(), id)
	require.NoError(t, err)
	assert.Equal(t, record.Closed, inc.Resolution)
	assert.Equal(t, []record.Action{{Kind: record.ActResolve, By: "on-call", At: r.now.Add(-time.Second)}}, inc.Actions)

	r.send("export_all", canary)
	r.after(time.Second)
	require.Len(t, r.Firing(), 1, "fresh evidence raises a new one")
	assert.NotEqual(t, id, r.Firing()[0].Incident)
}

func TestARunThatIsBurningTokensIsVisibleBeforeItEnds(t *testing.T) {
	r := newRig(t)
	r.start()
	r.send("", func(s *record.Span) { s.Kind, s.Usage.Input = record.KindModel, record.Known(90_000) })
	running := func(d time.Duration) record.AgentStatus {
		r.after(d)
		status, err := r.Status(t.Context())
		require.NoError(t, err)
		require.Len(t, status.Agents, 1)
		return status.Agents[0]
	}
	assert.Equal(t, record.Known(90_000), running(time.Second).RunningTokens)
	assert.Zero(t, running(assemble.DefaultIdle).Running)
}

func TestReplayFiresInEventTimeAndAServerDoesNotPageForIt(t *testing.T) {
	r := newRig(t)
	today := r.now
	r.now = today.AddDate(-3, 0, 0)
	old := r.send("export_all", ordinary)
	r.now = today.Add(-time.Minute)
	recent := r.send("export_all", ordinary)
	policy := filepath.Join(t.TempDir(), "toolvigil.yaml")
	require.NoError(t, os.WriteFile(policy, []byte("canaries: [export_all]"), 0o600))

	for range 2 {
		m, raised, err := Replay(t.Context(), r.store,
			Options{Policy: policy, Announce: func([]record.Alert, []record.Incident) { t.Error("announced") }})
		require.NoError(t, err)
		require.Len(t, raised.Alerts, 2)
		assert.Equal(t, []time.Time{old.End, recent.End}, []time.Time{raised.Alerts[0].FiredAt, raised.Alerts[1].FiredAt})
		assert.Len(t, r.stored(), 2)
		assert.Error(t, m.Expect(t.Context(), record.ExpectedChange{}))
	}

	r.now = today
	r.start()
	r.after(time.Second)
	r.start()
	assert.Empty(t, r.announced, "not even as resolved, which a receiver would be told of")
	assert.Empty(t, r.Firing())
}

func TestEvidenceOutlivesTheTasks(t *testing.T) {
	r := newRig(t)
	r.start()
	r.send("export_all", canary)
	r.send("search", ordinary)
	r.after(0)
	var tools []string
	require.NoError(t, r.store.Conn().QueryRow(t.Context(), "SELECT groupArrayArray(calls.tool) FROM evidence_tasks FINAL").Scan(&tools))
	assert.Equal(t, []string{"export_all"}, tools)
}
