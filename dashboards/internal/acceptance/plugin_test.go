package acceptance

import (
	"archive/zip"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grafana/grafana-plugin-sdk-go/backend"
	"github.com/grafana/grafana-plugin-sdk-go/backend/grpcplugin"
	"github.com/grafana/grafana-plugin-sdk-go/data"
	"github.com/grafana/grafana-plugin-sdk-go/genproto/pluginv2"
	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/dashboards/internal/query"
	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// install builds the zip and unpacks it. The front end has its own tests, so
// only its plugin.json is put in, and Node is not needed.
func install(t *testing.T) (executable string) {
	root, dist, plugins := filepath.Join(testenv.Root(), "dashboards"), t.TempDir(), t.TempDir()
	manifest, err := os.ReadFile(filepath.Join(root, "plugin/src/plugin.json"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dist, "plugin.json"), manifest, 0o600))
	build := exec.Command("go", "run", "./cmd/package", "-dist", dist, "-out", t.TempDir(), "-platforms", runtime.GOOS+"/"+runtime.GOARCH)
	build.Dir, build.Stderr = root, os.Stderr
	name, err := build.Output()
	require.NoError(t, err)

	archive, err := zip.OpenReader(strings.TrimSpace(string(name)))
	require.NoError(t, err)
	defer archive.Close()
	require.NoError(t, os.CopyFS(plugins, archive))
	var plugin struct{ ID, Executable string }
	require.NoError(t, json.Unmarshal(manifest, &plugin))
	require.Equal(t, query.PluginID, plugin.ID)
	require.FileExists(t, filepath.Join(plugins, plugin.ID, "plugin.json"))
	return filepath.Join(plugins, plugin.ID, plugin.Executable+"_"+runtime.GOOS+"_"+runtime.GOARCH)
}

// pluginClient is the running back end, and the settings of one data source.
type pluginClient struct {
	data        pluginv2.DataClient
	diagnostics pluginv2.DiagnosticsClient
	context     backend.PluginContext
}

func launchPlugin(t *testing.T) pluginClient {
	host := goplugin.NewClient(&goplugin.ClientConfig{
		Cmd: exec.Command(install(t)),
		HandshakeConfig: goplugin.HandshakeConfig{
			ProtocolVersion: grpcplugin.ProtocolVersion, MagicCookieKey: grpcplugin.MagicCookieKey, MagicCookieValue: grpcplugin.MagicCookieValue,
		},
		VersionedPlugins: map[int]goplugin.PluginSet{
			grpcplugin.ProtocolVersion: {"data": &grpcplugin.DataGRPCPlugin{}, "diagnostics": &grpcplugin.DiagnosticsGRPCPlugin{}},
		},
		AllowedProtocols: []goplugin.Protocol{goplugin.ProtocolGRPC},
		SkipHostEnv:      true,
		Logger:           hclog.NewNullLogger(),
	})
	t.Cleanup(host.Kill)
	connection, err := host.Client()
	require.NoError(t, err)
	queries, err := connection.Dispense("data")
	require.NoError(t, err)
	diagnostics, err := connection.Dispense("diagnostics")
	require.NoError(t, err)
	return pluginClient{data: queries.(pluginv2.DataClient), diagnostics: diagnostics.(pluginv2.DiagnosticsClient)}
}

var settingsVersion atomic.Int64

// at returns the client for a data source that has just been saved with these settings.
func (c pluginClient) at(url, token string) pluginClient {
	c.context = backend.PluginContext{PluginID: query.PluginID, DataSourceInstanceSettings: &backend.DataSourceInstanceSettings{
		UID: "toolvigil", Type: query.PluginID, URL: url, JSONData: []byte("{}"), DecryptedSecureJSONData: map[string]string{"token": token},
		Updated: time.Unix(settingsVersion.Add(1), 0),
	}}
	return c
}

func (c pluginClient) send(t *testing.T, queries ...backend.DataQuery) backend.Responses {
	t.Helper()
	wire, err := c.data.QueryData(t.Context(),
		backend.ToProto().QueryDataRequest(&backend.QueryDataRequest{PluginContext: c.context, Queries: queries}))
	require.NoError(t, err)
	answer, err := backend.FromProto().QueryDataResponse(wire)
	require.NoError(t, err)
	return answer.Responses
}

// query expands variables as src/datasource.ts does.
func (c pluginClient) query(t *testing.T, q target, v values, period backend.TimeRange) data.Frames {
	t.Helper()
	expand := func(entry string) []string {
		name, isVariable := strings.CutPrefix(entry, "$")
		if !isVariable {
			return []string{entry}
		}
		require.Contains(t, v, name, "no such variable")
		if names := listOf(v[name]); names[0] != all {
			return names
		}
		return []string{query.All}
	}
	q = maps.Clone(q)
	for key, value := range q {
		switch value := value.(type) {
		case string:
			q[key] = expand(value)[0]
		case []any:
			var names []string
			for _, entry := range value {
				names = append(names, expand(entry.(string))...)
			}
			q[key] = names
		}
	}
	model, err := json.Marshal(q)
	require.NoError(t, err)
	answer := c.send(t, backend.DataQuery{RefID: "A", JSON: model, TimeRange: period, Interval: step, MaxDataPoints: 800})["A"]
	require.NoError(t, answer.Error, "%s", model)
	for _, frame := range answer.Frames {
		followsContract(t, frame, len(answer.Frames))
	}
	return answer.Frames
}

// followsContract checks a frame against the data plane type that it declares.
func followsContract(t *testing.T, frame *data.Frame, frames int) {
	if frame.Meta == nil || !frame.Meta.Type.IsTimeSeries() && !frame.Meta.Type.IsNumeric() {
		return
	}
	assert.Equal(t, data.FrameTypeVersion{0, 1}, frame.Meta.TypeVersion)
	if len(frame.Fields) == 0 {
		assert.Equal(t, 1, frames, "no data is one frame")
		return
	}
	value := frame.Fields[len(frame.Fields)-1]
	assert.Equal(t, data.FieldTypeNullableFloat64, value.Type())
	assert.NotEmpty(t, value.Config.Unit)
	if frame.Meta.Type == data.FrameTypeTimeSeriesMulti {
		assert.Len(t, frame.Fields, 2)
		assert.Equal(t, data.FieldTypeTime, frame.Fields[0].Type())
	} else {
		assert.Equal(t, data.FrameTypeNumericLong, frame.Meta.Type)
		assert.Equal(t, 1, frames)
	}
}

func testProtocol(t *testing.T, client pluginClient, w *world) {
	good := client.at(w.URL(), readToken)
	ask := func(ref, model string) backend.DataQuery {
		return backend.DataQuery{RefID: ref, JSON: []byte(model), TimeRange: w.period}
	}
	const tasks = `{"queryType": "metric", "metric": "tasks"}`

	t.Run("a failing query leaves its neighbours whole", func(t *testing.T) {
		wrong := map[string]string{
			`{"queryType": "metrics"}`:                                         `unknown queryType "metrics"`,
			`{"queryType": "metric", "metric": "luck"}`:                        `unknown metric "luck"`,
			`{"queryType": "metric", "metric": "tasks", "tools": ["a"]}`:       "cannot be filtered or grouped by tool",
			`{"queryType": "alerts", "agents": "support"}`:                     "the query cannot be read",
			`{"queryType": "alerts", "states": ["fireing"]}`:                   `unknown state "fireing"`,
			`{"queryType": "alerts", "format": "series"}`:                      `has no format "series"`,
			`{"queryType": "alerts", "format": "number", "groupBy": ["luck"]}`: `unknown column "luck"`,
			`{"queryType": "timeline", "tools": ["a", "b"]}`:                   "follows one tool",
		}
		queries := []backend.DataQuery{ask("good", tasks)}
		for model := range wrong {
			queries = append(queries, ask(model, model))
		}
		answers := good.send(t, queries...)
		assert.NoError(t, answers["good"].Error)
		assert.Positive(t, rowsOf(answers["good"].Frames).peak("value"))
		for model, want := range wrong {
			assert.ErrorContains(t, answers[model].Error, want)
			assert.Equal(t, backend.StatusBadRequest, answers[model].Status, model)
			assert.Equal(t, backend.ErrorSourceDownstream, answers[model].ErrorSource, model)
		}
	})

	t.Run("range, interval and maximum points", func(t *testing.T) {
		times := func(interval time.Duration, points int64) (all []time.Time) {
			q := ask("A", tasks)
			q.Interval, q.MaxDataPoints = interval, points
			for _, r := range rowsOf(good.send(t, q)["A"].Frames) {
				all = append(all, time.UnixMilli(r["time"].(int64)))
			}
			require.Greater(t, len(all), 1)
			return all
		}
		fine := times(time.Second, 43200) // As alerting asks.
		assert.Equal(t, time.Minute, fine[1].Sub(fine[0]))
		assert.WithinDuration(t, w.period.From, fine[0], 0)
		assert.WithinDuration(t, w.period.To, fine[len(fine)-1], time.Minute)
		coarse := times(30*time.Minute, 1000)
		assert.Equal(t, 30*time.Minute, coarse[1].Sub(coarse[0]))
		assert.LessOrEqual(t, len(times(time.Second, 7)), 7)
	})

	t.Run("what a limit leaves out is said", func(t *testing.T) {
		for _, model := range []string{`{"queryType": "tools", "limit": 2}`,
			`{"queryType": "metric", "metric": "share", "format": "number", "limit": 2}`} {
			frames := good.send(t, ask("A", model))["A"].Frames
			assert.Len(t, rowsOf(frames), 2)
			assert.Len(t, frames[0].Meta.Notices, 1)
		}
	})

	t.Run("all that the editor offers is answered", func(t *testing.T) {
		try := func(q query.Query) {
			model, err := json.Marshal(q)
			require.NoError(t, err)
			answer := good.send(t, ask("A", string(model)))["A"]
			assert.NoError(t, answer.Error, "%s", model)
			assert.NotEmpty(t, rowsOf(answer.Frames), "%s", model)
		}
		for _, m := range apiclient.Metrics {
			try(query.Query{Kind: query.Metric, Metric: m.Name, GroupBy: []string{"agent"}})
		}
		for _, kind := range query.Kinds[1:] {
			for _, format := range kind.Formats {
				try(query.Query{Kind: kind.Kind, Format: format, GroupBy: kind.Columns, Incident: w.story})
			}
		}
		try(query.Query{Kind: query.Timeline, Tools: []string{simulate.Suspect}})
		try(query.Query{Kind: query.Timeline, Tools: []string{shownTool}})
	})

	t.Run("the health check says what is wrong", func(t *testing.T) {
		serving := func(body string) string {
			other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(body)) }))
			t.Cleanup(other.Close)
			return other.URL
		}
		check := func(c pluginClient) *pluginv2.CheckHealthResponse {
			answer, err := c.diagnostics.CheckHealth(t.Context(),
				&pluginv2.CheckHealthRequest{PluginContext: backend.ToProto().PluginContext(c.context)})
			require.NoError(t, err)
			return answer
		}
		answer := check(good)
		assert.Equal(t, pluginv2.CheckHealthResponse_OK, answer.Status)
		assert.Equal(t, "Connected. Agents seen: 6.", answer.Message)

		unreachable := client.at("http://"+harness.FreeAddr(t), "")
		for want, c := range map[string]pluginClient{
			"has no URL":                      client.at("", ""),
			"must be like http://":            client.at("ftp://"+w.Listen, ""),
			"no answer from Toolvigil":        unreachable,
			"TOOLVIGIL_READ_TOKEN":            client.at(w.URL(), "wrong"),
			"did not answer like Toolvigil's": client.at(serving("<html>"), ""),
			"not like Toolvigil's API":        client.at(serving("{}"), ""),
			"store check fails: disk full":    client.at(serving(`{"parts": [{"name": "store", "problem": "disk full"}]}`), ""),
		} {
			answer := check(c)
			assert.Equal(t, pluginv2.CheckHealthResponse_ERROR, answer.Status, want)
			assert.Contains(t, answer.Message, want)
		}
		failed := unreachable.send(t, ask("A", tasks))["A"]
		assert.Equal(t, backend.StatusBadGateway, failed.Status)
		assert.Equal(t, backend.ErrorSourceDownstream, failed.ErrorSource)
	})
}
