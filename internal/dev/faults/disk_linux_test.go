package faults

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

// fill takes whatever room is left, until the function that it returns is called.
func fill(t *testing.T, dir string) (free func()) {
	file, err := os.Create(filepath.Join(dir, "ballast"))
	require.NoError(t, err)
	done, stopped := make(chan struct{}), make(chan struct{})
	take := func() (err error) {
		for block := make([]byte, 1<<16); err == nil; {
			_, err = file.Write(block)
		}
		return err
	}
	require.ErrorIs(t, take(), syscall.ENOSPC)
	// ClickHouse frees old parts as it goes.
	go func() {
		defer close(stopped)
		for tick := time.Tick(10 * time.Millisecond); ; _ = take() {
			select {
			case <-done:
				return
			case <-tick:
			}
		}
	}()
	free = sync.OnceFunc(func() {
		close(done)
		<-stopped
		require.NoError(t, errors.Join(file.Close(), os.Remove(file.Name())))
	})
	t.Cleanup(free)
	return free
}

func TestOnASmallDisk(t *testing.T) {
	t.Parallel()
	if !inOwnMounts(t) {
		return
	}
	disk := t.TempDir()
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=128m"); err != nil {
		testenv.Missing(t, cannotMount+": "+err.Error())
	}
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	r := embeddedRig(t)
	r.DataDir = filepath.Join(disk, "data")
	r.Configure(map[string]any{"extensions::toolvigil_queue::reserve_mib": 16})
	r.Start()

	r.fault("a full disk", func(t *testing.T) {
		// With the engine held, there is a backlog that meets the full disk.
		engine := r.Engine()
		require.NoError(t, engine.Signal(syscall.SIGSTOP))
		r.raise()
		r.flow()
		var free func()
		r.refusal("below its reserve", func() { free = fill(t, disk) })
		r.complaint(func() { require.NoError(t, engine.Signal(syscall.SIGCONT)) }, "No space left", "Cannot reserve")
		time.Sleep(size(0, time.Minute))
		free()
	})

	r.Stop()
	r.Configure(map[string]any{"extensions::toolvigil_queue::reserve_mib": 0})
	r.Start()
	r.fault("a full disk with no reserve, and a crash", func(t *testing.T) {
		r.raise()
		var free func()
		r.refusal("no space left", func() { free = fill(t, disk) })
		r.Kill()
		// A start may get by on what it frees. If it does not, it must say why.
		r.Launch()
		r.await("the start to end, one way or the other", func() bool { return r.Stderr() != "" })
		if result := r.Stop(); result.Code != 0 {
			assert.Equal(t, 2, result.Code)
			assert.Regexp(t, "(?i)no space left|not enough space", result.Stderr)
		}
		free()
		r.Start()
	})
	r.checkMinutes()
}
