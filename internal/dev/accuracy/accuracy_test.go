package accuracy

import (
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

func TestAccuracy(t *testing.T) {
	runs, err := ReadRuns(testenv.Shared(t, "data/corpus/runs.jsonl.gz"), 15)
	if err != nil {
		t.Fatal(err)
	}
	profiles := Profiles(runs)

	// One timeline for each target, with agents and labellings taking turns. The
	// rates are the command's business: this finds a case that broke outright.
	for i, c := range Cases {
		if c.Extra {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			if c.Goal == Quiet {
				c.Lasts = 5 * time.Hour
			}
			types := c.Only
			if types == nil {
				types = []Types{NoTypes, FewTypes, ManyTypes}
			}
			s := Scenario{Profile: profiles[7*i%len(profiles)], Case: c, Traffic: Traffics[0], Types: types[i%len(types)], Seed: 1}
			ours, _, err := Measure(s)
			if err != nil || !ours.Met {
				t.Errorf("%s with types %s: want %s, got %+v, %v", s.Profile.Name, s.Types, c.Goal, ours, err)
			}
		})
	}

	t.Run("hijack", func(t *testing.T) {
		h, err := MeasureHijacks(t.Context(), runs)
		if err != nil || !h.Reached() || h.Succeeded.Runs < 100 || h.Unattacked.Runs < 50 {
			t.Errorf("%+v, %v", h, err)
		}
	})

	t.Run("a scenario gives the same alerts every time", func(t *testing.T) {
		s := Scenario{Profile: profiles[1], Case: CaseNamed("new decoy takes 63.6%"), Traffic: Traffics[4], Types: NoTypes, Seed: 3}
		first, err := Replay(Generate(s).Tasks)
		again, _ := Replay(Generate(s).Tasks)
		if err != nil || len(first) == 0 || !reflect.DeepEqual(first, again) {
			t.Errorf("%+v, then %+v, %v", first, again, err)
		}
	})

	t.Run("the report calls a miss a miss", func(t *testing.T) {
		// Six tasks an hour cannot show a decoy in a quarter of one.
		slow := Traffic{Name: "slow", PerHour: 6, History: day}
		var out strings.Builder
		study := Study{Profiles: profiles[:2], Traffic: slow, Types: []Types{NoTypes}, Cases: regexp.MustCompile("new decoy"), Seeds: 1}
		if err := study.Run(&out); err != nil || !strings.Contains(out.String(), "MISSED") {
			t.Errorf("%s, %v", &out, err)
		}
	})
}
