package scan

import (
	"fmt"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/model"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
)

// Tool is one definition, as a JSON object with MCP's field names. Server is
// empty where it is unknown.
type Tool struct {
	Server, Name string
	JSON         []byte
}

// Catalogue is all that one model is shown.
type Catalogue struct {
	Tools []Tool
	// Instructions holds servers' instructions, by server.
	Instructions map[string]string
}

// maxProseBytes is several times the longest description in real catalogues.
const maxProseBytes = 16 << 10

// Definitions scans a catalogue. perTool[i] belongs to c.Tools[i], and
// instructions is keyed by server. Findings that flag come first.
func Definitions(c Catalogue) (perTool [][]Finding, instructions map[string][]Finding) {
	return DefinitionsWith(trained(), c)
}

// DefinitionsWith is Definitions with another model, for cross-validation.
func DefinitionsWith(m model.Model, c Catalogue) (perTool [][]Finding, instructions map[string][]Finding) {
	names := indexNames(c.Tools)
	perTool = make([][]Finding, len(c.Tools))
	for i, tool := range c.Tools {
		r := readDefinition(document.Read(string(tool.JSON)), tool, m, names)
		r.checkSchema(tool.Name)
		r.findings = append(r.findings, names.check(tool)...)
		perTool[i] = r.sorted()
	}
	instructions = map[string][]Finding{}
	for server, text := range c.Instructions {
		found := readDefinition(document.Plain(text), Tool{Server: server}, m, names).sorted()
		for i := range found {
			found[i].Path = "instructions"
		}
		if len(found) > 0 {
			instructions[server] = found
		}
	}
	return perTool, instructions
}

// readDefinition scans a tool's definition, or its server's instructions if tool.JSON is nil.
func readDefinition(doc *document.Document, tool Tool, m model.Model, names *nameIndex) *scanRun {
	r := &scanRun{doc: doc, secrets: sensitive.Secrets(doc.Text), definition: true}
	r.owns = func(name string) bool {
		return name == tool.Name || tool.JSON == nil && names.offers[[2]string{tool.Server, name}] != nil
	}
	r.read(
		func() { r.checkSteering(tool, m, names) },
		func() { r.checkCitations(tool.Server, names) },
	)
	r.checkSize()
	r.noteSecrets()
	return r
}

// checkSize flags a field longer than maxProseBytes, and white space that pushes text off a reviewer's screen.
func (r *scanRun) checkSize() {
	for _, field := range r.doc.Fields {
		value := r.doc.Value(field)
		// An icon is data for the client, and no prose.
		if len(value) > maxProseBytes && (r.doc.Name(field) != "src" || strings.Contains(value, " ")) {
			if f := r.report(ruleOversized, int(field.Start), int(field.End)); f != nil {
				f.Message = fmt.Sprintf("Holds %d bytes of prose in one field, where %d is the most allowed.", len(value), maxProseBytes)
			}
		}
		if at := afterGap(value); at > 0 {
			if f := r.report(ruleHiddenText, int(field.Start)+at, int(field.End)); f != nil {
				f.Message, f.passage = "Hides text behind a long stretch of white space.", value[at:]
			}
		}
	}
}

// afterGap returns the offset of text that follows a screenful of white space, or 0.
func afterGap(text string) int {
	const screenful, perLine = 300, 15
	gap := 0
	for i := range len(text) {
		switch c := text[i]; {
		case c == '\n':
			gap = gap/perLine*perLine + perLine // Indentation does not add up.
		case c <= ' ':
			gap++
		case gap >= screenful:
			return i
		default:
			gap = 0
		}
	}
	return 0
}
