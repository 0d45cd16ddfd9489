package incident

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// unpinnedTitle stands in for the title of an alert that says only that a tool is missing from the lock.
const unpinnedTitle = "{tool} is not in the lock"

var stages = []record.Stage{
	record.StageBlindSpot, record.StageCost, record.StageCatalogue, record.StageAttraction,
	record.StageInjection, record.StageAction, record.StageExfiltration,
}

func stageRank(s record.Stage) int { return slices.Index(stages, s) }

// corroborating is the number of different stages from which warnings make an incident critical.
const corroborating = 3

// severity returns the highest severity of the alerts, or critical if warnings from several stages corroborate each
// other. A deploy can change a definition, a share and a destination at once, so one of them must be of a kind that no
// deploy causes.
func severity(alerts []record.Alert) record.Severity {
	gravest, hostile := record.Info, false
	seen := map[record.Stage]bool{}
	for _, a := range alerts {
		if a.Severity.Rank() > gravest.Rank() {
			gravest = a.Severity
		}
		if r := detector.Named(a.Detector); a.Severity != record.Info && stageRank(r.Stage) > stageRank(record.StageCost) {
			seen[r.Stage], hostile = true, hostile || r.Hostile
		}
	}
	if hostile && len(seen) >= corroborating {
		return record.Critical
	}
	return gravest
}

// blamedBy returns the tool that an alert points to, if any.
func blamedBy(a record.Alert) record.Tool {
	switch r := detector.Named(a.Detector); {
	case r.Blame == 0 || r.BlamesRelated && len(a.Related) == 0:
		return record.Tool{}
	case r.BlamesRelated:
		return a.Related[0]
	}
	return a.Tool
}

// suspect returns the tool that the most kinds of alert blame, and the first if several tie.
// Being missing from the lock makes a suspect only where nothing else is wrong.
func suspect(alerts []record.Alert) (best record.Tool) {
	more := slices.ContainsFunc(alerts, func(a record.Alert) bool { return !a.Unpinned && a.Detector != "policy_denial" })
	counted, score := map[report]bool{}, map[record.Tool]int{}
	for _, a := range alerts {
		tool := blamedBy(a)
		if charge := (report{detector: a.Detector, tool: tool}); tool.Name != "" && !counted[charge] && (!a.Unpinned || !more) {
			counted[charge] = true
			if score[tool] += detector.Named(a.Detector).Blame; score[tool] > score[best] {
				best = tool
			}
		}
	}
	return best
}

// titleAlert returns the alert that the incident is named after: the most severe, and among those the latest stage.
func titleAlert(alerts []record.Alert) record.Alert {
	return slices.MaxFunc(alerts, func(a, b record.Alert) int {
		return cmp.Or(a.Severity.Rank()-b.Severity.Rank(), stageRank(stageOf(a))-stageRank(stageOf(b)),
			cmp.Compare(a.Detector, b.Detector))
	})
}

// furthest returns the last stage that the alerts have reached, ignoring info alerts if there are others.
func furthest(alerts []record.Alert) record.Stage {
	return stageOf(slices.MaxFunc(alerts, func(a, b record.Alert) int {
		return cmp.Or(min(a.Severity.Rank(), record.Warning.Rank())-min(b.Severity.Rank(), record.Warning.Rank()),
			stageRank(stageOf(a))-stageRank(stageOf(b)))
	}))
}

func stageOf(a record.Alert) record.Stage { return detector.Named(a.Detector).Stage }

// title says what an alert found. It counts only the agents of which the same is true.
func title(a record.Alert, reports map[report]record.Severity, suspect record.Tool) string {
	pattern := cmp.Or(detector.Named(a.Detector).Title, a.Summary)
	if a.Unpinned {
		pattern = unpinnedTitle
	}
	agents := map[record.Agent]bool{}
	for r := range reports {
		if r.detector == a.Detector && (r.tool == a.Tool || !strings.Contains(pattern, "{tool}")) {
			agents[r.agent] = true
		}
	}
	who := a.Agent.Name
	if others := len(agents) - 1; others == 1 {
		who += " and 1 other agent"
	} else if others > 1 {
		who += fmt.Sprintf(" and %d other agents", others)
	}
	text := fill(pattern, who, a.Tool)
	// A definition that was shown to a model names no server.
	if suspect.Name != "" && suspect != a.Tool && suspect != (record.Tool{Name: a.Tool.Name}) {
		text += fill(" (suspect: {tool})", "", suspect)
	}
	return text
}

func fill(pattern, agents string, tool record.Tool) string {
	return safetext.Visible(strings.NewReplacer("{agents}", agents, "{tool}", cmp.Or(tool.String(), "an unnamed tool")).Replace(pattern))
}
