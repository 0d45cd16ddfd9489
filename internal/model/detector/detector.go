// Package detector describes each detector once. The policy's names, the grouping
// of incidents, the console's charts and the manual's tables are all derived from
// these descriptions. The code that detects is in the top-level package detectors.
package detector

import (
	"slices"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Descriptor is all that the rest of Toolvigil knows about one detector. Its runbook is docs/runbooks/NAME.md.
type Descriptor struct {
	Name string
	// Stage is the step of an attack that the detector's alerts show.
	Stage record.Stage
	// Fires says when it alerts, and Pages when that alert is critical. The manual prints both.
	Fires, Pages string
	// Title names an incident after one of its alerts. It may hold {tool}, and the {agents} that have such an alert.
	Title string

	// Event is set if a single call or definition can raise an alert.
	Event bool
	// MinRatio and MinTasks are set if it compares with a baseline. They are the defaults of those settings in the policy.
	MinRatio, MinTasks float64

	// Blame weighs how strongly an alert points to a suspect. The suspect is the alert's own tool, or its first
	// related tool if BlamesRelated is set.
	Blame         int
	BlamesRelated bool
	// Hostile is set if no honest deploy can cause an alert.
	Hostile bool
	// Corroborates is above zero if an alert turns a statistical warning about the same
	// tool into a page. Of several such alerts, the one with the highest number is named.
	Corroborates int

	// Harm is set if the events are calls that should not have run, which count in an incident's impact.
	Harm bool
	// Compromised is set if an alert's call shows that the agent is being steered, even when a block stops it.
	Compromised bool
	// PerTask is set if there is an alert for each task, and not for each tool.
	PerTask bool
	// OrdinaryEvidence is set if an alert points to examples of ordinary tasks, and not to tasks that went wrong.
	OrdinaryEvidence bool

	// Chart names the API metric to plot beside its alerts, if there is one.
	Chart string
	// NotLearnt says why marking a false alarm creates no exception for this detector, and what to do instead. It may
	// hold {tool}.
	NotLearnt string
}

// Statistical reports whether the detector compares with a baseline.
func (d *Descriptor) Statistical() bool { return d.MinRatio > 0 }

// Named returns a detector's descriptor, or an empty one for a name that this release does not know.
func Named(name string) *Descriptor {
	if i := slices.IndexFunc(All, func(d *Descriptor) bool { return d.Name == name }); i >= 0 {
		return All[i]
	}
	return &Descriptor{}
}

// Names lists the detectors, in the order of All.
func Names() []string {
	names := make([]string, len(All))
	for i, d := range All {
		names[i] = d.Name
	}
	return names
}
