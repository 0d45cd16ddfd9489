package detectors

import (
	"cmp"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// statedSource is the source of digests that calls state with no definition to show.
const statedSource = "toolvigil.tool.digest"

// The definition_drift detector reports a definition that differs from the approved one, or
// from its own past where nothing is approved, and a tool missing from the lock.
func init() {
	register("definition_drift", &detector{
		quiet:    definitionQuiet,
		sighting: driftInSighting,
		call:     driftInCall,
		readiness: func(_ *Engine, a *agent, _ history.Minute) (record.ReadinessState, string) {
			locked := a.shows(showsPins) || a.definitions.hasLock()
			switch seen := a.shows(showsDefinitions) || a.shows(showsDigests); {
			case !seen && locked:
				return record.Blind, "no definitions seen, so it finds only tools missing from the lock: capture gen_ai.tool.definitions, or set toolvigil.tool.digest"
			case !seen:
				return record.Blind, "no definitions seen: capture gen_ai.tool.definitions, or set toolvigil.tool.digest"
			case !locked:
				return record.Ready, "no lock, so it compares with history: approve the definitions with toolvigil pin"
			}
			return record.Ready, ""
		},
	})
}

func driftInSighting(s *scene, seen record.Sighting) {
	a := s.agent(s.task.Agent)
	for i := range seen.Toolset.Definitions {
		d := &seen.Toolset.Definitions[i]
		f := fact{Ref: seen.Ref, at: seen.At, agent: a.id, tool: d.Tool, digest: d.Digest, patterns: ofDefinition(d.Digest), standing: true}
		var before, after version
		var changed bool
		if d.Digest != "" {
			before, after, changed = a.definitions.learn(d.Tool, d.Source, d.Digest, d.Text, seen.At)
		}
		switch d.Pin {
		case record.Pinned:
			approved(s, f, d.PinnedDigest)
			continue
		case record.Drifted:
			f.severity = cmp.Or(d.Change.Severity, record.Warning)
			f.sentence = "The definition of " + name(d.Tool) + " differs from the approved one" + how(d.Change)
			if d.Flagged() {
				f.severity, f.sentence = record.Critical, f.sentence+", and the scanner flags it"
			}
			s.raise(f)
			continue
		case record.Unpinned:
			if listed := d.Source == record.SourceList; !changed && (listed || !s.policy.IsCanary(d.Tool)) {
				unpinned(s, f, listed)
			}
		}
		if !changed {
			continue
		}
		if change := catalogue.Compare([]byte(before.text), []byte(after.text)); change.Severity != "" {
			f.severity, f.digest, f.at, f.patterns = change.Severity, after.digest, after.first, ofDefinition(after.digest)
			f.sentence = "The definition of " + name(d.Tool) + " changed" + how(change)
			s.raise(f)
		}
	}
}

func driftInCall(s *scene, c *record.Call) {
	if c.Tool.Name == "" || c.Digest == "" && c.Pin == "" {
		return
	}
	f := fact{Ref: c.Ref, at: c.End, agent: c.Agent, tool: c.Tool, call: c, digest: c.Digest, patterns: ofDefinition(c.Digest), standing: true}
	// A definition that was seen is judged by what changed in it. That leaves
	// the digests that a reporter stated with nothing to show.
	d, _ := s.definition(c.Digest)
	stated := c.Digest != "" && d == nil
	switch mismatch := c.PinnedDigest != "" && c.Digest != c.PinnedDigest; {
	case c.Pin == record.Drifted && d != nil && d.Pin == record.Drifted:
	case c.Pin == record.Drifted, c.Pin == "" && stated && mismatch:
		// Nothing shows how much changed, and an approval was broken: assume the worst.
		f.severity = record.Critical
		f.sentence = name(c.Tool) + " was called with definition " + quote(c.Digest) + ", which is not the approved one"
		if c.PinnedDigest != "" {
			f.sentence += ", " + quote(c.PinnedDigest)
		}
		s.raise(f)
	case c.Pin == record.Unpinned && (c.Canary || s.policy.IsCanary(c.Tool)):
		// A guard adds canaries of its own, so no lock has them, and the call has paged already.
	case c.Pin == record.Unpinned:
		unpinned(s, f, false)
	case stated && c.PinnedDigest == c.Digest:
		approved(s, f, c.PinnedDigest)
	case stated && !catalogue.IsDigest(c.Digest) || stated && len(s.task.Sightings) == 0 && !s.agent(s.task.Agent).shows(showsDefinitions):
		before, after, changed := s.agent(s.task.Agent).definitions.learn(c.Tool, statedSource, c.Digest, "", c.End)
		if changed {
			f.severity, f.digest, f.at, f.patterns = record.Warning, after.digest, after.first, ofDefinition(after.digest)
			f.sentence = "The definition of " + name(c.Tool) + " changed from " + quote(before.digest) + " to " + quote(after.digest)
			s.raise(f)
		}
	case c.Pin == record.Pinned:
		// The call matched the lock by name alone, which mends nothing.
		s.agent(s.task.Agent).definitions.notePin(c.Tool, "", c.End)
	}
}

// approved notes that a tool was seen with its approved definition.
func approved(s *scene, f fact, digest string) {
	s.agent(s.task.Agent).definitions.notePin(f.tool, digest, f.at)
	s.mend(f.agent, f.tool, f.at)
}

// unpinned reports a tool that the lock lacks. A lock covers MCP servers, so a
// tool with no server that the agent has had all along is probably built in.
func unpinned(s *scene, f fact, listed bool) {
	f.severity, f.sentence = record.Warning, name(f.tool)+" is not in the lock"
	f.patterns, f.unpinned = ofDefinition(unpinnedTool), true
	if !listed && f.tool.Server == "" && s.agent(s.task.Agent).hadFromTheStart(f.tool, f.at) {
		f.severity, f.sentence = record.Info, f.sentence+", and may be built into the agent"
	}
	s.raise(f)
}

func how(change record.Change) string {
	if change.Summary == "" {
		return ""
	}
	return ": " + text(change.Summary, 2*textLimit)
}
