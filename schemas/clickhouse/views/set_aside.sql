-- Spans that could not be used, and why. A row of kind 'loss' stands for all the spans that a guard dropped at once.
SELECT
    min(s.received) AS received, any(s.why) AS why, any(s.service) AS service, any(s.kind) AS kind,
    any(s.server) AS server, any(if(s.kind = 'loss', '', s.tool)) AS tool,
    lower(hex(s.trace_id)) AS trace_id, lower(hex(s.span_id)) AS span_id, start_ns, end_ns,
    any(if(s.kind = 'loss', toUInt64OrZero(s.tool), 1)) AS spans
FROM raw_set_aside AS s
GROUP BY s.trace_id, s.span_id, start_ns, end_ns
