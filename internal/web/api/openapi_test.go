package api

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/alerting/monitor"
	"github.com/toolvigil/toolvigil/internal/alerting/notify"
	"github.com/toolvigil/toolvigil/internal/content/fingerprint"
	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const canaryName = "dump\"\n\u200b{all}"

// pagedServer is a live server on which three agents have called a canary.
func pagedServer(t *testing.T) (http.Handler, []record.Alert) {
	handler, m := serverWith(t)
	require.Len(t, m.Firing(), 3)
	return handler, m.Firing()
}

// serverWith is pagedServer with further spans.
func serverWith(t *testing.T, spans ...*record.Span) (http.Handler, *monitor.Monitor) {
	s, ctx := storetest.New(t), t.Context()
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", "close") }))
	t.Cleanup(receiver.Close)
	var config notify.Config
	require.NoError(t, json.Unmarshal([]byte(`{"Webhook": [{"URL": "`+receiver.URL+`"}]}`), &config))
	notifier, err := notify.New(ctx, config, notify.Options{})
	require.NoError(t, err)
	m, err := monitor.New(ctx, s, monitor.Options{})
	require.NoError(t, err)

	then := time.Now().Add(-3 * time.Minute)
	for i, agent := range []string{"a", "b", "c\u202e"} {
		spans = append(spans, &record.Span{
			Ref: record.Ref{Trace: record.TraceID{byte(i + 1)}, Span: record.SpanID{1}}, Kind: record.KindTool, Service: agent,
			Start: then, End: then, TaskID: "task-" + agent, Success: record.Yes,
			Report: record.Report{Tool: record.Tool{Name: canaryName}, Canary: true, Hits: record.Known(1), Destinations: []string{"out.example"}},
		})
	}
	require.NoError(t, s.WriteSpans(ctx, spans))
	_, err = m.Tick(ctx)
	require.NoError(t, err)
	key, err := fingerprint.Create(filepath.Join(t.TempDir(), "key"))
	require.NoError(t, err)
	return New(Options{Store: s, Monitor: m, Notifier: notifier, Key: key}), m
}

func fetch(handler http.Handler, method, target, body string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, httptest.NewRequest(method, "http://localhost"+target, strings.NewReader(body)))
	return recorder
}

type content struct {
	Content map[string]struct{ Schema *jsonschema.Schema }
}

func (c content) check(t *testing.T, text string) {
	t.Helper()
	schema, err := c.Content["application/json"].Schema.Resolve(nil)
	require.NoError(t, err)
	var value any
	require.NoError(t, json.Unmarshal([]byte(text), &value))
	assert.NoError(t, schema.Validate(value), text)
}

func TestEveryRouteAnswersAsTheOpenAPIDocumentSays(t *testing.T) {
	handler, m := serverWith(t, &record.Span{
		Ref: record.Ref{Trace: record.TraceID{9}, Span: record.SpanID{1}}, Kind: record.KindTool, Service: "d", Start: time.Now(),
		End:    time.Now(),
		Report: record.Report{Tool: record.Tool{Name: "read"}, Digest: "new", PinnedDigest: "approved"},
	})
	drift := slices.IndexFunc(m.Firing(), func(a record.Alert) bool { return a.Detector == "definition_drift" })
	_, err := m.Accept(t.Context(), m.Firing()[drift].ID, record.Action{By: "on-call"}, "")
	require.NoError(t, err)
	alerts := m.Firing()
	var document struct {
		Paths map[string]map[string]struct {
			RequestBody content
			Responses   map[string]content
		}
	}
	require.NoError(t, json.Unmarshal(fetch(handler, "GET", "/api/v1/openapi.json", "").Body.Bytes(), &document))
	manual, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "reference", "api.md"))
	require.NoError(t, err)

	block, err := apiclient.PlaceBlock.Call(t.Context(), apiclient.Local(handler),
		apiclient.PlaceBlockRequest{Target: record.Target{Tool: canaryName}, Reason: "test", By: "on-call"})
	require.NoError(t, err)

	// A route that needs no parameters needs no example.
	incident := alerts[0].Incident
	examples := map[string]struct{ id, query, body string }{
		"GET /api/v1/incidents/{id}":            {id: incident},
		"GET /api/v1/timeline":                  {query: "incident=" + incident},
		"GET /api/v1/task":                      {query: "id=task-a"},
		"GET /api/v1/blast-radius":              {query: "tool=dump"},
		"GET /api/v1/series":                    {query: "metric=share"},
		"GET /api/v1/blocks/{id}":               {id: block.ID},
		"GET /api/v1/block-preview":             {query: "destination=out.example"},
		"POST /api/v1/blocks":                   {body: `{"server": "kb", "reason": "rug pull", "by": "on-call", "seconds": 60}`},
		"POST /api/v1/guards/sync":              {body: `{"id": "g", "agent": "a"}`},
		"POST /api/v1/unblock":                  {body: `{"server": "kb", "by": "on-call"}`},
		"POST /api/v1/lookup":                   {body: `{"value": "out.example"}`},
		"POST /api/v1/incidents/{id}/actions":   {id: incident, body: `{"kind": "acknowledge", "by": "on-call"}`},
		"POST /api/v1/alerts/{id}/accept":       {id: alerts[0].ID, body: `{"by": "on-call"}`},
		"POST /api/v1/exceptions/{id}/withdraw": {id: m.Exceptions()[0].ID, body: `{"by": "on-call"}`},
		"POST /api/v1/expected-changes":         {body: `{"agent": "a", "reason": "new prompt"}`},
	}
	routes := new(server).routes()
	require.NotEmpty(t, routes)
	for _, r := range routes {
		name := r.Method + " " + r.Path
		t.Run(name, func(t *testing.T) {
			assert.Contains(t, string(manual), "`"+name+"`", "docs/api.md lists every route")
			operation, example := document.Paths[r.Path][strings.ToLower(r.Method)], examples[name]
			if example.body != "" {
				operation.RequestBody.check(t, example.body)
			}
			target := strings.Replace(r.Path, "{id}", example.id, 1) + "?" + example.query
			response := fetch(handler, r.Method, target, example.body)
			require.Equal(t, http.StatusOK, response.Code, response.Body.String())
			operation.Responses["200"].check(t, response.Body.String())
			_, documented := document.Paths[r.Path+"/export/{format}"]
			file := fetch(handler, r.Method, r.Path+"/export/csv?"+example.query, "")
			assert.Equal(t, documented, file.Code == http.StatusOK, "whether it also comes as a file")

			response = fetch(handler, r.Method, target+"&misspelt=1", example.body)
			assert.Equal(t, http.StatusBadRequest, response.Code)
			operation.Responses["default"].check(t, response.Body.String())
		})
	}
}

func TestListsPageAndBadRequestsSayWhy(t *testing.T) {
	handler, alerts := pagedServer(t)
	var ids []string
	request := apiclient.AlertsRequest{}
	for request.Limit = 2; ; {
		page, err := apiclient.Alerts.Call(t.Context(), apiclient.Local(handler), request)
		require.NoError(t, err)
		for _, a := range page.Alerts {
			ids = append(ids, a.ID)
		}
		if request.Cursor = page.Next; page.Next == "" {
			break
		}
	}
	assert.ElementsMatch(t, []string{alerts[0].ID, alerts[1].ID, alerts[2].ID}, ids)

	for target, want := range map[string]string{
		"/api/v1/summary?from=yesterday":                                    "RFC 3339",
		"/api/v1/summary?from=2026-01-02T00:00:00Z&to=2026-01-01T00:00:00Z": "after",
		"/api/v1/alerts?limit=99999":                                        "at most",
		"/api/v1/alerts?limit=-1":                                           "not negative",
		"/api/v1/alerts?cursor=x":                                           "cursor",
		"/api/v1/alerts?severity=loud":                                      "critical",
		"/api/v1/alerts?detector=canaries":                                  "canary",
		"/api/v1/incidents/none":                                            "not found",
		"/api/v2/alerts":                                                    "openapi.json",
	} {
		response := fetch(handler, "GET", target, "")
		assert.Equal(t, 4, response.Code/100, target)
		assert.Contains(t, response.Body.String(), want, target)
	}
	assert.Contains(t, fetch(handler, "GET", "/api/v1/summary?from=0001-01-01T00:00:00+02:00&to=9999-01-01T00:00:00Z", "").Body.String(),
		`"tasks":3`)
	assert.Contains(t, fetch(handler, "POST", "/api/v1/incidents/"+alerts[0].Incident+"/actions",
		`{"kind":"note","note":"x"}`).Body.String(), "who is acting")
}

func TestMetricsParseAndKeepNamesAsText(t *testing.T) {
	handler, _ := pagedServer(t)
	response := fetch(handler, "GET", "/metrics", "")
	text := response.Body.String()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	_, err := parser.TextToMetricFamilies(response.Body)
	require.NoError(t, err)
	for _, line := range []string{
		`toolvigil_up{part="store"} 1`,
		`toolvigil_alerts_firing{agent="c<U+202E>",detector="canary",environment="",severity="critical"} 1`,
		`toolvigil_tool_share_ratio{agent="a",environment="",server="",tool="dump\"<U+000A><U+200B>{all}"} 1`,
		`toolvigil_detector_agents{detector="share_shift",state="learning"} 3`,
		`toolvigil_notifications_pending{receiver="webhook[0]"} 0`,
	} {
		assert.Contains(t, text, line)
	}
	assert.Equal(t, http.StatusOK, fetch(handler, "GET", "/readyz", "").Code)
}

func TestAPreviewCountsWhatABlockWouldStopAndTheIncidentSaysWhoEnforcesIt(t *testing.T) {
	handler, alerts := pagedServer(t)
	client, ctx := apiclient.Local(handler), t.Context()
	for target, want := range map[record.Target]uint64{
		{Tool: canaryName}: 3, {Tool: canaryName, Agent: "a"}: 1, {Destination: "*.example"}: 3, {Destination: "t.example"}: 0, {Server: "x"}: 0,
	} {
		preview, err := apiclient.PreviewBlock.Call(ctx, client, target)
		require.NoError(t, err)
		assert.Equal(t, []uint64{want, 3}, []uint64{preview.Calls, preview.AllCalls}, "%+v", target)
	}

	block, err := apiclient.PlaceBlock.Call(ctx, client,
		apiclient.PlaceBlockRequest{Target: record.Target{Tool: canaryName}, Reason: "test", By: "on-call"})
	require.NoError(t, err)
	for id, enforcing := range map[string][]string{"quick": {block.ID}, "slow": nil} {
		request := apiclient.SyncRequest{Enforcing: enforcing}
		request.ID, request.Matched = id, enforcing
		given, err := apiclient.SyncGuard.Call(ctx, client, request)
		require.NoError(t, err)
		assert.Equal(t, []record.Block{block}, given.Blocks)
	}
	inc, err := apiclient.Incident.Call(ctx, client, apiclient.ByID{ID: alerts[0].Incident})
	require.NoError(t, err)
	require.Len(t, inc.Blocks, 1)
	assert.Equal(t, []int{1, 1, 3}, []int{inc.Blocks[0].Enforcing, len(inc.Blocks[0].Absent), len(inc.Blocks[0].Unguarded)})
	assert.Equal(t, record.ActBlock, inc.Incident.Actions[0].Kind)
}
