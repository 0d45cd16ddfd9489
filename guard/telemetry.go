package guard

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/toolvigil/toolvigil/guard/internal/returns"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/schemas"
)

const (
	scope      = "github.com/toolvigil/toolvigil/guard"
	methodCall = "tools/call"
	methodList = "tools/list"

	attrMethod      = "mcp.method.name"
	attrDefinitions = "gen_ai.tool.definitions"

	// maxContentBytes keeps a full batch of spans within what a collector accepts.
	maxContentBytes = 32 << 10
	maxReasonBytes  = 1024
)

// The values of error.type, beside JSON-RPC codes.
const (
	errorTool      = "tool_error"
	errorDenied    = "policy_denied"
	errorArguments = "invalid_arguments"
	errorResult    = "invalid_result"
	errorBudget    = "budget_exceeded"
	errorOther     = "_OTHER"
)

func errorType(err error) string {
	switch {
	case errors.Is(err, context.Canceled):
		return "cancelled"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	}
	return errorOther
}

// flusher returns a function that asks the provider to export its spans now, and does not wait for that.
func flusher(provider trace.TracerProvider) func() {
	sdk, ok := provider.(interface{ ForceFlush(context.Context) error })
	var busy atomic.Bool
	return func() {
		if !ok || busy.Swap(true) {
			return
		}
		go func() {
			defer busy.Store(false)
			ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
			defer cancel()
			_ = sdk.ForceFlush(ctx) // The SDK reports a failed export itself.
		}()
	}
}

// attributes collects a span's attributes. It leaves out empty strings, and makes the others short
// and valid UTF-8, since an exporter refuses a whole batch for one string that is not.
type attributes []attribute.KeyValue

func (a *attributes) text(key, value string, limit int) {
	if value != "" {
		*a = append(*a, attribute.String(key, safetext.Bound(value, limit)))
	}
}

func (a *attributes) name(key, value string) { a.text(key, value, catalogue.MaxNameBytes) }

func (a *attributes) add(values ...attribute.KeyValue) { *a = append(*a, values...) }

// startSpan starts the span of an MCP request. It is a tool call's span if method is empty or methodCall.
func (g *Guard) startSpan(ctx context.Context, a *attempt, method string) context.Context {
	attrs := make(attributes, 0, 16)
	for _, given := range a.call.Attributes {
		if given.Value.Type() == attribute.STRING {
			given = given.Key.String(g.pseudonymiseID(a, given.Value.AsString()))
		}
		attrs.add(given)
	}
	// The model chooses the name that it calls, and may have put a secret in it.
	name, tool := method, a.tool.Name
	tool = sensitive.Replace(tool, 0, len(tool), a.rules.secrets(tool))
	if method == "" || method == methodCall {
		name = cmp.Or(method, "execute_tool") + " " + safetext.Bound(tool, catalogue.MaxNameBytes)
		attrs.name("gen_ai.operation.name", "execute_tool")
		attrs.name("gen_ai.tool.name", tool)
	}
	taskID := g.pseudonymiseID(a, a.call.TaskID)
	// Inside the agent's trace, the pipeline infers the task. Outside any trace, the run's id serves as the task id.
	if taskID == "" && !trace.SpanContextFromContext(ctx).IsValid() {
		taskID = a.runID
	}
	attrs.name(attrMethod, method)
	attrs.name(schemas.AttrGuardMode, string(g.mode))
	attrs.name(schemas.AttrToolServer, a.tool.Server)
	attrs.name(schemas.AttrTaskID, taskID)
	attrs.name(schemas.AttrTaskType, g.pseudonymiseID(a, a.call.TaskType))
	ctx, a.span = g.tracer.Start(ctx, name, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attrs...))
	return ctx
}

// report ends a call's span.
func (g *Guard) report(a *attempt) {
	if a.tripped != "" {
		g.warn("%s run %s: it passed its %s budget", g.inMode("stopped"), a.runID, a.tripped)
	}
	urgent := a.tripped != "" || a.canary || a.decision == record.Denied
	if a.span.IsRecording() {
		a.span.SetAttributes(g.outcome(a)...)
	}
	// Warn only about sampling: an invalid span context means a no-op provider, so tracing is off on purpose.
	if sc := a.span.SpanContext(); urgent && sc.IsValid() && !sc.IsRemote() && !sc.IsSampled() {
		g.warn("a sampler dropped the span of a call to %s, so it will not page: give the guard a TracerProvider that keeps every span", a.tool)
	}
	if a.errorType != "" {
		a.span.SetStatus(codes.Error, "")
	}
	a.span.End()
	if urgent {
		g.flush()
	}
}

// outcome returns the attributes that are known only once a call has ended.
func (g *Guard) outcome(a *attempt) attributes {
	attrs := make(attributes, 0, 16)
	if a.entry != nil {
		attrs.name(schemas.AttrToolDigest, a.entry.Digest)
	}
	if pin := a.rules.pin(a.tool); pin != nil {
		attrs.name(schemas.AttrToolPinnedDigest, pin.Digest)
	}
	attrs.add(
		attribute.Bool(schemas.AttrToolCanary, a.canary),
		attribute.Int64(schemas.AttrBudgetRunTokens, a.runTokens),
		attribute.Int64(schemas.AttrBudgetToolTokens, a.toolTokens),
	)
	attrs.name(schemas.AttrBudgetTripped, a.tripped)
	attrs.name(schemas.AttrPolicyDecision, string(a.decision))
	attrs.text(schemas.AttrPolicyReason, a.mask(strings.Join(a.reasons, "; ")), maxReasonBytes)
	attrs.name(schemas.AttrPolicyApprover, a.approver)
	attrs.name("error.type", a.errorType)

	pseudonymise := func(text string) string { return g.pseudonymise(a, text) }
	if a.call.Arguments != nil {
		attrs.add(attribute.Int(schemas.AttrArgumentBytes, len(a.call.Arguments)))
		if a.rules.Content != policy.ContentNone {
			attrs.text("gen_ai.tool.call.arguments", a.truncateArguments(a.maskedArguments(pseudonymise)), 2*maxContentBytes)
		}
	}
	seen := a.returned
	if seen == nil {
		return attrs
	}
	attrs.add(
		attribute.Int(schemas.AttrReturnBytes, seen.Bytes),
		attribute.Int64(schemas.AttrReturnTokens, returns.Tokens(seen.TextBytes)),
		attribute.Bool(schemas.AttrReturnTruncated, a.cut),
		attribute.Int(schemas.AttrSanitiserHits, len(seen.Hits)),
	)
	if len(seen.Hits) > 0 {
		attrs.add(attribute.StringSlice(schemas.AttrSanitiserRules, seen.Rules()))
	}
	var shown []string
	if a.rules.Content != policy.ContentNone {
		for _, f := range seen.Hits {
			shown = append(shown, f.Passage())
		}
		shown = append(shown, seen.Secrets...)
	}
	if a.rules.Content == policy.ContentFull {
		if len(seen.Text) <= maxContentBytes {
			shown = nil
		}
		shown = append(shown, seen.Text)
	}
	for i := range shown {
		shown[i] = pseudonymise(shown[i])
	}
	attrs.text("gen_ai.tool.call.result", strings.Join(shown, "\n\n"), maxContentBytes)
	return attrs
}

// pseudonymise replaces each secret by a stand-in: an HMAC that the pipeline treats as a secret of the same kind.
// The pipeline can then trace a secret from a result to a call without seeing its value.
func (g *Guard) pseudonymise(a *attempt, text string) string {
	return g.replaceByStandIns(text, a.hidden(text))
}

// pseudonymiseID is pseudonymise for ids. It leaves digits that look like a card number, or different ids would become equal.
func (g *Guard) pseudonymiseID(a *attempt, id string) string {
	return g.replaceByStandIns(id, a.rules.secrets(id))
}

func (g *Guard) replaceByStandIns(text string, hidden []sensitive.Match) string {
	var out strings.Builder
	from := 0
	for _, m := range hidden {
		out.WriteString(text[from:m.Start])
		if from = m.End; m.Class == sensitive.Card {
			out.WriteString("[" + m.Class + "]")
			continue
		}
		mac := hmac.New(sha256.New, []byte(g.key))
		mac.Write([]byte(text[m.Start:m.End]))
		fmt.Fprintf(&out, "%s%x kind=%s ]", record.StandIn, mac.Sum(nil)[:16], strings.TrimPrefix(m.Class, record.SecretClass))
	}
	return out.String() + text[from:]
}

// reportList writes a list's span, with the definitions as the server wrote them.
func (g *Guard) reportList(ctx context.Context, s *server, definitions []byte, problems []string) {
	// A collector accepts 4 MiB by default, and a refused batch would take other spans with it.
	const maxDefinitionsBytes = 3 << 20
	var attrs attributes
	attrs.name(attrMethod, methodList)
	attrs.name(schemas.AttrGuardMode, string(g.mode))
	attrs.name(schemas.AttrToolServer, s.name)
	if len(definitions) > maxDefinitionsBytes {
		definitions = fmt.Appendf(nil, "a list of %d bytes, which is too large to send", len(definitions))
	}
	attrs.text(attrDefinitions, string(definitions), maxDefinitionsBytes)
	if len(problems) > 0 {
		attrs.text(schemas.AttrPolicyReason, sensitive.Mask(g.inMode("withheld")+": "+summary(problems)), maxReasonBytes)
	}
	_, span := g.tracer.Start(ctx, methodList, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attrs...))
	span.End()
	if len(problems) > 0 || len(definitions) > maxContentBytes {
		g.flush()
	}
}
