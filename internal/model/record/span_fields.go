package record

import "github.com/toolvigil/toolvigil/schemas"

// Limits on the text of a field. Longer text is cut at a character boundary
// and ends in a hash of the whole, so that distinct names stay distinct.
const (
	MaxNameBytes  = 256
	MaxTextBytes  = 1024
	MaxAuditBytes = 4096
)

// Attributes that some components read without decoding the whole span.
const (
	AttrKind         = "toolvigil.span.kind"
	AttrToolName     = "gen_ai.tool.name"
	AttrDestinations = "toolvigil.arguments.destinations"
)

// SpanFields declares every field of a Span but its Ref. A field that lies in Report is also merged into the Call that
// the span reports, and stored in that call's task.
//
// The order of the list is the format of queued spans, which outlive a release. Add a field at the end, and never
// move or remove one.
var SpanFields = Declare(func(s *Span) []Field[Span] {
	return []Field[Span]{
		{At: &s.Parent, Column: "parent_id"},
		{At: (*string)(&s.Kind), Column: "kind", Attr: AttrKind,
			OneOf: texts(KindOther, KindTool, KindEcho, KindModel, KindRun, KindChain, KindStep, KindPrompt, KindList, KindConnection)},
		{At: &s.End, Column: "ended"},
		{At: &s.Start, Column: "duration_us"},
		{At: &s.Received, Column: "received"},
		{At: &s.Service, Column: "service"},
		{At: &s.Environment, Column: "environment"},
		{At: &s.Version, Column: "service_version"},
		{At: &s.Dialect, Column: "dialect", Attr: "toolvigil.span.dialect"},
		{At: (*string)(&s.Reporter), Column: "reporter", Attr: "toolvigil.span.reporter", OneOf: texts(ReporterServer, ReporterLog)},
		{At: &s.Weight, Column: "weight", Attr: "toolvigil.span.weight"},
		{At: &s.Failed, Column: "failed", Attr: "toolvigil.span.failed"},

		{At: &s.AgentName, Column: "agent_name", Attr: "gen_ai.agent.name"},
		{At: &s.Conversation, Column: "conversation", Attr: "gen_ai.conversation.id", IsID: true},
		{At: &s.User, Column: "user", Attr: "user.id", IsID: true},
		{At: &s.Process, Column: "process", Attr: "toolvigil.span.process"},
		{At: &s.TaskID, Column: "task_id", Attr: schemas.AttrTaskID, IsID: true},
		{At: &s.TaskType, Column: "task_type", Attr: schemas.AttrTaskType},
		{At: &s.Success, Column: "success", Attr: schemas.AttrTaskSuccess},

		{At: &s.Model, Column: "model", Attr: "gen_ai.request.model"},
		{At: (*string)(&s.Finish), Column: "finish", Attr: "toolvigil.model.finish", OneOf: texts(FinishTools, FinishAnswer)},
		{At: &s.Usage.Input, Column: "input_tokens", Attr: "gen_ai.usage.input_tokens"},
		{At: &s.Usage.Output, Column: "output_tokens", Attr: "gen_ai.usage.output_tokens"},
		{At: &s.Usage.CacheRead, Column: "cache_read_tokens", Attr: "gen_ai.usage.cache_read.input_tokens"},
		{At: &s.Usage.CacheWrite, Column: "cache_write_tokens", Attr: "gen_ai.usage.cache_write.input_tokens"},
		{At: &s.Usage.Reasoning, Column: "reasoning_tokens", Attr: "gen_ai.usage.reasoning.output_tokens"},

		{At: &s.Tool.Server, Column: "server", Attr: schemas.AttrToolServer},
		{At: &s.Tool.Name, Column: "tool", Attr: AttrToolName},
		{At: &s.CallID, Column: "call_id", Attr: "gen_ai.tool.call.id", IsID: true},
		{At: &s.Digest, Column: "digest", Attr: schemas.AttrToolDigest, FromSender: true, IsID: true},
		{At: &s.PinnedDigest, Column: "pinned_digest", Attr: schemas.AttrToolPinnedDigest, FromSender: true, IsID: true},
		{At: (*string)(&s.Pin), Column: "pin", Attr: "toolvigil.tool.pin", OneOf: texts(Drifted, Pinned, Unpinned)},
		{At: &s.Canary, Column: "canary", Attr: schemas.AttrToolCanary},
		{At: (*uint8)(&s.Capabilities), Column: "capabilities", Attr: "toolvigil.tool.capabilities"},
		{At: &s.ArgumentBytes, Column: "argument_bytes", Attr: schemas.AttrArgumentBytes},
		{At: &s.ReturnBytes, Column: "return_bytes", Attr: schemas.AttrReturnBytes},
		{At: &s.ReturnTokens, Column: "return_tokens", Attr: schemas.AttrReturnTokens},
		{At: &s.Truncated, Column: "truncated", Attr: schemas.AttrReturnTruncated, FromSender: true},
		{At: &s.Hits, Column: "hits", Attr: schemas.AttrSanitiserHits, FromSender: true, Largest: true},
		{At: &s.Rules, Column: "rules", Attr: schemas.AttrSanitiserRules, FromSender: true},
		{At: &s.Excerpt, Column: "excerpt", Attr: "toolvigil.sanitiser.excerpt", MaxBytes: MaxTextBytes},
		{At: &s.ReturnClasses, Column: "return_classes", Attr: "toolvigil.return.classes"},
		{At: &s.ArgumentClasses, Column: "argument_classes", Attr: "toolvigil.arguments.classes"},
		{At: &s.Destinations, Column: "destinations", Attr: AttrDestinations},
		{At: &s.Arguments, Column: "arguments", Attr: "toolvigil.arguments.masked", MaxBytes: MaxAuditBytes},
		{At: &s.RunTokens, Column: "run_tokens", Attr: schemas.AttrBudgetRunTokens, FromSender: true},
		{At: &s.ToolTokens, Column: "tool_tokens", Attr: schemas.AttrBudgetToolTokens, FromSender: true},
		{At: &s.Tripped, Column: "tripped", Attr: schemas.AttrBudgetTripped},
		{At: (*string)(&s.Decision), Column: "decision", Attr: schemas.AttrPolicyDecision, OneOf: texts(Denied, Approved, Allowed)},
		{At: &s.Reason, Column: "reason", Attr: schemas.AttrPolicyReason, FromSender: true, MaxBytes: MaxTextBytes},
		{At: &s.Approver, Column: "approver", Attr: schemas.AttrPolicyApprover, FromSender: true},

		{At: &s.Toolset, Column: "toolset"},
		{At: &s.Prints.Key, Column: "print_key", Attr: "toolvigil.prints.key"},
		{At: &s.Prints.HasPrompt, Column: "has_prompt", Attr: "toolvigil.prints.has_prompt"},
		// A []uint64 is a list of fingerprints. Its column is in raw_fingerprints, which expires sooner than raw_spans.
		{At: &s.Prints.Prompt, Column: "prompt", Attr: "toolvigil.prints.prompt"},
		{At: &s.Prints.Arguments, Column: "arguments", Attr: "toolvigil.prints.arguments"},
		{At: &s.Prints.Bait, Column: "bait", Attr: "toolvigil.prints.bait"},
		{At: &s.Prints.Returned, Column: "returned", Attr: "toolvigil.prints.returned"},
		{At: &s.Prints.SecretsReturned, Column: "secrets_returned", Attr: "toolvigil.prints.secrets_returned"},
		{At: &s.Prints.SecretsSent, Column: "secrets_sent", Attr: "toolvigil.prints.secrets_sent"},
	}
})

// ReportFields are those of SpanFields that lie in a Report.
var ReportFields = Declare(func(r *Report) []Field[Report] { return Borrow[Report](SpanFields, reportOf, r) })

func reportOf(s *Span) *Report { return &s.Report }

func texts[T ~string](values ...T) (all []string) {
	for _, v := range values {
		all = append(all, string(v))
	}
	return all
}
