package acceptance

import (
	"crypto/rand"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/grafana/grafana-plugin-sdk-go/backend"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/schemas"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	readToken      = "a-token-for-reading-dashboards"
	readerPassword = "a-password-for-the-reader"

	suspect = simulate.SuspectServer + "/" + simulate.Suspect

	// Names with everything that SQL, Grafana's macros, a URL or HTML could take
	// for its own, and how each must be shown.
	oddAgent, shownAgent             = `o'dd "agent"\`, `o'dd "agent"\`
	oddEnvironment, shownEnvironment = "{stag,ing}", "{stag<U+002C>ing}"
	oddTool                          = "<b>it's</b>, $__timeFilter(x) 100%+&\u200b\\"
	shownTool                        = `odd/<b>it's</b><U+002C> $__timeFilter(x) 100%+&<U+200B>\`
)

// world is a server that has seen the demo's fleet and attack, and one odd agent.
type world struct {
	*harness.Server
	reader string
	period backend.TimeRange
	// story is the id of the staged incident, and odd that of the odd agent's.
	story, odd string
}

func startServer(t *testing.T) *world {
	w := &world{reader: harness.FreeAddr(t)}
	_, port, err := net.SplitHostPort(w.reader)
	require.NoError(t, err)
	w.Server = harness.NewServer(t, "--policy", harness.File(t, "toolvigil.yaml", simulate.Policy), "--reader-port", port, "--webhook",
		harness.NewReceiver(t).URL)
	w.Process = harness.StartWith(t, func(cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, "TOOLVIGIL_READ_TOKEN="+readToken, "TOOLVIGIL_READER_PASSWORD="+readerPassword)
	}, w.Args()...)
	w.Await("/readyz", func() bool {
		status, _, err := harness.Do(http.MethodGet, w.URL()+"/readyz", nil, nil)
		return err == nil && status == http.StatusOK
	})
	return w
}

func (w *world) fill(t *testing.T) {
	// By now every task has closed, so the figures stand still while they are compared.
	end := time.Now().Add(-2 * time.Minute)
	w.Send(simulate.Finished(end))
	w.Send(slices.Values([]ptrace.Traces{oddTraces(t, end)}))

	api, err := apiclient.New(w.URL(), readToken, nil)
	require.NoError(t, err)
	harness.Eventually(t, func(c *assert.CollectT) {
		answer, err := apiclient.Alerts.Call(t.Context(), api, apiclient.AlertsRequest{})
		require.NoError(c, err)
		incidentOf := func(agent, detector string) string {
			i := slices.IndexFunc(answer.Alerts, func(a record.Alert) bool { return a.Agent.Name == agent && a.Detector == detector })
			require.NotEqual(c, -1, i, "%s for %s", detector, agent)
			return answer.Alerts[i].Incident
		}
		incidentOf(simulate.Victim, "share_shift")
		w.story, w.odd = incidentOf(simulate.Victim, "toxic_flow"), incidentOf(oddAgent, "canary")

		// Minutes are rolled up some time after the tasks that the alerts come from.
		ever := apiclient.Range{From: end.Add(-2 * simulate.History), To: time.Now()}
		totals, err := apiclient.Summary.Call(t.Context(), api, ever)
		require.NoError(c, err)
		calls, err := apiclient.TimeSeries.Call(t.Context(), api,
			apiclient.SeriesRequest{Metric: apiclient.MetricInvocations, Range: ever, MaxPoints: 1})
		require.NoError(c, err)
		require.Equal(c, new(float64(totals.Summary.Invocations.N)), calls.Series[0].Overall)
		changes, err := apiclient.Definitions.Call(t.Context(), api, apiclient.DefinitionsRequest{Changed: true})
		require.NoError(c, err)
		require.NotEmpty(c, changes.Definitions)
	})
	now := time.Now()
	w.period = backend.TimeRange{From: now.Add(-3 * time.Hour).Truncate(step), To: now.Truncate(time.Minute).Add(2*time.Minute - time.Second)}
}

// oddTraces also holds what the story lacks: a denial, a budget trip, an error and a span to set aside.
func oddTraces(t *testing.T, end time.Time) ptrace.Traces {
	traces := ptrace.NewTraces()
	resource := traces.ResourceSpans().AppendEmpty()
	require.NoError(t, resource.Resource().Attributes().FromRaw(map[string]any{"service.name": oddAgent,
		"deployment.environment.name": oddEnvironment}))
	spans := resource.ScopeSpans().AppendEmpty().Spans()
	call := func(server, tool string, attributes map[string]any) ptrace.Span {
		s := spans.AppendEmpty()
		var id pcommon.TraceID
		_, _ = rand.Read(id[:]) // It never fails.
		s.SetTraceID(id)
		s.SetSpanID(pcommon.SpanID(id[:8]))
		s.SetName("execute_tool")
		s.SetStartTimestamp(pcommon.NewTimestampFromTime(end.Add(-time.Second)))
		s.SetEndTimestamp(pcommon.NewTimestampFromTime(end))
		attributes["gen_ai.operation.name"], attributes["gen_ai.tool.name"], attributes[schemas.AttrToolServer] = "execute_tool", tool, server
		require.NoError(t, s.Attributes().FromRaw(attributes))
		return s
	}
	call("odd", oddTool, map[string]any{schemas.AttrToolCanary: true})
	call("odd", oddTool, map[string]any{schemas.AttrPolicyDecision: "denied", schemas.AttrPolicyReason: "not allowed"})
	call("odd", oddTool, map[string]any{schemas.AttrBudgetTripped: "run"}).Status().SetCode(ptrace.StatusCodeError)
	call("odd", "unplaced", map[string]any{}).SetTraceID(pcommon.TraceID{})

	nowhere := traces.ResourceSpans().AppendEmpty()
	nowhere.Resource().Attributes().PutStr("service.name", oddAgent)
	spans = nowhere.ScopeSpans().AppendEmpty().Spans()
	call("", "*", map[string]any{})
	return traces
}

// TestGrafana shares one server, because loading it is most of the time.
func TestGrafana(t *testing.T) {
	client := launchPlugin(t)
	w := startServer(t)
	plugin, clickHouse := client.at(w.URL(), readToken), connectSQL(t, w.reader)
	grafanas := func() []*grafana {
		return []*grafana{newGrafana(t, "plugin", plugin, w.period), newGrafana(t, "clickhouse", clickHouse, w.period)}
	}

	w.period = backend.TimeRange{From: time.Now().Add(-time.Hour), To: time.Now()}
	for _, g := range grafanas() {
		t.Run(g.name+"/an empty store is quiet", func(t *testing.T) { testEmpty(t, g) })
	}

	var prometheus string
	t.Run("prometheus/is installed", func(sub *testing.T) { prometheus = startPrometheus(t, sub, w) })
	w.fill(t)
	both := grafanas()
	t.Run("the store has the server's reports", func(t *testing.T) { testReports(t, both[0], both[1]) })
	for _, g := range both {
		t.Run(g.name+"/every query has data that suits its use", func(t *testing.T) { testEveryQuery(t, g, w) })
		t.Run(g.name+"/shows the attack", func(t *testing.T) { testAttack(t, g, w) })
		t.Run(g.name+"/selections and odd names", func(t *testing.T) { testSelections(t, g, w) })
		t.Run(g.name+"/links lead to their subject", func(t *testing.T) { testLinks(t, g, w) })
		t.Run(g.name+"/alert rules", func(t *testing.T) { testRules(t, g, w) })
	}
	t.Run("the two sources agree", func(t *testing.T) { testParity(t, both[0], both[1], w) })
	t.Run("plugin/protocol", func(t *testing.T) { testProtocol(t, client, w) })
	t.Run("clickhouse/reader", func(t *testing.T) { testReader(t, clickHouse) })
	if prometheus != "" {
		t.Run("prometheus/overview", func(t *testing.T) { testPrometheus(t, prometheus) })
	}
}
