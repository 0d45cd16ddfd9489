package faults

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// damages are what a power cut, a bad disk or a careless copy does to a file.
var damages = []struct {
	name    string
	inflict func(file []byte, random *rand.Rand) []byte
	// inRequest is true if the file stays sound, and only requests in it are lost.
	inRequest bool
}{
	{"cut short", func(file []byte, _ *rand.Rand) []byte { return file[:len(file)/5] }, false},
	{"overwritten at the start", func(file []byte, _ *rand.Rand) []byte {
		clear(file[:min(len(file), 64<<10)])
		return file
	}, false},
	{"overwritten after the start", func(file []byte, random *rand.Rand) []byte {
		for i := min(len(file)/2, 2*os.Getpagesize()); i < len(file); i++ {
			file[i] = byte(random.Uint32())
		}
		return file
	}, false},
	{"changed within a span", func(file []byte, _ *rand.Rand) []byte {
		return bytes.ReplaceAll(file, []byte(flooder+"-queued"), []byte("wrong-queued"))
	}, true},
}

func TestADamagedQueueIsSetAside(t *testing.T) {
	t.Parallel()
	r := embeddedRig(t)
	r.Start()
	r.trip()
	r.check()

	engine := r.Engine()
	require.NoError(t, engine.Signal(syscall.SIGSTOP))
	for range 20 {
		r.send(t.Context(), batchOf(50, func(int) []span { return r.unrecorded(flooder+"-queued", time.Now(), "lookup") }))
	}
	r.await("the last acknowledgement", r.idle)
	r.Kill()
	require.NoError(t, engine.Kill())
	queue, sound := filepath.Join(r.DataDir, "queue"), t.TempDir()
	require.NoError(t, os.CopyFS(sound, os.DirFS(queue)))
	files, err := os.ReadDir(sound)
	require.NoError(t, err)

	for _, damage := range damages {
		t.Log("the queue is", damage.name)
		require.NoError(t, os.RemoveAll(queue))
		require.NoError(t, os.Mkdir(queue, 0o700))
		for _, file := range files {
			content, err := os.ReadFile(filepath.Join(sound, file.Name()))
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(queue, file.Name()), damage.inflict(content, r.moments), 0o600))
		}
		r.Start()
		r.trip()
		r.check()
		if damage.inRequest {
			r.balance(map[string][]string{"SELECT DISTINCT why FROM set_aside": {"whole request unreadable in the queue"}})
		} else {
			require.Contains(t, r.Stderr(), "damaged and was set aside")
			aside, err := filepath.Glob(filepath.Join(queue, "damaged-*"))
			require.NoError(t, err)
			require.Len(t, aside, 1)
		}
		require.Zero(t, r.Stop().Code)
	}
}
