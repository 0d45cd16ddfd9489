// Package engine starts an embedded ClickHouse whose use of CPU time a benchmark can read.
package engine

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/toolvigil/toolvigil/internal/store/embedded"
)

// Start starts an engine under dir, and returns it with its process id. The caller must have no other child process.
func Start(ctx context.Context, dir string) (*embedded.Engine, int, error) {
	library, err := embedded.Library(ctx, "", os.Stderr)
	if err != nil {
		return nil, 0, err
	}
	e, err := embedded.Start(ctx, embedded.Options{Dir: filepath.Join(dir, "engine"), Library: library})
	if err != nil {
		return nil, 0, err
	}
	children, err := (&process.Process{Pid: int32(os.Getpid())}).Children()
	if err != nil || len(children) != 1 {
		e.Stop()
		return nil, 0, fmt.Errorf("the engine is not the only child among %d: %w", len(children), err)
	}
	return e, int(children[0].Pid), nil
}

// CPUTime returns the user and system time of a process. It panics if the process has ended, which voids a measurement.
func CPUTime(pid int) time.Duration {
	times, err := (&process.Process{Pid: int32(pid)}).Times()
	if err != nil {
		panic(err)
	}
	return time.Duration((times.User + times.System) * float64(time.Second))
}
