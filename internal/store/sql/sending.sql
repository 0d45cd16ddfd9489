-- The SQL forms of record.Capabilities.MaySend, Call.SentTo (in no order) and Call.Sends.
-- They read a call's capabilities, destinations and reached as c_can, c_named and c_reached.
-- Bit 8 of the capabilities is external.
{{define "may_send"}}(c_can = 0 OR bitAnd(c_can, 8) != 0){{end}}
{{define "sent_to"}}arrayDistinct(arrayConcat(if({{template "may_send"}}, c_named, []), c_reached)){{end}}
{{define "sends"}}(bitAnd(c_can, 8) != 0 OR notEmpty(c_reached) OR {{template "may_send"}} AND notEmpty(c_named)){{end}}
