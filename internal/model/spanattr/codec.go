package spanattr

import (
	"cmp"
	"encoding/binary"
	"slices"
	"unicode/utf8"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

type field = record.Field[record.Span]

// byAttr finds the field that an attribute carries.
var byAttr = func() map[string]*field {
	m := map[string]*field{}
	for i, f := range record.SpanFields.All {
		if f.Attr != "" {
			m[f.Attr] = &record.SpanFields.All[i]
		}
	}
	return m
}()

// Encode puts every known field of s that has an attribute into attrs, truncating text and lists to MaxBytes,
// MaxListItems and MaxPrints. It leaves other attributes alone. The caller sets the ids, the times, the resource and
// the Toolset.
func Encode(s *record.Span, attrs pcommon.Map) { encode(s, record.SpanFields.Known(s), attrs) }

// EncodeVerdicts is Encode for the few fields that the policy and the lock decide.
func EncodeVerdicts(s *record.Span, attrs pcommon.Map) {
	known := record.SpanFields.Known(s)
	encode(s, record.FieldSet{known[0] & verdicts[0], known[1] & verdicts[1]}, attrs)
}

// verdicts is the set of the fields that EncodeVerdicts writes.
var verdicts = record.SpanFields.Known(&record.Span{
	Report: record.Report{PinnedDigest: "any", Pin: record.Pinned, Canary: true, Capabilities: record.Declared},
})

// Replace makes attrs what Encode would make of an empty map. To save allocations, it keeps the attributes
// that are right already, which most of a conventional span's are.
func Replace(s *record.Span, attrs pcommon.Map) {
	missing := record.SpanFields.Known(s)
	attrs.RemoveIf(func(key string, value pcommon.Value) bool {
		f := byAttr[key]
		if f == nil || !missing.Has(f.Number) || !alreadyEncoded(f, s, value) {
			return true
		}
		missing.Remove(f.Number)
		return false
	})
	encode(s, missing, attrs)
}

// A Decoder reads the normalised spans of one resource.
type Decoder struct{ service, version, environment string }

// NewDecoder returns the decoder for a resource's spans.
func NewDecoder(resource pcommon.Resource) Decoder {
	name := func(key string) string { return safetext.Bound(String(resource.Attributes(), key), MaxNameBytes) }
	return Decoder{name(Service), name(Version), name(Environment)}
}

// Decode reads a span into s, overwriting every field, and returns its toolset as JSON. It trusts nothing: a value of
// the wrong type or out of range is left unknown, and text is made valid and bounded. A span that is not normalised
// has an empty Kind.
func (d Decoder) Decode(in ptrace.Span, s *record.Span) (toolset string) {
	*s = record.Span{}
	s.Ref, s.Parent = record.Ref{Trace: record.TraceID(in.TraceID()), Span: record.SpanID(in.SpanID())}, record.SpanID(in.ParentSpanID())
	s.Start, s.End = in.StartTimestamp().AsTime(), in.EndTimestamp().AsTime()
	s.Service, s.Version, s.Environment = d.service, d.version, d.environment
	for key, value := range in.Attributes().All() {
		if f := byAttr[key]; f != nil {
			decode(f, s, value)
		} else if key == Toolset {
			toolset = value.Str()
		}
	}
	return toolset
}

// Decode reads one normalised span, but for its Toolset.
func Decode(resource pcommon.Resource, in ptrace.Span) (s record.Span) {
	NewDecoder(resource).Decode(in, &s)
	return s
}

// String returns the attribute's value if it is a string, and otherwise "".
func String(attrs pcommon.Map, key string) string {
	if v, ok := attrs.Get(key); ok {
		return v.Str()
	}
	return ""
}

func validCount(n int64) bool { return n >= 0 && n <= MaxCount }

// encode writes some fields of s, which must all have a value.
func encode(s *record.Span, fields record.FieldSet, attrs pcommon.Map) {
	for f := record.SpanFields.Pop(&fields); f != nil; f = record.SpanFields.Pop(&fields) {
		if f.Attr == "" {
			continue
		}
		switch v := f.In(s).(type) {
		case *string:
			if f.OneOf == nil {
				attrs.PutStr(f.Attr, safetext.Bound(*v, cmp.Or(f.MaxBytes, MaxNameBytes)))
			} else if slices.Contains(f.OneOf, *v) {
				attrs.PutStr(f.Attr, *v)
			}
		case *record.Count:
			if validCount(v.N) {
				attrs.PutInt(f.Attr, v.N)
			}
		case *record.Flag:
			attrs.PutBool(f.Attr, *v == record.Yes)
		case *bool:
			attrs.PutBool(f.Attr, true)
		case *uint8:
			attrs.PutInt(f.Attr, int64(*v))
		case *float32:
			if *v > 0 {
				attrs.PutDouble(f.Attr, float64(*v))
			}
		case *[]string:
			out := attrs.PutEmptySlice(f.Attr)
			for _, item := range (*v)[:min(len(*v), MaxListItems)] {
				out.AppendEmpty().SetStr(safetext.Bound(item, MaxNameBytes))
			}
		case *[]uint64: // Fingerprints go into one byte string, which is far cheaper than a list.
			items := (*v)[:min(len(*v), MaxPrints)]
			packed := make([]byte, 0, 8*len(items))
			for _, item := range items {
				packed = binary.BigEndian.AppendUint64(packed, item)
			}
			attrs.PutEmptyBytes(f.Attr).FromRaw(packed)
		}
	}
}

// alreadyEncoded reports whether encode would write this very value for a field that is known. For the rarer
// types it answers false, which only costs writing the value again.
func alreadyEncoded(f *field, s *record.Span, value pcommon.Value) bool {
	switch v := f.In(s).(type) {
	case *string:
		return f.OneOf == nil && value.Str() == *v && len(*v) <= cmp.Or(f.MaxBytes, MaxNameBytes) && utf8.ValidString(*v)
	case *record.Count:
		return value.Type() == pcommon.ValueTypeInt && value.Int() == v.N && validCount(v.N)
	case *record.Flag:
		return value.Type() == pcommon.ValueTypeBool && *v == record.FlagOf(value.Bool())
	}
	return false
}

func decode(f *field, s *record.Span, value pcommon.Value) {
	switch v := f.In(s).(type) {
	case *string:
		if f.OneOf == nil {
			*v = safetext.Bound(value.Str(), cmp.Or(f.MaxBytes, MaxNameBytes))
		} else if i := slices.Index(f.OneOf, value.Str()); i >= 0 {
			*v = f.OneOf[i]
		}
	case *record.Count:
		if value.Type() == pcommon.ValueTypeInt && validCount(value.Int()) {
			*v = record.Known(value.Int())
		}
	case *record.Flag:
		if value.Type() == pcommon.ValueTypeBool {
			*v = record.FlagOf(value.Bool())
		}
	case *bool:
		*v = value.Bool()
	case *uint8:
		*v = uint8(value.Int())
	case *float32: // The only one is a sampling weight, which is at least 1.
		if w := value.Double(); w >= 1 && w <= MaxCount {
			*v = float32(w)
		}
	case *[]string:
		if value.Type() == pcommon.ValueTypeSlice {
			*v = nil
			for _, item := range value.Slice().All() {
				if item.Str() != "" && len(*v) < MaxListItems {
					*v = append(*v, safetext.Bound(item.Str(), MaxNameBytes))
				}
			}
		}
	case *[]uint64:
		if value.Type() == pcommon.ValueTypeBytes {
			packed := value.Bytes().AsRaw()
			*v = make([]uint64, min(len(packed)/8, MaxPrints))
			for i := range *v {
				(*v)[i] = binary.BigEndian.Uint64(packed[8*i:])
			}
		}
	}
}
