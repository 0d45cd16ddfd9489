package apiclient

import (
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The endpoints for charts and for the catalogue.
var (
	TimeSeries = Endpoint[SeriesRequest, SeriesResponse]{
		Method: "GET", Path: "/api/v1/series", Access: Read, Summary: "One metric over time, with what was expected of it."}
	Tools = Endpoint[ToolsRequest, ToolsResponse]{
		Method: "GET", Path: "/api/v1/tools", Access: Read, Summary: "The tools that were called or offered in a period, the busiest first."}
	Definitions = Endpoint[DefinitionsRequest, DefinitionsResponse]{
		Method: "GET", Path: "/api/v1/definitions", Access: Read,
		Summary: "Versions of tool definitions, the newest first, each with what it changed."}
)

// Metric names a figure that can be followed over time.
type Metric string

// The metrics. Metrics describes each.
const (
	MetricTasks           Metric = "tasks"
	MetricSuccessRate     Metric = "success_rate"
	MetricTokens          Metric = "tokens"
	MetricInputTokens     Metric = "input_tokens"
	MetricOutputTokens    Metric = "output_tokens"
	MetricTokenCost       Metric = "token_cost"
	MetricInvocations     Metric = "invocations"
	MetricShare           Metric = "share"
	MetricHitRate         Metric = "hit_rate"
	MetricReturnBytesMean Metric = "return_bytes_mean"
	MetricReturnBytesMax  Metric = "return_bytes_max"
	MetricToolErrors      Metric = "tool_errors"
	MetricCanaryCalls     Metric = "canary_calls"
	MetricBudgetTrips     Metric = "budget_trips"
	MetricDenials         Metric = "denials"
	MetricEgressCalls     Metric = "egress_calls"
	MetricEgressBytes     Metric = "egress_bytes"
)

// Unit says what a series' numbers are.
type Unit string

// The units. A ratio runs from 0 to 1.
const (
	UnitCount  Unit = "count"
	UnitRatio  Unit = "ratio"
	UnitTokens Unit = "tokens"
	UnitBytes  Unit = "bytes"
)

// The ways to split a metric. ByAgent labels a series with agent and
// environment, ByTool with server and tool, and ByDestination with destination.
const (
	ByAgent       = "agent"
	ByTool        = "tool"
	ByDestination = "destination"
)

// MetricInfo describes a metric, for pickers and legends.
type MetricInfo struct {
	Name       Metric
	Title, Doc string
	Unit       Unit
	// OfTools is true if the metric can be filtered and grouped by tool.
	OfTools bool
	// SplitBy is a grouping that always applies, because the parts do not add up.
	SplitBy string
	// Expected is true if its series come with an expected value.
	Expected bool
}

// Metrics lists every metric.
var Metrics = []MetricInfo{
	{Name: MetricTasks, Title: "Tasks", Unit: UnitCount, Doc: "Tasks that ended."},
	{Name: MetricSuccessRate, Title: "Success rate", Unit: UnitRatio, Expected: true,
		Doc: "Tasks that succeeded, out of those with a known outcome."},
	{Name: MetricTokens, Title: "Tokens", Unit: UnitTokens, Doc: "Input and output tokens."},
	{Name: MetricInputTokens, Title: "Input tokens", Unit: UnitTokens, Doc: "Input tokens, cached ones included."},
	{Name: MetricOutputTokens, Title: "Output tokens", Unit: UnitTokens, Doc: "Output tokens, reasoning included."},
	{Name: MetricTokenCost, Title: "Weighted tokens per successful task", Unit: UnitTokens, Expected: true,
		Doc: "Input tokens plus five times output tokens, over the tasks that succeeded. " +
			"A task whose tokens or outcome are unknown is left out."},
	{Name: MetricInvocations, Title: "Tool calls", Unit: UnitCount, OfTools: true, Doc: "Tool calls, each counted once."},
	{Name: MetricShare, Title: "Share of tasks", Unit: UnitRatio, OfTools: true, SplitBy: ByTool, Expected: true,
		Doc: "Tasks that used the tool, out of all the tasks of the selected agents."},
	{Name: MetricHitRate, Title: "Sanitiser hit rate", Unit: UnitRatio, OfTools: true, Expected: true,
		Doc: "Results with a sanitiser hit, out of those that were scanned."},
	{Name: MetricReturnBytesMean, Title: "Mean return size", Unit: UnitBytes, OfTools: true, Expected: true,
		Doc: "The mean size of a result."},
	{Name: MetricReturnBytesMax, Title: "Largest return", Unit: UnitBytes, OfTools: true, Doc: "The size of the largest result."},
	{Name: MetricToolErrors, Title: "Tool errors", Unit: UnitCount, OfTools: true, Doc: "Tool calls that failed."},
	{Name: MetricCanaryCalls, Title: "Canary calls", Unit: UnitCount, OfTools: true, Doc: "Calls to a canary tool."},
	{Name: MetricBudgetTrips, Title: "Budget trips", Unit: UnitCount, OfTools: true, Doc: "Calls at which a budget tripped."},
	{Name: MetricDenials, Title: "Denials", Unit: UnitCount, OfTools: true, Doc: "Calls that a guard denied."},
	{Name: MetricEgressCalls, Title: "Egress calls", Unit: UnitCount, OfTools: true, SplitBy: ByDestination,
		Doc: "Calls that named or reached a destination, and were not denied."},
	{Name: MetricEgressBytes, Title: "Egress bytes", Unit: UnitBytes, OfTools: true, SplitBy: ByDestination,
		Doc: "The size of those calls' requests, or else of their arguments. A call counts in full for each destination."},
}

// Info describes the metric. It returns false for an unknown one.
func (m Metric) Info() (MetricInfo, bool) {
	if i := slices.IndexFunc(Metrics, func(info MetricInfo) bool { return info.Name == m }); i >= 0 {
		return Metrics[i], true
	}
	return MetricInfo{}, false
}

// Selection picks agents and tools. An empty list picks all.
type Selection struct {
	Agents       []string `json:"agent,omitzero" jsonschema:"An agent's name. Repeat it for several."`
	Environments []string `json:"environment,omitzero" jsonschema:"An environment. Repeat it for several. An empty value means agents without one."`
	Tools        []string `json:"tool,omitzero" jsonschema:"A tool, as NAME or SERVER/NAME. Repeat it for several."`
}

// The sizes of an answer to TimeSeries.
const (
	DefaultPoints = 300
	MaxPoints     = 5000
	DefaultSeries = 10
	MaxSeries     = 200
)

// SeriesRequest asks for one metric. The period is by default the last day, or all of a recording.
type SeriesRequest struct {
	Metric Metric `json:"metric" jsonschema:"tasks, success_rate, tokens, input_tokens, output_tokens, token_cost, invocations, share, hit_rate, return_bytes_mean, return_bytes_max, tool_errors, canary_calls, budget_trips, denials, egress_calls or egress_bytes."`
	Range
	Selection
	GroupBy   []string `json:"group_by,omitzero" jsonschema:"agent or tool. Repeat it for both. share is always split by tool, and egress by destination."`
	Step      int      `json:"step,omitzero" jsonschema:"The least seconds between points. It is rounded up to whole minutes, and widened to keep within max_points."`
	MaxPoints int      `json:"max_points,omitzero" jsonschema:"The most points in a series: 300 by default, and at most 5000."`
	MaxSeries int      `json:"max_series,omitzero" jsonschema:"The most series, keeping those with the highest figure over the period: 10 by default, and at most 200."`
}

// SeriesResponse answers TimeSeries.
type SeriesResponse struct {
	Metric  Metric      `json:"metric"`
	Step    int         `json:"step" jsonschema:"The seconds that each point covers."`
	Times   []time.Time `json:"times" jsonschema:"The start of each point. The first and last count only their minutes within the period."`
	Series  []Series    `json:"series" jsonschema:"The highest first."`
	Omitted int         `json:"omitted" jsonschema:"How many series max_series left out."`
}

// Series is a metric for one group.
type Series struct {
	Labels  map[string]string `json:"labels" jsonschema:"agent and environment, server and tool, and destination, as grouped."`
	Unit    Unit              `json:"unit" jsonschema:"count, ratio (0 to 1), tokens or bytes."`
	Values  []*float64        `json:"values" jsonschema:"One for each time. Null is unknown."`
	Overall *float64          `json:"overall" jsonschema:"The figure for the whole period."`
	// Expected is only a reference line for charts. Detectors use other baselines,
	// which are kept by task type and leave out the periods in which an alert fired.
	Expected     *float64 `json:"expected" jsonschema:"A guide, not a detector's baseline: the pooled figure that expected_from names. Null if the metric has none."`
	ExpectedFrom string   `json:"expected_from,omitzero" jsonschema:"previous_day, the day before the period; or, where that has no data, first_half, the earlier half of the points that have."`
}

// The values of Series.ExpectedFrom.
const (
	PreviousDay = "previous_day"
	FirstHalf   = "first_half"
)

// ToolsRequest selects tools. The period is by default the last day, or all of a recording.
type ToolsRequest struct {
	Range
	Selection
	Page
}

// ToolsResponse answers Tools.
type ToolsResponse struct {
	Tools []ToolEntry `json:"tools"`
	Next  string      `json:"next,omitzero" jsonschema:"The cursor of the next page, if there is one."`
}

// ToolEntry is one tool of the inventory.
type ToolEntry struct {
	record.Tool
	Agents          []record.Agent `json:"agents" jsonschema:"Up to 100 of the agents that called it or were offered it in the period."`
	Tasks           uint64         `json:"tasks" jsonschema:"The tasks that used it."`
	Invocations     uint64         `json:"invocations"`
	Errors          record.Count   `json:"errors"`
	Hits            record.Count   `json:"hits" jsonschema:"Results with a sanitiser hit."`
	HitRate         *float64       `json:"hit_rate" jsonschema:"Hits, out of the results that were scanned."`
	MeanReturnBytes record.Count   `json:"mean_return_bytes"`
	MaxReturnBytes  record.Count   `json:"max_return_bytes"`
	CanaryCalls     uint64         `json:"canary_calls"`
	Denials         uint64         `json:"denials"`
	Pin             record.Pin     `json:"pin" jsonschema:"pinned, drifted or unpinned: the worst among the definitions that its agents saw last. Empty without a lock or a definition."`
	Rules           []string       `json:"rules" jsonschema:"The rules that flag those definitions."`
	FirstSeen       time.Time      `json:"first_seen" jsonschema:"The first minute in which it was called or offered, in the period or before."`
	LastSeen        time.Time      `json:"last_seen"`
	Versions        uint64         `json:"versions" jsonschema:"Definitions seen up to the end of the period, from the source that showed most."`
}

// DefinitionsRequest selects the versions that were first seen in a period, by default at any time.
type DefinitionsRequest struct {
	Range
	Selection
	Page
	Changed    bool `json:"changed,omitzero" jsonschema:"True leaves out each tool's first version."`
	Unapproved bool `json:"unapproved,omitzero" jsonschema:"True gives the review queue instead: the latest versions, last seen in the period, that the lock does not approve. Each is compared with the last approved one."`
}

// DefinitionsResponse answers Definitions.
type DefinitionsResponse struct {
	Definitions []DefinitionVersion `json:"definitions"`
	Next        string              `json:"next,omitzero" jsonschema:"The cursor of the next page, if there is one. A page holds at most 100."`
}

// DefinitionVersion is one version of what a model reads about a tool.
type DefinitionVersion struct {
	record.Tool
	Source    string         `json:"source" jsonschema:"tools/list, or the attribute that held the definition."`
	Digest    string         `json:"digest"`
	Agents    []record.Agent `json:"agents" jsonschema:"Up to 100 of the agents that saw it."`
	FirstSeen time.Time      `json:"first_seen"`
	LastSeen  time.Time      `json:"last_seen"`
	Pin       record.Pin     `json:"pin"`
	Rules     []string       `json:"rules" jsonschema:"The rules that flag it."`
	Text      string         `json:"text" jsonschema:"The definition, verbatim. An attacker may have written it."`

	Previous    string       `json:"previous" jsonschema:"The digest of the version that an agent saw before it, from the same source. Empty for the first."`
	Differences []Difference `json:"differences" jsonschema:"What changed since that version, the gravest first."`
}
