package tune

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/query/investigate"
	"github.com/toolvigil/toolvigil/internal/store"
)

const (
	maxAlerts = 5000
	// maxPeriods bounds the excluded periods, since the query compares every task with each of them.
	maxPeriods = 200
)

// implicatingAlerts returns the warnings and critical alerts of a scope. It leaves out those that somebody declared harmless,
// and telemetry gaps, which say nothing about the calls that did arrive.
func implicatingAlerts(ctx context.Context, s *store.Store, scope store.Scope) ([]record.Alert, error) {
	filter := record.Filter{From: scope.Period.From, To: store.Always.To, Agent: scope.Agent, Severity: record.Warning, Limit: maxAlerts}
	alerts, err := s.Alerts(ctx, filter)
	if err != nil {
		return nil, err
	}
	incidents, err := s.Incidents(ctx, filter)
	harmless := map[string]bool{}
	for _, inc := range incidents {
		harmless[inc.ID] = inc.Resolution == record.FalseAlarm || inc.Resolution == record.Accepted
	}
	return slices.DeleteFunc(alerts, func(a record.Alert) bool { return harmless[a.Incident] || a.Detector == "telemetry_gap" }), err
}

// implicatedPeriods joins each agent's alerts into periods, from onset to resolution.
func implicatedPeriods(alerts []record.Alert, within record.Period) []apiclient.LeftOutPeriod {
	periods := []apiclient.LeftOutPeriod{}
	for _, a := range alerts {
		p := record.Period{From: a.FiredAt, To: within.To}
		if !a.Onset.IsZero() && a.Onset.Before(p.From) {
			p.From = a.Onset
		}
		if a.ResolvedAt != nil {
			p.To = *a.ResolvedAt
		}
		if p.Overlaps(within) {
			periods = append(periods, apiclient.LeftOutPeriod{Agent: a.Agent, Range: apiclient.Range{From: p.From.UTC(), To: p.To.UTC()},
				Detectors: []string{a.Detector}})
		}
	}
	slices.SortFunc(periods, func(a, b apiclient.LeftOutPeriod) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Environment, b.Environment), a.From.Compare(b.From))
	})
	// While there are more than maxPeriods, join them across ever longer gaps. That only excludes more calls from the draft.
	periods = join(periods, 0)
	length := within.To.Sub(within.From)
	for pause := length / maxAlerts; len(periods) > maxPeriods && pause > 0 && pause < length; pause *= 2 {
		periods = join(periods, pause)
	}
	return periods
}

func join(periods []apiclient.LeftOutPeriod, pause time.Duration) []apiclient.LeftOutPeriod {
	joined := periods[:0]
	for _, p := range periods {
		if n := len(joined); n == 0 || joined[n-1].Agent != p.Agent || p.From.Sub(joined[n-1].To) > pause {
			joined = append(joined, p)
			continue
		}
		last := &joined[len(joined)-1]
		last.To = record.Later(last.To, p.To)
		last.Detectors = slices.Compact(slices.Sorted(slices.Values(slices.Concat(last.Detectors, p.Detectors))))
	}
	return joined
}

// implicatedDestinations returns where the harmful calls that alerts point to
// sent data, each with a detector that says so. A host that a call contacted on the
// way to its destinations, such as a mail relay, counts only if the alert names it.
func implicatedDestinations(ctx context.Context, in *investigate.Investigator, alerts []record.Alert) (map[string]string, error) {
	var evidence []record.Evidence
	byCall := map[record.Ref][]*record.Alert{}
	for i := range alerts {
		if a := &alerts[i]; investigate.Harmful(a) {
			evidence = append(evidence, a.Evidence...)
			for _, e := range a.Evidence {
				byCall[e.Ref] = append(byCall[e.Ref], a)
			}
		}
	}
	tasks, err := in.TasksOf(ctx, evidence)
	implicated := map[string]string{}
	for _, t := range tasks {
		for _, c := range t.Calls {
			for _, a := range byCall[c.Ref] {
				// The call that brought the hostile text is evidence too, but did no harm.
				if a.Tool != c.Tool {
					continue
				}
				for _, to := range c.SentTo() {
					if slices.Contains(c.Destinations, to) || len(c.Destinations) == 0 || strings.Contains(a.Summary, to) {
						implicated[to] = cmp.Or(implicated[to], a.Detector)
					}
				}
			}
		}
	}
	return implicated, err
}
