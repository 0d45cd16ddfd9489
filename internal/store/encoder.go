package store

import (
	"slices"
	"time"

	"github.com/ClickHouse/ch-go/proto"
)

// An encoder is one of ch-go's typed columns, which collects values and writes them in ClickHouse's Native format.
// The driver's own columns take arrays and LowCardinality values one at a time by reflection, which costs several
// times more than all the rest of an insert.
type encoder interface {
	EncodeColumn(*proto.Buffer)
}

// newEncoder returns the encoder for a ClickHouse type, with capacity for n items, or nil if no migration uses the type.
// ch-go can infer a column from its type, but cannot then reserve capacity, and growing the slices is costly.
func newEncoder(columnType string, n int) encoder {
	switch columnType {
	case "String":
		return &texts{proto.ColStr{Pos: make([]proto.Position, 0, n)}}
	case "LowCardinality(String)":
		return &dictionary{indexes: map[string]uint32{}, keys: make([]uint32, 0, n)}
	case "Bool":
		return sized[proto.ColBool](n)
	case "UInt8":
		return sized[proto.ColUInt8](n)
	case "UInt32":
		return sized[proto.ColUInt32](n)
	case "UInt64":
		return sized[proto.ColUInt64](n)
	case "Int64":
		return sized[proto.ColInt64](n)
	case "Float32":
		return sized[proto.ColFloat32](n)
	case "FixedString(8)":
		return sized[proto.ColFixedStr8](n)
	case "FixedString(16)":
		return sized[proto.ColFixedStr16](n)
	case "DateTime('UTC')":
		return &proto.ColDateTime{Data: make([]proto.DateTime, 0, n)}
	case "DateTime64(6, 'UTC')":
		return (&proto.ColDateTime64{Data: make([]proto.DateTime64, 0, n)}).WithPrecision(proto.PrecisionMicro)
	case "Nullable(Bool)":
		return &proto.ColNullable[bool]{Nulls: *sized[proto.ColUInt8](n), Values: sized[proto.ColBool](n)}
	case "Nullable(Int64)":
		return &proto.ColNullable[int64]{Nulls: *sized[proto.ColUInt8](n), Values: sized[proto.ColInt64](n)}
	case "Array(String)":
		return &proto.ColArr[string]{Offsets: *sized[proto.ColUInt64](n), Data: new(texts)}
	case "Array(UInt64)":
		return &proto.ColArr[uint64]{Offsets: *sized[proto.ColUInt64](n), Data: new(proto.ColUInt64)}
	case "Array(FixedString(16))":
		return &proto.ColArr[[16]byte]{Offsets: *sized[proto.ColUInt64](n), Data: sized[proto.ColFixedStr16](n)}
	case "Array(DateTime('UTC'))":
		return proto.NewArray[time.Time](new(proto.ColDateTime))
	}
	return nil
}

// texts is ch-go's String column, made to grow its buffers in one step. The log of batches holds megabytes in one row.
type texts struct{ proto.ColStr }

func (t *texts) AppendArr(items []string) {
	size := 0
	for _, item := range items {
		size += len(item)
	}
	t.Buf = slices.Grow(t.Buf, size)
	t.ColStr.AppendArr(items)
}

func (t *texts) EncodeColumn(b *proto.Buffer) {
	b.Buf = slices.Grow(b.Buf, len(t.Buf)+3*len(t.Pos))
	t.ColStr.EncodeColumn(b)
}

// A dictionary collects a LowCardinality(String) column for ch-go's raw column of that type. ch-go's own collector
// holds a string for every row and hashes each, where this holds four bytes and hashes only when the value changes.
type dictionary struct {
	distinct proto.ColStr
	indexes  map[string]uint32
	keys     []uint32
	last     string
}

func (d *dictionary) Append(s string) {
	if n := len(d.keys); n > 0 && s == d.last {
		d.keys = append(d.keys, d.keys[n-1])
		return
	}
	key, ok := d.indexes[s]
	if !ok {
		key = uint32(len(d.indexes))
		d.indexes[s] = key
		d.distinct.Append(s)
	}
	d.keys, d.last = append(d.keys, key), s
}

func (d *dictionary) EncodeColumn(b *proto.Buffer) {
	raw := proto.ColLowCardinalityRaw{Index: &d.distinct, Key: proto.KeyUInt32, Keys32: d.keys}
	if len(d.indexes) <= 1<<8 {
		raw.Key, raw.Keys8 = proto.KeyUInt8, mapped(d.keys, func(key uint32) uint8 { return uint8(key) })
	}
	raw.EncodeColumn(b)
}

func sized[C ~[]T, T any](n int) *C { return new(make(C, 0, n)) }
