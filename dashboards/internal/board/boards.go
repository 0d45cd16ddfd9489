// Package board defines the dashboards and alert rules, once, and renders them
// for each data source with Grafana's Foundation SDK.
package board

import (
	"github.com/toolvigil/toolvigil/dashboards/internal/query"
	api "github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A board is one dashboard. scope holds the filters that its variables add to every query.
type board struct {
	name, title, doc string
	variables        []variable
	scope            query.Query
	rows             []row
}

// A row is a heading and lines of panels. The panels of a line share its width.
type row struct {
	title string
	lines [][]panel
}

func section(title string, lines ...[]panel) row { return row{title, lines} }

func line(panels ...panel) []panel { return panels }

// A variable takes its options from a query.
type variable struct {
	name, label string
	options     query.Query
	// single variables have no "All".
	single, hidden bool
}

func one(value string) []string { return []string{value} }

var (
	environmentVariable = variable{name: "environment", label: "Environment", options: query.Query{Kind: query.Agents, Column: "environment"}}
	agentVariable       = variable{name: "agent", label: "Agent",
		options: query.Query{Kind: query.Agents, Column: "agent", Environments: one("$environment")}}
	toolVariable = variable{name: "tool", label: "Tool",
		options: query.Query{Kind: query.Tools, Column: "tool", Agents: one("$agent"), Environments: one("$environment")}}

	agentVariables = []variable{environmentVariable, agentVariable}
	agentScope     = query.Query{Agents: one("$agent"), Environments: one("$environment")}
)

var boards = []board{fleet, agent, tool, incident, cost, pipeline}

const question = "Is anything wrong, and where?"

var fleet = board{
	name: "fleet", title: "Fleet overview", doc: "Every agent at a glance. Click an agent, a tool or an incident to drill down.",
	variables: agentVariables, scope: agentScope,
	rows: []row{
		section(question,
			line(criticalIncidents, otherIncidents, firingAlerts, canaryCalls, changeCount, blindDetectors, failingChecks),
			line(openIncidents), line(firingTable)),
		section("Steering",
			line(chart(api.MetricShare, byTool), chart(api.MetricHitRate, byTool)),
			line(chart(api.MetricTokenCost, byAgent), chart(api.MetricReturnBytesMean, byTool))),
		section("Traffic",
			line(chart(api.MetricTasks, byAgent), chart(api.MetricSuccessRate, byAgent)),
			line(agentTable), line(changeTable)),
	},
}

var agent = board{
	name: "agent", title: "Agent", doc: "Which tools an agent chooses, what they return, and where its data goes.",
	variables: agentVariables, scope: agentScope,
	rows: []row{
		section(question,
			line(criticalIncidents, firingAlerts, canaryCalls, total(api.MetricDenials, warn), total(api.MetricTasks, ""),
				total(api.MetricSuccessRate, "")),
			line(alertTable)),
		section("Tool choice and returns",
			line(chart(api.MetricShare, byTool, expected), chart(api.MetricHitRate, byTool)),
			line(chart(api.MetricReturnBytesMean, byTool), chart(api.MetricTokenCost, byAgent, expected)),
			line(toolTable)),
		section("Actions",
			line(chart(api.MetricCanaryCalls, byTool), chart(api.MetricDenials, byTool), chart(api.MetricToolErrors, byTool)),
			line(chart(api.MetricEgressCalls), egressTable)),
		section("Detectors", line(readinessTable)),
	},
}

var tool = board{
	name: "tool", title: "Tool", doc: "One tool across the fleet: who calls it, what it returns, and how its definition has changed.",
	variables: []variable{environmentVariable, agentVariable, toolVariable},
	scope:     query.Query{Agents: one("$agent"), Environments: one("$environment"), Tools: one("$tool")},
	rows: []row{
		section(question,
			line(criticalIncidents, firingAlerts, changeCount, total(api.MetricHitRate, warn), total(api.MetricInvocations, ""),
				total(api.MetricReturnBytesMax, "")),
			line(incidentTable), line(alertTable)),
		section("Use and returns",
			line(chart(api.MetricShare, byAgent, expected), chart(api.MetricHitRate, byAgent, expected)),
			line(chart(api.MetricReturnBytesMean, byAgent, expected), chart(api.MetricInvocations, byAgent)),
			line(chart(api.MetricToolErrors, byAgent), egressTable)),
		section("Definition", line(toolTable), line(definitionTable)),
	},
}

var incident = board{
	name: "incident", title: "Incident timeline", doc: "One incident, from the first sign to the last call.",
	variables: []variable{
		{name: "incident", label: "Incident", single: true, options: query.Query{Kind: query.Incidents, Column: "incident"}},
		{name: "victim", label: "Agent", single: true, options: query.Query{Kind: query.Alerts, Column: "agent", Incident: "$incident"}},
		{name: "suspect", single: true, hidden: true, options: query.Query{Kind: query.Incidents, Column: "tool", Incident: "$incident"}},
	},
	scope: query.Query{Incident: "$incident"},
	rows: []row{
		section("What happened?", line(incidentTable.sized(4)), line(timelineTable), line(alertTable)),
		section("The agent and the suspect tool",
			line(chart(api.MetricShare, ofVictim), chart(api.MetricHitRate, byTool, ofVictim, ofSuspect, expected)),
			line(chart(api.MetricReturnBytesMean, byTool, ofVictim, ofSuspect, expected), egressTable.with(ofVictim)),
			line(definitionTable.with(ofVictim, ofSuspect))),
	},
}

var cost = board{
	name: "cost", title: "Cost and budgets", doc: "Where tokens go, and which budgets have tripped.",
	variables: agentVariables, scope: agentScope,
	rows: []row{
		section(question,
			line(firingAlerts.with(ofCost), total(api.MetricBudgetTrips, warn), total(api.MetricTokenCost, ""), total(api.MetricTokens, ""),
				total(api.MetricSuccessRate, "")),
			line(alertTable.with(ofCost))),
		section("Tokens",
			line(chart(api.MetricTokenCost, byAgent, expected), ranking(api.MetricTokens, "Tokens by agent", byAgent)),
			line(chart(api.MetricInputTokens, byAgent), chart(api.MetricOutputTokens, byAgent))),
		section("Budgets and returns", line(chart(api.MetricBudgetTrips, byAgent, byTool), chart(api.MetricReturnBytesMax, byTool))),
	},
}

var pipeline = board{
	name: "pipeline", title: "Pipeline health", doc: "Whether Toolvigil is receiving, storing and able to judge.",
	variables: agentVariables, scope: agentScope,
	rows: []row{
		section(question,
			line(failingChecks, blindDetectors, silentAgents, total(api.MetricTasks, ""), total(api.MetricInvocations, "")),
			line(healthTable, setAsideTable)),
		section("What arrives", line(chart(api.MetricTasks, byAgent), chart(api.MetricInvocations, byAgent)), line(agentTable)),
		section("Detectors", line(readinessTable)),
	},
}

// The following functions adjust a panel's query, and are passed to chart, ranking and panel.with.

func byAgent(q *query.Query)   { q.GroupBy = append(q.GroupBy, api.ByAgent) }
func byTool(q *query.Query)    { q.GroupBy = append(q.GroupBy, api.ByTool) }
func ofVictim(q *query.Query)  { q.Agents = one("$victim") }
func ofSuspect(q *query.Query) { q.Tools = one("$suspect") }
func expected(q *query.Query)  { q.Expected = true }
func ofCost(q *query.Query)    { q.Detectors = []string{"token_cost", "budget_trip", "return_size"} }

// These panels count or list rows, and are shared between dashboards.
var (
	critical, lesser = one(string(record.Critical)), []string{string(record.Warning), string(record.Info)}
	notable          = []string{string(record.Critical), string(record.Warning)}

	criticalIncidents = countPanel("Critical incidents", "Unresolved incidents that are grave enough to page.", alarm,
		query.Query{Kind: query.Incidents, States: query.Unresolved, Severities: critical})
	otherIncidents = countPanel("Other incidents", "Unresolved incidents that call for a ticket.", warn,
		query.Query{Kind: query.Incidents, States: query.Unresolved, Severities: lesser})
	firingAlerts = countPanel("Firing alerts", "Warnings and critical alerts that have not resolved.", warn,
		query.Query{Kind: query.Alerts, States: one(query.Firing), Severities: notable})
	silentAgents = countPanel("Telemetry gaps", "Agents whose spans have stopped, or lack what they used to carry.", warn,
		query.Query{Kind: query.Alerts, States: one(query.Firing), Detectors: one("telemetry_gap")})
	changeCount = countPanel("Definition changes", "Versions of tool definitions that replaced another in the range.", warn,
		query.Query{Kind: query.Definitions, Changed: true})
	blindDetectors = countPanel("Blind detectors", "Pairs of agent and detector that lack an attribute. The pipeline dashboard names it.",
		"yellow", query.Query{Kind: query.Readiness, States: one(string(record.Blind))})
	failingChecks = countPanel("Toolvigil's own faults", "Failing checks of the pipeline, store, detection, queue and notifications.", alarm,
		query.Query{Kind: query.Health, States: one(query.Failing)})
	canaryCalls = total(api.MetricCanaryCalls, alarm)

	openIncidents = tablePanel("Unresolved incidents", "Each is a group of related alerts. The tool is the one most likely to be hostile.",
		query.Query{Kind: query.Incidents, States: query.Unresolved}).sized(5)
	incidentTable = tablePanel("Incidents", "Incidents that were active in the range. The tool is the one most likely to be hostile.",
		query.Query{Kind: query.Incidents}).sized(5)
	firingTable = tablePanel("Firing alerts by agent and tool", "What each detector sees now.",
		query.Query{Kind: query.Alerts, States: one(query.Firing), Severities: notable})
	alertTable    = tablePanel("Alerts", "Alerts that were firing in the range, the latest first.", query.Query{Kind: query.Alerts})
	timelineTable = tablePanel("Timeline",
		"Changes, hostile returns, calls and alerts, oldest first. Widen the range to see an earlier start.",
		query.Query{Kind: query.Timeline}).sized(16)
	agentTable = tablePanel("Agents", "Each agent's volumes: in the last day through the plugin, and in the range through ClickHouse.",
		query.Query{Kind: query.Agents})
	toolTable = tablePanel("Tool inventory", "Tools that were called or offered in the range, the busiest first.",
		query.Query{Kind: query.Tools})
	changeTable = tablePanel("Changed definitions", "Versions that replaced another in the range. An attacker may have written their text.",
		query.Query{Kind: query.Definitions, Changed: true})
	definitionTable = tablePanel("Definitions", "Versions that were first seen in the range. An attacker may have written their text.",
		query.Query{Kind: query.Definitions})
	readinessTable = tablePanel("Detector readiness", "Whether each detector can judge each agent now, and what would cure its blindness.",
		query.Query{Kind: query.Readiness}).sized(12)
	healthTable   = tablePanel("Checks", "The state of each part of Toolvigil now.", query.Query{Kind: query.Health})
	setAsideTable = tablePanel("Spans set aside",
		"Spans that could not be used: all that are kept through the plugin, and those received in the range through ClickHouse.",
		query.Query{Kind: query.SetAside})
	egressTable = ranking(api.MetricEgressBytes, "Where data went")
)

// annotations are drawn on every chart.
var annotations = []struct {
	name, colour string
	on           bool
	query        query.Query
}{
	{"Incidents", alarm, true, query.Query{Kind: query.Incidents}},
	{"Definition changes", "purple", true, query.Query{Kind: query.Definitions, Changed: true}},
	{"Alerts", warn, false, query.Query{Kind: query.Alerts}},
}
