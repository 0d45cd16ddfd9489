package spanattr

import (
	"encoding/binary"
	"slices"
	"unicode/utf8"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/schemas"
)

// Encode puts every known field of s into attrs, within the limits. It leaves
// other attributes alone. Ids, times, the resource and the Toolset are not
// attributes of this kind, and are the caller's business.
func Encode(s *record.Span, attrs pcommon.Map) {
	for i := range fields {
		fields[i].put(s, attrs)
	}
}

// EncodeVerdicts is Encode for the few fields that the policy and the lock decide.
func EncodeVerdicts(s *record.Span, attrs pcommon.Map) {
	for _, f := range verdicts {
		f.put(s, attrs)
	}
}

var verdicts = []*field{byKey[schemas.AttrToolPinnedDigest], byKey[pin], byKey[schemas.AttrToolCanary], byKey[toolCapabilities]}

// Replace makes attrs what Encode would make of an empty map. It keeps those that
// are right already, which most of a conventional span's are.
func Replace(s *record.Span, attrs pcommon.Map) {
	var kept uint64
	attrs.RemoveIf(func(key string, value pcommon.Value) bool {
		f := byKey[key]
		if f == nil || f.holds == nil || kept&f.bit != 0 || !f.holds(s, value) {
			return true
		}
		kept |= f.bit
		return false
	})
	for i := range fields {
		if f := &fields[i]; kept&f.bit == 0 {
			f.put(s, attrs)
		}
	}
}

// A Decoder reads the normalised spans of one resource.
type Decoder struct{ service, version, environment string }

// NewDecoder returns the decoder for a resource's spans.
func NewDecoder(resource pcommon.Resource) Decoder {
	name := func(key string) string { return safetext.Bound(String(resource.Attributes(), key), MaxNameBytes) }
	return Decoder{name(Service), name(Version), name(Environment)}
}

// Decode replaces all of s, and returns its toolset as JSON. It trusts nothing: a
// value of the wrong type or out of range is left unknown, and text is made
// valid and bounded. A span that is not normalised has an empty Kind.
func (d Decoder) Decode(in ptrace.Span, s *record.Span) (toolset string) {
	*s = record.Span{}
	s.Ref, s.Parent = record.Ref{Trace: record.TraceID(in.TraceID()), Span: record.SpanID(in.SpanID())}, record.SpanID(in.ParentSpanID())
	s.Start, s.End = in.StartTimestamp().AsTime(), in.EndTimestamp().AsTime()
	s.Service, s.Version, s.Environment = d.service, d.version, d.environment
	for key, value := range in.Attributes().All() {
		if f := byKey[key]; f != nil {
			f.get(s, value)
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

type field struct {
	key string
	put func(*span, pcommon.Map)
	get func(*span, pcommon.Value)
	// holds, if set, reports whether put would write this very value.
	holds func(*span, pcommon.Value) bool
	bit   uint64
}

var byKey = func() map[string]*field {
	m := make(map[string]*field, len(fields))
	for i := range fields {
		fields[i].bit, m[fields[i].key] = 1<<i, &fields[i]
	}
	return m
}()

func name(key string, at func(*span) *string) field { return text(key, MaxNameBytes, at) }

func text(key string, limit int, at func(*span) *string) field {
	return field{key: key,
		put: func(s *span, m pcommon.Map) {
			if v := *at(s); v != "" {
				m.PutStr(key, safetext.Bound(v, limit))
			}
		},
		get: func(s *span, v pcommon.Value) { *at(s) = safetext.Bound(v.Str(), limit) },
		holds: func(s *span, v pcommon.Value) bool {
			text := v.Str()
			return text != "" && text == *at(s) && len(text) <= limit && utf8.ValidString(text)
		},
	}
}

func oneOf[T ~string](key string, at func(*span) *T, valid ...T) field {
	return field{key: key,
		put: func(s *span, m pcommon.Map) {
			if v := *at(s); slices.Contains(valid, v) {
				m.PutStr(key, string(v))
			}
		},
		get: func(s *span, v pcommon.Value) {
			if i := slices.Index(valid, T(v.Str())); i >= 0 {
				*at(s) = valid[i]
			}
		},
	}
}

func count(key string, at func(*span) *record.Count) field {
	return field{key: key,
		put: func(s *span, m pcommon.Map) {
			if c := *at(s); c.Known && c.N >= 0 && c.N <= MaxCount {
				m.PutInt(key, c.N)
			}
		},
		get: func(s *span, v pcommon.Value) {
			if n := v.Int(); v.Type() == pcommon.ValueTypeInt && n >= 0 && n <= MaxCount {
				*at(s) = record.Known(n)
			}
		},
		holds: func(s *span, v pcommon.Value) bool {
			n := v.Int()
			return v.Type() == pcommon.ValueTypeInt && n >= 0 && n <= MaxCount && *at(s) == record.Known(n)
		},
	}
}

func flag(key string, at func(*span) *record.Flag) field {
	return field{key: key,
		put: func(s *span, m pcommon.Map) {
			if f := *at(s); f != record.Unknown {
				m.PutBool(key, f == record.Yes)
			}
		},
		get: func(s *span, v pcommon.Value) {
			if v.Type() == pcommon.ValueTypeBool {
				*at(s) = record.FlagOf(v.Bool())
			}
		},
		holds: func(s *span, v pcommon.Value) bool {
			return v.Type() == pcommon.ValueTypeBool && *at(s) == record.FlagOf(v.Bool())
		},
	}
}

func boolean(key string, at func(*span) *bool) field {
	return field{key: key,
		put: func(s *span, m pcommon.Map) {
			if *at(s) {
				m.PutBool(key, true)
			}
		},
		get: func(s *span, v pcommon.Value) { *at(s) = v.Bool() },
	}
}

func weight(key string, at func(*span) *float32) field {
	return field{key: key,
		put: func(s *span, m pcommon.Map) {
			if w := *at(s); w > 0 {
				m.PutDouble(key, float64(w))
			}
		},
		get: func(s *span, v pcommon.Value) {
			if w := v.Double(); w >= 1 && w <= MaxCount {
				*at(s) = float32(w)
			}
		},
	}
}

func capabilities(key string, at func(*span) *record.Capabilities) field {
	return field{key: key,
		put: func(s *span, m pcommon.Map) {
			if c := *at(s); c != 0 {
				m.PutInt(key, int64(c))
			}
		},
		get: func(s *span, v pcommon.Value) { *at(s) = record.Capabilities(v.Int() & 0xff) },
	}
}

func list(key string, at func(*span) *[]string) field {
	return field{key: key,
		put: func(s *span, m pcommon.Map) {
			items := *at(s)
			if len(items) == 0 {
				return
			}
			out := m.PutEmptySlice(key)
			for _, item := range items[:min(len(items), MaxListItems)] {
				out.AppendEmpty().SetStr(safetext.Bound(item, MaxNameBytes))
			}
		},
		get: func(s *span, v pcommon.Value) {
			if v.Type() != pcommon.ValueTypeSlice {
				return
			}
			var items []string
			for _, item := range v.Slice().All() {
				if item.Str() != "" && len(items) < MaxListItems {
					items = append(items, safetext.Bound(item.Str(), MaxNameBytes))
				}
			}
			*at(s) = items
		},
	}
}

// prints packs fingerprints into one byte string, which is far cheaper than a list.
func prints(key string, at func(*span) *[]uint64) field {
	return field{key: key,
		put: func(s *span, m pcommon.Map) {
			items := *at(s)
			if len(items) == 0 {
				return
			}
			items = items[:min(len(items), MaxPrints)]
			packed := make([]byte, 0, 8*len(items))
			for _, item := range items {
				packed = binary.BigEndian.AppendUint64(packed, item)
			}
			m.PutEmptyBytes(key).FromRaw(packed)
		},
		get: func(s *span, v pcommon.Value) {
			if v.Type() != pcommon.ValueTypeBytes {
				return
			}
			packed := v.Bytes().AsRaw()
			items := make([]uint64, min(len(packed)/8, MaxPrints))
			for i := range items {
				items[i] = binary.BigEndian.Uint64(packed[8*i:])
			}
			*at(s) = items
		},
	}
}
