// Package query defines what a panel, a variable, an annotation or an alert rule
// can ask. The data source plugin answers a Query from the API, and package
// clicksql turns the same Query into SQL.
package query

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// PluginID names the data source plugin to Grafana.
const PluginID = "toolvigil-datasource"

// Query is saved in users' dashboards, so its JSON form must stay compatible. An empty list selects everything, and so does one
// that holds All.
type Query struct {
	Kind   Kind   `json:"queryType"`
	Format Format `json:"format,omitzero"`

	Metric apiclient.Metric `json:"metric,omitzero"`
	// GroupBy splits a metric, or names the columns to count a list by.
	GroupBy []string `json:"groupBy,omitzero"`
	// Expected draws what was expected beside each series.
	Expected bool `json:"expected,omitzero"`
	// Column is the one whose values are a variable's options.
	Column string `json:"column,omitzero"`

	Agents       []string `json:"agents,omitzero"`
	Environments []string `json:"environments,omitzero"`
	Tools        []string `json:"tools,omitzero"`
	Detectors    []string `json:"detectors,omitzero"`
	Severities   []string `json:"severities,omitzero"`
	// States are the statuses of alerts or incidents, or the states of detectors or checks.
	States   []string `json:"states,omitzero"`
	Incident string   `json:"incident,omitzero"`
	Task     string   `json:"task,omitzero"`
	// Changed leaves out each tool's first definition.
	Changed bool `json:"changed,omitzero"`

	// Limit is the most series or rows.
	Limit int `json:"limit,omitzero"`
}

// Kind says what a query is about.
type Kind string

// The kinds. Kinds describes each.
const (
	Metric      Kind = "metric"
	Incidents   Kind = "incidents"
	Alerts      Kind = "alerts"
	Timeline    Kind = "timeline"
	Agents      Kind = "agents"
	Tools       Kind = "tools"
	Definitions Kind = "definitions"
	Readiness   Kind = "readiness"
	Health      Kind = "health"
	SetAside    Kind = "set_aside"
)

// Format is the shape of an answer.
type Format string

// The formats.
const (
	Series Format = "series"
	Table  Format = "table"
	// Number is a metric over the whole range, or the number of rows in a list.
	Number      Format = "number"
	Annotations Format = "annotations"
	// Options is the values of one column, for a variable.
	Options Format = "options"
)

// The states of an alert, and of a health check.
const (
	Firing   = "firing"
	Resolved = string(record.Resolved)
	OK       = "ok"
	Failing  = "failing"
)

// Unresolved lists the statuses of an incident that has not ended.
var Unresolved = []string{string(record.Open), string(record.Acknowledged), string(record.Snoozed)}

// Severities lists the severities, the highest first.
var Severities = []string{string(record.Critical), string(record.Warning), string(record.Info)}

// KindInfo describes a kind, for validation and for the query editor.
type KindInfo struct {
	Kind  Kind   `json:"kind"`
	Title string `json:"title"`
	Doc   string `json:"doc"`
	// Formats lists the formats that the kind supports, the default first.
	Formats []Format `json:"formats"`
	// Filters are the JSON names of the fields of Query that apply.
	Filters []string `json:"filters"`
	States  []string `json:"states,omitzero"`
	// Columns lists the columns that can be grouped by, or listed as options.
	Columns []string `json:"columns,omitzero"`
}

var (
	listFormats  = []Format{Table, Number, Options}
	eventFormats = []Format{Table, Number, Annotations, Options}
)

// Kinds lists every kind.
var Kinds = []KindInfo{
	{Kind: Metric, Title: "Metric", Doc: "Share of tasks, tokens, sanitiser hits, sizes, canaries, budgets, denials or egress.",
		Formats: []Format{Series, Number}, Filters: []string{"agents", "environments", "tools"}},
	{Kind: Incidents, Title: "Incidents", Doc: "Incidents that were active in the range.",
		Formats: eventFormats, Filters: []string{"agents", "environments", "tools", "severities", "states", "incident"},
		States: append(slices.Clone(Unresolved), Resolved), Columns: []string{"incident", "severity", "status", "stage", "tool", "team"}},
	{Kind: Alerts, Title: "Alerts", Doc: "Alerts that were firing in the range.",
		Formats: eventFormats, Filters: []string{"agents", "environments", "tools", "detectors", "severities", "states", "incident"},
		States: []string{Firing, Resolved}, Columns: []string{"agent", "environment", "tool", "detector", "severity", "status", "incident"}},
	{Kind: Timeline, Title: "Timeline", Doc: "What happened in an incident, in a task or to one tool.",
		Formats: []Format{Table, Annotations}, Filters: []string{"incident", "task", "tools", "severities"}},
	{Kind: Agents, Title: "Agents", Doc: "Each agent's volumes in the last day.",
		Formats: listFormats, Filters: []string{"agents", "environments"}, Columns: []string{"agent", "environment"}},
	{Kind: Tools, Title: "Tool inventory", Doc: "Tools that were called or offered in the range.",
		Formats: listFormats, Filters: []string{"agents", "environments", "tools"}, Columns: []string{"tool", "pin"}},
	{Kind: Definitions, Title: "Definitions", Doc: "Versions of tool definitions that were first seen in the range.",
		Formats: eventFormats, Filters: []string{"agents", "environments", "tools", "changed"}, Columns: []string{"tool", "pin", "digest"}},
	{Kind: Readiness, Title: "Detector readiness", Doc: "Whether each detector can judge each agent now.",
		Formats: listFormats, Filters: []string{"agents", "environments", "detectors", "states"},
		States:  []string{string(record.Blind), string(record.Learning), string(record.Ready), string(record.Off)},
		Columns: []string{"detector", "agent", "environment", "state"}},
	{Kind: Health, Title: "Pipeline health", Doc: "What is wrong with Toolvigil itself now.",
		Formats: []Format{Table, Number}, Filters: []string{"states"}, States: []string{Failing, OK}, Columns: []string{"check", "state"}},
	{Kind: SetAside, Title: "Spans set aside", Doc: "Spans that could not be used, by reason.", Formats: []Format{Table}, Filters: []string{}},
}

// Complete returns the query with its defaults filled in, or says what is wrong with it.
func (q Query) Complete() (Query, error) {
	var kinds []Kind
	for _, info := range Kinds {
		if kinds = append(kinds, info.Kind); info.Kind == q.Kind {
			return q.completeAs(info)
		}
	}
	return q, fmt.Errorf("unknown queryType %q: use one of %v", q.Kind, kinds)
}

func (q Query) completeAs(info KindInfo) (Query, error) {
	if q.Format = cmp.Or(q.Format, info.Formats[0]); !slices.Contains(info.Formats, q.Format) {
		return q, fmt.Errorf("%s has no format %q: use one of %v", q.Kind, q.Format, info.Formats)
	}
	if q.Limit < 0 {
		return q, fmt.Errorf("limit is %d: use a positive number", q.Limit)
	}
	var columns []string
	switch {
	case q.Kind == Metric:
		q.Limit = cmp.Or(q.Limit, apiclient.DefaultSeries)
	case q.Format == Options:
		q.Column = cmp.Or(q.Column, info.Columns[0])
		columns = []string{q.Column}
	case q.Format == Number:
		columns = q.GroupBy
	default:
		q.Limit = cmp.Or(q.Limit, apiclient.DefaultLimit)
	}
	// A misspelt state would select nothing, and an alert rule would stay silent.
	return q, cmp.Or(among("column", columns, info.Columns), among("severity", q.Severities, Severities),
		among("state", q.States, info.States))
}

func among(what string, given, known []string) error {
	for _, value := range given {
		if value != All && !slices.Contains(known, value) {
			return fmt.Errorf("unknown %s %q: use one of %v", what, value, known)
		}
	}
	return nil
}

// The labels of a metric's series. A tool is SERVER/NAME.
const (
	LabelAgent       = apiclient.ByAgent
	LabelEnvironment = "environment"
	LabelTool        = apiclient.ByTool
	LabelDestination = apiclient.ByDestination
)

// Labels returns the labels that tell a metric's series apart.
func (q Query) Labels() (labels []string) {
	info, _ := q.Metric.Info()
	for _, by := range []string{apiclient.ByAgent, apiclient.ByTool, apiclient.ByDestination} {
		if by != info.SplitBy && !slices.Contains(q.GroupBy, by) {
			continue
		}
		if labels = append(labels, by); by == apiclient.ByAgent {
			labels = append(labels, LabelEnvironment)
		}
	}
	return labels
}

// Units maps the API's units to Grafana's.
var Units = map[apiclient.Unit]string{
	apiclient.UnitCount: "short", apiclient.UnitTokens: "short", apiclient.UnitRatio: "percentunit", apiclient.UnitBytes: "bytes",
}

// ColumnUnits gives the unit of each numeric column of a list.
var ColumnUnits = map[string]apiclient.Unit{
	"alerts": apiclient.UnitCount, "tasks": apiclient.UnitCount, "calls": apiclient.UnitCount, "errors": apiclient.UnitCount,
	"spans": apiclient.UnitCount, "times": apiclient.UnitCount, "versions": apiclient.UnitCount, "running": apiclient.UnitCount,
	"input tokens": apiclient.UnitTokens, "output tokens": apiclient.UnitTokens, "running tokens": apiclient.UnitTokens,
	"hit rate": apiclient.UnitRatio, "mean return": apiclient.UnitBytes, "largest return": apiclient.UnitBytes,
	"with outcome": apiclient.UnitRatio, "with tokens": apiclient.UnitRatio, "scanned": apiclient.UnitRatio, "sized": apiclient.UnitRatio,
}
