package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// WriteAlerts stores the latest state of each alert.
func (s *Store) WriteAlerts(ctx context.Context, alerts []record.Alert) error {
	return writeEpisodes(ctx, s, "derived_alerts (id, version, fired_at, resolved_at, body)", alerts,
		func(a *record.Alert) (string, time.Time, *time.Time) { return a.ID, a.FiredAt, a.ResolvedAt })
}

// WriteIncidents stores the latest state of each incident.
func (s *Store) WriteIncidents(ctx context.Context, incidents []record.Incident) error {
	return writeEpisodes(ctx, s, "derived_incidents (id, version, opened_at, resolved_at, body)", incidents,
		func(i *record.Incident) (string, time.Time, *time.Time) { return i.ID, i.OpenedAt, i.ResolvedAt })
}

func writeEpisodes[T any](ctx context.Context, s *Store, target string, all []T, head func(*T) (string, time.Time, *time.Time)) error {
	rows := make([][]any, len(all))
	for i := range all {
		body, err := json.Marshal(&all[i])
		if err != nil {
			return err
		}
		id, began, resolved := head(&all[i])
		rows[i] = []any{id, s.NextVersion(), began, resolved, string(body)}
	}
	return s.insertRows(ctx, target, rows...)
}

// Alerts returns the alerts that match, the last to fire first.
func (s *Store) Alerts(ctx context.Context, f record.Filter) ([]record.Alert, error) {
	return episodes[record.Alert](ctx, s, f, "alerts.sql")
}

// Incidents returns the incidents that match, the last to open first.
func (s *Store) Incidents(ctx context.Context, f record.Filter) ([]record.Incident, error) {
	return upgraded(episodes[record.Incident](ctx, s, f, "incidents.sql"))
}

// AlertsOf returns all the alerts of some incidents, in order of firing.
func (s *Store) AlertsOf(ctx context.Context, incidents []string) ([]record.Alert, error) {
	return bodies[record.Alert](with(ctx, nil, set("wanted", "String", incidents)), s,
		"SELECT body FROM derived_alerts FINAL WHERE JSONExtractString(body, 'incident') IN wanted ORDER BY fired_at, id")
}

// IncidentsWith returns the incidents that have one of the ids, or that hold a block with one.
func (s *Store) IncidentsWith(ctx context.Context, ids []string) ([]record.Incident, error) {
	return upgraded(bodies[record.Incident](with(ctx, nil, set("wanted", "String", ids)), s,
		"SELECT body FROM derived_incidents FINAL WHERE arrayExists(x -> x IN wanted, arrayPushBack(JSONExtract(body, 'blocks', "+
			"'Array(String)'), id))"))
}

// upgraded fills in the fields that release 0.1.0 did not store. That release counted calls from a sample, so its
// figures are complete only where no call can have done harm.
func upgraded(incidents []record.Incident, err error) ([]record.Incident, error) {
	for i := range incidents {
		inc := &incidents[i]
		if inc.Revision != "" {
			continue
		}
		im, none := &inc.Impact, record.Names{Names: []string{}}
		im.DestinationCount, im.DeliveredTo, im.DeniedTo, im.FailedTo, im.Users = len(im.Destinations), none, none, none, none
		im.Complete = im.Calls() == 0 && inc.Stage != record.StageAction && inc.Stage != record.StageExfiltration
		inc.AgentCount, inc.Lessons, inc.NotLearnt = len(inc.Agents), []record.Lesson{}, []string{}
	}
	return incidents, err
}

func episodes[T any](ctx context.Context, s *Store, f record.Filter, file string) ([]T, error) {
	if f.To.IsZero() {
		f.To = endOfTime
	}
	values := args{
		"from": f.From, "to": f.To, "id": f.ID, "incident": f.Incident, "agent": f.Agent, "tool": f.Tool,
		"detector": f.Detector, "active": f.Active, "rank": f.Severity.Rank(), "offset": f.Offset, "limit": f.Limit,
	}
	return bodies[T](with(ctx, values), s, statement(file, nil))
}

// bodies runs a query for one column of JSON.
func bodies[T any](ctx context.Context, s *Store, sql string) ([]T, error) {
	found := []T{}
	var body string
	err := s.query(ctx, sql, func() error {
		found = append(found, *new(T))
		return json.Unmarshal([]byte(body), &found[len(found)-1])
	}, &body)
	return found, err
}

// KeepEvidence copies the tasks behind some alerts to where they outlive the raw retention.
func (s *Store) KeepEvidence(ctx context.Context, evidence []record.Evidence) error {
	if len(evidence) == 0 {
		return nil
	}
	var window record.Period
	traces := make([]record.TraceID, len(evidence))
	for i, e := range evidence {
		traces[i], window = e.Trace, window.Cover(record.Period{From: e.At, To: e.At})
	}
	return s.conn.Exec(with(ctx, args{"from": window.From, "to": window.To}, traceSet(traces)), statement("keep_evidence.sql", overlapping))
}

// ForgetAlerts deletes all alerts and incidents, so that a replay does not add to the results of an earlier one.
func (s *Store) ForgetAlerts(ctx context.Context) error {
	for _, table := range []string{"derived_alerts", "derived_incidents", "derived_harmful_calls"} {
		if err := s.conn.Exec(ctx, "TRUNCATE TABLE "+table); err != nil {
			return err
		}
	}
	return nil
}
