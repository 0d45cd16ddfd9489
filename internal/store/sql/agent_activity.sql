-- Every task's end and every model call in [from, to), in the columns of
-- derived_agent_minutes. Tokens that only a run span reported count at the task's end,
-- and so does the cost of a whole task.
SELECT
    any(c_at) AS at, any(c_environment) AS environment, any(c_agent) AS agent, any(c_type) AS task_type, min(c_since) AS since,
    countIf(is_end AND counts) AS tasks, countIf(is_end AND counts AND ifNull(success, false)) AS succeeded,
    countIf(is_end AND counts AND NOT ifNull(success, true)) AS failed, countIf(NOT is_end) AS model_calls, countIf(c_asks) AS tool_requests,
    sum(ifNull(c_input, 0)) AS input_tokens, count(c_input) AS input_known, sum(ifNull(c_output, 0)) AS output_tokens, count(c_output) AS output_known,
    sumIf(c_cost, is_end AND counts AND success IS NOT NULL) AS cost,
    countIf(is_end AND counts AND c_cost > 0 AND ifNull(success, false)) AS costed, countIf(is_end AND counts AND NOT c_counted) AS uncounted
FROM
(
    SELECT
        environment AS c_environment, agent AS c_agent, task_type AS c_type, since AS c_since, success, toBool(basis != 'none') AS counts,
        {{key "environment" "agent" "task_type"}} AS task_key,
        arrayExists((i, o) -> i IS NOT NULL OR o IS NOT NULL, `model_calls.input_tokens`, `model_calls.output_tokens`) AS itemised,
        arrayPushFront(`model_calls.ended`, ended) AS times, arrayPushFront(arrayMap(f -> toUInt8(f = 'tools'), `model_calls.finish`), 0) AS asks,
        arrayPushFront(`model_calls.input_tokens`, if(itemised, NULL, input_tokens)) AS inputs,
        arrayPushFront(`model_calls.output_tokens`, if(itemised, NULL, output_tokens)) AS outputs,
        arraySum(i -> ifNull(i, 0), inputs) + 5 * arraySum(o -> ifNull(o, 0), outputs) AS c_cost,
        itemised OR inputs[1] IS NOT NULL OR outputs[1] IS NOT NULL AS c_counted
    FROM ({{template "overlapping_tasks"}})
)
ARRAY JOIN times AS c_at, arrayMap(i -> i = 1, arrayEnumerate(times)) AS is_end, asks AS c_asks, inputs AS c_input, outputs AS c_output
WHERE c_at >= {from:DateTime64(6, 'UTC')} AND c_at < {to:DateTime64(6, 'UTC')}
GROUP BY task_key, toStartOfMinute(c_at)
