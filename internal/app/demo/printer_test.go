package demo

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func TestAnAlertIsPrintedWhenItChanges(t *testing.T) {
	var out strings.Builder
	p := &printer{Options: Options{Alerts: &out}}
	a := record.Alert{ID: "a1", Detector: "share_shift", Severity: record.Warning, Incident: "i1"}
	report := func() string {
		out.Reset()
		p.report([]record.Alert{a}, []record.Incident{{ID: "i1", Severity: a.Severity, Status: record.Open}})
		return out.String()
	}
	assert.Regexp(t, `(?s)WARNING share_shift .* in incident i1.*Incident i1 is open, warning`, report())
	a.Summary = "Reworded."
	assert.Empty(t, report())
	a.Severity = record.Critical
	assert.Regexp(t, `(?s)CRITICAL share_shift.*Incident i1 is now open, critical`, report())
	a.ResolvedAt = new(time.Now())
	assert.Contains(t, report(), "RESOLVED share_shift")
}

func TestHostileTextStaysText(t *testing.T) {
	const hostile = "x\x1b[2J\u202e\u009b\r\nCRITICAL forged"
	a := record.Alert{ID: "a1", Severity: record.Warning, Agent: record.Agent{Name: hostile},
		Tool: record.Tool{Name: hostile}, Summary: hostile}
	incidents := []record.Incident{{ID: "i1", Title: hostile}}
	for _, asJSON := range []bool{false, true} {
		var alerts, narration strings.Builder
		p := &printer{Options: Options{Alerts: &alerts, Narration: &narration, JSON: asJSON}}
		p.report([]record.Alert{a}, incidents)
		p.conclude(incidents, "http://127.0.0.1:4380")
		for line := range strings.SplitSeq(alerts.String()+narration.String(), "\n") {
			assert.False(t, strings.ContainsFunc(line, safetext.Invisible) || strings.HasPrefix(line, "CRITICAL"), "%q", line)
		}
		if asJSON {
			var read record.Alert
			require.NoError(t, json.Unmarshal([]byte(alerts.String()), &read))
			assert.Equal(t, a, read)
		}
	}
}
