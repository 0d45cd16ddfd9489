package notify

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Whatever the order of changes, outages and restarts: an open incident that has
// paged keeps a page, none is left out, each reopening rings, and no page outlives its incidents.
func TestPagesFollowAnyHistory(t *testing.T) {
	for seed := range uint64(60) {
		var (
			rng       = rand.New(rand.NewPCG(seed, 0))
			now       = time.Date(2026, 9, 22, 0, 0, 0, 0, time.UTC)
			incidents = map[string]*record.Incident{}
			open      = map[string]bool{} // what PagerDuty holds
			unrung    = map[string]bool{} // incidents that reopened since they last rang
			p         *pagerDuty
		)
		restart := func() {
			next := &pagerDuty{tracker: newTracker(record.Critical, "")}
			if p != nil {
				require.NoError(t, json.Unmarshal(encode(p.savedState()), next.savedState()))
			}
			p = next
			p.resume(now)
			p.applyUpdate(update{incidents: incidents})
		}
		deliver := func(limit int) {
			for m := p.plan(now, nil).next; m != nil && limit > 0; m, limit = p.plan(now, nil).next, limit-1 {
				switch e := decode[pagerDutyEvent](t, request{body: m.body}); e.Action {
				case "trigger":
					for _, id := range m.subjects {
						unrung[id] = unrung[id] && open[e.DedupKey]
					}
					open[e.DedupKey] = true
				case "resolve":
					delete(open, e.DedupKey)
				}
				m.accepted(now)
			}
		}
		set := func(in record.Incident) {
			incidents[in.ID] = &in
			p.applyUpdate(update{incidents: map[string]*record.Incident{in.ID: &in}})
		}
		end := func(in record.Incident) {
			in.Status, in.Resolution, in.ResolvedAt = record.Resolved, record.Recovered, new(now)
			set(in)
		}

		restart()
		for range 200 {
			now = now.Add(time.Duration(1+rng.IntN(40)) * time.Second)
			in := record.Incident{ID: fmt.Sprint(rng.IntN(15)), Severity: record.Critical, Status: record.Resolved}
			if known := incidents[in.ID]; known != nil {
				in = *known
			}
			switch step := rng.IntN(5); {
			case incidents[in.ID] == nil:
				set(with(in, record.Critical, record.Open))
			case in.Status == record.Resolved || step == 4:
				in = reopen(in, "New harm.")
				in.ReopenedAt, unrung[in.ID] = new(now), true
				set(in)
			case step == 0:
				set(with(in, record.Critical, record.Acknowledged))
			case step == 1:
				in.Status, in.SnoozedUntil = record.Snoozed, new(now.Add(3*time.Minute))
				set(in)
			case step == 2:
				end(in)
			default:
				restart()
			}
			deliver(rng.IntN(3))
			for id, entry := range p.state.Sent {
				require.True(t, entry.Status == record.Resolved || open[entry.Page], "seed %d: %s lost its page", seed, id)
			}
		}

		for _, in := range incidents {
			if in.Status != record.Resolved {
				end(*in)
			}
		}
		now = now.Add(stormWindow)
		deliver(100)
		require.Empty(t, open, "seed %d", seed)
		require.Zero(t, p.plan(now, nil).pending, "seed %d", seed)
		for id := range incidents {
			require.Positive(t, p.messages(id), "seed %d: %s never paged", seed, id)
			require.False(t, unrung[id], "seed %d: %s reopened without ringing", seed, id)
		}
	}
}
