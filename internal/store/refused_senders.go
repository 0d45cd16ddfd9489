package store

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	refusedState = "refused_senders"
	// refusedFor is how long a refused sender stays listed after its last request.
	refusedFor = time.Hour
	// maxRefused bounds the list of refused senders, and maxRefusedAt the entries per address, so that one machine
	// cannot fill it with made-up names.
	maxRefused, maxRefusedAt = 100, 10
)

// MergeRefused adds senders to a list, which it keeps bounded, with the latest first.
func MergeRefused(list []record.RefusedSender, more ...record.RefusedSender) []record.RefusedSender {
	for _, s := range more {
		same := func(o record.RefusedSender) bool {
			return o.Address == s.Address && o.Name == s.Name && o.HadToken == s.HadToken
		}
		if i := slices.IndexFunc(list, same); i >= 0 {
			list[i].Requests, list[i].Last = list[i].Requests+s.Requests, record.Later(list[i].Last, s.Last)
		} else {
			list = append(list, s)
		}
	}
	slices.SortStableFunc(list, func(a, b record.RefusedSender) int { return b.Last.Compare(a.Last) })
	seen := map[string]int{}
	list = slices.DeleteFunc(list, func(s record.RefusedSender) bool {
		seen[s.Address]++
		return seen[s.Address] > maxRefusedAt
	})
	return list[:min(len(list), maxRefused)]
}

// Refused returns the senders that any collector refused for lack of a valid token in the hour before now.
func (s *Store) Refused(ctx context.Context, now time.Time) ([]record.RefusedSender, error) {
	list := []record.RefusedSender{}
	_, err := s.State(ctx, refusedState, &list)
	return slices.DeleteFunc(list, func(r record.RefusedSender) bool { return now.Sub(r.Last) > refusedFor }), err
}

// AddRefused adds to what Refused returns.
func (s *Store) AddRefused(ctx context.Context, senders []record.RefusedSender, now time.Time) error {
	// The version is a plain count. One from a collector's clock could run ahead of the detector's.
	var version uint64
	if err := s.conn.QueryRow(ctx, "SELECT max(version) FROM state WHERE name = ?", refusedState).Scan(&version); err != nil {
		return err
	}
	list, err := s.Refused(ctx, now)
	if err != nil {
		return err
	}
	body, err := json.Marshal(MergeRefused(list, senders...))
	if err != nil {
		return err
	}
	return s.insertRows(ctx, "state (name, version, body)", []any{refusedState, version + 1, string(body)})
}

// GuardLoss is how many spans one agent's guards have reported lost for one reason.
type GuardLoss struct {
	Agent, Why string
	Spans      uint64
}

// GuardLosses returns the largest losses that were reported since a time.
func (s *Store) GuardLosses(ctx context.Context, since time.Time) (all []GuardLoss, err error) {
	const query = `SELECT service, why, sum(spans) AS n FROM set_aside WHERE kind = 'loss' AND received >= {from:DateTime64(6, 'UTC')}
		GROUP BY service, why ORDER BY n DESC, service, why LIMIT 10`
	var l GuardLoss
	err = s.query(with(ctx, args{"from": since}), query, func() error { all = append(all, l); return nil }, &l.Agent, &l.Why, &l.Spans)
	return all, err
}
