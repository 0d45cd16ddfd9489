package record

// Packed tasks never leave the process, so the order of the lists in this file may change freely.

// TaskFields declares the fields of a Task, but for its Lead and its three lists.
var TaskFields = Declare(func(t *Task) []Field[Task] {
	return append([]Field[Task]{
		{At: &t.FirstSeen, Column: "first_seen"},
		{At: &t.ID, Column: "task_id"},
		{At: (*string)(&t.Basis), Column: "basis"},
		{At: &t.Agent.Name, Column: "agent"},
		{At: &t.Agent.Environment, Column: "environment"},
		{At: &t.Type, Column: "task_type"},
		{At: &t.Conversation, Column: "conversation"},
		{At: &t.User, Column: "user"},
		{At: &t.Dialect, Column: "dialect"},
		{At: &t.Version, Column: "service_version"},
		{At: &t.Model, Column: "model"},
		{At: &t.Weight, Column: "weight"},
		{At: &t.Start, Column: "started"},
		{At: &t.End, Column: "ended"},
		{At: &t.Closed, Column: "closed"},
		{At: &t.Success, Column: "success"},
		{At: &t.Judged, Column: "judged"},
		{At: &t.Prompted, Column: "prompted"},
		{At: &t.Key, Column: "print_key"},
	}, Borrow[Task](SpanFields, func(s *Span) *Usage { return &s.Usage }, &t.Usage)...)
})

// CallFields declares the fields of a Call, those of its Report included.
var CallFields = Declare(func(c *Call) []Field[Call] {
	return append([]Field[Call]{
		{At: &c.Trace, Column: "trace_id"},
		{At: &c.Span, Column: "span_id"},
		{At: &c.Agent.Name, Column: "agent"},
		{At: &c.Agent.Environment, Column: "environment"},
		{At: &c.End, Column: "ended"},
		{At: &c.Start, Column: "duration_us"},
		{At: &c.Failed, Column: "failed"},
		{At: &c.Reached, Column: "reached"},
		{At: &c.SentBytes, Column: "sent_bytes"},
		{At: &c.Obeyed.Trace, Column: "obeyed_trace_id"},
		{At: &c.Obeyed.Span, Column: "obeyed_span_id"},
		{At: &c.Obeyed.Digest, Column: "obeyed_digest"},
		{At: &c.ObeyedValue, Column: "obeyed_value"},
		{At: &c.Leaked.Trace, Column: "leaked_trace_id"},
		{At: &c.Leaked.Span, Column: "leaked_span_id"},
		{At: &c.Leaked.Digest}, // A secret never comes from a definition, so this needs no column.
	}, Borrow[Call](SpanFields, reportOf, &c.Report)...)
})

// ModelCallFields declares the fields of a ModelCall.
var ModelCallFields = Declare(func(m *ModelCall) []Field[ModelCall] {
	return []Field[ModelCall]{
		{At: &m.Trace, Column: "trace_id"},
		{At: &m.Span, Column: "span_id"},
		{At: &m.End, Column: "ended"},
		{At: &m.Failed, Column: "failed"},
		{At: (*string)(&m.Finish), Column: "finish"},
		{At: &m.Input, Column: "input_tokens"},
		{At: &m.Output, Column: "output_tokens"},
	}
})

// SightingFields declares the fields of a Sighting.
var SightingFields = Declare(func(s *Sighting) []Field[Sighting] {
	return []Field[Sighting]{
		{At: &s.Trace, Column: "trace_id"},
		{At: &s.Span, Column: "span_id"},
		{At: &s.At, Column: "seen"},
		{At: &s.Toolset, Column: "toolset"},
	}
})
