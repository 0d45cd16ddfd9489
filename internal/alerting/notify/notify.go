// Package notify tells Alertmanager of alerts, and Slack, PagerDuty and webhooks
// of incidents.
//
// It reconciles state and queues no events. Each receiver has a goroutine and a
// saved ledger of what it was last told, and is sent whatever separates that
// ledger from the present. So an outage or a crash loses nothing, and nothing is
// resolved but by a record that says so.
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

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Memory keeps the ledgers across restarts.
type Memory interface {
	State(ctx context.Context, name string, value any) (bool, error)
	SaveState(ctx context.Context, name string, value any) error
}

// Options are a Notifier's surroundings. All are optional.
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

// Result is the outcome of a test alert at one receiver. Error is empty if it was accepted.
type Result struct {
	Receiver string `json:"receiver"`
	Error    string `json:"error"`
}

// ReceiverHealth says how deliveries to one receiver are going.
type ReceiverHealth struct {
	// Receiver is the entry's place in the config, such as "slack[0]".
	Receiver string `json:"receiver"`
	// Pending counts the alerts, silences or incidents that it has yet to hear about.
	Pending int `json:"pending"`
	// Delivered and Failures count requests since the start.
	Delivered uint64 `json:"delivered"`
	Failures  uint64 `json:"failures"`
	// LastError is empty once the receiver works again.
	LastError string `json:"last_error"`
}

// Notifier delivers to every configured receiver. Its methods are safe for concurrent use.
type Notifier struct {
	receivers []*receiver
	client    *http.Client
	opts      Options
}

// New checks the config and reads the ledgers. It sends nothing.
func New(ctx context.Context, cfg Config, opts Options) (*Notifier, error) {
	if opts.Logger == nil {
		opts.Logger = zap.NewNop()
	}
	receivers, err := cfg.receivers(links(strings.TrimRight(opts.ExternalURL, "/")), opts.Healthy)
	if err != nil {
		return nil, err
	}
	for _, r := range receivers {
		if ledger := r.planner.ledger(); ledger != nil && opts.Memory != nil {
			// Going on without it would repeat pages, and then overwrite it.
			if _, err := opts.Memory.State(ctx, r.ledgerName, ledger); err != nil {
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
		u.incidents[in.ID] = abridge(in)
	}
	for r := range n.workers {
		r.post(u)
	}
}

// workers yields each receiver, with a peer's silences as a receiver of their own.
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
		k := newKeeper(n.opts.Memory, r.ledgerName, log)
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
func (n *Notifier) Test(ctx context.Context) []Result {
	defer n.client.CloseIdleConnections()
	now := time.Now()
	results := make([]Result, len(n.receivers))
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
	return slices.DeleteFunc(results, func(r Result) bool { return r.Receiver == "" })
}

// Receivers returns the health of each receiver, in the order of the config.
func (n *Notifier) Receivers() []ReceiverHealth {
	all := make([]ReceiverHealth, len(n.receivers))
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

// gravest returns a copy of the n gravest alerts, in order of firing. Of equals it
// prefers those that are firing, and then those that ended last.
func gravest(alerts []record.Alert, n int) []record.Alert {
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

// abridge copies an incident, keeping only its gravest alerts.
func abridge(in record.Incident) *record.Incident {
	in.Alerts = gravest(in.Alerts, maxAlerts)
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
