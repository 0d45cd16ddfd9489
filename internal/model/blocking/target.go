// Package blocking says what a block stops, and how to ask for one. The server,
// the detectors and the guards share it, so that they agree on every call.
package blocking

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Separator joins a server's name to that of its tool, where a guard presents several servers as one.
const Separator = "__"

// Call is what a block is compared with. A tool in a server's list is checked as a Call with no destinations.
type Call struct {
	Agent        string
	Tool         record.Tool
	Digest       string
	Destinations []string
}

// Stops reports whether a block on the target stops the call. Where the call
// names no server, a block on a tool of one server goes by the name alone.
func Stops(t record.Target, c Call) bool {
	toDestination := policy.Egress{Allow: []policy.Destination{policy.Destination(t.Destination)}}
	return !empty(t) && unsetOrEqual(t.Agent, c.Agent) && unsetOrEqual(t.Digest, c.Digest) &&
		(t.Tool == "" || c.Tool.Is(t.Tool)) &&
		(unsetOrEqual(t.Server, c.Tool.Server) || t.Tool != "" && c.Tool.Server == "") &&
		(t.Destination == "" || slices.ContainsFunc(c.Destinations, toDestination.Allows))
}

func unsetOrEqual(want, have string) bool { return want == "" || want == have }

func empty(t record.Target) bool { return cmp.Or(t.Tool, t.Server, t.Digest, t.Destination) == "" }

// Check rejects a target that would stop nothing, or everything.
func Check(t record.Target) error {
	const maxBytes = 1024
	switch {
	case empty(t):
		return errors.New("name a tool, a server, a digest or a destination")
	case max(len(t.Tool), len(t.Server), len(t.Digest), len(t.Destination), len(t.Agent)) > maxBytes:
		return fmt.Errorf("a name may have at most %d bytes", maxBytes)
	case t.Destination == "*":
		return errors.New("name one destination, or a domain as in *.example.com")
	case t.Destination != "":
		return policy.Destination(t.Destination).Validate()
	}
	return nil
}

// Names reports whether a request to lift blocks selects a block, which it does
// if every field that the request gives has the same value in the block.
func Names(request, block record.Target) bool {
	qualified := record.Tool{Server: block.Server, Name: block.Tool}.String()
	return !empty(request) && (unsetOrEqual(request.Tool, block.Tool) || request.Tool == qualified) &&
		unsetOrEqual(request.Server, block.Server) && unsetOrEqual(request.Digest, block.Digest) &&
		unsetOrEqual(request.Destination, block.Destination) && unsetOrEqual(request.Agent, block.Agent)
}
