package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/toolvigil/toolvigil/internal/alerting/incident"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The longest author and note of an action, in characters.
const (
	maxAuthor = 200
	maxNote   = 4000
)

func actionFrom(by apiclient.Signature) (record.Action, error) {
	action := record.Action{By: strings.TrimSpace(by.By), Note: strings.TrimSpace(by.Note)}
	switch {
	case action.By == "" || utf8.RuneCountInString(action.By) > maxAuthor:
		return action, invalid("by must say who is acting, in at most %d characters", maxAuthor)
	case utf8.RuneCountInString(action.Note) > maxNote:
		return action, invalid("the text must be at most %d characters", maxNote)
	}
	return action, nil
}

func (s *server) act(ctx context.Context, r apiclient.ActionRequest) (response apiclient.IncidentResponse, err error) {
	action, err := actionFrom(r.Signature)
	if err != nil {
		return response, err
	}
	if action.Kind = r.Kind; r.Kind == record.ActSnooze {
		action.Until = new(r.Until.UTC())
	}
	response.Incident, err = s.Monitor.Act(ctx, r.ID, action, r.Revision)
	return response, asConflict(err)
}

// asConflict turns incident.ErrChanged, the refusal of an out-of-date action, into a 409.
func asConflict(err error) error {
	if errors.Is(err, incident.ErrChanged) {
		return &apiclient.Error{Status: http.StatusConflict, Message: err.Error()}
	}
	return err
}

func (s *server) accept(ctx context.Context, r apiclient.AcceptRequest) (response apiclient.AcceptResponse, err error) {
	action, err := actionFrom(r.Signature)
	if err != nil {
		return response, err
	}
	response.Lessons, err = s.Monitor.Accept(ctx, r.ID, action, r.Revision)
	return response, asConflict(err)
}

func (s *server) exceptions(ctx context.Context, r apiclient.ExceptionsRequest) (response apiclient.ExceptionsResponse, err error) {
	if response.Exceptions = s.Monitor.Exceptions(); r.Incident == "" {
		return response, nil
	}
	inc, err := s.Monitor.Incident(ctx, r.Incident)
	response.Exceptions = slices.DeleteFunc(response.Exceptions, func(x record.Exception) bool {
		return !slices.Contains(inc.IDs(), x.Incident)
	})
	return response, err
}

func (s *server) withdraw(ctx context.Context, r apiclient.WithdrawRequest) (record.Exception, error) {
	action, err := actionFrom(r.Signature)
	if err != nil {
		return record.Exception{}, err
	}
	return s.Monitor.Withdraw(ctx, r.ID, action)
}

func (s *server) expect(ctx context.Context, r apiclient.ExpectRequest) (record.ExpectedChange, error) {
	const hour, week = 3600, 7 * 24 * 3600
	signature, err := actionFrom(apiclient.Signature{By: cmp.Or(r.By, "unknown"), Note: r.Reason})
	if err != nil {
		return record.ExpectedChange{}, err
	}
	if r.Seconds < 0 || r.Seconds > week {
		return record.ExpectedChange{}, invalid("a change can be expected for at most a week")
	}
	now := s.Monitor.Now()
	change := record.ExpectedChange{
		Agent: record.Agent{Name: r.Agent, Environment: r.Environment},
		At:    now, Until: now.Add(time.Duration(cmp.Or(r.Seconds, hour)) * time.Second),
		Reason: signature.Note, By: signature.By,
	}
	return change, s.Monitor.Expect(ctx, change)
}

func (s *server) testAlert(ctx context.Context, _ struct{}) (response apiclient.TestAlertResponse, err error) {
	if s.Notifier != nil {
		response.Results = s.Notifier.Test(ctx)
	}
	if len(response.Results) == 0 {
		return response, invalid("no receiver is configured: start serve with --alertmanager, --slack, --pagerduty or --webhook")
	}
	return response, nil
}
