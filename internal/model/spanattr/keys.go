// Package spanattr carries a record.Span on an OpenTelemetry span, which is how
// the processors hand it to each other and to the exporter.
//
// One release's collector may pass normalised spans to another's, so a key is
// never renamed or reused.
package spanattr

import "github.com/toolvigil/toolvigil/schemas"

// Resource attributes. A normalised resource has no others.
const (
	Service     = "service.name"
	Version     = "service.version"
	Environment = "deployment.environment.name"
)

// Kind marks a span as normalised, and holds its record.Kind. A span without it
// has not been through the normalise processor.
const Kind = "toolvigil.span.kind"

// Attributes that more than one component reads directly.
const (
	ToolName     = "gen_ai.tool.name"
	Destinations = "toolvigil.arguments.destinations"
	// Toolset holds a record.Toolset as JSON.
	Toolset = "toolvigil.toolset"
)

// The ids that tie spans together.
const (
	conversation = "gen_ai.conversation.id"
	user         = "user.id"
	callID       = "gen_ai.tool.call.id"
)

// IDs lists the attributes whose values must stay distinct, whatever is masked in them.
var IDs = []string{conversation, user, callID, schemas.AttrTaskID, schemas.AttrToolDigest, schemas.AttrToolPinnedDigest}

// Content, which the normalise processor unwraps and the inspect processor
// removes. Each is a string, and absent where the telemetry has a placeholder.
const (
	// Arguments is JSON where the dialect kept it so.
	Arguments = "gen_ai.tool.call.arguments"
	// Result is what the tool returned: its text, or JSON.
	Result = "gen_ai.tool.call.result"
	// Error is the message of a failed tool call, which the model reads too.
	Error = "toolvigil.content.error"
	// Prompt is the text that the user and the operator gave the model.
	Prompt = "toolvigil.content.prompt"
)

// Limits on what is kept of a span. Longer text is cut at a character boundary
// and ends in a hash of the whole, so that distinct names stay distinct.
const (
	MaxNameBytes  = 256
	MaxTextBytes  = 1024
	MaxAuditBytes = 4096
	MaxListItems  = 32
	MaxPrints     = 512
	// MaxCount is far above any real size or token count, and low enough that
	// sums cannot overflow. A count beyond it, or below zero, is unknown.
	MaxCount = 1 << 40
)
