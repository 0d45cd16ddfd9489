package api

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/toolvigil/toolvigil/internal/base/environ"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func (s *server) status(ctx context.Context, _ struct{}) (record.Status, error) {
	status, err := s.Monitor.Status(ctx)
	for _, r := range s.receivers() {
		if r.LastError != "" {
			status.Problems = append(status.Problems, fmt.Sprintf("%s is not taking notifications: %s", r.Receiver, r.LastError))
		}
	}
	return status, err
}

// statusWithLosses adds to the status the spans that never arrived: those of refused senders, and those that guards lost.
func (s *server) statusWithLosses(ctx context.Context, request struct{}) (record.Status, error) {
	status, err := s.status(ctx, request)
	if err != nil {
		return status, err
	}
	now := s.Monitor.Now()
	if status.Refused, err = s.Store.Refused(ctx, now); err != nil {
		return status, err
	}
	const named = 5
	for _, r := range status.Refused[:min(len(status.Refused), named)] {
		token := "no token"
		if r.HadToken {
			token = "the wrong token"
		}
		const sentence = "a sender was refused with 401, as it sent %s: %q at %s (requests: %d, the last at %s UTC). Give it %s"
		status.Problems = append(status.Problems, fmt.Sprintf(sentence,
			token, r.Name, cmp.Or(r.Address, "an unknown address"), r.Requests, r.Last.UTC().Format(time.TimeOnly), environ.IngestToken))
	}
	if more := len(status.Refused) - named; more > 0 {
		status.Problems = append(status.Problems,
			fmt.Sprintf("at least %d more senders were refused: status --format json lists the latest", more))
	}
	losses, err := s.Store.GuardLosses(ctx, now.Add(-24*time.Hour))
	for _, l := range losses {
		status.Problems = append(status.Problems,
			fmt.Sprintf("spans of %q are missing, so its figures are too low: %d %s", l.Agent, l.Spans, l.Why))
	}
	return status, err
}
