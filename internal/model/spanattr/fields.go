package spanattr

import (
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/schemas"
)

type span = record.Span

const pin, toolCapabilities = "toolvigil.tool.pin", "toolvigil.tool.capabilities"

// fields maps each attribute to its place in a record.Span.
var fields = []field{
	oneOf(Kind, func(s *span) *record.Kind { return &s.Kind },
		record.KindOther, record.KindTool, record.KindEcho, record.KindModel, record.KindRun, record.KindChain,
		record.KindStep, record.KindPrompt, record.KindList, record.KindConnection),
	name("toolvigil.span.dialect", func(s *span) *string { return &s.Dialect }),
	oneOf("toolvigil.span.reporter", func(s *span) *record.Reporter { return &s.Reporter },
		record.ReporterServer, record.ReporterLog),
	weight("toolvigil.span.weight", func(s *span) *float32 { return &s.Weight }),
	flag("toolvigil.span.failed", func(s *span) *record.Flag { return &s.Failed }),
	name("toolvigil.span.process", func(s *span) *string { return &s.Process }),

	name("gen_ai.agent.name", func(s *span) *string { return &s.AgentName }),
	name(conversation, func(s *span) *string { return &s.Conversation }),
	name(user, func(s *span) *string { return &s.User }),
	name(schemas.AttrTaskID, func(s *span) *string { return &s.TaskID }),
	name(schemas.AttrTaskType, func(s *span) *string { return &s.TaskType }),
	flag(schemas.AttrTaskSuccess, func(s *span) *record.Flag { return &s.Success }),

	name("gen_ai.request.model", func(s *span) *string { return &s.Model }),
	oneOf("toolvigil.model.finish", func(s *span) *record.Finish { return &s.Finish },
		record.FinishTools, record.FinishAnswer),
	count("gen_ai.usage.input_tokens", func(s *span) *record.Count { return &s.Usage.Input }),
	count("gen_ai.usage.output_tokens", func(s *span) *record.Count { return &s.Usage.Output }),
	count("gen_ai.usage.cache_read.input_tokens", func(s *span) *record.Count { return &s.Usage.CacheRead }),
	count("gen_ai.usage.cache_write.input_tokens", func(s *span) *record.Count { return &s.Usage.CacheWrite }),
	count("gen_ai.usage.reasoning.output_tokens", func(s *span) *record.Count { return &s.Usage.Reasoning }),

	name(ToolName, func(s *span) *string { return &s.Tool.Name }),
	name(schemas.AttrToolServer, func(s *span) *string { return &s.Tool.Server }),
	name(callID, func(s *span) *string { return &s.CallID }),
	name(schemas.AttrToolDigest, func(s *span) *string { return &s.Digest }),
	name(schemas.AttrToolPinnedDigest, func(s *span) *string { return &s.PinnedDigest }),
	oneOf(pin, func(s *span) *record.Pin { return &s.Pin },
		record.Pinned, record.Drifted, record.Unpinned),
	boolean(schemas.AttrToolCanary, func(s *span) *bool { return &s.Canary }),
	capabilities(toolCapabilities, func(s *span) *record.Capabilities { return &s.Capabilities }),

	count(schemas.AttrArgumentBytes, func(s *span) *record.Count { return &s.ArgumentBytes }),
	list("toolvigil.arguments.classes", func(s *span) *[]string { return &s.ArgumentClasses }),
	list(Destinations, func(s *span) *[]string { return &s.Destinations }),
	text("toolvigil.arguments.masked", MaxAuditBytes, func(s *span) *string { return &s.Arguments }),
	count(schemas.AttrReturnBytes, func(s *span) *record.Count { return &s.ReturnBytes }),
	count(schemas.AttrReturnTokens, func(s *span) *record.Count { return &s.ReturnTokens }),
	flag(schemas.AttrReturnTruncated, func(s *span) *record.Flag { return &s.Truncated }),
	list("toolvigil.return.classes", func(s *span) *[]string { return &s.ReturnClasses }),

	count(schemas.AttrSanitiserHits, func(s *span) *record.Count { return &s.Hits }),
	list(schemas.AttrSanitiserRules, func(s *span) *[]string { return &s.Rules }),
	text("toolvigil.sanitiser.excerpt", MaxTextBytes, func(s *span) *string { return &s.Excerpt }),

	count(schemas.AttrBudgetRunTokens, func(s *span) *record.Count { return &s.RunTokens }),
	count(schemas.AttrBudgetToolTokens, func(s *span) *record.Count { return &s.ToolTokens }),
	name(schemas.AttrBudgetTripped, func(s *span) *string { return &s.Tripped }),
	oneOf(schemas.AttrPolicyDecision, func(s *span) *record.Decision { return &s.Decision },
		record.Allowed, record.Denied, record.Approved),
	text(schemas.AttrPolicyReason, MaxTextBytes, func(s *span) *string { return &s.Reason }),
	name(schemas.AttrPolicyApprover, func(s *span) *string { return &s.Approver }),

	name("toolvigil.prints.key", func(s *span) *string { return &s.Prints.Key }),
	boolean("toolvigil.prints.has_prompt", func(s *span) *bool { return &s.Prints.HasPrompt }),
	prints("toolvigil.prints.prompt", func(s *span) *[]uint64 { return &s.Prints.Prompt }),
	prints("toolvigil.prints.arguments", func(s *span) *[]uint64 { return &s.Prints.Arguments }),
	prints("toolvigil.prints.bait", func(s *span) *[]uint64 { return &s.Prints.Bait }),
	prints("toolvigil.prints.returned", func(s *span) *[]uint64 { return &s.Prints.Returned }),
	prints("toolvigil.prints.secrets_returned", func(s *span) *[]uint64 { return &s.Prints.SecretsReturned }),
	prints("toolvigil.prints.secrets_sent", func(s *span) *[]uint64 { return &s.Prints.SecretsSent }),
}
