package simulate

import (
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// tasksPerHourAfterBlock is the victim's rate just after a block. It is high, so that one minute shows the recovery.
const tasksPerHourAfterBlock = 40 * 60

// Agents returns the names of the fleet's agents.
func Agents() (names []string) {
	for _, a := range agents {
		names = append(names, a.name)
	}
	return names
}

// Servers returns the servers that an agent's simulated guard protects.
func Servers(agent string) (names []string) {
	for _, a := range agents {
		for _, t := range a.tools {
			if a.name == agent && !slices.Contains(names, t.server) {
				names = append(names, t.server)
			}
		}
	}
	return names
}

// Obey gives an agent's simulated guard the active blocks, and returns the ids of those that
// it enforces. It ignores blocks on digests and destinations.
func (s *Stream) Obey(agent string, blocks []record.Block) (enforcing []string) {
	blocks = slices.DeleteFunc(slices.Clone(blocks), func(b record.Block) bool { return b.Digest != "" || b.Destination != "" })
	if s.fleet.blocks == nil {
		s.fleet.blocks = map[string][]record.Block{}
	}
	s.fleet.blocks[agent] = blocks
	for _, b := range blocks {
		enforcing = append(enforcing, b.ID)
	}
	return enforcing
}

// Contained returns the block that keeps the victim from calling the suspect tool, or nil.
func (s *Stream) Contained() *record.Block { return s.fleet.blockOn(support, lookupAnswer, s.next) }

// Recovered returns the end of the first whole minute after the tasks that began before a block have finished.
func Recovered(b *record.Block) time.Time {
	const longestTask = 20 * time.Second
	return b.At.Add(longestTask).Truncate(time.Minute).Add(2 * time.Minute)
}

func (f Fleet) blockOn(a *agent, tl *tool, at time.Time) *record.Block {
	for _, b := range f.blocks[a.name] {
		if !at.Before(b.At) && blocking.Stops(b.Target, blocking.Call{Agent: a.name, Tool: record.Tool{Server: tl.server, Name: tl.name}}) {
			return &b
		}
	}
	return nil
}

// guard adds each guard's decision to the tool spans, if f.Guarded is set. A task that was running when a block
// was placed may still call the tool, and is denied.
func (f Fleet) guard(spans []span) []span {
	if !f.Guarded {
		return spans
	}
	var kept []span
	for _, s := range spans {
		switch stopped := s.tool != nil && f.blockOn(s.task.agent, s.tool, s.start) != nil; {
		case stopped && s.kind == kindHTTP:
			continue
		case stopped:
			s.decision, s.failed, s.injected, s.result = record.Denied, true, false, "An operator has blocked this tool."
		case s.kind == kindTool:
			s.decision = record.Allowed
		}
		kept = append(kept, s)
	}
	return kept
}
