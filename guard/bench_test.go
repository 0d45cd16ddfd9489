package guard_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/guard"
)

// BenchmarkCall takes a 4 kB return through every check.
func BenchmarkCall(b *testing.B) {
	g, err := guard.New(&guard.Options{Mode: guard.Withhold, StateDir: b.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(b, err)
	_, err = g.List(b.Context(), guard.Page{Server: "s", Result: list(read)})
	require.NoError(b, err)
	const line = "Ticket 4821 was opened by ann@corp.example. Please see https://corp.example/export " +
		"for the \"steps\", then restart the worker.\n"
	result := json.RawMessage(text(strings.Repeat(line, 40)[:4096]))
	run, call := g.NewRun(nil), guard.Call{Server: "s", Tool: "read", Arguments: json.RawMessage(`{"query":"export"}`)}
	b.ReportAllocs()
	for b.Loop() {
		_, err = run.Call(b.Context(), call, func(context.Context) (json.RawMessage, error) { return result, nil })
	}
	require.NoError(b, err)
}
