package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	chcolumn "github.com/ClickHouse/clickhouse-go/v2/lib/column"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A vector is one column of an insert, built in ClickHouse's Native layout. The
// driver takes arrays and LowCardinality values one at a time by reflection,
// which costs several times more than all the rest of an insert.
//
// It holds an item for each row, or in a Nested structure for each element. An
// item is a value or a list of them. Most columns get nothing but the default,
// so a vector only counts its items until one is something else.
type vector struct {
	awake bool
	// asleep counts the defaults so far, and room is at least how many items there will be.
	asleep, room int

	// ends is set if the items are lists.
	ends *listEnds
	// nulls has a byte for each value if the type is Nullable.
	nullable bool
	nulls    []byte
	// width is the size of a value, or zero for a String.
	width int
	data  []byte
	// dictionary is set for LowCardinality(String). Then data holds its numbers.
	dictionary *dictionary
}

type listEnds struct {
	total uint64
	data  []byte
}

type dictionary struct {
	numbers map[string]uint32
	data    []byte
	// Neighbouring rows mostly repeat a value.
	last       string
	lastNumber uint32
}

var widths = map[string]int{
	"String": 0, "Bool": 1, "UInt8": 1, "UInt32": 4, "Float32": 4, "DateTime('UTC')": 4,
	"Int64": 8, "UInt64": 8, "DateTime64(6, 'UTC')": 8, "FixedString(8)": 8, "FixedString(16)": 16,
}

func (l *listEnds) add(n int) {
	l.total += uint64(n)
	l.data = binary.LittleEndian.AppendUint64(l.data, l.total)
}

func newVector(itemType string, items int) (*vector, error) {
	v, inner := &vector{room: items}, itemType
	if value, ok := unwrap(inner, "Array"); ok {
		v.ends, inner = &listEnds{}, value
	}
	inner, v.nullable = unwrap(inner, "Nullable")
	width, known := widths[inner]
	if v.width = width; inner == "LowCardinality(String)" {
		v.width, known, v.dictionary = 1, true, &dictionary{numbers: map[string]uint32{"": 0}, data: []byte{0}}
	}
	if !known {
		return nil, fmt.Errorf("its type is %q, which no migration gave it", itemType)
	}
	return v, nil
}

func unwrap(columnType, wrapper string) (string, bool) {
	if inner, ok := strings.CutPrefix(columnType, wrapper+"("); ok {
		return strings.TrimSuffix(inner, ")"), true
	}
	return columnType, false
}

// sleeps counts an item if it can, and otherwise makes sure that the vector is awake.
func (v *vector) sleeps(isDefault bool) bool {
	if v.awake {
		return false
	}
	if isDefault {
		v.asleep++
	} else {
		v.wake()
	}
	return isDefault
}

// wake writes out the defaults so far. Each is all zeroes, but for its null byte.
func (v *vector) wake() {
	if v.awake = true; v.ends != nil {
		v.ends.data = make([]byte, 8*v.asleep, 8*v.room)
		return
	}
	size := max(v.width, 1)
	v.data = make([]byte, size*v.asleep, size*v.room)
	if v.nullable {
		v.nulls = append(make([]byte, 0, v.room), bytes.Repeat([]byte{1}, v.asleep)...)
	}
}

// beginList starts an item that is a list. Its n values must follow.
func (v *vector) beginList(n int) {
	if !v.sleeps(n == 0) {
		v.ends.add(n)
	}
}

func (v *vector) putNumber(n uint64) {
	if !v.sleeps(n == 0) {
		v.write(n)
	}
}

func (v *vector) write(n uint64) {
	switch v.width {
	case 8:
		v.data = binary.LittleEndian.AppendUint64(v.data, n)
	case 1:
		v.data = append(v.data, byte(n))
	case 2:
		v.data = binary.LittleEndian.AppendUint16(v.data, uint16(n))
	default:
		v.data = binary.LittleEndian.AppendUint32(v.data, uint32(n))
	}
}

func (v *vector) putNullable(n uint64, known bool) {
	if !v.sleeps(!known) {
		v.nulls = append(v.nulls, byte(oneIf(!known)))
		v.write(n * oneIf(known))
	}
}

func oneIf(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// putTime writes seconds to a DateTime, and microseconds to a DateTime64.
func (v *vector) putTime(t time.Time) {
	if v.width == 4 {
		v.putNumber(uint64(max(t.Unix(), 0)))
	} else {
		v.putNumber(uint64(max(t.UnixMicro(), 0)))
	}
}

func (v *vector) putID(id []byte) {
	var zero record.TraceID
	if v.awake || !v.sleeps(bytes.Equal(id, zero[:len(id)])) {
		v.data = append(v.data, id...)
	}
}

func (v *vector) putString(s string) {
	if v.sleeps(s == "") {
		return
	}
	d := v.dictionary
	if d == nil {
		v.data = appendString(v.data, s)
		return
	}
	if s != d.last {
		number, ok := d.numbers[s]
		if !ok {
			number = uint32(len(d.numbers))
			d.numbers[s], d.data = number, appendString(d.data, s)
			if uint64(number) == 1<<(8*v.width) {
				v.widen()
			}
		}
		d.last, d.lastNumber = s, number
	}
	v.write(uint64(d.lastNumber))
}

func appendString(data []byte, s string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(s))), s...)
}

// widen doubles the size of the dictionary's numbers.
func (v *vector) widen() {
	wide := make([]byte, 2*len(v.data), 2*cap(v.data))
	for i := 0; i < len(v.data); i += v.width {
		copy(wide[2*i:], v.data[i:i+v.width])
	}
	v.data, v.width = wide, 2*v.width
}

// A feeder hands vectors to the driver's columns, as if the server had sent them.
type feeder struct {
	io.Reader
	decoder *proto.Reader
}

// feed takes the ends of the Nested structure that the column lies in, if any.
func (f *feeder) feed(structure *listEnds, v *vector, to chcolumn.Interface, rows int) error {
	var parts []io.Reader
	add := func(data []byte) { parts = append(parts, bytes.NewReader(data)) }
	addNumber := func(n int) { add(binary.LittleEndian.AppendUint64(nil, uint64(n))) }
	for _, ends := range [...]*listEnds{structure, v.ends} {
		if ends != nil {
			add(ends.data)
		}
	}
	add(v.nulls)
	if d := v.dictionary; d != nil && len(v.data) > 0 {
		const withDictionary = 1 << 9 // The low bits say whether a number has 1, 2 or 4 bytes.
		addNumber(withDictionary | v.width/2)
		addNumber(len(d.numbers))
		add(d.data)
		addNumber(len(v.data) / v.width)
	}
	add(v.data)
	if f.Reader = io.MultiReader(parts...); f.decoder == nil {
		f.decoder = proto.NewReader(f)
	}
	return to.Decode(f.decoder, rows)
}
