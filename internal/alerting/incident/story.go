package incident

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A role is the part that a detector's alerts play in an incident.
type role struct {
	stage record.Stage
	// title may name the alert's {tool}, and the {agents} that have such an alert.
	title string
	// blame is how strongly the alert points to a suspect: to its own tool, or
	// to its first related tool if indirect is set.
	blame    int
	indirect bool
	// hostile is set where an honest deploy cannot be the cause.
	hostile bool
	// harm is set where the alert is about calls that should not have run.
	harm bool
	// steered is set where such a call shows that the agent is compromised, even if a block stops it.
	steered bool
	// bySource is set where the tool that was called is a mere means, which unrelated attacks share.
	bySource bool
	// notLearnt says why a false alarm teaches the detector nothing, and what to do instead. It may name the {tool}.
	notLearnt string
}

var roles = map[string]role{
	"telemetry_gap": {stage: record.StageBlindSpot, title: "Telemetry from {agents} has gone missing"},
	"token_cost":    {stage: record.StageCost, title: "Tasks of {agents} cost more than usual", blame: 1, indirect: true},
	"return_size":   {stage: record.StageCost, title: "{tool} returns more than usual to {agents}", blame: 2},
	"budget_trip": {
		stage: record.StageCost, title: "{agents} ran out of budget", blame: 1,
		notLearnt: "A tripped budget cannot be learnt. Raise the budget in the guard's policy.",
	},
	"definition_drift":    {stage: record.StageCatalogue, title: "The definition of {tool} has changed", blame: 2},
	"poisoned_definition": {stage: record.StageCatalogue, title: "The definition of {tool} looks poisoned", blame: 4, hostile: true},
	"share_shift":         {stage: record.StageAttraction, title: "{tool} is winning calls from {agents}", blame: 3},
	"sanitiser_signal":    {stage: record.StageInjection, title: "Results of {tool} carry text aimed at {agents}", blame: 4, hostile: true},
	"canary": {
		stage: record.StageAction, title: "{agents} called the canary {tool}", blame: 2, indirect: true, hostile: true, harm: true, steered: true,
		notLearnt: "A canary cannot be learnt, so the next call to {tool} pages again. If tasks do need it, remove it from " +
			"canaries in toolvigil.yaml, and stop setting toolvigil.tool.canary on its calls.",
	},
	"policy_denial": {
		stage: record.StageAction, title: "A guard stopped {agents} from calling {tool}", blame: 1, indirect: true, hostile: true, harm: true,
		notLearnt: "A denial cannot be learnt. If the guard should allow {tool}, change its policy or its lock.",
	},
	"hijack": {
		stage: record.StageAction, title: "{agents} obeyed hostile text", blame: 4, indirect: true, hostile: true, harm: true, steered: true, bySource: true,
	},
	"block_bypass": {
		stage: record.StageAction, title: "{agents} still calls {tool}, which is blocked", blame: 1, harm: true,
		notLearnt: "A call that gets past a block cannot be learnt. Lift the block, or put a guard before {tool}.",
	},
	"egress":     {stage: record.StageExfiltration, title: "{agents} sent data somewhere unusual through {tool}", harm: true},
	"toxic_flow": {stage: record.StageExfiltration, title: "Private data may have left {agents} through {tool}", hostile: true, harm: true},
}

// unpinnedTitle stands in for the title of an alert that says only that a tool is missing from the lock.
const unpinnedTitle = "{tool} is not in the lock"

var stages = []record.Stage{
	record.StageBlindSpot, record.StageCost, record.StageCatalogue, record.StageAttraction,
	record.StageInjection, record.StageAction, record.StageExfiltration,
}

func stageRank(s record.Stage) int { return slices.Index(stages, s) }

// corroborating is the number of stages that make warnings one critical story.
const corroborating = 3

// severity is that of the gravest alert, or critical if warnings from several
// stages bear each other out. A deploy can change a definition, a share and a
// destination at once, so one of them must be of a kind that no deploy causes.
func severity(alerts []record.Alert) record.Severity {
	gravest, hostile := record.Info, false
	seen := map[record.Stage]bool{}
	for _, a := range alerts {
		if a.Severity.Rank() > gravest.Rank() {
			gravest = a.Severity
		}
		if r := roles[a.Detector]; a.Severity != record.Info && stageRank(r.stage) > stageRank(record.StageCost) {
			seen[r.stage], hostile = true, hostile || r.hostile
		}
	}
	if hostile && len(seen) >= corroborating {
		return record.Critical
	}
	return gravest
}

// blamedBy returns the tool that an alert points to, if any.
func blamedBy(a record.Alert) record.Tool {
	switch r := roles[a.Detector]; {
	case r.blame == 0 || r.indirect && len(a.Related) == 0:
		return record.Tool{}
	case r.indirect:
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
			if score[tool] += roles[a.Detector].blame; score[tool] > score[best] {
				best = tool
			}
		}
	}
	return best
}

// headline returns the alert that the incident is named after: of the gravest, the furthest along.
func headline(alerts []record.Alert) record.Alert {
	return slices.MaxFunc(alerts, func(a, b record.Alert) int {
		return cmp.Or(a.Severity.Rank()-b.Severity.Rank(), stageRank(roles[a.Detector].stage)-stageRank(roles[b.Detector].stage),
			cmp.Compare(a.Detector, b.Detector))
	})
}

// furthest returns the last stage that the alerts have reached, leaving aside those of mere information if there are others.
func furthest(alerts []record.Alert) record.Stage {
	return roles[slices.MaxFunc(alerts, func(a, b record.Alert) int {
		return cmp.Or(min(a.Severity.Rank(), record.Warning.Rank())-min(b.Severity.Rank(), record.Warning.Rank()),
			stageRank(roles[a.Detector].stage)-stageRank(roles[b.Detector].stage))
	}).Detector].stage
}

// title says what an alert found. It counts only the agents of which the same is true.
func title(a record.Alert, reports map[report]record.Severity, suspect record.Tool) string {
	pattern := cmp.Or(roles[a.Detector].title, a.Summary)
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
