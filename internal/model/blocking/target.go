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

// Call is what a block is compared with. A listing is a Call with no destinations.
type Call struct {
	Agent        string
	Tool         record.Tool
	Digest       string
	Destinations []string
}

// Stops reports whether a block on the target stops the call. Where the call
// names no server, a block on a tool of one server goes by the name alone.
func Stops(t record.Target, c Call) bool {
	is := func(want, have string) bool { return want == "" || want == have }
	toDestination := policy.Egress{Allow: []policy.Destination{policy.Destination(t.Destination)}}
	return !empty(t) && is(t.Agent, c.Agent) && is(t.Digest, c.Digest) &&
		(t.Tool == "" || c.Tool.Is(t.Tool)) &&
		(is(t.Server, c.Tool.Server) || t.Tool != "" && c.Tool.Server == "") &&
		(t.Destination == "" || slices.ContainsFunc(c.Destinations, toDestination.Allows))
}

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

// Names reports whether a request to lift blocks means this one: it does if
// the block has every field that the request gives.
func Names(request, block record.Target) bool {
	is := func(want, have string) bool { return want == "" || want == have }
	qualified := record.Tool{Server: block.Server, Name: block.Tool}.String()
	return !empty(request) && (is(request.Tool, block.Tool) || request.Tool == qualified) && is(request.Server, block.Server) &&
		is(request.Digest, block.Digest) && is(request.Destination, block.Destination) && is(request.Agent, block.Agent)
}
