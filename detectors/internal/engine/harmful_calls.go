package engine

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
		if ep := e.alerts.byCall[was]; ep != nil {
			delete(e.alerts.byCall, was)
			e.alerts.byCall[is] = ep
			ep.Evidence[slices.IndexFunc(ep.Evidence, func(e record.Evidence) bool { return e.Ref == was })].Ref = is
		}
	}
}

// harmful reports whether the finding is a call that belongs in the ledger.
func (s *Inspection) harmful(f *Finding) bool {
	return s.ledger != nil && s.detector.Harm && !f.Harmless
}

// ledgered returns the severity at which the ledger holds the finding, if it does.
func (s *Inspection) ledgered(f *Finding) record.Severity {
	if s.harmful(f) {
		if c := s.ledger.Get(f.Ref); c != nil {
			return c.Findings[s.detector.Name]
		}
	}
	return ""
}

// recordHarm counts the finding's call in the impact of the alert's incident.
func (s *Inspection) recordHarm(ep *openAlert, f *Finding) {
	if !s.harmful(f) {
		return
	}
	s.ledger.Record(s.Task, f.Call, harm.Finding{Detector: ep.Detector, Alert: ep.ID, Severity: f.Severity, Bypass: f.Bypass})
	s.noteInstigators(ep, f)
}

// addToOpenAlert adds a call to an alert that is already open, if the ledger lacks it. It
// opens no alert, and keeps none from resolving.
func (s *Inspection) addToOpenAlert(f Finding) {
	if !s.harmful(&f) || s.recalled && !s.backfill {
		return
	}
	ep := s.findAlert(&f)
	switch {
	case ep == nil || f.At.Before(ep.Onset):
	case s.ledgered(&f) == "":
		s.recordHarm(ep, &f)
		s.addLessons(ep, &f)
	default:
		s.noteInstigators(ep, &f) // The span with the hit may have come late.
	}
}

// Retract takes back the detector's finding on a call that a late span has shown to be harmless.
func (s *Inspection) Retract(c *record.Call) {
	if s.ledger != nil && !s.recalled {
		s.ledger.Retract(c.Ref, s.detector.Name)
	}
}

// noteInstigators adds the tools whose results carried hits before a harmful call
// in its task. They tie a canary or a leak to the tool behind it.
func (s *Inspection) noteInstigators(ep *openAlert, f *Finding) {
	if s.firstHits == nil {
		s.firstHits = []*record.Call{}
		for i := range s.Task.Calls {
			c := &s.Task.Calls[i]
			listed := func(first *record.Call) bool { return first.Tool == c.Tool }
			if c.Hits.N > 0 && c.Tool.Name != "" && len(s.firstHits) <= maxInstigators && !slices.ContainsFunc(s.firstHits, listed) {
				s.firstHits = append(s.firstHits, c)
			}
		}
	}
	for _, c := range s.firstHits {
		if c.Tool != f.Tool && !c.End.After(f.At) && len(ep.Instigators) < maxInstigators && !slices.Contains(ep.Instigators, c.Tool) {
			ep.Instigators, s.alerts.changed[ep] = append(ep.Instigators, c.Tool), true
		}
	}
}

// BlockOn returns the block that applied to a call, or nil. Guards learn of a block a moment late, so within
// blocking.Grace of its start or end a denial is attributed to the block, and a call that passed is not counted as a
// bypass.
func (e *Engine) BlockOn(c *record.Call) *record.Block {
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
