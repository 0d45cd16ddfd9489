package detectionextension

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/extension/extensioncapabilities"
	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/collector/internal/host"
	"github.com/toolvigil/toolvigil/internal/alerting/monitor"
	"github.com/toolvigil/toolvigil/internal/alerting/notify"
	"github.com/toolvigil/toolvigil/internal/base/listen"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/store/lease"
	"github.com/toolvigil/toolvigil/internal/web/api"
	"github.com/toolvigil/toolvigil/internal/web/console"
)

type detection struct {
	config *Config
	logger *zap.Logger

	externalURL string
	// api holds the options that every role shares. activate adds the monitor and the notifier to a copy.
	api api.Options
	// handler changes as the process becomes active, or stands by.
	handler     atomic.Pointer[http.Handler]
	pipelinesUp atomic.Bool
	stop        context.CancelFunc
	running     sync.WaitGroup
}

var (
	_ extensioncapabilities.Dependent       = (*detection)(nil)
	_ extensioncapabilities.PipelineWatcher = (*detection)(nil)
)

func (d *detection) Dependencies() []component.ID { return []component.ID{d.config.Store} }

func (d *detection) Ready() error {
	d.pipelinesUp.Store(true)
	return nil
}

func (d *detection) NotReady() error {
	d.pipelinesUp.Store(false)
	return nil
}

func (d *detection) Start(ctx context.Context, h component.Host) (err error) {
	c := d.config
	backend, err := host.Backend(h, c.Store)
	if err != nil {
		return err
	}
	key, err := c.fingerprintKey()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = listener.Close() // The earlier error is the one returned.
		}
	}()

	d.externalURL = strings.TrimSuffix(cmp.Or(c.ExternalURL, listen.URL(listener.Addr().String())), "/")
	external, err := url.Parse(d.externalURL)
	if err != nil {
		return err
	}
	d.api = api.Options{
		Store: backend.Store, Ready: d.takingSpans, TraceURL: c.TraceURL, Key: key, Logger: d.logger,
		Access: api.Access{
			ReadToken: string(c.ReadToken), ActToken: string(c.ActToken), IngestToken: string(c.IngestToken),
			Remote: !listen.Loopback(c.Listen), Hosts: []string{listen.Host(external.Host)},
			Proxied: c.ExternalURL != "" && !listen.Loopback(external.Host) && !c.AllowUnauthenticated,
			Ingest:  console.Ingest{HTTP: c.OTLPHTTPURL, GRPC: c.OTLPGRPCURL},
		},
	}

	if d.api.Access.Proxied && c.ReadToken+c.ActToken == "" && !c.ProbesOnly {
		d.logger.Warn("No token protects the external URL, so anybody who reaches it can read, and nobody can act: " +
			"set TOOLVIGIL_READ_TOKEN and TOOLVIGIL_ACT_TOKEN, or pass --allow-unauthenticated if the proxy checks who is asking")
	}

	ctx, d.stop = context.WithCancel(context.WithoutCancel(ctx))
	switch {
	case c.ProbesOnly:
		d.handler.Store(new(api.NewCollector(d.api)))
	case backend.Embedded():
		run, err := d.activate(ctx, nil)
		if err != nil {
			return err
		}
		d.running.Go(func() { run(ctx) })
	default:
		advertised := cmp.Or(c.AdvertiseURL, listen.URL(listener.Addr().String()))
		if err := d.compete(ctx, lease.Options{Home: backend.Home, URL: advertised, Logger: d.logger}); err != nil {
			return err
		}
	}
	d.running.Go(func() {
		current := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*d.handler.Load()).ServeHTTP(w, r) })
		if err := listen.Serve(ctx, listener, current); err != nil {
			componentstatus.ReportStatus(h, componentstatus.NewFatalErrorEvent(err))
		}
	})
	return nil
}

// compete joins the leader election in the background, and runs detection whenever this process holds the lease.
func (d *detection) compete(ctx context.Context, opts lease.Options) error {
	// A standby must not find out at a takeover that its policy is bad.
	if _, err := policy.Load(d.config.Policy); err != nil {
		return err
	}
	l, err := lease.New(d.api.Store, opts)
	if err != nil {
		return err
	}
	standby := api.NewStandby(d.api, l.Holder)
	d.handler.Store(&standby)
	d.running.Go(func() {
		l.Run(ctx, func(ctx context.Context, tenure *lease.Tenure) error {
			run, err := d.activate(ctx, tenure)
			if err == nil {
				run(ctx)
				d.handler.Store(&standby)
			}
			return err
		})
	})
	return nil
}

// activate resumes detection from the store, and serves its API. The function
// that it returns detects and notifies until its context ends. The tenure is nil
// for a store that no other process can reach.
func (d *detection) activate(ctx context.Context, tenure *lease.Tenure) (run func(context.Context), err error) {
	c, opts := d.config, d.api
	var permitted func() bool
	if tenure != nil {
		opts.Store, opts.Leading, permitted = tenure.Store, tenure.Held, tenure.MayNotify
	}
	opts.Notifier, err = notify.New(ctx, c.Notify, notify.Options{
		Memory: opts.Store, Permitted: permitted, ExternalURL: d.externalURL, Logger: d.logger,
		Healthy: func() bool { return d.pipelinesUp.Load() && opts.Monitor.Health() == nil },
	})
	if err != nil {
		return nil, err
	}
	opts.Monitor, err = monitor.New(ctx, opts.Store, monitor.Options{
		Policy: c.Policy, Idle: c.TaskIdle, Announce: opts.Notifier.Update, API: d.externalURL, Logger: d.logger,
		TraceMemory: int(c.TraceMemoryMiB) << 20,
	})
	if err != nil {
		return nil, err
	}
	d.handler.Store(new(api.New(opts)))
	return func(ctx context.Context) {
		var all sync.WaitGroup
		all.Go(func() { opts.Notifier.Run(ctx) })
		all.Go(func() { opts.Monitor.Run(ctx) })
		all.Go(func() { api.Report(ctx, opts) })
		all.Wait()
	}, nil
}

func (d *detection) takingSpans() error {
	if !d.pipelinesUp.Load() {
		return errors.New("the pipelines are not running")
	}
	return nil
}

// Shutdown stops at once, without finishing anything: the next start resumes from the store.
func (d *detection) Shutdown(context.Context) error {
	if d.stop != nil {
		d.stop()
	}
	d.running.Wait()
	return nil
}
