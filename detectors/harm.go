package detectors

import (
	"slices"

	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/harm"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const maxInstigators = 20

// reviseLedger tells the ledger that a task has changed, before the detectors look at it.
func (e *Engine) reviseLedger(old, current *record.Task) {
	if e.ledger == nil || e.replay {
		return
	}
	if old != nil {
		for i := range old.Calls {
			e.ledger.Detach(old.Lead, old.Calls[i].Ref)
		}
	}
	if current == nil {
		return
	}
	for was, is := range e.ledger.Revise(current) {
		if ep := e.episodes.provisional[was]; ep != nil {
			delete(e.episodes.provisional, was)
			e.episodes.provisional[is] = ep
			ep.Evidence[slices.IndexFunc(ep.Evidence, func(e record.Evidence) bool { return e.Ref == was })].Ref = is
		}
	}
}

// harmful reports whether the fact is a call that belongs in the ledger.
func (s *scene) harmful(f *fact) bool { return s.ledger != nil && s.detector.Harm && !f.harmless }

// ledgered returns the severity at which the ledger holds the fact, if it does.
func (s *scene) ledgered(f *fact) record.Severity {
	if s.harmful(f) {
		if c := s.ledger.Get(f.Ref); c != nil {
			return c.Findings[s.detector.Name]
		}
	}
	return ""
}

// enter counts the fact's call in the impact of the episode's incident.
func (s *scene) enter(ep *episode, f *fact) {
	if !s.harmful(f) {
		return
	}
	s.ledger.Record(s.task, f.call, harm.Finding{Detector: ep.Detector, Alert: ep.ID, Severity: f.severity, Bypass: f.bypass})
	s.noteInstigators(ep, f)
}

// join adds a call to an alert that is already open, if the ledger lacks it. It
// opens no alert, and keeps none from resolving.
func (s *scene) join(f fact) {
	if !s.harmful(&f) || s.recalled && !s.backfill {
		return
	}
	ep := s.openEpisode(&f)
	switch {
	case ep == nil || f.at.Before(ep.Onset):
	case s.ledgered(&f) == "":
		s.enter(ep, &f)
		s.offer(ep, &f)
	default:
		s.noteInstigators(ep, &f) // The span with the hit may have come late.
	}
}

// retract takes back the detector's finding on a call that a late span has shown to be harmless.
func (s *scene) retract(c *record.Call) {
	if s.ledger != nil && !s.recalled {
		s.ledger.Retract(c.Ref, s.detector.Name)
	}
}

// noteInstigators adds the tools whose results carried hits before a harmful call
// in its task. They tie a canary or a leak to the tool behind it.
func (s *scene) noteInstigators(ep *episode, f *fact) {
	if s.firstHits == nil {
		s.firstHits = []*record.Call{}
		for i := range s.task.Calls {
			c := &s.task.Calls[i]
			listed := func(first *record.Call) bool { return first.Tool == c.Tool }
			if c.Hits.N > 0 && c.Tool.Name != "" && len(s.firstHits) <= maxInstigators && !slices.ContainsFunc(s.firstHits, listed) {
				s.firstHits = append(s.firstHits, c)
			}
		}
	}
	for _, c := range s.firstHits {
		if c.Tool != f.tool && !c.End.After(f.at) && len(ep.Instigators) < maxInstigators && !slices.Contains(ep.Instigators, c.Tool) {
			ep.Instigators, s.episodes.changed[ep] = append(ep.Instigators, c.Tool), true
		}
	}
}

// blockOn returns the block that stood in a call's way, or nil. Guards learn of a
// block a moment late, so around its start and end the benefit of the doubt goes
// to the guard: a denial is the block's, and a call that passed broke none.
func (e *Engine) blockOn(c *record.Call) *record.Block {
	if len(e.blocks) == 0 {
		return nil
	}
	call := blocking.Call{Agent: c.Agent.Name, Tool: c.Tool, Digest: c.Digest, Destinations: slices.Concat(c.Destinations, c.Reached)}
	for i := range e.blocks {
		b := &e.blocks[i]
		stood := !c.Start.Before(b.At.Add(blocking.Grace)) && !b.Ended(c.Start)
		if c.Decision == record.Denied {
			stood = !c.End.Before(b.At.Add(-blocking.Grace)) && !b.Ended(c.Start.Add(-blocking.Grace))
		}
		if stood && blocking.Stops(b.Target, call) {
			return b
		}
	}
	return nil
}

// SetBlocks replaces the blocks that calls are compared with. Ended ones belong
// in the list too, since spans arrive late. The engine keeps the slice.
func (e *Engine) SetBlocks(blocks []record.Block) { e.blocks = blocks }
