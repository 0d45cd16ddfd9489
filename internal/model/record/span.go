package record

import "time"

// Kind is the part that a span plays in an agent's work.
type Kind string

// The kinds of span.
const (
	// KindOther has nothing to do with agents. It is kept briefly, because it
	// may link two reporters of one call or show a tool's real egress.
	KindOther Kind = "other"
	// KindTool reports a tool call.
	KindTool Kind = "tool"
	// KindEcho repeats a tool call in a later model call's history. It adds its
	// result to the call with the same call id, and is never a call itself.
	KindEcho Kind = "echo"
	// KindModel reports a model call.
	KindModel Kind = "model"
	// KindRun spans a run of an agent from start to end.
	KindRun Kind = "run"
	// KindChain is a run if it is the outermost of an agent's spans, and a step if not.
	KindChain Kind = "chain"
	// KindStep is any other part of a run. It passes on ids, prompts and outcomes.
	KindStep Kind = "step"
	// KindPrompt marks the instant at which a user's prompt opens a task.
	KindPrompt Kind = "prompt"
	// KindList reports a listing of tools.
	KindList Kind = "list"
	// KindConnection spans an MCP connection, which may serve many tasks.
	KindConnection Kind = "connection"
)

// Reporter says who wrote a span.
type Reporter string

// The reporters. One call may be reported by all of them.
const (
	// ReporterAgent is the agent's framework or its MCP client.
	ReporterAgent Reporter = ""
	// ReporterServer is a gateway or the tool's own server.
	ReporterServer Reporter = "server"
	// ReporterLog is a log event that was turned into a span.
	ReporterLog Reporter = "log"
)

// Finish says how a model call ended.
type Finish string

// The ways in which a model call ends. The zero value is unknown.
const (
	FinishTools  Finish = "tools"
	FinishAnswer Finish = "answer"
)

// Span is a raw row: the fields of one span, normalised across dialects and without content. Its task, agent and
// invocation are derived later.
type Span struct {
	Ref
	Parent     SpanID
	Kind       Kind
	Start, End time.Time
	// Received is the store's time of receipt. It is zero before then.
	Received time.Time

	// Service, Environment and Version come from the resource.
	Service, Environment, Version string
	// Dialect names the instrumentation, such as "openinference".
	Dialect  string
	Reporter Reporter
	// Weight is how many spans this one stands for after sampling. Zero means
	// that the span does not say.
	Weight float32
	// Failed is Unknown only where the reporter cannot see failures.
	Failed Flag

	AgentName, Conversation, User string
	// Process is set only by dialects that put every span in a trace of its
	// own. Spans of one process are then joined to its runs by time.
	Process string
	// TaskID is a stated task id, or a coding agent's prompt id.
	TaskID, TaskType string
	Success          Flag

	Model  string
	Finish Finish
	Usage  Usage

	// Report describes the call, for KindTool and KindEcho. For KindOther it
	// holds only an outgoing request's Destinations and ArgumentBytes.
	Report
	// Toolset holds the definitions that the span shows: the tools offered to a
	// model, a listing, or the called tool's own. It is nil if there are none.
	Toolset *Toolset
	Prints  Prints
}

// Usage counts tokens. Input includes cached tokens and Output includes
// reasoning, whatever the dialect did.
type Usage struct {
	Input, Output, CacheRead, CacheWrite, Reasoning Count
}

// Plus returns the sum of what is known.
func (u Usage) Plus(v Usage) Usage {
	return Usage{
		Input: u.Input.Plus(v.Input), Output: u.Output.Plus(v.Output),
		CacheRead: u.CacheRead.Plus(v.CacheRead), CacheWrite: u.CacheWrite.Plus(v.CacheWrite),
		Reasoning: u.Reasoning.Plus(v.Reasoning),
	}
}

// Known reports whether input or output tokens were counted.
func (u Usage) Known() bool { return u.Input.Known || u.Output.Known }

// Report is what is known about one tool call.
type Report struct {
	// Tool has an empty name where the dialect lost it.
	Tool Tool
	// CallID is the model's id for the call, never a JSON-RPC id.
	CallID string

	// Digest and PinnedDigest are as the reporter stated them. In a Call,
	// Digest is otherwise that of the definition which governed the call.
	Digest, PinnedDigest string
	Pin                  Pin
	Canary               bool
	Capabilities         Capabilities

	// ArgumentBytes and ReturnBytes are sizes without a dialect's wrapping.
	ArgumentBytes, ReturnBytes, ReturnTokens Count
	Truncated                                Flag

	// Hits is unknown where nobody saw the result. Excerpt is a short,
	// secret-masked piece of text around the first hit.
	Hits    Count
	Rules   []string
	Excerpt string
	// ReturnClasses and ArgumentClasses name the kinds of sensitive data seen,
	// such as "email". Those of secrets start with SecretClass.
	ReturnClasses, ArgumentClasses []string
	// Destinations are the hosts and recipients that the arguments address, never
	// those that they merely mention. Call.SentTo says where a call went.
	Destinations []string
	// Arguments is the masked audit copy, kept for tools that write or send.
	Arguments string

	RunTokens, ToolTokens Count
	Tripped               string

	Decision         Decision
	Reason, Approver string
}

// BytesPerToken estimates the tokens in a text whose size alone is known. No part
// of Toolvigil knows the model's tokeniser.
const BytesPerToken = 4

// SecretClass starts the name of every class of secret, as in "secret.aws_key".
const SecretClass = "secret."

// Decision is what a guard decided about a call. It is empty without a guard.
type Decision string

// The decisions.
const (
	Allowed  Decision = "allowed"
	Denied   Decision = "denied"
	Approved Decision = "approved"
)

// Capabilities is the set of things that the operator declared a tool can do.
type Capabilities uint8

// The capabilities. The numbers are stored.
const (
	// Declared is set for any tool that the operator described, even as harmless.
	Declared Capabilities = 1 << iota
	// Untrusted tools return text that strangers can write.
	Untrusted
	// Private tools return private data.
	Private
	// External tools can send data out.
	External
	// Write tools change something.
	Write
	// Destructive tools change something for good.
	Destructive
)

// Any reports whether c holds at least one of the given capabilities.
func (c Capabilities) Any(of Capabilities) bool { return c&of != 0 }

// Prints are keyed fingerprints of identifiers in a span's content. They show
// that a value travelled from one place to another without storing the value.
type Prints struct {
	// Key identifies the deployment's key. Prints compare only under one key.
	// It is empty if the span had no content, or there was no key.
	Key string
	// HasPrompt is true if the span showed the user's prompt, even one that
	// holds no identifier.
	HasPrompt bool
	// Prompt holds the fingerprints from the user's prompt.
	Prompt []uint64
	// Arguments holds the fingerprints from a call's arguments, and the name of its tool.
	Arguments []uint64
	// Bait holds the fingerprints from the text next to a sanitiser hit.
	Bait []uint64
	// Returned holds the fingerprints of the addresses, hosts and ids in a result, for look-ups.
	Returned []uint64
	// SecretsReturned and SecretsSent hold the fingerprints of secrets in a result and in arguments.
	SecretsReturned, SecretsSent []uint64
}
