-- The calls in the period from a task's first contact with the scope on, or all
-- of a task that the scope names outright. A call is outbound if it shows that
-- it sent data, if it gave an undeclared tool a secret, or if it is of the
-- scope's own tool, whose server reads the arguments.
SELECT
    trace_id, span_id, task_id, agent, environment, print_key, first_reads,
    c_index, c_at, c_trace, c_span, c_server, c_tool, c_can, c_named, c_classes, c_size, c_obeyed, c_leaked,
    {{template "may_send"}} AS may_send, {{template "sent_to"}} AS sent_to,
    arrayExists(class -> startsWith(class, {secret:String}), c_classes) AS has_secret,
    (c_mine OR {{template "sends"}} OR notEmpty(c_leaked) OR may_send AND has_secret) AS outbound,
    multiIf(c_decision = 'denied', 'denied', ifNull(c_failed, 0), 'failed', 'delivered') AS outcome,
    coalesce(c_sent, c_size) AS size
FROM
(
    SELECT
        *,
        {{if .Traces}}arrayExists(t -> t IN wanted, traces){{else if or .Tool .Digests}}0{{else}}1{{end}}
            {{- if .Toolsets}} OR has(offered, 1){{end}} AS whole,
        if(whole, 1, indexOf(touched, 1)) AS from_index,
        -- Each tool that returned private data, and the first call in which it did.
        arrayMap((can, classes, decision) -> decision != 'denied' AND (bitAnd(can, {private:UInt8}) != 0 OR notEmpty(classes)),
            calls.capabilities, calls.return_classes, calls.decision) AS is_read,
        arrayFilter((i, yes) -> yes, arrayEnumerate(is_read), is_read) AS reads,
        arrayFilter((name, yes) -> yes, arrayZip(calls.server, calls.tool), is_read) AS read_tools,
        arrayFilter((r, nth) -> nth = 1, arrayZip(reads, read_tools), arrayEnumerateUniq(read_tools)) AS first_reads
    FROM ({{template "contact.sql" .}})
    WHERE from_index > 0
)
ARRAY JOIN
    touched AS c_mine, arrayEnumerate(touched) AS c_index, calls.ended AS c_at, calls.trace_id AS c_trace, calls.span_id AS c_span,
    calls.server AS c_server, calls.tool AS c_tool, calls.capabilities AS c_can, calls.decision AS c_decision, calls.failed AS c_failed,
    calls.destinations AS c_named, calls.reached AS c_reached, calls.argument_classes AS c_classes,
    calls.argument_bytes AS c_size, calls.sent_bytes AS c_sent, calls.obeyed_span_id AS c_obeyed, calls.leaked_span_id AS c_leaked
WHERE c_index >= from_index AND {{template "in_period" "c_at"}}
