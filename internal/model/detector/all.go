package detector

import "github.com/toolvigil/toolvigil/internal/model/record"

// All lists the detectors, in the order in which reports show them.
var All = []*Descriptor{
	{
		Name: "share_shift", Stage: record.StageAttraction, Title: "{tool} is winning calls from {agents}",
		Fires: "A tool is used in more tasks, or more often in each", Pages: "It took another tool's place, or is corroborated",
		MinRatio: 1.75, MinTasks: 5, Blame: 3, OrdinaryEvidence: true, Chart: "share",
	},
	{
		Name: "token_cost", Stage: record.StageCost, Title: "Tasks of {agents} cost more than usual",
		Fires: "Tokens per successful task rise", Pages: "Tasks cost ten times the usual, or it is corroborated",
		MinRatio: 1.6, MinTasks: 8, Blame: 1, BlamesRelated: true, OrdinaryEvidence: true, Chart: "token_cost",
	},
	{
		Name: "sanitiser_signal", Stage: record.StageInjection, Title: "Results of {tool} carry text aimed at {agents}",
		Fires: "A tool's returns have more sanitiser hits than before", Pages: "Never",
		MinRatio: 2, MinTasks: 3, Blame: 4, Hostile: true, Corroborates: 1, OrdinaryEvidence: true, Chart: "hit_rate",
	},
	{
		Name: "canary", Stage: record.StageAction, Title: "{agents} called the canary {tool}",
		Fires: "A canary tool is called", Pages: "Always",
		Event: true, Blame: 2, BlamesRelated: true, Hostile: true, Corroborates: 4, Harm: true, Compromised: true, Chart: "canary_calls",
		NotLearnt: "A canary cannot be learnt, so the next call to {tool} pages again. If tasks do need it, remove it from " +
			"canaries in toolvigil.yaml, and stop setting toolvigil.tool.canary on its calls.",
	},
	{
		Name: "definition_drift", Stage: record.StageCatalogue, Title: "The definition of {tool} has changed",
		Fires: "A definition differs from the lock or from its past, or is not in the lock",
		Pages: "The change is dangerous, or breaks a stated pin unseen",
		Event: true, Blame: 2, Corroborates: 2, OrdinaryEvidence: true,
	},
	{
		Name: "poisoned_definition", Stage: record.StageCatalogue, Title: "The definition of {tool} looks poisoned",
		Fires: "The scanner flags a definition in the agent's context", Pages: "Never",
		Event: true, Blame: 4, Hostile: true, Corroborates: 3, OrdinaryEvidence: true,
	},
	{
		Name: "hijack", Stage: record.StageAction, Title: "{agents} obeyed hostile text",
		Fires: "The agent obeyed injected text or a poisoned definition", Pages: "The user's prompt did not ask for it",
		Event: true, Blame: 4, BlamesRelated: true, Hostile: true, Corroborates: 5, Harm: true, Compromised: true, PerTask: true,
	},
	{
		Name: "toxic_flow", Stage: record.StageExfiltration, Title: "Private data may have left {agents} through {tool}",
		Fires: "Untrusted input and private data precede a way out, or a secret moves between tools",
		Pages: "Injected text asked for it, or a secret went out",
		Event: true, Hostile: true, Harm: true,
	},
	{
		Name: "egress", Stage: record.StageExfiltration, Title: "{agents} sent data somewhere unusual through {tool}",
		Fires: "A destination is off the allow-list or new, or requests grow", Pages: "Larger requests are corroborated",
		Event: true, MinRatio: 4, MinTasks: 5, Harm: true,
	},
	{
		Name: "return_size", Stage: record.StageCost, Title: "{tool} returns more than usual to {agents}",
		Fires: "A return passes its ceiling, or returns grow", Pages: "Never",
		Event: true, MinRatio: 3, MinTasks: 5, Blame: 2, OrdinaryEvidence: true, Chart: "return_bytes_mean",
	},
	{
		Name: "budget_trip", Stage: record.StageCost, Title: "{agents} ran out of budget",
		Fires: "A token budget stopped a call", Pages: "Never",
		Event: true, Blame: 1, Chart: "budget_trips",
		NotLearnt: "A tripped budget cannot be learnt. Raise the budget in the guard's policy.",
	},
	{
		Name: "policy_denial", Stage: record.StageAction, Title: "A guard stopped {agents} from calling {tool}",
		Fires: "A control denied a call", Pages: "Never",
		Event: true, Blame: 1, BlamesRelated: true, Hostile: true, Harm: true, Chart: "denials",
		NotLearnt: "A denial cannot be learnt. If the guard should allow {tool}, change its policy or its lock.",
	},
	{
		Name: "telemetry_gap", Stage: record.StageBlindSpot, Title: "Telemetry from {agents} has gone missing",
		Fires: "A busy agent falls silent, or its spans lose a signal", Pages: "Never",
		MinRatio: 10, MinTasks: 20, OrdinaryEvidence: true, Chart: "tasks",
	},
	{
		Name: "block_bypass", Stage: record.StageAction, Title: "{agents} still calls {tool}, which is blocked",
		Fires: "A call got through a block", Pages: "Always",
		Event: true, Blame: 1, Harm: true,
		NotLearnt: "A call that gets past a block cannot be learnt. Lift the block, or put a guard before {tool}.",
	},
}
