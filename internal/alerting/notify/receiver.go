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

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// A failure that may pass is retried with pauses between these bounds.
	minRetry, maxRetry = 500 * time.Millisecond, 15 * time.Second
	// A rejected request needs a person to fix something, so its subjects are backed off for longer.
	minHold, maxHold = time.Minute, 15 * time.Minute

	// endedRetention is how long the delivery state keeps what has ended. It must exceed the day that a restart reloads.
	endedRetention = 48 * time.Hour
	// deliveryDeadline is how long an ended alert or incident is retried at a receiver that is down.
	deliveryDeadline = 7 * 24 * time.Hour
)

// A planner decides which messages one kind of receiver is sent. Only the receiver's goroutine calls its methods, apart from
// test.
type planner interface {
	// savedState returns a pointer to the delivery state to load and save, or nil if there is none.
	savedState() any
	// resume is called once, after the delivery state has been loaded.
	resume(now time.Time)
	applyUpdate(u update)
	// plan returns what is left to send. It skips the subjects that are backed off.
	plan(now time.Time, backedOff backoffs) sendPlan
	// takeDirty reports whether the delivery state has changed since the last call.
	takeDirty() bool
	// test returns the test alert, if this kind of receiver takes one.
	test(now time.Time) *message
}

// stateless is embedded by the planners that save no state and take no test alert.
type stateless struct{}

func (stateless) savedState() any         { return nil }
func (stateless) resume(time.Time)        {}
func (stateless) takeDirty() bool         { return false }
func (stateless) test(time.Time) *message { return nil }

// A sendPlan is a planner's answer: the next message, the number of pending changes, and when to plan again.
type sendPlan struct {
	// next is the most urgent message that may go now, if any.
	next    *message
	pending int
	// wake is when to plan again even without an update, or zero for never.
	wake time.Time
}

func (a *sendPlan) wakeBy(t time.Time) {
	if a.wake.IsZero() || t.Before(a.wake) {
		a.wake = t
	}
}

// A message is one request.
type message struct {
	// subjects holds the ids of the alerts or incidents in the message. They are backed off if it is rejected.
	subjects []string
	header   http.Header
	// method defaults to POST, or to GET without a body. url defaults to the endpoint's.
	method string
	url    *url.URL
	// body is JSON.
	body []byte
	// answer, if set, is where the JSON of the response goes.
	answer any
	// readOnly marks a request that only reads. Its success does not show that a failed write would now succeed.
	readOnly bool
	// failed, if set, is called after each attempt that was not accepted.
	failed func(now time.Time)
	// accepted is called once the receiver has accepted the message, and updates the delivery state.
	accepted func(now time.Time)
}

// backoffs maps the subject of each rejected message to the time of its next attempt. Until then it is skipped, so that it
// neither floods the receiver nor blocks other subjects.
type backoffs map[string]time.Time

func (h backoffs) has(subject string) bool {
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

// A dirtyFlag records that a delivery state has unsaved changes.
type dirtyFlag bool

func (e *dirtyFlag) markDirty() { *e = true }

func (e *dirtyFlag) takeDirty() bool {
	was := *e
	*e = false
	return bool(was)
}

// A receiver sends one planner's messages to one endpoint, with retries.
type receiver struct {
	*endpoint
	stateKey string
	planner  planner
	wake     chan struct{}
	// silences is set for an Alertmanager peer. It is a separate receiver, so that a failing silence never delays an alert.
	silences *receiver

	mu     sync.Mutex // guards inbox and health
	inbox  update
	health apiclient.Receiver
}

func newReceiver(at *endpoint, stateKey string, p planner) *receiver {
	return &receiver{
		endpoint: at, stateKey: stateKey, planner: p,
		wake: make(chan struct{}, 1), inbox: newUpdate(), health: apiclient.Receiver{Receiver: at.name},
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

func (r *receiver) report() apiclient.Receiver {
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

func (r *receiver) run(ctx context.Context, client *http.Client, permitted func() bool, k *stateSaver, log *zap.Logger) {
	var (
		retry, hold = newBackOff(minRetry, maxRetry), newBackOff(minHold, maxHold)
		backedOff   = backoffs{}
		notBefore   time.Time
		// reached is set if the last request was accepted.
		reached bool
	)
	for ctx.Err() == nil {
		now := time.Now()
		maps.DeleteFunc(backedOff, func(_ string, until time.Time) bool { return !until.After(now) })
		r.planner.applyUpdate(r.collect())
		a := r.planner.plan(now, backedOff)
		if r.planner.takeDirty() {
			k.save(encode(r.planner.savedState()))
		}
		r.mu.Lock()
		r.health.Pending = a.pending
		r.mu.Unlock()
		if reached && a.pending == 0 {
			retry.Reset()
			r.markHealthy(log)
		}

		if a.next != nil && !now.Before(notBefore) && permitted != nil && !permitted() {
			notBefore = now.Add(minRetry)
		}
		if a.next == nil || now.Before(notBefore) {
			if a.next != nil {
				a.wakeBy(notBefore)
			}
			for _, until := range backedOff {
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
		case reached && a.next.readOnly:
			a.next.accepted(now)
		case reached:
			a.next.accepted(now)
			retry.Reset()
			r.mu.Lock()
			r.health.Delivered++
			r.mu.Unlock()
			if len(backedOff) == 0 {
				hold.Reset()
				r.markHealthy(log)
			}
			if r.planner.takeDirty() {
				k.await(ctx, k.save(encode(r.planner.savedState())))
			}
		case ctx.Err() != nil:
		case f.refused:
			until := now.Add(hold.NextBackOff())
			for _, subject := range a.next.subjects {
				backedOff[subject] = until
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

func (r *receiver) markHealthy(log *zap.Logger) {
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
