// Package dialect normalises the spans and log records of agent frameworks, gateways and coding agents into
// record.Span.
//
// It reads each span or log record in isolation. Whatever needs two of them, such as telling that both report one
// call, is left to the assembler.
//
// To add a dialect, put its unambiguous keys in vocabulary, and an entry in dialects (for spans) or events (for
// log records).
package dialect

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
)

// Reader normalises spans and events. It is safe for concurrent use.
type Reader struct {
	index    index
	toolsets *toolsetCache
}

// NewReader returns a Reader that also knows the operator's attribute names.
func NewReader(own *policy.Attributes) *Reader {
	return &Reader{index: newIndex(ownKeys(own)), toolsets: newToolsetCache()}
}

// Span is a record.Span with the content that later processors look at.
type Span struct {
	record.Span
	// Content is the text without the instrumentation's wrappers. An empty string means that it was not captured,
	// unless HasResult says that a tool did return nothing.
	Content struct{ Arguments, Result, Error, Prompt string }
	// HasResult is true if Content.Result is what the tool returned.
	HasResult bool
	// ToolsetJSON is a record.Toolset, or empty. It stands in for Span.Toolset.
	ToolsetJSON string
}

// Write replaces everything on out that could hold content. It leaves ids,
// times and the status code alone.
func (s *Span) Write(out ptrace.Span) {
	out.SetName(string(s.Kind))
	out.Status().SetMessage("")
	out.TraceState().FromRaw("")
	out.Events().RemoveIf(func(ptrace.SpanEvent) bool { return true })
	out.Links().RemoveIf(func(ptrace.SpanLink) bool { return true })

	attrs := out.Attributes()
	spanattr.Replace(&s.Span, attrs)
	put := func(key, text string, shown bool) {
		if shown || text != "" {
			attrs.PutStr(key, strings.ToValidUTF8(text, "\uFFFD"))
		}
	}
	put(spanattr.Arguments, s.Content.Arguments, false)
	put(spanattr.Result, s.Content.Result, s.HasResult)
	put(spanattr.Error, s.Content.Error, false)
	put(spanattr.Prompt, s.Content.Prompt, false)
	put(spanattr.Toolset, s.ToolsetJSON, false)
}

// Scope reads the spans or events of one instrumentation scope. It is not safe
// for concurrent use.
type Scope struct {
	reader   *Reader
	resource pcommon.Resource
	name     string
	service  string
	taskType string
	marked   dialectSet
	identity string // of the resource, once it has been needed

	// view and out are reused, so that a span that has nothing to do with agents costs no allocation here.
	view view
	out  Span
}

// Scope returns the reader for a scope's spans. Do not call ReduceResource on the resource until they have been
// read.
func (r *Reader) Scope(resource pcommon.Resource, scope pcommon.InstrumentationScope) *Scope {
	s := &Scope{reader: r, resource: resource, name: scope.Name()}
	s.view.scope = s
	s.view.absorb(r.index, resource.Attributes())
	s.taskType = s.view.name(fTaskType)
	s.service = resourceValue(resource, spanattr.Service)
	for i, d := range dialects {
		if slices.ContainsFunc(d.scopes, func(part string) bool { return strings.Contains(s.name, part) }) {
			s.marked |= 1 << i
		}
	}
	return s
}

// Read returns the normalised form of a span. The result is valid until the next call.
func (s *Scope) Read(in ptrace.Span) *Span {
	out := &s.out
	*out = Span{}
	if !s.readNormalised(in, out) {
		s.view.reset(in.Attributes(), in)
		s.view.absorb(s.reader.index, in.Attributes())
		s.view.marked |= s.marked
		s.view.readSpan(out)
	}
	if out.TaskType == "" && out.Kind != record.KindOther {
		out.TaskType = s.taskType
	}
	return out
}

// readNormalised reads a span that another collector, or the event connector,
// has already normalised.
func (s *Scope) readNormalised(in ptrace.Span, out *Span) bool {
	attrs := in.Attributes()
	if _, ok := attrs.Get(spanattr.Kind); !ok {
		return false
	}
	decoded := spanattr.Decode(s.resource, in)
	if decoded.Kind == "" {
		return false
	}
	out.Span = decoded
	if result, ok := attrs.Get(spanattr.Result); ok && result.Type() == pcommon.ValueTypeStr {
		out.Content.Result, out.HasResult = result.Str(), true
	}
	out.Content.Arguments = spanattr.String(attrs, spanattr.Arguments)
	out.Content.Error = spanattr.String(attrs, spanattr.Error)
	out.Content.Prompt = spanattr.String(attrs, spanattr.Prompt)
	out.ToolsetJSON = spanattr.String(attrs, spanattr.Toolset)
	return true
}

// process returns a hash of the whole resource, which holds the host and the
// process id wherever the SDK detects them.
func (s *Scope) process() string {
	if s.identity == "" {
		var pairs []string
		for key, value := range s.resource.Attributes().All() {
			pairs = append(pairs, key+"="+textOf(value))
		}
		slices.Sort(pairs)
		sum := digest(pairs...)
		s.identity = hex.EncodeToString(sum[:8])
	}
	return s.identity
}

func digest(parts ...string) [sha256.Size]byte {
	return sha256.Sum256([]byte(strings.Join(parts, "\x00")))
}

// ReduceResource leaves only the service's name, version and environment.
func ReduceResource(resource pcommon.Resource) {
	service := resourceValue(resource, spanattr.Service)
	version := resourceValue(resource, spanattr.Version)
	environment := resourceValue(resource, spanattr.Environment, "deployment.environment")
	if service == geminiCLI && strings.HasPrefix(version, "v") {
		version = "" // It is the version of Node.js, and would pass for a deploy.
	}
	pcommon.NewResource().MoveTo(resource)
	for _, pair := range [][2]string{
		{spanattr.Service, service}, {spanattr.Version, version}, {spanattr.Environment, environment},
	} {
		if pair[1] != "" {
			resource.Attributes().PutStr(pair[0], safetext.Bound(pair[1], spanattr.MaxNameBytes))
		}
	}
}

func resourceValue(resource pcommon.Resource, keys ...string) string {
	for _, key := range keys {
		if value, ok := resource.Attributes().Get(key); ok && isName(value) {
			return nameOf(value)
		}
	}
	return ""
}
