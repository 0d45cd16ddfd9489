package e2e

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
)

type healthRule struct {
	Alert, Expr string
	Labels      map[string]string
}

func healthRules(t *testing.T) []healthRule {
	var file struct {
		Groups []struct{ Rules []healthRule }
	}
	require.NoError(t, yaml.Unmarshal([]byte(textOf(t, deployed("prometheus/rules.yml"))), &file))
	require.Len(t, file.Groups, 1)
	require.NotEmpty(t, file.Groups[0].Rules)
	return file.Groups[0].Rules
}

// promQLName is a name with what belongs to it: a list of labels, a function's
// opening bracket, or a selector's matchers.
var promQLName = regexp.MustCompile(`\b(?:(?:by|on) \([^)]*\)|[a-zA-Z_]\w*(?:\(|\{[^}]*\})?)`)

// selectorsIn takes for a metric whatever it does not know to be something else.
func selectorsIn(expr string) []string {
	return slices.DeleteFunc(promQLName.FindAllString(expr, -1), func(name string) bool {
		return strings.Contains(name, "(") || slices.Contains([]string{"and", "unless", "offset", "count", "max", "sum"}, name)
	})
}

// awaitTheRulesSeries runs a real Prometheus, until every selector of the rules selects something.
func awaitTheRulesSeries(t *testing.T, config string) {
	file, addr := harness.File(t, "prometheus.yml", config), harness.FreeAddr(t)
	outputOf(t, installed(t, "promtool", "check", "config", file))
	prometheus := installed(t, "prometheus", "--config.file", file, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", addr)
	require.NoError(t, prometheus.Start())
	t.Cleanup(func() { _ = prometheus.Wait() }) // The end of the test kills it.

	rules := healthRules(t)
	harness.Eventually(t, func(c *assert.CollectT) {
		for _, rule := range rules {
			require.NotEmpty(c, selectorsIn(rule.Expr), rule.Alert)
			for _, selector := range selectorsIn(rule.Expr) {
				answer := harness.Get[struct{ Data struct{ Result []any } }](c, "http://"+addr+"/api/v1/query?query="+url.QueryEscape(selector))
				require.NotEmpty(c, answer.Data.Result, "%s names %s", rule.Alert, selector)
			}
		}
	})
}

func TestHealthRulesFireAndAreRouted(t *testing.T) {
	t.Parallel()
	outputOf(t, installed(t, "promtool", "check", "rules", "--lint-fatal", deployed("prometheus/rules.yml")))
	outputOf(t, installed(t, "promtool", "test", "rules", deployed("prometheus/rules_test.yml")))
	outputOf(t, installed(t, "amtool", "check-config", deployed("alertmanager.yml")))

	cases, manual := textOf(t, deployed("prometheus/rules_test.yml")), textOf(t, deployed("../docs/operate/deploy.md"))
	for _, rule := range healthRules(t) {
		assert.Contains(t, cases, "- alertname: "+rule.Alert, "no case makes it fire")
		assert.Contains(t, manual, "| `"+rule.Alert+"` | "+rule.Labels["severity"]+" |")
		route := installed(t, "amtool", "config", "routes", "test", "--config.file", deployed("alertmanager.yml"),
			"source="+rule.Labels["source"], "severity="+rule.Labels["severity"])
		want := map[string]string{"critical": "toolvigil-pages\n", "warning": "toolvigil-tickets\n"}
		assert.Equal(t, want[rule.Labels["severity"]], outputOf(t, route), rule.Alert)
	}
}
