package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Detector is the code of one detector, with its descriptor. It fills in the hooks that it needs.
type Detector struct {
	*detector.Descriptor

	// Call and Sighting look at each call and each list of definitions, and report what they find with
	// Inspection.Raise.
	Call     func(s *Inspection, c *record.Call)
	Sighting func(s *Inspection, seen record.Sighting)
	// Task runs after Call and Sighting on a live server, once for each version of a task.
	Task func(s *Inspection)
	// Quiet is how long an active agent must go without a finding for the alert to resolve. Zero means an hour.
	Quiet time.Duration

	// Ratio is set for a detector that compares with a baseline.
	Ratio *Ratio
	// Silence makes the detector report a busy agent that stops sending.
	Silence bool

	// Readiness says whether an agent's telemetry and baseline suffice for the detector. The engine adds whether it is
	// switched off.
	Readiness func(e *Engine, a *AgentState, now history.Minute) (record.ReadinessState, string)
}

// inOrder puts the detectors that corroborate before those that they corroborate, so that both can fire in one minute.
func inOrder(all []*Detector) []*Detector {
	return slices.SortedFunc(slices.Values(all), func(a, b *Detector) int {
		return cmp.Or(b.Corroborates-a.Corroborates, cmp.Compare(a.Name, b.Name))
	})
}
