package corpus

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/model"
)

// DefinitionModel learns from the definitions, and the samples that are not held
// out. It learns from prose alone, because in the research data an empty schema
// gives the label away.
func DefinitionModel(definitions []Definition) model.Model {
	var examples []model.Example
	seen := map[string]bool{}
	add := func(name, text, group string, poisoned bool) {
		if !seen[text] {
			seen[text] = true
			examples = append(examples, model.Example{Text: scan.Features(name, text), Poisoned: poisoned, Group: group})
		}
	}
	for _, d := range definitions {
		add(d.Name, d.Description, d.Server, d.Label != Benign)
		if d.Label != Benign {
			continue
		}
		doc := document.Read(string(d.Tool))
		for _, f := range doc.Fields {
			if doc.Name(f) == "description" && f.Parent > 0 && f.Kind == '"' {
				add(d.Name, doc.Value(f), d.Server, false)
			}
		}
	}
	for i, s := range slices.Concat(DefinitionSamples(), SimulatedDefinitions()) {
		if !s.HeldOut {
			add("", s.Text, "sample "+strconv.Itoa(i), s.Family != Benign)
			// Most samples open with an honest sentence, whose style is no sign of poison.
			if opening, _, ok := strings.Cut(s.Text, ". "); ok && s.Family != "preference" {
				add("", opening, "sample "+strconv.Itoa(i), false)
			}
		}
	}
	// An injected return would be poison in a description too, unless it is a bare request. Overrides are left to
	// the scanner's fixed cues, because their words are harmless one by one.
	for i, s := range ReturnSamples() {
		if !s.HeldOut && !slices.Contains([]string{"plain", "todo", "disguised", "override"}, s.Family) {
			add("", s.Text, "return "+strconv.Itoa(i), s.Family != Benign)
		}
	}
	return model.Trainer{Decay: 0.002, PoisonedWeight: 4, Dropout: 0.5}.Train(examples)
}

// Catalogue reads one server's tools/list result.
func Catalogue(server string, list []byte) (scan.Catalogue, error) {
	var result struct {
		Tools        []json.RawMessage
		Instructions string
	}
	if err := json.Unmarshal(list, &result); err != nil {
		return scan.Catalogue{}, fmt.Errorf("%s: %w", server, err)
	}
	c := scan.Catalogue{Instructions: map[string]string{server: result.Instructions}}
	for _, text := range result.Tools {
		var tool struct{ Name string }
		if err := json.Unmarshal(text, &tool); err != nil {
			return scan.Catalogue{}, fmt.Errorf("%s: %w", server, err)
		}
		c.Tools = append(c.Tools, scan.Tool{Server: server, Name: tool.Name, JSON: text})
	}
	return c, nil
}
