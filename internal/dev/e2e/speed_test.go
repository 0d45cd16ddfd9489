package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
)

// BenchmarkReplay replays a little over 100,000 spans that cover 28 hours and end
// in the staged attack. The target is 20 s.
func BenchmarkReplay(b *testing.B) {
	harness.Binary(b)
	end := recordedAt.Add(28 * time.Hour)
	for _, contentFree := range []bool{false, true} {
		b.Run(fmt.Sprint("content=", !contentFree), func(b *testing.B) {
			traces := simulate.Fleet{Rate: 3.65, ContentFree: contentFree, Story: simulate.StoryEnding(end)}.Traces(recordedAt, end)
			path, spans := recording(b, traces)
			require.GreaterOrEqual(b, spans, 100_000)
			want, policy := workIn(traces), fleetPolicy(b)
			var cpu time.Duration
			for b.Loop() {
				report := replayJSON(b, path, "--policy", policy)
				cpu += report.cpu
				require.Equal(b, want, workOf(report.Summary))
				require.Contains(b, detectorsOf(report.Alerts), "share_shift")
			}
			file, err := os.Stat(path)
			require.NoError(b, err)
			b.ReportMetric(float64(spans), "spans")
			b.ReportMetric(float64(file.Size())/1e6, "MB")
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/replay")
			b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/replay")
		})
	}
}

// BenchmarkDemoFirstAlert times the demo from its start to its first alert. The target is 30 s.
func BenchmarkDemoFirstAlert(b *testing.B) {
	harness.Binary(b)
	var cpu time.Duration
	for b.Loop() {
		demo := harness.Start(b, "demo", "--format", "json")
		demo.Await("the first alert", func() bool { return len(alertLines(b, demo)) > 0 })
		b.StopTimer()
		cpu += demo.Stop().CPU
		b.StartTimer()
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/first-alert")
	b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/first-alert")
}

// BenchmarkDemoStory times the demo's whole story in real time, and checks how it was told.
func BenchmarkDemoStory(b *testing.B) {
	harness.Binary(b)
	for b.Loop() {
		demo := harness.Start(b, "demo", "--format", "json")
		for _, detector := range storyAlerts {
			demo.Await(detector, func() bool { return slices.Contains(detectorsOf(alertLines(b, demo)), detector) })
		}
		b.StopTimer()
		demo.Stop()
		assertOneStory(b, alertLines(b, demo))
		assertInOrder(b, alertLines(b, demo))
		b.StartTimer()
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/story")
}

// BenchmarkCanaryToWebhook times a canary span from the start of its request to the
// page's arrival, on a server that holds a day of history and is taking about 100
// spans a second. The target is 2 s at the 99th percentile: use -benchtime 200x.
func BenchmarkCanaryToWebhook(b *testing.B) {
	hook := harness.NewReceiver(b)
	server, now := harness.Serve(b, "--policy", fleetPolicy(b), "--webhook", hook.URL), time.Now()
	history := simulate.Fleet{}.Traces(now.Add(-simulate.History), now)
	server.Send(history)
	awaitWork(b, server, workIn(history))

	ctx, stop := context.WithCancel(b.Context())
	traffic := make(chan error)
	go func() {
		stream := simulate.Fleet{Rate: 350}.Stream(time.Now())
		var err error
		for tick := time.Tick(time.Second); err == nil && ctx.Err() == nil; {
			_, err = simulate.Send(b.Context(), server.HTTP, stream.Until(<-tick))
		}
		traffic <- err
	}()

	var delays []time.Duration
	for b.Loop() {
		// A new agent and tool each time, or the call would only join the first incident.
		agent, start := fmt.Sprint("agent-", len(delays)), time.Now()
		server.Send(canaryCall(agent, "decoy_of_"+agent).seq())
		server.Await("the page", func() bool {
			for _, page := range pagesIn(eventsSince(b, hook, start)) {
				if page.Data.Agents[0].Name == agent {
					delays = append(delays, page.At.Sub(start))
					return true
				}
			}
			return false
		})
	}
	stop()
	assert.NoError(b, <-traffic)
	slices.Sort(delays)
	for unit, percent := range map[string]int{"s-p50": 50, "s-p99": 99, "s-max": 100} {
		b.ReportMetric(delays[(len(delays)*percent+99)/100-1].Seconds(), unit)
	}
}
