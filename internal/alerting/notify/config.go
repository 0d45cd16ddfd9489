package notify

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"go.opentelemetry.io/collector/config/configopaque"
	"golang.org/x/net/http/httpguts"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	defaultPagerDutyURL      = "https://events.pagerduty.com/v2/enqueue"
	defaultHeartbeatInterval = time.Minute
	minHeartbeatInterval     = time.Second
	// secretPrefix marks a Standard Webhooks secret, whose remainder is base64.
	secretPrefix = "whsec_"
)

// Config lists the receivers. Its keys are part of the public contract.
type Config struct {
	// Alertmanager lists every peer of one Alertmanager cluster.
	Alertmanager []AlertmanagerConfig `mapstructure:"alertmanager"`
	Slack        []SlackConfig        `mapstructure:"slack"`
	PagerDuty    []PagerDutyConfig    `mapstructure:"pagerduty"`
	Webhook      []WebhookConfig      `mapstructure:"webhook"`
	Heartbeat    HeartbeatConfig      `mapstructure:"heartbeat"`
}

// AlertmanagerConfig is one Alertmanager peer.
type AlertmanagerConfig struct {
	// URL is the peer's base address. It may hold a user and a password.
	URL configopaque.String `mapstructure:"url"`
	// Headers are sent with every request, for a bearer token or a tenant.
	Headers map[string]configopaque.String `mapstructure:"headers"`
}

// SlackConfig is one Slack incoming webhook.
type SlackConfig struct {
	URL configopaque.String `mapstructure:"url"`
	// MinSeverity defaults to warning.
	MinSeverity record.Severity `mapstructure:"min_severity"`
}

// PagerDutyConfig is one Events API v2 integration.
type PagerDutyConfig struct {
	RoutingKey configopaque.String `mapstructure:"routing_key"`
	// URL defaults to the endpoint of PagerDuty's US region.
	URL configopaque.String `mapstructure:"url"`
	// MinSeverity defaults to critical.
	MinSeverity record.Severity `mapstructure:"min_severity"`
}

// WebhookConfig is one endpoint that takes Standard Webhooks.
type WebhookConfig struct {
	URL configopaque.String `mapstructure:"url"`
	// Secret signs each request. It is "whsec_" and a key in base64, or else the key itself.
	Secret configopaque.String `mapstructure:"secret"`
	// MinSeverity defaults to warning.
	MinSeverity record.Severity `mapstructure:"min_severity"`
}

// HeartbeatConfig is a dead-man's switch. It is off without a URL.
type HeartbeatConfig struct {
	URL configopaque.String `mapstructure:"url"`
	// Interval defaults to a minute.
	Interval time.Duration `mapstructure:"interval"`
}

// Validate reports every key that is wrong. It never quotes a secret.
func (c Config) Validate() error {
	_, err := c.receivers(links(""), nil)
	return err
}

// receivers checks the entries and makes a receiver of each.
func (c Config) receivers(to links, healthy func() bool) ([]*receiver, error) {
	var b receiverBuilder
	peers := newCluster()
	for i, e := range c.Alertmanager {
		at := b.endpoint(fmt.Sprintf("alertmanager[%d]", i), e.URL)
		if !strings.HasSuffix(at.url.Path, alertsPath) {
			at.url = at.url.JoinPath(alertsPath)
		}
		for name, value := range e.Headers {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(string(value)) {
				b.reject(at.name, "headers", fmt.Errorf("%q is not a valid header: look for a space in its name or a line break in its value", name))
			}
			at.header.Set(name, string(value))
			at.addSecrets(strings.Fields(string(value))...)
		}
		forSilences, check := *at, &silenceCheck{}
		forSilences.name += ".silences"
		silences := newReceiver(&forSilences, "", newSilencer(at.url.JoinPath(".."), i, to, peers, check))
		check.start = silences.replan
		b.add(at, "", newAlertmanager(to, peers, check)).silences = silences
	}
	for i, e := range c.Slack {
		at := b.endpoint(fmt.Sprintf("slack[%d]", i), e.URL)
		b.add(at, "", &slack{tracker: newTracker(b.severity(at.name, e.MinSeverity, record.Warning), to)})
	}
	for i, e := range c.PagerDuty {
		if e.URL == "" {
			e.URL = defaultPagerDutyURL
		}
		at, key := b.endpoint(fmt.Sprintf("pagerduty[%d]", i), e.URL), strings.TrimSpace(string(e.RoutingKey))
		if key == "" {
			b.reject(at.name, "routing_key", errors.New("is missing: give the integration key of an Events API v2 integration"))
		}
		at.addSecrets(key)
		b.add(at, key, &pagerDuty{tracker: newTracker(b.severity(at.name, e.MinSeverity, record.Critical), to), routingKey: key})
	}
	for i, e := range c.Webhook {
		at := b.endpoint(fmt.Sprintf("webhook[%d]", i), e.URL)
		key, err := signingKey(string(e.Secret))
		if err != nil {
			b.reject(at.name, "secret", err)
		}
		b.add(at, "", &webhook{tracker: newTracker(b.severity(at.name, e.MinSeverity, record.Warning), to), key: key})
	}
	if e := c.Heartbeat; e != (HeartbeatConfig{}) {
		at := b.endpoint("heartbeat", e.URL)
		if e.Interval == 0 {
			e.Interval = defaultHeartbeatInterval
		}
		if e.Interval < minHeartbeatInterval {
			b.reject(at.name, "interval", fmt.Errorf("%v is too short: use %v or more", e.Interval, minHeartbeatInterval))
		}
		b.add(at, "", &heartbeat{interval: e.Interval, healthy: healthy})
	}
	return b.receivers, errors.Join(b.errs...)
}

// A receiverBuilder collects the receivers of a config, and the errors in their settings.
type receiverBuilder struct {
	receivers []*receiver
	errs      []error
}

func (b *receiverBuilder) reject(entry, key string, err error) {
	b.errs = append(b.errs, fmt.Errorf("%q: %w", entry+"."+key, err))
}

func (b *receiverBuilder) endpoint(entry string, address configopaque.String) *endpoint {
	// The parser's own error would quote the address.
	u, err := url.Parse(strings.TrimSpace(string(address)))
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		b.reject(entry, "url", errors.New("is not a URL: give one that starts with http:// or https://"))
		u = &url.URL{Path: entry}
	}
	return newEndpoint(entry, u)
}

func (b *receiverBuilder) severity(entry string, given, fallback record.Severity) record.Severity {
	if given == "" {
		return fallback
	}
	if _, err := record.ParseSeverity(string(given)); err != nil {
		b.reject(entry, "min_severity", err)
	}
	return given
}

// add creates a receiver. Its state is stored under its address and account, so that the config's entries can be reordered.
func (b *receiverBuilder) add(at *endpoint, account string, p planner) *receiver {
	kind, _, _ := strings.Cut(at.name, "[")
	key := "notify/" + kind + "/" + digest(at.url.Host, at.url.RequestURI(), account)
	for _, r := range b.receivers {
		if r.stateKey == key {
			b.errs = append(b.errs, fmt.Errorf("%q repeats %q: remove one of them", at.name, r.name))
		}
	}
	r := newReceiver(at, key, p)
	b.receivers = append(b.receivers, r)
	return r
}

func signingKey(secret string) ([]byte, error) {
	encoded, ok := strings.CutPrefix(secret, secretPrefix)
	if !ok {
		return []byte(secret), nil
	}
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(key) == 0 {
		return nil, fmt.Errorf("what follows %s is not base64: make a key with `openssl rand -base64 32`", secretPrefix)
	}
	return key, nil
}
