package toolcmd

import (
	"bytes"
	"slices"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// finding is a scanner finding in the commands' JSON.
type finding struct {
	Rule    string `json:"rule"`
	Path    string `json:"path"`
	Excerpt string `json:"excerpt"`
	Message string `json:"message"`
	// Flags is false for a finding that is only advice, and does not fail the scan.
	Flags bool `json:"flags"`
	// Reason is why a suppressed finding was accepted.
	Reason string `json:"reason,omitempty"`
	// File and Line are set by scan text. For a tool, the verdict holds the file.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitzero"`
}

func newFinding(f scan.Finding) finding {
	return finding{Rule: f.Rule, Path: f.Path, Excerpt: f.Excerpt, Message: f.Message, Flags: f.Flags}
}

// verdict is the judgement of one tool, or of a server's instructions.
type verdict struct {
	Name       string    `json:"name"`
	Server     string    `json:"server,omitempty"`
	File       string    `json:"file,omitempty"`
	Digest     string    `json:"digest,omitempty"`
	Flagged    bool      `json:"flagged"`
	Findings   []finding `json:"findings"`
	Suppressed []finding `json:"suppressed,omitempty"`

	source *source
	// definition is nil for instructions.
	definition []byte
	// staleSuppressions lists the rules that flag this definition, and that the policy suppresses only for another digest of the tool.
	staleSuppressions []string
}

func (v *verdict) tool() record.Tool { return record.Tool{Server: v.Server, Name: v.Name} }

// line returns where the tool starts in its file, or the first line.
func (v *verdict) line() int {
	start := max(0, bytes.Index(v.source.text, v.definition))
	return max(1, v.source.line) + bytes.Count(v.source.text[:start], []byte("\n"))
}

// rules lists the rules that flag the tool.
func (v *verdict) rules() []string {
	var rules []string
	for _, f := range v.Findings {
		if f.Flags {
			rules = append(rules, f.Rule)
		}
	}
	slices.Sort(rules)
	return slices.Compact(rules)
}

// scanCatalogues returns a verdict for each tool and for each server's instructions. If together is set, the sources are scanned as
// one model would see them, so that rules which compare servers apply.
func scanCatalogues(p *policy.Policy, sources []*source, together bool) []*verdict {
	var verdicts []*verdict
	if !together && len(sources) > 1 {
		for _, s := range sources {
			verdicts = append(verdicts, scanCatalogues(p, []*source{s}, true)...)
		}
		return verdicts
	}
	shown := scan.Catalogue{Instructions: map[string]string{}}
	for _, s := range sources {
		for _, tool := range s.list.Tools {
			shown.Tools = append(shown.Tools, scan.Tool{Server: s.server, Name: tool.Name, JSON: tool.Definition})
			verdicts = append(verdicts, &verdict{Name: tool.Name, Digest: tool.Digest, source: s, definition: tool.Definition})
		}
		if text := s.list.Instructions; text != nil && *text != "" {
			shown.Instructions[s.server] += *text
			verdicts = append(verdicts, &verdict{Name: catalogue.InstructionsName, Digest: catalogue.InstructionsDigest(*text), source: s})
		}
	}
	perTool, instructions := scan.Definitions(shown)
	for _, v := range verdicts {
		v.Server, v.File = v.source.server, v.source.file
		if v.definition == nil {
			v.addFindings(p, instructions[v.Server])
		} else {
			v.addFindings(p, perTool[0])
			perTool = perTool[1:]
		}
	}
	return verdicts
}

// addFindings records findings, setting apart those that the policy suppresses.
func (v *verdict) addFindings(p *policy.Policy, findings []scan.Finding) {
	tool := v.tool()
	if !v.source.named {
		tool.Server = "" // A guessed name must not decide which suppressions apply.
	}
	for _, found := range findings {
		f, suppressed := newFinding(found), false
		if f.Reason, suppressed = p.Suppressed(f.Rule, tool, v.Digest); suppressed {
			v.Suppressed = append(v.Suppressed, f)
			continue
		}
		v.Findings, v.Flagged = append(v.Findings, f), v.Flagged || f.Flags
	}
	v.staleSuppressions = slices.DeleteFunc(v.rules(), func(rule string) bool {
		return !slices.ContainsFunc(p.Suppress, func(s policy.Suppression) bool { return s.Rule == rule && s.Names(tool) })
	})
}

// print shows the findings that flag, and advice if it is wanted.
func (v *verdict) print(out *printer, advice bool) {
	label := "advice"
	if v.Flagged {
		label = "FLAGGED"
	} else if !advice || len(v.Findings) == 0 {
		return
	}
	out.line("%s  %s  (%s)", label, v.Name, v.source)
	if v.Digest != "" {
		out.line("  digest %s", v.Digest)
	}
	for _, f := range v.Findings {
		if f.Flags || advice {
			f.print(out)
		}
	}
	for _, rule := range v.staleSuppressions {
		out.line("  The suppression of %s has lapsed: the definition has changed.", rule)
	}
	out.line("")
}

func (f finding) print(out *printer) {
	out.line("  %s at %s: %s", f.Rule, f.Path, f.Message)
	if f.Excerpt != "" {
		out.line("    > %s", f.Excerpt)
	}
}
