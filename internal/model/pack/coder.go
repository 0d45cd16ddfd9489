package pack

import (
	"encoding/binary"
	"math"
	"math/bits"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A coder writes or reads, so that one list of fields serves both ways. Reading
// past the end gives zeroes.
type coder struct {
	reading bool
	// data is what has been written, or what is left to read.
	data    []byte
	strings []string
	// numbers finds a string in strings. recent mostly does so sooner, by a weak hash.
	numbers map[string]int
	recent  *[256]int32
}

// A group is up to 62 fields, after a mask that has a bit for each that is not
// zero. Its top bit is always set, and the first field's comes next.
type group struct {
	*coder
	// mask moves left at each field. That brings the field's bit to the top for a
	// reader, and makes room for it at the bottom for a writer.
	mask uint64
	// start is where the mask goes.
	start int
	// last is the group's previous time, from which the next is counted.
	last int64
}

func (c *coder) group() group {
	g := group{coder: c, start: len(c.data), mask: 1}
	if c.reading {
		g.mask = binary.LittleEndian.Uint64(c.take(8))
	} else {
		c.data = binary.LittleEndian.AppendUint64(c.data, 0)
	}
	return g
}

func (g *group) close() {
	if !g.reading {
		binary.LittleEndian.PutUint64(g.data[g.start:], g.mask<<bits.LeadingZeros64(g.mask))
	}
}

// has moves on to the next field, and reports whether it is there. What is read
// into is zero, so set is then false.
func (g *group) has(set bool) bool {
	if g.mask <<= 1; set {
		g.mask |= 1
	}
	return set || int64(g.mask) < 0
}

// Most fields are absent texts and counts. These two spell has out, which keeps
// them just small enough for the compiler to inline.

func (g *group) text(s *string) {
	if g.mask <<= 1; int64(g.mask) < 0 || *s != "" {
		g.presentText(s)
	}
}

func (g *group) count(c *record.Count) {
	if g.mask <<= 1; int64(g.mask) < 0 || c.Known {
		g.presentCount(c)
	}
}

//go:noinline
func (g *group) presentText(s *string) {
	if !g.reading {
		g.mask |= 1
	}
	g.string(s)
}

func (g *group) presentCount(c *record.Count) {
	if n := g.number(uint64(c.N)); g.reading {
		*c = record.Known(int64(n))
	} else {
		g.mask |= 1
	}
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

// number writes n and returns it, or returns the one that it reads.
func (c *coder) number(n uint64) uint64 {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, n)
		return n
	}
	n, size := binary.Uvarint(c.data)
	c.data = c.data[max(size, 0):]
	return n
}

// length reads a count of things that each take at least a byte.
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
	var i uint64
	switch {
	case !c.reading:
		c.data = binary.AppendUvarint(c.data, uint64(c.intern(*s)))
		return
	case len(c.data) > 0 && c.data[0] < 0x80:
		i, c.data = uint64(c.data[0]), c.data[1:]
	default:
		i = c.number(0)
	}
	if i < uint64(len(c.strings)) {
		*s = c.strings[i]
	}
}

func (c *coder) intern(s string) int {
	slot := &c.recent[0]
	if s != "" {
		slot = &c.recent[byte(len(s)*31+int(s[0])*7+int(s[len(s)-1]))]
	}
	if i := int(*slot); i < len(c.strings) && c.strings[i] == s {
		return i
	}
	i, ok := c.numbers[s]
	if !ok {
		i, c.numbers[s], c.strings = len(c.strings), len(c.strings), append(c.strings, s)
	}
	*slot = int32(i)
	return i
}

func (g *group) boolean(b *bool) {
	if g.has(*b) && g.reading {
		*b = true
	}
}

func (g *group) byte(b *uint8) {
	if g.has(*b != 0) {
		if n := g.number(uint64(*b)); g.reading {
			*b = uint8(n)
		}
	}
}

func (g *group) flag(f *record.Flag) { g.byte((*uint8)(f)) }

func (g *group) weight(w *float32) {
	if g.has(*w != 0) {
		if n := g.number(uint64(math.Float32bits(*w))); g.reading {
			*w = math.Float32frombits(uint32(n))
		}
	}
}

// time holds what OTLP can: nanoseconds in 64 bits. It reads them as UTC.
func (g *group) time(t *time.Time) {
	if !g.has(!t.IsZero()) {
		return
	}
	if !g.reading {
		g.data, g.last = binary.AppendVarint(g.data, t.UnixNano()-g.last), t.UnixNano()
		return
	}
	step, size := binary.Varint(g.data)
	g.data, g.last = g.data[max(size, 0):], g.last+step
	*t = time.Unix(0, g.last).UTC()
}

func (g *group) spanID(id *record.SpanID) {
	if g.has(*id != record.SpanID{}) {
		g.bytes(id[:])
	}
}

// ref leaves out the trace where it is the usual one.
func (g *group) ref(r *record.Ref, usual record.TraceID) {
	if g.has(!g.reading && r.Trace != usual) {
		g.bytes(r.Trace[:])
	} else if g.reading {
		r.Trace = usual
	}
	g.spanID(&r.Span)
}

func (g *group) toolset(t **record.Toolset) {
	if g.has(*t != nil) {
		if g.reading {
			*t = &record.Toolset{}
		}
		g.string(&(*t).ID)
	}
}

// list codes the length of a list, and returns the items for the caller to code.
// An empty list is read as nil.
func list[T any](g *group, items *[]T) []T {
	switch {
	case !g.has(len(*items) > 0):
	case g.reading:
		*items = make([]T, g.length())
	default:
		g.number(uint64(len(*items)))
	}
	return *items
}

func (g *group) texts(items *[]string) {
	for i := range list(g, items) {
		g.string(&(*items)[i])
	}
}

func (g *group) prints(items *[]uint64) {
	for i, item := range list(g, items) {
		if g.reading {
			(*items)[i] = binary.LittleEndian.Uint64(g.take(8))
		} else {
			g.data = binary.LittleEndian.AppendUint64(g.data, item)
		}
	}
}
