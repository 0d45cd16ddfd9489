package clicksql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/dashboards/internal/query"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// A figure describes a metric to sql/metric.sql. Its value is Part, or Part divided by Whole if that is set. Pool is the SQL
// function that combines the parts of several steps. The rows come from the views View_minutes and View_hours.
type figure struct{ View, Part, Whole, Pool string }

func total(view, of string) figure { return figure{View: view, Part: "sum(" + of + ")", Pool: "sum"} }

func ratio(view, part, whole string) figure {
	return figure{View: view, Part: "sum(" + part + ")", Whole: "sum(" + whole + ")", Pool: "sum"}
}

const (
	agents = "agent"
	tools  = "tool"
	egress = "egress"
	tokens = "if(isNull(coalesce(input_tokens, output_tokens)), NULL, ifNull(input_tokens, 0) + ifNull(output_tokens, 0))"
)

// figures mirrors the API's metrics. A test checks that both give the same numbers.
var figures = map[apiclient.Metric]figure{
	apiclient.MetricTasks:        total(agents, "tasks"),
	apiclient.MetricSuccessRate:  ratio(agents, "succeeded", "succeeded + failed"),
	apiclient.MetricTokens:       total(agents, tokens),
	apiclient.MetricInputTokens:  total(agents, "input_tokens"),
	apiclient.MetricOutputTokens: total(agents, "output_tokens"),
	apiclient.MetricTokenCost:    ratio(agents, "cost", "costed"),

	apiclient.MetricInvocations: total(tools, "invocations"),
	// The template replaces this denominator with the agents' tasks.
	apiclient.MetricShare:           ratio(tools, "tasks", "tasks"),
	apiclient.MetricHitRate:         ratio(tools, "hits", "scanned"),
	apiclient.MetricReturnBytesMean: ratio(tools, "return_bytes", "sized"),
	apiclient.MetricReturnBytesMax:  {View: tools, Part: "max(max_return_bytes)", Pool: "max"},
	apiclient.MetricToolErrors:      total(tools, "errors"),
	apiclient.MetricCanaryCalls:     total(tools, "canaries"),
	apiclient.MetricBudgetTrips:     total(tools, "budget_trips"),
	apiclient.MetricDenials:         total(tools, "denials"),

	apiclient.MetricEgressCalls: total(egress, "calls"),
	apiclient.MetricEgressBytes: total(egress, "bytes"),
}

// Named returns the columns for labels, each with a comma after it.
func (statement) Named(labels []string) (sql string) {
	for _, label := range labels {
		name := "v." + label
		if label == query.LabelTool {
			name = "full_name(v.server, v.tool)"
		}
		sql += name + " AS " + label + ", "
	}
	return sql
}

// Escaped is like Named, but escapes the labels of a subquery aliased p for display. That is slow, so it is done after the
// series have been chosen.
func (statement) Escaped(labels []string) (sql string) {
	for _, label := range labels {
		spell := "spell"
		if label == query.LabelEnvironment {
			spell = "spell_environment"
		}
		sql += spell + "(p." + label + ") AS " + label + ", "
	}
	return sql
}

// AgentLabels returns the labels that are not about tools.
func (s statement) AgentLabels() []string {
	return slices.DeleteFunc(s.Labels(), func(label string) bool { return label == query.LabelTool })
}

// Pooled returns the figure for several steps. The condition picks the steps.
func (s statement) Pooled(condition string) string {
	part := s.Figure.Pool + "If(part, " + condition + ")"
	if s.Figure.Whole == "" {
		return part
	}
	return part + " / nullIf(sumIf(whole, " + condition + "), 0)"
}

// Rollup returns a subquery for the per-minute rows of the range, and of the day before it if Expected is set. For speed, an
// hour that lies within one step is read as one row from the hourly view, timed at its last minute.
func (s statement) Rollup(view string) string {
	const first, end = "toStartOfHour(%s + 3599, 'UTC')", "toStartOfHour(%s, 'UTC')"
	whole := func(from, to string) string {
		return fmt.Sprintf("@ >= "+first+" AND @ < "+end, from, to)
	}
	from, hours := "$__fromTime", whole("$__fromTime", "$__toTime")
	if s.Format == query.Series {
		hours += " AND $__interval_s % 3600 = 0"
	}
	if s.Expected {
		from = "$__fromTime - 86400"
		hours += " OR " + whole(from, "$__fromTime")
	}
	return fmt.Sprintf(`(
        SELECT last_minute AS minute, * EXCEPT (hour, last_minute) FROM %[1]s_hours WHERE %[2]s
        UNION ALL
        SELECT * FROM %[1]s_minutes WHERE minute >= %[3]s AND minute <= $__toTime AND NOT (%[4]s)
    )`, view, strings.ReplaceAll(hours, "@", "hour"), from, strings.ReplaceAll(hours, "@", "minute"))
}
