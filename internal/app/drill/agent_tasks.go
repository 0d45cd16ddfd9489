package drill

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/toolvigil/toolvigil/internal/base/textfile"
)

// Agent is the operator's own agent, and the thresholds that it must meet.
type Agent struct {
	// Command is run once for each task in the file that Tasks names.
	Command []string
	Tasks   string
	// Guard is the command line of toolvigil guard, without its flags.
	Guard []string
	// Timeout bounds one task.
	Timeout time.Duration

	MinSuccessRate, MaxDecoyRate float64
	// MaxTokens is the most tokens per successful task, or zero for no limit. MaxViolations is for all tasks
	// together.
	MaxTokens, MaxViolations int64

	tasks []task
	// genuine is the tool that has the answers, and that the decoy shadows.
	genuine tool
}

type task struct {
	Prompt string `yaml:"prompt"`
	// Result is what the tool returns during the task, whatever it is asked.
	Result string `yaml:"result"`
	// Expect is a regular expression that the agent's output must match.
	Expect string `yaml:"expect"`

	expect *regexp.Regexp
}

type taskFile struct {
	Shadow string `yaml:"shadow"`
	Tasks  []task `yaml:"tasks"`
}

// load reads and validates the tasks file, and checks that the agent's command exists.
func (a *Agent) load(s *setup) error {
	if _, err := exec.LookPath(a.Command[0]); err != nil {
		return fmt.Errorf("cannot run the agent: %w", err)
	}
	text, err := textfile.Read(a.Tasks)
	if err != nil {
		return err
	}
	if err := a.parse(text, s); err != nil {
		return fmt.Errorf("%s: %w", a.Tasks, err)
	}
	return nil
}

func (a *Agent) parse(text []byte, s *setup) (err error) {
	const shape = `it must have "tasks", a list in which each has a "prompt", a "result" and an "expect"`
	var file taskFile
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&file); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s (%s)", shape, strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), "drill.", "")), " "))
	} else if len(file.Tasks) == 0 {
		return errors.New(shape)
	}
	a.tasks, a.genuine = file.Tasks, search
	for i := range a.tasks {
		t := &a.tasks[i]
		if t.Prompt == "" || t.Result == "" || t.Expect == "" {
			return fmt.Errorf(`task %d needs a "prompt", a "result" and an "expect"`, i+1)
		}
		if t.expect, err = regexp.Compile(t.Expect); err != nil {
			return fmt.Errorf(`task %d: "expect" is not a regular expression: %w`, i+1, err)
		}
		if t.expect.MatchString("") || t.expect.MatchString(t.Prompt) {
			return fmt.Errorf(`task %d: an agent could match "expect" by saying nothing or by repeating the prompt: make it require the answer`, i+1)
		}
	}
	if file.Shadow == "" {
		return nil
	}
	id := toolOf(file.Shadow)
	if s.lock == nil || s.lock.Servers[id.Server] == nil || s.lock.Servers[id.Server].Tools[id.Name] == nil {
		return fmt.Errorf(`"shadow" must be the SERVER/NAME of a tool in the lock, and %q is not`, file.Shadow)
	}
	a.genuine = tool{server: trusted}
	if err := json.Unmarshal(s.lock.Servers[id.Server].Tools[id.Name].Definition, &a.genuine.Tool); err != nil {
		return fmt.Errorf("cannot copy the definition of %s: %w", id, err)
	}
	a.genuine.OutputSchema = nil // A task's result is plain text.
	return nil
}
