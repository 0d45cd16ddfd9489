package notify

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
)

func parse(t *testing.T, text string) (cfg Config) {
	t.Helper()
	retrieved, err := confmap.NewRetrievedFromYAML([]byte(text))
	require.NoError(t, err)
	conf, err := retrieved.AsConf()
	require.NoError(t, err)
	require.NoError(t, conf.Unmarshal(&cfg))
	return cfg
}

func TestEveryKeyIsRead(t *testing.T) {
	cfg := parse(t, `
alertmanager: [{url: "http://a.test/am/", headers: {X-Scope-OrgID: one}}, {url: "http://b.test/api/v2/alerts"}]
slack: [{url: "https://c.test/x", min_severity: info}]
pagerduty: [{routing_key: k, min_severity: warning}, {routing_key: k, url: "https://d.test"}]
webhook: [{url: "https://e.test", secret: whsec_a2V5, min_severity: critical}]
heartbeat: {url: "https://f.test", interval: 30s}`)
	receivers, err := cfg.receivers("", nil)
	require.NoError(t, err)
	var addresses []string
	for _, r := range receivers {
		addresses = append(addresses, r.url.String())
	}
	assert.Equal(t, lines{
		"http://a.test/am/api/v2/alerts", "http://b.test/api/v2/alerts", "https://c.test/x",
		defaultPagerDutyURL, "https://d.test", "https://e.test", "https://f.test",
	}, addresses)
	assert.Equal(t, 30*time.Second, cfg.Heartbeat.Interval)
	assert.NoError(t, Config{}.Validate())
}

func TestValidateQuotesTheKeyAndNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		`alertmanager: [{url: "SECRET:9093"}]`:                                  `"alertmanager[0].url": is not a URL`,
		`alertmanager: [{url: "http://a.test", headers: {X: "SECRET\n"}}]`:      `"alertmanager[0].headers": "X" is not a valid header`,
		`slack: [{url: "http://a.test"}, {url: "http://a.test/%SECRET"}]`:       `"slack[1].url": is not a URL`,
		`slack: [{url: "http://a.test", min_severity: high}]`:                   `"slack[0].min_severity": unknown severity "high"`,
		`slack: [{url: "http://a.test/SECRET"}, {url: "http://a.test/SECRET"}]`: `"slack[1]" repeats "slack[0]"`,
		`pagerduty: [{min_severity: critical}]`:                                 `"pagerduty[0].routing_key": is missing`,
		`webhook: [{url: "http://a.test", secret: "whsec_SECRET!"}]`:            `"webhook[0].secret": what follows whsec_ is not base64`,
		`heartbeat: {interval: 1m}`:                                             `"heartbeat.url": is not a URL`,
		`heartbeat: {url: "http://a.test", interval: 60}`:                       `"heartbeat.interval": 60ns is too short`,
	} {
		err := parse(t, text).Validate()
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "SECRET")
	}
}
