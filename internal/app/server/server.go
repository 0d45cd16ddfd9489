// Package server runs the whole product as one OpenTelemetry Collector.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/confmap/provider/envprovider"
	"go.opentelemetry.io/collector/confmap/provider/fileprovider"
	"go.opentelemetry.io/collector/confmap/provider/yamlprovider"
	"go.opentelemetry.io/collector/featuregate"
	"go.opentelemetry.io/collector/otelcol"
	"go.opentelemetry.io/collector/service/pipelines"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/toolvigil/toolvigil/collector"
	"github.com/toolvigil/toolvigil/internal/base/version"
	"github.com/toolvigil/toolvigil/internal/store/connect"
)

// Options are applied on top of the collector's configuration. An empty field
// leaves the configuration as it is.
type Options struct {
	// Config is the path of a collector YAML to run instead of the default one.
	Config string

	// Role is empty for RoleAll.
	Role Role

	DataDir, ClickHouse, Policy         string
	OTLPGRPC, OTLPHTTP, Listen          string
	ExternalURL, AdvertiseURL, TraceURL string
	Fsync                               *bool

	// Connection settings for the server in the ClickHouse field. The CA, certificate and key are paths of PEM
	// files.
	ClickHouseReplicated                        bool
	ClickHousePassword, ClickHouseCluster       string
	ClickHouseCA, ClickHouseCert, ClickHouseKey string

	// ReaderPort opens the embedded engine's read-only endpoint, with ReaderPassword.
	ReaderPort     uint16
	ReaderPassword string

	// These receivers of notifications are added to those of the configuration.
	Alertmanagers, Slack, PagerDuty, Webhooks []string
	WebhookSecret, Heartbeat                  string

	IngestToken, ReadToken, ActToken, FingerprintKey string
	// AllowUnauthenticated permits listening beyond loopback, and acting behind ExternalURL, with no token.
	AllowUnauthenticated bool

	// Started is called once the pipelines take spans.
	Started func(Addresses)
}

// Addresses says where a server listens. A field is empty if the configuration has no such part.
type Addresses struct {
	OTLPGRPC, OTLPHTTP, API, DataDir string
	// Policy is the path of the detectors' policy, if they have one.
	Policy string
	// Notifies is true if alerts are sent anywhere.
	Notifies bool
	// Detects is false if API serves only the health probes and the metrics.
	Detects bool
	// OwnKey is true if no fingerprint key was supplied, so that this process has a key that no other shares.
	OwnKey bool
}

// Run serves until the context ends. An error at start-up is one line.
func Run(ctx context.Context, opts Options) error {
	tuneGC(ctx)
	// The detector role has no pipeline.
	if err := featuregate.GlobalRegistry().Set(pipelines.AllowNoPipelines.ID(), opts.Role == RoleDetector); err != nil {
		return err
	}
	uri := "yaml:" + collector.DefaultConfig()
	if opts.Config != "" {
		uri = "file:" + opts.Config
	}
	flags := &overlay{opts: opts}
	col, err := otelcol.NewCollector(otelcol.CollectorSettings{
		Factories:               flags.factories,
		BuildInfo:               component.BuildInfo{Command: "toolvigil", Description: "Toolvigil", Version: version.String()},
		DisableGracefulShutdown: true,
		SkipSettingGRPCLogger:   true,
		LoggingOptions:          []zap.Option{zap.WrapCore(func(core zapcore.Core) zapcore.Core { return withoutStartErrors{core} })},
		ConfigProviderSettings: otelcol.ConfigProviderSettings{ResolverSettings: confmap.ResolverSettings{
			URIs:              []string{uri},
			DefaultScheme:     "env",
			ProviderFactories: []confmap.ProviderFactory{fileprovider.NewFactory(), envprovider.NewFactory(), yamlprovider.NewFactory()},
			ConverterFactories: []confmap.ConverterFactory{
				confmap.NewConverterFactory(func(confmap.ConverterSettings) confmap.Converter { return flags }),
			},
		}},
	})
	if err != nil {
		return err
	}

	stopped := make(chan error, 1)
	go func() { stopped <- col.Run(ctx) }()
	// The collector has no hook for the end of its start-up.
	for col.GetState() != otelcol.StateRunning {
		select {
		case err := <-stopped:
			if ctx.Err() == nil {
				return explain(err)
			}
			return nil // Ctrl-C during start-up is no failure.
		case <-time.After(10 * time.Millisecond):
		}
	}
	if opts.Started != nil {
		opts.Started(flags.addresses)
	}
	if err := <-stopped; err != nil || ctx.Err() != nil {
		return err
	}
	return errors.New("the collector stopped by itself: see its log above")
}

// explain turns a start-up error into one line: it removes the collector's own prefixes, and adds a remedy for known causes.
func explain(err error) error {
	if err == nil {
		return nil
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && errors.Is(op, syscall.EADDRINUSE) {
		return fmt.Errorf("%s is already in use: stop what listens there, or choose other addresses "+
			"with --otlp-grpc, --otlp-http and --listen", op.Addr)
	}
	for _, layer := range []string{
		"failed to get config", "cannot resolve the configuration", "cannot convert the confmap",
		"failed to build extensions", "failed to create extension", "failed to start extensions", "failed to start extension",
	} {
		if inner := errors.Unwrap(err); inner != nil && strings.HasPrefix(err.Error(), layer) {
			err = inner
		}
	}
	message := strings.Join(strings.Fields(err.Error()), " ")
	if errors.Is(err, connect.ErrLocked) {
		message += ": stop that one, or choose another folder with --data-dir"
	}
	return errors.New(message)
}

// withoutStartErrors drops the log entry that repeats the error which Run returns.
type withoutStartErrors struct{ zapcore.Core }

func (c withoutStartErrors) With(fields []zapcore.Field) zapcore.Core {
	return withoutStartErrors{c.Core.With(fields)}
}

func (c withoutStartErrors) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if strings.HasPrefix(entry.Message, "Failed to start ") || entry.Message == "error found during service initialization" {
		return checked
	}
	return c.Core.Check(entry, checked)
}
