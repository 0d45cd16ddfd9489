{{/* The step at time 0 pools the day before the range, which is what is expected. */}}
{{define "step"}}
    {{- if .Expected}}if(v.minute < $__fromTime, toDateTime(0), $__timeInterval(v.minute)){{else if eq .Format "number"}}$__toTime{{else}}$__timeInterval(v.minute){{end}} AS time
{{- end}}
{{$labels := join .Labels ", "}}{{$share := eq .Metric "share"}}
WITH
points AS (
    SELECT {{template "step" .}}, {{.Named .Labels}}{{.Figure.Part}} AS part, {{or .Figure.Whole "1"}} AS whole
    FROM {{.Rollup .Figure.View}} AS v
    WHERE true{{.OfAgents}}{{.OfTools}}
    GROUP BY time{{range .Labels}}, {{.}}{{end}}
),
series AS (
    SELECT {{range .Labels}}{{.}}, {{end}}groupArray((time, part, whole)) AS steps, 1 AS one,
        {{/* Shares rank by tasks, or quiet agents would crowd out the rest. */}}
        {{if $share}}sumIf(part, time > 0) AS overall, sumIf(part, time = 0)
        {{- else}}{{.Pooled "time > 0"}} AS overall, {{.Pooled "time = 0"}}{{end}} AS before
    FROM points
    {{if .Labels}}GROUP BY {{$labels}}
    HAVING max(time) > 0
    {{if not (and $share (eq .Format "number"))}}ORDER BY overall DESC, {{$labels}}
    LIMIT {{.Limit}}{{end}}{{end}}
){{if $share}},
shares AS (
    SELECT {{range .Labels}}{{.}}, {{end}}s.overall / nullIf(a.overall, 0) AS overall, s.before / nullIf(a.before, 0) AS before,
        arrayZip(a.times, arrayMap(t -> s.steps[indexOf(s.steps.1, t)].2, a.times), a.counts) AS steps
    FROM series AS s
    INNER JOIN (
        SELECT {{range .AgentLabels}}{{.}}, {{end}}groupArray(time) AS times, groupArray(all_tasks) AS counts, 1 AS one,
            sumIf(all_tasks, time > 0) AS overall, sumIf(all_tasks, time = 0) AS before
        FROM (
            SELECT {{template "step" .}}, {{.Named .AgentLabels}}sum(tasks) AS all_tasks
            FROM {{.Rollup "agent"}} AS v
            WHERE true{{.OfAgents}}
            GROUP BY time{{range .AgentLabels}}, {{.}}{{end}}
        ){{with .AgentLabels}} GROUP BY {{join . ", "}}{{end}}
    ) AS a USING (one{{range .AgentLabels}}, {{.}}{{end}})
){{end}}
{{if eq .Format "number"}}
SELECT {{.Escaped .Labels}}toFloat64(overall) AS value
FROM {{if $share}}shares{{else}}series{{end}} AS p
{{if .Labels}}ORDER BY value DESC, {{$labels}}
LIMIT {{.Limit}}{{end}}
{{else}}
SELECT step.1 AS time, {{range .Labels}}{{.}}, {{end}}toFloat64(step.2 / nullIf(step.3, 0)) AS value{{if .Expected}}, before AS expected{{end}}
FROM (SELECT {{.Escaped .Labels}}steps, before FROM {{if $share}}shares{{else}}series{{end}} AS p)
ARRAY JOIN steps AS step
WHERE time > 0
ORDER BY time
{{end}}
