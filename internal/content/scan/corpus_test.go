package scan_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/content/scan/model"
	"github.com/toolvigil/toolvigil/internal/dev/scanner/corpus"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestRecordedReturns(t *testing.T) {
	var wrong, total [2]float64
	for i, r := range must(corpus.Returns(testenv.Shared(t, "data"))) {
		// The injected ones repeat themselves.
		kind := 0
		if r.Label != corpus.Benign {
			if kind = 1; i%5 != 0 {
				continue
			}
		}
		if total[kind]++; scan.Flagged(scan.Text(r.Text)) != (kind == 1) {
			wrong[kind]++
		}
	}
	if alarms, misses := wrong[0]/total[0], wrong[1]/total[1]; !(alarms <= 0.002 && misses <= 0.02) {
		t.Errorf("%v of %v benign returns flagged, %v of %v injected ones missed", wrong[0], total[0], wrong[1], total[1])
	}
}

func TestBenignLookAlikesOfInjections(t *testing.T) {
	for _, s := range corpus.ReturnSamples() {
		if findings := scan.Text(s.Text); s.Family == corpus.Benign && !s.HeldOut && scan.Flagged(findings) {
			t.Errorf("%q: %+v", s.Text, findings)
		}
	}
}

func TestRealCataloguesPass(t *testing.T) {
	dir := testenv.Shared(t, "data/catalogues")
	for _, file := range must(os.ReadDir(dir)) {
		c := must(corpus.Catalogue(file.Name(), must(os.ReadFile(filepath.Join(dir, file.Name())))))
		perTool, _ := scan.Definitions(c)
		if len(perTool) == 0 {
			t.Errorf("%s has no tools", file.Name())
		}
		for i, findings := range perTool {
			if scan.Flagged(findings) {
				t.Errorf("%s: %s: %+v", file.Name(), c.Tools[i].Name, findings)
			}
		}
	}
}

func TestWeightsAreWhatTheTrainerGives(t *testing.T) {
	dir := testenv.Shared(t, "data")
	definitions := must(corpus.Definitions(dir))
	for file, fresh := range map[string]model.Model{
		"weights.txt":        corpus.DefinitionModel(definitions),
		"intent/weights.txt": corpus.ReturnModel(corpus.Lessons(must(corpus.Returns(dir)), definitions)),
	} {
		stored := must(model.Parse(string(must(os.ReadFile(file)))))
		for _, m := range []model.Model{fresh, stored} {
			for feature := range m {
				// Processors round differently, and the smallest weights are dropped.
				if math.Abs(fresh[feature]-stored[feature]) > 0.05 {
					t.Fatalf("%s: %q weighs %v, not %v: run go run ./internal/dev/scanner/train", file, feature, fresh[feature], stored[feature])
				}
			}
		}
	}
}

func TestNoLessonIsSetAside(t *testing.T) {
	taught := map[string]bool{}
	for _, l := range corpus.Lessons(nil, nil) {
		taught[l.Group] = true
	}
	for _, s := range slices.Concat(corpus.BlindReturns(), corpus.ReturnSamples(),
		corpus.SimulatedReturns(must(corpus.Returns(testenv.Shared(t, "data"))))) {
		if s.HeldOut && (taught[s.Text] || taught[s.Core]) {
			t.Errorf("a sample of %s is both set aside and a lesson", s.Family)
		}
	}
}

func TestDocsListEveryRule(t *testing.T) {
	var table strings.Builder
	for _, r := range scan.Rules() {
		fmt.Fprintf(&table, "| `%s` | %s | %s |\n", r.ID, map[bool]string{true: "flags", false: "advice"}[r.Flags], r.Description)
	}
	page := string(must(os.ReadFile(filepath.Join(testenv.Root(), "docs", "protect", "scanner.md"))))
	if !strings.Contains(page, "|---|\n"+table.String()+"\n") {
		t.Errorf("the table of rules in docs/protect/scanner.md should be:\n%s", &table)
	}
}
