package pack

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A coder either writes or reads values. One type does both, so that the two directions cannot disagree about the
// format. Reading past the end gives zeroes.
type coder struct {
	reading bool
	// data is what has been written, or what is left to read.
	data []byte
	// strings is the pack's table of distinct strings. A record holds indexes into it.
	strings []string
	// indexes finds a string in strings. recent is a cache in front of it, keyed by a very cheap hash.
	indexes map[string]int
	recent  *[256]int32
	// trace is the current record's trace id, and lastTime its previous time, which the next is stored relative to.
	trace    record.TraceID
	lastTime int64
}

// fields codes the fields of r that have a value. Each run of record.FieldsPerWord declared fields takes a 64-bit mask
// of those that are present, followed by their values. The mask's top bit is always set, and the first field's is next.
// A reader ignores the fields that it does not know, which come last. What it reads into must be zero.
func fields[R any](c *coder, declared *record.Fields[R], r *R) {
	var known record.FieldSet
	if !c.reading {
		known = declared.Known(r)
	}
	for word := 0; word*record.FieldsPerWord < len(declared.All); word++ {
		var present record.FieldSet
		present[word] = bits.Reverse64(c.fixed(bits.Reverse64(known[word]<<1|1))) >> 1
		for f := declared.Pop(&present); f != nil; f = declared.Pop(&present) {
			c.value(f.In(r))
		}
	}
}

// value codes what a pointer points to. While writing, it does not change the value, which others may be reading.
func (c *coder) value(pointer any) {
	switch v := pointer.(type) {
	case *string:
		c.string(v)
	case *record.Count:
		assign(c, v, record.Known(int64(c.number(uint64(v.N)))))
	case *record.Flag:
		assign(c, v, record.Flag(c.number(uint64(*v))))
	case *bool:
		assign(c, v, true) // A bool is stored only as its presence bit in the mask.
	case *uint8:
		assign(c, v, uint8(c.number(uint64(*v))))
	case *uint64:
		assign(c, v, c.number(*v))
	case *float32:
		assign(c, v, math.Float32frombits(uint32(c.number(uint64(math.Float32bits(*v))))))
	case *time.Time:
		c.time(v)
	case *record.SpanID:
		c.bytes(v[:])
	case *record.TraceID:
		// The spans of a task are nearly always in the trace of its lead, which then takes one byte.
		if record.Flag(c.number(uint64(record.FlagOf(*v == c.trace)))) == record.Yes {
			assign(c, v, c.trace)
		} else {
			c.bytes(v[:])
		}
	case **record.Toolset:
		if c.reading {
			*v = &record.Toolset{}
		}
		c.string(&(*v).ID)
	case *[]string:
		for i := range list(c, v) {
			c.string(&(*v)[i])
		}
	case *[]uint64:
		for i, item := range list(c, v) {
			assign(c, &(*v)[i], c.fixed(item))
		}
	default:
		panic(fmt.Sprintf("a pack cannot hold a %T", pointer))
	}
}

// assign stores a value that was read. It does nothing while writing.
func assign[T any](c *coder, to *T, value T) {
	if c.reading {
		*to = value
	}
}

// list codes the length of a list, and returns the items for the caller to code. An empty list is read as nil.
func list[T any](c *coder, items *[]T) []T {
	if !c.reading {
		c.number(uint64(len(*items)))
	} else if n := c.length(); n > 0 {
		*items = make([]T, n)
	}
	return *items
}

func records[R any](c *coder, declared *record.Fields[R], items *[]R) {
	for i := range list(c, items) {
		fields(c, declared, &(*items)[i])
	}
}

func (c *coder) task(t *record.Task) {
	fields(c, record.TaskFields, t)
	records(c, record.CallFields, &t.Calls)
	records(c, record.ModelCallFields, &t.ModelCalls)
	records(c, record.SightingFields, &t.Sightings)
}

func (c *coder) take(n int) []byte {
	if n > len(c.data) {
		c.data = nil
		return make([]byte, n)
	}
	taken := c.data[:n]
	c.data = c.data[n:]
	return taken
}

// number writes n as a varint and returns it, or returns the one that it reads.
func (c *coder) number(n uint64) uint64 {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, n)
		return n
	}
	n, size := binary.Uvarint(c.data)
	c.data = c.data[max(size, 0):]
	return n
}

// fixed is like number, for values that use all eight bytes.
func (c *coder) fixed(n uint64) uint64 {
	if c.reading {
		return binary.LittleEndian.Uint64(c.take(8))
	}
	c.data = binary.LittleEndian.AppendUint64(c.data, n)
	return n
}

// length reads a count of things that each take at least a byte, so damaged data cannot ask for a huge allocation.
func (c *coder) length() int {
	n := c.number(0)
	return int(min(n, uint64(len(c.data))))
}

func (c *coder) bytes(b []byte) {
	if c.reading {
		copy(b, c.take(len(b)))
	} else {
		c.data = append(c.data, b...)
	}
}

func (c *coder) string(s *string) {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, uint64(c.intern(*s)))
	} else if i := c.number(0); i < uint64(len(c.strings)) {
		*s = c.strings[i]
	}
}

// intern returns the index of s in the table of strings, and adds it if it is new.
func (c *coder) intern(s string) int {
	slot := &c.recent[0]
	if s != "" {
		slot = &c.recent[byte(len(s)*31+int(s[0])*7+int(s[len(s)-1]))]
	}
	if i := int(*slot); i < len(c.strings) && c.strings[i] == s {
		return i
	}
	i, ok := c.indexes[s]
	if !ok {
		i, c.indexes[s], c.strings = len(c.strings), len(c.strings), append(c.strings, s)
	}
	*slot = int32(i)
	return i
}

// time codes a time with the range and precision of OTLP: nanoseconds in 64 bits. It reads times as UTC.
func (c *coder) time(t *time.Time) {
	if !c.reading {
		c.data, c.lastTime = binary.AppendVarint(c.data, t.UnixNano()-c.lastTime), t.UnixNano()
		return
	}
	step, size := binary.Varint(c.data)
	c.data, c.lastTime = c.data[max(size, 0):], c.lastTime+step
	*t = time.Unix(0, c.lastTime).UTC()
}
