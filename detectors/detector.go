package detectors

import (
	"cmp"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	descriptors "github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// detector is the code of one detector, with its descriptor. It fills in the hooks that it needs.
type detector struct {
	*descriptors.Descriptor

	// call and sighting look at each call and each list of definitions, and report what they find with Inspection.Raise.
	call     func(s *scene, c *record.Call)
	sighting func(s *scene, seen record.Sighting)
	// task runs after those on a live server, once for each version of a task.
	task func(s *scene)
	// quiet is how long an active agent must go without a finding for the alert to resolve. Zero means an hour.
	quiet time.Duration

	// ratio is set for a detector that compares with a baseline.
	ratio *ratio
	// silence makes it report a busy agent that stops sending.
	silence bool

	// readiness says what the detector can see of an agent. The engine adds whether it is switched off.
	readiness func(e *Engine, a *agent, now history.Minute) (record.ReadinessState, string)
}

// inOrder puts the detectors that corroborate before those that they corroborate, so that both can fire in one minute.
func inOrder(all []*detector) []*detector {
	return slices.SortedFunc(slices.Values(all), func(a, b *detector) int {
		return cmp.Or(b.Corroborates-a.Corroborates, cmp.Compare(a.Name, b.Name))
	})
}
