package detectors

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func TestReadiness(t *testing.T) {
	f := newFleet(t, flows+"detectors: {egress: {enabled: false}}")
	check := func(detector string, state record.ReadinessState, detail string) {
		t.Helper()
		all := f.Readiness(support, f.clock)
		r := all[slices.Index(Names(), detector)]
		if r.Detector != detector || r.State != state || !strings.Contains(r.Detail, detail) {
			t.Errorf("got %+v, want %s %q", r, state, detail)
		}
	}
	check("share_shift", record.Blind, "execute_tool")
	bare := func(t *record.Task) {
		t.Success = record.Unknown
		for i := range t.Calls {
			t.Calls[i].Hits = record.Count{}
		}
	}
	f.run(20*time.Minute, bare)
	check("share_shift", record.Learning, "40 minutes more")
	check("sanitiser_signal", record.Blind, "toolvigil.sanitiser.hits")
	check("toxic_flow", record.Blind, "untrusted, private and external")
	check("canary", record.Blind, "canaries")
	check("hijack", record.Blind, "content")
	check("egress", record.Off, "policy")
	f.run(41*time.Minute, bare)
	check("share_shift", record.Ready, "toolvigil.task.type")
	check("token_cost", record.Ready, "tokens per task")

	task := f.task("web/fetch", "crm/get", "mail/send")
	task.Key, task.Prompted = "key", time.Time{}
	f.send(task)
	check("toxic_flow", record.Ready, "")
	check("hijack", record.Ready, "")
	f.send(f.ordinary(func(t *record.Task) { t.Key = record.MixedKeys }))
	check("hijack", record.Blind, "different fingerprint keys")
}

func TestEveryDetectorIsNamedAndHasARunbook(t *testing.T) {
	var registered []string
	for _, d := range registry {
		registered = append(registered, d.Name)
		if d.Statistical() != (d.Ratio != nil) || d.Event != (d.Call != nil || d.Sighting != nil) || d.Stage == "" || d.Title == "" {
			t.Errorf("the descriptor of %q does not fit its code", d.Name)
		}
		runbook, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "runbooks", d.Name+".md"))
		must(t, err)
		for _, topic := range []string{"method", "first checks", "contain", "false alarms", "blind spots"} {
			if !regexp.MustCompile("(?im)^## .*" + topic).Match(runbook) {
				t.Errorf("the runbook of %s has no heading about %q", d.Name, topic)
			}
		}
	}
	if names := Names(); !slices.Equal(slices.Sorted(slices.Values(registered)), slices.Sorted(slices.Values(names))) {
		t.Errorf("registered %v, named %v", registered, names)
	}
}

func TestTheManualsExamplePolicyWorks(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "reference", "detectors.md"))
	must(t, err)
	_, example, _ := strings.Cut(string(manual), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	if !parse(t, example).Egress.Allows("api.corp.example") {
		t.Error("the example policy does not do what it says")
	}
}
