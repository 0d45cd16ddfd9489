// Command testreport turns the output of `go test -json` into the report of scripts/test: a line
// for each package, each failure in full, the skipped tests by reason, and the totals.
// With -v among its arguments, as for `go test`, it also prints what the other tests wrote.
// It does not fail when tests do: the script takes its exit status from `go test`.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

func main() { report(os.Stdout, os.Stdin, slices.Contains(os.Args, "-v")) }

// An event is a line of `go test -json`. Test is empty in an event about a whole package.
type event struct{ Action, Package, Test, Output string }

var (
	// progressLine matches the lines that only say that a test has started, paused or passed.
	progressLine = regexp.MustCompile(`^(=== [A-Z]+ |PASS\n|\?\s)`)
	// logEntry matches the start of what t.Log or t.Skip wrote.
	logEntry = regexp.MustCompile(`(?m)^\s+\S+\.go:\d+: (.*)`)
)

// report writes the report as the events arrive.
// A subtest counts as a test. So does a package that fails with no failed test, as when it does not compile.
func report(w io.Writer, events io.Reader, verbose bool) {
	output := map[string]map[string][]string{}  // The lines not yet printed, by package and test.
	skipped := map[string]map[string][]string{} // The names of tests, by reason and package.
	count, failedIn := map[string]int{}, map[string]bool{}
	add := func(to map[string]map[string][]string, outer, inner, value string) {
		if to[outer] == nil {
			to[outer] = map[string][]string{}
		}
		to[outer][inner] = append(to[outer][inner], value)
	}
	lines := bufio.NewScanner(events)
	for lines.Scan() {
		var e event
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			fmt.Fprintln(w, lines.Text())
			continue
		}
		switch ended := e.Action == "pass" || e.Action == "fail" || e.Action == "skip"; {
		case e.Action == "build-output":
			fmt.Fprint(w, e.Output)
		case e.Action == "output" && !progressLine.MatchString(e.Output):
			add(output, e.Package, e.Test, e.Output)
		case ended && e.Test == "":
			// Tests that never ended, because of a crash or a timeout, come before the package's own lines.
			for _, test := range slices.Backward(slices.Sorted(maps.Keys(output[e.Package]))) {
				fmt.Fprint(w, strings.Join(output[e.Package][test], ""))
			}
			if e.Action == "fail" && !failedIn[e.Package] {
				count["fail"]++
			}
		case ended:
			count[e.Action]++
			text := strings.Join(output[e.Package][e.Test], "")
			delete(output[e.Package], e.Test)
			failedIn[e.Package] = failedIn[e.Package] || e.Action == "fail"
			if verbose || e.Action == "fail" {
				fmt.Fprint(w, text)
			}
			if e.Action == "skip" {
				add(skipped, skipReason(text), strings.TrimPrefix(e.Package, "github.com/toolvigil/toolvigil/"), e.Test)
			}
		}
	}
	if err := lines.Err(); err != nil {
		fmt.Fprintln(w, "The output of go test cannot be read:", err)
		count["fail"]++
	}
	printSkipped(w, skipped)
	fmt.Fprintf(w, "\n%d passed, %d failed, %d skipped\n", count["pass"], count["fail"], count["skip"])
}

// skipReason returns the last entry in a skipped test's log, which is the one that t.Skip wrote.
func skipReason(log string) string {
	if entries := logEntry.FindAllStringSubmatch(log, -1); entries != nil {
		return entries[len(entries)-1][1]
	}
	return "no reason given"
}

func printSkipped(w io.Writer, skipped map[string]map[string][]string) {
	const mostNames = 3
	for _, reason := range slices.Sorted(maps.Keys(skipped)) {
		fmt.Fprintf(w, "\nSkipped: %s\n", reason)
		for _, pkg := range slices.Sorted(maps.Keys(skipped[reason])) {
			tests := slices.Sorted(slices.Values(skipped[reason][pkg]))
			if len(tests) > mostNames {
				tests = append(tests[:mostNames], fmt.Sprintf("and %d more (-v lists them)", len(tests)-mostNames))
			}
			fmt.Fprintf(w, "  %s: %s\n", pkg, strings.Join(tests, ", "))
		}
	}
}
