package faults

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
)

// A rig is a server, what is sent to it, and those whom it pages.
type rig struct {
	*harness.Server
	*ledger
	*sender
	t     *testing.T
	views harness.Views
	pager *harness.Receiver
	// moments chooses the pauses before faults.
	moments *rand.Rand
	// steady is an agent with a baseline, which raise will use.
	steady string
}

// newRig does not start its server.
func newRig(t *testing.T) *rig {
	t.Logf("seed %d", *seed)
	r := &rig{ledger: &ledger{}, t: t, pager: harness.NewReceiver(t), moments: rand.New(rand.NewPCG(*seed, 2))}
	r.Server = harness.NewServer(t, "--alertmanager", r.pager.URL)
	r.sender = newSender(t, r.Server)
	return r
}

// embeddedRig is newRig for the engine in the data folder.
func embeddedRig(t *testing.T) *rig {
	r := newRig(t)
	r.views = r.OpenViews()
	return r
}

// fault runs one fault under load, and then checks the books.
func (r *rig) fault(name string, inflict func(t *testing.T)) {
	r.t.Run(name, func(t *testing.T) {
		whole := r.t
		r.t = t
		defer func() { r.t = whole }()

		r.establish()
		stop := r.load()
		defer stop()
		r.flow()
		inflict(t)
		r.flow()
		stop()
		r.check()
	})
	if r.t.Failed() {
		r.t.FailNow() // The books stay wrong, so later faults would be blamed too.
	}
}

// load sends everyday tasks until it is stopped. A task's spans are split
// between requests, and some requests are sent twice, as after a lost answer.
func (r *rig) load() (stop func()) {
	random := rand.New(rand.NewPCG(*seed, r.moments.Uint64()))
	whole := r.t.Context()
	ctx, cancel := context.WithCancel(whole)
	var running sync.WaitGroup
	running.Go(func() {
		for pace := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-pace {
			spans := r.everyday(random, "everyday", time.Now(), 10)
			cut := 1 + random.IntN(len(spans)-1)
			r.send(whole, spans[:cut])
			r.send(whole, spans[cut:])
			if random.IntN(10) == 0 {
				r.send(whole, spans[:cut])
			}
		}
	})
	return func() {
		if cancel(); !r.t.Failed() {
			running.Wait()
		}
	}
}

// await polls until the condition holds, whatever becomes of the server meanwhile.
func (r *rig) await(what string, condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, condition, harness.Patience, 10*time.Millisecond, "gave up waiting for %s", what)
}

// flow waits until more requests are acknowledged than can have been under way.
func (r *rig) flow() {
	r.t.Helper()
	target := r.acknowledged.Load() + 2*workers
	r.await("acknowledgements", func() bool { return r.acknowledged.Load() >= target })
}

// pause lets a random part of a batch's and a detection round's time go by.
func (r *rig) pause() { time.Sleep(time.Duration(r.moments.Int64N(int64(700 * time.Millisecond)))) }

// refusal does something, and waits until a sender has met an error with the text since.
func (r *rig) refusal(text string, do func()) {
	r.t.Helper()
	before := r.failed(text)
	do()
	r.await("a sender to be told: "+text, func() bool { return r.failed(text) > before })
}

// complaint does something, and waits until the server has logged one of the texts since.
func (r *rig) complaint(do func(), texts ...string) {
	r.t.Helper()
	before := len(r.Stderr())
	do()
	r.await("the server to log: "+strings.Join(texts, ", or "), func() bool {
		for _, text := range texts {
			if strings.Contains(r.Stderr()[before:], text) {
				return true
			}
		}
		return false
	})
}

func (r *rig) ready() bool {
	status, _, err := harness.Do(http.MethodGet, r.URL()+"/readyz", nil, nil)
	return err == nil && status == http.StatusOK
}

func (r *rig) establish() {
	var history []span
	r.steady, history = r.baseline(time.Now())
	r.send(r.t.Context(), history)
}

// raise sends what must fire a fact alert and a ratio alert, once in each fault.
func (r *rig) raise() {
	r.send(r.t.Context(), append(r.canary(time.Now()), r.decoy(r.steady, time.Now())...))
}

// trip sends what must fire a fact alert.
func (r *rig) trip() { r.send(r.t.Context(), r.canary(time.Now())) }
