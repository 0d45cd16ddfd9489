package notify

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// A failure that may pass is retried with pauses between these bounds.
	minRetry, maxRetry = 500 * time.Millisecond, 15 * time.Second
	// A refusal needs a person, so its subjects are set aside for longer.
	minHold, maxHold = time.Minute, 15 * time.Minute

	// remembered is how long a ledger keeps what has ended. It must exceed the
	// day of history that a restart brings back.
	remembered = 48 * time.Hour
	// patience is how long something that has ended waits for a dead receiver.
	patience = 7 * 24 * time.Hour
)

// A planner decides what one kind of receiver is told. Apart from test, its
// methods belong to the receiver's goroutine.
type planner interface {
	// ledger returns a pointer to what is saved, or nil if nothing is.
	ledger() any
	// resume is called once, after the ledger has been read.
	resume(now time.Time)
	absorb(u update)
	// plan works out what is owed, and passes over subjects that are held.
	plan(now time.Time, held holds) agenda
	// edited reports whether the ledger has changed since the last call.
	edited() bool
	// test returns the test alert, if this kind of receiver takes one.
	test(now time.Time) *message
}

// An agenda is what a receiver is owed.
type agenda struct {
	// next is the most urgent message that may go now, if any.
	next    *message
	pending int
	// wake is when time alone will change the agenda, or zero for never.
	wake time.Time
}

func (a *agenda) wakeBy(t time.Time) {
	if a.wake.IsZero() || t.Before(a.wake) {
		a.wake = t
	}
}

// A message is one request.
type message struct {
	// subjects names what it is about. They are held if it is refused.
	subjects []string
	header   http.Header
	// method defaults to POST, or to GET without a body. url defaults to the endpoint's.
	method string
	url    *url.URL
	// body is JSON.
	body []byte
	// answer, if set, is where the JSON of the response goes.
	answer any
	// lookup marks a request that only reads. Its success does not show that what failed before would work.
	lookup bool
	// failed, if set, is called after each attempt that was not accepted.
	failed func(now time.Time)
	// accepted enters the message in the ledger.
	accepted func(now time.Time)
}

// holds says until when each refused subject is set aside, so that it neither
// hammers the receiver nor stands in the way of the others.
type holds map[string]time.Time

func (h holds) has(subject string) bool {
	_, ok := h[subject]
	return ok
}

// An update holds the latest records by id. They are shared, and never modified.
type update struct {
	alerts    map[string]*record.Alert
	incidents map[string]*record.Incident
}

func newUpdate() update {
	return update{map[string]*record.Alert{}, map[string]*record.Incident{}}
}

// An edits flag notes that a ledger needs saving.
type edits bool

func (e *edits) touch() { *e = true }

func (e *edits) edited() bool {
	was := *e
	*e = false
	return bool(was)
}

// A receiver carries out one planner's agenda at one endpoint.
type receiver struct {
	*endpoint
	ledgerName string
	planner    planner
	wake       chan struct{}
	// silences is set for an Alertmanager peer. They go by a receiver of their own, so that they never hold up an alert.
	silences *receiver

	mu     sync.Mutex // guards inbox and health
	inbox  update
	health ReceiverHealth
}

func newReceiver(at *endpoint, ledgerName string, p planner) *receiver {
	return &receiver{
		endpoint: at, ledgerName: ledgerName, planner: p,
		wake: make(chan struct{}, 1), inbox: newUpdate(), health: ReceiverHealth{Receiver: at.name},
	}
}

func (r *receiver) post(u update) {
	r.mu.Lock()
	maps.Copy(r.inbox.alerts, u.alerts)
	maps.Copy(r.inbox.incidents, u.incidents)
	r.mu.Unlock()
	r.replan()
}

// replan makes the receiver's goroutine ask its planner again.
func (r *receiver) replan() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *receiver) report() ReceiverHealth {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.health
}

func (r *receiver) collect() update {
	r.mu.Lock()
	defer r.mu.Unlock()
	u := r.inbox
	r.inbox = newUpdate()
	return u
}

func (r *receiver) run(ctx context.Context, client *http.Client, permitted func() bool, k *keeper, log *zap.Logger) {
	var (
		retry, hold = newBackOff(minRetry, maxRetry), newBackOff(minHold, maxHold)
		held        = holds{}
		notBefore   time.Time
		// reached is set if the last request was accepted.
		reached bool
	)
	for ctx.Err() == nil {
		now := time.Now()
		maps.DeleteFunc(held, func(_ string, until time.Time) bool { return !until.After(now) })
		r.planner.absorb(r.collect())
		a := r.planner.plan(now, held)
		if r.planner.edited() {
			k.save(encode(r.planner.ledger()))
		}
		r.mu.Lock()
		r.health.Pending = a.pending
		r.mu.Unlock()
		if reached && a.pending == 0 {
			retry.Reset()
			r.mended(log)
		}

		if a.next != nil && !now.Before(notBefore) && permitted != nil && !permitted() {
			notBefore = now.Add(minRetry)
		}
		if a.next == nil || now.Before(notBefore) {
			if a.next != nil {
				a.wakeBy(notBefore)
			}
			for _, until := range held {
				a.wakeBy(until)
			}
			r.sleep(ctx, a.wake)
			continue
		}

		f := r.send(ctx, client, a.next)
		now, reached = time.Now(), f == nil
		if !reached && a.next.failed != nil {
			a.next.failed(now)
		}
		switch {
		case reached && a.next.lookup:
			a.next.accepted(now)
		case reached:
			a.next.accepted(now)
			retry.Reset()
			r.mu.Lock()
			r.health.Delivered++
			r.mu.Unlock()
			if len(held) == 0 {
				hold.Reset()
				r.mended(log)
			}
			if r.planner.edited() {
				k.await(ctx, k.save(encode(r.planner.ledger())))
			}
		case ctx.Err() != nil:
		case f.refused:
			until := now.Add(hold.NextBackOff())
			for _, subject := range a.next.subjects {
				held[subject] = until
			}
			notBefore = now.Add(max(minRetry, f.retryAfter))
			r.failed(f, log)
		default:
			notBefore = now.Add(max(retry.NextBackOff(), f.retryAfter))
			r.failed(f, log)
		}
	}
}

// sleep returns at the given time, or as soon as there is an update.
func (r *receiver) sleep(ctx context.Context, until time.Time) {
	var alarm <-chan time.Time
	if !until.IsZero() {
		alarm = time.After(time.Until(until))
	}
	select {
	case <-ctx.Done():
	case <-r.wake:
	case <-alarm:
	}
}

func (r *receiver) mended(log *zap.Logger) {
	r.mu.Lock()
	wasFailing := r.health.LastError != ""
	r.health.LastError = ""
	r.mu.Unlock()
	if wasFailing {
		log.Info("Notifications are getting through again")
	}
}

// failed logs once for each outage, not once for each attempt.
func (r *receiver) failed(f *failure, log *zap.Logger) {
	r.mu.Lock()
	first := r.health.LastError == ""
	r.health.Failures++
	r.health.LastError = f.reason
	r.mu.Unlock()
	if first {
		log.Warn("Notifications are not getting through, and will be tried again", zap.String("error", f.reason))
	}
}

func newBackOff(first, longest time.Duration) *backoff.ExponentialBackOff {
	b := &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2, RandomizationFactor: 0.2}
	b.Reset()
	return b
}

// encode returns the JSON of a value that has nothing in it that JSON cannot hold.
func encode(value any) []byte {
	body, err := json.Marshal(value)
	if err != nil {
		// Only a year beyond 9999 or a NaN could do this, and the store admits neither.
		body, _ = json.Marshal(map[string]string{"error": err.Error()})
	}
	return body
}

// digest returns a short name for a list of values.
func digest(values ...any) string {
	sum := sha256.Sum256(encode(values))
	return hex.EncodeToString(sum[:12])
}
