package detectors

import (
	"fmt"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// admit completes a fact, and reports whether it is of concern: its detector is on, and no exception covers it.
// It returns the set and the key by which the fact is remembered.
func (s *scene) admit(f *fact) (seen *recentSet, key uint64, ok bool) {
	d := s.detector
	if s.settings(d, f.agent, f.tool).Off() {
		return nil, 0, false
	}
	for i := range f.patterns {
		f.patterns[i].Detector, f.patterns[i].Agent, f.patterns[i].Tool = d.Name, f.agent, f.tool
	}
	if f.call != nil && f.call.Decision == record.Denied {
		if b := s.blockOn(f.call); b != nil {
			f.block = b.ID
		}
	}
	// The agent is left out of the key, because a late span can change it.
	seen, key = &s.seen, hash(d.Name, string(f.Trace[:]), string(f.Span[:]))
	if f.standing {
		// These come with every span, and must not push the others out.
		seen, key = &s.seenStanding, key+hash(f.tool.Server, f.tool.Name)
	}
	// What raised an alert before the exception was made is not suppressed by it.
	known := seen.get(key) > 0 || s.ledgered(f) != ""
	if known && s.exceptions.excusing(f.patterns) != nil {
		return nil, 0, false
	}
	return seen, key, !s.excused(f, seen, key)
}

// raise records a fact, unless it is known already.
func (s *scene) raise(f fact) {
	seen, key, ok := s.admit(&f)
	if !ok {
		return
	}
	known := max(int(seen.get(key)), s.ledgered(&f).Rank())
	if known < f.severity.Rank() {
		seen.put(key, uint8(f.severity.Rank()))
	}
	// A late span may show that a known call did more harm, after its alert was closed.
	grown := s.ledgered(&f) != "" && s.ledger.Grown(f.Ref)
	if s.recalled || known >= f.severity.Rank() && !grown {
		// A late root span can give the task another id.
		if ep := s.episodes.provisional[f.Ref]; s.detector.PerTask && ep != nil && ep.Aspect != folded && ep.Task != s.task.ID && !s.recalled {
			ep.tell(f.sentence, "")
			ep.retitle(s.task.ID)
		}
		s.join(f)
		return
	}

	ep := s.episodeFor(&f)
	if known == 0 || ep.Count == 0 {
		ep.Count++
	}
	if ep.Onset.IsZero() || f.at.Before(ep.Onset) {
		ep.Onset = f.at.UTC()
	}
	ep.Last, ep.Mended, ep.Host = record.Later(ep.Last, record.Later(f.at, s.now)), time.Time{}, s.task.Agent
	ep.LastSeen, ep.retold = record.Later(ep.LastSeen, f.at.UTC()), true
	if !f.standing {
		s.episodes.changed[ep] = true
	}
	s.enter(ep, &f)
	s.offer(ep, &f)
	s.describe(ep, &f)
	s.grade(ep, f.severity)
}

// describe gives an episode its evidence, and the words of its gravest fact.
func (s *scene) describe(ep *episode, f *fact) {
	ep.cite(&record.Evidence{Ref: f.Ref, At: f.at.UTC(), Task: s.task.ID})
	if ep.perTask() && slices.ContainsFunc(ep.Evidence, func(e record.Evidence) bool { return e.Ref == f.Ref }) {
		s.episodes.provisional[f.Ref] = ep
	}
	sentence := ep.Sentence
	// That a definition changed says more than that its tool is not in the lock.
	if f.severity.Rank() > ep.Judged.Rank() || f.severity == ep.Judged && ep.Unpinned && !f.unpinned {
		sentence, ep.Digest, ep.Related, ep.Unpinned, s.episodes.changed[ep] = f.sentence, f.digest, f.related, f.unpinned, true
		ep.cite(f.cause)
		if ep.Aspect != folded && !f.standing {
			ep.Task = s.task.ID
		}
		if ep.Aspect != folded && ep.perTask() {
			ep.retitle(s.task.ID)
		}
	}
	switch {
	case ep.Aspect == folded:
		ep.tell(sentence, fmt.Sprintf("one of %s folded together, as too many alerts are open", plural(ep.Count, "case")))
	case ep.Count > 1 && !f.standing:
		ep.tell(sentence, plural(ep.Count, "such call")+" so far")
	default:
		ep.tell(sentence, "")
	}
}

// subjectOf returns what a fact's episode is about. The calls that met a block have
// episodes of their own, since they belong to the block's incident.
func (s *scene) subjectOf(f *fact) subject {
	key := subject{detector: s.detector, agent: f.agent, tool: f.tool}
	switch {
	case f.block != "":
		key.aspect = fmt.Sprint("block ", f.block, f.related)
	case s.detector.PerTask:
		key.tool, key.aspect = record.Tool{}, s.task.ID
	}
	return key
}

// openEpisode returns the open episode to which a fact belongs, or nil.
func (s *scene) openEpisode(f *fact) *episode {
	if s.detector.PerTask && f.block == "" && len(s.episodes.provisional) > 0 {
		for i := range s.task.Calls {
			if ep := s.episodes.provisional[s.task.Calls[i].Ref]; ep != nil && ep.Agent == f.agent {
				return ep
			}
		}
	}
	return s.episodes.find(s.subjectOf(f))
}

// episodeFor finds or opens the episode to which a fact belongs.
func (s *scene) episodeFor(f *fact) *episode {
	if ep := s.openEpisode(f); ep != nil {
		return ep
	}
	d, key := s.detector, s.subjectOf(f)
	perAgent, perFleet := alertsPerAgent, alertsPerFleet
	if d.PerTask {
		perAgent, perFleet = taskAlertsPerAgent, taskAlertsPerFleet
	}
	if a := s.agents[f.agent]; a == nil || a.tasks < establishedAfter {
		perFleet /= newcomersShare
	}
	// A page finds room where a warning does not, and a warning where a note does not.
	perAgent, perFleet = perAgent*f.severity.Rank()/2, perFleet*f.severity.Rank()/2
	tool := record.Tool{}
	switch fleetFull, agentFull := s.episodes.totals[d] >= perFleet, s.episodes.counts[lessonKey{d, f.agent}] >= perAgent; {
	case (fleetFull || agentFull) && f.block != "" && !f.bypass:
		key = subject{detector: d, aspect: "block " + f.block}
	case fleetFull:
		key = subject{detector: d, aspect: folded}
	case agentFull:
		key = subject{detector: d, agent: f.agent, aspect: folded}
	default:
		tool = f.tool
	}
	ep := s.episodes.find(key)
	if ep == nil {
		ep = s.episodes.open(key)
		// A late span can raise a second alert for a call whose first was closed.
		origin := f.Trace.String() + f.Span.String()
		if s.ledgered(f) != "" {
			origin += fmt.Sprint(s.now.UnixMicro(), s.ledger.Get(f.Ref).Incidents)
		}
		if ep.ID, ep.Tool = alertID(key, origin), tool; key.aspect != folded {
			ep.Block = f.block
		}
	}
	return ep
}

// withdrawWarnings resolves the task's alerts that have not paged, for a detector with an alert for each task.
func (s *scene) withdrawWarnings(reason string) {
	for i := 0; len(s.episodes.provisional) > 0 && i < len(s.task.Calls); i++ {
		if ep := s.episodes.provisional[s.task.Calls[i].Ref]; ep != nil && ep.Judged != record.Critical && ep.Aspect != folded {
			s.close(ep, reason)
		}
	}
}
