package server

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// usualMemory is what the Go runtime may take while the live heap is well below it.
// With the program's own pages that keeps the process under 400 MB.
const usualMemory = 280 << 20

// limitFor leaves little room for garbage just above usualMemory, and far above it
// nearly as much as Go does by default.
func limitFor(live int64) int64 {
	const runtimeOwn, leastRoom, tight = 24 << 20, 48 << 20, 200 << 20
	return max(usualMemory, live+max(leastRoom, live-tight)+runtimeOwn)
}

// steerHeap has the garbage collector run seldom while there is room below
// usualMemory, and work harder than by default above it. The limit rises with the
// live heap, since a fixed one would leave a large fleet's detector no time for
// anything else. GOGC or GOMEMLIMIT in the environment turns this off.
func steerHeap(ctx context.Context) {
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
