-- What the tasks that ended cost, in weighted tokens. cost covers those whose tokens
-- and outcome are both known, and costed counts the ones among them that succeeded.
-- uncounted counts the tasks with no token count at all.
-- A row from before these columns is computed again while its tasks are kept. The
-- defaults are the nearest that its other columns can tell.
ALTER TABLE derived_agent_minutes
    ADD COLUMN IF NOT EXISTS cost Int64 DEFAULT if(tasks > 0 AND succeeded + failed = 0, 0, input_tokens + 5 * output_tokens) CODEC(T64, ZSTD(1)),
    ADD COLUMN IF NOT EXISTS costed UInt64 DEFAULT least(succeeded, greatest(input_known, output_known)) CODEC(T64, ZSTD(1)),
    ADD COLUMN IF NOT EXISTS uncounted UInt64 DEFAULT tasks - least(tasks, greatest(input_known, output_known)) CODEC(T64, ZSTD(1));

ALTER TABLE derived_agent_hours
    ADD COLUMN IF NOT EXISTS cost Int64 DEFAULT if(tasks > 0 AND succeeded + failed = 0, 0, input_tokens + 5 * output_tokens) CODEC(T64, ZSTD(1)),
    ADD COLUMN IF NOT EXISTS costed UInt64 DEFAULT least(succeeded, greatest(input_known, output_known)) CODEC(T64, ZSTD(1)),
    ADD COLUMN IF NOT EXISTS uncounted UInt64 DEFAULT tasks - least(tasks, greatest(input_known, output_known)) CODEC(T64, ZSTD(1));
