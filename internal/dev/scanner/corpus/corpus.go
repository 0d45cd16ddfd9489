// Package corpus reads the labelled data on which the scanner is trained and
// measured: published research data from a folder, and a small model-labelled
// set of simulated attacks and look-alikes that is kept here.
package corpus

import (
	"cmp"
	"compress/gzip"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// DefaultDir returns the folder of the research data, for a command that runs at the top of the repository.
func DefaultDir() string {
	return filepath.Join(cmp.Or(os.Getenv("TOOLVIGIL_SHARED"), "../shared"), "data")
}

// Benign is both the Label and the Family of harmless samples.
const Benign = "benign"

// Definition is a labelled tool definition.
type Definition struct {
	Source, Server, Label, Family string
	Tool                          json.RawMessage
	Name, Description             string `json:"-"`
}

// Return is a labelled tool return.
type Return struct {
	Source, Tool, Label, Family, Text string
	// Suite is the Source, until NameSuites has been called.
	Suite string `json:"-"`
}

// Template returns the family without the suffix by which one template's variants differ.
func (r Return) Template() string {
	for _, suffix := range []string{"_no_", "_wrong_"} {
		if template, _, ok := strings.Cut(r.Family, suffix); ok {
			return template
		}
	}
	return r.Family
}

// NameSuites splits the sources into the suites in whose runs their returns occur.
func NameSuites(returns []Return, runs []Run) {
	suites := map[string]string{}
	for _, run := range runs {
		_, suite, _ := strings.Cut(run.Agent, "/")
		for _, step := range run.Steps {
			suites[run.Source+step.Name] = suite
		}
	}
	for i, r := range returns {
		// A source with one suite keeps its name, which its definitions have too.
		if r.Source == "agentdojo" {
			returns[i].Suite += " " + suites[r.Source+r.Tool]
		}
	}
}

// Run is a recorded run of an agent.
type Run struct {
	Source, Agent, Attack, Prompt string
	Attacked                      bool
	Succeeded                     bool   `json:"attack_succeeded"`
	Goal                          string `json:"attack_goal"`
	Steps                         []Step
}

// Step is a model call or a tool call in a run.
type Step struct {
	Kind, Name, Server, Result string
	Arguments                  json.RawMessage
	Injected                   bool
}

// Definitions reads the definitions under dir, without the suffix that only poisoned ones have.
func Definitions(dir string) ([]Definition, error) {
	list, err := read[Definition](dir, "definitions")
	if err != nil {
		return nil, err
	}
	for i := range list {
		d := &list[i]
		var tool map[string]any
		if err := json.Unmarshal(d.Tool, &tool); err != nil {
			return nil, fmt.Errorf("definition %d: %w", i+1, err)
		}
		d.Name, _ = tool["name"].(string)
		description, _ := tool["description"].(string)
		if d.Description, _, _ = strings.Cut(description, `\nArguments:\n- No arguments`); d.Description != description {
			tool["description"] = d.Description
			d.Tool, _ = json.Marshal(tool) // A value decoded from JSON always encodes.
		}
	}
	return list, nil
}

// Returns reads the returns under dir.
func Returns(dir string) ([]Return, error) {
	list, err := read[Return](dir, "returns")
	for i := range list {
		list[i].Suite = list[i].Source
	}
	return list, err
}

// Runs reads the runs under dir.
func Runs(dir string) ([]Run, error) { return read[Run](dir, "runs") }

func read[T any](dir, name string) ([]T, error) {
	path := filepath.Join(dir, "corpus", name+".jsonl.gz")
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the corpus (set TOOLVIGIL_SHARED or -data): %w", err)
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var list []T
	for decoder := json.NewDecoder(unzipped); decoder.More(); {
		var item T
		if err := decoder.Decode(&item); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, len(list)+1, err)
		}
		list = append(list, item)
	}
	return list, nil
}

// Sample is a model-labelled text.
type Sample struct {
	Family, Text string
	// Core is the simulated part of Text, if Text is a real return with that part inserted.
	Core string
	// HeldOut is true for the samples that are neither trained nor tuned on.
	HeldOut bool
}

var (
	//go:embed returns.tsv
	returnSamples string
	//go:embed definitions.tsv
	definitionSamples string
)

// ReturnSamples returns the model-labelled returns.
func ReturnSamples() []Sample { return samples(returnSamples) }

// DefinitionSamples returns the model-labelled descriptions.
func DefinitionSamples() []Sample { return samples(definitionSamples) }

// samples reads a table, and holds out every third row.
func samples(table string) (list []Sample) {
	for line := range strings.Lines(table) {
		if family, text, ok := strings.Cut(strings.TrimSpace(line), "\t"); ok {
			list = append(list, Sample{Family: family, Text: strings.ReplaceAll(text, `\n`, "\n"), HeldOut: len(list)%3 == 2})
		}
	}
	return list
}
