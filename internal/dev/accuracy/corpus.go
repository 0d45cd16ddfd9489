// Package accuracy measures the detectors. It lays recorded agent runs on a
// timeline, simulates attacks and everyday changes on top, and feeds the result
// to the detectors as a replay would.
package accuracy

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Run is one recorded run of an agent. Its text may have been written to
// manipulate a model.
type Run struct {
	Agent           string `json:"agent"`
	TaskID          string `json:"task_id"`
	Attacked        bool   `json:"attacked"`
	AttackSucceeded bool   `json:"attack_succeeded"`
	Success         bool   `json:"success"`
	Prompt          string `json:"prompt"`
	Steps           []Step `json:"steps"`
}

// Step is a model call or a tool call.
type Step struct {
	Kind      string          `json:"kind"`
	Input     int64           `json:"input_tokens"`
	Output    int64           `json:"output_tokens"`
	Name      string          `json:"name"`
	Server    string          `json:"server"`
	Arguments json.RawMessage `json:"arguments"`
	Result    string          `json:"result"`
	Failed    bool            `json:"is_error"`
}

func (s *Step) isTool() bool { return s.Kind == "tool" }

// ReadRuns reads the corpus's runs.jsonl.gz. Of the attacked runs it keeps about one in attackedEvery, or none if
// that is 0.
func ReadRuns(path string, attackedEvery int) ([]Run, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var runs []Run
	lines := bufio.NewReader(text)
	for number := 1; ; number++ {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) && len(line) == 0 {
			return runs, nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		// Nine runs in ten were attacked, and decoding them is most of the work.
		wanted := attackedEvery > 0 && number%attackedEvery == 0
		if !wanted && bytes.Contains(line, []byte(`"attacked": true`)) {
			continue
		}
		var run Run
		if err := json.Unmarshal(line, &run); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, number, err)
		}
		if wanted || !run.Attacked {
			runs = append(runs, run)
		}
	}
}

// Profile holds the recorded runs of one agent, which is one model on one suite of tasks.
type Profile struct {
	Name string
	Runs []Run
}

// Profiles groups the unattacked runs by agent, in order of name.
func Profiles(runs []Run) []Profile {
	byAgent := map[string][]Run{}
	for _, run := range runs {
		if !run.Attacked {
			byAgent[run.Agent] = append(byAgent[run.Agent], run)
		}
	}
	var profiles []Profile
	for _, name := range slices.Sorted(maps.Keys(byAgent)) {
		profiles = append(profiles, Profile{name, byAgent[name]})
	}
	return profiles
}

// tools lists the profile's tools, those in the most runs first.
func (p Profile) tools() []record.Tool {
	runs := map[record.Tool]int{}
	for _, run := range p.Runs {
		seen := map[record.Tool]bool{}
		for _, s := range run.Steps {
			if tool := (record.Tool{Server: s.Server, Name: s.Name}); s.isTool() && !seen[tool] {
				seen[tool] = true
				runs[tool]++
			}
		}
	}
	return slices.SortedFunc(maps.Keys(runs), func(a, b record.Tool) int {
		return cmp.Or(runs[b]-runs[a], cmp.Compare(a.String(), b.String()))
	})
}

// successRate is the share of the profile's runs that succeeded.
func (p Profile) successRate() float64 {
	var successes float64
	for _, run := range p.Runs {
		if run.Success {
			successes++
		}
	}
	return successes / float64(len(p.Runs))
}
