-- Folds calls into groups that are alike: each tool's own, and the notable calls
-- that came after one of its hits. Recipients count by their domain. Grave calls
-- are folded only within a day, so that separate episodes stay apart. It takes
-- the scope's tool and period, or else some slices. Those take two passes, since
-- few tasks have a hit: one for the tools' own calls, and one for the rest.
{{define "group_key"}}own, agent, environment, server, tool, digest, decision, tripped, steered, hit, day, places{{end}}
{{define "group_columns"}}subject, {{template "group_key"}}, first_at, first_trace, first_span, first_task, last_at, call_count, task_count{{end}}
{{$places := "arraySort(arrayDistinct(arrayMap(d -> splitByChar('@', d)[-1], %s_to)))"}}
{{define "in_slices"}}first_seen >= {start:DateTime64(6, 'UTC')} AND first_seen < {end:DateTime64(6, 'UTC')}{{end}}
{{define "folded_tasks"}}
{{- if .Tool}}({{template "known_tasks.sql" .}})
{{- else}}(SELECT * FROM derived_tasks FINAL WHERE NOT deleted AND {{template "in_slices"}}
    {{- if not .OwnOnly}} AND first_seen IN (SELECT first_seen FROM derived_tasks WHERE {{template "in_slices"}} AND arrayExists(hits -> hits > 0, calls.hits)){{end}})
{{- end}}
{{- end}}
SELECT
    if(own, toString(tool), leader) AS subject, own, agent, environment, server, tool, if(own, toString(any_digest), '') AS digest,
    decision, tripped, steered, hit, day, {{printf $places "any"}} AS places,
    first_at, first_trace, first_span, first_task, last_at, call_count, task_count
FROM
(
    SELECT
        any(c_own) AS own, any(c_leader) AS leader, any(c_agent) AS agent, any(c_environment) AS environment, any(c_server) AS server, any(c_tool) AS tool,
        any(c_digest) AS any_digest, any(c_decision) AS decision, any(c_tripped) AS tripped, any(c_steered) AS steered, any(c_hit) AS hit, any(c_day) AS day,
        any(c_to) AS any_to,
        min(c_at) AS first_at, argMin(c_trace, turn) AS first_trace, argMin(c_span, turn) AS first_span, argMin(first_seen, turn) AS first_task,
        max(c_at) AS last_at, count() AS call_count, uniqExact(task_key) AS task_count
    FROM
    (
        SELECT
            first_seen, task_key, lead_key, c_leader, agent AS c_agent, environment AS c_environment, lead_index = 0 AS c_own,
            c_at, c_trace, c_span, c_server, c_tool, c_digest, c_decision, c_tripped, c_hit,
            {{template "sent_to"}} AS c_to,
            (notEmpty(c_obeyed) OR notEmpty(c_leaked) OR c_canary) AS c_steered,
            if(c_steered OR c_hit OR c_decision = 'denied' OR c_tripped != '', toDate(c_at), toDate(0)) AS c_day,
            -- The start of the span's id decides between calls that end together.
            toUInt64(toUnixTimestamp64Micro(c_at)) * 4096 + bitShiftRight(byteSwap(reinterpretAsUInt64(c_span)), 52) AS turn
        FROM
        (
            SELECT
                *, cityHash64(trace_id, span_id) AS task_key, arrayMap(hits -> ifNull(hits, 0) > 0, calls.hits) AS is_hit,
{{- if .OwnOnly}}
                '' AS c_leader, 0 AS lead_index,
{{- else if .Tool}}
                -- A task comes once more if the tool had a hit in it.
                arrayJoin(arrayDistinct([0, if(has(is_hit, 1), arrayFirstIndex((server, tool, t, yes) -> yes AND {{template "in_period" "t"}} AND {{template "is_tool"}},
                    calls.server, calls.tool, calls.ended, is_hit), 0)])) AS lead_index,
                if(lead_index = 0, '', {tool:String}) AS c_leader,
{{- else}}
                -- A task comes once for each name that a tool with a hit goes by.
                arrayFlatten(arrayFilter((names, yes) -> yes,
                    arrayMap((s, t, i) -> [(toString(t), i), (concat(s, '/', t), i)], calls.server, calls.tool, arrayEnumerate(is_hit)), is_hit)) AS leads,
                arrayJoin(arrayFilter((l, nth) -> nth = 1, leads, arrayEnumerateUniq(leads.1))) AS lead,
                lead.2 AS lead_index, toLowCardinality(lead.1) AS c_leader,
{{- end}}
                cityHash64({{key "agent" "environment" "c_leader"}}, lead_index = 0
                    {{- if not .Tool}}, roundDown(toUInt32(toDateTime(first_seen)), {starts:Array(UInt32)}){{end}}) AS lead_key
            FROM {{template "folded_tasks" .}}
        )
        ARRAY JOIN
            arrayEnumerate(is_hit) AS c_index, is_hit AS c_hit, calls.ended AS c_at, calls.trace_id AS c_trace, calls.span_id AS c_span,
            calls.server AS c_server, calls.tool AS c_tool, calls.digest AS c_digest, calls.capabilities AS c_can,
            calls.canary AS c_canary, calls.decision AS c_decision, calls.tripped AS c_tripped,
            calls.destinations AS c_named, calls.reached AS c_reached,
            calls.obeyed_span_id AS c_obeyed, calls.leaked_span_id AS c_leaked
{{- if or .Tool (not .OwnOnly)}}
        WHERE {{if .Tool}}{{template "in_period" "c_at"}} AND {{end}}({{if .Tool}}c_own AND toBool(has({{template "names"}}, c_tool)){{else}}0{{end}}
            {{- if not .OwnOnly}} OR NOT c_own AND c_index > lead_index AND (c_steered OR c_decision IN ('denied', 'approved') OR c_tripped != ''
                OR bitAnd(c_can, {acts:UInt8}) != 0 OR {{template "sends"}}){{end}})
{{- end}}
    )
    GROUP BY cityHash64(lead_key, {{key "c_server" "c_tool" "c_decision" "c_tripped"}}, {{key "c_digest"}} * c_own,
        toUInt32(c_day) * 4 + c_steered * 2 + c_hit,
        if(notEmpty(c_to), {{key (printf $places "c")}}, 0))
)
WHERE if(own, {{if .Tool}}{{template "is_tool"}}{{else}}1{{end}}, tool != leader AND concat(server, '/', tool) != leader)
