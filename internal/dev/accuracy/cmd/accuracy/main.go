// Command accuracy prints the detectors' rates of false and missed alerts.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/dev/accuracy"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "accuracy:", err)
		os.Exit(2)
	}
}

func run() error {
	shared := cmp.Or(os.Getenv("TOOLVIGIL_SHARED"), "../shared")
	corpus := flag.String("runs", filepath.Join(shared, "data", "corpus", "runs.jsonl.gz"), "the recorded runs")
	traffic := flag.String("traffic", accuracy.Traffics[0].Name,
		"the shape of the load: standard, rhythm, bursty, quiet, young, slow, rootless or varied")
	types := flag.String("types", "none,few,many", "the labellings of tasks")
	cases := flag.String("cases", "", "a regular expression that selects cases")
	every := flag.Int("every", 1, "use only every nth recorded agent")
	firstSeed := flag.Uint64("seed", 1, "the first seed")
	seeds := flag.Uint64("seeds", 1, "timelines for each agent, case and labelling")
	misses := flag.Bool("misses", false, "describe each miss on standard error")
	hijack := flag.Bool("hijack", false, "measure hijack on the recorded attacks, in place of the simulated cases")
	flag.Parse()
	// Timelines are large and short-lived.
	debug.SetGCPercent(400)

	study := accuracy.Study{FirstSeed: *firstSeed, Seeds: *seeds}
	shape := slices.IndexFunc(accuracy.Traffics, func(t accuracy.Traffic) bool { return t.Name == *traffic })
	if shape < 0 {
		return fmt.Errorf("unknown traffic %q: see -help", *traffic)
	}
	study.Traffic = accuracy.Traffics[shape]
	for name := range strings.SplitSeq(*types, ",") {
		if t := accuracy.Types(name); t != accuracy.NoTypes && t != accuracy.FewTypes && t != accuracy.ManyTypes {
			return fmt.Errorf("unknown labelling %q: use none, few or many", name)
		}
		study.Types = append(study.Types, accuracy.Types(name))
	}
	var err error
	if study.Cases, err = regexp.Compile(*cases); err != nil {
		return fmt.Errorf("-cases: %w", err)
	}
	if *misses {
		study.Misses = os.Stderr
	}
	attackedEvery := 0
	if *hijack {
		attackedEvery = 1
	}
	runs, err := accuracy.ReadRuns(*corpus, attackedEvery)
	if err != nil {
		return fmt.Errorf("cannot read the recorded runs (set -runs or TOOLVIGIL_SHARED): %w", err)
	}
	if *hijack {
		hijacks, err := accuracy.MeasureHijacks(context.Background(), runs)
		if err != nil {
			return err
		}
		return hijacks.Print(os.Stdout)
	}
	for group := range slices.Chunk(accuracy.Profiles(runs), max(1, *every)) {
		study.Profiles = append(study.Profiles, group[int(*firstSeed%uint64(len(group)))])
	}
	return study.Run(os.Stdout)
}
