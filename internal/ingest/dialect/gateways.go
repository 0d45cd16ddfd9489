package dialect

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Logfire's MCP integration, whose spans hold whole messages.

func logfireMCPKind(v *view) record.Kind {
	template := v.attr(logfireTemplate)
	if !strings.HasPrefix(template, "MCP request") && !strings.HasPrefix(template, logfireServer) {
		return ""
	}
	method := cmp.Or(v.attr("rpc.method"), first(gjson.Parse(v.attr("request")), "method", "root.method").Str)
	return lookup(methods, method, record.KindOther)
}

// prepareLogfireMCP finds a JSON-RPC error, which the server's span has as its response.
func prepareLogfireMCP(v *view, _ record.Kind) {
	if response := gjson.Parse(v.text(fResult)); only(response, "code", "message", "data") {
		v.suggest(fError, response.Get("code").Raw)
	}
}

const logfireServer = "MCP server handle request"

func amendLogfireMCP(v *view, out *Span) {
	if strings.HasPrefix(v.attr(logfireTemplate), logfireServer) {
		out.Reporter = record.ReporterServer
		out.Tool.Server = cmp.Or(out.Tool.Server, v.ownServer())
	}
}

// ownServer returns the name of the service that wrote the span, if it has one.
func (v *view) ownServer() string {
	if strings.HasPrefix(v.scope.service, "unknown_service") {
		return ""
	}
	return v.scope.service
}

// FastMCP.

func fastMCPKind(v *view) record.Kind {
	// A call to a mounted server is already reported by this span's parent and child.
	if strings.HasPrefix(v.span.Name(), "delegate ") {
		return record.KindStep
	}
	v.suggest(fMethod, v.attr("rpc.method"))
	return conventionalKind(v)
}

func prepareFastMCP(v *view, kind record.Kind) {
	nameFromSpan(v, kind)
	name, _, _ := strings.Cut(strings.TrimPrefix(v.attr("fastmcp.component.key"), "tool:"), "@")
	v.suggest(fTool, name)
}

// Gateways.

// blindToToolErrors changes a tool call's outcome from success to unknown. It is for reporters that leave the
// span's status OK when the tool returns an error.
func blindToToolErrors(_ *view, out *Span) {
	if out.Kind == record.KindTool && out.Failed == record.No {
		out.Failed = record.Unknown
	}
}

// amendGateway marks a call as failed if its HTTP status is 400 or above.
func amendGateway(v *view, out *Span) {
	code, _ := strconv.Atoi(cmp.Or(v.attr("http.response.status_code"), v.attr("http.status_code"), v.attr("http.status")))
	if code >= http.StatusBadRequest {
		out.Failed = record.Yes
	}
}

// toolHiveKind classifies only server spans, since MCP clients use the same legacy keys as ToolHive.
func toolHiveKind(v *view) record.Kind {
	if v.span.Kind() != ptrace.SpanKindServer {
		return ""
	}
	return conventionalKind(v)
}

// amendToolHive allows for a proxy that does not read responses: it cannot see
// a tool's own error, and knows only the size of the HTTP body.
func amendToolHive(v *view, out *Span) {
	if amendGateway(v, out); out.Kind != record.KindTool {
		return
	}
	// Arguments are key=value text, cut at 200 bytes.
	if !validJSON(out.Content.Arguments) {
		out.ArgumentBytes = record.Count{}
	}
	if out.Failed == record.Yes {
		return
	}
	out.Failed = record.Unknown
	v.fill(keys{fReturnBytes: {"http.response.body.size", "http.response_content_length"}}, v.attrs)
	// Over SSE the answer travels on another connection, and this body is empty or a mere "Accepted".
	accepted := cmp.Or(v.attr("http.response.status_code"), v.attr("http.status_code")) == "202"
	if size := v.count(fReturnBytes); !out.ReturnBytes.Known && size.N > 0 && !accepted {
		out.ReturnBytes = size
	}
}
