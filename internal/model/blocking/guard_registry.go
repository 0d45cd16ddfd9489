package blocking

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// PollInterval is how often a guard asks for the blocks.
	PollInterval = time.Second
	// Grace is how long guards get to apply a new block. A call that starts within it does not count as a bypass.
	Grace = 5 * time.Second
	// A guard that has not reported for silentAfter no longer counts as enforcing, and after forgetAfter it is forgotten.
	silentAfter = 15 * time.Second
	forgetAfter = 30 * time.Minute
	maxGuards   = 20_000
)

// Guard identifies a guard in each of its polls for blocks.
type Guard struct {
	ID    string `json:"id" jsonschema:"Names the guard's process."`
	Agent string `json:"agent" jsonschema:"Its service.name."`
	Host  string `json:"host,omitzero" jsonschema:"Its machine."`
}

// Coverage is a guard's report of the servers and tools that it proxies. It is empty
// until the guard has connected to its servers, which means unknown and not none.
type Coverage struct {
	Servers   []string `json:"servers,omitzero" jsonschema:"The servers that it stands before."`
	Matched   []string `json:"matched,omitzero" jsonschema:"The ids of the blocks that name a tool or digest which its servers list."`
	Unmatched []string `json:"unmatched,omitzero" jsonschema:"The ids of the blocks that name a tool or digest which none of them lists."`
}

// covers reports whether the calls that a block would stop can pass through this guard.
func (c Coverage) covers(b record.Block) record.Flag {
	// A tool given as SERVER/NAME names its server too.
	namesServer, unmatched := b.Server != "" || strings.Contains(b.Tool, "/"), slices.Contains(c.Unmatched, b.ID)
	named := func(server string) bool {
		return server == b.Server || b.Server == "" && strings.HasPrefix(b.Tool, server+"/")
	}
	switch {
	case slices.Contains(c.Matched, b.ID), b.Tool == "" && b.Server == "" && b.Digest == "":
		return record.Yes
	case namesServer && slices.ContainsFunc(c.Servers, named):
		// A guard knows digests only once its server has listed them.
		if b.Digest == "" || unmatched {
			return record.Yes
		}
	case namesServer && len(c.Servers) > 0, unmatched:
		return record.No
	}
	return record.Unknown
}

// Absent is a guard that has not confirmed a block.
type Absent struct {
	Guard
	LastSeen time.Time `json:"last_seen"`
}

// Registry remembers which guards enforce which blocks. Guards report in every
// second, so it is not stored. The zero value is ready, and safe for concurrent use.
type Registry struct {
	mu      sync.Mutex // guards the fields below
	entries map[string]entry
	swept   time.Time
}

type entry struct {
	Absent
	Coverage
	applied []string
}

// Report records that a guard has applied the blocks with these ids.
func (r *Registry) Report(g Guard, coverage Coverage, applied []string, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries == nil {
		r.entries = map[string]entry{}
	}
	if now.Sub(r.swept).Abs() > silentAfter {
		r.swept = now
		for id, e := range r.entries {
			if now.Sub(e.LastSeen) > forgetAfter {
				delete(r.entries, id)
			}
		}
	}
	if _, known := r.entries[g.ID]; known || len(r.entries) < maxGuards {
		r.entries[g.ID] = entry{Absent{g, now}, coverage, applied}
	}
}

// Leave forgets a guard that has shut down, so that it is not listed as absent.
func (r *Registry) Leave(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.entries, id)
}

// Count classifies the guards that a block could apply to. Of those that have applied it, enforcing counts the ones
// known to proxy its target, and uncertain the rest. The absent guards have not applied it, or have fallen silent.
func (r *Registry) Count(b record.Block, now time.Time) (enforcing, uncertain int, absent []Absent) {
	r.mu.Lock()
	defer r.mu.Unlock()
	absent = []Absent{}
	for _, e := range r.entries {
		switch age, covered := now.Sub(e.LastSeen), e.covers(b); {
		case b.Agent != "" && b.Agent != e.Agent, age > forgetAfter, covered == record.No:
		case age > silentAfter || !slices.Contains(e.applied, b.ID):
			absent = append(absent, e.Absent)
		case covered == record.Yes:
			enforcing++
		default:
			uncertain++
		}
	}
	slices.SortFunc(absent, func(a, b Absent) int { return cmp.Or(cmp.Compare(a.Agent, b.Agent), cmp.Compare(a.ID, b.ID)) })
	return enforcing, uncertain, absent
}

// Agents returns the agents that have a guard which Count includes for the block.
func (r *Registry) Agents(b record.Block, now time.Time) map[string]bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	agents := map[string]bool{}
	for _, e := range r.entries {
		if now.Sub(e.LastSeen) <= forgetAfter && e.covers(b) != record.No {
			agents[e.Agent] = true
		}
	}
	return agents
}
