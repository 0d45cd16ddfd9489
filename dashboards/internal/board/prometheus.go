package board

import "github.com/grafana/grafana-foundation-sdk/go/dashboard"

func promStat(title, doc, unit, colour, promQL string) panel {
	return panel{title: title, doc: doc, unit: unit, colour: colour, promQL: promQL, draw: drawStat, height: 4}
}

func promChart(title, doc, unit, promQL, legend string) panel {
	return panel{title: title, doc: doc, unit: unit, promQL: promQL, legend: legend, draw: drawChart, height: 9}
}

// promTarget asks for the present value, unless the panel is a chart.
func (p panel) promTarget(drawn dashboard.Panel) model {
	overTime := drawn.Type == "timeseries"
	return model{"refId": "A", "editorMode": "code", "expr": p.promQL, "legendFormat": p.legend, "range": overTime, "instant": !overTime}
}

const (
	// orZero makes an empty PromQL result zero, but only while Toolvigil is being scraped. Otherwise the figure stays unknown.
	orZero = ` or 0 * max(toolvigil_build_info)`
	// onlyToolvigil filters out the metrics of other OpenTelemetry collectors.
	onlyToolvigil = ` and on (job, instance) toolvigil_build_info`

	agentLegend = "{{agent}} {{environment}}"
	toolLegend  = agentLegend + " {{server}}/{{tool}}"
	recent      = " Each point covers the 15 minutes before it."
)

func firingOf(severity string) string {
	return `sum(max by (detector, agent, environment) (toolvigil_alerts_firing{severity="` + severity + `"}))` + orZero
}

func spanRate(metric string) string {
	return `sum(rate({__name__=~"` + metric + `(_total)?"}[$__rate_interval])` + onlyToolvigil + `)` + orZero
}

var overview = board{
	name: "overview", title: "Overview", doc: "Alerts, steering and Toolvigil's own health, from /metrics alone.",
	rows: []row{
		section(question,
			line(
				promStat("Critical alerts", "Alerts that are grave enough to page.", "short", alarm, firingOf("critical")),
				promStat("Warnings", "Alerts that call for a ticket.", "short", warn, firingOf("warning")),
				promStat("Blind detectors", "Pairs of agent and detector that lack an attribute. toolvigil status names it.", "short", "yellow",
					`sum(max by (detector) (toolvigil_detector_agents{state="blind"}))`+orZero),
				promStat("Toolvigil's own faults", "Parts that are unwell, out of pipeline, store and detection.", "short", alarm,
					`sum(1 - toolvigil_up)`),
				promStat("Since detection ran", "The age of the last finished round.", "s", "",
					`time() - max(toolvigil_detection_last_round_timestamp_seconds)`)),
			line(promChart("Firing alerts", "Warnings and critical alerts, by agent and detector.", "short",
				`max by (agent, environment, detector, severity) (toolvigil_alerts_firing{severity!="info"})`,
				agentLegend+" {{detector}} ({{severity}})"))),
		section("Steering",
			line(
				promChart("Share of tasks", "The ten highest shares of an agent's tasks that used a tool."+recent, "percentunit",
					`topk(10, max by (agent, environment, server, tool) (toolvigil_tool_share_ratio))`, toolLegend),
				promChart("Sanitiser hit rate", "The ten highest shares of scanned results with a hit."+recent, "percentunit",
					`topk(10, max by (agent, environment, server, tool) (toolvigil_tool_sanitiser_hit_ratio))`, toolLegend)),
			line(
				promChart("Weighted tokens per successful task", "The ten costliest agents."+recent, "short",
					`topk(10, max by (agent, environment) (toolvigil_agent_tokens_per_successful_task))`, agentLegend),
				promChart("Tasks", "The ten busiest agents."+recent, "short", `topk(10, max by (agent, environment) (toolvigil_agent_tasks))`,
					agentLegend))),
		section("Pipeline",
			line(
				promChart("Spans accepted", "Spans acknowledged to agents.", "cps", spanRate("otelcol_receiver_accepted_spans"), "accepted"),
				promChart("Spans pushed back", "Spans refused with a retryable error. Agents send them again.", "cps",
					spanRate("otelcol_receiver_refused_spans"), "refused"),
				promChart("Queue", "How full the queue before ClickHouse is. At 100% Toolvigil pushes back.", "percentunit",
					`max by (instance) (otelcol_exporter_queue_size / otelcol_exporter_queue_capacity`+onlyToolvigil+`)`, "{{instance}}")),
			line(
				promChart("Detector readiness", "Pairs of agent and detector in each state.", "short",
					`sum by (state) (max by (detector, state) (toolvigil_detector_agents))`, "{{state}}"),
				promChart("Spans set aside", "Spans that could not be used, within the raw retention.", "short",
					`max by (why) (toolvigil_spans_set_aside)`, "{{why}}"),
				promChart("Notifications pending", "Changes that a receiver has not been told of.", "short",
					`max by (receiver) (toolvigil_notifications_pending)`, "{{receiver}}"))),
	},
}
