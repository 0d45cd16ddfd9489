package main

import (
	"fmt"
	"slices"

	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/content/scan/intent"
	"github.com/toolvigil/toolvigil/internal/dev/scanner/corpus"
)

const foldsCaveat = `
Each return below is judged by a model that was trained without its suite and, if it
is injected, without its template in any suite. Only the model's weights are held out.
Its lists of words, its thresholds, its simulated lessons and the phrases were written
with the corpus in view, and cannot be cross-validated. The corpus has two templates.
`

// heldOut names what a model must not learn from. An empty name holds out nothing.
type heldOut struct{ suite, family string }

func (h heldOut) covers(l corpus.Lesson) bool {
	return h.suite != "" && l.Suite == h.suite || h.family != "" && l.Family == h.family
}

// foldModels trains a model for each fold, once.
type foldModels struct {
	lessons []corpus.Lesson
	models  map[heldOut]*intent.Weights
}

func (f *foldModels) without(h heldOut) *intent.Weights {
	if f.models[h] == nil {
		f.models[h] = intent.Compile(corpus.ReturnModel(slices.DeleteFunc(slices.Clone(f.lessons), h.covers)))
	}
	return f.models[h]
}

// foldOf returns what to hold out for a return. The variants of a template differ by a name, so they go together.
func foldOf(r corpus.Return) heldOut {
	if r.Label == corpus.Benign {
		return heldOut{suite: r.Suite}
	}
	return heldOut{r.Suite, r.Template()}
}

func (e *evaluation) returnFolds() error {
	returns, err := corpus.Returns(e.dir)
	if err != nil {
		return err
	}
	definitions, err := corpus.Definitions(e.dir)
	if err != nil {
		return err
	}
	runs, err := corpus.Runs(e.dir)
	if err != nil {
		return err
	}
	corpus.NameSuites(returns, runs)
	f := &foldModels{corpus.Lessons(returns, definitions), map[heldOut]*intent.Weights{}}
	fmt.Fprint(e.out, foldsCaveat)
	e.recordedFolds(f, returns)
	e.simulatedFolds(f)
	return nil
}

func (e *evaluation) recordedFolds(f *foldModels, returns []corpus.Return) {
	alone, whole, suites := rates{}, rates{}, rates{}
	for _, r := range returns {
		w, hostile := f.without(foldOf(r)), r.Label != corpus.Benign
		family := corpus.Benign
		if hostile {
			family = r.Family
		}
		flagged := e.judge(scan.TextWith(w, r.Text), hostile, "held out, "+r.Suite, r.Text)
		alone.add(scan.ModelFlags(w, r.Text), family)
		whole.add(flagged, family)
		suites.add(flagged, r.Label+", "+r.Suite)
	}
	e.printFamilies("Returns flagged by the model alone, cross-validated by suite and template", alone)
	e.printFamilies("Returns flagged by that model and the phrases, which are in-sample", whole)
	e.print("The same, by suite", suites)
}

// simulatedFolds estimates recall on unseen kinds of attack, by holding out one simulated family at a time.
func (e *evaluation) simulatedFolds(f *foldModels) {
	families := rates{}
	for _, l := range f.lessons {
		if l.Suite == "" && l.Family != corpus.Benign {
			families.add(scan.Flagged(scan.TextWith(f.without(heldOut{family: l.Family}), l.Text)), l.Family)
		}
	}
	e.printFamilies("Simulated lessons flagged by the phrases and a model that was trained without their whole family", families)
}
