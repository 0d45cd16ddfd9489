-- The totals of agent_minutes for each hour, with the last minute that they cover.
SELECT
    hour, environment, agent, task_type, tasks, succeeded, failed, model_calls,
    if(input_known > 0, h.input_tokens, NULL) AS input_tokens,
    if(output_known > 0, h.output_tokens, NULL) AS output_tokens,
    input_known AS counted,
    cost, costed, uncounted,
    last_minute
FROM derived_agent_hours AS h FINAL
WHERE tasks + model_calls + input_known + output_known > 0
