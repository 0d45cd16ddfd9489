package monitor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/detectors"
	"github.com/toolvigil/toolvigil/internal/alerting/incident"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

var (
	// ErrNotFound is wrapped by the error for an unknown incident, alert, block or exception.
	ErrNotFound = incident.ErrNotFound
	// ErrStarting is returned for an action that comes before the first tick.
	ErrStarting = errors.New("detection is starting: try again in a moment")

	errRecording = fmt.Errorf("%w: this is a recording, not a running server", incident.ErrRefused)
)

// change applies an operator's change, and returns once it is stored.
func (m *Monitor) change(ctx context.Context, apply func() error) error {
	m.mu.Lock()
	var err error
	switch {
	case m.readOnly:
		err = errRecording
	case !m.warm:
		err = ErrStarting
	default:
		m.catchUp(m.Now())
		if err = apply(); err == nil {
			m.dirty = true
		}
	}
	m.mu.Unlock()
	if err != nil {
		return err
	}
	return m.save(ctx, true)
}

// Expect announces a deploy.
func (m *Monitor) Expect(ctx context.Context, change record.ExpectedChange) error {
	return m.change(ctx, func() error {
		m.engine.Expect(change)
		return nil
	})
}

// Incident returns one incident.
func (m *Monitor) Incident(ctx context.Context, id string) (record.Incident, error) {
	found, err := m.store.Incidents(ctx, record.Filter{ID: id, Limit: 1})
	if err != nil {
		return record.Incident{}, err
	}
	if id == "" || len(found) == 0 {
		return record.Incident{}, fmt.Errorf("incident %q: %w", id, ErrNotFound)
	}
	return found[0], nil
}

// Act records an action on an incident. If a revision is given, the action applies only to the harm shown in that
// revision. Closing an incident also ends its alerts. false_alarm and accept create exceptions, and resolve withdraws
// those.
func (m *Monitor) Act(ctx context.Context, id string, action record.Action, revision string) (inc record.Incident, err error) {
	m.acting.Lock()
	defer m.acting.Unlock()
	if err := m.load(ctx, id); err != nil {
		return inc, err
	}
	action.At = m.Now()
	teaches := action.Kind == record.ActFalseAlarm || action.Kind == record.ActAccept
	err = m.change(ctx, func() error {
		if inc, _ = m.incidents.Get(id); teaches {
			if err := m.checkRoom(inc.Lessons); err != nil {
				return err
			}
		}
		changes, ended, err := m.incidents.Act(id, action, revision)
		if m.note(changes); err != nil || changes.Empty() {
			return err
		}
		end := m.engine.Dismiss
		if teaches {
			end = m.engine.Accept
		}
		for _, alert := range ended {
			_ = end(alert, action.At) // It fails only for an alert that has ended already.
		}
		if teaches {
			m.engine.Learn(inc.Lessons, record.Exception{Incident: id, By: action.By, At: action.At, Note: action.Note})
		} else if action.Kind == record.ActResolve {
			m.engine.Withdraw(action.At, func(x *record.Exception) bool { return x.Incident == id && x.Alert == "" })
		}
		m.catchUp(action.At)
		inc, _ = m.incidents.Get(id)
		return nil
	})
	return inc, err
}

func (m *Monitor) checkRoom(lessons []record.Lesson) error {
	if n := len(m.engine.Exceptions()); len(lessons) > 0 && n+len(lessons) > detectors.MaxExceptions {
		return fmt.Errorf("%w: there are %d exceptions already: withdraw some, or move them into the policy", incident.ErrRefused, n)
	}
	return nil
}

// Accept resolves one alert as normal and creates its exceptions, which it returns. The incident's other alerts are
// unaffected. revision is the incident's, and optional, as for Act.
func (m *Monitor) Accept(ctx context.Context, alertID string, action record.Action, revision string) (learnt []record.Lesson, err error) {
	action.At, action.Kind = m.Now(), record.ActNote
	err = m.change(ctx, func() error {
		firing := m.incidents.Firing()
		i := slices.IndexFunc(firing, func(a record.Alert) bool { return a.ID == alertID })
		if i < 0 {
			return fmt.Errorf("firing alert %q: %w", alertID, ErrNotFound)
		}
		a := firing[i]
		if learnt, err = m.incidents.LessonsOf(a, revision); err != nil {
			return err
		}
		if err := m.checkRoom(learnt); err != nil {
			return err
		}
		if err := m.engine.Accept(alertID, action.At); err != nil {
			return fmt.Errorf("%w: %w", incident.ErrRefused, err)
		}
		m.engine.Learn(learnt, record.Exception{Incident: a.Incident, Alert: a.ID, By: action.By, At: action.At, Note: action.Note})
		action.Note = fmt.Sprintf("Accepted %s alert %s as normal. %s", a.Detector, a.ID, action.Note)
		m.note(m.incidents.Record(a.Incident, action))
		m.catchUp(action.At)
		return nil
	})
	return learnt, err
}

// Exceptions returns every exception, the latest first.
func (m *Monitor) Exceptions() []record.Exception {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.engine.Exceptions()
}

// Withdraw removes an exception, and records that on the incident that it came from.
func (m *Monitor) Withdraw(ctx context.Context, id string, action record.Action) (record.Exception, error) {
	m.acting.Lock()
	defer m.acting.Unlock()
	all := m.Exceptions()
	i := slices.IndexFunc(all, func(x record.Exception) bool { return x.ID == id })
	if i < 0 {
		return record.Exception{}, fmt.Errorf("exception %q: %w: `toolvigil exceptions` lists those that stand", id, ErrNotFound)
	}
	x := all[i]
	if err := m.load(ctx, x.Incident); err != nil {
		return x, err
	}
	action.Kind, action.At, action.Note = record.ActWithdraw, m.Now(), strings.TrimSpace(x.Text+" "+action.Note)
	return x, m.change(ctx, func() error {
		m.engine.Withdraw(action.At, func(x *record.Exception) bool { return x.ID == id })
		m.note(m.incidents.Record(x.Incident, action))
		return nil
	})
}
