WITH c.capabilities AS c_can, c.destinations AS c_named, c.reached AS c_reached
SELECT
    c.agent, c.environment, c.server, c.tool, c.digest,
    arrayFilter(d -> {suffix:String} != '' AND endsWith(lower(d), {suffix:String}), {{template "sent_to"}}) AS sent_to,
    toBool(c.decision != '') AS guarded, count() AS n, max(c.ended)
FROM derived_tasks FINAL
ARRAY JOIN calls AS c
WHERE NOT deleted AND {{.}} AND c.ended >= {from:DateTime64(6, 'UTC')}
    -- Without the cast, ClickHouse 26.7 can fail on a LowCardinality filter here.
    AND CAST(c.decision AS String) != 'denied'
GROUP BY ALL
ORDER BY n DESC
LIMIT 100000
