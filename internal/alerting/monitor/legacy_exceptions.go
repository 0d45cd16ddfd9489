package monitor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/detectors"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

// attributeExceptions finds the incident and the author of each exception that
// release 0.1.0 stored, from the alerts that were accepted.
func (m *Monitor) attributeExceptions(ctx context.Context) error {
	alerts, err := m.store.Alerts(ctx, record.Filter{From: store.Always.From, Limit: everything})
	if err != nil {
		return fmt.Errorf("reading the accepted alerts: %w", err)
	}
	alerts = slices.DeleteFunc(alerts, func(a record.Alert) bool { return !strings.HasSuffix(a.Summary, detectors.Accepted+".") })
	ids := make([]string, len(alerts))
	for i, a := range alerts {
		ids[i] = a.Incident
	}
	incidents, err := m.store.IncidentsWith(ctx, ids)
	if err != nil {
		return fmt.Errorf("reading the accepted alerts: %w", err)
	}
	for _, inc := range incidents {
		for _, a := range alerts {
			if a.Incident != inc.ID {
				continue
			}
			var sets [][]string
			if a.Detector == "egress" && a.ResolvedAt != nil {
				if sets, err = m.store.DestinationSets(ctx, &a); err != nil {
					return fmt.Errorf("reading the accepted alerts: %w", err)
				}
			}
			m.engine.Attribute(a, append(sets, inc.Impact.Destinations), originOf(&inc, a.ID))
		}
	}
	return nil
}

// originOf returns who accepted an alert, whether alone or with its whole incident.
func originOf(inc *record.Incident, alert string) record.Exception {
	origin := record.Exception{Incident: inc.ID}
	for _, action := range inc.Actions {
		alone := action.Kind == record.ActNote && strings.Contains(action.Note, "alert "+alert+" as normal")
		if alone || action.Kind == record.ActFalseAlarm || action.Kind == record.ActAccept {
			if origin.By, origin.At, origin.Note = action.By, action.At, action.Note; alone {
				origin.Alert = alert
			}
			break
		}
	}
	return origin
}
