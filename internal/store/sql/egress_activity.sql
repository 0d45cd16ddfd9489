-- What the tasks that overlap [from, to) add to derived_egress_minutes: each
-- destination of each call that was not denied.
SELECT
    any(c_at) AS at, any(c_environment) AS environment, any(c_agent) AS agent, any(c_server) AS server, any(c_tool) AS tool,
    any(place) AS destination, min(c_since) AS since, count() AS calls, sum(ifNull(size, 0)) AS bytes, count(size) AS bytes_known
FROM
(
    SELECT
        c_at, environment AS c_environment, agent AS c_agent, c_server, c_tool, since AS c_since, coalesce(c_sent, c_size) AS size,
        arrayJoin({{template "sent_to"}}) AS place
    FROM ({{template "overlapping_tasks"}} AND arraySum(calls.destinations.size1) + arraySum(calls.reached.size1) > 0)
    ARRAY JOIN
        calls.ended AS c_at, calls.server AS c_server, calls.tool AS c_tool, calls.decision AS c_decision,
        calls.capabilities AS c_can, calls.destinations AS c_named, calls.reached AS c_reached,
        calls.sent_bytes AS c_sent, calls.argument_bytes AS c_size
    -- Without the cast, ClickHouse 26.7 can fail on a LowCardinality filter here.
    WHERE (notEmpty(c_named) OR notEmpty(c_reached)) AND CAST(c_decision AS String) != 'denied'
)
GROUP BY {{key "c_environment" "c_agent" "c_server" "c_tool" "place"}}, toStartOfMinute(c_at)
