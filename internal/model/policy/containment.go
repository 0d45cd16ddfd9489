package policy

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

// Containment has chosen detectors place blocks without waiting for a person.
// Anybody who can send spans can forge an alert, so each block is short, is for
// one agent, and counts against a cap.
type Containment struct {
	Detectors []DetectorName `yaml:"detectors" doc:"A critical alert from one of these blocks its incident's suspect, for that alert's agent."`
	For       time.Duration  `yaml:"for" doc:"How long such a block lasts: 15m by default, and at most 24h." nonzero:"true"`
	MaxPerDay *uint32        `yaml:"max_per_day" doc:"The most automatic blocks in any 24 hours: 3 by default."`
}

// Validate rejects a block that is not short.
func (c Containment) Validate() error {
	if c.For < 0 || c.For > 24*time.Hour {
		return errors.New(`"for" must be a duration of at most 24h`)
	}
	return nil
}

// Limits returns the settings with their defaults.
func (c Containment) Limits() (lasts time.Duration, perDay int) {
	return cmp.Or(c.For, 15*time.Minute), int(*cmp.Or(c.MaxPerDay, new(uint32(3))))
}

// Lists reports whether the detector's pages place blocks.
func (c Containment) Lists(detector string) bool {
	return slices.Contains(c.Detectors, DetectorName(detector))
}
