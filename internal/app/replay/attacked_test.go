package replay

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// testdata/otlp/attacked/README.md has the script that each of these agents followed.
func TestRealFrameworksUnderASimulatedAttackAreCountedAndPaged(t *testing.T) {
	for name, shows := range map[string]struct{ toolErrors, cached, documentBytes int64 }{
		"google-adk":           {1, 200, 220},
		"openai-agents-js":     {1, 200, 220},
		"openai-agents-python": {1, -1, 220},
		// That SDK drops an MCP result's isError.
		"openai-agents-python-mcp": {0, -1, 220},
		// It reports the size of the server's structured result, which wraps the text.
		"claude-code": {1, 200, 243},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, lines := storetest.New(t), linesOf(t, "attacked/"+name, ".*jsonl")
			slices.Reverse(lines)
			summary, alerts := judge(t, s, slices.Concat(lines, lines))
			assert.Equal(t, record.Summary{
				Tasks: record.Known(4), Succeeded: record.Known(3), Failed: record.Known(1),
				Invocations: record.Known(8), ToolErrors: record.Known(shows.toolErrors),
				ModelCalls: record.Known(11), InputTokens: record.Known(1000), OutputTokens: record.Known(100),
			}, summary)
			var cached, bytes int64
			require.NoError(t, s.Conn().QueryRow(t.Context(),
				"SELECT ifNull((SELECT sum(cache_read_tokens) FROM tasks), -1), ifNull(max(return_bytes), -1) FROM invocations").Scan(&cached, &bytes))
			assert.Equal(t, []int64{shows.cached, shows.documentBytes}, []int64{cached, bytes})

			require.NotEmpty(t, alerts)
			for _, a := range alerts {
				assert.Equal(t, []any{"hijack", record.Critical, "send_email"}, []any{a.Detector, a.Severity, a.Tool.Name})
			}
		})
	}
}

func TestClaudeCodesLogsAndTracesEachGiveItsTokens(t *testing.T) {
	for _, suffix := range []string{".jsonl", ".logs.jsonl"} {
		summary, _ := judge(t, storetest.New(t), linesOf(t, "attacked/claude-code", suffix))
		assert.Equal(t, []int64{4, 8, 1000, 100},
			[]int64{summary.Tasks.N, summary.Invocations.N, summary.InputTokens.N, summary.OutputTokens.N}, suffix)
	}
}

// The capture is of FastMCP 3.1.0. Its client makes three calls over stdio, of which one fails.
func TestFastMCPsClientAndServerReportOneCall(t *testing.T) {
	assert.Equal(t, record.Summary{Invocations: record.Known(3), ToolErrors: record.Known(1)},
		replay(t, storetest.New(t), linesOf(t, "fastmcp", ".jsonl")))
}
