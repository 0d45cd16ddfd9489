package engine

import (
	"encoding/binary"
	"slices"
)

// recentSet remembers a small number for each of the most recent keys: at least
// limit of them, and at most twice that.
type recentSet struct {
	limit      int
	young, old map[uint64]uint8
	// order lists the keys of the two generations as they were put.
	youngOrder, oldOrder []uint64
}

// get returns zero for a key that is not there.
func (r *recentSet) get(key uint64) uint8 {
	if value, ok := r.young[key]; ok {
		return value
	}
	return r.old[key]
}

func (r *recentSet) put(key uint64, value uint8) {
	if _, ok := r.young[key]; !ok {
		if r.young == nil || len(r.young) >= r.limit {
			r.old, r.oldOrder, r.young, r.youngOrder = r.young, r.youngOrder, map[uint64]uint8{}, nil
		}
		r.youngOrder = append(r.youngOrder, key)
	}
	r.young[key] = value
}

// newest packs the last n entries, oldest first, for saving.
func (r *recentSet) newest(n int) []byte {
	young := r.youngOrder[max(0, len(r.youngOrder)-n):]
	old := r.oldOrder[max(0, len(r.oldOrder)-(n-len(young))):]
	var packed []byte
	for _, key := range slices.Concat(old, young) {
		packed = append(binary.BigEndian.AppendUint64(packed, key), r.get(key))
	}
	return packed
}

// load puts the entries that newest packed.
func (r *recentSet) load(packed []byte) {
	const size = 9
	for ; len(packed) >= size; packed = packed[size:] {
		r.put(binary.BigEndian.Uint64(packed), packed[size-1])
	}
}
