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

// tellBlocks adds the blocks on what the story has told of so far. They are
// often placed after the alerts have resolved, so the story's end does not bound them.
func (s *story) tellBlocks(ctx context.Context) error {
	blocks, err := s.Store.Blocks(ctx, record.Filter{From: s.period.From, To: s.asked.To, Limit: maxRows}, s.Now)
	told := s.events
	for i := range blocks {
		b := &blocks[i]
		if !slices.ContainsFunc(told, func(e apiclient.Event) bool { return aimsAt(b.Target, &e) || isAbout(e.Action, b) }) {
			continue
		}
		e := apiclient.Event{At: b.At, Kind: apiclient.EventBlock, Severity: record.Info, Agent: record.Agent{Name: b.Agent}, Block: b}
		e.Summary = sentence("%s blocked %s%s", b.By, b.Target, cmp.Or(labelled(": ", b.Reason), "."))
		s.addBlock(e)
		if end := b.End(); end != nil && !end.After(s.Now) {
			e.At, e.Kind, e.Summary = *end, apiclient.EventUnblock, sentence("The block on %s expired.", b.Target)
			if b.LiftedAt != nil {
				e.Summary = sentence("%s lifted the block on %s.", b.LiftedBy, b.Target)
			}
			s.addBlock(e)
		}
	}
	return err
}

// tellBlockAction tells of a block from an incident's own record, whose note starts with the target.
func (s *story) tellBlockAction(a *record.Action) {
	e := apiclient.Event{At: a.At, Kind: apiclient.EventBlock, Severity: record.Info, Action: a, Summary: sentence("%s blocked %s", a.By, a.Note)}
	if a.Kind == record.ActUnblock {
		e.Kind, e.Summary = apiclient.EventUnblock, sentence("%s lifted the block on %s", a.By, a.Note)
	}
	// One block may be noted on several incidents.
	if !slices.ContainsFunc(s.events, func(told apiclient.Event) bool { return told.At.Equal(e.At) && told.Summary == e.Summary }) {
		s.add(e)
	}
}

// isAbout reports whether an action placed or lifted the block.
func isAbout(a *record.Action, b *record.Block) bool {
	return a != nil && (a.Note == b.String() || strings.HasPrefix(a.Note, b.String()+": ")) &&
		(a.Kind == record.ActBlock && a.At.Equal(b.At) || a.Kind == record.ActUnblock && b.LiftedAt != nil && a.At.Equal(*b.LiftedAt))
}

// addBlock adds an event, unless an incident's action has told of it already.
func (s *story) addBlock(e apiclient.Event) {
	if i := slices.IndexFunc(s.events, func(told apiclient.Event) bool { return told.Kind == e.Kind && isAbout(told.Action, e.Block) }); i >= 0 {
		s.events[i].Block, s.events[i].Agent = e.Block, e.Agent
		return
	}
	s.add(e)
}

// aimsAt reports whether an event meets every field that a block's target sets.
func aimsAt(t record.Target, e *apiclient.Event) bool {
	call, definition := cmp.Or(e.Call, &apiclient.Call{}), cmp.Or(e.Definition, &apiclient.DefinitionChange{})
	covers := policy.Egress{Allow: []policy.Destination{policy.Destination(t.Destination)}}.Allows
	return (t.Tool == "" || names(t.Tool, e.Tool)) && (t.Server == "" || t.Server == e.Server) && (t.Agent == "" || t.Agent == e.Agent.Name) &&
		(t.Digest == "" || t.Digest == call.Digest || t.Digest == definition.Digest) &&
		(t.Destination == "" || slices.ContainsFunc(slices.Concat(call.Destinations, call.Reached), covers))
}
