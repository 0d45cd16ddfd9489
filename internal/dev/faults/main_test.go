package faults

import (
	"flag"
	"testing"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
)

var (
	long     = flag.Bool("long", false, "run the faults at full size")
	patience = flag.Duration("patience", harness.Patience, "how long to wait until every acknowledged span is counted")
	seed     = flag.Uint64("seed", 1, "seed of the traffic and of the moments of the faults")
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them run at once than there may be cores.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	harness.Main(m)
}

// size chooses between the short form and the long one.
func size[T any](short, full T) T {
	if *long {
		return full
	}
	return short
}
