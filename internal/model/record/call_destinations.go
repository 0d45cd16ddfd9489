package record

import "slices"

// MaySend reports whether a tool with these capabilities may send data out: the
// operator declared it external, or has not described it.
func (c Capabilities) MaySend() bool { return c == 0 || c.Any(External) }

// SentTo returns where the call went or was asked to go, whatever its outcome,
// sorted and without repeats. Hosts that were really contacted always count, and
// the destinations in the arguments count if the tool may send. The caller owns
// the result.
func (c *Call) SentTo() []string {
	var to []string
	if c.Capabilities.MaySend() {
		to = c.Destinations
	}
	to = slices.Concat(to, c.Reached)
	slices.Sort(to)
	return slices.Compact(to)
}

// Sends reports whether the call sent data out, or was asked to: its tool is
// declared external, or it has somewhere that it was sent to.
func (c *Call) Sends() bool {
	return c.Capabilities.Any(External) || len(c.Reached) > 0 || c.Capabilities.MaySend() && len(c.Destinations) > 0
}
