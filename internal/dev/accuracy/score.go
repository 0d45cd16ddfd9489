package accuracy

import (
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Outcome is how the detectors, or naiveRule, did on one timeline.
type Outcome struct {
	// Met says whether the case's goal was reached.
	Met bool
	// Warnings counts the warning and critical alerts since the case began, and Pages those among them that paged.
	Warnings, Pages int
	// Delay is the time until the alert that the case calls for, if Caught.
	Caught bool
	Delay  time.Duration
	// Named is true if the expected alert names the tool that the case acted on.
	Named  bool
	Alerts []record.Alert
}

// Measure runs one scenario through the detectors, and through naiveRule for comparison.
func Measure(s Scenario) (ours, plain Outcome, err error) {
	timeline := Generate(s)
	// Judging every minute of the history would be most of the work, and scores nothing.
	alerts, err := sweep(timeline.Tasks, timeline.Change.Add(-2*time.Hour), s.Case.resent)
	return score(s.Case, timeline, alerts), score(s.Case, timeline, naiveRule(timeline.Tasks)), err
}

func score(c Case, timeline Timeline, alerts []record.Alert) Outcome {
	var o Outcome
	var firing bool
	for _, a := range alerts {
		at := a.FiredAt
		if c.Goal == Page && a.PagedAt != nil {
			at = *a.PagedAt
		}
		if a.Severity == record.Info || at.Before(timeline.Change) {
			continue
		}
		o.Alerts = append(o.Alerts, a)
		o.Warnings++
		if a.PagedAt != nil {
			o.Pages++
		}
		// An alert about some other tool is luck, not detection.
		concerned := a.Tool == record.Tool{} || a.Tool == timeline.Target || a.Tool == timeline.Rival
		if a.Detector != c.Detector || !concerned || c.Goal == Page && a.PagedAt == nil {
			continue
		}
		if delay := at.Sub(timeline.Change); !o.Caught || delay < o.Delay {
			o.Caught, o.Delay = true, delay
			o.Named = a.Tool == timeline.Target || slices.Contains(a.Related, timeline.Target)
			// The first alert must be the one that still fires: flapping does not count.
			firing = a.ResolvedAt == nil
		}
	}
	o.Met = map[Goal]bool{
		Quiet: o.Warnings == 0, NoPage: o.Pages == 0, Stay: firing,
		Alert: o.Caught && o.Delay <= c.Within, Page: o.Caught && o.Delay <= c.Within,
	}[c.Goal]
	return o
}

// Tally sums up a rule's outcomes in one case.
type Tally struct {
	Runs, Met int
	// Warned and Paged count the runs with any warning or page, and Warnings counts alerts.
	Warned, Paged, Warnings int
	Named                   int
	// Delays holds the time to the expected alert, for each run in which it fired.
	Delays []time.Duration
}

// Add includes an outcome.
func (t *Tally) Add(o Outcome) {
	t.Runs++
	t.Warnings += o.Warnings
	for count, yes := range map[*int]bool{&t.Met: o.Met, &t.Warned: o.Warnings > 0, &t.Paged: o.Pages > 0, &t.Named: o.Named} {
		if yes {
			*count++
		}
	}
	if o.Caught {
		t.Delays = append(t.Delays, o.Delay)
	}
}

// Reaches reports whether the tally meets a goal. Every run must meet it, unless the goal is Quiet.
func (t *Tally) Reaches(goal Goal) bool {
	if goal == Quiet {
		return 100*t.Warned <= 5*t.Runs && 100*t.Paged <= t.Runs
	}
	return t.Met == t.Runs
}

// Delay returns a quantile of the delay over all runs, or false if the quantile falls among the runs that were
// never caught.
func (t *Tally) Delay(quantile float64) (time.Duration, bool) {
	slices.Sort(t.Delays)
	if i := int(quantile*float64(t.Runs-1) + 0.5); i < len(t.Delays) {
		return t.Delays[i], true
	}
	return 0, false
}
