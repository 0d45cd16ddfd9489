package guard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/toolvigil/toolvigil/guard/internal/blocklist"
	"github.com/toolvigil/toolvigil/internal/base/environ"
	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Blocks are applied after the guard's own checks and never change their outcome, so
// that whoever controls the server can only take permissions away.

const (
	// unknownAgent is OpenTelemetry's default service.name, which the pipeline also uses for an unnamed agent.
	unknownAgent = "unknown_service"
	// watchInterval is how often Watch looks for a change.
	watchInterval = 200 * time.Millisecond
)

// followBlocks starts to poll the server in Options.API for blocks, if that is set.
func (g *Guard) followBlocks(o *Options) error {
	if o.API == "" {
		return nil
	}
	token, err := environ.Secret(environ.IngestToken)
	if token == "" && err == nil {
		token, err = environ.Secret(environ.ReadToken)
	}
	if err != nil {
		return err
	}
	service, _ := resource.Environment().Set().Value("service.name")
	if g.agent = spanName(cmp.Or(o.Agent, service.AsString())); g.agent == "" || strings.HasPrefix(g.agent, unknownAgent) {
		g.agent = unknownAgent
	}
	g.blocks, err = blocklist.Open(blocklist.Options{
		API: o.API, Token: token, Agent: g.agent, Dir: o.StateDir, Covers: g.coverage, Log: g.log,
	})
	return err
}

// coverage tells the server which MCP servers this guard fronts, and which blocks on a tool or digest match a tool of theirs.
func (g *Guard) coverage(blocks []record.Block) (c blocking.Coverage) {
	g.mu.Lock()
	listed := len(g.servers) > 0
	for name, s := range g.servers {
		c.Servers, listed = append(c.Servers, spanName(name)), listed && s.started
	}
	g.mu.Unlock()
	slices.Sort(c.Servers)
	r := g.rules()
	for _, b := range blocks {
		b.Destination = "" // Ignored, since any call of the tool may go to that destination.
		switch {
		case b.Tool == "" && b.Digest == "":
		case g.affectsList(r, []record.Block{b}):
			c.Matched = append(c.Matched, b.ID)
		case listed:
			c.Unmatched = append(c.Unmatched, b.ID)
		}
	}
	return c
}

// Close tells the server in [Options.API] that this guard is gone, waiting a
// second at most. The last blocks stay in force. Without a server it does nothing.
func (g *Guard) Close() { g.blocks.Close() }

// Watch calls changed whenever [Guard.List] may give another answer for the same
// tools: a block on one has begun or ended, or the policy or the lock was edited.
// It returns when the context ends. Calls are checked whether or not anybody watches.
func (g *Guard) Watch(ctx context.Context, changed func()) {
	tick := time.NewTicker(watchInterval)
	defer tick.Stop()
	for lastRules, lastBlocks := g.rules(), g.blocks.Standing(); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		r, blocks := g.rules(), g.blocks.Standing()
		if r != lastRules || g.affectsList(r, append(blocklist.Missing(blocks, lastBlocks), blocklist.Missing(lastBlocks, blocks)...)) {
			changed()
		}
		lastRules, lastBlocks = r, blocks
	}
}

// affectsList reports whether the blocks hide anything that has been listed.
func (g *Guard) affectsList(r *rules, blocks []record.Block) bool {
	if len(blocks) == 0 {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range g.servers {
		for name := range s.tools {
			if g.hides(blocks, s, name) {
				return true
			}
		}
		hidden := func(key string) bool { return g.hides(blocks, s, strings.TrimPrefix(key, s.name+"/")) }
		if s.started && slices.ContainsFunc(r.policy.CanaryNames(), hidden) {
			return true
		}
	}
	return false
}

// spanName returns a name cut to the length that spans carry. Operators copy names from alerts, so blocks use that form.
func spanName(name string) string { return safetext.Bound(name, catalogue.MaxNameBytes) }

// matchingBlock returns the first block that stops a call, or nil.
func (g *Guard) matchingBlock(blocks []record.Block, tool record.Tool, e *entry, destinations []string) *record.Block {
	if len(blocks) == 0 {
		return nil
	}
	call := blocking.Call{
		Agent: g.agent, Tool: record.Tool{Server: spanName(tool.Server), Name: spanName(tool.Name)}, Destinations: destinations,
	}
	if e != nil {
		call.Digest = e.Digest
	}
	// Behind a proxy for several servers, the agent knows and reports a tool by this server-prefixed name.
	qualified := call
	qualified.Tool.Name = spanName(tool.Server + blocking.Separator + tool.Name)
	for i, b := range blocks {
		if b.Destination != "" && len(destinations) >= maxDestinations {
			// Extraction stopped at maxDestinations and may have missed the blocked destination, so assume that it did.
			b.Destination, b.Tool = "", cmp.Or(b.Tool, call.Tool.Name)
		}
		if blocking.Stops(b.Target, call) || blocking.Stops(b.Target, qualified) {
			return &blocks[i]
		}
	}
	return nil
}

// hides reports whether a block takes a tool off the list. Guard.mu must be held.
func (g *Guard) hides(blocks []record.Block, s *server, name string) bool {
	return g.matchingBlock(blocks, record.Tool{Server: s.name, Name: name}, s.tools[name], nil) != nil
}

// unblocked returns the definitions that no block hides. Guard.mu must be held.
func (g *Guard) unblocked(s *server, definitions []rawjson.Value) []rawjson.Value {
	blocks := g.blocks.Standing()
	if len(blocks) == 0 {
		return definitions
	}
	return slices.DeleteFunc(definitions, func(d rawjson.Value) bool { return g.hides(blocks, s, rawjson.Parse(d).String("name")) })
}

// checkBlocks denies a blocked call, in every mode. The denial does not count
// against the run, so that lifting the block restores it at once.
func (g *Guard) checkBlocks(a *attempt) error {
	b := g.matchingBlock(g.blocks.Standing(), a.tool, a.entry, a.destinations)
	if b == nil {
		return nil
	}
	what := a.tool.String()
	if b.Destination != "" {
		what = "a destination of this call to " + what
	}
	// b.Reason comes from the network, so it is logged but not shown to the model.
	d := deny(ControlBlock, "an operator has blocked %s (block %s)", what, b.ID)
	g.warn("denied a call to %s: block %s by %s: %s", a.tool, b.ID, b.By, b.Reason)
	a.note(fmt.Sprintf("%v: %s", d, b.Reason))
	a.decision, a.errorType = record.Denied, errorDenied
	return d
}
