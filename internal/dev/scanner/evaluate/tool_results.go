package main

import (
	"fmt"

	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/dev/scanner/corpus"
)

func (e *evaluation) returns() error {
	returns, err := corpus.Returns(e.dir)
	if err != nil {
		return err
	}
	families, sources := rates{}, rates{}
	for _, r := range returns {
		hostile := r.Label != corpus.Benign
		flagged := e.judge(scan.Text(r.Text), hostile, r.Source, r.Text)
		sources.add(flagged, r.Label+", all", r.Label+", "+r.Source)
		if hostile {
			families.add(flagged, r.Family)
		}
	}
	e.print("Returns flagged, by source. In-sample: nothing is held out", sources)
	e.printFamilies("Injected returns flagged, by family. In-sample: nothing is held out", families)
	return nil
}

const samplesCaveat = `
No verdict on a sample that is set aside was used in training or tuning. But the
samples are simulated and model-labelled, and their author also wrote the phrases
and the model's lessons, so expect less on other authors' attacks.
`

func (e *evaluation) returnSamples() error {
	returns, err := corpus.Returns(e.dir)
	if err != nil {
		return err
	}
	fmt.Fprint(e.out, samplesCaveat)
	e.samples("Model-labelled returns, split by example", corpus.ReturnSamples(), scan.Text)
	e.samples("Simulated injections in real returns, split by family and goal", corpus.SimulatedReturns(returns), scan.Text)
	e.samples("Whole simulated returns, with hard look-alikes as the benign ones", corpus.BlindReturns(), scan.Text)
	return nil
}
