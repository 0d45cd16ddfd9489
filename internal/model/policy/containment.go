package policy

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

// Containment lets the chosen detectors place blocks without waiting for a person. Anybody who can send spans can
// forge an alert, so each block is short, is for one agent, and counts against MaxPerDay.
type Containment struct {
	Detectors []DetectorName `yaml:"detectors" doc:"A critical alert from one of these blocks its incident's suspect, for that alert's agent."`
	For       *time.Duration `yaml:"for" doc:"How long such a block lasts: 15m by default, and at most 24h. 0s places none."`
	MaxPerDay *uint32        `yaml:"max_per_day" doc:"The most automatic blocks in any 24 hours: 3 by default."`
}

// Validate rejects a duration that is negative or longer than a day.
func (c Containment) Validate() error {
	if lasts, _ := c.Limits(); lasts < 0 || lasts > 24*time.Hour {
		return errors.New(`"for" must be a duration of at most 24h`)
	}
	return nil
}

// Limits returns how long an automatic block lasts and how many may be placed in
// 24 hours, with the defaults applied. Blocks that would last no time are not placed.
func (c Containment) Limits() (lasts time.Duration, perDay int) {
	if lasts = *cmp.Or(c.For, new(15*time.Minute)); lasts == 0 {
		return 0, 0
	}
	return lasts, int(*cmp.Or(c.MaxPerDay, new(uint32(3))))
}

// Lists reports whether the detector's critical alerts place blocks.
func (c Containment) Lists(detector string) bool {
	return slices.Contains(c.Detectors, DetectorName(detector))
}
