// Package textcache remembers what was computed from texts that many spans repeat, such as an agent's list of tools.
package textcache

import (
	"hash/maphash"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Cache holds the most recently used results, up to a number of bytes, and is safe for concurrent use.
// It keeps only a hash of each text, under random seeds, so that nobody can make two texts collide.
type Cache[V any] struct {
	seeds [2]maphash.Seed
	limit int
	size  func(V) int

	mu      sync.Mutex // guards the fields below
	entries *simplelru.LRU[[2]uint64, V]
	bytes   int
}

// entryBytes is about what an entry costs beyond its value.
const entryBytes = 160

// New returns a cache of at most limit bytes, in which size gives the bytes of one value.
func New[V any](limit int, size func(V) int) *Cache[V] {
	c := &Cache[V]{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, limit: limit, size: size}
	// Bytes bound the cache, not the count. The only error is for a count below 1.
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ [2]uint64, v V) { c.bytes -= size(v) + entryBytes })
	return c
}

// Get returns compute(text), which callers share and must not change.
func (c *Cache[V]) Get(text string, compute func(string) V) V {
	key := [2]uint64{maphash.String(c.seeds[0], text), maphash.String(c.seeds[1], text)}
	c.mu.Lock()
	value, ok := c.entries.Get(key)
	c.mu.Unlock()
	if ok {
		return value
	}
	value = compute(text)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.entries.Contains(key) {
		c.entries.Add(key, value)
		for c.bytes += c.size(value) + entryBytes; c.bytes > c.limit; {
			c.entries.RemoveOldest()
		}
	}
	return value
}
