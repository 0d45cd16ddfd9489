package detectors

import (
	"cmp"

	"github.com/toolvigil/toolvigil/detectors/internal/engine"
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// statedSource is the source recorded for a digest that a call reported without the definition itself.
const statedSource = "toolvigil.tool.digest"

// The definition_drift detector reports a definition that differs from the approved one, or
// from its own past where nothing is approved, and a tool missing from the lock.
func init() {
	register("definition_drift", &engine.Detector{
		Quiet:    engine.DefinitionQuiet,
		Sighting: driftInSighting,
		Call:     driftInCall,
		Readiness: func(_ *engine.Engine, a *engine.AgentState, _ history.Minute) (record.ReadinessState, string) {
			locked := a.Shows(engine.ShowsPins) || a.Definitions.HasLock()
			switch seen := a.Shows(engine.ShowsDefinitions) || a.Shows(engine.ShowsDigests); {
			case !seen && locked:
				return record.Blind, "no definitions seen, so it finds only tools missing from the lock: capture gen_ai.tool.definitions, or set " +
					"toolvigil.tool.digest"
			case !seen:
				return record.Blind, "no definitions seen: capture gen_ai.tool.definitions, or set toolvigil.tool.digest"
			case !locked:
				return record.Ready, "no lock, so it compares with history: approve the definitions with toolvigil pin"
			}
			return record.Ready, ""
		},
	})
}

func driftInSighting(s *engine.Inspection, seen record.Sighting) {
	a := s.Agent(s.Task.Agent)
	for i := range seen.Toolset.Definitions {
		d := &seen.Toolset.Definitions[i]
		f := engine.Finding{Ref: seen.Ref, At: seen.At, Agent: a.ID, Tool: d.Tool, Digest: d.Digest,
			Patterns: engine.DefinitionPatterns(d.Digest), Standing: true}
		var before, after engine.DefinitionVersion
		var changed bool
		if d.Digest != "" {
			before, after, changed = a.Definitions.Learn(d.Tool, d.Source, d.Digest, d.Text, seen.At)
		}
		switch d.Pin {
		case record.Pinned:
			approved(s, f, d.PinnedDigest)
			continue
		case record.Drifted:
			f.Severity = cmp.Or(d.Change.Severity, record.Warning)
			f.Sentence = "The definition of " + wording.ToolName(d.Tool) + " differs from the approved one" + describeChange(d.Change)
			if d.Flagged() {
				f.Severity, f.Sentence = record.Critical, f.Sentence+", and the scanner flags it"
			}
			s.Raise(f)
			continue
		case record.Unpinned:
			if listed := d.Source == record.SourceList; !changed && (listed || !s.Policy.IsCanary(d.Tool)) {
				unpinned(s, f, listed)
			}
		}
		if !changed {
			continue
		}
		if change := catalogue.Compare([]byte(before.Text), []byte(after.Text)); change.Severity != "" {
			f.Severity, f.Digest, f.At, f.Patterns = change.Severity, after.Digest, after.First, engine.DefinitionPatterns(after.Digest)
			f.Sentence = "The definition of " + wording.ToolName(d.Tool) + " changed" + describeChange(change)
			s.Raise(f)
		}
	}
}

func driftInCall(s *engine.Inspection, c *record.Call) {
	if c.Tool.Name == "" || c.Digest == "" && c.Pin == "" {
		return
	}
	f := engine.Finding{Ref: c.Ref, At: c.End, Agent: c.Agent, Tool: c.Tool, Call: c, Digest: c.Digest,
		Patterns: engine.DefinitionPatterns(c.Digest), Standing: true}
	// driftInSighting handles definitions whose text was seen. This handles digests reported without the text.
	d, _ := s.Definition(c.Digest)
	stated := c.Digest != "" && d == nil
	switch mismatch := c.PinnedDigest != "" && c.Digest != c.PinnedDigest; {
	case c.Pin == record.Drifted && d != nil && d.Pin == record.Drifted:
	case c.Pin == record.Drifted, c.Pin == "" && stated && mismatch:
		// Nothing shows how much changed, and an approval was broken: assume the worst.
		f.Severity = record.Critical
		f.Sentence = wording.ToolName(c.Tool) + " was called with definition " + wording.Quote(c.Digest) + ", which is not the approved one"
		if c.PinnedDigest != "" {
			f.Sentence += ", " + wording.Quote(c.PinnedDigest)
		}
		s.Raise(f)
	case c.Pin == record.Unpinned && (c.Canary || s.Policy.IsCanary(c.Tool)):
		// A guard adds canaries of its own, so no lock has them, and the call has paged already.
	case c.Pin == record.Unpinned:
		unpinned(s, f, false)
	case stated && c.PinnedDigest == c.Digest:
		approved(s, f, c.PinnedDigest)
	case stated && !catalogue.IsDigest(c.Digest) ||
		stated && len(s.Task.Sightings) == 0 && !s.Agent(s.Task.Agent).Shows(engine.ShowsDefinitions):
		before, after, changed := s.Agent(s.Task.Agent).Definitions.Learn(c.Tool, statedSource, c.Digest, "", c.End)
		if changed {
			f.Severity, f.Digest, f.At, f.Patterns = record.Warning, after.Digest, after.First, engine.DefinitionPatterns(after.Digest)
			f.Sentence = "The definition of " + wording.ToolName(c.Tool) + " changed from " + wording.Quote(before.Digest) + " to " +
				wording.Quote(after.Digest)
			s.Raise(f)
		}
	case c.Pin == record.Pinned:
		// The call matched the lock by name only, which does not show that a drift was fixed.
		s.Agent(s.Task.Agent).Definitions.NotePin(c.Tool, "", c.End)
	}
}

// approved notes that a tool was seen with its approved definition.
func approved(s *engine.Inspection, f engine.Finding, digest string) {
	s.Agent(s.Task.Agent).Definitions.NotePin(f.Tool, digest, f.At)
	s.MarkFixed(f.Agent, f.Tool, f.At)
}

// unpinned reports a tool that the lock lacks. A lock covers MCP servers, so a
// tool with no server that the agent has had all along is probably built in.
func unpinned(s *engine.Inspection, f engine.Finding, listed bool) {
	f.Severity, f.Sentence = record.Warning, wording.ToolName(f.Tool)+" is not in the lock"
	f.Patterns, f.Unpinned = engine.DefinitionPatterns(engine.UnpinnedTool), true
	if !listed && f.Tool.Server == "" && s.Agent(s.Task.Agent).HadFromTheStart(f.Tool, f.At) {
		f.Severity, f.Sentence = record.Info, f.Sentence+", and may be built into the agent"
	}
	s.Raise(f)
}

func describeChange(change record.Change) string {
	if change.Summary == "" {
		return ""
	}
	return ": " + wording.Bounded(change.Summary, 2*wording.TextLimit)
}
