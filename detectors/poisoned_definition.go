package detectors

import (
	"fmt"

	"github.com/toolvigil/toolvigil/detectors/internal/engine"
	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The poisoned_definition detector reports a definition that the scanner flagged, as soon as it is in an agent's
// context: it can steer the model without the tool being called. The scanner has false positives, so this only warns.
// What pages is a definition that turned poisoned (definition_drift), won calls (share_shift) or was obeyed (hijack).
func init() {
	register("poisoned_definition", &engine.Detector{
		Quiet: engine.DefinitionQuiet,
		Sighting: func(s *engine.Inspection, seen record.Sighting) {
			base := engine.Finding{Ref: seen.Ref, At: seen.At, Agent: s.Task.Agent, Severity: record.Warning, Standing: true}
			if refused := seen.Toolset.Refused; refused != "" {
				f := base
				f.Patterns, f.Sentence = engine.DefinitionPatterns(engine.RefusedList),
					"A list of tools was not scanned: "+wording.Bounded(refused, wording.TextLimit)
				s.Raise(f)
			}
			for i := range seen.Toolset.Definitions {
				d := &seen.Toolset.Definitions[i]
				if !d.Flagged() {
					// Another source may show less of the definition, so only the same
					// version or a whole listing proves that the text is gone.
					if digest, open := s.AlertedDigest(base.Agent, d.Tool); open &&
						(digest == d.Digest || d.Source == record.SourceList || s.Agent(base.Agent).Definitions.Replaces(d, digest)) {
						s.MarkFixed(base.Agent, d.Tool, seen.At)
					}
					continue
				}
				f, finding := base, d.Findings[0]
				f.Tool, f.Digest, f.Patterns = d.Tool, d.Digest, engine.DefinitionPatterns(d.Digest)
				f.Sentence = fmt.Sprintf("The definition of %s breaks the rule %s at %s: %s", wording.ToolName(d.Tool), wording.Label(finding.Rule),
					wording.Label(finding.Path), wording.Quote(finding.Excerpt))
				if more := len(d.Findings) - 1; more > 0 {
					f.Sentence += ", with " + wording.Plural(more, "more finding")
				}
				s.Raise(f)
			}
		},
		Readiness: func(_ *engine.Engine, a *engine.AgentState, _ history.Minute) (record.ReadinessState, string) {
			if !a.Shows(engine.ShowsDefinitions) {
				return record.Blind, "no definitions seen: capture gen_ai.tool.definitions or gen_ai.tool.description"
			}
			return record.Ready, ""
		},
	})
}
