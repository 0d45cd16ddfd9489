-- Tasks and tokens for each minute, agent and task type. A task counts in the
-- minute in which it ended, and tokens in that of their model call.
-- input_tokens is the total of counted reports. cost is the weighted tokens of the
-- tasks whose tokens and outcome are known, and costed counts the successes among
-- them. uncounted counts the tasks with no token count.
SELECT
    minute, environment, agent, task_type, tasks, succeeded, failed, model_calls,
    if(input_known > 0, m.input_tokens, NULL) AS input_tokens,
    if(output_known > 0, m.output_tokens, NULL) AS output_tokens,
    input_known AS counted,
    cost, costed, uncounted
FROM derived_agent_minutes AS m FINAL
WHERE tasks + model_calls + input_known + output_known > 0
