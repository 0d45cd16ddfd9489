// Package pack serialises spans and tasks compactly. A packed tool span takes about 70 bytes and has no pointers,
// while a record.Span takes a thousand. So spans are kept packed wherever many of them wait: in the exporter's queue,
// in the log of batches and in the deriver's cache.
//
// A pack is a version byte, a count of strings, the strings, the records, and a CRC-32C of all that. A record is its
// length, a trace and a span id, and its fields in the order of record.SpanFields. Each record can be read without the
// others.
//
// Packed spans outlive a release. A field is only ever added at the end of its list, and any other change takes a new
// version, with the old one still read.
package pack

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	version = 1
	// Sizes of the checksum, of a record's length, and of its ids.
	sumSize, lengthSize, refSize = 4, 4, len(record.TraceID{}) + len(record.SpanID{})
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("the packed spans are damaged")
)

// A Writer builds packs, one after another. The zero value is ready for use.
type Writer struct {
	coder
	records int
	// lastStrings is how many strings the previous pack had, which sizes the index of the next.
	lastStrings int
}

// Span adds a span. Of its toolset it keeps only the id.
func (w *Writer) Span(s *record.Span) {
	start := w.begin(s.Ref)
	fields(&w.coder, record.SpanFields, s)
	w.end(start)
}

// Task adds a task. Of each toolset it keeps only the id.
func (w *Writer) Task(t *record.Task) {
	start := w.begin(t.Lead)
	w.task(t)
	w.end(start)
}

func (w *Writer) begin(ref record.Ref) (start int) {
	if w.indexes == nil {
		w.indexes, w.recent = make(map[string]int, w.lastStrings), new([256]int32)
	}
	start, w.trace, w.lastTime = len(w.data), ref.Trace, 0
	w.data = append(append(append(w.data, make([]byte, lengthSize)...), ref.Trace[:]...), ref.Span[:]...)
	return start
}

func (w *Writer) end(start int) {
	binary.LittleEndian.PutUint32(w.data[start:], uint32(len(w.data)-start-lengthSize))
	w.records++
}

// Len returns the number of records since the last Finish.
func (w *Writer) Len() int { return w.records }

// Finish returns the pack, and starts another.
func (w *Writer) Finish() []byte {
	size := 1 + binary.MaxVarintLen32 + len(w.data) + sumSize
	for _, s := range w.strings {
		size += len(s) + 2
	}
	out := binary.AppendUvarint(append(make([]byte, 0, size), version), uint64(len(w.strings)))
	for _, s := range w.strings {
		out = append(binary.AppendUvarint(out, uint64(len(s))), s...)
	}
	out = append(out, w.data...)
	if max(len(w.strings), w.lastStrings) > 64 {
		w.indexes = nil // Clearing a large map for each small pack would cost more than the pack.
	}
	clear(w.indexes)
	w.lastStrings = len(w.strings)
	clear(w.strings)
	w.data, w.strings, w.records = w.data[:0], w.strings[:0], 0
	return appendChecksum(out)
}

// appendChecksum ends data with its CRC-32C.
func appendChecksum(data []byte) []byte {
	return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

// verify checks the checksum and the version, and returns a reader of what lies between them.
func verify(data []byte) (coder, error) {
	end := len(data) - sumSize
	if end < 1 || crc32.Checksum(data[:end], castagnoli) != binary.LittleEndian.Uint32(data[end:]) {
		return coder{}, errDamaged
	}
	if data[0] != version {
		return coder{}, fmt.Errorf("the spans were packed in format %d, by a newer Toolvigil", data[0])
	}
	return coder{reading: true, data: data[1:end]}, nil
}

// A Pack is an opened pack. It is safe for concurrent use.
type Pack struct {
	strings []string
	records []byte
}

// Open checks a pack. The result refers to data, which must not change.
func Open(data []byte) (*Pack, error) {
	c, err := verify(data)
	if err != nil {
		return nil, err
	}
	p := &Pack{strings: make([]string, c.length())}
	for i := range p.strings {
		// Each has memory of its own, or a name that is kept for long would hold on to the rest.
		p.strings[i] = string(c.take(c.length()))
	}
	for p.records = c.data; len(c.data) > 0; {
		size := binary.LittleEndian.Uint32(c.take(lengthSize))
		if size < uint32(refSize) || uint64(size) > uint64(len(c.data)) {
			return nil, errDamaged
		}
		c.data = c.data[size:]
	}
	return p, nil
}

// Records yields the records in the order in which they were added.
func (p *Pack) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for rest := p.records; len(rest) > 0; {
			end := lengthSize + int(binary.LittleEndian.Uint32(rest))
			if !yield(Record{p, rest[lengthSize:end]}) {
				return
			}
			rest = rest[end:]
		}
	}
}

// A Record is a span or a task. Whoever made the pack knows which.
type Record struct {
	pack *Pack
	data []byte
}

// Trace returns the trace of a span, or of a task's lead, without unpacking the rest.
func (r Record) Trace() record.TraceID { return record.TraceID(r.data) }

func (r Record) open() (record.Ref, coder) {
	ref := record.Ref{Trace: r.Trace(), Span: record.SpanID(r.data[len(record.TraceID{}):])}
	return ref, coder{reading: true, data: r.data[refSize:], strings: r.pack.strings, trace: ref.Trace}
}

// Span unpacks the record into s, overwriting every field.
func (r Record) Span(s *record.Span) {
	ref, c := r.open()
	*s = record.Span{Ref: ref}
	fields(&c, record.SpanFields, s)
}

// Task unpacks the record into t, overwriting every field.
func (r Record) Task(t *record.Task) {
	ref, c := r.open()
	*t = record.Task{Lead: ref}
	c.task(t)
}
