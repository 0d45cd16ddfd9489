package writeback

import (
	"encoding/binary"
	"slices"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
)

// A sketch is the set of keyed hashes of a text's word pairs (bigrams), sorted. Case, spacing and punctuation make
// no difference to it, and the text cannot be read from it.
type sketch []uint32

// sampleSize is how many of a long text's hashes are saved: the lowest, so that every copy gives the same sample.
// hiddenSampleSize, for hidden text and in memory only, is larger so that a single hidden line is noticed.
const sampleSize, hiddenSampleSize = 1 << 12, 1 << 15

// sketcher hashes with FNV-1a, from a secret seed.
type sketcher uint64

const hashPrime = 1099511628211

func (l *Ledger) sketcher() sketcher { return sketcher(binary.LittleEndian.Uint64(l.sign("sketch"))) }

func mix(hash uint64) uint64 { return (hash ^ hash>>32) * 0x9e3779b97f4a7c15 }

func (seed sketcher) name(text string) uint64 {
	hash := uint64(seed)
	for i := range len(text) {
		hash = (hash ^ uint64(text[i])) * hashPrime
	}
	return mix(hash)
}

func (seed sketcher) spellings(subject string) (hashes []uint64) {
	for _, spelling := range spellings(subject) {
		hashes = append(hashes, seed.name(spelling))
	}
	return hashes
}

// sketch returns the sketch of a text, and the number of its words.
func (seed sketcher) sketch(text string) (s sketch, words int) {
	var previous uint64
	for i := 0; i < len(text); i++ {
		hash, start := uint64(seed), i
		for ; i < len(text) && inWord(text[i]); i++ {
			hash = (hash ^ uint64(text[i]|0x20)) * hashPrime
		}
		if i > start {
			s, words = append(s, uint32(mix(mix(previous)+hash)>>32)), words+1
			previous = hash
		}
		if i < len(text) && (text[i] == '\n' || text[i] == document.FieldEnd) {
			previous = 0
		}
	}
	slices.Sort(s)
	return slices.Compact(s), words
}

func inWord(c byte) bool { return c >= 0x80 || c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z' }

func (s sketch) has(hash uint32) bool {
	_, found := slices.BinarySearch(s, hash)
	return found
}

func (s sketch) sample(size int) sketch { return slices.Clone(s[:min(len(s), size)]) }

// compare returns how many of a sample's hashes are in s, and how many hashes of s lie in the range that the sample covers.
func (s sketch) compare(sample sketch) (shared, own int) {
	for _, hash := range sample {
		if s.has(hash) {
			shared++
		}
	}
	if own = len(s); len(sample) == sampleSize {
		own, _ = slices.BinarySearch(s, sample[sampleSize-1])
	}
	return shared, own
}
