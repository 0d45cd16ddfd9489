package server

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// baseMemoryLimit is the Go runtime's soft memory limit while the live heap is small.
// Together with the binary's own pages, it keeps the process under 400 MB.
const baseMemoryLimit = 280 << 20

// limitFor returns the soft memory limit for a live heap of the given size. Just above baseMemoryLimit it leaves little room for
// garbage. Far above, it leaves nearly as much as Go's default does, which is the size of the live heap.
func limitFor(live int64) int64 {
	const runtimeOwn, leastRoom, tight = 24 << 20, 48 << 20, 200 << 20
	return max(baseMemoryLimit, live+max(leastRoom, live-tight)+runtimeOwn)
}

// tuneGC makes the garbage collector run seldom below baseMemoryLimit, and more often than by default
// above it. The limit is recomputed after each cycle, because under a fixed one a large fleet's detector
// would do nothing but collect. Setting GOGC or GOMEMLIMIT turns this off.
func tuneGC(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(400)
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	var afterEachCycle func(struct{})
	afterEachCycle = func(struct{}) {
		metrics.Read(live)
		debug.SetMemoryLimit(limitFor(int64(live[0].Value.Uint64())))
		if ctx.Err() == nil {
			runtime.AddCleanup(new(*int), afterEachCycle, struct{}{})
		}
	}
	afterEachCycle(struct{}{})
}
