// Package spanattr carries a record.Span on an OpenTelemetry span, which is how
// the processors hand it to each other and to the exporter.
// The attribute of each field is declared in record.SpanFields.
package spanattr

import "github.com/toolvigil/toolvigil/internal/model/record"

// Resource attributes. A normalised resource has no others.
const (
	Service     = "service.name"
	Version     = "service.version"
	Environment = "deployment.environment.name"
)

// Kind marks a span as normalised, and holds its record.Kind. A span without it
// has not been through the normalise processor.
const Kind = record.AttrKind

// Attributes that more than one component reads directly.
const (
	ToolName     = record.AttrToolName
	Destinations = record.AttrDestinations
	// Toolset holds a record.Toolset as JSON.
	Toolset = "toolvigil.toolset"
)

// IDs lists the attributes whose values must stay distinct, whatever is masked in them.
var IDs = func() (keys []string) {
	for _, f := range record.SpanFields.All {
		if f.IsID {
			keys = append(keys, f.Attr)
		}
	}
	return keys
}()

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

// Limits on what is kept of a span.
const (
	MaxNameBytes  = record.MaxNameBytes
	MaxTextBytes  = record.MaxTextBytes
	MaxAuditBytes = record.MaxAuditBytes
	MaxListItems  = 32
	MaxPrints     = 512
	// MaxCount is far above any real size or token count, and low enough that
	// sums cannot overflow. A count beyond it, or below zero, is unknown.
	MaxCount = 1 << 40
)
