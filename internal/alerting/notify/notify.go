// Package notify sends alerts to Alertmanager, and incidents to Slack, PagerDuty and webhooks.
//
// It reconciles state and queues no events. Each receiver has a goroutine and a saved delivery state, which records what it has
// accepted, and is sent the difference between that and the current alerts and incidents. So an outage or a crash loses nothing,
// and a resolution is sent only for a record that is marked as resolved.
package notify

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Memory stores each receiver's delivery state across restarts.
type Memory interface {
	State(ctx context.Context, name string, value any) (bool, error)
	SaveState(ctx context.Context, name string, value any) error
}

// Options holds a Notifier's dependencies. All are optional.
type Options struct {
	// Memory may be nil, and then a restart repeats what is still open.
	Memory Memory
	// ExternalURL is where people reach the console. Without it, messages have no links.
	ExternalURL string
	// Healthy says whether the heartbeat may be sent. Nil means always.
	Healthy func() bool
	// Permitted is asked before each request, which waits until it says yes. Nil means always.
	Permitted func() bool
	Logger    *zap.Logger
}

// Notifier delivers to every configured receiver. Its methods are safe for concurrent use.
type Notifier struct {
	receivers []*receiver
	client    *http.Client
	opts      Options
}

// New checks the config and loads each receiver's delivery state. It sends nothing.
func New(ctx context.Context, cfg Config, opts Options) (*Notifier, error) {
	if opts.Logger == nil {
		opts.Logger = zap.NewNop()
	}
	receivers, err := cfg.receivers(links(strings.TrimRight(opts.ExternalURL, "/")), opts.Healthy)
	if err != nil {
		return nil, err
	}
	for _, r := range receivers {
		if state := r.planner.savedState(); state != nil && opts.Memory != nil {
			// Starting without the saved state would repeat pages, and then overwrite that state.
			if _, err := opts.Memory.State(ctx, r.stateKey, state); err != nil {
				return nil, fmt.Errorf("recalling what %s was told: %w", r.name, err)
			}
		}
		r.planner.resume(time.Now())
	}
	return &Notifier{receivers: receivers, client: newClient(), opts: opts}, nil
}

// Update gives the latest state of whatever changed, which must already be
// stored. At start, the caller passes all that is firing or open, and what
// resolved in the last day. Update never blocks, and keeps none of the slices.
func (n *Notifier) Update(alerts []record.Alert, incidents []record.Incident) {
	if len(n.receivers) == 0 || len(alerts)+len(incidents) == 0 {
		return
	}
	u := newUpdate()
	for _, a := range alerts {
		a.Related, a.Evidence, a.Measure, a.Lessons = nil, nil, nil, nil
		u.alerts[a.ID] = &a
	}
	for _, in := range incidents {
		u.incidents[in.ID] = trimmedCopy(in)
	}
	for r := range n.workers {
		r.post(u)
	}
}

// workers yields each receiver, and the extra receiver that manages the silences of each Alertmanager peer.
func (n *Notifier) workers(yield func(*receiver) bool) {
	for _, r := range n.receivers {
		if r.silences != nil && !yield(r.silences) || !yield(r) {
			return
		}
	}
}

// Run delivers until ctx ends, and leaves no goroutine. Call it once.
func (n *Notifier) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for r := range n.workers {
		log := n.opts.Logger.With(zap.String("receiver", r.name))
		k := newStateSaver(n.opts.Memory, r.stateKey, log)
		stopped := make(chan struct{})
		wg.Go(func() { k.run(ctx, stopped) })
		wg.Go(func() {
			defer close(stopped)
			r.run(ctx, n.client, n.opts.Permitted, k, log)
		})
	}
	<-ctx.Done()
	wg.Wait()
	n.client.CloseIdleConnections()
}

// Test sends every receiver an alert that is marked as a test, whatever its
// minimum severity, with no retry. It leaves out the heartbeat, where a request
// would vouch for Toolvigil's health. It does not need Run.
func (n *Notifier) Test(ctx context.Context) []apiclient.Delivery {
	defer n.client.CloseIdleConnections()
	now := time.Now()
	results := make([]apiclient.Delivery, len(n.receivers))
	var wg sync.WaitGroup
	for i, r := range n.receivers {
		m := r.planner.test(now)
		if m == nil {
			continue
		}
		results[i].Receiver = r.name
		wg.Go(func() {
			if f := r.send(ctx, n.client, m); f != nil {
				results[i].Error = f.reason
			}
		})
	}
	wg.Wait()
	return slices.DeleteFunc(results, func(r apiclient.Delivery) bool { return r.Receiver == "" })
}

// Receivers returns the health of each receiver, in the order of the config.
func (n *Notifier) Receivers() []apiclient.Receiver {
	all := make([]apiclient.Receiver, len(n.receivers))
	for i, r := range n.receivers {
		all[i] = r.report()
		if r.silences == nil {
			continue
		}
		h, silences := &all[i], r.silences.report()
		h.Pending, h.Failures = h.Pending+silences.Pending, h.Failures+silences.Failures
		if h.LastError == "" && silences.LastError != "" {
			h.LastError = "requests for silences fail: " + silences.LastError
		}
	}
	return all
}

// maxAlerts is the most alerts of one incident that any message shows.
const maxAlerts = 10

// mostSevere returns a copy of the n most severe alerts, in order of firing. Among alerts of equal severity it prefers those
// that are firing, and then those that ended last.
func mostSevere(alerts []record.Alert, n int) []record.Alert {
	alerts = slices.Clone(alerts)
	if len(alerts) <= n {
		return alerts
	}
	never := new(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))
	slices.SortStableFunc(alerts, func(a, b record.Alert) int {
		return cmp.Or(cmp.Compare(b.Severity.Rank(), a.Severity.Rank()), cmp.Or(b.ResolvedAt, never).Compare(*cmp.Or(a.ResolvedAt, never)))
	})
	alerts = slices.Clone(alerts[:n])
	slices.SortStableFunc(alerts, func(a, b record.Alert) int { return a.FiredAt.Compare(b.FiredAt) })
	return alerts
}

// trimmedCopy returns a deep copy of an incident that keeps only its most severe alerts.
func trimmedCopy(in record.Incident) *record.Incident {
	in.Alerts = mostSevere(in.Alerts, maxAlerts)
	for i := range in.Alerts {
		a := &in.Alerts[i]
		a.Related, a.Evidence, a.Lessons = slices.Clone(a.Related), slices.Clone(a.Evidence), slices.Clone(a.Lessons)
		if a.Measure != nil {
			a.Measure = new(*a.Measure)
		}
	}
	in.Agents, in.Actions, in.Lessons = slices.Clone(in.Agents), slices.Clone(in.Actions), slices.Clone(in.Lessons)
	im := &in.Impact
	for _, names := range []*[]string{
		&in.Absorbed, &in.Blocks, &in.NotLearnt, &in.Covered.Secrets, &in.Covered.Environments,
		&im.Destinations, &im.Secrets, &im.DeliveredTo.Names, &im.DeniedTo.Names, &im.FailedTo.Names, &im.Users.Names,
	} {
		*names = slices.Clone(*names)
	}
	return &in
}
