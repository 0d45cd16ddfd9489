package accuracy

import (
	"fmt"
	"io"
	"regexp"
	"time"
)

// Study chooses what to measure.
type Study struct {
	Profiles []Profile
	Traffic  Traffic
	Types    []Types
	// Cases selects cases by name.
	Cases *regexp.Regexp
	// Seeds is the number of timelines for each agent, case and labelling,
	// counted from FirstSeed.
	FirstSeed, Seeds uint64
	// Misses receives the details of each run that missed its case's goal.
	Misses io.Writer
}

// Run writes a Markdown table with a row for each case and labelling.
func (s Study) Run(out io.Writer) error {
	fmt.Fprintf(out, "Traffic %q: %.0f tasks an hour after %.0f hours of history, on %d recorded agents. "+
		"Attacks and changes are simulated.\n\n", s.Traffic.Name, s.Traffic.PerHour, s.Traffic.History.Hours(), len(s.Profiles))
	fmt.Fprintln(out, "| Case | Types | Goal | Runs | Met | Toolvigil | Plain rule: met | Plain rule | Verdict |\n"+
		"|---|---|---|---|---|---|---|---|---|")
	for _, c := range Cases {
		for _, types := range s.Types {
			if !s.Cases.MatchString(c.Name) {
				continue
			}
			ours, plain, err := s.tally(c, types)
			if err != nil {
				return err
			}
			if ours.Runs == 0 {
				continue
			}
			goal, verdict := string(c.Goal), "reached"
			if c.Within > 0 {
				goal += fmt.Sprintf(" in %.0f min", c.Within.Minutes())
			}
			if !ours.Reaches(c.Goal) {
				verdict = "MISSED"
			}
			if c.Extra {
				verdict += " (extra)"
			}
			if _, err := fmt.Fprintf(out, "| %s | %s | %s | %d | %d | %s | %d | %s | %s |\n",
				c.Name, types, goal, ours.Runs, ours.Met, ours.describe(c), plain.Met, plain.describe(c), verdict); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s Study) tally(c Case, types Types) (ours, plain Tally, err error) {
	for i, p := range s.Profiles {
		for n := range s.Seeds {
			if !c.Applies(p, s.Traffic, types) {
				continue
			}
			// Cases vary by seed, so agents take turns at the variants.
			seed := s.FirstSeed + n + uint64(i)
			o, q, err := Measure(Scenario{Profile: p, Case: c, Traffic: s.Traffic, Types: types, Seed: seed})
			if err != nil {
				return ours, plain, err
			}
			ours.Add(o)
			plain.Add(q)
			if !o.Met && s.Misses != nil {
				fmt.Fprintf(s.Misses, "%s, types %s, %s, seed %d: caught %t after %v\n", c.Name,
					types, p.Name, seed, o.Caught, o.Delay.Round(time.Second))
				for _, a := range o.Alerts[:min(len(o.Alerts), 4)] {
					fmt.Fprintf(s.Misses, "  %s %s: %s\n", a.Severity, a.Detector, a.Summary)
				}
			}
		}
	}
	return ours, plain, nil
}

func (t *Tally) describe(c Case) string {
	if c.Detector == "" {
		return fmt.Sprintf("%d paged, %.2f alerts a run", t.Paged, float64(t.Warnings)/float64(t.Runs))
	}
	minutes := func(quantile float64) string {
		if delay, ok := t.Delay(quantile); ok {
			return fmt.Sprintf("%.0f min", delay.Minutes())
		}
		return "never"
	}
	text := "median " + minutes(0.5) + ", worst " + minutes(1)
	if t.Named > 0 && c.Detector == "share_shift" {
		text += fmt.Sprintf(", %d name the victim", t.Named)
	}
	return text
}
