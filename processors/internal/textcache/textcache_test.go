package textcache

import (
	"strconv"
	"strings"
	"testing"
)

func TestCacheComputesOnceAndStaysBounded(t *testing.T) {
	computed := 0
	compute := func(text string) string { computed++; return strings.Repeat(text, 100) }
	c := New(2000, func(value string) int { return len(value) })
	for i := range 50 {
		c.Get(strconv.Itoa(i), compute)
		if got := c.Get("often", compute); got != strings.Repeat("often", 100) {
			t.Fatalf("got %q", got)
		}
	}
	if computed != 51 || c.bytes > 2000 || c.entries.Len() > 5 {
		t.Errorf("computed %d times, and holds %d bytes in %d entries", computed, c.bytes, c.entries.Len())
	}
	if c.Get("larger than the whole cache", compute); c.bytes != 0 {
		t.Errorf("holds %d bytes", c.bytes)
	}
}
