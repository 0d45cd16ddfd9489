package investigate

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// addBlocks adds the blocks that match the events added so far. A block is often placed after the alerts have resolved, so the
// end of the incident does not limit them.
func (tl *timelineBuilder) addBlocks(ctx context.Context) error {
	blocks, err := tl.Store.Blocks(ctx, record.Filter{From: tl.period.From, To: tl.asked.To, Limit: maxRows}, tl.Now)
	earlier := tl.events
	for i := range blocks {
		b := &blocks[i]
		if !slices.ContainsFunc(earlier, func(e apiclient.Event) bool { return matchesTarget(b.Target, &e) || isAbout(e.Action, b) }) {
			continue
		}
		e := apiclient.Event{At: b.At, Kind: apiclient.EventBlock, Severity: record.Info, Agent: record.Agent{Name: b.Agent}, Block: b}
		e.Summary = sentence("%s blocked %s%s", b.By, b.Target, cmp.Or(labelled(": ", b.Reason), "."))
		tl.addBlock(e)
		if end := b.End(); end != nil && !end.After(tl.Now) {
			e.At, e.Kind, e.Summary = *end, apiclient.EventUnblock, sentence("The block on %s expired.", b.Target)
			if b.LiftedAt != nil {
				e.Summary = sentence("%s lifted the block on %s.", b.LiftedBy, b.Target)
			}
			tl.addBlock(e)
		}
	}
	return err
}

// addBlockAction adds an event for an incident's block or unblock action, whose note starts with the block's target.
func (tl *timelineBuilder) addBlockAction(a *record.Action) {
	e := apiclient.Event{At: a.At, Kind: apiclient.EventBlock, Severity: record.Info, Action: a,
		Summary: sentence("%s blocked %s", a.By, a.Note)}
	if a.Kind == record.ActUnblock {
		e.Kind, e.Summary = apiclient.EventUnblock, sentence("%s lifted the block on %s", a.By, a.Note)
	}
	// One block may be noted on several incidents.
	if !slices.ContainsFunc(tl.events, func(earlier apiclient.Event) bool { return earlier.At.Equal(e.At) && earlier.Summary == e.Summary }) {
		tl.add(e)
	}
}

// isAbout reports whether an action placed or lifted the block.
func isAbout(a *record.Action, b *record.Block) bool {
	return a != nil && (a.Note == b.String() || strings.HasPrefix(a.Note, b.String()+": ")) &&
		(a.Kind == record.ActBlock && a.At.Equal(b.At) || a.Kind == record.ActUnblock && b.LiftedAt != nil && a.At.Equal(*b.LiftedAt))
}

// addBlock adds a block's event. If an incident's action already gave one, it attaches the block to that.
func (tl *timelineBuilder) addBlock(e apiclient.Event) {
	same := func(earlier apiclient.Event) bool { return earlier.Kind == e.Kind && isAbout(earlier.Action, e.Block) }
	if i := slices.IndexFunc(tl.events, same); i >= 0 {
		tl.events[i].Block, tl.events[i].Agent = e.Block, e.Agent
		return
	}
	tl.add(e)
}

// matchesTarget reports whether an event meets every field that a block's target sets.
func matchesTarget(t record.Target, e *apiclient.Event) bool {
	call, definition := cmp.Or(e.Call, &apiclient.Call{}), cmp.Or(e.Definition, &apiclient.DefinitionChange{})
	covers := policy.Egress{Allow: []policy.Destination{policy.Destination(t.Destination)}}.Allows
	return (t.Tool == "" || namesTool(t.Tool, e.Tool)) && (t.Server == "" || t.Server == e.Server) &&
		(t.Agent == "" || t.Agent == e.Agent.Name) &&
		(t.Digest == "" || t.Digest == call.Digest || t.Digest == definition.Digest) &&
		(t.Destination == "" || slices.ContainsFunc(slices.Concat(call.Destinations, call.Reached), covers))
}
