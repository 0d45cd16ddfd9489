-- Every call that a detector found harmful. An incident's impact is the sum of its rows.
CREATE TABLE IF NOT EXISTS derived_harmful_calls
(
    trace_id FixedString(16),
    span_id FixedString(8),
    version UInt64 CODEC(Delta, ZSTD(1)),
    -- A late span showed the call to be harmless, or to be part of another.
    withdrawn Bool,
    ended DateTime64(6, 'UTC'),
    -- The lead span of its task: the trace id and the span id, joined.
    task FixedString(24),
    incidents Array(String) CODEC(ZSTD(1)),
    -- The part of body that an impact counts, as JSON.
    effect String CODEC(ZSTD(1)),
    body String CODEC(ZSTD(1)),
    received DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (trace_id, span_id);

-- A fingerprint of the values that the call took from hostile text.
ALTER TABLE derived_tasks ADD COLUMN IF NOT EXISTS `calls.obeyed_value` Array(UInt64) CODEC(ZSTD(1)) AFTER `calls.obeyed_digest`;

ALTER TABLE evidence_tasks ADD COLUMN IF NOT EXISTS `calls.obeyed_value` Array(UInt64) CODEC(ZSTD(1)) AFTER `calls.obeyed_digest`;
