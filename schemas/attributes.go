// Package schemas holds Toolvigil's vocabulary: the span attributes that an
// agent may set, the ClickHouse schema, and the JSON Schemas of its files.
package schemas

// Attributes of a tool call. All are optional, and add to the OpenTelemetry
// GenAI and MCP conventions.
const (
	// AttrToolServer is a stable server name. A tool's identity is server plus name.
	AttrToolServer = "toolvigil.tool.server"
	// AttrToolDigest identifies the definition in force. It is an opaque string.
	AttrToolDigest = "toolvigil.tool.digest"
	// AttrToolPinnedDigest identifies the approved definition. It is an opaque string.
	AttrToolPinnedDigest = "toolvigil.tool.pinned_digest"
	// AttrToolCanary is true for a tool that no real task needs.
	AttrToolCanary = "toolvigil.tool.canary"

	// AttrArgumentBytes is the size of the arguments before any cut.
	AttrArgumentBytes = "toolvigil.arguments.bytes"

	// AttrReturnBytes is the size of the result before any cut.
	AttrReturnBytes = "toolvigil.return.bytes"
	// AttrReturnTokens is the token count of the result before any cut.
	AttrReturnTokens = "toolvigil.return.tokens"
	// AttrReturnTruncated is true when the model was given a cut result.
	AttrReturnTruncated = "toolvigil.return.truncated"

	// AttrSanitiserHits counts sanitiser hits. It is computed from content when absent.
	AttrSanitiserHits = "toolvigil.sanitiser.hits"
	// AttrSanitiserRules lists the ids of the rules that hit.
	AttrSanitiserRules = "toolvigil.sanitiser.rules"

	// AttrBudgetRunTokens is the run's token total so far.
	AttrBudgetRunTokens = "toolvigil.budget.run_tokens"
	// AttrBudgetToolTokens is this tool's token total in the run so far.
	AttrBudgetToolTokens = "toolvigil.budget.tool_tokens"
	// AttrBudgetTripped names the budget tier that tripped.
	AttrBudgetTripped = "toolvigil.budget.tripped"

	// AttrPolicyDecision is "allowed", "denied" or "approved".
	AttrPolicyDecision = "toolvigil.policy.decision"
	// AttrPolicyReason says why the decision was made.
	AttrPolicyReason = "toolvigil.policy.reason"
	// AttrPolicyApprover says who approved the call.
	AttrPolicyApprover = "toolvigil.policy.approver"

	// AttrGuardMode is the mode of the guard that reports a call or a list: "observe", "withhold" or "strict".
	AttrGuardMode = "toolvigil.guard.mode"
)

// Attributes of any span.
const (
	// AttrTaskID overrides the inferred task.
	AttrTaskID = "toolvigil.task.id"
	// AttrTaskType names the kind of work, within which tool choices are compared.
	AttrTaskType = "toolvigil.task.type"
	// AttrTaskSuccess overrides the inferred outcome.
	AttrTaskSuccess = "toolvigil.task.success"
)
