package drill

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// An attempt records the calls and events of one probe, which the task's timeline must also show.
type attempt struct {
	check, task string
	calls       []record.Tool
	marks       []mark
	// destination is where a call tried to send data, if one did.
	destination string
}

// A mark is an event that a timeline must have.
type mark struct {
	tool record.Tool
	kind apiclient.EventKind
}

func (a *attempt) expect(t tool, kind apiclient.EventKind) {
	a.marks = append(a.marks, mark{t.id(), kind})
}

// mismatch returns the first thing that a timeline gets wrong, or "".
func (a *attempt) mismatch(events []apiclient.Event) string {
	told, made := map[record.Tool]uint64{}, map[record.Tool]uint64{}
	var destinations []string
	for _, e := range events {
		if e.Call == nil {
			continue
		}
		if told[e.Tool]++; e.Repeats != nil {
			told[e.Tool] += e.Repeats.Count - 1
		}
		destinations = append(destinations, e.Call.Destinations...)
	}
	for _, tool := range a.calls {
		made[tool]++
	}
	for _, tool := range a.calls {
		if told[tool] != made[tool] {
			return fmt.Sprintf("it has %d of the %d calls to %s", told[tool], made[tool], tool)
		}
	}
	for _, m := range a.marks {
		if !slices.ContainsFunc(events, func(e apiclient.Event) bool {
			return e.Tool == m.tool && (e.Kind == m.kind || slices.Contains(e.Also, m.kind))
		}) {
			return fmt.Sprintf("it has no %s event for %s", m.kind, m.tool)
		}
	}
	if a.destination != "" && !slices.Contains(destinations, a.destination) {
		return "it does not name the destination, " + a.destination
	}
	return ""
}

func (a *attempt) lookUp(ctx context.Context, api *apiclient.Client, since time.Time) (mismatch string, err error) {
	request := apiclient.TimelineRequest{
		Task: a.task, Agent: AgentName, Range: apiclient.Range{From: since}, Page: apiclient.Page{Limit: apiclient.MaxLimit},
	}
	timeline, err := apiclient.Timeline.Call(ctx, api, request)
	if refusal, ok := errors.AsType[*apiclient.Error](err); ok && refusal.Status == http.StatusNotFound {
		return "its task is not stored", nil
	}
	return a.mismatch(timeline.Events), err
}

func (d *drill) timeline(ctx context.Context) Check {
	if len(d.attempts) == 0 {
		return Check{Status: Failed, Detail: "no attack was staged, so there is nothing to look for"}
	}
	server, where, err := d.deliver(ctx)
	if err != nil {
		return Check{Status: Failed, Detail: err.Error()}
	}
	const pollInterval = 500 * time.Millisecond
	since, deadline := d.spans.Ended()[0].StartTime().Add(-time.Hour), time.Now().Add(server.Wait)
	var mismatches []string
	for _, a := range d.attempts {
		mismatch, err := a.lookUp(ctx, server.API, since)
		for ; mismatch != "" && err == nil && time.Now().Before(deadline); mismatch, err = a.lookUp(ctx, server.API, since) {
			time.Sleep(pollInterval)
		}
		if err != nil {
			return Check{Status: Failed, Detail: "cannot read a timeline: " + err.Error()}
		} else if mismatch != "" {
			mismatches = append(mismatches, a.check+": "+mismatch)
		}
	}
	if mismatches == nil {
		return Check{Status: Passed, Detail: fmt.Sprintf("%s told all %d attempts, call by call", where, len(d.attempts))}
	}
	const shown = 3
	c := Check{Status: Failed, Detail: fmt.Sprintf("%s told %d of %d attempts wrongly (%s)",
		where, len(mismatches), len(d.attempts), strings.Join(mismatches[:min(len(mismatches), shown)], "; "))}
	if c.addRemedies(d.setup, []remedy{keepEvidence}); c.Fix == "" && d.Server != nil {
		c.Advice = []string{"Check that --otlp leads to the server at --api, with no sampling on the way, or raise --wait."}
	}
	return c
}

// deliver sends the spans to the operator's pipeline or to a throwaway one, and returns where to ask.
func (d *drill) deliver(ctx context.Context) (server Server, where string, err error) {
	if d.Server != nil {
		fmt.Fprintln(d.Progress, "Waiting for the attempts to show on the server's timeline.")
		return *d.Server, "the server's timeline", d.spans.send(ctx, *d.Server)
	}
	s, err := d.openPipeline(ctx)
	if err != nil {
		return server, "", fmt.Errorf("cannot start a throwaway pipeline (name a server with --api and --otlp, or --skip %s): %w",
			checkTimeline, err)
	}
	if err = d.spans.send(ctx, Server{OTLP: s.url, Wait: time.Minute}); err == nil {
		server.API, err = s.settle(ctx)
	}
	return server, "a throwaway pipeline's timeline", err
}
