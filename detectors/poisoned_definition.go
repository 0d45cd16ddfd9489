package detectors

import (
	"fmt"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The poisoned_definition detector reports a definition that the scanner flagged, as soon as
// it is in an agent's context: it works without ever being called. The scanner is
// a smoke alarm, so this warns. What pages is a definition that turned poisoned
// (definition_drift), won calls (share_shift) or was obeyed (hijack).
func init() {
	register("poisoned_definition", &detector{
		quiet: definitionQuiet,
		sighting: func(s *scene, seen record.Sighting) {
			base := fact{Ref: seen.Ref, at: seen.At, agent: s.task.Agent, severity: record.Warning, standing: true}
			if refused := seen.Toolset.Refused; refused != "" {
				f := base
				f.patterns, f.sentence = ofDefinition(refusedList), "A list of tools was not scanned: "+text(refused, textLimit)
				s.raise(f)
			}
			for i := range seen.Toolset.Definitions {
				d := &seen.Toolset.Definitions[i]
				if !d.Flagged() {
					// Another source may show less of the definition, so only the same
					// version or a whole listing proves that the text is gone.
					if digest, open := s.alertedDigest(base.agent, d.Tool); open &&
						(digest == d.Digest || d.Source == record.SourceList || s.agent(base.agent).definitions.replaces(d, digest)) {
						s.mend(base.agent, d.Tool, seen.At)
					}
					continue
				}
				f, finding := base, d.Findings[0]
				f.tool, f.digest, f.patterns = d.Tool, d.Digest, ofDefinition(d.Digest)
				f.sentence = fmt.Sprintf("The definition of %s breaks the rule %s at %s: %s", name(d.Tool), word(finding.Rule), word(finding.Path), quote(finding.Excerpt))
				if more := len(d.Findings) - 1; more > 0 {
					f.sentence += ", with " + plural(more, "more finding")
				}
				s.raise(f)
			}
		},
		readiness: func(_ *Engine, a *agent, _ history.Minute) (record.ReadinessState, string) {
			if !a.shows(showsDefinitions) {
				return record.Blind, "no definitions seen: capture gen_ai.tool.definitions or gen_ai.tool.description"
			}
			return record.Ready, ""
		},
	})
}
