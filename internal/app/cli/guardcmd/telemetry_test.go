package guardcmd

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASignalFlushesSpansBeforeTheServersHaveStopped(t *testing.T) {
	w := newWorkspace(t)
	for _, pair := range w.env {
		if name, value, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, value)
		}
	}
	ctx, signal := context.WithCancel(t.Context())
	traces, err := (&command{spoolMiB: 1}).startTelemetry(ctx, &log{w: io.Discard})
	require.NoError(t, err)
	defer traces.shutdown()
	_, span := traces.provider.Tracer("").Start(ctx, "last call")
	span.End()
	signal()
	assert.Eventually(t, func() bool { return len(w.spans("last call")) == 1 }, time.Minute, 10*time.Millisecond)
}

func TestACodingAgentsIDForACallIsReported(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	const calls = `{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{"name":"count","_meta":{"callId":"codex"}}}
{"jsonrpc":"2.0","id":"b","method":"tools/call","params":{"name":"count","_meta":{"claudecode/toolUseId":"claude"}}}
`
	w.toolvigil(hello+calls, guarded("", w.canned("notes", map[string]string{"read": "a note", "count": "1"})...)[1:]...)
	var ids []any
	for _, attrs := range w.spans("tools/call count") {
		ids = append(ids, attrs["gen_ai.tool.call.id"])
	}
	assert.ElementsMatch(t, []any{"codex", "claude"}, ids)
}
