package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// filter completes a finding, and reports whether it is of concern: its detector is on, and no exception matches it.
// It returns the set and the key by which the finding is remembered.
func (s *Inspection) filter(f *Finding) (seen *recentSet, key uint64, ok bool) {
	d := s.detector
	if s.Settings(d, f.Agent, f.Tool).Off() {
		return nil, 0, false
	}
	for i := range f.Patterns {
		f.Patterns[i].Detector, f.Patterns[i].Agent, f.Patterns[i].Tool = d.Name, f.Agent, f.Tool
	}
	if f.Call != nil && f.Call.Decision == record.Denied {
		if b := s.BlockOn(f.Call); b != nil {
			f.Block = b.ID
		}
	}
	// The agent is left out of the key, because a late span can change it.
	seen, key = &s.seen, hash(d.Name, string(f.Trace[:]), string(f.Span[:]))
	if f.Standing {
		// Standing findings repeat on every span, so they have their own set and cannot evict the others.
		seen, key = &s.seenStanding, key+hash(f.Tool.Server, f.Tool.Name)
	}
	// What raised an alert before the exception was made is not suppressed by it.
	known := seen.get(key) > 0 || s.ledgered(f) != ""
	if known && s.exceptions.excusing(f.Patterns) != nil {
		return nil, 0, false
	}
	return seen, key, !s.excused(f, seen, key)
}

// Raise records a finding, unless it is known already.
func (s *Inspection) Raise(f Finding) {
	seen, key, ok := s.filter(&f)
	if !ok {
		return
	}
	known := max(int(seen.get(key)), s.ledgered(&f).Rank())
	if known < f.Severity.Rank() {
		seen.put(key, uint8(f.Severity.Rank()))
	}
	// A late span may show that a known call did more harm, after its alert was closed.
	grown := s.ledgered(&f) != "" && s.ledger.Grown(f.Ref)
	if s.recalled || known >= f.Severity.Rank() && !grown {
		// A late root span can give the task another id.
		if ep := s.alerts.byCall[f.Ref]; s.detector.PerTask && ep != nil && ep.Aspect != folded && ep.Task != s.Task.ID && !s.recalled {
			ep.setSummary(f.Sentence, "")
			ep.moveToTask(s.Task.ID)
		}
		s.addToOpenAlert(f)
		return
	}

	ep := s.alertFor(&f)
	if known == 0 || ep.Count == 0 {
		ep.Count++
	}
	if ep.Onset.IsZero() || f.At.Before(ep.Onset) {
		ep.Onset = f.At.UTC()
	}
	ep.Last, ep.Mended, ep.Host = record.Later(ep.Last, record.Later(f.At, s.now)), time.Time{}, s.Task.Agent
	ep.LastSeen, ep.reworded = record.Later(ep.LastSeen, f.At.UTC()), true
	if !f.Standing {
		s.alerts.changed[ep] = true
	}
	s.recordHarm(ep, &f)
	s.addLessons(ep, &f)
	s.describe(ep, &f)
	s.setSeverity(ep, f.Severity)
}

// describe gives an alert its evidence, and the summary of its most severe finding.
func (s *Inspection) describe(ep *openAlert, f *Finding) {
	ep.addEvidence(&record.Evidence{Ref: f.Ref, At: f.At.UTC(), Task: s.Task.ID})
	if ep.perTask() && slices.ContainsFunc(ep.Evidence, func(e record.Evidence) bool { return e.Ref == f.Ref }) {
		s.alerts.byCall[f.Ref] = ep
	}
	sentence := ep.Sentence
	// That a definition changed says more than that its tool is not in the lock.
	if f.Severity.Rank() > ep.Judged.Rank() || f.Severity == ep.Judged && ep.Unpinned && !f.Unpinned {
		sentence, ep.Digest, ep.Related, ep.Unpinned, s.alerts.changed[ep] = f.Sentence, f.Digest, f.Related, f.Unpinned, true
		ep.addEvidence(f.Cause)
		if ep.Aspect != folded && !f.Standing {
			ep.Task = s.Task.ID
		}
		if ep.Aspect != folded && ep.perTask() {
			ep.moveToTask(s.Task.ID)
		}
	}
	switch {
	case ep.Aspect == folded:
		ep.setSummary(sentence, fmt.Sprintf("one of %s folded together, as too many alerts are open", wording.Plural(ep.Count, "case")))
	case ep.Count > 1 && !f.Standing:
		ep.setSummary(sentence, wording.Plural(ep.Count, "such call")+" so far")
	default:
		ep.setSummary(sentence, "")
	}
}

// subjectOf returns what a finding's alert is about. The calls that met a block have
// alerts of their own, since they belong to the block's incident.
func (s *Inspection) subjectOf(f *Finding) alertKey {
	key := alertKey{detector: s.detector, agent: f.Agent, tool: f.Tool}
	switch {
	case f.Block != "":
		key.aspect = fmt.Sprint("block ", f.Block, f.Related)
	case s.detector.PerTask:
		key.tool, key.aspect = record.Tool{}, s.Task.ID
	}
	return key
}

// findAlert returns the open alert to which a finding belongs, or nil.
func (s *Inspection) findAlert(f *Finding) *openAlert {
	if s.detector.PerTask && f.Block == "" && len(s.alerts.byCall) > 0 {
		for i := range s.Task.Calls {
			if ep := s.alerts.byCall[s.Task.Calls[i].Ref]; ep != nil && ep.Agent == f.Agent {
				return ep
			}
		}
	}
	return s.alerts.find(s.subjectOf(f))
}

// alertFor finds or opens the alert to which a finding belongs.
func (s *Inspection) alertFor(f *Finding) *openAlert {
	if ep := s.findAlert(f); ep != nil {
		return ep
	}
	d, key := s.detector, s.subjectOf(f)
	perAgent, perFleet := alertsPerAgent, alertsPerFleet
	if d.PerTask {
		perAgent, perFleet = taskAlertsPerAgent, taskAlertsPerFleet
	}
	if a := s.agents[f.Agent]; a == nil || a.tasks < establishedAfter {
		perFleet /= newcomersShare
	}
	// The limits scale with severity, so info findings are folded first and critical ones last.
	perAgent, perFleet = perAgent*f.Severity.Rank()/2, perFleet*f.Severity.Rank()/2
	tool := record.Tool{}
	switch fleetFull, agentFull := s.alerts.totals[d] >= perFleet, s.alerts.counts[detectorAgent{d, f.Agent}] >= perAgent; {
	case (fleetFull || agentFull) && f.Block != "" && !f.Bypass:
		key = alertKey{detector: d, aspect: "block " + f.Block}
	case fleetFull:
		key = alertKey{detector: d, aspect: folded}
	case agentFull:
		key = alertKey{detector: d, agent: f.Agent, aspect: folded}
	default:
		tool = f.Tool
	}
	ep := s.alerts.find(key)
	if ep == nil {
		ep = s.alerts.open(key)
		// A late span can raise a second alert for a call whose first was closed.
		origin := f.Trace.String() + f.Span.String()
		if s.ledgered(f) != "" {
			origin += fmt.Sprint(s.now.UnixMicro(), s.ledger.Get(f.Ref).Incidents)
		}
		if ep.ID, ep.Tool = alertID(key, origin), tool; key.aspect != folded {
			ep.Block = f.Block
		}
	}
	return ep
}

// WithdrawWarnings resolves the task's alerts that have not paged, for a detector with an alert for each task.
func (s *Inspection) WithdrawWarnings(reason string) {
	for i := 0; len(s.alerts.byCall) > 0 && i < len(s.Task.Calls); i++ {
		if ep := s.alerts.byCall[s.Task.Calls[i].Ref]; ep != nil && ep.Judged != record.Critical && ep.Aspect != folded {
			s.close(ep, reason)
		}
	}
}
