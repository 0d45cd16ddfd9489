package acceptance

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/grafana/grafana-plugin-sdk-go/backend"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

// startPrometheus has a real Prometheus scrape the server until owner ends. If none is installed, only t is skipped.
func startPrometheus(owner, t *testing.T, w *world) (addr string) {
	program := testenv.Program(t, "prometheus")
	config := harness.File(owner, "prometheus.yml", fmt.Sprintf(`
scrape_configs:
  - job_name: toolvigil
    scrape_interval: 5s
    authorization: {credentials: %s}
    static_configs: [{targets: [%q]}]
`, readToken, w.Listen))
	addr = harness.FreeAddr(t)
	cmd := exec.Command(program, "--config.file", config, "--storage.tsdb.path", owner.TempDir(), "--web.listen-address", addr)
	require.NoError(t, cmd.Start())
	owner.Cleanup(func() {
		assert.NoError(owner, cmd.Process.Kill())
		_ = cmd.Wait() // It reports the kill.
	})
	return addr
}

func testPrometheus(t *testing.T, addr string) {
	overview := newGrafana(t, "prometheus", nil, backend.TimeRange{}).dashboards["overview"]
	harness.Eventually(t, func(c *assert.CollectT) {
		shown := map[string]rows{}
		for _, p := range overview.Panels {
			promQL := strings.ReplaceAll(p.Targets[0]["expr"].(string), "$__rate_interval", "10m")
			status, body, err := harness.Do(http.MethodGet, "http://"+addr+"/api/v1/query?query="+url.QueryEscape(promQL), nil, nil)
			require.NoError(c, err)
			require.Equal(c, http.StatusOK, status, "%s: %s", p.Title, body)
			var answer struct {
				Data struct {
					Result []struct {
						Metric row
						Value  [2]any
					}
				}
			}
			require.NoError(c, json.Unmarshal(body, &answer))
			for _, sample := range answer.Data.Result {
				sample.Metric["value"], err = strconv.ParseFloat(sample.Value[1].(string), 64)
				require.NoError(c, err)
				shown[p.Title] = append(shown[p.Title], sample.Metric)
			}
			assert.NotEmpty(c, shown[p.Title], p.Title)
			assert.True(c, p.Type != "stat" || len(shown[p.Title]) == 1, p.Title)
		}
		assert.Positive(c, shown["Critical alerts"].peak("value"))
		assert.Contains(c, shown["Firing alerts"].where("agent", simulate.Victim).texts("detector"), "toxic_flow")
		assert.Greater(c, shown["Sanitiser hit rate"].where("tool", simulate.Suspect).peak("value"), 0.5)
		assert.Zero(c, shown["Toolvigil's own faults"].peak("value"))
	})
}
