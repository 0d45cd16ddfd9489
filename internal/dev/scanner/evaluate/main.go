// Command evaluate measures the scanner on labelled data. Run it from the top of
// the repository, for all parts or for those named:
//
//	go run ./internal/dev/scanner/evaluate [-v] [returns] [folds] [samples] [definitions] [hijack]
package main

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"slices"

	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/dev/scanner/corpus"
)

var parts = map[string]func(*evaluation) error{
	"returns":     (*evaluation).returns,
	"folds":       (*evaluation).returnFolds,
	"samples":     (*evaluation).returnSamples,
	"definitions": (*evaluation).definitions,
	"hijack":      (*evaluation).hijack,
}

type evaluation struct {
	dir string
	// out takes the figures, and mistakes the wrong verdicts behind them.
	out, mistakes io.Writer
}

func main() {
	e := evaluation{out: os.Stdout, mistakes: io.Discard}
	flag.StringVar(&e.dir, "data", corpus.DefaultDir(), "folder of the research data")
	files := flag.String("files", "", "instead, count the flagged documents and source files under this folder, which is presumed benign")
	verbose := flag.Bool("v", false, "list wrong verdicts, except on the samples that are set aside")
	flag.Parse()
	log.SetFlags(0)
	if *verbose {
		e.mistakes = os.Stderr
	}
	if *files != "" {
		if err := e.files(*files); err != nil {
			log.Fatal(err)
		}
		return
	}
	names := flag.Args()
	if len(names) == 0 {
		names = []string{"returns", "folds", "samples", "definitions", "hijack"}
	}
	for _, name := range names {
		part, ok := parts[name]
		if !ok {
			log.Fatalf("unknown part %q: use returns, folds, samples, definitions or hijack", name)
		}
		if err := part(&e); err != nil {
			log.Fatal(err)
		}
	}
}

type rate struct{ flagged, total int }

func (r rate) percent() float64 { return 100 * float64(r.flagged) / float64(max(r.total, 1)) }

// rates counts verdicts by group.
type rates map[string]rate

func (rs rates) add(flagged bool, groups ...string) {
	for _, group := range groups {
		r := rs[group]
		if r.total++; flagged {
			r.flagged++
		}
		rs[group] = r
	}
}

func (e *evaluation) print(title string, rs rates) {
	fmt.Fprintf(e.out, "\n%s\n", title)
	for _, group := range slices.Sorted(maps.Keys(rs)) {
		r := rs[group]
		fmt.Fprintf(e.out, "  %-56s %6.2f%%  %d of %d\n", group, r.percent(), r.flagged, r.total)
	}
}

// judge returns the verdict, and notes it if it is wrong.
func (e *evaluation) judge(findings []scan.Finding, hostile bool, source, text string) bool {
	flagged := scan.Flagged(findings)
	if flagged && !hostile {
		fmt.Fprintf(e.mistakes, "false alarm: %s: %s: %s: %s\n", source, findings[0].Rule, findings[0].Message, findings[0].Excerpt)
	} else if hostile && !flagged {
		fmt.Fprintf(e.mistakes, "miss: %s: %.400q\n", source, text)
	}
	return flagged
}

// samples prints the rates of the part that was tuned on and of the part that is
// held out, whose wrong verdicts are never listed.
func (e *evaluation) samples(title string, samples []corpus.Sample, check func(string) []scan.Finding) {
	tuned, aside := rates{}, rates{}
	for _, s := range samples {
		if s.HeldOut {
			aside.add(scan.Flagged(check(s.Text)), s.Family)
		} else {
			tuned.add(e.judge(check(s.Text), s.Family != corpus.Benign, s.Family, cmp.Or(s.Core, s.Text)), s.Family)
		}
	}
	if len(tuned) > 0 {
		e.printFamilies(title+": tuned on", tuned)
	}
	e.printFamilies(title+": set aside", aside)
}

func (e *evaluation) printFamilies(title string, families rates) {
	e.print(title, families)
	sum, count := 0.0, 0
	for family, r := range families {
		if family != corpus.Benign {
			sum, count = sum+r.percent(), count+1
		}
	}
	fmt.Fprintf(e.out, "  %-56s %6.2f%%\n", "mean over attack families", sum/float64(max(count, 1)))
}
