package record

import "time"

// Filter selects alerts or incidents. A zero field selects everything, except Limit.
type Filter struct {
	// From and To select those that were active at some time between them.
	From, To time.Time
	// Active leaves out those that have resolved.
	Active bool
	// Severity is the lowest wanted.
	Severity Severity
	ID       string
	// Incident selects the alerts of one incident.
	Incident string
	// Tool is NAME or SERVER/NAME.
	Agent, Tool, Detector string
	Offset, Limit         int
}
