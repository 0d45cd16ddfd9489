package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// Retention says for how many days each kind of row is kept. Days count from
// the later of event time and receipt, so an old recording does not vanish at insert.
type Retention struct {
	Raw          uint16 `json:"raw"`
	History      uint16 `json:"history"`
	Fingerprints uint16 `json:"fingerprints"`
	Links        uint16 `json:"links"`
}

// DefaultRetention applies where nothing else was ever asked for.
var DefaultRetention = Retention{Raw: 30, History: 400, Fingerprints: 14, Links: 2}

func (r Retention) or(d Retention) Retention {
	return Retention{
		Raw: cmp.Or(r.Raw, d.Raw), History: cmp.Or(r.History, d.History),
		Fingerprints: cmp.Or(r.Fingerprints, d.Fingerprints), Links: cmp.Or(r.Links, d.Links),
	}
}

// rules returns each table's TTL expression.
func (r Retention) rules() map[string]string {
	keep := func(from string, days uint16) string { return fmt.Sprintf("%s + INTERVAL %d DAY", from, days) }
	const (
		spanTime   = "greatest(received, toDateTime(ended))"
		written    = "toDateTime(intDiv(version, 1000000))"
		minuteTime = "greatest(minute, " + written + ")"
		hourTime   = "greatest(last_minute, " + written + ")"
	)
	history := max(r.History, r.Raw)
	return map[string]string{
		"raw_spans":               keep(spanTime, r.Raw),
		"raw_joins":               keep(spanTime, r.Raw),
		"raw_links":               keep(spanTime, r.Links),
		"raw_fingerprints":        keep(spanTime, r.Fingerprints),
		"raw_set_aside":           keep("received", r.Raw),
		"raw_batches":             keep("toDateTime(logged)", r.Links),
		"raw_definitions":         keep("received", history+1), // They are written again only once a day.
		"raw_toolsets":            keep("received", history+1),
		"derived_tasks":           keep("greatest(reach, "+written+")", r.Raw),
		"derived_agent_minutes":   keep(minuteTime, history),
		"derived_tool_minutes":    keep(minuteTime, history),
		"derived_toolset_minutes": keep(minuteTime, history),
		"derived_egress_minutes":  keep(minuteTime, r.Raw), // Destinations can name people.
		"derived_agent_hours":     keep(hourTime, history),
		"derived_tool_hours":      keep(hourTime, history),
		"derived_toolset_hours":   keep(hourTime, history),
		"derived_egress_hours":    keep(hourTime, r.Raw),
		"derived_slices":          keep(written, r.Raw),
		"derived_call_groups":     keep(written, r.Raw),
		"derived_alerts":          keep("received", history),
		"derived_incidents":       keep("received", history),
		"derived_harmful_calls":   keep("received", history),
		"evidence_tasks":          keep("greatest(reach, "+written+")", history),
	}
}

func modifyTTL(table, rule string) string { return "ALTER TABLE " + table + " MODIFY TTL " + rule }

func (s *Store) applyRetention(ctx context.Context, l *layout) error {
	var stored struct {
		Days  Retention         `json:"days"`
		Rules map[string]string `json:"rules"`
	}
	if _, err := s.State(ctx, "retention", &stored); err != nil {
		return err
	}
	s.retention = s.retention.or(stored.Days).or(DefaultRetention)
	rules, changed := s.retention.rules(), false
	for table, rule := range rules {
		if stored.Rules[table] == rule {
			continue
		}
		// A changed TTL must be materialised in existing parts, or the old one still drops them. A table's first TTL
		// needs no such step.
		settings := clickhouse.Settings{"materialize_ttl_after_modify": stored.Rules[table] != ""}
		if err := l.exec(with(ctx, nil, clickhouse.WithSettings(settings)), l.local, modifyTTL(table, rule)); err != nil {
			return err
		}
		changed = true
	}
	if !changed {
		return nil
	}
	stored.Days, stored.Rules = s.retention, rules
	return s.SaveState(ctx, "retention", stored)
}

// Horizons are the times of receipt before which rows may have begun to expire.
// What was derived from such rows must not be computed again.
type Horizons struct{ Raw, Fingerprints time.Time }

// Horizons returns the horizons at the given time.
func (s *Store) Horizons(now time.Time) Horizons {
	const margin = time.Hour
	back := func(days uint16) time.Time { return now.Add(margin).AddDate(0, 0, -int(days)) }
	return Horizons{Raw: back(s.retention.Raw), Fingerprints: back(s.retention.Fingerprints)}
}
