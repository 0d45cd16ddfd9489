package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

// A drive is an ext4 file system in a file. That file holds what the kernel has
// written out and nothing that it merely caches, as a disk does when the power fails.
type drive struct{ image, dir string }

func newDrive(t *testing.T) drive {
	d := drive{filepath.Join(t.TempDir(), "image"), t.TempDir()}
	if output, err := exec.Command("mkfs.ext4", "-q", "-b", "4096", "-i", "4096", d.image, "512m").CombinedOutput(); err != nil {
		testenv.Missing(t, fmt.Sprintf("%s, which takes mkfs.ext4, and root for a loop device: %v: %s", cannotMount, err, output))
	}
	if output, err := d.mount(); err != nil {
		testenv.Missing(t, fmt.Sprintf("%s, which takes mkfs.ext4, and root for a loop device: %v: %s", cannotMount, err, output))
	}
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(d.dir, syscall.MNT_DETACH)) })
	return d
}

// The long interval keeps the journal still while the image is read.
func (d drive) mount() ([]byte, error) {
	return exec.Command("mount", "-o", "loop,commit=600", d.image, d.dir).CombinedOutput()
}

// cut ends both processes, and puts the drive back to what had reached it by then.
func (d drive) cut(r *rig, t *testing.T) {
	engine := r.Engine()
	require.NoError(t, engine.Signal(syscall.SIGSTOP))
	r.Kill()
	require.NoError(t, engine.Kill())
	r.await("the engine to go", func() bool { return len(harness.ProcessesUsing(t, r.DataDir)) == 0 })
	// The worst moment is just after a journal commit: files have their names, and not their contents.
	marker, err := os.CreateTemp(d.dir, "marker")
	require.NoError(t, err)
	require.NoError(t, marker.Sync())
	require.NoError(t, marker.Close())
	written, err := os.ReadFile(d.image)
	require.NoError(t, err)

	r.await("the drive to be free", func() bool { return syscall.Unmount(d.dir, 0) == nil })
	require.NoError(t, os.Remove(d.image))
	require.NoError(t, os.WriteFile(d.image, written, 0o600))
	output, err := d.mount()
	require.NoError(t, err, "%s", output)
}

func TestAPowerCut(t *testing.T) {
	t.Parallel()
	if !inOwnMounts(t) {
		return
	}
	d := newDrive(t)
	r := embeddedRig(t)
	r.DataDir = filepath.Join(d.dir, "data")
	r.Configure(map[string]any{"extensions::toolvigil_queue::reserve_mib": 16})
	r.Start()
	for range size(1, 3) {
		r.fault("with fsync", func(t *testing.T) {
			r.raise()
			r.pause()
			r.trip()
			r.pause()
			d.cut(r, t)
			r.Start()
		})
	}

	r.Stop()
	r.Flags = append(r.Flags, "--fsync=false")
	r.Start()
	for range size(1, 5) {
		// What is sent between the last sync and the cut may be lost, so it is kept off the books.
		require.NoError(t, exec.Command("sync", "--file-system", d.dir).Run())
		for range 40 {
			r.send(t.Context(), r.unrecorded(flooder+"-at-risk", time.Now(), "lookup"))
			r.pause()
		}
		d.cut(r, t)
		r.Start()
		detached, err := filepath.Glob(filepath.Join(r.DataDir, "clickhouse/data/store/*/*/detached/*"))
		require.NoError(t, err)
		require.NotEmpty(t, detached, "the cut broke nothing")
		t.Logf("%d parts are detached so far", len(detached))
		r.fault("after a cut without fsync", func(*testing.T) { r.raise() })
	}
}
