package dialect

import (
	"math"
	"net/netip"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// readSpan fills out from the view's span. The caller must first pass the span's attributes to absorb.
func (v *view) readSpan(out *Span) {
	// Logfire sends a copy of each span as it starts.
	if v.word(fSpanType) == "pending_span" {
		out.Kind = record.KindOther
		return
	}
	d, kind := v.recognise()
	out.Kind = kind
	if kind == record.KindOther {
		out.Failed = record.FlagOf(v.span.Status().Code() == ptrace.StatusCodeError || v.has(fError))
		out.TaskType = v.name(fTaskType)
		if host := v.destination(); host != "" && d == nil {
			out.Destinations, out.ArgumentBytes = []string{host}, v.count(fRequestBytes)
		}
		return
	}

	v.fill(d.keys[kind], v.attrs)
	v.readSpanEvents(kind)
	if d.prepare != nil {
		d.prepare(v, kind)
	}
	out.Dialect, out.Weight, out.Failed = d.name, v.weight(), v.spanFailed(kind)
	if d.gateway || v.span.Kind() == ptrace.SpanKindServer && (kind == record.KindTool || kind == record.KindList) {
		out.Reporter = record.ReporterServer
	}
	if kind == record.KindTool || kind == record.KindList {
		v.suggest(fServer, hostOf(v.name(fHost)))
		if out.Reporter == record.ReporterServer && !d.gateway {
			v.suggest(fServer, v.ownServer())
		}
	}
	v.readFields(&d.quirks, out)
	if d.amend != nil {
		d.amend(v, out)
	}
}

// recognise returns the first dialect in v.marked that can classify the span, and the span's kind. The dialect is
// nil for a span that has nothing to do with agents.
func (v *view) recognise() (*dialect, record.Kind) {
	found, kind := (*dialect)(nil), record.KindOther
	for i := 0; v.marked>>i != 0 && found == nil; i++ {
		if v.marked&(1<<i) != 0 {
			if k := dialects[i].kind(v); k != "" {
				found, kind = &dialects[i], k
			}
		}
	}
	if found != nil && kind != record.KindStep && kind != record.KindChain {
		return found, kind
	}
	switch {
	case v.stated(fTool):
		return &custom, record.KindTool
	case found != nil:
		return found, kind
	case v.stated(fInput), v.stated(fOutput):
		return &custom, record.KindModel
	case v.passesOnTask():
		return &custom, record.KindStep
	}
	return nil, record.KindOther
}

// passesOnTask reports whether a span carries a task's id, type, conversation, prompt or outcome.
func (v *view) passesOnTask() bool {
	if v.has(fTaskSuccess) || v.has(fPrompt) {
		return true
	}
	says := v.has(fTaskID) || v.ranks[fTaskType] == rankStated ||
		v.stated(fConversation) || v.ranks[fConversation] == rankShared
	// Baggage copies the task's id, type and conversation onto every span, so an outgoing request's parent has them
	// too. The request's own span is more useful as evidence of egress.
	return says && v.destination() == ""
}

// destination returns the host that an outgoing request went to.
func (v *view) destination() string {
	if v.span.Kind() != ptrace.SpanKindClient {
		return ""
	}
	if v.has(fHost) {
		return hostOf(v.name(fHost))
	}
	if v.has(fURL) {
		return hostOf(v.text(fURL))
	}
	return ""
}

// hostOf returns the host of a URL or an address, with no user, password, port or path.
func hostOf(address string) string {
	if _, rest, ok := strings.Cut(address, "://"); ok {
		address = rest
	} else if strings.HasPrefix(address, "/") {
		return strings.ToLower(sensitive.Mask(address)) // A Unix socket.
	}
	authority := address
	if end := strings.IndexAny(address, "/?#"); end >= 0 {
		authority = address[:end]
	}
	host, ok := withoutPort(authority[strings.LastIndexByte(authority, '@')+1:])
	if at := strings.LastIndexByte(address, '@'); !ok && at >= len(authority) {
		return hostOf(address[at+1:]) // What seemed to be a port is a password with a slash in it.
	}
	// Some secrets are recognised only in their own case.
	return strings.ToLower(strings.TrimSuffix(sensitive.Mask(host), "."))
}

// withoutPort also reports whether the port, if there is one, is a number.
func withoutPort(address string) (host string, ok bool) {
	if inside, bracketed := strings.CutPrefix(address, "["); bracketed {
		host, _, _ = strings.Cut(inside, "]")
		return host, true
	}
	host, port, hasPort := strings.Cut(address, ":")
	if !hasPort {
		return host, true
	}
	if _, err := netip.ParseAddr(address); err == nil {
		return address, true
	}
	return host, port != "" && strings.Trim(port, "0123456789") == ""
}

// The events in which older GenAI conventions, and Strands, put content.
var (
	toolEvents = map[string]keys{
		"gen_ai.tool.message": {fArguments: {"content"}},
		"gen_ai.choice":       {fResult: {"message"}},
		"tool.output":         {fResult: {"output", "content"}},
	}
	modelEvents = map[string]keys{
		"gen_ai.choice":         {fFinish: {"finish_reason"}},
		"gen_ai.content.prompt": {fMessages: {"gen_ai.prompt"}},
	}
)

const (
	detailsEvent   = "gen_ai.client.inference.operation.details"
	exceptionEvent = "exception"
)

func (v *view) readSpanEvents(kind record.Kind) {
	table := modelEvents
	if kind == record.KindTool {
		table = toolEvents
	}
	for _, event := range v.span.Events().All() {
		switch event.Name() {
		case detailsEvent:
			v.absorb(v.scope.reader.index, event.Attributes())
		case exceptionEvent:
			v.suggest(fErrorMessage, attr(event.Attributes(), "exception.message"))
			// A run may record an exception and carry on. A call does not.
			if (kind == record.KindTool || kind == record.KindModel) && v.span.Status().Code() != ptrace.StatusCodeOk {
				v.suggest(fError, exceptionEvent)
			}
		default:
			v.fill(table[event.Name()], event.Attributes())
		}
	}
	v.suggest(fErrorMessage, v.span.Status().Message())
}

func (v *view) spanFailed(kind record.Kind) record.Flag {
	// The operator's key for a tool's error says nothing about other spans.
	hasError := v.has(fError) && (kind == record.KindTool || !v.stated(fError))
	return record.FlagOf(v.span.Status().Code() == ptrace.StatusCodeError || hasError || v.flag(fSucceeded) == record.No)
}

// weight returns how many spans this one stands for, or zero if it does not say.
func (v *view) weight() float32 {
	w := traceStateWeight(v.span.TraceState().AsRaw())
	if w == 0 {
		w = read(v, fSampleRate, numberOf)
	}
	if w == 0 && v.has(fSampleShare) {
		w = 1 / read(v, fSampleShare, numberOf)
	}
	const most = 1 << 30
	if w < 1 || w > most {
		return 0
	}
	return float32(w)
}

// traceStateWeight reads OpenTelemetry's sampling state: "th" is the share of
// traces rejected, as up to 14 hexadecimal places, and the older "p" is a power of two.
func traceStateWeight(state string) float64 {
	if state == "" {
		return 0
	}
	weight := 0.0
	for member := range strings.SplitSeq(state, ",") {
		values, ok := strings.CutPrefix(strings.TrimSpace(member), "ot=")
		if !ok {
			continue
		}
		for pair := range strings.SplitSeq(values, ";") {
			switch key, value, _ := strings.Cut(pair, ":"); key {
			case "th":
				if n, err := strconv.ParseUint(value, 16, 64); err == nil && len(value) <= 14 {
					whole := uint64(1) << (4 * len(value))
					return float64(whole) / float64(whole-n)
				}
			case "p":
				if n, err := strconv.ParseUint(value, 10, 6); err == nil {
					weight = math.Ldexp(1, int(n))
				}
			}
		}
	}
	return weight
}
