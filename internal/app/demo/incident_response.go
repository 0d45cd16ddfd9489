package demo

import (
	"context"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/alerting/incident"
	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// syncGuards does for each simulated agent what its guard would: it fetches the blocks,
// applies them, and confirms them with the next request.
func (s *player) syncGuards(ctx context.Context) error {
	for _, agent := range simulate.Agents() {
		answer, err := apiclient.SyncGuard.Call(ctx, s.api, apiclient.SyncRequest{
			Guard:    blocking.Guard{ID: "demo-" + agent, Agent: agent, Host: "simulated"},
			Coverage: blocking.Coverage{Servers: simulate.Servers(agent)}, Enforcing: s.enforcing[agent],
		})
		if err != nil {
			return err
		}
		s.enforcing[agent] = s.stream.Obey(agent, answer.Blocks)
	}
	return nil
}

// respond acts as the on-call engineer: it places the block that the incident's containment command describes.
func (s *player) respond(ctx context.Context, in *record.Incident) error {
	s.say("\n%s  -- Response: Block --\n%s\n\n%s$ %s\n", clock(time.Now()),
		wrap("The page carries the command that contains the incident. The demo now does what it says, through the API:"),
		indent, safetext.Visible(in.Containment))
	target := incident.Target(in)
	preview, err := apiclient.PreviewBlock.Call(ctx, s.api, target)
	if err != nil {
		return err
	}
	s.say("%sIn the last day this would have stopped %d of the fleet's %d calls.", indent, preview.Calls, preview.AllCalls)
	_, err = apiclient.PlaceBlock.Call(ctx, s.api, apiclient.PlaceBlockRequest{Target: target, Reason: "incident " + in.ID, By: "the demo"})
	return err
}

// confirmed reports whether every guard enforces the block, and says so if they do.
func (s *player) confirmed(ctx context.Context, b *record.Block) (bool, error) {
	status, err := apiclient.Block.Call(ctx, s.api, apiclient.ByID{ID: b.ID})
	if err != nil || len(status.Absent) > 0 {
		return false, err
	}
	s.say("%s\n%sSimulated guards enforcing it: %d. Agents with no guard: %d. The charts will show the recovery by %s.",
		wrap("Block "+b.ID+" is on "+b.String()+"."), indent, status.Enforcing, len(status.Unguarded), clock(simulate.Recovered(b)))
	return true, nil
}

// recovery prints the worst and the latest value of two of the incident's charts, to show that the block worked.
func (s *player) recovery(ctx context.Context, period apiclient.Range) error {
	s.say("\n%s  -- Response: Recovery --", clock(time.Now()))
	for _, chart := range []struct {
		label  string
		metric apiclient.Metric
		tools  []string
	}{
		{"Tasks that use " + simulate.Suspect, apiclient.MetricShare, []string{simulate.Suspect}},
		{"Results with hostile text", apiclient.MetricHitRate, nil},
	} {
		answer, err := apiclient.TimeSeries.Call(ctx, s.api, apiclient.SeriesRequest{
			Metric: chart.metric, Range: period, Selection: apiclient.Selection{Agents: []string{simulate.Victim}, Tools: chart.tools}})
		if err != nil {
			return err
		}
		for _, series := range answer.Series {
			var known []float64
			for _, value := range series.Values {
				if value != nil {
					known = append(known, 100**value)
				}
			}
			if len(known) > 0 {
				s.say("%s%s: %.0f%% in the worst minute, and %.0f%% in the last.", indent, chart.label, slices.Max(known), known[len(known)-1])
			}
		}
	}
	return nil
}
