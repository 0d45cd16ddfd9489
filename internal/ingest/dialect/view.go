package dialect

import (
	"math"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A rank orders the keys of one field. The lowest wins, and zero is absent.
type rank uint16

// The first rank of each group of keys.
const (
	rankStated  rank = 1 // toolvigil.* attributes
	rankOwn     rank = 2 // the policy's names
	rankShared  rank = 1 << 14
	rankDialect rank = math.MaxUint16
)

// A meaning is what one attribute key says about a span: the fields that it may fill, and the dialects that it points
// to.
type meaning struct {
	slots []slot
	marks []mark
	// copied is set if the key is the attribute of a field that is declared with FromSender.
	copied *record.Field[record.Span]
}

// A slot is a field that a key may fill, with the key's rank among that field's keys.
type slot struct {
	field field
	rank  rank
}

// A mark says that an attribute indicates a dialect. If value is not empty, the attribute must equal it.
type mark struct {
	dialect dialectSet
	value   string
}

// A dialectSet has one bit for each entry of dialects.
type dialectSet uint32

// An index maps attribute keys to their meanings, so that a span's attributes are read in one pass.
type index map[string]*meaning

func newIndex(own keys) index {
	x := index{}
	at := func(key string) *meaning {
		if x[key] == nil {
			x[key] = &meaning{}
		}
		return x[key]
	}
	for f, entry := range vocabulary {
		for i, key := range entry.keys {
			r := rankShared + rank(i)
			if strings.HasPrefix(key, "toolvigil.") {
				r = rankStated
			}
			at(key).slots = append(at(key).slots, slot{field(f), r})
		}
		for i, key := range own[field(f)] {
			at(key).slots = append(at(key).slots, slot{field(f), rankOwn + rank(i)})
		}
	}
	for i, f := range record.SpanFields.All {
		if f.FromSender {
			at(f.Attr).copied = &record.SpanFields.All[i]
		}
	}
	for i, d := range dialects {
		for _, m := range d.marks {
			key, value, _ := strings.Cut(m, "=")
			at(key).marks = append(at(key).marks, mark{1 << i, value})
		}
	}
	return x
}

// A view is one span or event, with its attributes sorted into fields.
type view struct {
	scope *Scope
	span  ptrace.Span // unset for an event
	attrs pcommon.Map

	marked dialectSet
	ranks  [numFields]rank
	values [numFields]pcommon.Value
	keys   [numFields]string
	copies []fieldCopy
}

// A fieldCopy is an attribute's value, and the span field that takes it without interpretation.
type fieldCopy struct {
	to    *record.Field[record.Span]
	value pcommon.Value
}

func (v *view) reset(attrs pcommon.Map, span ptrace.Span) {
	v.attrs, v.span, v.marked, v.ranks, v.copies = attrs, span, 0, [numFields]rank{}, v.copies[:0]
}

// absorb reads attributes into the view. Each field keeps the usable value whose key has the best rank.
func (v *view) absorb(x index, attrs pcommon.Map) {
	for key, value := range attrs.All() {
		m := x[key]
		if m == nil {
			continue
		}
		for _, s := range m.slots {
			v.offer(s, key, value)
		}
		if m.copied != nil {
			v.copies = append(v.copies, fieldCopy{m.copied, value})
		}
		for _, mark := range m.marks {
			if mark.value == "" || mark.value == value.Str() {
				v.marked |= mark.dialect
			}
		}
	}
}

// fill gives fields that are still empty the values of a dialect's own keys.
func (v *view) fill(k keys, attrs pcommon.Map) {
	for f, names := range k {
		for _, key := range names {
			if value, ok := attrs.Get(key); ok {
				v.offer(slot{f, rankDialect}, key, value)
			}
		}
	}
}

// suggest fills an empty field with text that was found inside another value.
func (v *view) suggest(f field, text string) {
	if text != "" && !v.has(f) {
		v.offer(slot{f, rankDialect}, "", pcommon.NewValueStr(text))
	}
}

// offer gives a field a value, unless the value is unusable or the field has one of a better rank.
func (v *view) offer(s slot, key string, value pcommon.Value) {
	if held := v.ranks[s.field]; (held == 0 || s.rank < held) && vocabulary[s.field].usable(value) {
		v.ranks[s.field], v.values[s.field], v.keys[s.field] = s.rank, value, key
	}
}

func (v *view) drop(fields ...field) {
	for _, f := range fields {
		v.ranks[f] = 0
	}
}

func (v *view) has(f field) bool { return v.ranks[f] != 0 }

// stated reports whether the field came from a toolvigil.* attribute or one of
// the operator's, and so was meant for Toolvigil.
func (v *view) stated(f field) bool { return v.has(f) && v.ranks[f] < rankShared }

func read[T any](v *view, f field, as func(pcommon.Value) T) (value T) {
	if v.has(f) {
		value = as(v.values[f])
	}
	return value
}

func (v *view) name(f field) string        { return read(v, f, nameOf) }
func (v *view) text(f field) string        { return read(v, f, textOf) }
func (v *view) count(f field) record.Count { return read(v, f, countOf) }
func (v *view) flag(f field) record.Flag   { return read(v, f, flagOf) }

// word returns a field that is one of a known set, however it was capitalised or padded.
func (v *view) word(f field) string { return strings.ToLower(strings.TrimSpace(v.name(f))) }

// attr returns the text of an attribute by its key, for attributes that are not mapped to a field.
func (v *view) attr(key string) string { return attr(v.attrs, key) }

func attr(attrs pcommon.Map, key string) string {
	if value, ok := attrs.Get(key); ok && isContent(value) {
		return textOf(value)
	}
	return ""
}

func (v *view) parentless() bool { return v.span.ParentSpanID().IsEmpty() }

func (v *view) isEvent() bool { return v.span == ptrace.Span{} }
