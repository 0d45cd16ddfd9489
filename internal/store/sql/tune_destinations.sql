-- Each host, and each domain of recipients, that calls sent to as the egress
-- detector counts them, the most used first. Denied calls teach nothing.
SELECT
    splitByChar('@', destination)[-1] AS place, toBool(position(destination, '@') > 0) AS recipients,
    uniqExactIf(cityHash64(trace_id, span_id), trusted) AS task_count,
    arraySort(groupUniqArrayIf({many:UInt8})(destination, trusted))
FROM
(
    SELECT
        trace_id, span_id, clean AND empty(c_obeyed) AND empty(c_leaked) AS trusted,
        arrayJoin({{template "sent_to"}}) AS destination
    FROM ({{template "tune_tasks.sql" .}})
    ARRAY JOIN
        calls.ended AS c_at, calls.capabilities AS c_can, calls.decision AS c_decision, calls.destinations AS c_named, calls.reached AS c_reached,
        calls.obeyed_span_id AS c_obeyed, calls.leaked_span_id AS c_leaked
    WHERE c_decision != 'denied' AND {{template "in_period" "c_at"}}
)
GROUP BY place, recipients
ORDER BY task_count DESC, place, recipients
LIMIT {limit:UInt32}
