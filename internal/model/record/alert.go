package record

import (
	"fmt"
	"slices"
	"time"
)

// Severity says how urgent an alert is.
type Severity string

// The severities.
const (
	Info     Severity = "info"     // timeline only
	Warning  Severity = "warning"  // a ticket
	Critical Severity = "critical" // a page
)

var severities = []Severity{Info, Warning, Critical}

// Rank orders severities: 1 for Info, 3 for Critical, 0 for anything else.
func (s Severity) Rank() int { return slices.Index(severities, s) + 1 }

// ParseSeverity checks a severity that a user typed.
func ParseSeverity(text string) (Severity, error) {
	if s := Severity(text); s.Rank() > 0 {
		return s, nil
	}
	return "", fmt.Errorf("unknown severity %q: use info, warning or critical", text)
}

// Alert is one problem that a detector reports, from firing to resolution. Its JSON form is part of the public
// contract.
type Alert struct {
	// ID is the same from firing to resolution, and in every replay of the same spans.
	ID       string   `json:"id"`
	Detector string   `json:"detector"`
	Severity Severity `json:"severity"`
	Agent
	Tool
	Task string `json:"task"`
	// Team is the owner that the policy names, for routing.
	Team string `json:"team"`
	// Incident is the id of the incident that the alert belongs to.
	Incident string `json:"incident"`

	// Onset estimates when the anomaly began.
	Onset time.Time `json:"onset"`
	// FiredAt is when a live server fired, or would have.
	FiredAt time.Time `json:"fired_at"`
	// PagedAt is when the alert became critical, if it did.
	PagedAt    *time.Time `json:"paged_at"`
	ResolvedAt *time.Time `json:"resolved_at"`

	// Summary says in one sentence what changed, from what to what, on how much evidence.
	Summary string `json:"summary"`
	// Digest is the definition concerned, if any.
	Digest string `json:"digest,omitempty"`
	// Related names the other tools involved: the one that lost the calls, those behind a cost, the one whose return
	// was obeyed.
	Related []Tool `json:"related,omitempty"`
	// Instigators are the tools whose results carried hits before the alert's calls, in the same tasks.
	Instigators []Tool `json:"instigators,omitempty"`
	// Evidence points to a few spans that show the concern.
	Evidence []Evidence `json:"evidence,omitempty"`
	// Measure holds the figures of a statistical detector.
	Measure *Measure `json:"measure,omitempty"`
	// LastSeen is the time of the latest sign of the concern.
	LastSeen time.Time `json:"last_seen,omitzero"`
	// Unpinned is set if the alert says only that its tool is not in the lock.
	Unpinned bool `json:"unpinned,omitempty"`
	// Block is the block that denied the alert's calls or, for block_bypass, that they got past.
	Block string `json:"block,omitempty"`
	// Lessons are the exceptions that accepting the alert would create.
	Lessons []Lesson `json:"lessons,omitempty"`
}

// Evidence points to a span behind an alert.
type Evidence struct {
	Ref
	At   time.Time `json:"at"`
	Task string    `json:"task"`
}

// Measure compares what was seen with what the baseline led one to expect.
type Measure struct {
	// Unit says what was measured, such as "share of tasks".
	Unit     string  `json:"unit"`
	Observed float64 `json:"observed"`
	Expected float64 `json:"expected"`
}

// Readiness says whether one detector can judge one agent.
type Readiness struct {
	Detector string         `json:"detector"`
	State    ReadinessState `json:"state"`
	// Detail says how much longer a detector must learn, what telemetry or setting it lacks, or what it falls back on.
	Detail string `json:"detail"`
}

// ReadinessState is a detector's ability to judge.
type ReadinessState string

// The states of readiness.
const (
	Ready    ReadinessState = "ready"
	Learning ReadinessState = "learning"
	Blind    ReadinessState = "blind"
	// Off means that the policy switched the detector off.
	Off ReadinessState = "off"
)

// ExpectedChange announces a deploy, so that the shifts it causes do not page.
type ExpectedChange struct {
	// Agent has an empty name for the whole fleet, and an empty environment for all of them.
	Agent
	At     time.Time `json:"at"`
	Until  time.Time `json:"until"`
	Reason string    `json:"reason"`
	By     string    `json:"by"`
}
