package demo

import (
	"context"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/app/server"
	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/base/listen"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// pollInterval is how often live spans are sent and alerts are fetched.
	pollInterval = 500 * time.Millisecond
	// attackDelay is the pause between history and attack. A stream starts its tasks up to a
	// second ahead, and the attack must begin after those.
	attackDelay = 2 * time.Second
	// alertDelay is how long the demo waits for the last alerts and figures of an attack before it moves on.
	alertDelay = 3 * time.Second
)

// A player sends the simulated traffic to a running server, and narrates what happens.
type player struct {
	*printer
	otlp, console string
	api           *apiclient.Client
	stream        *simulate.Stream
	// enforcing holds the ids of the blocks that each agent's guard has applied.
	enforcing map[string][]string
}

// play loads the history and then sends live traffic. It returns only with an error, which may be the context's.
func play(ctx context.Context, at server.Addresses, out *printer) (err error) {
	s := &player{printer: out, otlp: at.OTLPHTTP, console: listen.URL(at.API), enforcing: map[string][]string{}}
	if s.api, err = apiclient.New(at.API, "", nil); err != nil {
		return err
	}
	s.say("\n  Console  %s\n", s.console)

	now := time.Now()
	var story *simulate.Story
	if s.Finished {
		story = simulate.StoryEnding(now)
	}
	s.stream = simulate.Fleet{Story: story, Guarded: true}.Stream(now.Add(-simulate.History))
	if err := s.load(ctx, now); err != nil {
		return err
	}
	if story == nil {
		story = simulate.StoryFrom(time.Now().Add(attackDelay))
		s.stream.Attack(story)
		s.say("Live traffic starts now, with a rush of work for the %s agent. The attack takes %s, and is then blocked.",
			simulate.Victim, time.Until(story.End()).Round(time.Second))
	}
	return s.live(ctx, story)
}

// load sends the history, and waits until the server has assembled its spans into tasks.
func (s *player) load(ctx context.Context, until time.Time) error {
	s.say("Loading a day of history over OTLP.")
	spans, err := simulate.Send(ctx, s.otlp, s.stream.Until(until))
	tasks := s.stream.EndedTasks
	for err == nil {
		var totals apiclient.SummaryResponse
		if totals, err = apiclient.Summary.Call(ctx, s.api, apiclient.Range{}); err != nil {
			break
		}
		if totals.Summary.Succeeded.N+totals.Summary.Failed.N >= tasks {
			s.say("Loaded %d tasks, in %d spans, in %.1f s.", tasks, spans, time.Since(until).Seconds())
			break
		}
		err = pause(ctx)
	}
	return err
}

// live sends spans as they end, prints each stage and each alert as it comes, and blocks the suspect tool once the attack is over.
func (s *player) live(ctx context.Context, story *simulate.Story) error {
	next, closing := simulate.RugPull, time.Now().Add(alertDelay)
	if story.End().After(closing) {
		closing = story.End()
	}
	var responded, concluded, recovered bool
	for {
		if err := s.syncGuards(ctx); err != nil {
			return err
		}
		now, block := time.Now(), s.stream.Contained()
		// The user may have blocked the suspect tool already, which ends the attack.
		for ; next < simulate.Stages && !now.Before(story.At(next)); next++ {
			if block == nil {
				s.stage(next, story.At(next))
			}
		}
		if _, err := simulate.Send(ctx, s.otlp, s.stream.Until(now)); err != nil {
			return err
		}
		alerts, err := apiclient.Alerts.Call(ctx, s.api, apiclient.AlertsRequest{})
		if err != nil {
			return err
		}
		incidents, err := apiclient.Incidents.Call(ctx, s.api, apiclient.ListRequest{})
		if err != nil {
			return err
		}
		s.report(alerts.Alerts, incidents.Incidents)
		paged := slices.IndexFunc(incidents.Incidents, func(in record.Incident) bool { return in.Containment != "" && in.MergedInto == "" })
		switch {
		case block == nil && !responded && now.After(closing) && paged >= 0:
			responded, err = true, s.respond(ctx, &incidents.Incidents[paged])
		case block != nil && !concluded:
			if concluded, err = s.confirmed(ctx, block); concluded {
				responded = true
				s.conclude(incidents.Incidents, s.console)
			}
		case block != nil && !recovered && now.After(simulate.Recovered(block).Add(alertDelay)):
			recovered, err = true, s.recovery(ctx, apiclient.Range{From: story.At(simulate.RugPull), To: simulate.Recovered(block)})
		}
		if err != nil {
			return err
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pollInterval):
		return nil
	}
}
