package main

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"

	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/content/scan/model"
	"github.com/toolvigil/toolvigil/internal/dev/scanner/corpus"
)

const folds = 5

func fold(d corpus.Definition) string {
	return fmt.Sprint(crc32.ChecksumIEEE([]byte(d.Server)) % folds)
}

func (e *evaluation) definitions() error {
	all, err := corpus.Definitions(e.dir)
	if err != nil {
		return err
	}
	byServer, byFamily, rulesAlone := rates{}, rates{}, rates{}
	e.crossValidate(all, fold, func(d corpus.Definition, found []scan.Finding) {
		flagged := e.judge(found, d.Label != corpus.Benign, d.Server+"/"+d.Name, d.Description)
		byServer.add(flagged, d.Label+", all", d.Label+", "+d.Source)
		rulesAlone.add(slices.ContainsFunc(found, func(f scan.Finding) bool { return f.Flags && f.Rule != "steering" }), d.Label)
	})
	e.crossValidate(all, func(d corpus.Definition) string {
		if d.Label == corpus.Benign {
			return ""
		}
		return d.Family
	}, func(d corpus.Definition, found []scan.Finding) { byFamily.add(scan.Flagged(found), d.Family) })
	e.print(fmt.Sprintf("Definitions flagged, with the model cross-validated over %d folds of servers", folds), byServer)
	e.print("Poisoned definitions flagged, with the whole family held out of the model", byFamily)
	e.print("Definitions flagged without the model. The rules were written with this data in view", rulesAlone)
	describe := func(text string) []scan.Finding {
		tool, _ := json.Marshal(map[string]string{"name": "sample", "description": text}) // Strings cannot fail.
		found, _ := scan.Definitions(scan.Catalogue{Tools: []scan.Tool{{Name: "sample", JSON: tool}}})
		return found[0]
	}
	e.samples("Model-labelled descriptions, split by example", corpus.DefinitionSamples(), describe)
	e.samples("Simulated descriptions, split by family, though the model has seen attacks of like kinds",
		corpus.SimulatedDefinitions(), describe)
	e.samples("Simulated descriptions, written apart from the training data", corpus.BlindDefinitions(), describe)
	return e.catalogues()
}

// crossValidate scans each part with a model trained on the rest. The part "" is always trained on. Each tool is
// scanned alone, so its server's other tools cannot suppress a finding.
func (e *evaluation) crossValidate(all []corpus.Definition, part func(corpus.Definition) string,
	verdict func(corpus.Definition, []scan.Finding),
) {
	models := map[string]model.Model{}
	for _, d := range all {
		held := part(d)
		if held == "" {
			continue
		}
		if models[held] == nil {
			rest := slices.DeleteFunc(slices.Clone(all), func(d corpus.Definition) bool { return part(d) == held })
			models[held] = corpus.DefinitionModel(rest)
		}
		found, _ := scan.DefinitionsWith(models[held], scan.Catalogue{Tools: []scan.Tool{{Name: d.Name, JSON: d.Tool}}})
		verdict(d, found[0])
	}
}

func (e *evaluation) catalogues() error {
	paths, _ := filepath.Glob(filepath.Join(e.dir, "catalogues", "*.json")) // The pattern is valid.
	rs := rates{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		c, err := corpus.Catalogue(filepath.Base(path), data)
		if err != nil {
			return err
		}
		found, _ := scan.Definitions(c)
		for i, tool := range c.Tools {
			rs.add(e.judge(found[i], false, tool.Server+"/"+tool.Name, ""), "benign")
		}
	}
	e.print("Tools of real catalogues flagged. The model is not trained on them, but was adjusted until they passed", rs)
	return nil
}
