package detectionextension

import (
	"errors"
	"fmt"
	"net/url"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configopaque"

	"github.com/toolvigil/toolvigil/internal/alerting/notify"
	"github.com/toolvigil/toolvigil/internal/base/listen"
	"github.com/toolvigil/toolvigil/internal/content/fingerprint"
)

// Config is the configuration of the toolvigil_detection extension.
type Config struct {
	// Store names the toolvigil_store extension to work on.
	Store component.ID `mapstructure:"store"`
	// ProbesOnly runs no detection. Listen then serves only the probes and the metrics.
	ProbesOnly bool `mapstructure:"probes_only"`
	// Policy is the path of toolvigil.yaml. It is optional, and edits take
	// effect while the collector runs.
	Policy string `mapstructure:"policy"`
	// TaskIdle is the silence after which a task with no root span is over.
	TaskIdle time.Duration `mapstructure:"task_idle"`
	// TraceMemoryMiB bounds the recent traces that are held in memory. A trace that
	// goes on after it has been dropped is read back from ClickHouse, at far greater cost.
	TraceMemoryMiB uint16 `mapstructure:"trace_memory_mib"`

	// KeyFile or Key is the inspect processor's fingerprint key. With it,
	// analysts can look up an indicator.
	KeyFile string              `mapstructure:"key_file"`
	Key     configopaque.String `mapstructure:"key"`

	// Listen is the address of the API and the console.
	Listen string `mapstructure:"listen"`
	// ExternalURL is the URL at which people reach Listen, for links in notifications. If it is beyond loopback,
	// acting needs ActToken or AllowUnauthenticated.
	ExternalURL string `mapstructure:"external_url"`
	// AdvertiseURL is the URL at which a standby reaches Listen, to forward requests.
	AdvertiseURL string `mapstructure:"advertise_url"`
	// OTLPHTTPURL and OTLPGRPCURL are where agents send spans, for the console's welcome page.
	OTLPHTTPURL string `mapstructure:"otlp_http_url"`
	OTLPGRPCURL string `mapstructure:"otlp_grpc_url"`
	// TraceURL links to a span in the user's own trace viewer. {trace_id} and
	// {span_id} in it are replaced.
	TraceURL string `mapstructure:"trace_url"`
	// ReadToken is the bearer token for read-only access. Once it or ActToken is set, reading needs one of them.
	ReadToken configopaque.String `mapstructure:"read_token"`
	// ActToken, if set, is needed to change anything. It may also read.
	ActToken configopaque.String `mapstructure:"act_token"`
	// IngestToken, which guards hold already, lets them fetch blocks and nothing else.
	IngestToken configopaque.String `mapstructure:"ingest_token"`
	// AllowUnauthenticated permits listening beyond loopback, and acting behind ExternalURL, with no token.
	AllowUnauthenticated bool `mapstructure:"allow_unauthenticated"`

	// Notify lists who is told of alerts and incidents.
	Notify notify.Config `mapstructure:"notify"`

	_ struct{}
}

// fingerprintKey returns the configured key, or nil if there is none.
func (c *Config) fingerprintKey() (*fingerprint.Key, error) {
	switch {
	case c.Key != "":
		return fingerprint.New(string(c.Key))
	case c.KeyFile != "":
		return fingerprint.Load(c.KeyFile)
	}
	return nil, nil
}

// Validate checks the configuration.
func (c *Config) Validate() error {
	switch {
	case c.TaskIdle < time.Second || c.TaskIdle > 6*time.Hour:
		return errors.New("`task_idle` must be between 1s and 6h")
	case !listen.Loopback(c.Listen) && c.ReadToken == "" && c.ActToken == "" && !c.AllowUnauthenticated:
		return fmt.Errorf("`listen` is %q, beyond loopback: set `read_token` or `act_token`, or else `allow_unauthenticated`", c.Listen)
	case c.ActToken != "" && (c.ActToken == c.ReadToken || c.ActToken == c.IngestToken):
		return errors.New("`act_token` must differ from `read_token` and `ingest_token`")
	}
	for key, value := range map[string]string{"external_url": c.ExternalURL, "advertise_url": c.AdvertiseURL, "trace_url": c.TraceURL} {
		if u, err := url.Parse(value); value != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
			return fmt.Errorf("`%s` must be an http or https URL", key)
		}
	}
	return nil
}
