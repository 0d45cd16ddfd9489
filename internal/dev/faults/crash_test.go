package faults

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
)

// noServer is in a sender's error while nothing listens.
const noServer = "connection refused"

func TestWithTheEmbeddedEngine(t *testing.T) {
	t.Parallel()
	r := embeddedRig(t)
	r.Start()
	rounds := size(1, 10)

	r.fault("kill -9 of the collector", func(t *testing.T) {
		// The engine never runs again, so only the queue has what is acknowledged from here on.
		engine := r.Engine()
		require.NoError(t, engine.Signal(syscall.SIGSTOP))
		r.raise()
		r.flow()
		r.refusal(noServer, r.Kill)
		require.NoError(t, engine.Kill())
		r.Start()
		for range rounds {
			r.trip()
			r.pause()
			r.refusal(noServer, r.Kill)
			r.Start()
		}
	})

	r.fault("kill -9 of the engine", func(t *testing.T) {
		r.raise()
		for range rounds {
			engine := r.Engine()
			r.trip()
			r.pause()
			r.complaint(func() { require.NoError(t, engine.Kill()) }, "signal: killed")
			r.await("a new engine", r.ready)
			require.NotEqual(t, engine.Pid, r.Engine().Pid)
		}
	})

	r.fault("SIGTERM under load", func(t *testing.T) {
		r.raise()
		for range rounds {
			r.pause()
			r.trip()
			r.refusal(noServer, func() { require.Zero(t, r.Stop().Code) })
			require.Empty(t, harness.ProcessesUsing(t, r.DataDir))
			r.Start()
		}
	})

	r.fault("agents with skewed clocks", func(t *testing.T) {
		now := time.Now()
		for _, skew := range []time.Duration{-40 * 24 * time.Hour, -3 * time.Hour, 7 * time.Minute, 23 * time.Hour} {
			r.send(t.Context(), r.everyday(r.moments, fmt.Sprint("off-by-", skew), now.Add(skew), 20))
			r.send(t.Context(), r.canary(now.Add(skew)))
		}
		// A tool server's clock puts its calls before their task began, or after it ended.
		for _, skew := range []time.Duration{-20 * time.Minute, 20 * time.Minute} {
			spans := r.unrecorded("two-clocks", now, "remote")
			spans[1].end = now.Add(skew)
			for _, s := range r.record(spans) {
				r.send(t.Context(), []span{s})
			}
		}
		// None of that may move the detectors' idea of the present.
		r.raise()

		absurd := r.unrecorded("next-week", now.Add(7*24*time.Hour), "lookup")
		r.send(t.Context(), absurd)
		var want []string
		for _, s := range absurd {
			want = append(want, spanID(s.number).String()+" absurd time")
		}
		r.settle(func(c *assert.CollectT) { r.same(c, want, "SELECT span_id, why FROM set_aside") })
	})
	r.checkMinutes()
}
