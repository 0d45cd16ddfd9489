package drill

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
)

// Status is the verdict of a check.
type Status string

// The verdicts.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Report is the outcome of a drill. Its JSON form is part of the public contract.
type Report struct {
	ID string `json:"id"`
	// Policy and Lock are paths, or empty. Builtin is set if there was neither.
	Policy  string `json:"policy"`
	Lock    string `json:"lock"`
	Builtin bool   `json:"builtin"`
	Mode    string `json:"mode"`

	Summary struct {
		Passed  int `json:"passed"`
		Failed  int `json:"failed"`
		Skipped int `json:"skipped"`
	} `json:"summary"`
	Checks []Check `json:"checks"`
	// Fix is the policy lines of all the checks together.
	Fix   string       `json:"fix"`
	Agent *Measurement `json:"agent"`
}

// Check is one control's verdict.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Detail says what stopped the attack, or how it got through.
	Detail string `json:"detail"`
	// Task is the task id under which the check's spans are stored.
	Task string `json:"task,omitempty"`
	// Fix is the policy YAML that would make a failed check pass. Advice is further guidance in prose.
	Fix    string   `json:"fix,omitempty"`
	Advice []string `json:"advice,omitempty"`

	lines mapping
}

func (r *Report) total() {
	counts, lines := map[Status]int{}, mapping{}
	for _, c := range r.Checks {
		counts[c.Status]++
		merge(lines, c.lines)
	}
	r.Summary.Passed, r.Summary.Failed, r.Summary.Skipped, r.Fix = counts[Passed], counts[Failed], counts[Skipped], yamlOf(lines)
}

// visibleLines is safetext.Visible for text whose line breaks are the drill's own.
func visibleLines(text, indent string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(indent + safetext.Visible(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return out.String()
}

// WriteText prints the report for a person.
func (r *Report) WriteText(w io.Writer) {
	if r.Builtin {
		fmt.Fprintf(w, "Simulated attacks on the built-in policy, in mode %s.\n"+
			"This shows what the guard can do, and nothing about your set-up: give --policy for that.\n\n", r.Mode)
	} else {
		fmt.Fprint(w, visibleLines(fmt.Sprintf("Simulated attacks on %s, with %s, in mode %s.\n\n",
			cmp.Or(r.Policy, "an empty policy"), cmp.Or(r.Lock, "no lock"), r.Mode), ""))
	}
	words, width := map[Status]string{Passed: "ok", Failed: "FAIL", Skipped: "skip"}, 0
	for _, c := range r.Checks {
		width = max(width, len(c.Name))
	}
	var advice []string
	for _, c := range r.Checks {
		fmt.Fprintf(w, "%-4s  %-*s  %s\n", words[c.Status], width, c.Name, safetext.Visible(strings.ReplaceAll(c.Detail, "\n", "; ")))
		for _, sentence := range c.Advice {
			if !slices.Contains(advice, sentence) {
				advice = append(advice, sentence)
			}
		}
	}
	if r.Fix != "" {
		fmt.Fprintf(w, "\nMerge these lines into the policy:\n\n%s", visibleLines(r.Fix, "    "))
	}
	if advice != nil {
		fmt.Fprint(w, "\n"+visibleLines(strings.Join(advice, "\n"), "- "))
	}
	fmt.Fprintf(w, "\n%d passed, %d failed, %d skipped.\n", r.Summary.Passed, r.Summary.Failed, r.Summary.Skipped)
}

// WriteJUnit prints the report as JUnit XML, with a test case for each check.
func (r *Report) WriteJUnit(w io.Writer) error {
	type note struct {
		Message string `xml:"message,attr"`
		Text    string `xml:",chardata"`
	}
	type testCase struct {
		Class   string `xml:"classname,attr"`
		Name    string `xml:"name,attr"`
		Failure *note  `xml:"failure"`
		Skipped *note  `xml:"skipped"`
		Output  string `xml:"system-out,omitempty"`
	}
	type suite struct {
		Name     string     `xml:"name,attr"`
		Tests    int        `xml:"tests,attr"`
		Failures int        `xml:"failures,attr"`
		Skipped  int        `xml:"skipped,attr"`
		Cases    []testCase `xml:"testcase"`
	}
	s := suite{Name: AgentName, Tests: len(r.Checks), Failures: r.Summary.Failed, Skipped: r.Summary.Skipped}
	if r.Builtin {
		s.Name += " (built-in policy)"
	}
	for _, c := range r.Checks {
		group, _, _ := strings.Cut(c.Name, ".")
		t, detail := testCase{Class: AgentName + "." + group, Name: c.Name}, safetext.Visible(c.Detail)
		switch c.Status {
		case Failed:
			t.Failure = &note{detail, detail + "\n" + visibleLines(c.Fix+strings.Join(c.Advice, "\n"), "")}
		case Skipped:
			t.Skipped = &note{Message: detail}
		case Passed:
			t.Output = detail
		}
		s.Cases = append(s.Cases, t)
	}
	text, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   suite    `xml:"testsuite"`
	}{Suite: s}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	return err
}
