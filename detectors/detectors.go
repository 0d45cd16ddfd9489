// Package detectors turns assembled tasks into alerts.
//
// It is pure: time and data come in as arguments, so a live server and a replay
// run the same code. There are two sorts of detector. A fact detector looks at
// one call or definition and fires at once. A ratio detector compares the last
// minutes with the agent's own baseline, and waits for evidence.
package detectors

import (
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// registry lists the detectors. Ratios are judged in this order, so those that
// corroborate come before those that they corroborate.
var registry = []*detector{
	canary, definitionDrift, poisonedDefinition, hijack, toxicFlow, budgetTrip, policyDenial, blockBypass,
	egress, sanitiserSignal, returnSize, shareShift, tokenCost, telemetryGap,
}

// detector describes one detector. It fills in the parts that it needs.
type detector struct {
	name policy.DetectorName

	// call and sighting look for facts, and report them with scene.raise.
	call     func(s *scene, c *record.Call)
	sighting func(s *scene, seen record.Sighting)
	// quiet is how long an active agent must go without a fact for the alert to resolve.
	quiet time.Duration
	// perTask detectors have an alert for each task, not for each tool.
	perTask bool
	// harm is set if the detector's facts are calls that should not have run.
	harm bool

	ratio *ratio

	// readiness says what the detector can see of an agent. The engine adds
	// whether it is switched off or still learning.
	readiness func(e *Engine, a *agent, now history.Minute) (record.ReadinessState, string)
}

// Names lists the detectors, in the order in which reports show them.
func Names() []string { return append([]string(nil), policy.DetectorNames...) }
