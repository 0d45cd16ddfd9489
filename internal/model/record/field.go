package record

import (
	"fmt"
	"math/bits"
	"reflect"
	"slices"
	"time"
	"unsafe"
)

// A Field declares one value in a record of type R. Span attributes, packs, the store's columns and the merging of
// reports are all derived from these declarations, and each of them chooses its encoding by the value's Go type.
type Field[R any] struct {
	// At points to the value in the record that Declare passed in. Its type must be one of valueTypes.
	At any
	// Column is the value's column in ClickHouse. It is empty if the value is not stored.
	Column string
	// Attr is the attribute that carries the value on a normalised span. Collectors of different releases
	// exchange such spans, so an attribute is never renamed or reused.
	Attr string
	// FromSender makes the normalise processor copy Attr from the span that the sender wrote, whatever its dialect.
	// Without it, the value is set by code in internal/ingest/dialect or in a processor.
	FromSender bool
	// MaxBytes bounds a text. Zero stands for MaxNameBytes.
	MaxBytes int
	// OneOf, if set, lists the only valid texts. When the reports of a call disagree, the first listed wins.
	OneOf []string
	// Largest makes a call take the largest count of its reports, instead of the first that is known.
	Largest bool
	// IsID marks an identifier. Two different ones stay different after a secret in them is masked.
	IsID bool

	// Number is the field's position in its list. Declare sets it.
	Number int
	offset uintptr
	typed  func(unsafe.Pointer) any
}

// In returns a pointer to the field's value in r. It has the same type as At.
func (f *Field[R]) In(r *R) any { return f.typed(unsafe.Add(unsafe.Pointer(r), f.offset)) }

func pointerTo[T any](p unsafe.Pointer) any { return (*T)(p) }

// valueTypes lists the types that a field may have. Declare a named string type through a *string.
var valueTypes = []func(unsafe.Pointer) any{
	pointerTo[string], pointerTo[Count], pointerTo[Flag], pointerTo[bool], pointerTo[[]string], pointerTo[[]uint64],
	pointerTo[uint8], pointerTo[uint32], pointerTo[uint64], pointerTo[int64], pointerTo[float32], pointerTo[*Toolset],
	pointerTo[time.Time], pointerTo[[]time.Time], pointerTo[SpanID], pointerTo[TraceID], pointerTo[[]TraceID],
}

// FieldsPerWord is how many fields each word of a FieldSet holds. A pack stores the words, and reserves one bit of each.
const FieldsPerWord = 63

// A FieldSet has a bit for each field of one list, in the order of their numbers from the lowest bit.
type FieldSet [2]uint64

// Has reports whether the field with the given number is in the set.
func (s *FieldSet) Has(number int) bool {
	return s[number/FieldsPerWord]>>(number%FieldsPerWord)&1 != 0
}

// Remove takes the field with the given number out of the set.
func (s *FieldSet) Remove(number int) { s[number/FieldsPerWord] &^= 1 << (number % FieldsPerWord) }

// Fields is the list of the declared fields of R.
type Fields[R any] struct {
	All []Field[R]
	// probes and times tell Known where to look. There is a list of each for every word of a FieldSet.
	probes, times [len(FieldSet{})][]probe
}

// A probe tests one machine word of a record. If a bit under the mask is set, the field with the given bit has a value.
// Most fields of a record are empty, and one loop over probes finds the others far sooner than a test by type would.
type probe struct {
	offset, mask uintptr
	bit          uint64
}

const wordSize = unsafe.Sizeof(uintptr(0))

// probesOf returns the probes that cover size bytes of a record from an offset.
func probesOf(offset, size uintptr, bit uint64) (probes []probe) {
	for at := offset; at < offset+size; at++ {
		if at == offset || at%wordSize == 0 {
			probes = append(probes, probe{offset: at - at%wordSize, bit: bit})
		}
		(*[wordSize]byte)(unsafe.Pointer(&probes[len(probes)-1].mask))[at%wordSize] = 0xff
	}
	return probes
}

// Declare returns the fields that list names in the record that it is given. Reflection runs only here, at start-up, to
// find each value's offset. It panics on a wrong declaration.
func Declare[R any](list func(*R) []Field[R]) *Fields[R] {
	r := new(R)
	fs := &Fields[R]{All: list(r)}
	for i := range fs.All {
		f := &fs.All[i]
		at := reflect.ValueOf(f.At)
		typed := slices.IndexFunc(valueTypes, func(to func(unsafe.Pointer) any) bool { return reflect.TypeOf(to(nil)) == at.Type() })
		f.Number, f.offset = i, at.Pointer()-uintptr(unsafe.Pointer(r))
		if typed < 0 || f.offset >= unsafe.Sizeof(*r) || unsafe.Alignof(*r) < wordSize || i >= len(FieldSet{})*FieldsPerWord {
			panic(fmt.Sprintf("field %q (%T) has a type that valueTypes lacks, or does not fit in a list for %T", f.Column, f.At, r))
		}
		f.typed = valueTypes[typed]
		word, bit, t := i/FieldsPerWord, uint64(1)<<(i%FieldsPerWord), at.Type().Elem()
		offset, size := f.offset, t.Size()
		switch {
		case t == reflect.TypeFor[time.Time]():
			fs.times[word] = append(fs.times[word], probe{offset: offset, bit: bit})
			continue
		case t == reflect.TypeFor[Count]():
			offset, size = offset+unsafe.Offsetof(Count{}.Known), 1
		case t.Kind() == reflect.String, t.Kind() == reflect.Slice: // The length follows the pointer to the data.
			offset, size = offset+wordSize, wordSize
		}
		fs.probes[word] = append(fs.probes[word], probesOf(offset, size, bit)...)
	}
	return fs
}

// Borrow lets a list for Declare reuse the declarations of another. It returns those of from that lie in the struct
// which part selects, and points them into to, which is a struct of the same type within the new record.
func Borrow[R, From, Part any](from *Fields[From], part func(*From) *Part, to *Part) (fields []Field[R]) {
	r := new(From)
	start := uintptr(unsafe.Pointer(part(r))) - uintptr(unsafe.Pointer(r))
	for _, f := range from.All {
		if f.offset-start < unsafe.Sizeof(*to) {
			f.At = f.typed(unsafe.Add(unsafe.Pointer(to), f.offset-start))
			fields = append(fields, Field[R](f))
		}
	}
	return fields
}

// Known returns the fields that have a value in r: a count that is known, or anything else that is not zero or empty.
func (fs *Fields[R]) Known(r *R) (set FieldSet) {
	for word := range set {
		var known uint64
		for _, p := range fs.probes[word] {
			if *(*uintptr)(unsafe.Add(unsafe.Pointer(r), p.offset))&p.mask != 0 {
				known |= p.bit
			}
		}
		for _, p := range fs.times[word] {
			if !(*time.Time)(unsafe.Add(unsafe.Pointer(r), p.offset)).IsZero() {
				known |= p.bit
			}
		}
		set[word] = known
	}
	return set
}

// Pop removes the field with the lowest number from a set, and returns it. It returns nil when the set has no more of
// these fields. Loops use it in place of an iterator, which would allocate in generic code.
func (fs *Fields[R]) Pop(set *FieldSet) *Field[R] {
	word := 0
	if set[0] == 0 {
		word = 1
	}
	i := word*FieldsPerWord + bits.TrailingZeros64(set[word])
	if set[word] &= set[word] - 1; i >= len(fs.All) {
		return nil
	}
	return &fs.All[i]
}
